"""The versions that are installed, and what they require of each other."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from torchdoctor.collect.distribution import Distribution
from torchdoctor.collect.site import Site
from torchdoctor.collect.target_folder import links_elsewhere
from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model import paths
from torchdoctor.model.names import canonical, is_gpu_runtime, is_name
from torchdoctor.model.snapshot import Snapshot


@dataclass(frozen=True)
class Version:
    """One release of a distribution, installed or about to be."""

    name: str  # canonical
    version: str
    requires: tuple[Requirement, ...] = ()  # with their markers
    modules: tuple[str, ...] = ()
    location: str = ""
    is_fixed: bool = False  # no other release from the index may take its place

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


Versions = Mapping[str, Version]


class Need(NamedTuple):
    requirer: str
    name: str
    specifier: str

    def is_met(self, versions: Versions) -> bool:
        return self.name in versions and satisfies(versions[self.name].version, self.specifier)


def read_versions(site: Site, snapshot: Snapshot) -> dict[str, Version]:
    return {
        distribution.key: Version(
            distribution.key,
            distribution.version,
            tuple(_requirements(distribution)),
            tuple(distribution.modules),
            distribution.location,
            _is_fixed(distribution, snapshot),
        )
        for distribution in site.visible
        if is_name(distribution.name)
    }


def _requirements(distribution: Distribution) -> Iterator[Requirement]:
    for line in distribution.requirements:
        try:
            yield Requirement(line)
        except InvalidRequirement:
            continue


def _is_fixed(distribution: Distribution, snapshot: Snapshot) -> bool:
    """torch and what is built for it move only by a rule's fix. So does whatever did not come from an index."""
    package = snapshot.package(distribution.name)
    goes_with_torch = is_gpu_runtime(distribution.key) or (package is not None and package.role != "other")
    has_other_origin = bool(distribution.conda_name or distribution.source or distribution.repository)
    is_users = distribution.editable or bool(links_elsewhere(distribution)) or not paths.is_site(distribution.location)
    return goes_with_torch or has_other_origin or is_users


def needs_of(version: Version, markers: Mapping[str, str], extra: str = "") -> Iterator[Requirement]:
    for requirement in version.requires:
        try:
            if not requirement.marker or requirement.marker.evaluate({**markers, "extra": extra}):
                yield requirement
        except (ValueError, KeyError):
            continue


def all_needs(versions: Versions, markers: Mapping[str, str]) -> list[Need]:
    """With those of the extras that one package asks of another."""
    needs = []
    pending = [(name, "") for name in versions]
    seen = set(pending)
    while pending:
        requirer, extra = pending.pop(0)
        for requirement in needs_of(versions[requirer], markers, extra):
            name = canonical(requirement.name)
            needs.append(Need(requirer, name, str(requirement.specifier)))
            for wanted in sorted(requirement.extras):
                if name in versions and (name, wanted) not in seen:
                    seen.add((name, wanted))
                    pending.append((name, wanted))
    return list(dict.fromkeys(needs))


def unmet_pairs(versions: Versions, markers: Mapping[str, str]) -> set[tuple[str, str]]:
    return {(need.requirer, need.name) for need in all_needs(versions, markers) if not need.is_met(versions)}
