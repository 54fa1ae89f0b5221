"""All that is installed on a search path, and who owns which file."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cached_property

from torchdoctor.collect.conda import with_conda_packages
from torchdoctor.collect.distribution import Distribution
from torchdoctor.collect.fs import list_folder, read_text
from torchdoctor.model import paths
from torchdoctor.model.names import canonical


class Site:
    def __init__(self, path: Iterable[str], conda_prefix: str = "", first: Iterable[Distribution] = ()) -> None:
        """`first` are taken as installed, in place of any others of their names."""
        self.path = list({os.path.realpath(entry): entry for entry in reversed(list(path))}.values())[::-1]
        found = [
            Distribution(entry, os.path.join(entry, name))
            for entry in self.path
            for name in list_folder(entry)
            if name.endswith((".dist-info", ".egg-info")) and not name.startswith("~")  # pip's leftovers start so
        ]
        linked = _linked_projects(self.path)
        for distribution in found:
            if linked and distribution.info.endswith(".egg-info"):
                distribution.linked_project = linked.get(os.path.realpath(distribution.location), "")
        found = with_conda_packages(conda_prefix, found) if conda_prefix else found
        given = {each.key: each for each in first}
        self.all = [*given.values(), *(each for each in found if each.key not in given)]
        self._by_name: dict[str, Distribution] = {}
        for each in self.all:
            self._admit(each)
        self._add_bare_torch()
        for each in self.all:
            self._by_name.setdefault(canonical(each.conda_name), each)
        self._by_name.pop("", None)
        self._owners: dict[str, str] = {}

    def _admit(self, distribution: Distribution) -> None:
        """The first on the path is the one in use. Of two in one folder, it is the one that was installed last."""
        rival = self._by_name.setdefault(distribution.key, distribution)
        if rival is not distribution:
            is_later = rival.location == distribution.location and _installed_at(distribution) > _installed_at(rival)
            self._by_name[distribution.key] = distribution if is_later else rival
            (rival if is_later else distribution).hidden = True

    def _add_bare_torch(self) -> None:
        """A source build, or a copied folder, has no metadata."""
        for entry in self.path if "torch" not in self._by_name else ():
            if os.path.isfile(os.path.join(entry, "torch", "version.py")):
                self.all.append(self._by_name.setdefault("torch", Distribution(entry, name="torch")))
                return

    @property
    def visible(self) -> list[Distribution]:
        return [each for each in self.all if not each.hidden]

    def get(self, name: str) -> Distribution | None:
        return self._by_name.get(canonical(name))

    def providing(self, module: str) -> Distribution | None:
        top = module.partition(".")[0]
        candidates = [each for each in self._by_top.get(top, ()) if not each.hidden]
        if len(candidates) > 1 and top != module:  # they may share a namespace
            candidates = [each for each in candidates if f"{module}.".startswith(f"{each.library}.")] or candidates
        return min(candidates, key=lambda each: each.modules[:1] != (top,), default=None)

    def owner(self, path: str) -> str:
        """The name of the distribution that a file belongs to, if any."""
        if path not in self._owners:
            claims = self.claimants(path) or (self.claimants(os.path.realpath(path)) if os.path.isabs(path) else [])
            self._owners[path] = claims[-1].name if claims else ""
        return self._owners[path]

    def claimants(self, path: str) -> list[Distribution]:
        """Those that list a file, or else hold the folder that it is in. The one that wrote it last comes last."""
        path = os.path.normpath(path)
        claims = self._by_binary.get(path) or [
            each
            for top in set(paths.parts(path))
            for each in self._by_top.get(top.partition(".")[0], ())
            if self._holds(each, top, path)
        ]
        if len(claims) > 1 and path not in self._by_binary:
            claims = [each for each in claims if path in each.files()] or claims
        return sorted(claims, key=_installed_at) if len(claims) > 1 else claims

    def _holds(self, distribution: Distribution, top: str, path: str) -> bool:
        folder = distribution.located.get(top) or os.path.join(distribution.location, top)
        return paths.is_within(path, folder) or paths.is_within(path, os.path.realpath(folder))

    @cached_property
    def _by_top(self) -> dict[str, list[Distribution]]:
        index: dict[str, list[Distribution]] = {}
        for each in self.all:
            for top in each.tops:
                index.setdefault(top, []).append(each)
        return index

    @cached_property
    def _by_binary(self) -> dict[str, list[Distribution]]:
        index: dict[str, list[Distribution]] = {}
        real = {location: os.path.realpath(location) for location in {each.location for each in self.all}}
        for each in self.all:
            for path in each.binaries:
                for spelling in {path, path.replace(each.location, real[each.location], 1)}:
                    index.setdefault(spelling, []).append(each)
        return index


def _linked_projects(path: list[str]) -> dict[str, str]:
    """By the folder of each legacy editable install's .egg-info, the folder of its setup.py."""
    projects = {}
    for entry in filter(paths.is_site, path):
        for name in list_folder(entry):
            lines = read_text(os.path.join(entry, name)).splitlines() if name.endswith(".egg-link") else []
            if lines:
                folder = os.path.join(entry, lines[0])
                projects[os.path.realpath(folder)] = os.path.normpath(os.path.join(folder, *lines[1:2]))
    return projects


def _installed_at(distribution: Distribution) -> float:
    try:
        return os.path.getmtime(os.path.join(distribution.info, "RECORD")) if distribution.info else 0
    except OSError:
        return 0
