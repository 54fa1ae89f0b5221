"""A Snapshot in the keys and values of schema 1, for the programs that read those. The inverse of `migrate`."""

from __future__ import annotations

from torchdoctor.model.codec import encode
from torchdoctor.model.failure import Failure, LoadFailure, MissingName, MissingSymbol, Reported, WrongMachine
from torchdoctor.model.libraries import Library
from torchdoctor.model.packages import Package
from torchdoctor.model.snapshot import Snapshot, Trial
from torchdoctor.model.steps import Step
from torchdoctor.snapshots.schema_1 import CHECKS, MESSAGES, SUBJECTS, VARIANTS, VIAS, Json

_LABELS = {step: label for label, step in CHECKS.items()}
_VIA_WORDS = {via: words for words, via in VIAS.items()}
_OLD_VARIANTS = {new: (old, nearest) for old, (new, _, nearest) in VARIANTS.items()}
# The keys of a failure that are the same in both schemas.
_SHARED_KEYS = (
    *("words", "source", "swallowed", "frames", "stack", "opened"),
    *("needer", "package", "provider", "provider_package", "spare"),
)


def view(snapshot: Snapshot) -> Json:
    collected, unknown = snapshot.collected, snapshot.unknown_error
    kept = _encoded(snapshot, "collected", "own_error", "unknown_error")
    survey = {"surveyed": collected.gpus, "stated": collected.gpus_are_stated}
    return _with(
        kept,
        examined=collected.files,
        quick=collected.only_files,
        hardware=_with(_encoded(snapshot.hardware), **survey),
        packages=[_package(package) for package in snapshot.packages],
        libraries=[_library(library) for library in snapshot.libraries],
        openmp_runtimes=[_library(library) for library in snapshot.openmp_runtimes],
        attempts=[{"step": _label(attempt.step), "outcome": attempt.outcome} for attempt in snapshot.attempts],
        failures=[_failure(failure) for failure in snapshot.failures],
        # Schema 1 has one place for an error outside any import, whether or not it is the program's own.
        other_error=snapshot.own_error or (unknown.words if unknown else ""),
        trials=[_trial(trial) for trial in snapshot.trials],
    )


def _encoded(record: object, *left_out: str) -> Json:
    return {name: value for name, value in encode(record, defaults=False).items() if name not in left_out}


def _with(document: Json, **fields: object) -> Json:
    """Each of these fields is empty or false by default, and is then left out."""
    return document | {name: value for name, value in fields.items() if value}


def _label(step: Step) -> str:
    return _LABELS.get(step, str(step))


def _package(package: Package) -> Json:
    return _with(_encoded(package, "requires"), needs=encode(package.requires, defaults=False))


def _library(library: Library) -> Json:
    via = library.variable if library.via == "variable" else _VIA_WORDS[library.via]
    return _with(_encoded(library, "via", "variable"), via=via)


def _trial(trial: Trial) -> Json:
    return _with(_encoded(trial), passed=[_label(step) for step in trial.passed])


def _failure(failure: Failure) -> Json:
    shared = {name: value for name, value in _encoded(failure).items() if name in _SHARED_KEYS}
    own = _message(failure) if isinstance(failure, Reported) else _variant(failure)
    return _with(own | shared, module=_label(failure.step) if failure.step else "")


def _message(failure: Reported) -> Json:
    """A meaning that schema 1 has no name for is a kind of its own."""
    kind = MESSAGES.get(failure.meaning, failure.meaning).partition(" ")[0]
    details = dict(failure.values)
    subject = details.pop(SUBJECTS.get(kind, "library"), "")
    return _with({"kind": kind}, subject=subject, details=details)


def _variant(failure: Failure) -> Json:
    kind, nearest_field = _OLD_VARIANTS.get(failure.kind, (failure.kind, ""))
    nearest = _encoded(failure).get(nearest_field)
    return _with({"kind": kind}, subject=failure.subject, nearest=nearest, details=_details(failure))


def _details(failure: Failure) -> Json:
    details = {}
    if isinstance(failure, LoadFailure) and failure.extension:
        details["extension"] = failure.extension
    if isinstance(failure, MissingSymbol):
        details["missing"] = str(failure.count)
    if isinstance(failure, WrongMachine) and failure.machine:
        details["machine"] = failure.machine
    if isinstance(failure, MissingName):
        details["from"] = failure.module
    return details
