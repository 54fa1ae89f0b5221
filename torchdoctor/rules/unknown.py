"""It fails, and no other cause was shown."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.model import failure as kinds
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice
from torchdoctor.model.failure import Failure
from torchdoctor.model.names import is_module
from torchdoctor.model.snapshot import OPENMP_STEP, Snapshot
from torchdoctor.rules import diagnosis as say
from torchdoctor.rules.diagnosis import Diagnosis


def import_crashed(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Native code ended the process during an import, and the files show no reason for it."""
    for failure in snapshot.failures_of(kinds.CRASH):
        yield _unknown(snapshot, failure, f"{_activity(failure)} ends the process with {failure.subject}")


def import_hung(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """An import did not finish in time. On a slow network file system it may only need a longer --timeout."""
    for failure in snapshot.failures_of(kinds.HANG):
        yield _unknown(snapshot, failure, f"{_activity(failure)} does not finish")


def unexplained(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Something fails, and none of the known causes fits. The finding says what was ruled out."""
    for failure in snapshot.failures:
        if failure.observed:
            yield _unknown(snapshot, failure, f"{_activity(failure)} fails, and the cause is not known")
    if snapshot.unknown_error:
        yield _unknown_error(snapshot, snapshot.unknown_error)


def _unknown_error(snapshot: Snapshot, error: Failure) -> Diagnosis:
    evidence = [say.quoted([error])]
    if error.frames:
        evidence.append(f"it was in {paths.short(error.frames[-1])}")
    if snapshot.examined:
        passed = [attempt.step for attempt in snapshot.attempts if attempt.outcome == "passed"]
        if passed:
            evidence.append(
                f"these work in a fresh process: {', '.join(step for step in passed if step != OPENMP_STEP)}"
            )
        text = "Search for the error's words. To ask for help, post the traceback with the output of:"
        command: tuple[str, ...] = (
            "torchdoctor",
            "check",
            "--python",
            snapshot.interpreter.executable,
            "--format",
            "markdown",
        )
    else:
        text = "On the machine where it failed, check the installation. To have the failure itself examined, put"
        text += " `python -m torchdoctor run --` before the command."
        command = ("python", "-m", "torchdoctor")
    return Diagnosis(
        "this error is not one that torchdoctor knows: it may come from the installation or from the program",
        explains=[error],
        evidence=evidence,
        fixes=[[Advice(text, command)]],
        details=[f"on the stack: {path}" for path in error.frames],
        confidence="possible",
    )


def _activity(failure: Failure) -> str:
    name = failure.module or failure.package
    return "the import" if not name else f"importing {name}" if is_module(name.replace("-", "_")) else name


def _unknown(snapshot: Snapshot, failure: Failure, summary: str) -> Diagnosis:
    where = failure.opened or next(reversed(failure.frames), "")
    ruled_out = "damaged files, missing libraries and symbols, builds for another torch or platform, and hidden modules"
    report = (
        f"Report it to {failure.package or 'the package'}, with the output of `torchdoctor check --format markdown`."
    )
    return Diagnosis(
        summary,
        explains=[failure],
        about=failure.package,
        culprits=[say.package(failure.package)] * bool(failure.package),
        evidence=[
            say.quoted([failure]),
            f"it was in {paths.short(where)}" * bool(where),
            f"ruled out: {ruled_out}" * (snapshot.examined and not snapshot.unchecked),
        ],
        fixes=[[Advice(report)]] * snapshot.examined,
        details=[f"on the stack: {path}" for path in failure.frames],
        confidence="possible",
    )
