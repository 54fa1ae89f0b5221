"""The order in which each system's loader looks for a library."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

from torchdoctor.knowledge import libraries
from torchdoctor.model import variables
from torchdoctor.model.libraries import Via, in_words
from torchdoctor.native import ldcache
from torchdoctor.native.binary import Binary


class Place(NamedTuple):
    path: str
    via: Via
    entry: str = ""  # as it is written in the variable or in the binary
    variable: str = ""

    @property
    def how(self) -> str:
        return in_words(self.via, self.variable)


@dataclass(frozen=True)
class LoaderSearch:
    """What the loader knows when a process starts."""

    system: ClassVar[str] = "linux"

    machine: str
    environ: Mapping[str, str] = field(default_factory=dict)
    cwd: str = "."
    program: Binary | None = None
    dll_folders: tuple[str, ...] = ()
    retries_with_path: bool = True  # on Windows, as torch does for its own DLLs before 2.16
    foreign: bool = False  # the files belong to another system, whose own libraries are not here

    def places(self, name: str, chain: Sequence[Binary]) -> Iterator[Place]:
        """Yield the places to look, in order. `chain` is the file that needs the name, what needed that, and so on."""
        raise NotImplementedError

    def preloads(self) -> list[tuple[str, str]]:
        """Return the variable and the entry of each library that is loaded before all others."""
        return []

    def key(self, name: str) -> str:
        """Return a key that is equal for names of one library."""
        return name

    def own_name(self, binary: Binary) -> str:
        """Return the name that a loaded file answers to, however it was found."""
        return binary.soname

    def is_built_in(self, name: str) -> bool:
        """Return whether the library is in the shared cache, and so not on disk."""
        return False

    def _entries(self, variable: str) -> list[str]:
        return variables.entries(variable, self.environ.get(variable, ""), self.system)

    def _in(self, folders: Iterable[str], name: str, via: Via, origin: Binary | None = None) -> Iterator[Place]:
        for entry in folders:
            yield Place(os.path.join(self.cwd, self._expand(entry, origin), name), via, entry)

    def _in_variable(self, variable: str, name: str, origin: Binary | None = None) -> Iterator[Place]:
        return (
            place._replace(variable=variable) for place in self._in(self._entries(variable), name, "variable", origin)
        )

    def _expand(self, entry: str, origin: Binary | None) -> str:
        folder = os.path.dirname(origin.path) if origin else "."
        return re.sub(r"\$ORIGIN\b|\$\{ORIGIN\}|@loader_path", lambda _: folder, entry)

    def _with_program(self, chain: Sequence[Binary]) -> list[Binary]:
        return [*chain, self.program] if self.program and self.program not in chain else list(chain)


class Glibc(LoaderSearch):
    def places(self, name: str, chain: Sequence[Binary]) -> Iterator[Place]:
        if "/" in name:
            yield Place(os.path.join(self.cwd, self._expand(name, chain[0] if chain else self.program)), "full-path")
            return
        for place in self._plain_places(name, chain):
            yield place
            yield from _for_newer_processors(place)

    def _expand(self, entry: str, origin: Binary | None) -> str:
        """Expand the variables in an entry of a search path.

        What $LIB stands for differs between distributions, so take the first such folder that exists.
        """
        if "$" not in entry and "@" not in entry:
            return entry
        entry = re.sub(r"\$PLATFORM\b|\$\{PLATFORM\}", self.machine, entry)
        names = (f"lib/{self.machine}-linux-gnu", "lib64", "lib") if "LIB" in entry else ("",)
        expand = super()._expand
        paths = [expand(re.sub(r"\$LIB\b|\$\{LIB\}", name, entry), origin) for name in names]
        return next(filter(os.path.exists, paths[:-1]), paths[-1])

    def _plain_places(self, name: str, chain: Sequence[Binary]) -> Iterator[Place]:
        needed_by = chain[0] if chain else self.program
        if not (needed_by and needed_by.runpath):
            for binary in self._with_program(chain):
                if not binary.runpath:
                    yield from self._in(binary.rpath, name, "rpath", binary)
        yield from self._in_variable("LD_LIBRARY_PATH", name, self.program)
        if needed_by:
            yield from self._in(needed_by.runpath, name, "runpath", needed_by)
        if not self.foreign:
            yield from (Place(path, "cache") for path in self._cache.get(name, ()))
            suffixes = (f"/{self.machine}-linux-gnu", "64", "")
            yield from self._in((top + end for end in suffixes for top in ("/lib", "/usr/lib")), name, "system-folder")

    def preloads(self) -> list[tuple[str, str]]:
        return [("LD_PRELOAD", entry) for entry in self._entries("LD_PRELOAD")]

    def is_built_in(self, name: str) -> bool:
        return self.foreign and libraries.is_part_of_system(name, "linux")

    @cached_property
    def _cache(self) -> dict[str, list[str]]:
        return ldcache.read()


def _for_newer_processors(place: Place) -> list[Place]:
    """Return the copies under glibc-hwcaps.

    glibc prefers one that the processor runs; not knowing which, we put them last.
    """
    folder, name = os.path.split(place.path)
    levels = os.path.join(folder, "glibc-hwcaps")
    try:
        return [place._replace(path=os.path.join(levels, level, name)) for level in sorted(os.listdir(levels))]
    except (OSError, ValueError):
        return []


class Musl(Glibc):
    """The search order of musl's loader.

    Unlike glibc, musl puts the variable first, inherits RUNPATH, and is itself libm, libdl and the rest.
    """

    def places(self, name: str, chain: Sequence[Binary]) -> Iterator[Place]:
        if "/" in name:
            yield Place(os.path.join(self.cwd, name), "full-path")
            return
        yield from (place for place in self._in_variable("LD_LIBRARY_PATH", name) if place.entry)
        for binary in self._with_program(chain):
            via: Via = "runpath" if binary.runpath else "rpath"
            yield from self._in(filter(None, binary.runpath or binary.rpath), name, via, binary)
        yield from self._in(self._system_folders, name, "system-folder")

    def own_name(self, binary: Binary) -> str:
        return ""  # musl ignores the soname

    def is_built_in(self, name: str) -> bool:
        return re.match(r"lib(c|pthread|rt|m|dl|util|xnet)\.", name) is not None

    @cached_property
    def _system_folders(self) -> list[str]:
        try:
            with open(f"/etc/ld-musl-{self.machine}.path", encoding="utf-8", errors="replace") as file:
                return file.read().replace(":", "\n").split()
        except OSError:
            return ["/lib", "/usr/local/lib", "/usr/lib"]


class Windows(LoaderSearch):
    """The search order for DLLs.

    Python asks for the safe search order, which leaves out PATH. torch alone tries again with PATH.
    """

    system = "windows"

    def places(self, name: str, chain: Sequence[Binary]) -> Iterator[Place]:
        opened = os.path.dirname(chain[-1].path) if chain else ""
        home = [os.path.dirname(self.program.path)] if self.program else []
        places = [
            *self._in([opened] if opened else [], name, "own-folder"),
            *self._in(home, name, "python-folder"),
            *self._in(self.dll_folders, name, "dll-directory"),
        ]
        if not self.foreign:
            places += self._in(
                [os.path.join(self.environ.get("SYSTEMROOT", r"C:\Windows"), "System32")], name, "system-folder"
            )
            is_torchs = opened.lower().endswith(os.path.join("torch", "lib"))
            if not opened or (is_torchs and self.retries_with_path):
                places += (place for place in self._in_variable("PATH", name) if place.entry)
        return (place._replace(path=_as_spelled_on_disk(place.path)) for place in places)

    def key(self, name: str) -> str:
        return name.lower()

    def own_name(self, binary: Binary) -> str:
        return os.path.basename(binary.path)

    def is_built_in(self, name: str) -> bool:
        is_api_set = name.lower().startswith(("api-ms-", "ext-ms-"))
        return (
            is_api_set
            or libraries.is_part_of_system(name, "windows")
            or (self.foreign and libraries.is_usual_on_windows(name))
        )


def _as_spelled_on_disk(path: str) -> str:
    """Return the path in the case that it has on disk.

    Windows ignores case, and the file system that holds its wheel may not.
    """
    if os.name == "nt" or os.path.exists(path):
        return path
    folder, name = os.path.split(path)
    try:
        spellings = (entry for entry in os.listdir(folder) if entry.lower() == name.lower())
        return os.path.join(folder, next(spellings, name))
    except (OSError, ValueError):
        return path


class Dyld(LoaderSearch):
    def places(self, name: str, chain: Sequence[Binary]) -> Iterator[Place]:
        leaf = os.path.basename(name)
        yield from self._in_variable("DYLD_LIBRARY_PATH", leaf)
        if name.startswith("@rpath/"):
            for binary in self._with_program(chain):
                yield from self._in(binary.rpath, name.removeprefix("@rpath/"), "rpath", binary)
        else:
            yield Place(os.path.join(self.cwd, self._expand(name, chain[0] if chain else None)), "full-path")
        fallback = list(self._in_variable("DYLD_FALLBACK_LIBRARY_PATH", leaf))
        yield from fallback
        if not fallback and not self.foreign:
            yield from self._in(["/usr/local/lib", "/usr/lib"], leaf, "system-folder")

    def preloads(self) -> list[tuple[str, str]]:
        return [("DYLD_INSERT_LIBRARIES", entry) for entry in self._entries("DYLD_INSERT_LIBRARIES")]

    def is_built_in(self, name: str) -> bool:
        """These live in the shared cache, and not on disk."""
        return name.startswith(("/usr/lib/", "/System/Library/"))

    def _expand(self, entry: str, origin: Binary | None) -> str:
        home = os.path.dirname(self.program.path) if self.program else "."
        return super()._expand(entry.replace("@executable_path", home), origin)


def search_class(system: str, libc: str = "") -> type[LoaderSearch]:
    return {"windows": Windows, "macos": Dyld}.get(system, Musl if libc == "musl" else Glibc)
