"""Run the user's own command as if we were not there, and keep what it said and how it ended."""

from __future__ import annotations

import codecs
import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Callable

from torchdoctor.probes import runner

_SITECUSTOMIZE = b"import sys\nif sys.version_info >= (3, 8):\n    import observer\n    observer.main()\n"
_FORWARDED = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_FROM_TERMINAL = ("SIGINT", "SIGQUIT")


@dataclass(frozen=True)
class Outcome:
    status: int
    processes: list[dict[str, Any]]  # what each of its Pythons recorded, the last to do so last
    crashes: str


def run(argv: Sequence[str], listen: Callable[[str], None]) -> Outcome:
    """`listen` gets a copy of its stderr."""
    with runner.scratch_folder() as folder:
        for name in ("observer", "witness"):
            runner.copy_script(name, os.path.join(folder, f"{name}.py"))
        for name, data in (("sitecustomize.py", _SITECUSTOMIZE), ("records", b""), ("crashes", b"")):
            runner.write(os.path.join(folder, name), data)
        path = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        # The hook is off, or each failure would be explained twice.
        status = _run_and_listen(argv, {**os.environ, "PYTHONPATH": path, "TORCHDOCTOR": "0"}, listen)
        with (
            open(os.path.join(folder, "records"), "rb") as records,
            open(os.path.join(folder, "crashes"), "rb") as crashes,
        ):
            return Outcome(status, _by_process(records.read(), folder), crashes.read(1 << 16).decode(errors="replace"))


def _run_and_listen(argv: Sequence[str], environ: dict[str, str], listen: Callable[[str], None]) -> int:
    reader, writer, is_shared = _stderr_channel()
    finished = threading.Event()
    copier = threading.Thread(target=_copy, args=(reader, listen, finished), daemon=True)
    copier.start()
    with _catching_signals() as caught:
        try:
            stdout = writer if is_shared else None
            child = subprocess.Popen(argv, env=environ, stderr=writer, stdout=stdout, close_fds=False)
        finally:
            os.close(writer)
        while child.poll() is None:
            while caught:
                child.send_signal(caught.pop(0))
            time.sleep(0.02)
    finished.set()
    copier.join(2 if os.name == "nt" else None)
    return child.returncode


def _by_process(data: bytes, folder: str) -> list[dict[str, Any]]:
    processes: dict[int, dict[str, Any]] = {}
    for record in runner.read_records(data):
        if "environ" in record:
            entries = record["environ"].get("PYTHONPATH", "").split(os.pathsep)
            record["environ"]["PYTHONPATH"] = os.pathsep.join(entry for entry in entries if entry != folder)
        processes[record["pid"]] = {**processes.pop(record["pid"], {}), **record}
    return list(processes.values())


def _stderr_channel() -> tuple[int, int, bool]:
    """A terminal if stderr is one, so that colours and progress bars stay. Says whether stdout must share it."""
    if sys.platform != "win32" and os.isatty(2):
        import fcntl
        import termios
        import tty

        reader, writer = os.openpty()
        tty.setraw(writer)
        fcntl.ioctl(writer, termios.TIOCSWINSZ, fcntl.ioctl(2, termios.TIOCGWINSZ, bytes(8)))
        return reader, writer, False
    # With 2>&1 the two streams keep their order only if they stay one.
    return *os.pipe(), sys.platform != "win32" and os.path.sameopenfile(1, 2)


def _copy(reader: int, listen: Callable[[str], None], finished: threading.Event) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    spare_reads = 64  # after the command has ended: a daemon that it left may write on for ever
    with contextlib.suppress(OSError), open(reader, "rb", buffering=0) as source:
        while spare_reads:
            was_finished = finished.is_set()
            if not _is_readable(reader):
                spare_reads *= not was_finished
                continue
            if not (data := source.read(1 << 16)):
                return
            spare_reads -= was_finished
            listen(decoder.decode(data))
            while data:
                data = data[os.write(2, data) :]


def _is_readable(reader: int) -> bool:
    import select

    return sys.platform == "win32" or bool(select.select([reader], [], [], 0.05)[0])


@contextlib.contextmanager
def _catching_signals() -> Iterator[list[int]]:
    """From before the command starts, so that none that is meant for it is lost."""
    caught: list[int] = []

    def catch(number: int, frame: object) -> None:
        if not (signal.Signals(number).name in _FROM_TERMINAL and _is_in_foreground()):  # the terminal has told it too
            caught.append(number)

    earlier = {
        number: signal.signal(number, catch)
        for name in _FORWARDED
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield caught
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _is_in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
