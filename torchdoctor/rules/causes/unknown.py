"""It fails, and no other cause was shown."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge.messages import next_step
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, Fix
from torchdoctor.model.failure import Crash, Failure, Hang, Reported
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote

IMPORT_CRASHED = Cause(
    "import-crashed",
    Tier.UNKNOWN,
    "Native code ended the process during an import, and the files show no reason for it.",
)
IMPORT_HUNG = Cause(
    "import-hung",
    Tier.UNKNOWN,
    "An import did not finish in time. On a slow network file system it may only need a longer --timeout.",
)
UNEXPLAINED = Cause(
    "unexplained",
    Tier.UNKNOWN,
    "Something fails, and none of the known causes fits. The finding says what was ruled out, or what to run next.",
)

_RULED_OUT = "damaged files, missing libraries and symbols, builds for another torch or platform, and hidden modules"


@IMPORT_CRASHED.rule
def crashes(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for crash in snapshot.failures_of(Crash):
        yield _unknown(snapshot, crash, f"{_activity(crash)} ends the process with {crash.ending}")


@IMPORT_HUNG.rule
def hangs(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for hang in snapshot.failures_of(Hang):
        yield _unknown(snapshot, hang, f"{_activity(hang)} does not finish")


@UNEXPLAINED.rule
def any_other_failure(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures:
        if failure.observed:
            yield _unknown(snapshot, failure, f"{_activity(failure)} fails, and the cause is not known")


def _activity(failure: Failure) -> str:
    if failure.step and failure.step.kind == "check":
        return str(failure.step)
    if isinstance(failure, Reported) and not failure.step:  # a library's message may come long after its import
        return failure.package or "the program"
    name = failure.imported or failure.package
    return f"importing {name}" if name else "the import"


def _unknown(snapshot: Snapshot, failure: Failure, summary: str) -> Diagnosis:
    evidence = [quote(failure)]
    if place := failure.opened or next(reversed(failure.frames), ""):
        evidence.append(f"it was in {paths.short(place)}")
    fixes: list[Fix] = []
    if snapshot.collected.files:
        if not snapshot.unchecked:
            evidence.append(f"ruled out: {_RULED_OUT}")
        whom = failure.package or "the package"
        fixes.append([Advice(f"Report it to {whom}, with the output of `torchdoctor check --format markdown`.")])
    elif step := next_step(failure.message_id):
        fixes.append([Advice(step)])
    return Diagnosis(
        summary,
        explains=[failure],
        about=failure.package,
        culprits=[blame.package(failure.package)],
        evidence=evidence,
        fixes=fixes,
        details=[f"on the stack: {path}" for path in failure.frames],
        confidence="possible",
    )


@UNEXPLAINED.rule
def error_outside_an_import(snapshot: Snapshot) -> Iterator[Diagnosis]:
    error = snapshot.unknown_error
    if not error:
        return
    evidence = [quote(error)]
    if error.frames:
        evidence.append(f"it was in {paths.short(error.frames[-1])}")
    if snapshot.passed_steps:
        evidence.append(f"these work in a fresh process: {', '.join(map(str, snapshot.passed_steps))}")
    summary, fix = "this error is not one that torchdoctor knows", _ask_for_help(snapshot)
    if step := next_step(error.message_id):
        summary, fix = "this error has many causes", [Advice(step), *fix]
    yield Diagnosis(
        f"{summary}: it may come from the installation or from the program",
        explains=[error],
        evidence=evidence,
        fixes=[fix],
        details=[f"on the stack: {path}" for path in error.frames],
        confidence="possible",
    )


def _ask_for_help(snapshot: Snapshot) -> list[Advice]:
    """Return how to ask for help. Pasted text needs none, since its report ends with `fix`."""
    if not snapshot.collected.files:
        return []
    check = ("torchdoctor", "check", "--python", snapshot.interpreter.executable, "--format", "markdown")
    return [Advice("Search for the error's words. To ask for help, post the traceback with the output of:", check)]
