"""Questions about a Snapshot that several causes ask."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from torchdoctor.knowledge.messages import messages
from torchdoctor.model import failure as kinds
from torchdoctor.model.failure import Failure
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Need, Package
from torchdoctor.model.snapshot import Snapshot


class Unmet(NamedTuple):
    requirer: Package
    need: Need
    installed: Package | None

    def __str__(self) -> str:
        state = f"{self.installed.version} is installed" if self.installed else "it is not installed"
        return f"{self.requirer} requires {self.need}, and {state}"


def is_vague(failure: Failure) -> bool:
    """Whether it is a symptom that almost any fault of its package could give."""
    if failure.kind == kinds.NAME_MISSING:
        return not failure.words.startswith("cannot")
    message = messages().get(failure.kind)
    return message.vague == "yes" if message else failure.kind in (kinds.EXCEPTION, kinds.CRASH, kinds.HANG)


def suggesting(snapshot: Snapshot, code: str) -> list[Failure]:
    """The failures whose message has this code as its likeliest cause."""
    return [each for each in snapshot.failures if each.kind in messages() and messages()[each.kind].code == code]


def own_failures(snapshot: Snapshot, package: Package) -> list[Failure]:
    return [failure for failure in snapshot.failures if canonical(failure.package) == package.key]


def involving(snapshot: Snapshot, package: Package) -> list[Failure]:
    """Its own failures, and those of others that needed something from it."""
    return [
        failure
        for failure in snapshot.failures
        if package.key in (canonical(failure.package), canonical(failure.provider_package))
        or (failure.kind == kinds.MODULE_MISSING and failure.subject.partition(".")[0] in package.modules)
    ]


def is_in_doubt(snapshot: Snapshot, package: Package) -> bool:
    """It has not been seen to work, so what its files say counts."""
    was_imported = any(
        each.outcome == "passed" and each.step.partition(".")[0] in package.modules for each in snapshot.attempts
    )
    return bool(own_failures(snapshot, package)) or not was_imported


def satisfies(version: str, specifier: str) -> bool:
    """What cannot be parsed is not held against anyone."""
    if not specifier or not version:
        return True
    from packaging.specifiers import SpecifierSet

    try:
        from packaging.version import Version

        parsed = Version(version)
        # A development build of 2.9 counts as 2.9.
        return any(
            SpecifierSet(specifier).contains(each, prereleases=True) for each in (parsed, Version(parsed.base_version))
        )
    except ValueError:
        return True


def unmet(snapshot: Snapshot) -> Iterator[Unmet]:
    for package in snapshot.packages:
        for need in package.needs:
            installed = snapshot.package(need.name)
            if installed is None or not any(
                satisfies(each, need.specifier) for each in (installed.version, installed.full_version)
            ):
                yield Unmet(package, need, installed)
