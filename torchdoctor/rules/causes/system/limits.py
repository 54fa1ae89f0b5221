"""A limit on the process or the system stops torch."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.model.changes import Advice
from torchdoctor.model.failure import Crash, Failure
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Fallback, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import reported

RESOURCE_LIMIT = Cause(
    "resource-limit",
    Tier.HOST,
    "A limit on address space, memory, threads, open files, /dev/shm, disk space or path length stops torch.",
)

_TIGHT_ADDRESS_SPACE = 8 << 30  # a CUDA torch maps several gigabytes before it does anything
_AMPLE_FOR_CUDA = 1 << 40  # it reserves addresses for all memory of the host and the GPUs
_LIFT_LIMIT = "Lift the address-space limit (`ulimit -v unlimited`, or the job's virtual-memory limit)."


def has_tight_limit(snapshot: Snapshot) -> bool:
    limit = snapshot.host.address_limit
    return limit is not None and limit < _TIGHT_ADDRESS_SPACE


def may_be_short_of_address_space(snapshot: Snapshot, needed: int = _TIGHT_ADDRESS_SPACE) -> bool:
    """Return whether the limit is below `needed`, or is not known."""
    limit = snapshot.host.address_limit
    return not snapshot.collected.files if limit is None else limit < needed


def _may_be_short_for_cuda(snapshot: Snapshot) -> bool:
    return may_be_short_of_address_space(snapshot, _AMPLE_FOR_CUDA)


CANNOT_MAP = "loader.cannot-map"
RESOURCE_LIMIT.fallback(
    Fallback(
        CANNOT_MAP,
        "there was no room to map {library} into the process",
        fix=f"{_LIFT_LIMIT} If there is none, the folder may be mounted noexec.",
        culprit=blame.system("ulimit -v"),
        note="Reinstalling does not help: the file is fine.",
        alternative_codes=["policy-blocked"],
        when=may_be_short_of_address_space,
    )
)

NO_MEMORY_TO_LOAD = "loader.no-memory"
_NO_ADDRESSES_TO_LOAD = Fallback(
    NO_MEMORY_TO_LOAD,
    "{library} could not reserve the memory that it needs to load",
    fix=f"{_LIFT_LIMIT} If there is none, free some memory.",
    culprit=blame.system("ulimit -v"),
    note="Reinstalling does not help: the file is fine.",
    when=may_be_short_of_address_space,
)
RESOURCE_LIMIT.fallback(_NO_ADDRESSES_TO_LOAD)
RESOURCE_LIMIT.fallback(
    replace(
        _NO_ADDRESSES_TO_LOAD,
        fix="Free some memory, or raise the memory limit of the job or container.",
        culprit=blame.system("memory"),
        when=lambda snapshot: not may_be_short_of_address_space(snapshot),
    )
)

CUDA_CANNOT_RESERVE = "cuda.cannot-reserve"
RESOURCE_LIMIT.fallback(
    Fallback(
        CUDA_CANNOT_RESERVE,
        "CUDA could not reserve address space when it started",
        fix="Lift the address-space limit (`ulimit -v unlimited`), or name fewer GPUs in CUDA_VISIBLE_DEVICES.",
        culprit=blame.system("ulimit -v"),
        when=_may_be_short_for_cuda,
    )
)
RESOURCE_LIMIT.fallback(
    Fallback(
        CUDA_CANNOT_RESERVE,
        "CUDA ran out of memory when it started",
        fix="Name fewer GPUs in CUDA_VISIBLE_DEVICES, or free some memory on the host and the GPUs.",
        culprit=blame.system("memory"),
        when=lambda snapshot: not _may_be_short_for_cuda(snapshot),
    )
)

NO_MEMORY = "system.no-memory"
OUT_OF_HANDLES = "loader.out-of-handles"

NO_MORE_THREADS = "blas.no-more-threads"


@RESOURCE_LIMIT.rule
def address_space_is_limited(snapshot: Snapshot) -> Iterator[Diagnosis]:
    limit = snapshot.host.address_limit
    if limit is None or limit >= _AMPLE_FOR_CUDA:
        return
    failures: list[Failure] = [*reported(snapshot, CUDA_CANNOT_RESERVE)]  # it asks for far more than it uses
    if has_tight_limit(snapshot):
        failures += reported(snapshot, CANNOT_MAP, NO_MEMORY_TO_LOAD, OUT_OF_HANDLES, NO_MORE_THREADS)
        failures += [failure for failure in snapshot.failures if failure.meaning == NO_MEMORY]
        failures = failures or [
            crash for crash in snapshot.failures_of(Crash) if crash.ending in ("SIGSEGV", "SIGABRT")
        ]
    if not failures:
        return
    is_shown = has_tight_limit(snapshot) and not isinstance(failures[0], Crash)
    lift = "Lift the limit, here or in the job's settings. It counts mapped files, not memory in use."
    yield Diagnosis(
        f"the address space is limited to {limit / 2**30:.1f} GB, which is too little for torch",
        explains=failures,
        about=failures[0].package,
        culprits=[blame.system("ulimit -v")],
        evidence=[f"`ulimit -v` is {limit // 1024}", quote(*failures)],
        fixes=[[Advice(lift, ("ulimit", "-v", "unlimited"))]],
        confidence="confirmed" if is_shown else "likely",
    )
