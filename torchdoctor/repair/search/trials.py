"""Try one candidate on the copy: resolve it, install it, and run the target."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from torchdoctor.fix_command import can_try
from torchdoctor.knowledge.specifiers import can_hold
from torchdoctor.model.changes import Satisfy
from torchdoctor.model.packages import Requirement
from torchdoctor.planning.additions import additions_for
from torchdoctor.planning.managers import manager_for
from torchdoctor.planning.operations import Compile, Install, Operation, Uninstall, unused_in
from torchdoctor.repair.sandbox.commands import CommandFailed
from torchdoctor.repair.sandbox.tree import Saved
from torchdoctor.repair.search.acceptance import OtherPackages, harm_done
from torchdoctor.repair.search.budget import Budget
from torchdoctor.repair.search.context import SearchContext
from torchdoctor.repair.search.namesakes import newly_installed_namesakes, refuse_namesakes
from torchdoctor.repair.search.resolution import Resolution, Resolver, explanation_in
from torchdoctor.repair.search.state import Candidate, State
from torchdoctor.repair.search.targets import Imports, Target
from torchdoctor.repair.search.uv_lock import UvLock
from torchdoctor.repair.trial import packages_on, with_variables

_MOST_NAMED = 4


class Dialogue(Protocol):
    def say(self, message: str) -> None: ...

    def show_progress(self, message: str) -> None: ...

    def agrees(self, question: str) -> bool: ...


@dataclass(frozen=True)
class TrialOutcome:
    state: State | None = None  # if it could be installed
    objection: str = ""  # why the search does not go on from there
    is_same_error: bool = False
    pins_in_the_way: Sequence[Requirement] = ()

    @property
    def passes(self) -> bool:
        return self.state is not None and not self.objection and self.state.result.passes


class Trials:
    def __init__(self, start: State, target: Target, context: SearchContext, dialogue: Dialogue) -> None:
        self._target, self._context, self.dialogue = target, context, dialogue
        self._installed: Saved | None = start.saved  # the state whose packages the copy holds
        self._has_run = True  # whether a program may have changed the copy since
        self._tried: dict[object, TrialOutcome] = {_identity(start): TrialOutcome(objection="changes nothing")}
        self._uv_lock = UvLock(context, start.environ) if context.snapshot.tools.project_manager == "uv" else None
        self.may_remove: dict[str, bool] = {}  # the user's answers
        self.others = OtherPackages(target.request, context)
        self.budget = Budget()
        self.count = 0

    def run(self, state: State, candidate: Candidate) -> TrialOutcome:
        if candidate.question and not self.dialogue.agrees(candidate.question):
            return TrialOutcome(objection="was not allowed")
        asked = (id(state), candidate.bounds, candidate.may_break_pins)
        if candidate.bounds and asked in self._tried:
            return replace(self._tried[asked], objection="was tried before", pins_in_the_way=())
        self._tried[asked] = self._run(state, candidate)
        return self._tried[asked]

    def _run(self, state: State, candidate: Candidate) -> TrialOutcome:
        label = candidate.plan.title if candidate.plan else _in_short(candidate.bounds)
        pins = self._context.pins_in_force(state, candidate)
        if limits := _ruling_out(candidate, [*pins, *state.bounds]):  # the user is not told of each such guess
            self.budget.conflicts += 1
            return TrialOutcome(objection="cannot be installed", pins_in_the_way=[pin for pin in limits if pin in pins])
        self.dialogue.show_progress(f"resolving {label}")
        self.switch_to(state)
        try:
            candidate, versions = self._planned(state, candidate)
        except CommandFailed as failure:
            self.budget.conflicts += 1
            return self._refused(state, candidate, label, failure)
        assert candidate.plan is not None
        removed = [name for name in unused_in(candidate.plan.operations) if name in state.path[0].packages]
        if not all(self._may_remove(name, label) for name in removed):
            return TrialOutcome(objection="was not allowed")
        expected = _identity(state, versions) if versions is not None else (id(state), *candidate.plan.steps)
        if expected not in self._tried or candidate.may_break_pins:
            self._tried[expected] = self._install_and_test(state, candidate)
            return self._tried[expected]
        return replace(self._tried[expected], objection="was tried before", pins_in_the_way=())

    def _may_remove(self, name: str, label: str) -> bool:
        """Ask once. Neither pip nor uv has a reliable record of what the user has installed by name."""
        if name not in self.may_remove:
            self.may_remove[name] = self.dialogue.agrees(
                f"No release of {name} fits {label}. Nothing would require {name} any more, and your project neither "
                "lists nor imports it, but you may use it elsewhere. May the plan remove it?"
            )
        return self.may_remove[name]

    def restore(self, state: State) -> None:
        """Make the copy exactly as it was when that state's packages had been installed."""
        if self._installed is not state.saved or self._has_run:
            self._context.copy.restore(state.saved)
            self._installed, self._has_run = state.saved, False

    def switch_to(self, state: State) -> None:
        """Give the copy that state's packages. What a program has written there may stay."""
        if self._installed is not state.saved:
            self.restore(state)

    def use_copy(self, state: State) -> None:
        """Restore that state for something that is about to change the copy."""
        self.restore(state)
        self._installed, self._has_run = None, True

    def install(self, state: State, candidate: Candidate) -> State:
        """Run the candidate's plan. The state that is returned still has the earlier result. Raises CommandFailed."""
        assert candidate.plan is not None
        context, steps = self._context, candidate.plan.steps
        context.check_reproduced()
        self.use_copy(state)
        environ = with_variables(steps, state.environ)
        (self._uv_lock or context.installer).run(steps, environ)
        self._installed = saved = context.copy.save()
        return State(state.result, packages_on(context.copy, state.snapshot, environ), environ, saved, state, candidate)

    def with_exact_versions(self, state: State, candidate: Candidate, resolution: Resolution) -> Candidate:
        context, packages = self._context, state.packages
        exact = [Requirement(name, f"=={version}") for name, version in resolution.versions.items()]
        exact.sort(key=lambda wanted: (all(wanted.key != bound.key for bound in resolution.bounds), wanted.key))
        location = next((packages[wanted.key].location for wanted in exact if wanted.key in packages), "")
        operations: list[Operation] = [Uninstall(name, is_unused=True) for name in resolution.removed]
        operations.append(Install(tuple(exact), location=location))
        planned = context.plan_for(state, f"install {_in_short(exact)}", operations)
        listed = {wanted.key for wanted in context.pins.listed if candidate.is_optional or wanted.key not in packages}
        lasting = [bound for bound in resolution.bounds if bound.key in resolution.versions.keys() - listed]
        additions = additions_for(context.for_planning(state), [Install(tuple(lasting))])
        return replace(
            candidate, bounds=resolution.bounds, plan=replace(planned, additions=additions), built=resolution.built
        )

    def _planned(self, state: State, candidate: Candidate) -> tuple[Candidate, dict[str, str] | None]:
        """Fill in the plan. With pip and uv, also return the versions that it installs."""
        context, bounds = self._context, candidate.bounds
        if candidate.plan:
            refuse_namesakes(candidate.plan.operations, state, context)
            return candidate, None
        install = Install(bounds)
        if manager_for(context.for_planning(state), [install]):
            refuse_namesakes([install], state, context)
            planned = context.plan_for(state, f"install {_in_short(bounds)}", [install])
        elif any(state.packages[bound.key].installed_by_conda for bound in bounds if bound.key in state.packages):
            planned = context.plan(state, map(Satisfy, bounds))
        else:
            resolution = Resolver(state, candidate, context).resolve()
            for name in filter(context.pins.comes_from_elsewhere, resolution.versions):
                raise CommandFailed(
                    f"the project names other sources for {name}. Install it as you install the project"
                )
            return self.with_exact_versions(state, candidate, resolution), resolution.versions
        if not can_try(planned):
            raise CommandFailed("it needs a step that only you can take")
        return replace(candidate, plan=planned), None

    def _install_and_test(self, state: State, candidate: Candidate) -> TrialOutcome:
        assert candidate.plan is not None
        title = candidate.plan.title
        if any(isinstance(operation, Compile) for operation in candidate.plan.operations):
            self.dialogue.say(f"To {title} can take from minutes to hours.")
        for name in candidate.built:
            self.dialogue.say(f"{name} has no wheel, so it is built from its source.")
        self.dialogue.show_progress(f"trying to {title}")
        self.budget.trials_without_progress += 1
        try:
            after = self.install(state, candidate)
        except CommandFailed as failure:
            return self._refused(state, candidate, title, failure)
        self.count += 1
        outcome = self._judge(after)
        result = (outcome.state or after).result
        heading = "it breaks another package" if result.breaks_others else "next error"
        seen = result.stopped or (
            f"{heading}: {result.errors[0].summary}" if result.errors else result.claim or "passes"
        )
        self.dialogue.say(f"trial {self.count}: {title}: {outcome.objection or seen}")
        return outcome

    def _judge(self, state: State) -> TrialOutcome:
        assert state.parent is not None and state.candidate is not None
        context, target = self._context, self._target
        broken = [pin for pin in context.pins.broken_in(state.packages) if state.parent.packages.meets(pin)]
        if kept := [pin for pin in broken if pin in context.pins.kept]:
            return TrialOutcome(objection=f"changes {kept[0].name}, against --keep")
        if broken and not state.candidate.may_break_pins:
            return TrialOutcome(objection=f"breaks the pin {broken[0]}", pins_in_the_way=broken)
        if namesakes := newly_installed_namesakes(state, context):
            return TrialOutcome(objection=f"installs {' '.join(namesakes[0])}, which may not be from your source")
        are_others_the_target = isinstance(target, Imports) and self.others.request_for(state) == target.request
        other_packages = functools.partial(self.others.examine, state)
        # Imports that are likely to pass run beside that check. A command has the copy to itself.
        is_likely = isinstance(target, Imports) and not state.candidate.is_guess
        started = context.copy.meanwhile(other_packages) if is_likely and not are_others_the_target else None
        state = replace(state, result=target.run(context.copy, state.environ, state.parent.furthest))
        if harm := harm_done(state):
            return TrialOutcome(state, harm)
        if state.result.passes and not are_others_the_target:
            self.dialogue.show_progress("checking the other packages")
            verdict = started.result() if started else other_packages()
            errors = self.others.errors_in(verdict, state)
            result = replace(state.result, verdict=verdict, errors=errors) if errors else state.result
            state = replace(state, result=replace(result, of_others=verdict, breaks_others=bool(errors)))
        if state.result.errors and any(state.result.symptoms == earlier.result.symptoms for earlier in state.path[:-1]):
            return TrialOutcome(state, "the same error", is_same_error=True)
        return TrialOutcome(state)

    def _refused(self, state: State, candidate: Candidate, label: str, failure: CommandFailed) -> TrialOutcome:
        explanation = explanation_in(failure.output) or [str(failure)]
        separator = " " if len(explanation) == 1 else "\n    "
        self.dialogue.say(separator.join([f"cannot {'' if candidate.plan else 'install '}{label}:", *explanation]))
        pins = self._context.pins.in_force(state.packages, may_break=candidate.may_break_pins)
        if not _words_in(" ".join(explanation)).isdisjoint(self._context.hints.index.doubts()):
            pins = []  # they are not at fault, and must not give way
        words = _words_in(failure.output)
        return TrialOutcome(objection="cannot be installed", pins_in_the_way=[pin for pin in pins if pin.key in words])


def _words_in(text: str) -> set[str]:
    return set(re.findall(r"[\w.-]+", text.lower().replace("_", "-")))


def _ruling_out(candidate: Candidate, limits: Sequence[Requirement]) -> list[Requirement]:
    """Return the limits that contradict one of the candidate's bounds, which needs no installer."""
    return [
        limit
        for bound, limit in itertools.product(() if candidate.is_optional else candidate.bounds, limits)
        if bound.key == limit.key and not can_hold(f"{bound.specifier},{limit.specifier}")
    ]


def _identity(state: State, changed: dict[str, str] | None = None) -> object:
    """Return what is equal for two states that have the same versions, and had the same other steps."""
    versions = {name: package.version for name, package in state.packages.items()} | (changed or {})
    other_plans = [candidate.plan for candidate in state.candidates if candidate.plan and not candidate.bounds]
    return frozenset(versions.items()), tuple(step for plan in other_plans for step in plan.steps)


def _in_short(requirements: Sequence[Requirement]) -> str:
    if len(requirements) <= _MOST_NAMED + 1:
        return " ".join(map(str, requirements))
    return f"{' '.join(map(str, requirements[:_MOST_NAMED]))} and {len(requirements) - _MOST_NAMED} more"
