"""Read what a manager's lock file has."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from torchdoctor.model.grouping import grouped
from torchdoctor.model.names import canonical, public
from torchdoctor.model.packages import Package
from torchdoctor.project.manifests import LARGEST_LOCK, WRONG_FORM, read_toml
from torchdoctor.project.owner import Owner
from torchdoctor.project.sources import PYPI
from torchdoctor.project.text import UnreadableFile, read_text

_PIXI_NAME = re.compile(r"^  name: ([\w.-]{1,200})$", re.MULTILINE)
# uv's and Poetry's words for where a package comes from. Any other is an index.
_KINDS = {"git": "git", "editable": "folder", "directory": "folder", "path": "file", "url": "file", "file": "file"}
_PIXIS_INSTALLERS = ("conda", "uv-pixi")


class Locked(NamedTuple):
    name: str  # canonical
    version: str
    kind: str  # index, git, folder or file
    place: str  # the index, the folder or the commit
    editable: bool
    hashes: frozenset[str]  # of its files, where the lock is uv's


class LockFile:
    def __init__(self, owner: Owner) -> None:
        self._manager, self._folder = owner.manager, os.path.dirname(owner.manifest)
        path = os.path.join(self._folder, f"{owner.manager}.lock")
        entries: list[Locked] = []
        self._pixis_wheels: set[str] = set()
        with suppress(UnreadableFile, *WRONG_FORM):
            if owner.manager == "pixi":  # it is YAML
                self._pixis_wheels = set(map(canonical, _PIXI_NAME.findall(read_text(path, LARGEST_LOCK))))
            else:
                packages = read_toml(path, LARGEST_LOCK).get("package", ())
                entries = [
                    _entry(package, self._folder) for package in packages if "virtual" not in package.get("source", ())
                ]
        self._entries = grouped(entries, lambda entry: entry.name)

    def sources(self) -> dict[str, str]:
        """Return the index of each package. Empty where it comes from none, or from several."""
        places = {
            name: {entry.place if entry.kind == "index" else "" for entry in found}
            for name, found in self._entries.items()
        }
        return {name: found.pop() if len(found) == 1 else "" for name, found in places.items()}

    def entries_of(self, name: str) -> list[Locked]:
        return self._entries.get(name, [])

    def from_indexes(self, installed: Mapping[str, str]) -> Iterator[Locked]:
        """Yield the entries that come from an index. Of a package's several, only that of its installed version."""
        for name, entries in self._entries.items():
            in_use = [entry for entry in entries if entry.version == installed.get(name)] or entries
            yield from (entry for entry in in_use if entry.kind == "index")

    def moved_in(self, later: LockFile, installed: Mapping[str, str]) -> Iterator[tuple[Locked, Locked]]:
        """Yield each of those that `later` takes from another index, with other files, and its entry there."""
        for old in self.from_indexes(installed):
            news = [new for new in later.entries_of(old.name) if new.kind == "index"]
            remote = [new for new in news if "://" in new.place]
            added = [new for new in remote if not any(_has_same_source(own, new) for own in self._entries[old.name])]
            rivals = [new for new in added if new.version == old.version]
            if not any(_has_same_source(old, new) for new in news):
                rivals += remote
            if rivals:
                yield old, rivals[0]

    def versions(self) -> dict[str, str]:
        """Return the locked version of each package. Empty where it has several."""
        return {name: found[0].version if len(found) == 1 else "" for name, found in self._entries.items()}

    def would_replace(self, packages: Iterable[Package]) -> list[str]:
        """Return the names of the packages that the manager's next install would replace."""
        if self._manager == "pixi":  # it installs again whatever another installer has touched
            foreign = [package for package in packages if package.installer not in _PIXIS_INSTALLERS]
            return [package.key for package in foreign if self._lists(package)]
        known = [package for package in packages if package.key in self._entries]
        return [package.key for package in known if not self._has(package)]

    def lacks(self, packages: Iterable[Package]) -> list[str]:
        """Return the names of the packages that the lock file does not list, apart from the project itself."""
        own = os.path.realpath(self._folder)
        others = [package for package in packages if not package.source or os.path.realpath(package.source) != own]
        return [package.key for package in others if not self._lists(package)]

    def _lists(self, package: Package) -> bool:
        if self._manager != "pixi":
            return package.key in self._entries
        return package.key in self._pixis_wheels or bool(package.conda_name or package.replaced_conda_name)

    def _has(self, package: Package) -> bool:
        return any(_is_installed_from(entry, package) for entry in self._entries[package.key])


def _has_same_source(old: Locked, new: Locked) -> bool:
    are_folders = "://" not in old.place + new.place  # a folder has another path in a copy
    return are_folders or old.place == new.place or not old.hashes.isdisjoint(new.hashes)


def _entry(package: Mapping[str, Any], project: str) -> Locked:
    source = package.get("source", {"registry": PYPI})
    if "type" in source:  # Poetry's
        word, place = source["type"], source.get("resolved_reference") or source.get("url", "")
    else:
        word, place = next(iter(source.items()))
    kind = _KINDS.get(word, "index")
    if kind in ("index", "folder") and "://" not in place:
        place = os.path.realpath(os.path.join(project, place))
    is_editable = word == "editable" or bool(package.get("develop"))
    files = [package.get("sdist", {}), *package.get("wheels", ())]
    hashes = frozenset(file["hash"] for file in files if "hash" in file)
    name, version = canonical(package["name"]), package.get("version", "")
    return Locked(name, version, kind, place.rstrip("/"), is_editable, hashes)


def _is_installed_from(entry: Locked, package: Package) -> bool:
    if package.repository:
        commit = package.repository.partition("#")[0].rpartition("@")[2]
        return entry.kind == "git" and commit in entry.place
    if package.source or package.editable:
        is_same_folder = entry.kind == "folder" and entry.place == os.path.realpath(package.source)
        return is_same_folder and (entry.editable or not package.editable)
    if package.is_direct:  # a wheel's file name may have a local tag that its metadata lacks
        return entry.kind == "file" and package.version in (entry.version, public(entry.version))
    return entry.kind == "index" and entry.version == package.version
