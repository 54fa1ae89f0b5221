"""`torchdoctor fix`"""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterable

from torchdoctor.cli import inputs, results
from torchdoctor.execution.commands import CommandFailed
from torchdoctor.execution.copies import throwaway_copy
from torchdoctor.execution.transaction import begin
from torchdoctor.mending.rehearsal import Rehearsal, folders_written_by
from torchdoctor.model.errors import InputError
from torchdoctor.model.report import PlanStep, Report, Run, SetEnv
from torchdoctor.model.request import Policy
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.plan import Plan
from torchdoctor.render import terminal, text
from torchdoctor.verdict import verdict_on


def main(options: Namespace) -> int:
    if options.apply and options.snapshot:
        raise InputError("a plan made from a snapshot is never applied; run `torchdoctor fix --apply` on that machine")
    if options.apply and not options.yes and not (sys.stdin and sys.stdin.isatty()):
        raise InputError("there is no terminal to ask on; add --yes to apply the plan without asking")
    policy = inputs.policy_of(options)
    snapshot = inputs.snapshot_for(options)
    verdict = verdict_on(snapshot, policy)
    report, plan = verdict.report, verdict.plan
    if options.apply and plan.steps:
        _say(_describe(report, plan))
        return _apply(snapshot, plan, policy, options)
    if options.format != "text":
        return results.report_on(snapshot, policy, options)
    results.emit(options, lambda paint: _describe(report, plan))
    return results.status_of(report, options)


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


def _apply(before: Snapshot, plan: Plan, policy: Policy, options: Namespace) -> int:
    shell = before.host.shell
    left = [step for step in plan.steps if not isinstance(step, Run)]
    if len(left) == len(plan.steps) or plan.has_prerequisite:
        _say("\nNothing was changed: this plan starts with steps that only you can take.")
        return 1
    if not options.yes and not _agrees():
        _say("Nothing was changed.")
        return 1
    with throwaway_copy(before.interpreter, folders_written_by(plan.operations), _say) as copy:
        rehearsal = Rehearsal(copy, before, lambda step: _list("\nrunning:", [step], shell))
        try:
            rehearsal.carry_out(plan)
        except CommandFailed as failure:
            _say(f"{failure.output}\n\nNothing was changed: {failure}")
            return 1
        with begin(copy, [plan.title], rehearsal.renames) as transaction:
            transaction.keep()
    os.environ.clear()
    os.environ.update(rehearsal.environ)  # for the second check; the user's shell is beyond our reach
    _list("\nThese steps are left for you:", left, shell)
    has_variables = any(isinstance(step, SetEnv) for step in left)
    _say("\nChecked again, as it will be with those variables set:\n" if has_variables else "\nChecked again:\n")
    return results.report_on(inputs.examine(inputs.request_of(options)), policy, options) or int(bool(left))


def _agrees() -> bool:
    terminal.write(sys.stderr, "\nCarry this out? [y/N] ")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _list(heading: str, steps: Iterable[PlanStep], shell: str) -> None:
    if lines := list(text.steps(steps, shell)):
        _say("\n".join([heading, *lines]))


def _say(message: str) -> None:
    terminal.write(sys.stderr, "\n".join(map(terminal.safe, message.split("\n"))) + "\n")
