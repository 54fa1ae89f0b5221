"""Run the import probe, and turn its records into Attempts and Failures."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from torchdoctor.examine.scope import Scope
from torchdoctor.examine.target import Target
from torchdoctor.knowledge import libraries
from torchdoctor.knowledge.messages import is_about_devices, messages
from torchdoctor.messages import parse
from torchdoctor.messages.clean import clean
from torchdoctor.model import failure as kinds
from torchdoctor.model import paths
from torchdoctor.model.failure import Failure
from torchdoctor.model.snapshot import COMPUTE_STEP, DEVICE_STEP, OPENMP_STEP, Attempt, Experiment, Unchecked
from torchdoctor.probes import runner
from torchdoctor.probes.children import describe_status
from torchdoctor.probes.scripts.network import REFUSAL

CHECKS = {COMPUTE_STEP: "compute", OPENMP_STEP: "openmp", DEVICE_STEP: "devices"}

_GRACE = 5.0  # for the probe to report its own hang, with a stack, before we end it


@dataclass(frozen=True)
class ProbePlan:
    first: tuple[str, ...]  # imported in this order; a failure ends the probe
    then: tuple[str, ...] = ()  # each judged on its own, after `first`
    timeout: float = 60.0
    path: tuple[str, ...] = ()  # sys.path, where it is not the interpreter's own
    fork: bool = sys.platform == "linux"


@dataclass
class StepRecord:
    """What the probe recorded of one import or computation."""

    name: str
    output: str = ""
    error: str | None = None  # None until it ends
    status: int | None = None  # of a process that ended first; None for a hang
    loaded: list[str] = field(default_factory=list)
    imported: list[str] = field(default_factory=list)  # the top-level modules in sys.modules when it ended
    loads: dict[str, str | None] = field(default_factory=dict)  # each binary's error: "" for none, None for no answer
    was_refused: bool = False  # it asked for the network

    @property
    def attempt(self) -> Attempt:
        if self.error is not None:
            return Attempt(self.name, "failed" if self.error else "passed")
        return Attempt(self.name, "hung" if self.status is None or "Timeout (" in self.output else "crashed")


class Prober:
    def __init__(self, target: Target, scope: Scope, plan: ProbePlan) -> None:
        self.target, self.scope, self.plan = target, scope, plan

    def run(self, experiment: Experiment | None = None) -> list[StepRecord]:
        experiment = experiment or Experiment()
        first = list(dict.fromkeys([*filter(None, [experiment.first]), *self.plan.first]))
        steps: dict[str, StepRecord] = {}
        pending = list(self.plan.then)
        while first or pending:
            latest = self._run_once(first, pending, experiment)
            steps |= latest
            passed = _count_passed(first, latest)
            if passed < len(first):
                failed = latest.get(first[passed])
                if not (failed and self.needs_network(failed)):
                    break
                first.remove(failed.name)
                continue
            # Without fork, or when the whole probe was ended, carry on in a new process.
            if not pending or (self.plan.fork and pending[-1] in latest):
                break
            pending = pending[max(_count_passed(pending, latest), 1) :]
            if not pending:
                break
        return list(steps.values())

    def _run_once(self, first: list[str], then: list[str], experiment: Experiment) -> dict[str, StepRecord]:
        request = {
            "first": first,
            "then": then,
            "checks": CHECKS,
            "path": list(self.plan.path),
            "without": experiment.without,
            "fork": self.plan.fork,
            "timeout": self.plan.timeout,
        }
        environ = {
            name: value for name, value in {**self.target.environ, **experiment.variables}.items() if value is not None
        }
        result = replace(self.target, environ=environ).run("imports", request, self.plan.timeout + _GRACE)
        steps = {step.name: step for step in _steps(result)}
        if steps:
            return steps
        earliest = [*first, *then][0]  # it takes the blame for a probe that did not start
        return {earliest: StepRecord(earliest, _text(result.output), status=result.status)}

    def failures(self, steps: list[StepRecord]) -> list[Failure]:
        judged = [step for step in steps if not self.needs_network(step)]
        return parse.merge(replace(failure, module=step.name) for step in judged for failure in self._failures(step))

    def unchecked(self, steps: list[StepRecord]) -> Iterator[Unchecked]:
        why = "it asked for the network, which a check does not use"
        for step in filter(self.needs_network, steps):
            if step.name in CHECKS:
                yield Unchecked(step.name, why)
            else:
                yield Unchecked(f"importing {step.name}", f'{why}; `python -c "import {step.name}"` will tell')

    def needs_network(self, step: StepRecord) -> bool:
        """It was refused the network and then failed, in a way that the refusal could explain."""
        if not step.was_refused or step.error == "":
            return False
        if REFUSAL in (step.error or ""):
            return True
        return not any(map(_is_unrelated_to_network, self._failures(step)))

    def _failures(self, step: StepRecord) -> list[Failure]:
        owner = self.scope.site.owner
        outcome = step.attempt.outcome
        raised = parse.parse(clean(step.error or ""), "probe", owner).failures
        printed = [
            replace(failure, swallowed=outcome == "passed")
            for failure in parse.parse(clean(step.output), "probe", owner).failures
            if _counts_when_printed(failure, step)
        ]
        hidden = list(self._failed_loads(step, raised))
        if outcome == "failed" and not raised:
            last_line = clean(step.error or "").rpartition("\n")[2][:300]
            raised = [parse.unrecognised(kinds.EXCEPTION, "", last_line, clean(step.error or ""), owner)]
        elif outcome in ("crashed", "hung"):
            raised = [self._ending(step)]
        by_step = self.scope.site.providing("torch" if step.name in CHECKS else step.name)
        default = by_step.name if by_step else ""
        return [
            failure if failure.package or failure.frames else replace(failure, package=default)
            for failure in (*hidden, *raised, *printed)
        ]

    def _ending(self, step: StepRecord) -> Failure:
        owner = self.scope.site.owner
        if step.attempt.outcome == "hung":
            kind, subject, words = kinds.HANG, "", f"no answer after {self.plan.timeout:g} seconds"
        else:
            subject = describe_status(step.status or 0) or f"exit status {step.status}"
            said = [line for line in clean(step.output).partition("Fatal Python error")[0].splitlines() if line.strip()]
            kind, words = (
                kinds.CRASH,
                f"the process ended with {subject}" + "".join(f", after: {line[:200]}" for line in said[-1:]),
            )
        failure = parse.unrecognised(kind, subject, words, clean(step.output), owner)
        opened = next((path for path, error in step.loads.items() if error is None), "")
        return replace(failure, opened=opened, package=owner(opened) or failure.package)

    def _failed_loads(self, step: StepRecord, raised: list[Failure]) -> Iterator[Failure]:
        """The loader's own words, for each binary whose failure matters."""
        owner = self.scope.site.owner
        succeeded = [path for path, error in step.loads.items() if error == ""]
        for path, error in step.loads.items():
            if not error or variant_group(path) in map(variant_group, succeeded):
                continue
            package = owner(path)
            failures = parse.parse(clean(error), "probe", owner).failures or [
                Failure(kinds.INIT_FAILED, needer=path, words=clean(error)[:300], source="probe")
            ]
            failure = replace(failures[0], opened=path, package=failures[0].package or package)
            reported = [each for each in raised if (each.kind, each.subject) == (failure.kind, failure.subject)]
            if reported or error in (step.error or ""):
                known = reported[0] if reported else failure
                yield replace(failure, frames=known.frames, stack=known.stack, package=failure.package or known.package)
            elif self._is_extension_file(path):
                is_spare_part = libraries.is_optional(failure.subject) and package in map(owner, succeeded)
                if not is_spare_part:
                    yield replace(failure, swallowed=step.error == "")

    def _is_extension_file(self, path: str) -> bool:
        binary = self.scope.files.binary(path)
        owner = self.scope.site.get(self.scope.site.owner(path))
        if owner is None or owner is self.scope.torch or not os.path.exists(path):
            return False
        return (
            any(map(libraries.is_torch, binary.needed))
            if binary and not binary.truncated
            else owner in self.scope.subjects
        )


def _counts_when_printed(failure: Failure, step: StepRecord) -> bool:
    """A printed traceback was handled by its package, and warnings about the GPU say less than our own look at it."""
    message = messages().get(failure.kind)
    if not message:
        return failure.kind in kinds.LOADER_KINDS and step.attempt.outcome == "crashed"
    return step.error != "" or not is_about_devices(message.code)


def _is_unrelated_to_network(failure: Failure) -> bool:
    """A package that gives up on a download raises an error of its own, exits, or retries without end."""
    if failure.opened:
        return True
    if failure.kind == kinds.CRASH:
        return not failure.subject.startswith("exit status")
    return failure.kind not in (kinds.EXCEPTION, kinds.HANG)


def _count_passed(names: list[str], steps: dict[str, StepRecord]) -> int:
    """How many of `names` passed before one did not."""
    for count, name in enumerate(names):
        if name not in steps or steps[name].error != "":
            return count
    return len(names)


def variant_group(path: str) -> str:
    """Equal for files of which a package needs only one, such as a library for each FFmpeg or each torch."""
    return paths.short(path).translate(str.maketrans("", "", "0123456789"))


def _steps(result: runner.Result) -> Iterator[StepRecord]:
    step = None
    for record in [*result.records, {"event": "exit", "status": result.status}]:
        event = record["event"]
        if event == "begin":
            step = StepRecord(record["step"], _text(result.sections.get(record["step"], b"")))
        elif step and event in ("opening", "opened"):
            step.loads[record["path"]] = record.get("error")
        elif step and event == "refused":
            step.was_refused = True
        elif step:
            step.error, step.status = record.get("error"), record.get("status")
            step.loaded, step.imported = record.get("loaded", []), record.get("imported", [])
            yield step
            step = None


def _text(output: bytes) -> str:
    return output.decode("utf-8", "replace")
