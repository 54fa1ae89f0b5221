"""Hold back a command that could harm: one that overwrites the user's files, or takes its words from a stranger."""

from __future__ import annotations

import re

from torchdoctor.knowledge import companions, libraries
from torchdoctor.model import paths
from torchdoctor.model.names import canonical, is_name
from torchdoctor.model.packages import Need, Package
from torchdoctor.model.report import Manual
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.actions import Action, CondaInstall, CondaRemove, Install, Prerequisite, Uninstall

_CONDA_WORD = re.compile(r"\w[\w.,*+<>=!-]{0,200}", re.ASCII)


def protected(snapshot: Snapshot, action: Action) -> Action:
    """The action, or in its place a step for the user."""
    if isinstance(action, (Install, Uninstall)):
        objection = _objection_to_pip(snapshot, action)
    elif isinstance(action, (CondaInstall, CondaRemove)):
        objection = _objection_to_conda(action)
    else:
        return action
    return Prerequisite(Manual(objection)) if objection else action


def _objection_to_conda(action: CondaInstall | CondaRemove) -> str:
    words = (action.name,) if isinstance(action, CondaRemove) else (*action.specs, action.channel)
    for word in words:
        if not _CONDA_WORD.fullmatch(word):
            return f"conda's records hold {word!r}, which is no name. Mend that package by hand."
    return ""


def _objection_to_pip(snapshot: Snapshot, action: Install | Uninstall) -> str:
    requirements = (action.name,) if isinstance(action, Uninstall) else action.requirements
    sources = {package.source for package in snapshot.packages if paths.is_absolute(package.source)}
    if requirements[-1] in sources:
        return ""
    for requirement in requirements:
        name = Need.parse(requirement).name.partition("[")[0]
        if not is_name(name):
            return f"The metadata holds {requirement!r}, which is no name. Mend that package by hand."
        if not _is_vouched_for(snapshot, name):
            return (
                f"Install {requirement} from where you got it. Only the error's text names it, "
                "and a package of that name on the index may be a stranger's."
            )
        package = snapshot.package(name)
        if package is None or _only_holds(action, requirement, package):
            continue
        if package.editable:
            return f"{package} is your editable install of {package.source or package.location}. {_task(action)}"
        if _is_among_users_files(snapshot, package):
            return f"{package} is in {package.location}, where pip could delete files of yours. {_task(action)}"
    return ""


def _is_vouched_for(snapshot: Snapshot, name: str) -> bool:
    """By our tables, or by the metadata on the machine."""
    if companions.is_known_distribution(name) or libraries.is_known_wheel(name):
        return True
    declared = (canonical(need.name) for package in snapshot.packages for need in package.needs)
    return snapshot.examined and (snapshot.package(name) is not None or canonical(name) in declared)


def _only_holds(action: Install | Uninstall, requirement: str, package: Package) -> bool:
    """Whether the requirement is there only to keep the package as it is."""
    is_plain_install = isinstance(action, Install) and not action.force and not action.is_torch
    return is_plain_install and requirement == f"{package.name}=={package.version.partition('+')[0]}"


def _is_among_users_files(snapshot: Snapshot, package: Package) -> bool:
    if not package.location or package.conda_name or package.replaceable:
        return False
    return not paths.is_site(package.location) and package.location != snapshot.interpreter.site


def _task(action: Install | Uninstall) -> str:
    if isinstance(action, Uninstall):
        return "Move it out of Python's way yourself."
    first = "Build it again there against this torch" if action.force else f"Bring it to {action.requirements[0]} there"
    return f"{first}, or move it out of Python's way and run torchdoctor again."
