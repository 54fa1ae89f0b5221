"""Run the import probe, as often as it takes to try every step of a plan."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace

from torchdoctor.collect.import_failures import FailureReader
from torchdoctor.collect.scope import Scope
from torchdoctor.collect.step_records import CHECKS, StepRecord, as_text, read_steps
from torchdoctor.collect.target import Target
from torchdoctor.model.snapshot import Experiment
from torchdoctor.probes.scripts.protocol import ImportRequest

_GRACE = 5.0  # for the probe to report its own hang, with a stack, before we end it


@dataclass(frozen=True)
class ProbePlan:
    first: tuple[str, ...]  # imported in this order; a failure ends the probe
    then: tuple[str, ...] = ()  # each judged on its own, after `first`
    timeout: float = 60.0
    path: tuple[str, ...] = ()  # sys.path, where it is not the interpreter's own
    fork: bool = sys.platform == "linux"


class Prober:
    def __init__(self, target: Target, scope: Scope, plan: ProbePlan) -> None:
        self.target, self.plan = target, plan
        self.reader = FailureReader(scope, plan.timeout)

    def run(self, experiment: Experiment | None = None) -> list[StepRecord]:
        experiment = experiment or Experiment()
        first = list(self.plan.first)
        if experiment.first:
            first = list(dict.fromkeys([experiment.first, *first]))
        steps: dict[str, StepRecord] = {}
        pending = list(self.plan.then)
        while first or pending:
            latest = self._run_once(first, pending, experiment)
            steps |= latest
            passed = _count_passed(first, latest)
            if passed < len(first):
                failed = latest.get(first[passed])
                if not (failed and self.reader.needs_network(failed)):
                    break
                first.remove(failed.name)  # it is not broken, so the rest can be tried without it
                continue
            # Without fork, or when the whole probe was ended, carry on in a new process.
            if not pending or (self.plan.fork and pending[-1] in latest):
                break
            pending = pending[max(_count_passed(pending, latest), 1) :]
            if not pending:
                break
        return list(steps.values())

    def _run_once(self, first: list[str], then: list[str], experiment: Experiment) -> dict[str, StepRecord]:
        request: ImportRequest = {
            "first": first,
            "then": then,
            "checks": CHECKS,
            "path": list(self.plan.path),
            "without": experiment.without,
            "fork": self.plan.fork,
            "timeout": self.plan.timeout,
        }
        variables = {**self.target.environ, **experiment.variables}
        environ = {name: value for name, value in variables.items() if value is not None}
        result = replace(self.target, environ=environ).run("imports", request, self.plan.timeout + _GRACE)
        steps = {step.name: step for step in read_steps(result)}
        if steps:
            return steps
        earliest = [*first, *then][0]  # it takes the blame for a probe that did not start
        return {earliest: StepRecord(earliest, as_text(result.output), status=result.status)}


def _count_passed(names: list[str], steps: dict[str, StepRecord]) -> int:
    """How many of `names` passed before one did not."""
    for count, name in enumerate(names):
        if name not in steps or not steps[name].passed:
            return count
    return len(names)
