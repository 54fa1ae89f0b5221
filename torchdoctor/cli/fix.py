"""`torchdoctor fix`"""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from torchdoctor.cli import inputs, results
from torchdoctor.collect.target import examine_target
from torchdoctor.execution import locks
from torchdoctor.execution.commands import CommandFailed
from torchdoctor.execution.recovery import recover
from torchdoctor.execution.undo import last_change, undo
from torchdoctor.mending.apply import apply, with_variables
from torchdoctor.model.errors import InputError
from torchdoctor.model.machine import Interpreter
from torchdoctor.model.report import PlanStep, Report, Run, SetEnv
from torchdoctor.model.request import Policy
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.plan import Plan
from torchdoctor.render import terminal, text
from torchdoctor.verdict import Verdict, verdict_on


def main(options: Namespace) -> int:
    _check_usage(options)
    policy = inputs.policy_of(options)
    if not options.apply and not options.undo:
        snapshot = inputs.snapshot_for(options)
        return _print_plan(snapshot, verdict_on(snapshot, policy), policy, options)
    interpreter = examine_target(inputs.request_of(options)).interpreter
    with _locked_if_possible(interpreter):
        if recovery := recover(interpreter):
            _say(f"{recovery}\n")
        if options.undo:
            return _undo(interpreter, options, has_recovered=bool(recovery))
        return _apply(policy, options)


def _check_usage(options: Namespace) -> None:
    if options.undo and (options.apply or options.snapshot or options.modules):
        raise InputError("--undo takes back the whole of the last fix, and takes no --apply, no --from and no modules")
    if options.undo and (options.format != "text" or options.output):
        raise InputError("--undo makes no report, and takes no --format, no --json and no -o")
    if options.apply and options.snapshot:
        raise InputError("a plan made from a snapshot is never applied; run `torchdoctor fix --apply` on that machine")
    can_go_on = options.yes or (sys.stdin is not None and sys.stdin.isatty())
    if options.apply and not can_go_on:
        raise InputError("there is no terminal to ask on; add --yes to apply the plan without asking")
    if options.undo and not can_go_on:
        raise InputError("there is no terminal to ask on; add --yes to undo the fix without asking")


@contextmanager
def _locked_if_possible(interpreter: Interpreter) -> Iterator[None]:
    """Where no lock can be made, as on a read-only disk, the plan is still shown. A transaction insists on one."""
    with ExitStack() as stack:
        try:
            stack.enter_context(locks.locked(interpreter))
        except InputError as error:
            if isinstance(error, locks.Busy):
                raise
        yield


def _print_plan(snapshot: Snapshot, verdict: Verdict, policy: Policy, options: Namespace) -> int:
    if options.format != "text":
        return results.report_on(snapshot, policy, options)
    results.emit(options, lambda paint: _describe(verdict.report, verdict.plan))
    return results.status_of(verdict.report, options)


def _describe(report: Report, plan: Plan) -> str:
    alarms = [finding for finding in report.findings if finding.severity != "note"]
    if not alarms and not report.ok:
        return text.render(report)
    if not alarms:
        return "There is nothing to fix."
    lines = [terminal.safe(f"{finding.severity}[{finding.code}]: {finding.summary}") for finding in alarms]
    if not plan.steps:
        return "\n".join([*lines, "There is no known fix; `torchdoctor check` has the evidence."])
    lines += ["", "plan:", *text.steps(plan.steps, report.shell)]
    if plan.notes:
        lines += ["", *(terminal.safe(f"note: {note}") for note in plan.notes)]
    return "\n".join(lines)


def _apply(policy: Policy, options: Namespace) -> int:
    snapshot = inputs.snapshot_for(options)
    verdict = verdict_on(snapshot, policy)
    plan, shell = verdict.plan, snapshot.host.shell
    if not plan.steps:
        return _print_plan(snapshot, verdict, policy, options)
    _say(_describe(verdict.report, plan))
    if plan.has_prerequisite or not any(isinstance(step, Run) for step in plan.steps):
        _say("\nNothing was changed: this plan starts with steps that only you can take.")
        return 1
    if not _agrees("Carry this out?", options):
        return 1
    try:
        has_changed = apply(snapshot, plan, lambda step: _list("\nrunning:", [step], shell), _say)
    except CommandFailed as failure:
        _say(f"{failure.output}\n\nNothing was changed: {failure}")
        return 1
    except InputError as error:
        _say(f"\nThe plan was not applied: {error}")
        return 1
    if has_changed:
        _list("\nTo undo this:", [_undo_command(snapshot.interpreter, options)], shell)
    return _check_again(plan, shell, policy, options)


def _check_again(plan: Plan, shell: str, policy: Policy, options: Namespace) -> int:
    left = [step for step in plan.steps if not isinstance(step, Run)]
    _list("\nThese steps are left for you:", left, shell)
    if any(isinstance(step, SetEnv) for step in left):
        environ = with_variables(plan, os.environ)
        os.environ.clear()
        os.environ.update(environ)
        _say("\nChecked again, as it will be with those variables set:\n")
    else:
        _say("\nChecked again:\n")
    status = results.report_on(inputs.snapshot_for(options), policy, options)
    if left and status == 0:
        return 1
    return status


def _undo_command(interpreter: Interpreter, options: Namespace) -> Run:
    """In full, so that it works from any folder and with no environment active."""
    is_zipapp = not os.path.isfile(__file__)
    program = [os.path.abspath(sys.argv[0])] if is_zipapp else ["-m", "torchdoctor"]
    words = [sys.executable, *program, "fix", "--undo", "--python", interpreter.executable]
    if options.yes:
        words.append("--yes")
    return Run(tuple(words))


def _undo(interpreter: Interpreter, options: Namespace, *, has_recovered: bool) -> int:
    change = last_change(interpreter)
    if change is None:
        if has_recovered:
            return 0
        raise InputError(f"there is no fix to undo in {interpreter.prefix}")
    what = "; ".join(change.description)
    _say(f"The last fix of {interpreter.prefix}, on {change.time.astimezone():%Y-%m-%d at %H:%M}: {what}")
    if has_recovered:  # the user may have meant the interrupted change, and not this one
        _say("It is still in place. To undo it, run this command again.")
        return 1
    if not _agrees("Undo it?", options):
        return 1
    undo(interpreter)
    _say("It is undone.")
    return 0


def _agrees(question: str, options: Namespace) -> bool:
    if options.yes:
        return True
    terminal.write(sys.stderr, f"\n{question} [y/N] ")
    if sys.stdin.readline().strip().lower() in ("y", "yes"):
        return True
    _say("Nothing was changed.")
    return False


def _list(heading: str, steps: Iterable[PlanStep], shell: str) -> None:
    if lines := list(text.steps(steps, shell)):
        _say("\n".join([heading, *lines]))


def _say(message: str) -> None:
    terminal.write(sys.stderr, "\n".join(map(terminal.safe, message.split("\n"))) + "\n")
