"""What a run of the target has shown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchdoctor.model.failure import Failure, MissingModule
from torchdoctor.repair.search.program import Frame, compare
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.verdict import Verdict


@dataclass(frozen=True)
class Error:
    summary: str
    symptom: tuple[object, ...]  # equal where a change has made no difference
    root: Diagnosis | None = None
    failure: Failure | None = None
    files: Sequence[str] = ()  # on the stack, outermost first
    named: Sequence[Sequence[str]] = ()  # for each frame, innermost first, the modules that its line uses
    frames: Sequence[Frame] = ()  # of a command's traceback
    first_frames: Sequence[Frame] = ()  # of the first exception in its chain


@dataclass(frozen=True)
class TargetResult:
    verdict: Verdict  # with the real environment's paths
    errors: Sequence[Error] = ()
    claim: str = ""  # where there is no error: what was seen
    stopped: str = ""  # why no other version of anything could take it further
    imported: int = 0
    modules: Sequence[str] = ()  # the top-level modules that a command had imported when it failed
    position: Sequence[Frame] = ()
    seconds: float = 0.0
    diverted: Sequence[str] = ()  # the real paths that the command tried to write to
    of_others: Verdict | None = None  # on the other packages, once they have been checked
    breaks_others: bool = False  # the target passes, and the errors are theirs

    @property
    def passes(self) -> bool:
        return not self.errors and not self.stopped

    def is_better_than(self, other: TargetResult) -> bool:
        return self.compared_with(other) > 0 or self.symptoms < other.symptoms

    @property
    def symptoms(self) -> frozenset[tuple[object, ...]]:
        return frozenset(error.symptom for error in self.errors)

    def compared_with(self, other: TargetResult) -> int:
        """Return 1 if this run got further than the other, -1 if less far, and 0 if that is unknown."""
        mine, theirs = (self.imported, self._has_module_of(other)), (other.imported, other._has_module_of(self))
        return compare(self.position, other.position) or (mine > theirs) - (mine < theirs)

    def _has_module_of(self, other: TargetResult) -> bool:
        """Return whether this run has imported the module that the other lacked, as one line can import several."""
        failures = [error.failure for error in other.errors]
        return any(isinstance(lack, MissingModule) and lack.module in self.modules for lack in failures)


def error_of(root: Diagnosis) -> Error:
    failure = next((failure for failure in root.explains if failure.observed), None)
    symptom = (failure.words,) if failure else (root.code, root.about)  # a summary names versions, so it would differ
    return Error(root.summary, symptom, root, failure, failure.frames if failure else ())
