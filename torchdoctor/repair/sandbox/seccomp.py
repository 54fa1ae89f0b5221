"""Pause each system call that would change a file, and let another thread answer it (Linux's seccomp_unotify).

Landlock can only refuse a write. This tells which path it was, in time to give the program a copy of that file. It also
sees chmod, which Landlock does not, and it works in containers that forbid mounts.
"""

from __future__ import annotations

import ctypes
import errno
import os
import platform
import select
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from torchdoctor.repair.sandbox.syscalls import give_up_privileges, syscall


class _Call(NamedTuple):
    numbers: tuple[int | None, int | None]  # on x86_64 and on aarch64
    action: str
    # For each path, the positions of two arguments: the descriptor that it starts from, and its text.
    paths: tuple[tuple[int | None, int | None], ...]
    flags: int | None = None  # the position of open's flags


_PLAIN, _AT, _DESCRIPTOR = ((None, 0),), ((0, 1),), ((0, None),)
_CALLS = {
    "open": _Call((2, None), "open", _PLAIN, flags=1),
    "openat": _Call((257, 56), "open", _AT, flags=2),
    "creat": _Call((85, None), "open", _PLAIN),
    "truncate": _Call((76, 45), "alter", _PLAIN),
    "chmod": _Call((90, None), "alter", _PLAIN),
    "fchmod": _Call((91, 52), "alter", _DESCRIPTOR),
    "fchmodat": _Call((268, 53), "alter", _AT),
    "fchmodat2": _Call((452, 452), "alter", _AT),
    "chown": _Call((92, None), "alter", _PLAIN),
    "fchown": _Call((93, 55), "alter", _DESCRIPTOR),
    "fchownat": _Call((260, 54), "alter", _AT),
    "utime": _Call((132, None), "alter", _PLAIN),
    "utimes": _Call((235, None), "alter", _PLAIN),
    "utimensat": _Call((280, 88), "alter", _AT),
    "mkdir": _Call((83, None), "create", _PLAIN),
    "mkdirat": _Call((258, 34), "create", _AT),
    "symlink": _Call((88, None), "create", ((None, 1),)),
    "symlinkat": _Call((266, 36), "create", ((1, 2),)),
    "unlink": _Call((87, None), "remove", _PLAIN),
    "unlinkat": _Call((263, 35), "remove", _AT),
    "rmdir": _Call((84, None), "remove", _PLAIN),
    "link": _Call((86, None), "move", ((None, 0), (None, 1))),
    "linkat": _Call((265, 37), "move", ((0, 1), (2, 3))),
    "rename": _Call((82, None), "move", ((None, 0), (None, 1))),
    "renameat": _Call((264, 38), "move", ((0, 1), (2, 3))),
    "renameat2": _Call((316, 276), "move", ((0, 1), (2, 3))),
}
# Each machine's position in `_Call.numbers`, its AUDIT_ARCH, and its number for seccomp itself.
_MACHINES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}
_OPENAT2 = 437  # its flags are out of a filter's reach. Programs fall back to openat, as on older kernels.
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_AT_FDCWD = -100

# From linux/seccomp.h and linux/filter.h.
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32
_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_SYNC_WAKE_UP = 1
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NOTIFICATION = struct.Struct("=QIIiIQ6Q")
_OLDEST_KERNEL = (5, 9)  # the first that can hand a descriptor to the paused process


class Write(NamedTuple):
    action: str  # open, alter (the mode, owner, times or size), create, remove, or move (also a hard link)
    paths: list[str]  # absolute, with their links unresolved. A move has its source and its destination
    flags: int = 0  # of an open


class Answer(NamedTuple):
    """The call returns this in place of running. With neither field, it reports success."""

    error: int = 0
    descriptor: int | None = None  # one of ours, which is closed once it has been handed over


def watch_writes() -> int:
    """Pause the writes of the calling thread and of each process that it starts. Returns a descriptor for `serve`."""
    release = tuple(int(part) for part in platform.release().split(".")[:2] if part.isdigit())
    if platform.system() != "Linux" or platform.machine() not in _MACHINES or release < _OLDEST_KERNEL:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    _, architecture, seccomp = _MACHINES[platform.machine()]
    code = ctypes.create_string_buffer(_filter(architecture))
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(code))
    give_up_privileges()
    # Without WAIT_KILLABLE, any signal that arrives during the pause fails the call with EINTR.
    return syscall(seccomp, _SET_MODE_FILTER, _NEW_LISTENER | (_WAIT_KILLABLE if release >= (5, 19) else 0), program)


def serve(listener: int, decide: Callable[[Write], Answer | None]) -> None:
    """Answer each paused call until no watched thread or process is left. Where `decide` gives None, the call runs."""
    import fcntl

    with suppress(OSError):  # from Linux 6.6, a paused process hands its CPU to this thread, which is faster
        fcntl.ioctl(listener, _SET_FLAGS, _SYNC_WAKE_UP)
    calls = _calls_by_number()
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    while waiting.poll()[0][1] & select.POLLIN:
        with suppress(OSError):  # the process has been killed
            notification = fcntl.ioctl(listener, _RECEIVE, bytes(_NOTIFICATION.size))
            key, pid, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
            try:
                answer = decide(_describe(calls[number], pid, arguments))
            except OSError as error:
                answer = Answer(error.errno or errno.EACCES)
            result = 0
            if answer and answer.descriptor is not None:
                handover = bytearray(struct.pack("=QIIII", key, 0, answer.descriptor, 0, os.O_CLOEXEC))
                try:
                    result = fcntl.ioctl(listener, _ADD_DESCRIPTOR, handover)
                except OSError as error:
                    answer = answer._replace(error=error.errno or errno.EMFILE)
                finally:
                    os.close(answer.descriptor)  # type: ignore[arg-type]
            fcntl.ioctl(listener, _SEND, struct.pack("=QqiI", key, result, -answer.error if answer else 0, not answer))
    os.close(listener)


def _calls_by_number() -> dict[int, _Call]:
    position = _MACHINES[platform.machine()][0]
    return {number: call for call in _CALLS.values() if (number := call.numbers[position]) is not None}


def _filter(architecture: int) -> bytes:
    """Assemble the BPF program. A jump's two counts are the instructions to skip if its test holds, and if not."""
    allow, notify = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), allow, (_LOAD, 0, 0, 0)]
    program += [(_IF_EQUAL, 0, 1, _OPENAT2), (_RETURN, 0, 0, _FAIL | errno.ENOSYS)]
    for number, call in _calls_by_number().items():
        body = [notify]
        if call.flags is not None:
            body = [(_LOAD, 0, 0, 16 + 8 * call.flags), (_IF_ANY_BIT, 0, 1, _WRITING), notify, allow]
        program += [(_IF_EQUAL, 0, len(body), number), *body]
    return b"".join(struct.pack("=HBBI", *instruction) for instruction in (*program, allow))


def _describe(call: _Call, pid: int, arguments: list[int]) -> Write:
    paths = []
    for start, text in call.paths:
        path = _read_text(pid, arguments[text]) if text is not None and arguments[text] else ""
        if not os.path.isabs(path):
            descriptor = _AT_FDCWD if start is None else ctypes.c_int(arguments[start]).value
            folder = os.readlink(f"/proc/{pid}/cwd" if descriptor == _AT_FDCWD else f"/proc/{pid}/fd/{descriptor}")
            path = os.path.join(folder, path) if path else folder
        paths.append(path)
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC if call.flags is None else arguments[call.flags] & 0x7FFFFFFF
    return Write(call.action, paths, flags if call.action == "open" else 0)


def _read_text(pid: int, address: int) -> str:
    memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    try:
        return os.fsdecode(os.pread(memory, 4096, address).partition(b"\0")[0])
    finally:
        os.close(memory)
