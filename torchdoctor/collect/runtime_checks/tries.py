"""The checks that `--try` adds. Each runs in a process of its own, from probes/scripts/tries."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Callable, NamedTuple

from torchdoctor.collect.importing.import_failures import FailureReader
from torchdoctor.collect.importing.import_probe import GRACE
from torchdoctor.collect.importing.imports import with_variables
from torchdoctor.collect.importing.step_records import StepRecord, as_text, label, read_steps
from torchdoctor.collect.packages.scope import Scope
from torchdoctor.collect.system.resource_limits import examine_resource_limits
from torchdoctor.collect.target import Target
from torchdoctor.knowledge.tools import FAILED_BUILDS
from torchdoctor.logs.clean import clean, shorten
from torchdoctor.model import tries
from torchdoctor.model.failure import Failure, UnknownError
from torchdoctor.model.request import Request
from torchdoctor.model.snapshot import Experiment, Unchecked
from torchdoctor.model.steps import DEVICE, Step, importing
from torchdoctor.probes import runner
from torchdoctor.probes.scripts.protocol import JobRequest, TryRequest

_IMPORT_EVENTS = ("begin", "opening", "opened", "refused", "end")
_COMPILER_ERROR = re.compile(r"\b(?:error|fatal)(?: [A-Z]{1,3}\d{4})? ?: |\bld: (?!warning)")


class Try(NamedTuple):
    step: Step
    patience: int = 1  # its time limit, in multiples of --timeout
    applies: Callable[[Scope], bool] = lambda scope: True


def _is_for_gpus(scope: Scope) -> bool:
    return scope.torch_build.backend in ("cuda", "rocm", "xpu")


TRIES = (
    Try(tries.GPU_LIBRARIES, applies=_is_for_gpus),
    Try(tries.DATALOADER),
    Try(tries.DISTRIBUTED),
    Try(tries.EXTENSION, patience=3),
    Try(tries.COMPILE, patience=3),
)


@dataclass(frozen=True)
class Tried:
    record: StepRecord
    failures: list[Failure]
    events: list[dict[str, Any]]

    def events_of(self, kind: str) -> list[dict[str, Any]]:
        return [event for event in self.events if event["event"] == kind]

    @property
    def was_made(self) -> bool:
        return all(event["part"] for event in self.events_of("left out"))

    @property
    def unchecked(self) -> Iterator[Unchecked]:
        for event in self.events_of("left out"):
            yield Unchecked(f"{self.record.step} {event['part']}".strip(), event["why"])


class Trier:
    def __init__(self, request: Request, target: Target, scope: Scope) -> None:
        self._request, self._target, self._scope = request, target, scope
        suitable = [entry for entry in TRIES if entry.applies(scope)]
        named = [entry for entry in TRIES if entry.step.name in request.tries]
        self.wanted = [entry for entry in suitable if entry in named or tries.ALL in request.tries]
        self.unsuitable = [entry.step for entry in named if entry not in suitable]
        self.untried = tuple(sorted(entry.step.name for entry in suitable if entry not in self.wanted))

    def run_all(
        self, entries: list[Try], imports: list[StepRecord], experiment: Experiment | None = None
    ) -> list[Tried]:
        """Run the checks. `imports` are the import probe's records, which say whether torch and its GPU work at all."""
        passed = [record.step for record in imports if record.passed]
        has_torch = importing("torch") in passed or any(step.kind == "check" for step in passed)
        if not has_torch:
            return []
        return [self.run(entry, has_gpu=DEVICE in passed, experiment=experiment) for entry in entries]

    def run(
        self, entry: Try, *, has_gpu: bool, experiment: Experiment | None = None, job: JobRequest | None = None
    ) -> Tried:
        experiment = experiment or Experiment()
        step, target = entry.step, with_variables(self._target, experiment)
        timeout = self._request.timeout * entry.patience
        request: TryRequest = {
            "name": step.name,
            "step": label(step),
            "is_named": step.name in self._request.tries,
            "has_gpu": has_gpu,
            "replaced": {name: target.environ[name] for name in runner.PRIVATE if name in target.environ},
            "folder": f"try-{os.urandom(4).hex()}",
            "stale_locks": list(examine_resource_limits(target.environ).stale_locks) if step == tries.EXTENSION else [],
            "first": experiment.first,
            "without": experiment.without,
            "timeout": timeout,
            "job": job,
        }
        result = target.run("tries", request, timeout + GRACE)
        steps = replace(result, records=[event for event in result.records if event["event"] in _IMPORT_EVENTS])
        not_started = StepRecord(step, as_text(result.output), status=result.status)
        record = _without_folder(next(read_steps(steps, [step]), not_started), request["folder"])
        failures = FailureReader(self._scope, timeout).failures([record])
        return Tried(record, [_in_compilers_words(failure, record) for failure in failures], result.records)


def _in_compilers_words(failure: Failure, record: StepRecord) -> Failure:
    """Replace torch's message for a failed build, which starts with the command, by the compiler's first error."""
    heading = next((words for words in FAILED_BUILDS if words in failure.words), "")
    if not heading or not isinstance(failure, UnknownError):
        return failure
    output = (record.error or "").rpartition(heading)[2].splitlines()
    first_error = next(filter(_COMPILER_ERROR.search, output), "")
    return replace(failure, words=f"{heading}: {shorten(clean(first_error), 300)}") if first_error else failure


def _without_folder(record: StepRecord, folder: str) -> StepRecord:
    """Remove the check's own folder from the paths, so that a report names the user's cache."""

    def cut(text: str) -> str:
        return text.replace(f"{os.sep}{folder}", "")

    loads = {cut(path): error and cut(error) for path, error in record.loads.items()}
    return replace(record, output=cut(record.output), error=record.error and cut(record.error), loads=loads)
