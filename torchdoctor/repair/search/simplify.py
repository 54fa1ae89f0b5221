"""Make a plan that passes change as little as it can."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from torchdoctor.model.packages import Requirement
from torchdoctor.planning.operations import Install, Uninstall
from torchdoctor.repair.sandbox.commands import CommandFailed
from torchdoctor.repair.search.resolution import Resolution
from torchdoctor.repair.search.state import Candidate, State
from torchdoctor.repair.search.trials import Trials

_MOST_BISECTIONS = 2
_MOST_GUESSES_CHECKED = 2
_MOST_INSTALLED_AGAIN = 25  # for a plan that is only neater


def simplified(state: State, trials: Trials) -> State:
    if state.result.passes and not trials.budget.limit_reached:
        state = _without_needless_guesses(_with_newest_version(state, trials), trials)
    return _in_one_install(state, trials)


def _with_newest_version(state: State, trials: Trials) -> State:
    """Bisect the release series that the last guess has skipped, for as long as that succeeds.

    The steps after that guess are left out: they may only have fixed what so old a version broke.
    """
    guessed = next((step for step in reversed(state.path) if step.candidate and step.candidate.is_guess), state)
    parent, guess = guessed.parent, guessed.candidate
    assert parent is not None and guess is not None
    later = guess.later
    if later:
        trials.dialogue.say(f"looking for a newer {guess.bounds[0].name} that passes too")
    for _ in range(_MOST_BISECTIONS):
        if not later:
            break
        middle = (len(later) - 1) // 2
        bound = Requirement(guess.bounds[0].name, f"<={later[middle]}")
        outcome = trials.run(parent, replace(guess, bounds=(bound,), plan=None))
        if not outcome.state or not outcome.passes or _stops_sooner(outcome.state, state):
            break
        state, later = outcome.state, later[middle + 1 :]
    return state


def _without_needless_guesses(state: State, trials: Trials) -> State:
    """A guess that only changed the error may have had no part in what a later guess fixed."""
    if not _has_only_bounds(state) or not state.candidates[-1].is_guess:
        return state
    start, candidates = state.path[0], state.candidates
    doubtful = [
        step.candidate
        for step in state.path[1:-1]
        if step.parent
        and step.candidate
        and step.candidate.is_guess
        and step.result.compared_with(step.parent.furthest) <= 0
    ]
    for guess in doubtful[:_MOST_GUESSES_CHECKED]:
        others = [candidate for candidate in candidates if candidate is not guess]
        if any(bound.key == guess.bounds[0].key for other in others for bound in other.bounds):
            continue
        outcome = trials.run(start, _joined(others))
        if outcome.state and outcome.passes and not _stops_sooner(outcome.state, state):
            state, candidates = outcome.state, others
    return state


def _in_one_install(state: State, trials: Trials) -> State:
    """Where a package was installed twice, install the final versions at once. The same versions need no new test."""
    start = state.path[0]
    changes = [name for step in state.path if step.parent for name in step.packages.changed_since(step.parent.packages)]
    is_exact = all(
        isinstance(operation, Uninstall)
        or (
            isinstance(operation, Install)
            and all(wanted.specifier.startswith("==") for wanted in operation.requirements)
        )
        for operation in state.operations
    )
    if (
        len(changes) == len(set(changes))
        or len(set(changes)) > _MOST_INSTALLED_AGAIN
        or not is_exact
        or not _has_only_bounds(state)
    ):
        return state
    changed, joined = state.packages.changed_since(start.packages), _joined(state.candidates)
    versions = {name: state.packages[name].version for name in changed if name in state.packages}
    resolution = Resolution(versions, [name for name in changed if name not in versions], joined.bounds)
    with contextlib.suppress(CommandFailed):
        at_once = trials.install(start, trials.with_exact_versions(start, joined, resolution))
        if not at_once.packages.changed_since(state.packages):
            return replace(at_once, result=state.result)
    return state


def _stops_sooner(state: State, other: State) -> bool:
    """Return whether the command stops at its own error, which counts as a pass, where the other got further."""
    result = state.result
    return bool(result.position) and (not other.result.position or result.compared_with(other.result) < 0)


def _has_only_bounds(state: State) -> bool:
    return all(candidate.bounds for candidate in state.candidates)


def _joined(candidates: list[Candidate]) -> Candidate:
    bounds = {bound.key: bound for candidate in candidates for bound in candidate.bounds}
    reasons = {name: reason for candidate in candidates for name, reason in candidate.reasons_by_name.items()}
    return Candidate(
        "",
        tuple(bounds.values()),
        is_optional=any(candidate.is_optional for candidate in candidates),
        may_break_pins=any(candidate.may_break_pins for candidate in candidates),
        reasons=reasons,
    )
