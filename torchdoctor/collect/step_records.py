"""What the import probe recorded, step by step."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import cast

from torchdoctor.model.snapshot import COMPUTE_STEP, DEVICE_STEP, OPENMP_STEP, Attempt
from torchdoctor.probes import runner
from torchdoctor.probes.scripts.protocol import ImportEvent

CHECKS = {COMPUTE_STEP: "compute", OPENMP_STEP: "openmp", DEVICE_STEP: "devices"}


@dataclass
class StepRecord:
    """What the probe recorded of one import or computation."""

    name: str
    output: str = ""
    error: str | None = None  # its traceback: "" if it passed, None if it did not end
    status: int | None = None  # of a process that ended before the step did; None for a hang
    loaded: list[str] = field(default_factory=list)  # the shared libraries in the process when it ended
    imported: list[str] = field(default_factory=list)  # the top-level modules in sys.modules when it ended
    # Each binary that this step opened, with the loader's error: "" if it loaded, None if the loader did not return.
    loads: dict[str, str | None] = field(default_factory=dict)
    was_refused: bool = False  # it asked for the network

    @property
    def passed(self) -> bool:
        return self.error == ""

    @property
    def attempt(self) -> Attempt:
        if self.passed:
            return Attempt(self.name, "passed")
        if self.error:
            return Attempt(self.name, "failed")
        if self.status is None or "Timeout (" in self.output:  # faulthandler's words when it ends a hang
            return Attempt(self.name, "hung")
        return Attempt(self.name, "crashed")


def read_steps(result: runner.Result) -> Iterator[StepRecord]:
    events = cast("list[ImportEvent]", [*result.records, {"event": "exit", "status": result.status}])
    step = None
    for event in events:
        if event["event"] == "begin":
            step = StepRecord(event["step"], as_text(result.sections.get(event["step"], b"")))
        elif step is None:
            continue
        elif event["event"] == "opening":
            step.loads[event["path"]] = None
        elif event["event"] == "opened":
            step.loads[event["path"]] = event["error"]
        elif event["event"] == "refused":
            step.was_refused = True
        elif event["event"] == "end":
            step.error, step.loaded, step.imported = event["error"], event["loaded"], event["imported"]
            yield step
            step = None
        else:
            step.status = event["status"]
            yield step
            step = None


def as_text(output: bytes) -> str:
    return output.decode("utf-8", "replace")
