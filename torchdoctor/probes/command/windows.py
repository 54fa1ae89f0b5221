"""Run the command on Windows, with a thread that carries its stderr."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Sequence

from torchdoctor.probes.command.transcript import Transcript

_LAST_OUTPUT = 2.0  # seconds to wait for it: a background worker may keep the pipe open for ever


def execute(argv: Sequence[str], environ: dict[str, str], folder: str, transcript: Transcript) -> int:
    reader, writer = os.pipe()
    copier = threading.Thread(target=_copy, args=(reader, transcript), daemon=True)
    copier.start()
    earlier = signal.signal(signal.SIGINT, lambda number, frame: None)  # the console tells the command too
    try:
        try:
            command = subprocess.Popen(argv, env=environ, stderr=writer, close_fds=False)
        finally:
            os.close(writer)
        command.wait()
    finally:
        signal.signal(signal.SIGINT, earlier)
    copier.join(_LAST_OUTPUT)
    return command.returncode


def _copy(reader: int, transcript: Transcript) -> None:
    while data := os.read(reader, 1 << 16):
        transcript.add(data)
        with contextlib.suppress(OSError):
            while data:
                data = data[os.write(2, data) :]
