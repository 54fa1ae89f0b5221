"""What must change. Causes say this much; `remedies` alone knows how."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Union

from torchdoctor.model.packages import Need


@dataclass(frozen=True)
class MatchTorch:
    """This extension and torch must be built for each other."""

    package: str


@dataclass(frozen=True)
class ChooseTorch:
    """torch must be a build that suits this machine, of this backend if one is given."""

    backend: str = ""
    at_least: str = ""


@dataclass(frozen=True)
class Satisfy:
    need: Need


@dataclass(frozen=True)
class Upgrade:
    package: str


@dataclass(frozen=True)
class Reinstall:
    """The same release again, on a clean slate. With `refit`, a build of it for this Python and processor."""

    package: str
    refit: bool = False


@dataclass(frozen=True)
class Rebuild:
    """This package must be compiled on this machine."""

    package: str


@dataclass(frozen=True)
class Remove:
    package: str


@dataclass(frozen=True)
class ProvideLibrary:
    """This library must come from the system, or from conda."""

    name: str


@dataclass(frozen=True)
class DropEntry:
    variable: str
    entry: str


@dataclass(frozen=True)
class AddEntry:
    variable: str
    entry: str


@dataclass(frozen=True)
class SetVariable:
    variable: str
    value: str | None


@dataclass(frozen=True)
class ImportFirst:
    module: str
    before: str


@dataclass(frozen=True)
class RenameFile:
    path: str


@dataclass(frozen=True)
class Advice:
    """Something that only the user can do."""

    text: str
    command: tuple[str, ...] = ()


VariableChange = Union[DropEntry, AddEntry, SetVariable]
Change = Union[
    MatchTorch,
    ChooseTorch,
    Satisfy,
    Upgrade,
    Reinstall,
    Rebuild,
    Remove,
    ProvideLibrary,
    VariableChange,
    ImportFirst,
    RenameFile,
    Advice,
]
