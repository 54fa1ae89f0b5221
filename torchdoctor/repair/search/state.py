"""The environment as the search sees it: at the start, or on the copy after some plans."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from torchdoctor.model.packages import Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.operations import Operation, names_of
from torchdoctor.planning.plan import Plan
from torchdoctor.repair.installed import Packages
from torchdoctor.repair.sandbox.tree import Saved
from torchdoctor.repair.search.results import TargetResult


@dataclass(frozen=True)
class Candidate:
    """A change that is worth a trial: bounds for the installer to resolve, or a plan that is complete."""

    reason: str
    bounds: tuple[Requirement, ...] = ()  # later candidates keep to them, where they limit an installed package
    plan: Plan | None = None
    is_optional: bool = False  # the project lists these, and one that cannot be installed is relaxed or left out
    may_break_pins: bool = False
    question: str = ""  # to ask first
    is_guess: bool = False  # nothing shows that this version has what the program needs
    later: tuple[str, ...] = ()  # the newer series that a guess has skipped, oldest first
    built: Sequence[str] = ()  # what its plan builds from a source archive
    reasons: Mapping[str, str] = field(default_factory=dict)  # by package, where several candidates were joined

    @property
    def reasons_by_name(self) -> Mapping[str, str]:
        planned = [name for operation in self.plan.operations for name in names_of(operation)] if self.plan else []
        return self.reasons or dict.fromkeys([bound.key for bound in self.bounds] or planned, self.reason)


@dataclass(frozen=True)
class State:
    result: TargetResult
    packages: Packages
    environ: Mapping[str, str]
    saved: Saved
    parent: State | None = None
    candidate: Candidate | None = None  # what led here, with its plan filled in

    @property
    def snapshot(self) -> Snapshot:
        return self.result.verdict.snapshot

    @property
    def path(self) -> Sequence[State]:
        """The states from the start to this one."""
        return [*self.parent.path, self] if self.parent else [self]

    @property
    def candidates(self) -> list[Candidate]:
        return [state.candidate for state in self.path if state.candidate]

    @property
    def plans(self) -> list[Plan]:
        return [candidate.plan for candidate in self.candidates if candidate.plan]

    @property
    def operations(self) -> list[Operation]:
        return [operation for plan in self.plans for operation in plan.operations]

    @property
    def bounds(self) -> Iterator[Requirement]:
        """The bounds that have fixed an error so far. The version that a new package first got is only a guess."""
        for state in self.path:
            if state.candidate and state.parent:
                yield from (bound for bound in state.candidate.bounds if bound.key in state.parent.packages)

    @property
    def furthest(self) -> TargetResult:
        """The run on the way here that got furthest."""
        if self.parent is None:
            return self.result
        earlier = self.parent.furthest
        is_failure = self.result.errors and not self.result.breaks_others
        return self.result if is_failure and self.result.compared_with(earlier) >= 0 else earlier
