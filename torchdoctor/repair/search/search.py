"""Try candidates, the most promising first, until the target passes and nothing else is worse."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from torchdoctor.model.packages import Requirement
from torchdoctor.repair.search.candidates import Candidates
from torchdoctor.repair.search.context import SearchContext
from torchdoctor.repair.search.guesses import Guesses
from torchdoctor.repair.search.state import Candidate, State
from torchdoctor.repair.search.trials import TrialOutcome, Trials

# A state's cost starts at that of its parent, and grows by one with each candidate that is tried in it.
_COST_BY_PROGRESS = {1: -20.0, 0: 0.25, -1: 0.75}  # the target got further, as far, or less far
_COST_OF_BREAKING_A_PIN = 8.0


@dataclass(order=True)
class _Entry:
    cost: float
    newest_first: int
    state: State = field(compare=False)
    candidates: Iterator[Candidate] = field(compare=False)
    guesses: dict[str, Guesses] = field(compare=False, default_factory=dict)


class Search:
    def __init__(self, start: State, trials: Trials, context: SearchContext) -> None:
        self._start, self._trials, self._context = start, trials, context
        self._queue: list[_Entry] = []
        self._order = itertools.count(step=-1)
        self._improved: list[State] = []  # those that are better than the start, and still have an error
        self.kept_in_the_way: list[Requirement] = []

    def run(self) -> State | None:
        """Return a state that passes, or else the one that got furthest and breaks nothing."""
        self._add(self._start, 0)
        while self._queue and not self._trials.budget.limit_reached:
            entry = heapq.heappop(self._queue)
            self._trials.switch_to(entry.state)  # candidates are worked out from the copy's files
            candidate = next(entry.candidates, None)
            if candidate is None:
                continue
            outcome = self._trials.run(entry.state, candidate)
            if outcome.passes:
                return outcome.state
            _tell_guesses(entry, candidate, outcome)
            heapq.heappush(self._queue, replace(entry, cost=entry.cost + (1 if outcome.state else 0.5)))
            self._retry_without_pins(entry, candidate, outcome)
            if outcome.state and not outcome.objection and not self._go_on_from(outcome.state, entry.cost):
                break
        return self._furthest()

    def _go_on_from(self, state: State, cost: float) -> bool:
        """Queue a state that has a new error. Returns False if that error ends the whole search."""
        assert state.parent is not None
        result = state.result
        progress = 0 if result.breaks_others else result.compared_with(state.parent.furthest)
        if result.errors and not result.breaks_others and result.is_better_than(self._start.result):
            if all(result.is_better_than(other.result) for other in self._improved):
                self._trials.budget.trials_without_progress = 0
            self._improved.append(state)
        if result.stopped:
            return not result.errors or progress < 0
        self._add(state, cost + _COST_BY_PROGRESS[progress])
        return True

    def _add(self, state: State, cost: float) -> None:
        candidates = Candidates(state, self._context)
        heapq.heappush(self._queue, _Entry(cost, next(self._order), state, iter(candidates), candidates.guesses))

    def _retry_without_pins(self, entry: _Entry, candidate: Candidate, outcome: TrialOutcome) -> None:
        kept = self._context.pins.kept
        self.kept_in_the_way += [pin for pin in outcome.pins_in_the_way if pin in kept]
        if not candidate.may_break_pins and any(pin not in kept for pin in outcome.pins_in_the_way):
            retry = iter([replace(candidate, may_break_pins=True, question="")])
            # Of several such retries the first is the likeliest, so they are taken oldest first.
            cost = entry.cost + _COST_OF_BREAKING_A_PIN
            heapq.heappush(self._queue, _Entry(cost, -next(self._order), entry.state, retry))

    def _furthest(self) -> State | None:
        states = [state for state in self._improved if not self._context.pins.broken_in(state.packages)]
        while states:
            best = states[0]
            for state in states:
                best = state if state.result.is_better_than(best.result) else best
            self._trials.use_copy(best)
            verdict = self._trials.others.examine(best)
            if not self._trials.others.errors_in(verdict, best):
                return replace(best, result=replace(best.result, of_others=verdict))
            states = [state for state in states if state is not best]
        return None


def _tell_guesses(entry: _Entry, candidate: Candidate, outcome: TrialOutcome) -> None:
    name = candidate.bounds[0].key if candidate.is_guess else ""
    if outcome.state and name in entry.guesses and name in outcome.state.packages:
        version = outcome.state.packages[name].version
        entry.guesses[name].tried.append(version)
        if outcome.is_same_error:
            entry.guesses[name].same_error.append(version)
