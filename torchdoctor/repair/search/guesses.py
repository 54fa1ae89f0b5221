"""Other versions of a suspect, for when nothing shows which version has what the program needs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from packaging.version import Version

from torchdoctor.model.grouping import distinct
from torchdoctor.model.names import public, series
from torchdoctor.model.packages import Requirement
from torchdoctor.repair.installed import Installed
from torchdoctor.repair.search.hints import SAME_TIME, Hints, is_older, last_of_each_series
from torchdoctor.repair.search.state import Candidate

_STEPS_BACK = (1, 2, 4)  # years, or release series where the index gives no dates


class Guesses:
    """The search fills in `tried` and `same_error` while it takes the guesses, and later ones depend on them."""

    def __init__(self, hints: Hints, suspect: Installed, dates: Sequence[tuple[datetime, str]], error: str) -> None:
        """`dates` are those of older code that uses the suspect, each with a name for that code."""
        self._hints, self._suspect, self._dates = hints, suspect, dates
        self._reason = f"with {suspect}: {error}"
        self.tried: list[str] = []  # the versions that the installer chose
        self.same_error: list[str] = []  # those of them that made no difference
        self.specifier = ""  # the versions that can have what the program needs, where the index shows that

    @property
    def _versions(self) -> list[Version]:
        return self._hints.versions(self._suspect.name, self.specifier)

    def likely(self) -> Iterator[Candidate]:
        """Go back to the older code's date or the previous major version, then in growing steps, then forward."""
        suspect = self._suspect
        versions = self._versions
        if not versions:
            yield from self._without_index()
            return
        older = [version for version in versions if is_older(version, suspect.version)]
        released = self._hints.date_of(suspect)
        for date, user in self._dates:
            if released and date + SAME_TIME < released:
                version = self._hints.current_on(date, suspect.name, older)
                yield from self._at_most(version, f"{self._reason} (that release is much newer than {user})", older)
        before_major = [version for version in older if _major(version) != _major(Version(suspect.version))]
        if before_major and not self.tried:
            yield from self._at_most(before_major[0], self._reason, older)
        for steps in _STEPS_BACK:
            version = self._steps_back(older, steps, released)
            yield from self._at_most(version, self._reason, older)
        yield from self.newer()

    def newer(self) -> Iterator[Candidate]:
        suspect = self._suspect
        if all(is_older(suspect.version, newest) for newest in self._versions[:1]):
            yield self._guess(f">{public(suspect.version)}")

    def others(self) -> Iterator[Candidate]:
        """Try each remaining version, the last of each series first."""
        versions = self._versions
        for version in distinct([*last_of_each_series(versions), *versions]):
            if str(version) not in (*self.tried, self._suspect.version):
                yield self._guess(f"=={version}")

    def _steps_back(self, older: Sequence[Version], steps: int, released: datetime | None) -> Version | None:
        if released:
            return self._hints.current_on(released - timedelta(days=365 * steps), self._suspect.name, older)
        earlier = last_of_each_series(
            version for version in older if series(str(version)) != series(self._suspect.version)
        )
        return earlier[min(steps, len(earlier)) - 1] if earlier else None

    def _at_most(self, version: Version | None, reason: str, older: Sequence[Version]) -> Iterator[Candidate]:
        """Leave it out if an older version has failed in the same way."""
        if version and all(is_older(version, other) for other in self.same_error):
            skipped = [other for other in reversed(last_of_each_series(older)) if version < other]
            later = [str(other) for other in skipped if all(is_older(other, tried) for tried in self.same_error)]
            yield replace(self._guess(f"<={version.public}"), reason=reason, later=tuple(later))

    def _without_index(self) -> Iterator[Candidate]:
        """Ask the installer for the series before each one that it has chosen, until it finds none."""
        last = self._suspect.version
        for step in range(100):
            yield self._guess(f"<{series(last)}")
            older = [version for version in self.tried if is_older(version, last)]
            if step == 1 or (step == 0 and not older):
                yield from self.newer()
            if not older:
                return
            last = older[-1]

    def _guess(self, specifier: str) -> Candidate:
        return Candidate(self._reason, (Requirement(self._suspect.name, specifier),), is_guess=True)


def _major(version: Version) -> tuple[int, ...]:
    """Return the part that changes when a release breaks old code. Before 1.0, that is the second number too."""
    return version.release[: 1 if version.major else 2]
