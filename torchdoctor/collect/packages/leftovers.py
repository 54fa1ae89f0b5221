"""Find what an interrupted install leaves: folders that pip had moved aside, and packages without their metadata."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from torchdoctor.collect.fs import list_folder
from torchdoctor.collect.packages.distribution import Distribution
from torchdoctor.collect.packages.site import Site
from torchdoctor.knowledge import companions
from torchdoctor.model import paths
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Leftover, Package

# pip moves a folder aside by writing these over the start of its name: torch becomes ~orch, or ~-rch.
_PIP_MARKS = "~-.=%0123456789"


def find_leftovers(site: Site, packages: Iterable[Package]) -> Iterator[Leftover]:
    required = {requirement.key for package in packages for requirement in package.requires}
    # Where no package has metadata, it was stripped on purpose.
    with_metadata = {distribution.location for distribution in site.all if distribution.info}
    for folder in sorted(filter(paths.is_site, with_metadata)):
        names = list_folder(folder)
        moved_aside = [_moved_aside(folder, name, names) for name in names if name.startswith("~")]
        yield from moved_aside
        expected = required | {canonical(leftover.package) for leftover in moved_aside}
        for name in names:
            is_expected = canonical(name) in expected or companions.is_torch_related(name)
            if is_expected and name.isidentifier() and _lacks_metadata(site, folder, name):
                yield Leftover(companions.distribution_for(name), os.path.join(folder, name), "no metadata")


def _moved_aside(folder: str, name: str, names: list[str]) -> Leftover:
    path = os.path.join(folder, name)
    if name.endswith("-info"):
        old = Distribution(folder, path)
        if not old.name.startswith("~"):
            return Leftover(old.name, path, "moved aside", old.version)
        name = old.name
    rest = name.lstrip(_PIP_MARKS)
    originals = (other for other in (*names, *companions.modules()) if len(other) == len(name) and other.endswith(rest))
    module = next(filter(str.isidentifier, originals), "")
    return Leftover(companions.distribution_for(module), path, "moved aside")


def _lacks_metadata(site: Site, folder: str, module: str) -> bool:
    path = os.path.join(folder, module)
    if os.path.islink(path) or not any(name.endswith(".py") for name in list_folder(path)):
        return False
    owners = (site.providing(module), site.get(module))
    return not any(owner and (owner.info or owner.conda_name) for owner in owners)
