"""Two OpenMP runtimes meet in one process."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import libraries
from torchdoctor.model import paths, steps
from torchdoctor.model.changes import Advice, Fix, Reinstall, Remove
from torchdoctor.model.failure import Crash
from torchdoctor.model.packages import Damage
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import listed, quote
from torchdoctor.rules.queries import reported

OPENMP_CONFLICT = Cause(
    "openmp-conflict",
    Tier.MIXED_BUILDS,
    """Two copies of Intel's or LLVM's OpenMP runtime are loaded, and the second to start aborts (OMP error 15).

    Mixing pip and conda packages does this, as do wheels that each bundle their own copy.
    """,
)

_NO_DUPLICATE_OK = "KMP_DUPLICATE_LIB_OK=TRUE only hides the message, and can turn it into a crash or wrong results."
_FROM_ONE_SOURCE = "from one source, all from conda-forge or all by pip, so that they share one runtime."

STARTED_TWICE = "openmp.started-twice"


@OPENMP_CONFLICT.rule
def two_runtimes(snapshot: Snapshot) -> Iterator[Diagnosis]:
    failures = reported(snapshot, STARTED_TWICE)
    overwritten = [file for file in snapshot.damage if file.other and libraries.is_openmp(file.path)]
    owners = _runtimes(snapshot, overwritten)
    if len(owners) < 2 or not (failures or overwritten):
        return
    evidence = [f"{paths.short(path)}, from {owner}" if owner else paths.short(path) for path, owner in owners.items()]
    fix: Fix = [Advice(f"Install {listed(owners.values()) or 'these packages'} {_FROM_ONE_SOURCE}")]
    victim = ""
    if overwritten:
        victim, intruder = overwritten[0].package, overwritten[0].other
        evidence.append(f"{intruder} wrote its {paths.basename(overwritten[0].path)} over that of {victim}")
        fix = [Remove(intruder), Reinstall(victim)]
    failed_steps = {failure.step for failure in failures}
    aborts = [crash for crash in snapshot.failures_of(Crash) if crash.step in failed_steps]
    # Where only our own check started the second runtime, the user's program may never do so.
    is_only_in_check = all(failure.step == steps.OPENMP and failure.source == "probe" for failure in failures)
    yield Diagnosis(
        f"two OpenMP runtimes end up in one process: {listed(map(paths.basename, owners))}",
        explains=[*failures, *aborts],
        about=victim,
        culprits=[blame.file(path) for path in owners],
        evidence=[*evidence, quote(*failures)],
        fixes=[fix],
        notes=[_NO_DUPLICATE_OK],
        severity="warning" if is_only_in_check else "error",
    )


def _runtimes(snapshot: Snapshot, overwritten: list[Damage]) -> dict[str, str]:
    """Return the owner of each runtime, by its path."""
    linked = [library for library in snapshot.libraries if library.path and libraries.is_openmp(library.name)]
    owners = {library.path: library.owner for library in snapshot.openmp_runtimes or linked}
    # conda's libiomp5 is a link to its libomp. Once pip has replaced it, which one loads depends on what is imported.
    return owners | {file.path: file.other for file in overwritten}
