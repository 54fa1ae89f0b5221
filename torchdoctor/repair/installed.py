"""The distributions that are installed, and what they require of each other."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from packaging import requirements

from torchdoctor.collect.packages.distribution import Distribution
from torchdoctor.collect.packages.site import Site
from torchdoctor.collect.packages.target_folder import links_elsewhere
from torchdoctor.knowledge.companions import companion
from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model import paths
from torchdoctor.model.grouping import distinct
from torchdoctor.model.markers import marker_values
from torchdoctor.model.names import canonical, is_gpu_runtime, is_name
from torchdoctor.model.packages import Requirement
from torchdoctor.model.report import VersionChange
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.requirements import with_dependencies

_EXTRA = re.compile(r"""extra\s*==\s*['"]([^'"]+)""")


@dataclass(frozen=True)
class Installed:
    name: str  # canonical
    version: str
    requires_dist: tuple[str, ...] = field(default=(), repr=False)
    modules: tuple[str, ...] = ()
    location: str = ""
    kept_because: str = ""  # why no release from an index may replace it
    goes_with_torch: bool = False  # it moves only together with torch
    installed_by_conda: bool = False
    is_direct: bool = False  # it came from a folder, a repository or a wheel's own address
    was_requested: bool = False  # by name, and not as a requirement of another
    distribution: Distribution | None = field(default=None, compare=False, repr=False)

    @property
    def can_move(self) -> bool:
        return not self.kept_because and not self.goes_with_torch

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Required(NamedTuple):
    requirement: Requirement
    by: str


class Packages(dict[str, Installed]):
    """By canonical name."""

    def __init__(self, installed: Iterable[Installed], markers: Mapping[str, str]) -> None:
        super().__init__((package.name, package) for package in installed)
        self._markers = tuple(markers.items())

    def requirements_in(self, lines: Iterable[str], extra: str = "") -> list[Requirement]:
        """Parse the Requires-Dist lines that apply here. One that gives a URL is left out: no index may meet it."""
        lines = [line for line in lines if bool(extra) == bool(_EXTRA.search(line))]
        return [requirement for line in lines if (requirement := _parse(line, self._markers, extra))]

    def optional_requirements_of(self, package: Installed) -> list[Requirement]:
        extras = distinct(_EXTRA.findall("\n".join(package.requires_dist)))
        return distinct(wanted for extra in extras for wanted in self.requirements_in(package.requires_dist, extra))

    @functools.cached_property
    def required(self) -> list[Required]:
        """Every requirement, with those of the extras that one package asks of another."""
        found = []
        pending = [(name, "") for name in self]
        seen = set(pending)
        while pending:
            name, extra = pending.pop()
            for requirement in self.requirements_in(self[name].requires_dist, extra):
                found.append(Required(requirement, name))
                wanted = {(requirement.key, extra) for extra in requirement.extras if requirement.key in self} - seen
                seen |= wanted
                pending += sorted(wanted)
        return found

    def version_of(self, name: str) -> str:
        return self[name].version if name in self else ""

    def meets(self, requirement: Requirement) -> bool:
        return requirement.key in self and satisfies(self[requirement.key].version, requirement.specifier)

    def unmet(self) -> list[Required]:
        return [required for required in self.required if not self.meets(required.requirement)]

    def newly_unmet(self, before: Packages) -> list[Required]:
        old = {(required.by, required.requirement.key) for required in before.unmet()}
        return [required for required in self.unmet() if (required.by, required.requirement.key) not in old]

    def providing(self, module: str) -> Installed | None:
        top = module.partition(".")[0]
        return next((package for package in self.values() if top in package.modules), None)

    def changed_since(self, before: Packages) -> list[str]:
        """Return the names that were added, removed or replaced by another version."""
        return sorted(name for name in {*before, *self} if str(before.get(name)) != str(self.get(name)))

    def version_change(self, name: str, before: Packages) -> VersionChange:
        return VersionChange(name, before.version_of(name), self.version_of(name))

    def affected_since(self, before: Packages) -> list[str]:
        """Return each package that was replaced, and each that requires one of those, however indirectly."""
        names = [name for name in self.changed_since(before) if name in before]
        while more := [by for requirement, by in self.required if requirement.key in names and by not in names]:
            names += distinct(more)
        return names


def read_packages(site: Site, snapshot: Snapshot, untranslate: Callable[[str], str] = str) -> Packages:
    """`untranslate` turns a path of a copy into the real one."""
    return Packages(_installed(site, snapshot, untranslate), marker_values(snapshot.interpreter, snapshot.host.system))


def _installed(site: Site, snapshot: Snapshot, untranslate: Callable[[str], str]) -> Iterator[Installed]:
    for distribution in site.visible:
        if is_name(distribution.name):
            yield Installed(
                distribution.key,
                distribution.version,
                tuple(distribution.requirements),
                tuple(distribution.modules),
                untranslate(distribution.location),
                kept_because=untranslate(_why_kept(distribution)),
                goes_with_torch=_goes_with_torch(distribution, snapshot),
                installed_by_conda=bool(distribution.conda_name),
                is_direct=distribution.is_direct,
                # uv marks every package as requested.
                was_requested=distribution.installer == "pip" and os.path.exists(f"{distribution.info}/REQUESTED"),
                distribution=distribution,
            )


@functools.cache
def _parse(line: str, markers: tuple[tuple[str, str], ...], extra: str) -> Requirement | None:
    try:
        parsed = requirements.Requirement(line)
        if parsed.url or (parsed.marker and not parsed.marker.evaluate({**dict(markers), "extra": extra})):
            return None
    except (KeyError, ValueError):
        return None
    return Requirement(canonical(parsed.name), str(parsed.specifier), extras=tuple(sorted(parsed.extras)))


def _why_kept(distribution: Distribution) -> str:
    if distribution.is_direct:
        origin = "git" if distribution.repository else distribution.source or "a file or URL"
        return f"it was installed from {origin}"
    if folder := links_elsewhere(distribution):
        return f"it is a link to {folder}"
    return "" if paths.is_site(distribution.location) else f"it is in {distribution.location}"


def _goes_with_torch(distribution: Distribution, snapshot: Snapshot) -> bool:
    """An extension does if it has a build for each torch, which the tables or a local version tag tell."""
    if distribution.key == "torch" or is_gpu_runtime(distribution.key):  # nvidia-modelopt only has such a name
        return distribution.key in with_dependencies(snapshot, ["torch"])
    package = snapshot.package(distribution.name)
    is_extension = package is not None and package.role == "extension"
    return is_extension and (companion(distribution.name) is not None or "+" in distribution.version)
