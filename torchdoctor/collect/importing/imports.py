"""Run the import probe, as often as it takes to try every step of a plan."""

from __future__ import annotations

import sys
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

from torchdoctor.collect.importing import import_probe
from torchdoctor.collect.importing.import_failures import FailureReader
from torchdoctor.collect.importing.import_probe import ImportProbe
from torchdoctor.collect.importing.step_records import StepRecord, as_text, label, read_steps
from torchdoctor.collect.packages.scope import Scope
from torchdoctor.collect.target import Target
from torchdoctor.model.grouping import distinct
from torchdoctor.model.snapshot import Experiment
from torchdoctor.model.steps import Step, importing
from torchdoctor.probes.scripts.protocol import LaterSteps


@dataclass(frozen=True)
class ProbePlan:
    first: tuple[Step, ...]  # in this order; a failure ends the probe
    then: tuple[Step, ...] = ()  # each judged on its own, after `first`
    timeout: float = 60.0
    path: tuple[str, ...] = ()  # sys.path, where it is not the interpreter's own
    fork: bool = sys.platform == "linux"
    names: dict[str, tuple[str, ...]] = field(default_factory=dict)  # to take from a module


class Prober:
    def __init__(self, target: Target, scope: Scope, plan: ProbePlan, early: ImportProbe | None = None) -> None:
        """`early` is a probe that has begun the plan's first imports. The first run goes on with it."""
        self._early = early
        self.target, self.plan = target, plan
        self.reader = FailureReader(scope, plan.timeout)

    def run(self, experiment: Experiment | None = None) -> list[StepRecord]:
        experiment = experiment or Experiment()
        first = list(self.plan.first)
        if experiment.first:
            first = distinct([importing(experiment.first), *first])
        records: dict[Step, StepRecord] = {}
        pending = list(self.plan.then)
        while first or pending:
            latest = self._run_once(first, pending, experiment)
            records |= latest
            passed = _count_passed(first, latest)
            if passed < len(first):
                failed = latest.get(first[passed])
                if not (failed and self.reader.needs_network(failed)):
                    break
                first.remove(failed.step)  # it is not broken, so the rest can be tried without it
                continue
            # Without fork, or when the whole probe was ended, carry on in a new process.
            if not pending or (self.plan.fork and pending[-1] in latest):
                break
            pending = pending[max(_count_passed(pending, latest), 1) :]
            if not pending:
                break
        return list(records.values())

    def _run_once(self, first: list[Step], then: list[Step], experiment: Experiment) -> dict[Step, StepRecord]:
        steps = [*first, *then]
        plan = self.plan
        request = import_probe.request_for(
            list(map(label, first)), plan.names, plan.timeout, plan.path, experiment.without
        )
        later: LaterSteps = {
            "steps": list(map(label, then)),
            "checks": {label(step): step.name for step in then if step.kind == "check"},
            "fork": plan.fork,
        }
        early, self._early = self._early, None
        assert early is None or (early.request == request and not experiment.variables)
        with (
            nullcontext(early)
            if early
            else import_probe.started(with_variables(self.target, experiment), request) as probe
        ):
            result = probe.finish(later)
        records = {record.step: record for record in read_steps(result, steps)}
        # The earliest step takes the blame for a probe that did not start.
        return records or {steps[0]: StepRecord(steps[0], as_text(result.output), status=result.status)}


def with_variables(target: Target, experiment: Experiment) -> Target:
    variables = {**target.environ, **experiment.variables}
    return replace(target, environ={name: value for name, value in variables.items() if value is not None})


def _count_passed(steps: list[Step], records: dict[Step, StepRecord]) -> int:
    """Return how many of the steps passed before one did not."""
    for count, step in enumerate(steps):
        if step not in records or not records[step].passed:
            return count
    return len(steps)
