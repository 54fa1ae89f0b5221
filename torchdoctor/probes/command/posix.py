"""Run the command as our child, in our process group, so that job control and the terminal treat it as usual.

Three small processes stand by: the relay carries its stderr, the guard cleans up if we are killed, and the sentinel
tells which of our signals the command has had already.
"""

from __future__ import annotations

import contextlib
import errno
import shutil
import subprocess
import time
from collections.abc import Sequence
from typing import Any

from torchdoctor.probes.command import signals
from torchdoctor.probes.command.guard import Guard
from torchdoctor.probes.command.relay import Relay
from torchdoctor.probes.command.streams import Streams
from torchdoctor.probes.command.transcript import Transcript

_LAST_OUTPUT = 2.0  # seconds to wait for it after a signal: our stderr may be a pipe that nobody reads


def execute(argv: Sequence[str], environ: dict[str, str], folder: str, transcript: Transcript) -> int:
    streams = Streams()
    with signals.held() as restore_signals:
        relay = Relay(streams.reader)
        with contextlib.closing(Guard(folder)) as guard, contextlib.closing(streams):

            def before_exec() -> None:
                guard.enrol_this_process()
                restore_signals()

            command = _start(argv, env=environ, stdout=streams.stdout, stderr=streams.stderr, preexec_fn=before_exec)
            with contextlib.closing(signals.Forwarder(command, argv)) as forwarder:
                while command.poll() is None:
                    forwarder.forward_pending()
                    streams.keep_terminals_alike()
                    time.sleep(0.02)
    transcript.add(relay.collect(_LAST_OUTPUT if forwarder.was_signalled else None))
    return command.returncode


def _start(argv: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(argv, close_fds=False, **options)
    except OSError as error:
        path = shutil.which(argv[0])
        if error.errno != errno.ENOEXEC or not path or not _is_text(path):
            raise
    return subprocess.Popen(["/bin/sh", path, *argv[1:]], close_fds=False, **options)  # a script without #!


def _is_text(path: str) -> bool:
    with open(path, "rb") as file:
        return b"\0" not in file.readline(256)
