"""What a rule returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchdoctor.model.changes import Fix
from torchdoctor.model.failure import Failure
from torchdoctor.model.report import Confidence, Culprit, Severity


@dataclass(frozen=True)
class Diagnosis:
    summary: str  # one line that makes sense alone
    explains: Sequence[Failure] = ()
    about: str = ""  # the package whose other, vaguer failures this also accounts for
    culprits: Sequence[Culprit] = ()  # one with an empty name is dropped
    evidence: Sequence[str] = ()  # an empty line is dropped
    fixes: Sequence[Fix] = ()  # alternatives, best first
    notes: Sequence[str] = ()
    details: Sequence[str] = ()  # shown with -v
    severity: Severity = "error"
    confidence: Confidence = "confirmed"  # lowered later to "likely" if there was only text to go by
    alternative_codes: Sequence[str] = ()  # codes that the same text could also mean
    code: str = ""  # filled in from the rule's cause
