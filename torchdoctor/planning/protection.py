"""Hold back a command that could overwrite the user's files, or that holds a name which cannot be trusted."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from torchdoctor.knowledge import companions, libraries
from torchdoctor.knowledge.releases import is_custom_build
from torchdoctor.model import paths
from torchdoctor.model.grouping import distinct
from torchdoctor.model.names import canonical, is_name
from torchdoctor.model.packages import Package, Requirement
from torchdoctor.model.report import Manual
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.context import knows_packages
from torchdoctor.planning.operations import (
    Compile,
    CondaInstall,
    CondaOperation,
    CondaRemove,
    Install,
    Operation,
    PipOperation,
    Prerequisite,
    Uninstall,
    names_of,
)

_CONDA_WORD = re.compile(r"\w[\w.,*+<>=!-]{0,200}(?:/label/\w[\w.-]{0,100})?", re.ASCII)
_URL = re.compile(r"[a-z][a-z+]{1,20}://")


def protected(snapshot: Snapshot, operation: Operation) -> Operation:
    """Return the operation if it is safe, and else a manual step in its place."""
    if isinstance(operation, (Install, Compile, Uninstall)):
        objection = _objection_to_pip(snapshot, operation)
    elif isinstance(operation, (CondaInstall, CondaRemove)):
        objection = _objection_to_conda(operation)
    else:
        return operation
    objection = _objection_to_links(snapshot, operation) or objection
    return Prerequisite(Manual(objection)) if objection else operation


def keeping_a_torch(snapshot: Snapshot, operations: list[Operation]) -> list[Operation]:
    """Install torch over itself in place of removing it first, so that a failed install leaves the old one."""
    install = next((step for step in operations if isinstance(step, Install) and step.has_torch), None)
    if install is None or Uninstall("torch") not in operations:
        return operations
    torch = tuple(wanted for wanted in install.requirements if wanted.name == "torch")
    others = tuple(wanted for wanted in install.requirements if wanted.name != "torch")
    alone = replace(install, requirements=torch, holds=())
    if snapshot.tools.project_manager:
        steps = [install, replace(alone, force=True)]
    elif knows_packages(snapshot):
        steps = [replace(alone, reinstall=True), replace(install, requirements=others)]
    else:  # pip would upgrade torch's dependencies too, and text does not show what limits them
        steps = [replace(alone, force=True), install]
    kept = [operation for operation in operations if operation != Uninstall("torch")]
    position = kept.index(install)
    return [*kept[:position], *distinct(step for step in steps if step.requirements), *kept[position + 1 :]]


def notes_on_custom_builds(snapshot: Snapshot, operations: Iterable[Operation]) -> Iterator[str]:
    """Name each package that is replaced or removed, although its version shows that no public index has it."""
    steps = [step for step in operations if not (isinstance(step, Compile) and step.origin)]
    for package in filter(None, (snapshot.package(name) for step in steps for name in names_of(step))):
        is_tagged = is_custom_build(package.version) and package.role != "torch"  # a new torch has a note on tags
        is_fork = is_tagged or companions.is_private_post_release(package.key, package.version)
        if is_fork and not package.conda_name:  # conda's builds have versions of all kinds
            yield (
                f"You would lose {package}, whose version shows that it is a fork or a custom build. "
                "To keep to such builds, get one that fits from the same place."
            )


def _objection_to_links(snapshot: Snapshot, operation: PipOperation | CondaOperation) -> str:
    """Return why the operation is unsafe if its package is a symbolic link.

    Every installer removes a package file by file, and so through the link.
    """
    for requirement in _requirements(operation):
        package = snapshot.package(requirement.name)
        if package and package.links_to:
            return (
                f"{package} is a link to {package.links_to}, where an installer would overwrite your files. "
                f"{_task(operation, requirement)}"
            )
    return ""


def _objection_to_conda(operation: CondaOperation) -> str:
    if isinstance(operation, CondaRemove):
        words = [operation.name]
    else:
        names = [channel for channel in operation.channels if not (_URL.match(channel) and channel.isprintable())]
        words = [*map(str, operation.requirements), *names]
    for word in words:
        if not _CONDA_WORD.fullmatch(word):
            return f"conda's records hold {word!r}, which is no name. Fix that package by hand."
    return ""


def _objection_to_pip(snapshot: Snapshot, operation: PipOperation) -> str:
    if isinstance(operation, Compile) and operation.origin:
        is_place = paths.is_absolute(operation.origin) or _URL.match(operation.origin)
        return "" if is_place else f"The metadata holds {operation.origin!r}, which is no place to install from."
    for requirement in _requirements(operation):
        if not is_name(requirement.name):
            return f"The metadata holds {requirement.name!r}, which is no name. Fix that package by hand."
        removes_wrong_package = (
            isinstance(operation, Uninstall) and companions.unrelated_package(requirement.name) is not None
        )
        if not removes_wrong_package and not _is_trusted_name(snapshot, requirement.name):
            return (
                f"Install {requirement} from where you got it. Only the error's text names it, "
                "and a package of that name on the index may be a stranger's."
            )
        package = snapshot.package(requirement.name)
        if package and package.editable and not package.source and not isinstance(operation, Uninstall):
            return f"Find the source of {package.name}, and install it from that folder again with `pip install -e`."
        if package and (reason := _why_not_to_touch(snapshot, package, operation)):
            return f"{package} {reason}. {_task(operation, requirement)}"
    return ""


def _requirements(operation: PipOperation | CondaOperation) -> tuple[Requirement, ...]:
    if isinstance(operation, (Uninstall, CondaRemove)):
        return (Requirement(operation.name),)
    return (operation.requirement,) if isinstance(operation, Compile) else operation.requirements


def _is_trusted_name(snapshot: Snapshot, name: str) -> bool:
    """Return whether our tables or the metadata on the machine know this distribution."""
    if companions.is_known_distribution(name) or libraries.is_known_wheel(name):
        return True
    if not knows_packages(snapshot):
        return False
    declared = {requirement.key for package in snapshot.packages for requirement in package.requires}
    left_over = {canonical(leftover.package) for leftover in snapshot.leftovers if leftover.version}
    return snapshot.package(name) is not None or canonical(name) in declared | left_over


def _why_not_to_touch(snapshot: Snapshot, package: Package, operation: PipOperation) -> str:
    if package.editable:
        return f"is your editable install of {package.source or 'a folder that is gone'}"
    if package.origin and not isinstance(operation, Uninstall):
        return f"was installed from {package.origin}, and the index's package would replace that"
    is_in_site = paths.is_site(package.location) or package.location in ("", snapshot.interpreter.site)
    if not (is_in_site or package.conda_name or package.replaceable):
        return f"is in {package.location}, where pip could delete files of yours"
    return ""


def _task(operation: PipOperation | CondaOperation, requirement: Requirement) -> str:
    if isinstance(operation, (Uninstall, CondaRemove)):
        return "Move it out of Python's way yourself."
    is_rebuild = isinstance(operation, Compile) or operation.force
    first = "Build it again there against this torch" if is_rebuild else f"Bring it to {requirement} there"
    return f"{first}, or move it out of Python's way and run torchdoctor again."
