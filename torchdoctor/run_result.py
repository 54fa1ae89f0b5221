"""Decide what there is to diagnose once a command under `torchdoctor run` has ended."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import signal
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Callable, NamedTuple

from torchdoctor.collect.commands import install_arguments, uv_environment
from torchdoctor.logs import facts, installs, records
from torchdoctor.logs.clean import clean
from torchdoctor.logs.parse import parse
from torchdoctor.logs.stream import Excerpts
from torchdoctor.model import codec, variables
from torchdoctor.model.failure import Crash, Failure, PythonFailure, Reported, UnknownError
from torchdoctor.model.request import Incident, Request
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.probes.children import describe_status
from torchdoctor.probes.command import CommandResult
from torchdoctor.rules.causes.builds.toolchain_unfit import WAITING_FOR_LOCK

_CRASHES = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGABRT")
# Kinds of message that leave no fault behind if the program goes on: it may try another program, port or folder.
_CAN_BE_DEALT_WITH = ("program.", "distributed.", "system.")
_EXIT = "SystemExit"
_PYTHON = re.compile(r"python[\d.t]*(?:\.exe)?")


class ExaminedRun(NamedTuple):
    snapshot: Snapshot
    request: Request  # with the command's error, if a machine was examined for it


def snapshot_after(
    argv: Sequence[str], outcome: CommandResult, request: Request, examine: Callable[[Request], Snapshot]
) -> ExaminedRun | None:
    """Return the Snapshot for a command that has run. None if it showed no sign of trouble, whatever its status."""

    def on_machine(**changes: Any) -> ExaminedRun:
        asked = replace(request, **changes)
        return ExaminedRun(_with_arguments(examine(asked), argv), asked)

    def without_its_python(log: str) -> ExaminedRun:
        """Examine the Python that uv was to install for, or else only read the log."""
        python = uv_environment(argv, os.environ)
        return on_machine(python=python, log=log) if python else ExaminedRun(facts.snapshot_of(log), request)

    has_crashed = _has_crashed(outcome)
    incidents = [_incident(process) for process in outcome.processes]
    if not has_crashed and _was_stopped(outcome.status):
        waiting = next(filter(_was_waiting_for_lock, incidents), None)
        return on_machine(incident=waiting, quick=True) if waiting else None  # a probe would wait too
    has_failed = outcome.status != 0
    log = _log(outcome)
    fatal = _fatal(incidents) if has_failed else None
    if fatal and _is_gone(fatal):
        return without_its_python(log if parse(log, "text").failures else clean(fatal.traceback))
    logged = parse(log, "text")
    if fatal and _tells_enough(fatal, logged.failures):
        return on_machine(incident=fatal)

    failures = [failure for failure in logged.failures if has_failed or _counts_in_a_success(failure)]
    own_error = "" if fatal and logged.unknown_error else _last_own_error(incidents) or logged.own_error
    has_unknown_error = has_failed and not own_error and logged.unknown_error is not None
    last_python = _last_python(argv, incidents)

    if failures or has_unknown_error:
        if not last_python:
            return without_its_python(log)
        if fatal and not failures:
            return on_machine(incident=fatal)
        snapshot, asked = on_machine(incident=last_python, log=log)
        return ExaminedRun(snapshot if has_failed else replace(snapshot, unknown_error=None), asked)
    if has_crashed and last_python:  # too early or too hard to leave a stack
        snapshot, asked = on_machine(python=last_python.executable)
        if snapshot.torch:
            return ExaminedRun(replace(snapshot, unknown_error=silent_failure(outcome.status).unknown_error), asked)
    if has_failed and own_error:
        return ExaminedRun(Snapshot(own_error=own_error), request)
    if has_failed and last_python and last_python.abandoned:
        examined = on_machine(incident=last_python, modules=last_python.abandoned[-1:])
        if any(failure.words.startswith(_EXIT) and failure.step for failure in examined.snapshot.failures):
            return examined  # a fresh import of it ends the process too
    return None


def _with_arguments(snapshot: Snapshot, argv: Sequence[str]) -> Snapshot:
    """Add the install's arguments to each failure of an isolated build, so that the fix can repeat the install."""
    arguments = shlex.join(install_arguments(argv))
    failures = []
    for failure in snapshot.failures:
        if arguments and isinstance(failure, Reported) and installs.is_unseen(failure):
            failure = replace(failure, values={**failure.values, "arguments": arguments})
        failures.append(failure)
    return replace(snapshot, failures=tuple(failures))


def _tells_enough(fatal: Incident, logged: list[Failure]) -> bool:
    """Return whether its exception is a known one that does not merely follow from a failed build in the output."""
    raised = parse(clean(fatal.traceback), "text").failures
    follows_from_build = any(map(installs.stops_a_build, logged)) and not any(map(installs.stops_a_build, raised))
    return bool(raised) and not follows_from_build


def _was_waiting_for_lock(incident: Incident) -> bool:
    failures = parse(clean(incident.traceback), "text").failures
    return any(isinstance(failure, Reported) and failure.message_id == WAITING_FOR_LOCK for failure in failures)


def _is_gone(incident: Incident) -> bool:
    """uv and others delete the environment of a build, or of a script, when it ends."""
    return not os.path.exists(incident.executable)


def _last_own_error(incidents: list[Incident]) -> str:
    """Return the last Python's exception, if it is the program's own error.

    A live exception shows more than its printed form: `python -c` prints no source lines.
    """
    return parse(clean(incidents[-1].traceback), "text").own_error if incidents else ""


def _last_python(argv: Sequence[str], incidents: list[Incident]) -> Incident | None:
    """Return the last Python that described itself, less its exception, or else the command if it is a Python."""
    if incidents:
        return None if _is_gone(incidents[-1]) else replace(incidents[-1], traceback="")
    if _PYTHON.fullmatch(os.path.basename(argv[0])) and (executable := shutil.which(argv[0])):
        return Incident(executable)
    return None


def silent_failure(status: int) -> Snapshot:
    """Return the Snapshot for a command that failed and printed no error."""
    ending = describe_status(status) or f"exit status {status}"
    return Snapshot(unknown_error=UnknownError(words=f"the command ended with {ending}", source="text"))


def _has_crashed(outcome: CommandResult) -> bool:
    return describe_status(outcome.status) in _CRASHES or (outcome.status != 0 and bool(outcome.crashes))


def _was_stopped(status: int) -> bool:
    """Return whether a signal or Ctrl-C stopped the command."""
    return os.name != "nt" and (status < 0 or status == 128 + signal.SIGINT)


def _log(outcome: CommandResult) -> str:
    excerpts = Excerpts()
    for block in records.messages([outcome.stderr], "the output"):
        excerpts.feed(block)
    log = f"{excerpts.text()}\n{clean(outcome.crashes)}" if _has_crashed(outcome) else excerpts.text()
    folders = [process["build_folder"] for process in outcome.processes if "build_folder" in process]
    return installs.naming_build(folders[-1], log) if folders else log


def _counts_in_a_success(failure: Failure) -> bool:
    """Return whether to report a failure although the command succeeded.

    A traceback that a successful program prints is one that it has dealt with.
    """
    if isinstance(failure, Reported):
        return not failure.message_id.startswith(_CAN_BE_DEALT_WITH)
    return not isinstance(failure, (PythonFailure, Crash))


def _fatal(incidents: list[Incident]) -> Incident | None:
    """Return the first Python that ended with a known exception, or else the first with an unknown one."""
    parsed = [(incident, parse(clean(incident.traceback), "text")) for incident in incidents if incident.traceback]
    known = [incident for incident, errors in parsed if errors.failures]
    unknown = [incident for incident, errors in parsed if errors.unknown_error]
    return next(iter(known + unknown), None)


def _incident(process: dict[str, object]) -> Incident:
    """Decode a process's record, and add the variables that it started with, which a wrapper may have changed."""
    environ = process.get("environ")
    own = variables.relevant(environ) if isinstance(environ, dict) else {}
    incident = codec.decode(Incident, process)
    return replace(incident, variables=own | incident.variables)
