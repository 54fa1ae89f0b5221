"""A process, an install or a build runs out of address space, memory, shared memory, open files or disk."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.model import paths
from torchdoctor.model.changes import Advice
from torchdoctor.model.failure import Crash, Failure, Reported
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Fallback, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import reported, with_message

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
        failures += [failure for failure in snapshot.failures if failure.message_id == NO_MEMORY]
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


_ROOM_FOR_TORCH = 10 << 30  # a CUDA torch and its libraries, downloaded and unpacked
_AMPLE_OPEN_FILES = 65536


TOO_MANY_FILES = "system.too-many-files"
SOCKET_PATH_TOO_LONG = "system.socket-path-too-long"
SHARED_MEMORY_FULL = "workers.shared-memory-full"
INSTALL_DISK_FULL = "installer.disk-full"
DISK_FULL = "system.disk-full"


@RESOURCE_LIMIT.rule
def shared_memory_is_small(snapshot: Snapshot) -> Iterator[Diagnosis]:
    failures = [*reported(snapshot, SHARED_MEMORY_FULL), *filter(_is_in_shared_memory, reported(snapshot, DISK_FULL))]
    if not failures:
        return
    size = snapshot.limits.shared_memory
    in_container = Advice(
        "Start the container with more shared memory: `--shm-size=8g` or `--ipc=host` for Docker, `shm_size` for "
        "Compose, an emptyDir with `medium: Memory` at /dev/shm for Kubernetes."
    )
    on_host = Advice("Outside a container, enlarge it:", ("sudo", "mount", "-o", "remount,size=8G", "/dev/shm"))
    use_less = Advice("Use fewer workers or smaller batches. With num_workers=0 a DataLoader needs no shared memory.")
    fixes = [[in_container], [use_less]]
    if size is not None and not snapshot.host.container:
        fixes = [[use_less], [in_container]] if size >= 8 << 30 else [[on_host], *fixes]
    summary = "/dev/shm is too small for the tensors that the processes share"
    yield Diagnosis(
        summary if size is None else f"{summary}: it holds {_in_units(size)}",
        explains=failures,
        about="torch",
        culprits=[blame.system("/dev/shm")],
        evidence=[quote(*failures)],
        fixes=fixes,
        notes=["More disk does not help. Files that ended jobs have left in /dev/shm count against it too."],
    )


def _is_in_shared_memory(failure: Reported) -> bool:
    is_semaphore = bool(failure.frames) and paths.parts(failure.frames[-1])[-2:] == [
        "multiprocessing",
        "synchronize.py",
    ]
    return is_semaphore or failure.values.get("file", "").startswith("/dev/shm/")


@RESOURCE_LIMIT.rule
def disk_is_full(snapshot: Snapshot) -> Iterator[Diagnosis]:
    others = [failure for failure in reported(snapshot, DISK_FULL) if not _is_in_shared_memory(failure)]
    others += filter(_is_from_rust_library, reported(snapshot, INSTALL_DISK_FULL))
    if installs := [failure for failure in reported(snapshot, INSTALL_DISK_FULL) if failure not in others]:
        yield _no_room_to_install(snapshot, [*installs, *others])
    elif others:
        file = others[0].values.get("file", "")
        yield Diagnosis(
            f"there is no room on the disk, or in the quota, for {file or 'a file that the program writes'}",
            explains=others,
            culprits=[blame.system("disk")],
            evidence=[quote(*others)],
            fixes=[[Advice("Free some space, or write elsewhere. TMPDIR and XDG_CACHE_HOME move most caches.")]],
            notes=["`df -h` shows which disk is full, and `df -i` one that has run out of inodes."],
        )


def _is_from_rust_library(failure: Reported) -> bool:
    """Return whether a library written in Rust raised the error.

    safetensors and others use uv's words, but in a Python exception.
    """
    return failure.values.get("installer") == "uv" and bool(failure.frames)


def _no_room_to_install(snapshot: Snapshot, failures: list[Failure]) -> Diagnosis:
    folder, free = snapshot.limits.temp_folder, snapshot.limits.temp_free
    variable = "TEMP" if snapshot.host.system == "windows" else "TMPDIR"
    move_temp = Advice(
        f"Point {variable} at a folder on a disk with {_in_units(_ROOM_FOR_TORCH)} free, and install again. "
        "pip downloads, unpacks and builds there, and /tmp is often small."
    )
    free_space = Advice(
        "Free space on the disks of the environment and of the installer's cache, or move the cache with "
        "PIP_CACHE_DIR, UV_CACHE_DIR or CONDA_PKGS_DIRS."
    )
    temp_has_room = free is not None and free >= _ROOM_FOR_TORCH
    unpacks_in_cache = failures[0].values.get("installer") in ("uv", "conda")
    evidence = [quote(*failures)]
    if free is not None:
        evidence.append(f"the temporary folder, {folder}, has {_in_units(free)} free")
    is_temp_to_blame = not temp_has_room and not unpacks_in_cache
    return Diagnosis(
        "the install or the build ran out of disk space",
        explains=failures,
        culprits=[blame.variable(variable) if is_temp_to_blame else blame.system("disk")],
        evidence=evidence,
        fixes=[[move_temp], [free_space]] if is_temp_to_blame else [[free_space], [move_temp]],
        notes=["The disk may look empty afterwards, since an installer deletes its files when it fails."],
    )


OUT_OF_DESCRIPTORS = "workers.too-many-open-files"


@RESOURCE_LIMIT.rule
def workers_run_out_of_files(snapshot: Snapshot) -> Iterator[Diagnosis]:
    failures: list[Failure] = [*reported(snapshot, OUT_OF_DESCRIPTORS)]
    failures += filter(_is_between_processes, with_message(snapshot, TOO_MANY_FILES))
    if not failures:
        return
    limit, most = snapshot.limits.open_files, snapshot.limits.most_open_files
    wanted = min(_AMPLE_OPEN_FILES, most or _AMPLE_OPEN_FILES)
    share_by_name = Advice(
        'Call `torch.multiprocessing.set_sharing_strategy("file_system")` at the start of the program, or clone the '
        "tensors that it keeps from each batch."
    )
    fixes = [[share_by_name]]
    if limit is None or limit < wanted:
        fixes.insert(0, [Advice("Raise the limit, here or in the job's settings:", ("ulimit", "-n", str(wanted)))])
    yield Diagnosis(
        "the workers have run out of open files: each tensor that they share takes one",
        explains=failures,
        about="torch",
        culprits=[blame.system("ulimit -n")],
        evidence=["" if limit is None else f"`ulimit -n` is {limit}", quote(*failures)],
        fixes=fixes,
    )


def _is_between_processes(error: Failure) -> bool:
    return _is_in_multiprocessing(error) and "torch" in error.stack


def _is_in_multiprocessing(error: Failure) -> bool:
    return bool(error.frames) and "multiprocessing" in paths.parts(error.frames[-1])


@RESOURCE_LIMIT.rule
def temporary_folder_is_too_deep(snapshot: Snapshot) -> Iterator[Diagnosis]:
    failures = list(filter(_is_in_multiprocessing, with_message(snapshot, SOCKET_PATH_TOO_LONG)))
    if not failures:
        return
    folder = snapshot.limits.temp_folder
    evidence = [f"the temporary folder is {folder}"] if folder else []
    yield Diagnosis(
        "the temporary folder's path is too long for the sockets through which workers share their tensors",
        explains=failures,
        culprits=[blame.variable("TMPDIR")],
        evidence=[*evidence, quote(*failures)],
        fixes=[[Advice("Set TMPDIR to a path of at most 70 characters. A short link to the same folder will do.")]],
    )


def _in_units(size: int) -> str:
    return f"{size / 2**30:.0f} GB" if size >= 10 << 30 else f"{size / 2**20:.0f} MB"
