"""The one record that the ELF, PE and Mach-O readers return."""

from __future__ import annotations

import mmap
from dataclasses import dataclass, field
from typing import NamedTuple, Union

Data = Union[bytes, mmap.mmap]


class BadBinary(ValueError):
    """The file is no shared library, or is damaged."""


@dataclass(frozen=True)
class Binary:
    path: str
    system: str  # whose loader reads this format: linux, windows or macos
    machines: tuple[str, ...]
    soname: str = ""
    needed: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()  # delay-loaded or weak
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    versions_needed: dict[str, tuple[str, ...]] = field(default_factory=dict, hash=False)
    versions_defined: tuple[str, ...] = ()
    interpreter: str = ""
    execstack: bool = False
    min_os: str = ""
    file_version: str = ""
    reexports: bool = False
    truncated: bool = False


class Import(NamedTuple):
    symbol: str
    library: str = ""  # empty where any loaded library may supply it


def names_at(table: str, offsets: list[int]) -> list[str]:
    """Read many names from a string table. They may share their tails, but not so much as to fill memory."""
    find = table.find
    ends = [find("\0", offset, offset + 65536) for offset in offsets]
    if -1 in ends or sum(ends) - sum(offsets) > 8 * len(table) + 4096:
        raise BadBinary("the symbol table is damaged")
    return [table[offset:end] for offset, end in zip(offsets, ends)]
