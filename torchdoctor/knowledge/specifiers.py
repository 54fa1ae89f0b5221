"""Versions against specifiers. `packaging` is slow to import, so that waits until there is one to judge."""

from __future__ import annotations

import functools


@functools.lru_cache(maxsize=4096)
def satisfies(version: str, specifier: str) -> bool:
    """What is unknown or cannot be parsed is not held against anyone."""
    if not specifier or not version or specifier == f"=={version}":
        return True
    from packaging.specifiers import SpecifierSet
    from packaging.version import Version

    try:
        allowed, parsed = SpecifierSet(specifier), Version(version)
    except ValueError:
        return True
    release = Version(parsed.base_version)  # a development build of 2.9 counts as 2.9
    return allowed.contains(parsed, prereleases=True) or allowed.contains(release)
