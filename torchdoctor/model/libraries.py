"""Shared libraries: where the loader finds each, and the tree that `torchdoctor libs` shows."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Via = Literal[
    "unknown",
    "full-path",
    "loaded",
    "built-in",
    "package",
    "rpath",
    "runpath",
    "variable",
    "cache",
    "system-folder",
    "current-directory",
    "own-folder",
    "python-folder",
    "dll-directory",
]

# These words are part of the output of `libs --json`.
_IN_WORDS: dict[Via, str] = {
    "unknown": "",
    "full-path": "its full path",
    "loaded": "already loaded",
    "built-in": "part of the system",
    "package": "its package, which loads it first",
    "rpath": "RPATH",
    "runpath": "RUNPATH",
    "cache": "the loader's cache",
    "system-folder": "a system folder",
    "current-directory": "the current directory",
    "own-folder": "the folder of the DLL",
    "python-folder": "Python's folder",
    "dll-directory": "add_dll_directory",
}
ALREADY_LOADED = _IN_WORDS["loaded"]


@dataclass(frozen=True)
class Library:
    name: str
    path: str = ""  # empty when it is not found
    via: Via = "unknown"
    variable: str = ""  # where `via` is "variable"
    entry: str = ""  # the entry of that variable, or of the RPATH or RUNPATH
    needed_by: str = ""
    owner: str = ""  # its distribution
    # Other copies that the search would have reached.
    shadowed_copies: tuple[str, ...] = field(default=(), metadata={"key": "losers"})
    looked: tuple[str, ...] = ()  # for display, and only when it is not found


def in_words(via: Via, variable: str = "") -> str:
    return variable if via == "variable" else _IN_WORDS[via]


@dataclass(frozen=True)
class Node:
    name: str
    path: str = ""  # empty when it is missing, or has no file
    via: str = ""  # in words
    owner: str = ""
    problem: str = ""
    is_system: bool = False
    through_current_directory: bool = False
    gpu_targets: tuple[str, ...] = ()
    shadowed_copies: tuple[str, ...] = field(default=(), metadata={"key": "losers"})
    looked: tuple[str, ...] = ()
    needs: tuple[Node, ...] = ()  # given only where the library first appears
