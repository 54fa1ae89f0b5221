"""What the index shows of releases and their dates. Any answer may be empty, and the search then does without it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta, timezone

from packaging.version import InvalidVersion, Version

from torchdoctor.knowledge.companions import companion
from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model.failure import MissingName, NotFound
from torchdoctor.model.grouping import grouped
from torchdoctor.model.names import numbers
from torchdoctor.model.packages import Requirement
from torchdoctor.repair.index import Index, Release, newest_with
from torchdoctor.repair.installed import Installed

SAME_TIME = timedelta(days=30)  # a release is taken to work with what came out this soon after it
_OUTDATED = timedelta(days=2 * 365)


class Hints:
    def __init__(self, index: Index, python_version: str) -> None:
        self.index = index
        # Python 3.N came out in October of 2011 + N. Older releases of a package seldom work on it.
        self.python_date = datetime(2011 + numbers(python_version)[1], 10, 31, tzinfo=timezone.utc)

    def versions(self, name: str, specifier: str = "", *, sources: bool = True) -> list[Version]:
        """Return those that can be installed here without compiling, newest first. Without `sources`, only wheels."""
        versions = [release.version for release in self.index.releases(name)]
        if sources and self.may_build(name):
            versions += self.index.small_sources(name)
        return sorted((version for version in versions if satisfies(str(version), specifier)), reverse=True)

    def may_build(self, name: str) -> bool:
        """Return whether a source archive of it is likely to be pure Python, and so to build in seconds."""
        return companion(name) is None and self.index.is_pure_python(name) is not False

    def needs_build(self, requirement: Requirement) -> bool:
        """Return whether the newest version that meets the requirement has no wheel."""
        newest = self.versions(requirement.key, requirement.specifier)[:1]
        return bool(newest) and newest[0] in self.index.small_sources(requirement.key)

    def date_of(self, package: Installed) -> datetime | None:
        return None if package.is_direct else self.index.date_of(package.name, package.version)

    def current_on(self, date: datetime, name: str, versions: Sequence[Version]) -> Version | None:
        """Return the newest of `versions` on that date. If that is long outdated, take the first series after it."""
        dates = {version: self.index.date_of(name, version) for version in versions}
        if not any(dates.values()):
            return None
        earlier = {version: day for version, day in dates.items() if day and day <= date + SAME_TIME}
        # The releases of that time may have no wheel here.
        last_release = max((day for day in self.index.dates(name) if day <= date + SAME_TIME), default=date)
        if earlier and last_release - earlier[max(earlier)] < _OUTDATED:
            return max(earlier)
        later = last_of_each_series(version for version in versions if version not in earlier)
        return later[-1] if later else None

    def newest_with_name(self, name: str, failure: NotFound, specifier: str = "") -> Release | None:
        releases = [release for release in self.index.releases(name) if satisfies(str(release.version), specifier)]
        return newest_with(releases, lambda release: self.has(release, failure))

    def has(self, release: Release, failure: NotFound) -> bool | None:
        wheel = self.index.open(release)
        if isinstance(failure, MissingName):
            return wheel.has_name(failure.module, failure.name)
        return wheel.has_module(failure.module)

    def requires_dist(self, release: Release) -> list[str]:
        return [str(requirement) for requirement in self.index.open(release).requires() or ()]


def last_of_each_series(versions: Iterable[Version]) -> list[Version]:
    """Of versions given newest first, return the newest of each X.Y."""
    return [series[0] for series in grouped(versions, lambda version: version.release[:2]).values()]


def is_older(version: Version | str, than: Version | str) -> bool:
    try:
        return Version(Version(str(version)).public) < Version(Version(str(than)).public)
    except InvalidVersion:
        return False
