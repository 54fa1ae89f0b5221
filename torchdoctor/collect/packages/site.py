"""Index the distributions on a search path, and find which of them owns a file."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cached_property

from torchdoctor.collect.fs import list_folder, read_text
from torchdoctor.collect.packages.conda import with_conda_packages
from torchdoctor.collect.packages.distribution import Distribution
from torchdoctor.model import paths
from torchdoctor.model.grouping import grouped
from torchdoctor.model.names import canonical


class Site:
    def __init__(self, path: Iterable[str], conda_prefix: str = "", first: Iterable[Distribution] = ()) -> None:
        """`first` are taken as installed, in place of any others of their names."""
        self.path = _without_aliases(path)
        found = _distributions_on(self.path)
        if conda_prefix:
            found = with_conda_packages(conda_prefix, found)
        given = {distribution.key: distribution for distribution in first}
        self.all = [*given.values(), *(distribution for distribution in found if distribution.key not in given)]
        self._by_name: dict[str, Distribution] = {}
        for distribution in self.all:
            self._register(distribution)
        if "torch" not in self._by_name:
            self._add_bare_torch()
        for distribution in self.all:
            self._by_name.setdefault(canonical(distribution.conda_name), distribution)
        self._by_name.pop("", None)
        self._owners: dict[str, str] = {}

    def _register(self, distribution: Distribution) -> None:
        """Add a distribution, and mark it as hidden if another copy is in use.

        The first on the path is the one in use. Of two in one folder, it is the one that was installed last.
        """
        in_use = self._by_name.setdefault(distribution.key, distribution)
        if in_use is distribution:
            return
        if in_use.location == distribution.location and _installed_at(distribution) > _installed_at(in_use):
            in_use.hidden = True
            self._by_name[distribution.key] = distribution
        else:
            distribution.hidden = True

    def _add_bare_torch(self) -> None:
        """Add a torch that has no metadata, as a source build or a copied folder has none."""
        for entry in self.path:
            if os.path.isfile(os.path.join(entry, "torch", "version.py")):
                torch = Distribution(entry, name="torch")
                self._by_name["torch"] = torch
                self.all.append(torch)
                return

    @property
    def visible(self) -> list[Distribution]:
        return [distribution for distribution in self.all if not distribution.hidden]

    def get(self, name: str) -> Distribution | None:
        return self._by_name.get(canonical(name))

    def copies_of(self, distribution: Distribution) -> list[Distribution]:
        """Return every distribution of the same name, hidden or not."""
        return self._by_key.get(distribution.key, [])

    def providing(self, module: str) -> Distribution | None:
        top = module.partition(".")[0]
        candidates = [candidate for candidate in self._by_top.get(top, ()) if not candidate.hidden]
        if len(candidates) > 1 and top != module:  # they may share a namespace
            exact = [candidate for candidate in candidates if f"{module}.".startswith(f"{candidate.library}.")]
            candidates = exact or candidates
        for candidate in candidates:
            if candidate.modules and candidate.modules[0] == top:  # it is that distribution's main module
                return candidate
        return candidates[0] if candidates else None

    def owner(self, path: str) -> str:
        """Return the name of the distribution that a file belongs to, if any."""
        if path not in self._owners:
            claimants = self.claimants(path)
            if not claimants and os.path.isabs(path):
                claimants = self.claimants(os.path.realpath(path))
            self._owners[path] = claimants[-1].name if claimants else ""
        return self._owners[path]

    def claimants(self, path: str) -> list[Distribution]:
        """Return the distributions that list a file, or else own its folder. The one that wrote it last comes last."""
        path = os.path.normpath(path)
        claimants = self._by_binary.get(path) or self._claimants_by_folder(path)
        return sorted(claimants, key=_installed_at) if len(claimants) > 1 else claimants

    def _claimants_by_folder(self, path: str) -> list[Distribution]:
        holders = []
        for part in set(paths.parts(path)):
            providers = self._by_top.get(part.partition(".")[0], ())
            holders += [provider for provider in providers if _lies_in(path, provider.folder(part))]
        if len(holders) > 1:
            return [holder for holder in holders if path in holder.files()] or holders
        return holders

    @cached_property
    def _by_key(self) -> dict[str, list[Distribution]]:
        return grouped(self.all, lambda distribution: distribution.key)

    @cached_property
    def _by_top(self) -> dict[str, list[Distribution]]:
        index: dict[str, list[Distribution]] = {}
        for distribution in self.all:
            for top in distribution.tops:
                index.setdefault(top, []).append(distribution)
        return index

    @cached_property
    def _by_binary(self) -> dict[str, list[Distribution]]:
        """The distributions that list each binary.

        Each binary is also listed under the real path of its site-packages, which is what the loader reports.
        """
        index: dict[str, list[Distribution]] = {}
        locations = {distribution.location for distribution in self.all}
        real_locations = {location: os.path.realpath(location) for location in locations}
        for distribution in self.all:
            location = distribution.location
            for path in distribution.binaries:
                for spelling in {path, path.replace(location, real_locations[location], 1)}:
                    index.setdefault(spelling, []).append(distribution)
        return index


def _lies_in(path: str, folder: str) -> bool:
    return paths.is_within(path, folder) or paths.is_within(path, os.path.realpath(folder))


def _without_aliases(path: Iterable[str]) -> list[str]:
    """Keep only the first of the entries that lead to one folder, such as lib and lib64."""
    by_real_path: dict[str, str] = {}
    for entry in path:
        by_real_path.setdefault(os.path.realpath(entry), entry)
    return list(by_real_path.values())


def _distributions_on(path: list[str]) -> list[Distribution]:
    found = [
        Distribution(entry, os.path.join(entry, name))
        for entry in path
        for name in list_folder(entry)
        if _is_metadata(entry, name)
    ]
    if linked := _linked_projects(path):
        for distribution in found:
            if distribution.info.endswith(".egg-info"):
                distribution.linked_project = linked.get(os.path.realpath(distribution.location), "")
    return found


def _is_metadata(folder: str, name: str) -> bool:
    if name == "EGG-INFO":  # `setup.py install` puts an .egg folder on the path
        return folder.endswith(".egg")
    return name.endswith((".dist-info", ".egg-info")) and not name.startswith("~")  # ~ marks what pip moved aside


def _linked_projects(path: list[str]) -> dict[str, str]:
    """Return the folder of each legacy editable install's setup.py, by the folder of its .egg-info."""
    projects = {}
    for entry in filter(paths.is_site, path):
        for name in list_folder(entry):
            if not name.endswith(".egg-link"):
                continue
            if lines := read_text(os.path.join(entry, name)).splitlines():
                folder = os.path.join(entry, lines[0])
                way_to_project = lines[1] if len(lines) > 1 else os.curdir
                projects[os.path.realpath(folder)] = os.path.normpath(os.path.join(folder, way_to_project))
    return projects


def _installed_at(distribution: Distribution) -> float:
    try:
        return os.path.getmtime(os.path.join(distribution.info, "RECORD")) if distribution.info else 0
    except OSError:
        return 0
