"""Diagnose a thread's failure without keeping that thread alive, since the program may be watching it."""

import _thread
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


def start(work: "Callable[[], None]") -> None:
    """In a thread that `threading` does not list. The program's exit waits for it, unless a daemon has failed."""
    threading: Any = sys.modules["threading"]
    process = os.getpid()
    running = _thread.allocate_lock()

    def run() -> None:
        try:
            work()
        except BaseException:  # Python would print it
            pass
        finally:
            running.release()

    def wait() -> None:
        try:
            if os.getpid() == process:  # a fork has the lock, but not the thread
                running.acquire()
        except KeyboardInterrupt:
            pass

    running.acquire()
    try:
        if not threading.current_thread().daemon:
            threading._register_atexit(wait)  # unlike atexit, it also runs in a child of multiprocessing
        _thread.start_new_thread(run, ())
    except (RuntimeError, AttributeError):  # the main thread has ended, or no thread can be started
        run()
