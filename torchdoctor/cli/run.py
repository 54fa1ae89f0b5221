"""`torchdoctor run`"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import sys
from argparse import Namespace
from dataclasses import replace

from torchdoctor.cli import common
from torchdoctor.messages import facts
from torchdoctor.messages.clean import clean
from torchdoctor.messages.parse import parse
from torchdoctor.messages.stream import Excerpts
from torchdoctor.model import codec, variables
from torchdoctor.model import failure as kinds
from torchdoctor.model.errors import InputError
from torchdoctor.model.report import Report
from torchdoctor.model.request import Incident, Policy
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.probes import command
from torchdoctor.probes.children import describe_status
from torchdoctor.render import terminal
from torchdoctor.verdict import judge

_NOT_FOUND, _NOT_RUNNABLE = 127, 126  # as a shell has them
_CRASHES = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGABRT")


def main(options: Namespace) -> int:
    argv = options.argv[1:] if options.argv[:1] == ["--"] else options.argv
    if not argv:
        raise InputError("give the command after `--`, as in: torchdoctor run -- python train.py")
    policy = common.policy_of(options)
    try:
        outcome = command.run(argv)
    except OSError as error:
        _say(f"cannot run {argv[0]}: {error.strerror}")
        return _end_as(_NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE)
    try:
        log = Excerpts()
        log.feed(outcome.stderr)
        _explain(argv, outcome, log.text(), policy, options)
    except InputError as error:
        _say(str(error))
    except Exception as error:  # the command's own status matters more than our fault
        _say(f"internal error ({type(error).__name__}: {error})")
    return _end_as(outcome.status)


def _explain(argv: list[str], outcome: command.Outcome, log: str, policy: Policy, options: Namespace) -> None:
    snapshot = _examine(argv, outcome, log, options)
    if snapshot and any(finding.severity != "note" for finding in judge(snapshot, policy)[0].findings):
        if not options.output and options.format == "text":
            terminal.write(sys.stderr, "\ntorchdoctor: ")
        common.report_on(snapshot, policy, options, sys.stderr)
    elif options.output:
        if outcome.status:
            report = Report(ok=True, remark="The command failed, but not because of the installation.")
        else:
            report = Report(ok=True, remark="The command ran without a torch problem.")
        common.emit(options, lambda paint: report.to_json() if options.format == "json" else str(report))


def _examine(argv: list[str], outcome: command.Outcome, log: str, options: Namespace) -> Snapshot | None:
    ending = describe_status(outcome.status)
    has_crashed = ending in _CRASHES or (outcome.status != 0 and bool(outcome.crashes))
    if ending and not has_crashed and os.name != "nt":
        return None  # it was stopped from outside
    log = f"{log}\n{clean(outcome.crashes)}" if has_crashed else log
    failures = parse(log, "text").failures
    if not outcome.status:  # a traceback that a successful program prints is one that it has dealt with
        failures = [failure for failure in failures if failure.kind not in (*kinds.PYTHON_KINDS, kinds.CRASH)]
    incidents = [_incident(process) for process in outcome.processes]
    raised = []
    if outcome.status:
        raised = [incident for incident in incidents if parse(clean(incident.traceback), "text").failures]
    is_unseen_crash = has_crashed and not outcome.crashes  # too early or too hard for a stack
    if not (failures or raised or is_unseen_crash):
        return None
    python = shutil.which(argv[0]) if re.match(r"python[\d.t]*(\.exe)?$", os.path.basename(argv[0])) else None
    if not incidents and not python:
        return facts.snapshot_of(log)
    if raised:
        incident = raised[0]
    elif incidents:
        incident = replace(incidents[-1], traceback="")
    else:
        incident = Incident(python or "")
    request = common.request_of(options)
    if failures or raised:
        return common.examine(replace(request, incident=incident, log="" if raised else log))
    snapshot = common.examine(replace(request, python=incident.executable))
    return snapshot if snapshot.torch else None


def _incident(process: dict[str, object]) -> Incident:
    """With the variables that the Python was started with, which a wrapper script may have changed."""
    environ = process.get("environ")
    own = variables.relevant(environ) if isinstance(environ, dict) else {}
    incident = codec.decode(Incident, process)
    return replace(incident, variables=own | incident.variables)


def _say(message: str) -> None:
    with contextlib.suppress(OSError, AttributeError):  # stderr is unwritable, or closed
        terminal.write(sys.stderr, f"torchdoctor: {terminal.safe(message)}\n")


def _drop_unwritten_text() -> None:
    """Python exits with 120 if it cannot flush stderr."""
    try:
        if sys.stderr:
            sys.stderr.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _end_as(status: int) -> int:
    _drop_unwritten_text()
    if status < 0 and sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # our core would overwrite the command's
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    return status if status < 1 << 31 else status - (1 << 32)  # sys.exit takes a Windows status as a signed number
