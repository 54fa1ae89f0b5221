"""What the environment and the project tell about the source of a package."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from torchdoctor.collect.index_settings import NamedIndex, Settings
from torchdoctor.knowledge.companions import companion, goes_with_one_torch, is_known_distribution, moves_with_torch
from torchdoctor.knowledge.libraries import is_known_wheel
from torchdoctor.knowledge.releases import index_of_build
from torchdoctor.model.grouping import distinct
from torchdoctor.model.names import is_gpu_runtime
from torchdoctor.model.packages import Requirement
from torchdoctor.project.sources import is_pytorchs
from torchdoctor.repair.index import InUse
from torchdoctor.repair.search.pins import Pins

# A system patches its packages, and those that it seeds a venv with, so only their versions can be compared.
_SEEDED = ("pip", "setuptools", "wheel")
_SYSTEM_FOLDERS = ("/usr/lib/", "/usr/lib64/")


def in_use(name: str, pins: Pins, wanted: Sequence[Requirement], *, extra_index: bool) -> InUse | None:
    """Return what tells which source a package comes from. None if that needs no check."""
    start = pins.start
    package = start.get(name)
    if package and package.installed_by_conda and is_known_distribution(name):
        return None
    if name not in start:  # a fork is often installed against another package's pin
        wanted = wanted or [pin for pin, _ in start.unmet() if pin.key == name]
    unmet = [pin.specifier for pin in wanted if not start.meets(pin)]
    strictest = max(unmet, key=lambda specifier: (specifier.startswith("=="), len(specifier)), default=None)
    has_builds = _has_builds(name)
    is_well_known = has_builds or is_known_distribution(name)
    version = start.version_of(name) or pins.as_read.locked.get(name, "")
    by_version = InUse(version, wanted=strictest, is_well_known=is_well_known, has_builds=has_builds)
    distribution = package.distribution if package else None
    if distribution is None or name in _SEEDED or distribution.location.startswith(_SYSTEM_FOLDERS):
        return by_version
    by_files = replace(by_version, record=distribution.read("RECORD"), tags=distribution.tags)
    return _with_publisher(by_files, name) if extra_index else by_files


def own_indexes(pins: Pins, settings: Settings) -> dict[str, list[NamedIndex]]:
    """Return the indexes of each package that a uv project gives a source. One from a file or a URL has none."""
    found: dict[str, list[NamedIndex]] = {wanted.key: [] for wanted in pins.from_urls}
    for entry in pins.as_read.dependencies:
        if entry.path:
            found.setdefault(entry.name, [])
        elif entry.index in settings.named:
            found[entry.name] = distinct([*found.get(entry.name, ()), settings.named[entry.index]])
    # A plan chooses among PyTorch's indexes, and each has only some releases.
    is_chosen = {name for name in found if _has_builds(name) and all(is_pytorchs(one.url) for one in found[name])}
    return {name: found[name] for name in found.keys() - is_chosen}


def _has_builds(name: str) -> bool:
    return moves_with_torch(name) or goes_with_one_torch(name) or (is_gpu_runtime(name) and is_known_wheel(name))


def _with_publisher(found: InUse, name: str) -> InUse:
    """Add the index or the page that publishes builds with the installed tag."""
    known = companion(name)
    if (moves_with_torch(name) or (known and known.has_variants)) and (index := index_of_build(found.installed)):
        return replace(found, other_indexes=[index])
    page = known.page_of_build(found.installed) if known else ""
    return replace(found, other_pages=[page]) if page else found
