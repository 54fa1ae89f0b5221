"""Versions against specifiers. `packaging` is slow to import, so that waits until there is one to judge."""

from __future__ import annotations

import functools

from torchdoctor.model.names import numbers


@functools.lru_cache(maxsize=4096)
def satisfies(version: str, specifier: str) -> bool:
    """Return whether the version meets the specifier. True if either is empty or cannot be parsed."""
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


def can_hold(specifier: str) -> bool:
    """Return whether any version meets the specifier.

    If any version will do, then so will one at a bound, just above a bound, or below them all.
    """
    bounds = [clause.lstrip("<>=!~ ").removesuffix(".*") for clause in specifier.split(",") if clause]
    just_above = [f"{'.'.join(map(str, numbers(bound)))}.0.0.0.1" for bound in bounds]
    return any(satisfies(version, specifier) for version in ("0", *bounds, *just_above))
