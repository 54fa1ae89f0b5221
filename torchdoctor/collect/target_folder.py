"""Whether `pip install --target` may write to a folder. It replaces each top-level folder whole, whatever is in it."""

from __future__ import annotations

import os

from torchdoctor.collect.distribution import Distribution
from torchdoctor.collect.host import list_folder
from torchdoctor.collect.site import Site
from torchdoctor.model import paths


def is_replaceable(distribution: Distribution, site: Site) -> bool:
    """pip installed it in a plain folder, and nothing else would be lost with it."""
    folder = distribution.location
    if paths.is_site(folder) or not distribution.info.endswith(".dist-info") or distribution.editable:
        return False
    own_files = distribution.files()
    if not own_files:
        return False
    recorded = {path for neighbour in site.all if neighbour.location == folder for path in neighbour.files()}
    has_strangers = any(_holds_other_files(distribution.folder(top), set(own_files)) for top in distribution.tops)
    return not has_strangers and _has_only_installed_entries(folder, recorded)


def _has_only_installed_entries(folder: str, recorded: set[str]) -> bool:
    tops = {paths.parts(path[len(folder) + 1 :])[0] for path in recorded if paths.is_within(path, folder)}
    # Scripts and data are recorded where they would be in an environment: ../../bin/torchrun.
    moved = {paths.basename(path) for path in recorded if not paths.is_within(path, folder)}
    for name in set(list_folder(folder)) - tops - {"__pycache__"}:
        path = os.path.join(folder, name)
        if not os.path.isdir(path) or any(not moved.issuperset(names) for _, _, names in os.walk(path)):
            return False
    return True


def _holds_other_files(top: str, recorded: set[str]) -> bool:
    for folder, _, names in os.walk(top):
        for name in names:
            is_ignored = name.endswith((".pyc", ".h"))  # `Distribution.files` leaves headers out
            if not is_ignored and os.path.join(folder, name) not in recorded:
                return True
    return False
