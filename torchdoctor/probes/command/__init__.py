"""Run the user's own command as if we were not there, and keep what it said and how it ended."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torchdoctor.probes import runner
from torchdoctor.probes.command.transcript import Transcript

if sys.platform == "win32":
    from torchdoctor.probes.command.windows import execute
else:
    from torchdoctor.probes.command.posix import execute

# Each script, and its name on the command's PYTHONPATH, where a plain name could hide a module of the user's.
_SCRIPTS = {
    "customize": "sitecustomize.py",
    "observer": "_torchdoctor_observer.py",
    "incident": "_torchdoctor_incident.py",
}


@dataclass(frozen=True)
class CommandResult:
    status: int
    stderr: str  # of a long one, the start and the end
    processes: list[dict[str, Any]]  # what each of its Pythons recorded, the last to do so last
    crashes: str


def run(argv: Sequence[str]) -> CommandResult:
    with runner.scratch_folder() as folder:
        environ = dict(os.environ)
        _undo_locale_coercion(environ)
        transcript = Transcript()
        status = execute(argv, observed(environ, folder), folder, transcript)
        return outcome_in(folder, status, bytes(transcript))


def observed(environ: Mapping[str, str], folder: str) -> dict[str, str]:
    """Put the observer in a folder, and return the variables that make each Python load it."""
    for script, name in _SCRIPTS.items():
        runner.copy_script(script, os.path.join(folder, name))
    path = os.pathsep.join(filter(None, [folder, environ.get("PYTHONPATH")]))
    return {**environ, "PYTHONPATH": path, "TORCHDOCTOR": "0"}  # or the hook would explain each failure too


def outcome_in(folder: str, status: int, output: bytes) -> CommandResult:
    """Read what the observers have recorded there."""
    crashes = _read(folder, "crashes", 1 << 16).decode(errors="replace")
    return CommandResult(
        status, output.decode(errors="replace"), _by_process(_read(folder, "records"), folder), crashes
    )


def _undo_locale_coercion(environ: dict[str, str]) -> None:
    """Restore LC_CTYPE to the value that we were started with.

    In the C locale, Python sets LC_CTYPE as it starts (PEP 538). Linux keeps the variables that we were given.
    """
    try:
        with open("/proc/self/environ", "rb") as file:
            given = os.fsdecode(file.read()).split("\0")
    except OSError:
        return
    environ.pop("LC_CTYPE", None)
    for entry in given:
        name, _, value = entry.partition("=")
        if name == "LC_CTYPE":
            environ[name] = value


def _read(folder: str, name: str, limit: int = -1) -> bytes:
    try:
        with open(os.path.join(folder, name), "rb") as file:
            return file.read(limit)
    except OSError:  # the command started no Python, or has emptied the temporary folder
        return b""


def _by_process(data: bytes, folder: str) -> list[dict[str, Any]]:
    processes: dict[int, dict[str, Any]] = {}
    for record in runner.read_records(data):
        if "environ" in record:
            entries = record["environ"].get("PYTHONPATH", "").split(os.pathsep)
            record["environ"]["PYTHONPATH"] = os.pathsep.join(entry for entry in entries if entry != folder)
        processes[record["pid"]] = {**processes.pop(record["pid"], {}), **record}
    return list(processes.values())
