"""The child that diagnoses for a user's process: a Request on stdin, a Report on stdout."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import sys
import threading

from torchdoctor import doctor
from torchdoctor.model import codec
from torchdoctor.model.errors import InputError
from torchdoctor.model.request import Request
from torchdoctor.probes import children


def main(program: int) -> None:
    """`program` is the pid of the user's process."""
    signal.signal(signal.SIGTERM, _exit_once)
    if sys.platform != "win32":  # we inherit whatever it ignores or blocks
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
    with children.ended_on_exit():
        threading.Thread(target=_end_with, args=[program], daemon=True).start()
        try:
            report = doctor.diagnose(codec.decode(Request, json.load(sys.stdin)))
        except (InputError, codec.DecodeError) as error:
            sys.exit(str(error))
    print("\n" + json.dumps(codec.encode(report)))  # on a line of its own: start-up code may have printed too


def _exit_once(number: int, frame: object) -> None:
    signal.signal(number, lambda number, frame: None)  # a second one would interrupt the ending of the probes
    sys.exit(128 + number)


def _end_with(program: int) -> None:
    """Wait for the program to end, however it does, and then have the main thread end the probes and exit."""
    if sys.platform == "win32":
        import _winapi

        with contextlib.suppress(OSError):  # it has ended already
            _winapi.WaitForSingleObject(_winapi.OpenProcess(_winapi.SYNCHRONIZE, False, program), _winapi.INFINITE)
        signal.raise_signal(signal.SIGTERM)
    else:
        # Our stdout turns readable when its reader has gone. A fork of the program may hold it open, though.
        parent = os.getppid()
        while os.getppid() == parent:
            if select.select([1], [], [], 0.1)[0]:
                break
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
