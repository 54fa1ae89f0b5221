"""Whether `pip install --target` may write to a folder. It replaces each top-level folder whole, whatever is in it."""

from __future__ import annotations

import csv
import functools
import os

from torchdoctor.collect.packages.distribution import Distribution
from torchdoctor.collect.packages.site import Site
from torchdoctor.model import paths


def is_replaceable(distribution: Distribution, site: Site) -> bool:
    """Return whether pip installed it in a plain folder, where replacing it and its dependencies loses nothing else."""
    folder = distribution.location
    if paths.is_site(folder) or not distribution.info.endswith(".dist-info") or distribution.editable:
        return False
    return bool(distribution.files()) and _holds_only_installed_files(folder, site)


def links_elsewhere(distribution: Distribution) -> str:
    """Return the target of a top-level folder that links outside any site-packages. pip writes through the link."""
    for top in distribution.tops:
        path = os.path.join(distribution.location, top)
        if os.path.islink(path) and os.path.isdir(path):
            real = os.path.realpath(path)
            if not paths.split_site(real)[0]:
                return real
    return ""


# Each examination makes its own Site, so an answer is never used again after an install.
@functools.lru_cache(maxsize=16)
def _holds_only_installed_files(folder: str, site: Site) -> bool:
    installed = [distribution for distribution in site.all if distribution.location == folder]
    recorded = {name for distribution in installed for name in _recorded_names(distribution)}
    tops = {paths.parts(name)[0] for name in recorded}
    # Scripts and data are recorded where they would be in an environment: ../../bin/torchrun.
    moved = {paths.basename(name) for name in recorded if name.startswith("..")}
    for parent, subfolders, names in os.walk(folder):
        if any(os.path.islink(os.path.join(parent, name)) for name in subfolders):
            return False
        place = os.path.relpath(parent, folder)
        may_be_moved = place != os.curdir and paths.parts(place)[0] not in tops
        for name in names:
            is_recorded = os.path.normpath(os.path.join(place, name)) in recorded or (may_be_moved and name in moved)
            is_bytecode = paths.basename(place) == "__pycache__" and name.endswith(".pyc")
            if not is_recorded and not is_bytecode:
                return False
    return True


def _recorded_names(distribution: Distribution) -> list[str]:
    """Return every name in RECORD, including the headers that `Distribution.files` leaves out."""
    try:
        return [os.path.normpath(row[0]) for row in csv.reader(distribution.read("RECORD").splitlines()) if row]
    except csv.Error:
        return []
