"""What the environment and the project tell about the source of a package."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from torchdoctor.knowledge.companions import goes_with_one_torch, is_known_distribution, moves_with_torch
from torchdoctor.model.names import is_gpu_runtime
from torchdoctor.model.packages import Requirement
from torchdoctor.repair.index import InUse
from torchdoctor.repair.index.origin import tag_of
from torchdoctor.repair.installed import Installed, Packages

# A system patches its packages, and those that it seeds a venv with, so only their versions can be compared.
_SEEDED = ("pip", "setuptools", "wheel")
_SYSTEM_FOLDERS = ("/usr/lib/", "/usr/lib64/")
_BUILD_TAG = re.compile(r"cpu|cu(?:da)?\d|rocm|xpu|pt\d")


def in_use(name: str, start: Packages, wanted: Sequence[Requirement]) -> InUse | None:
    """Return what tells which source a package comes from. None if that needs no check."""
    package = start.get(name)
    if _has_known_source(name, package):
        return None
    if name not in start:  # a fork is often installed against another package's pin
        wanted = wanted or [pin for pin, _ in start.unmet() if pin.key == name]
    unmet = [pin.specifier for pin in wanted if not start.meets(pin)]
    strictest = max(unmet, key=lambda specifier: (specifier.startswith("=="), len(specifier)), default=None)
    by_version = InUse(start.version_of(name), wanted=strictest, is_well_known=is_known_distribution(name))
    distribution = package.distribution if package else None
    if distribution is None or name in _SEEDED or distribution.location.startswith(_SYSTEM_FOLDERS):
        return by_version
    return replace(by_version, record=distribution.read("RECORD"), tags=distribution.tags)


def _has_known_source(name: str, package: Installed | None) -> bool:
    """Return whether conda or the tables say where it comes from. A tag that names no backend is a fork's."""
    if package and package.installed_by_conda:
        return is_known_distribution(name)
    tag = tag_of(package.version) if package else ""
    is_torchs = moves_with_torch(name) or goes_with_one_torch(name) or is_gpu_runtime(name)
    return is_torchs and (not tag or bool(_BUILD_TAG.search(tag)))
