"""The operations of a plan, which do not depend on the installer."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Union

from torchdoctor.model.grouping import distinct
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Requirement
from torchdoctor.model.report import Manual, SetEnv


@dataclass(frozen=True)
class Install:
    requirements: tuple[Requirement, ...]
    holds: tuple[Requirement, ...] = ()  # installed versions that the resolver must not change
    index: str = ""
    page: str = ""  # of wheels, to be used in place of any index
    force: bool = False  # install them even if they are there, and none of their dependencies
    upgrade: bool = False  # take the newest. A bound `>VERSION` is not for a command: no such release may exist
    reinstall: bool = False  # replace them even if they are there, and resolve their dependencies
    location: str = ""  # where the package lives

    @property
    def has_torch(self) -> bool:
        return any(requirement.name == "torch" for requirement in self.requirements)


@dataclass(frozen=True)
class Compile:
    """Build one package against the installed torch, from its origin if it has one and else from the index."""

    requirement: Requirement
    origin: str = ""  # a folder, or a URL that pip understands
    editable: bool = False
    env: dict[str, str] = field(default_factory=dict, hash=False)
    location: str = ""


@dataclass(frozen=True)
class Uninstall:
    name: str
    times: int = 1  # each removes one of several copies
    is_unused: bool = False  # nothing will require it any more


@dataclass(frozen=True)
class CondaInstall:
    requirements: tuple[Requirement, ...]
    channels: tuple[str, ...]
    force: bool = False
    upgrade: bool = False  # as for Install


@dataclass(frozen=True)
class CondaRemove:
    name: str


@dataclass(frozen=True)
class Move:
    source: str
    destination: str


@dataclass(frozen=True)
class Prerequisite:
    """A manual step that later ones depend on."""

    step: Manual


PipOperation = Union[Install, Compile, Uninstall]
CondaOperation = Union[CondaInstall, CondaRemove]
Operation = Union[SetEnv, Move, Prerequisite, PipOperation, CondaOperation, Manual]

# Removals come first, as two distributions may own one folder; builds last, as they import torch.
_ORDER = (SetEnv, Move, Prerequisite, Uninstall, CondaRemove, CondaInstall, Install, Compile, Manual)


@dataclass
class Recipe:
    """The operations for one change."""

    title: str = ""
    operations: list[Operation] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def requirements(self) -> list[Requirement]:
        """What it installs or compiles with pip or uv."""
        found: list[Requirement] = []
        for operation in self.operations:
            if isinstance(operation, Install):
                found += operation.requirements
            elif isinstance(operation, Compile):
                found.append(operation.requirement)
        return found


def by_hand(title: str, text: str, command: tuple[str, ...] = ()) -> Recipe:
    return Recipe(title, [Manual(text, command)])


def at_least(requirement: Requirement) -> Requirement:
    """Return an upgrade's bound as a project's file can have it, which the installed release meets."""
    return replace(requirement, specifier=re.sub(r">(?!=)", ">=", requirement.specifier))


def names_of(operation: Operation) -> list[str]:
    """Return the packages that it installs or removes by name."""
    if isinstance(operation, (Install, CondaInstall)):
        return [requirement.key for requirement in operation.requirements]
    if isinstance(operation, Compile):
        return [operation.requirement.key]
    if isinstance(operation, (Uninstall, CondaRemove)):
        return [canonical(operation.name)]
    return []


def unused_in(operations: Iterable[Operation]) -> list[str]:
    """Return the packages that are removed only because nothing will require them."""
    return [operation.name for operation in operations if isinstance(operation, Uninstall) and operation.is_unused]


def in_order(operations: list[Operation]) -> list[Operation]:
    """Sort the operations, drop duplicates, and join neighbours where one command can do both."""
    ordered: list[Operation] = []
    for operation in sorted(distinct(operations), key=_phase):
        if ordered and (joined := _join(ordered[-1], operation)):
            ordered[-1] = joined
        else:
            ordered.append(operation)
    # An upgrade is a command of its own, and must not undo the others.
    plain = [step for step in ordered if isinstance(step, Install) and not (step.upgrade or step.index or step.force)]
    bounds = [wanted for install in plain for wanted in install.requirements if wanted.specifier]
    return [
        replace(step, holds=tuple(distinct([*step.holds, *bounds])))
        if isinstance(step, Install) and step.upgrade and not step.index
        else step
        for step in ordered
    ]


def _phase(operation: Operation) -> tuple[int, ...]:
    if isinstance(operation, Install):
        return _ORDER.index(Install), not operation.has_torch, operation.force, operation.upgrade
    return (_ORDER.index(type(operation)),)


def _join(first: Operation, second: Operation) -> Operation | None:
    """Join two installs if they have the same options, so that the resolver sees their requirements together."""
    if isinstance(first, Install) and isinstance(second, Install):
        have_same_options = replace(first, requirements=(), holds=()) == replace(second, requirements=(), holds=())
        if not have_same_options:
            return None
        requirements = distinct(first.requirements + second.requirements)
        names = {requirement.key for requirement in requirements}
        holds = [hold for hold in distinct(first.holds + second.holds) if hold.key not in names]
        return replace(first, requirements=tuple(requirements), holds=tuple(holds))
    if isinstance(first, CondaInstall) and isinstance(second, CondaInstall):
        if (first.force, first.upgrade) != (second.force, second.upgrade):
            return None
        requirements = distinct(first.requirements + second.requirements)
        return replace(
            first, requirements=tuple(requirements), channels=tuple(distinct(first.channels + second.channels))
        )
    return None
