"""What a plan does, before it is spelled for one installer."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Union

from torchdoctor.model.report import Manual, SetEnv


@dataclass(frozen=True)
class Install:
    requirements: tuple[str, ...]
    index: str = ""
    page: str = ""  # of wheels, to be used in place of any index
    force: bool = False  # these alone, again, whatever is installed
    upgrade: bool = False
    compile: bool = False  # against the installed torch
    env: dict[str, str] = field(default_factory=dict, hash=False)
    location: str = ""  # where the package lives now
    is_torch: bool = False


@dataclass(frozen=True)
class Uninstall:
    name: str
    repeat: int = 0  # which of several copies


@dataclass(frozen=True)
class CondaInstall:
    specs: tuple[str, ...]
    channel: str = ""
    force: bool = False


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


Action = Union[SetEnv, Move, Prerequisite, Uninstall, CondaRemove, CondaInstall, Install, Manual]
_ORDER = (SetEnv, Move, Prerequisite, Uninstall, CondaRemove, CondaInstall, Install, Manual)


@dataclass
class Recipe:
    title: str = ""
    actions: list[Action] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def in_order(actions: list[Action]) -> list[Action]:
    """Each once. Removals come first, as two distributions may own one folder; builds last, as they import torch."""

    def phase(action: Action) -> tuple[int, ...]:
        within = (not action.is_torch, action.compile, action.force) if isinstance(action, Install) else ()
        return _ORDER.index(type(action)), *within

    ordered: list[Action] = []
    for action in sorted(dict.fromkeys(actions), key=phase):
        if ordered and (joined := _join(ordered[-1], action)):
            ordered[-1] = joined
        else:
            ordered.append(action)
    return ordered


def _join(first: Action, second: Action) -> Action | None:
    """One command for both, so that the resolver sees all of their requirements together."""
    if isinstance(first, Install) and isinstance(second, Install) and not first.compile:
        if replace(first, requirements=(), is_torch=False) == replace(second, requirements=(), is_torch=False):
            return replace(first, requirements=tuple(dict.fromkeys(first.requirements + second.requirements)))
    elif isinstance(first, CondaInstall) and isinstance(second, CondaInstall) and first.force == second.force:
        return replace(first, specs=tuple(dict.fromkeys(first.specs + second.specs)))
    return None
