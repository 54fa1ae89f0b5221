"""Two OpenMP runtimes meet in one process."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import libraries
from torchdoctor.model import failure as kinds
from torchdoctor.model import paths
from torchdoctor.model.changes import (
    Advice,
    Reinstall,
    Remove,
)
from torchdoctor.model.snapshot import OPENMP_STEP, Snapshot
from torchdoctor.rules import diagnosis as say
from torchdoctor.rules.diagnosis import Diagnosis, Fix
from torchdoctor.rules.queries import suggesting


def openmp_conflict(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Two copies of Intel's or LLVM's OpenMP runtime are loaded, and the second to start aborts (OMP error 15).

    Mixing pip and conda packages does this, as do wheels that each bundle their own copy.
    """
    failures = suggesting(snapshot, "openmp-conflict")
    overwritten = [each for each in snapshot.damage if each.other and libraries.is_openmp(each.path)]
    linked = [each for each in snapshot.libraries if each.path and libraries.is_openmp(each.name)]
    # conda's libiomp5 is a link to its libomp. Once pip has replaced it, which one loads depends on what is imported.
    runtimes = {each.path: each.owner for each in snapshot.openmp_runtimes or linked} | {
        each.path: each.other for each in overwritten
    }
    if len(runtimes) < 2 or not (failures or overwritten):
        return
    fix: Fix = [
        Advice(
            f"Install {say.listed(runtimes.values()) or 'these packages'} from one "
            "source, all from conda-forge or all by pip, so that they share one runtime."
        )
    ]
    names = [paths.basename(path) for path in runtimes]
    if overwritten:
        fix = [Remove(overwritten[0].other), Reinstall(overwritten[0].package)]
    yield Diagnosis(
        f"two OpenMP runtimes end up in one process: {say.listed(names)}",
        explains=[
            *failures,
            *(
                each
                for each in snapshot.failures_of(kinds.CRASH)
                if each.module in {other.module for other in failures}
            ),
        ],
        about=overwritten[0].package if overwritten else "",
        culprits=[say.file(path) for path in runtimes],
        evidence=[
            *(f"{paths.short(path)}" + f", from {owner}" * bool(owner) for path, owner in runtimes.items()),
            *(
                f"{each.other} wrote its {paths.basename(each.path)} over that of {each.package}"
                for each in overwritten[:1]
            ),
            say.quoted(failures),
        ],
        fixes=[fix],
        notes=["KMP_DUPLICATE_LIB_OK=TRUE only hides the message, and can turn it into a crash or wrong results."],
        # Where only our probe started the second runtime, the user's program may never do so.
        severity="error"
        if any(each.module != OPENMP_STEP or each.source != "probe" for each in failures)
        else "warning",
    )
