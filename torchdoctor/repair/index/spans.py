"""Find the newest of the one span of releases that have a name, in few round trips to the index."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TypeVar

from torchdoctor.repair.index.threads import map_in_threads

_Release = TypeVar("_Release")

_READ_AT_ONCE = 4
_MOST_PROBES = 40
_UNKNOWNS_TO_STEP_AROUND = 3


def newest_with(releases: Sequence[_Release], has: Callable[[_Release], bool | None]) -> _Release | None:
    """Of releases given newest first, return the newest for which `has` is true. None never counts as true.

    `has` is called from several threads. A very short span in a long list can be missed.
    """
    answers: dict[int, bool | None] = {}  # by position
    probes = islice(_probes(len(releases)), _MOST_PROBES)
    while batch := _before_span(answers) if any(answers.values()) else list(islice(probes, _READ_AT_ONCE)):
        answers.update(zip(batch, map_in_threads(has, [releases[position] for position in batch])))
    return next((releases[position] for position in sorted(answers) if answers[position]), None)


def _probes(count: int) -> Iterator[int]:
    """Every position once: in doubling steps from the start, and then always in the middle of the widest gap."""
    visited = []
    position = 0
    while position < count:
        visited.append(position)
        yield position
        position = 2 * position + 1
    visited.append(count)
    while len(visited) <= count:
        before, after = max(zip(visited, visited[1:]), key=lambda gap: gap[1] - gap[0])
        middle = (before + after) // 2
        visited = sorted([*visited, middle])
        yield middle


def _before_span(answers: Mapping[int, bool | None]) -> list[int]:
    """Return unread positions that divide the gap between the last "no" and the first "yes" into equal parts."""
    first = min(position for position, answer in answers.items() if answer)
    # One release that cannot be read says nothing of its neighbours. A run of them is taken as absent.
    unknown = sorted(position for position in range(first) if answers.get(position, False) is None)
    absent = [position for position in range(first) if answers.get(position) is False]
    start = max([-1, *absent, *unknown[:-_UNKNOWNS_TO_STEP_AROUND]]) + 1
    unread = [position for position in range(start, first) if position not in answers]
    parts = _READ_AT_ONCE + 1
    return sorted({unread[len(unread) * part // parts] for part in range(1, parts)}) if unread else []
