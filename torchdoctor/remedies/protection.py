"""Keep installers away from what they would destroy: a checkout, or a folder that holds the user's own files."""

from __future__ import annotations

from torchdoctor.model import paths
from torchdoctor.model.packages import Need, Package
from torchdoctor.model.report import Manual
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.remedies.actions import Action, Install, Prerequisite, Uninstall


def protected(snapshot: Snapshot, action: Action) -> Action:
    """The action, or in its place a step for the user."""
    if isinstance(action, Uninstall):
        requirements: tuple[str, ...] = (action.name,)
    elif isinstance(action, Install):
        requirements = action.requirements
    else:
        return action
    for requirement in requirements:
        package = snapshot.package(Need.parse(requirement).name.partition("[")[0])
        if package is None or requirement == _unchanged(package, action):
            continue
        if package.editable:
            return _ask_user(f"{package} is your editable install of {package.source or package.location}", action)
        if _is_among_users_files(snapshot, package):
            return _ask_user(f"{package} is in {package.location}, where pip could delete files of yours", action)
    return action


def _unchanged(package: Package, action: Install | Uninstall) -> str:
    """The requirement that only holds this package where it is."""
    if isinstance(action, Install) and not action.force and not action.is_torch:
        return f"{package.name}=={package.version.partition('+')[0]}"
    return ""


def _is_among_users_files(snapshot: Snapshot, package: Package) -> bool:
    if not package.location or package.conda_name or package.replaceable:
        return False
    return not paths.is_site(package.location) and package.location != snapshot.interpreter.site


def _ask_user(reason: str, action: Install | Uninstall) -> Prerequisite:
    if isinstance(action, Uninstall):
        task = "Move it out of Python's way yourself."
    elif action.force:
        task = "Build it again there against this torch, or move it out of Python's way and run torchdoctor again."
    else:
        task = f"Bring it to {action.requirements[0]} there, or move it out of Python's way and run torchdoctor again."
    return Prerequisite(Manual(f"{reason}. {task}"))
