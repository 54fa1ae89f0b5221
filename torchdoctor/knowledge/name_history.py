"""Which releases of popular packages have a module, a name or a keyword argument. See docs/tables.md.

Each package has one gzipped JSON file in `names/`. What every release has is left out. A span such as `0.9.0:0.12.0`
runs from the first release that has something to the first that does not, and an empty end is open. The keys are:

    releases                    the releases that were read
    first_for_python            the oldest release with a wheel for each Python
    modules                     each module's spans
    names, arguments            each module's names or function's keywords, by span; `?`: a decorator may still take it
    moved_modules, moved_names  the module that has it now
"""

from __future__ import annotations

import functools
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from torchdoctor.knowledge import read_bytes, table
from torchdoctor.model.names import numbers, series
from torchdoctor.model.packages import Requirement

_EARLY_SHARE = 0.15


class Span(NamedTuple):
    """A run of releases that have it. An end is empty where the run reaches that end of the table."""

    first: str
    dropped_in: str

    def holds(self, version: str) -> bool:
        is_late_enough = not self.first or _order(version) >= _order(self.first)
        return is_late_enough and (not self.dropped_in or _order(version) < _order(self.dropped_in))


class Bound(NamedTuple):
    requirement: Requirement
    span: Span
    is_older: bool  # than what is installed, as far as that is known


@dataclass(frozen=True)
class History:
    provider: str
    spans: tuple[Span, ...]  # oldest first; none where the wheels do not show which releases have it
    moved_to: str = ""  # the module that has had it since it was last dropped

    def is_in(self, version: str) -> bool:
        """Whether the table covers that release, and it has it."""
        if not numbers(version) or not any(span.holds(version) for span in self.spans):
            return False
        covered = table("names/index")[self.provider]
        return _order(covered["first"]) <= _order(version) <= _order(covered["last"])

    def bound(self, installed: str) -> Bound | None:
        """Where to move from a release that lacks it. None if the table cannot tell; `installed` may be empty."""
        if not numbers(installed):
            return self._from_unknown_version()
        if any(span.holds(installed) for span in self.spans):
            return None
        later = [span for span in self.spans if span.first and _order(span.first) > _order(installed)]
        earlier = [span for span in self.spans if span not in later]
        if later and (not earlier or _is_same_major(later[0].first, installed)):
            return Bound(self._within(later[0]), later[0], is_older=False)
        if earlier:
            return Bound(self._within(earlier[-1]._replace(first="")), earlier[-1], is_older=True)
        return None

    def before_last_span(self) -> Bound:
        """The releases from before it was last added."""
        span = Span("", self.spans[-1].first)
        return Bound(self._within(span), span, is_older=True)

    def _from_unknown_version(self) -> Bound | None:
        if not self.spans:
            return None
        *earlier, span = self.spans
        if earlier and not span.dropped_in and not _is_same_major(span.first, earlier[-1].dropped_in):
            span = earlier[-1]  # code that old would meet other changes in the next major version
        worth_saying = span._replace(first="") if span.dropped_in and self._is_early(span.first) else span
        return Bound(self._within(worth_saying), span, is_older=bool(span.dropped_in))

    def _is_early(self, version: str) -> bool:
        """Whether so few releases precede it that hardly anyone has one of them."""
        releases = _changes(self.provider)["releases"]
        before = [release for release in releases if _order(release) < _order(version)]
        return len(before) < len(releases) * _EARLY_SHARE

    def _within(self, span: Span) -> Requirement:
        clauses = []
        if span.dropped_in:
            clauses.append(f"<{_short(span.dropped_in)}")
        if span.first:
            clauses.append(f">={_short(span.first)}")
        return Requirement(self.provider, ",".join(clauses))


def of_module(module: str) -> History | None:
    """Return which releases have the module. None if all do, or none does."""
    provider = _provider_of(module)
    if not provider or module not in _changes(provider)["modules"]:
        return None
    changes = _changes(provider)
    spans = _spans(changes["modules"][module])
    if "." not in module and not spans[-1].dropped_in:  # the whole distribution is what is missing
        return None
    return History(provider, spans, changes["moved_modules"].get(module, ""))


def of_name(module: str, name: str) -> History | None:
    """Return which releases have the name in that module. None if all do, or none does."""
    provider = _provider_of(module)
    if not provider:
        return None
    changes = _changes(provider)
    if spans := _value_of(name, changes["names"].get(module, {})):
        return History(provider, _spans(spans), _value_of(name, changes["moved_names"].get(module, {})))
    return None


def of_argument(function: str, keyword: str) -> list[History]:
    """Return which releases take the keyword, for every provider that has such a function.

    Before Python 3.10, errors name a method without its class.
    """
    found = []
    for provider in table("names/index"):
        for known, row in _changes(provider)["arguments"].items():
            if function in (known, known.rpartition(".")[2]) and (spans := _value_of(keyword, row)):
                found.append(History(provider, _spans(spans)))
    return found


def covered_releases(provider: str) -> tuple[str, str]:
    """Return the first and the last release that the table covers."""
    covered = table("names/index")[provider]
    return covered["first"], covered["last"]


def in_same_major(bound: Bound) -> Requirement:
    """The bound's requirement, kept below the major version after its first release if there is one."""
    requirement, (first, dropped_in) = bound.requirement, bound.span
    if dropped_in or not first or _is_same_major(first, covered_releases(requirement.name)[1]):
        return requirement
    return Requirement(requirement.name, f"{requirement.specifier},<{numbers(first)[0] + 1}")


def releases_within(bound: Bound) -> list[str]:
    return [release for release in _changes(bound.requirement.name)["releases"] if bound.span.holds(release)]


def has_wheel_for(bound: Bound, python: str) -> bool:
    """Whether a release within the bound has a wheel for that Python, or the table does not tell."""
    first = _changes(bound.requirement.name)["first_for_python"].get(series(python))
    return not first or not bound.span.dropped_in or _order(first) < _order(bound.span.dropped_in)


def covers(module: str) -> bool:
    return bool(_provider_of(module))


def _provider_of(module: str) -> str:
    top = module.partition(".")[0]
    return next((name for name, covered in table("names/index").items() if top in covered["modules"].split()), "")


@functools.cache
def _changes(provider: str) -> Any:
    return json.loads(zlib.decompress(read_bytes(f"names/{provider}.json.gz"), wbits=31))


def _value_of(name: str, row: Mapping[str, str]) -> str:
    return next((value for value, names in row.items() if name in names.split()), "")


def _spans(text: str) -> tuple[Span, ...]:
    return tuple(Span(*span.split(":")) for span in text.split() if span != "?")


def _order(version: str) -> tuple[int, ...]:
    """Return a sort key that is the same for 2.4, 2.4.0 and a development build of 2.4."""
    return (*numbers(version), 0, 0, 0, 0)[:4]


def _is_same_major(version: str, other: str) -> bool:
    return numbers(version)[0] == numbers(other)[0]


def _short(version: str) -> str:
    return version.removesuffix(".0") if version.count(".") == 2 else version
