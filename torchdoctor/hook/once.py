"""When all the workers of a job fail alike, let one of them explain, and have the others wait for it.

They wait because a launcher such as torchrun ends the whole job as soon as one worker exits.
"""

from __future__ import annotations

import contextlib
import os
import signal
import stat
import sys
import time
from collections.abc import Iterator

from torchdoctor import _Hooks

_RANKS = ("RANK", "LOCAL_RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK")
_JOBS = ("TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE")
_QUIET_TIME = 60.0  # seconds for which a job's late starters stay quiet


@contextlib.contextmanager
def on_this_machine(failure: str, limit: float) -> Iterator[bool]:
    """Whether this process is the one to explain. The lock is the kernel's, so it cannot outlive its holder."""
    lock = _open_lock()
    if lock is None:
        yield True
        return
    try:
        with _sigterm_ignored_in_job():
            if not _acquire(lock, limit + 5):
                yield False
                return
            mark = f"{ascii(sys.executable + failure)[:2000]}\t{_job()}"
            is_first = not _was_explained(os.read(lock, 8192).decode("ascii", "replace"), mark)
            try:
                yield is_first
            finally:
                if is_first:
                    os.lseek(lock, 0, os.SEEK_SET)
                    os.write(lock, f"{time.time()}\t{os.getpid()}\t{mark}\n".encode())
    finally:
        os.close(lock)


def _was_explained(record: str, mark: str) -> bool:
    """Whether another process explained it while this one ran, or within this job. A later run explains again."""
    try:
        when, process, earlier_mark = record.partition("\n")[0].split("\t", 2)
        age = time.time() - float(when)
    except ValueError:
        return False
    is_recent = 0 <= age < _QUIET_TIME
    if not is_recent or earlier_mark != mark or process == str(os.getpid()):
        return False
    if _job():
        return True
    return bool(_Hooks.since) and float(when) > _Hooks.since


def _job() -> str:
    """What the workers of one job have in common; empty outside a job."""
    is_worker = any(name in os.environ for name in _RANKS)
    return ascii([os.getppid(), *map(os.environ.get, _JOBS)]) if is_worker else ""


def _open_lock() -> int | None:
    """None where no place is private to this user."""
    parent = next(filter(None, map(os.environ.get, ("XDG_RUNTIME_DIR", "TMPDIR", "TEMP"))), "/tmp")
    user = os.getuid() if sys.platform != "win32" else 0
    folder = os.path.join(parent, f"torchdoctor-{user}")
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        if not _is_private(folder):
            return None
        machine = os.uname().nodename if sys.platform != "win32" else "local"  # the folder may be shared by a cluster
        return os.open(os.path.join(folder, f"{machine}.lock"), os.O_RDWR | os.O_CREAT, 0o600)
    except OSError:
        return None


def _is_private(folder: str) -> bool:
    if sys.platform == "win32":
        return True
    status = os.lstat(folder)
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077


def _acquire(lock: int, limit: float) -> bool:
    deadline = time.monotonic() + limit
    while time.monotonic() < deadline:
        try:
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(lock, msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            time.sleep(0.1)
        except OSError:  # this file system has no locks
            return True
        else:
            return True
    return False


@contextlib.contextmanager
def _sigterm_ignored_in_job() -> Iterator[None]:
    """A launcher sends SIGTERM to all workers when one exits, which would cut the diagnosis short."""
    earlier = None
    if _job():
        with contextlib.suppress(ValueError):  # not the main thread
            earlier = signal.signal(signal.SIGTERM, lambda number, frame: None)
    try:
        yield
    finally:
        if earlier is not None:
            signal.signal(signal.SIGTERM, earlier)
