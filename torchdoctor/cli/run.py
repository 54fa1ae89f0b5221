"""`torchdoctor run`"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from argparse import Namespace
from dataclasses import replace

from torchdoctor import run_result
from torchdoctor.cli import inputs, results
from torchdoctor.model.errors import InputError
from torchdoctor.model.report import Report
from torchdoctor.model.request import Policy
from torchdoctor.probes import command
from torchdoctor.render import terminal
from torchdoctor.verdict import judge

_NOT_FOUND, _NOT_RUNNABLE = 127, 126  # as a shell has them


def main(options: Namespace) -> int:
    argv = options.argv[1:] if options.argv[:1] == ["--"] else options.argv
    if not argv:
        raise InputError("give the command after `--`, as in: torchdoctor run -- python train.py")
    policy = inputs.policy_of(options)
    try:
        outcome = command.run(argv)
    except OSError as error:
        _say(f"cannot run {argv[0]}: {error.strerror}")
        return _end_as(_NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE)
    try:
        _explain(argv, outcome, policy, options)
    except InputError as error:
        _say(str(error))
    except Exception as error:  # the command's own status matters more than our fault
        _say(f"internal error ({type(error).__name__}: {error})")
    return _end_as(outcome.status)


def _explain(argv: list[str], outcome: command.CommandResult, policy: Policy, options: Namespace) -> None:
    """On stderr there is a report only if it has something to say; in a file there always is one."""
    examined = run_result.snapshot_after(
        argv, outcome, replace(inputs.request_of(options), command=tuple(argv)), inputs.examine
    )
    if examined and (options.output or _has_something_to_say(judge(examined.snapshot, policy))):
        if options.format == "text" and not options.output:
            terminal.write(sys.stderr, "\ntorchdoctor: ")
        results.report_on(examined.snapshot, policy, options, sys.stderr, request=examined.request)
    elif options.output:
        _write_without_snapshot(outcome.status, policy, options)


def _write_without_snapshot(status: int, policy: Policy, options: Namespace) -> None:
    if status:
        results.report_on(run_result.silent_failure(status), policy, options, sys.stderr)
    else:
        report = Report(ok=True, remark="The command ran without a torch problem.")
        results.emit(options, lambda paint: report.to_json() if options.format == "json" else report.remark)


def _has_something_to_say(report: Report) -> bool:
    return not report.ok or any(finding.severity == "warning" for finding in report.findings)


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
