"""One record for each failure, however often and from whichever side it was seen."""

from __future__ import annotations

from collections.abc import Iterable

from torchdoctor.knowledge import libraries
from torchdoctor.model.failure import Failure, LoadFailure, MissingLibrary


def merge(failures: Iterable[Failure]) -> list[Failure]:
    """Each failure once, without those that say less than another."""
    by_key: dict[tuple[str, str, str], Failure] = {}
    for failure in failures:
        by_key.setdefault(failure.key, failure)
    with_subject = {(kind, package) for kind, subject, package in by_key if subject}
    with_package = {(kind, subject) for kind, subject, package in by_key if package}
    kept = []
    for (kind, subject, package), failure in by_key.items():
        lacks_subject = not subject and (kind, package) in with_subject
        lacks_package = not package and (kind, subject) in with_package
        if not lacks_subject and not lacks_package:
            kept.append(failure)
    return _without_searches(kept)


def _without_searches(failures: list[Failure]) -> list[Failure]:
    """A package that tries each FFmpeg in turn misses most of them. What stopped the one it found is the real error."""
    misses = [one for one in failures if isinstance(one, MissingLibrary) and libraries.is_optional(one.library)]
    real = [failure for failure in failures if isinstance(failure, LoadFailure) and failure not in misses]
    has_real_error = any(_may_be_same_package(miss, failure) for miss in misses for failure in real)
    dropped = misses if has_real_error else misses[1:]
    return [failure for failure in failures if failure not in dropped]


def _may_be_same_package(first: Failure, second: Failure) -> bool:
    return not first.package or not second.package or first.package == second.package
