"""Start a child and write to stderr in the user's process, without a change to how that process ends."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from typing import IO


def handles_sigchld() -> bool:
    return sys.platform != "win32" and callable(signal.getsignal(signal.SIGCHLD))


@contextlib.contextmanager
def child_exit() -> Iterator[None]:
    """Keep the end of our child from the program's SIGCHLD handler, but not the end of one of its own."""
    handler = None
    if handles_sigchld():
        with contextlib.suppress(ValueError):  # not the main thread
            handler = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        yield
    finally:
        if handler is not None:
            signal.signal(signal.SIGCHLD, handler)
            if _has_ended_child():
                signal.raise_signal(signal.SIGCHLD)


def _has_ended_child() -> bool:
    try:
        return os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:
        return False
    except AttributeError:  # macOS before Python 3.13 cannot tell
        return True


@contextlib.contextmanager
def stderr() -> Iterator[IO[str]]:
    """A stream with a buffer of its own: Python exits with 120 if text is stuck in that of sys.stderr.

    Raises if stderr is closed, since the next file that we opened would take its place.
    """
    current: IO[str] = sys.stderr
    current.flush()
    if sys.__stderr__ is None or current is not sys.__stderr__:
        yield current
        return
    with open(current.fileno(), "w", encoding=sys.__stderr__.encoding, closefd=False) as stream:
        yield stream
