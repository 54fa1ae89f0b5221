"""`torchdoctor fix`"""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterable

from torchdoctor.cli import common
from torchdoctor.model.errors import InputError
from torchdoctor.model.report import Report, Run, SetEnv, Step
from torchdoctor.model.request import Policy
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.actions import Prerequisite
from torchdoctor.planning.apply import Applier, StepFailed, undoing
from torchdoctor.planning.plan import Plan
from torchdoctor.probes.runner import scratch_folder
from torchdoctor.render import terminal, text
from torchdoctor.verdict import judge


def main(options: Namespace) -> int:
    if options.apply and options.snapshot:
        raise InputError("a plan made from a snapshot is never applied; run `torchdoctor fix --apply` on that machine")
    if options.apply and not options.yes and not (sys.stdin and sys.stdin.isatty()):
        raise InputError("there is no terminal to ask on; add --yes to apply the plan without asking")
    policy = common.policy_of(options)
    snapshot = common.snapshot_for(options)
    report, plan = judge(snapshot, policy)
    if options.apply and plan.steps:
        _say(_describe(report, plan))
        return _apply(snapshot, plan, policy, options)
    if options.format != "text":
        return common.report_on(snapshot, policy, options)
    common.emit(options, lambda paint: _describe(report, plan))
    return common.status_of(report, options)


def _describe(report: Report, plan: Plan) -> str:
    lines = [
        terminal.safe(f"{each.severity}[{each.code}]: {each.summary}")
        for each in report.findings
        if each.severity != "note"
    ]
    if not report.ok and not lines:
        return text.render(report)
    if not plan.steps:
        return "\n".join(
            [
                *lines,
                "There is no known fix; `torchdoctor check` has the evidence." if lines else "There is nothing to fix.",
            ]
        )
    notes = [terminal.safe(f"note: {note}") for note in plan.notes]
    return "\n".join([*lines, "", "plan:", *text.steps(plan.steps, report.shell), *[""] * bool(notes), *notes])


def _apply(before: Snapshot, plan: Plan, policy: Policy, options: Namespace) -> int:
    shell = before.host.shell
    left = [step for step in plan.steps if not isinstance(step, Run)]
    if len(left) == len(plan.steps) or any(isinstance(action, Prerequisite) for action in plan.actions):
        _say("\nNothing was changed: this plan starts with steps that only you can take.")
        return 1
    if not options.yes and not _agrees():
        _say("Nothing was changed.")
        return 1
    for step in left:  # for the builds and the second check; the user's shell is beyond our reach
        if isinstance(step, SetEnv):
            os.environ.pop(step.name, None)
            os.environ.update({} if step.value is None else {step.name: step.value})
    with scratch_folder() as folder:
        applier = Applier(before, folder, lambda step: _list("\nrunning:", [step], shell))
        try:
            ready = applier.prepare(plan.actions)
        except StepFailed as failure:
            _say(f"\nNothing was changed: {failure}")
            return 1
        has_failed = False
        try:
            for command in ready:
                applier.run(command)
        except StepFailed as failure:
            has_failed = True
            _say(f"\nThe plan stopped part of the way: {failure}")
    after = common.examine(common.request_of(options))
    _list("\nTo undo this:", undoing(before, after, plan.actions), shell)
    _list("\nThese steps are left for you:", left, shell)
    _say(
        "\nChecked again"
        + ", as it will be with those variables set" * any(isinstance(step, SetEnv) for step in left)
        + ":\n"
    )
    status = common.report_on(after, policy, options)
    if has_failed:
        _say("\nA step failed, so the environment may be half changed, whatever that check says.")
    return status or int(has_failed or bool(left))


def _agrees() -> bool:
    terminal.write(sys.stderr, "\nCarry this out? [y/N] ")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _list(heading: str, steps: Iterable[Step], shell: str) -> None:
    if lines := list(text.steps(steps, shell)):
        _say("\n".join([heading, *lines]))


def _say(message: str) -> None:
    terminal.write(sys.stderr, "\n".join(map(terminal.safe, message.split("\n"))) + "\n")
