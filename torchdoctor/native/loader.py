"""Model the loader in one process, and record where each lookup searched."""

from __future__ import annotations

import copy
import os
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from torchdoctor.native.binary import BadBinary, Binary
from torchdoctor.native.files import Files
from torchdoctor.native.search import LoaderSearch, Place


@dataclass(frozen=True)
class Lookup:
    name: str
    needed_by: str
    found: Place | None
    binary: Binary | None = None
    problem: str = ""  # why the file that was found cannot be loaded
    looked: tuple[Place, ...] = ()
    shadowed_copies: tuple[Place, ...] = ()  # other copies that the search would have reached
    misfits: tuple[Binary, ...] = ()  # copies for another processor, which the search passes over


class Process:
    def __init__(
        self,
        search: LoaderSearch,
        files: Files,
        *,
        really_loaded: Iterable[str] = (),
        preloadable: Mapping[str, str] | None = None,
        overlay: tuple[str, str] | None = None,
    ) -> None:
        """
        `really_loaded` is what a real process had mapped, and outranks the model. `preloadable` gives, by name, the
        files that a package may open by hand. `overlay` is a folder, and the site-packages that it will be laid over.
        """
        self.search = search
        self.files = files
        self.lookups: list[Lookup] = []
        self._preloadable = preloadable or {}
        self._overlay = overlay
        self._by_name: dict[str, Binary] = {}
        self._by_file: dict[str, Binary] = {}
        self._real: dict[str, Binary] = {}
        for binary in filter(None, map(files.binary, really_loaded)):
            self._real.setdefault(search.key(binary.soname or os.path.basename(binary.path)), binary)
        self._start()

    def _start(self) -> None:
        chains: list[tuple[Binary, ...]] = []
        if program := self.search.program:
            self._register(program.path, program)
            chains.append((program,))
        for variable, entry in self.search.preloads():
            lookup = self._look_up(entry, ())
            if lookup.found and lookup.binary:  # the loader passes over an entry that it cannot load
                name = lookup.binary.soname or os.path.basename(entry)
                self.lookups.append(
                    replace(lookup, name=name, found=Place(lookup.found.path, "variable", entry, variable))
                )
                self._register(entry, lookup.binary)
                chains.append((lookup.binary,))
        self._load_dependencies(chains)

    @property
    def loaded(self) -> list[Binary]:
        return list(self._by_file.values())

    def fork(self) -> Process:
        child = copy.copy(self)
        child.lookups, child._by_name, child._by_file = list(self.lookups), dict(self._by_name), dict(self._by_file)
        return child

    def open(self, name: str) -> list[Lookup]:
        """Load a file as `dlopen` does, but go on past a missing library. Return the lookups that this caused."""
        start = len(self.lookups)
        lookup = self._judge(name, "", [Place(name, "full-path")]) if os.path.isabs(name) else self._look_up(name, ())
        self.lookups.append(lookup)
        if lookup.binary and self._register(name, lookup.binary):
            self._load_dependencies([(lookup.binary,)])
        return self.lookups[start:]

    def provider(self, name: str) -> Binary | None:
        return self._by_name.get(self.search.key(name))

    def _load_dependencies(self, chains: list[tuple[Binary, ...]]) -> None:
        queue = deque(chains)
        while queue:
            chain = queue.popleft()
            for name in chain[0].needed:
                lookup = self._look_up(name, chain)
                self.lookups.append(lookup)
                if lookup.binary and self._register(name, lookup.binary):
                    queue.append((lookup.binary, *chain))

    def _register(self, name: str, binary: Binary) -> bool:
        """Return whether the file is new to the process."""
        is_new = self.files.identity(binary.path) not in self._by_file
        known = self._by_file.setdefault(self.files.identity(binary.path), binary)
        for alias in filter(None, (name, self.search.own_name(binary))):
            self._by_name.setdefault(self.search.key(alias), known)
        return is_new

    def _look_up(self, name: str, chain: Sequence[Binary]) -> Lookup:
        needed_by = chain[0].path if chain else ""
        if self.search.is_built_in(name):
            return Lookup(name, needed_by, Place("", "built-in"))
        key = self.search.key(name)
        if loaded := self._by_name.get(key):
            return Lookup(name, needed_by, Place(loaded.path, "loaded"), loaded)
        places = list(self.search.places(name, chain))
        if (real := self._real.get(key)) and not self._would_win(real, places):
            places.insert(0, Place(real.path, "loaded"))
        lookup = self._judge(name, needed_by, places)
        if not lookup.found and (path := self._preloadable.get(self.search.key(os.path.basename(name)))):
            return self._judge(name, needed_by, [*places, Place(path, "package")])
        return lookup

    def _would_win(self, binary: Binary, places: list[Place]) -> bool:
        found = self._judge("", "", places).found
        return found is not None and self.files.identity(found.path) == self.files.identity(binary.path)

    def _judge(self, name: str, needed_by: str, places: list[Place]) -> Lookup:
        copies: dict[str, Place] = {}
        misfits = []
        for place in filter(None, map(self._on_disk, places)):
            binary = self.files.binary(place.path)
            if binary and self.search.machine not in binary.machines:
                misfits.append(binary)
            else:
                copies.setdefault(self.files.identity(place.path), place)
        if not copies:
            return Lookup(name, needed_by, None, looked=tuple(places), misfits=tuple(misfits))
        found, *shadowed_copies = copies.values()
        result = self.files.read(found.path)
        problem = ""
        if isinstance(result, BadBinary):
            problem = str(result)
        elif result.truncated:
            problem = "the file is cut short"
        binary = None if problem else self.files.binary(found.path)
        return Lookup(name, needed_by, found, binary, problem, tuple(places), tuple(shadowed_copies))

    def _on_disk(self, place: Place) -> Place | None:
        if os.path.exists(place.path):
            return place._replace(path=_tidy(place.path))
        if self._overlay and os.path.normpath(place.path).startswith(self._overlay[0] + os.sep):
            beneath = self._overlay[1] + os.path.normpath(place.path).removeprefix(self._overlay[0])
            return place._replace(path=beneath) if os.path.exists(beneath) else None
        return None

    def other_copies(self, name: str, needed_by: Binary) -> list[Place]:
        """Return the copies that a file's own search reaches, other than the one that the process has."""
        lookup = self._judge(name, needed_by.path, list(self.search.places(name, (needed_by,))))
        loaded = self.provider(name)
        taken = loaded and self.files.identity(loaded.path)
        copies = filter(None, (lookup.found, *lookup.shadowed_copies))
        return [place for place in copies if self.files.identity(place.path) != taken]


def _tidy(path: str) -> str:
    """Return the path without `..`, unless a symbolic link makes that another folder."""
    tidy = os.path.normpath(path)
    if tidy == path or (os.path.exists(tidy) and os.path.samefile(os.path.dirname(tidy), os.path.dirname(path))):
        return tidy
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
