"""What the import probe recorded, step by step."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from torchdoctor.model.snapshot import COMPUTE_STEP, DEVICE_STEP, OPENMP_STEP, Attempt
from torchdoctor.probes import runner

CHECKS = {COMPUTE_STEP: "compute", OPENMP_STEP: "openmp", DEVICE_STEP: "devices"}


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


def read_steps(result: runner.Result) -> Iterator[StepRecord]:
    step = None
    for record in [*result.records, {"event": "exit", "status": result.status}]:
        event = record["event"]
        if event == "begin":
            step = StepRecord(record["step"], as_text(result.sections.get(record["step"], b"")))
        elif step and event in ("opening", "opened"):
            step.loads[record["path"]] = record.get("error")
        elif step and event == "refused":
            step.was_refused = True
        elif step:
            step.error, step.status = record.get("error"), record.get("status")
            step.loaded, step.imported = record.get("loaded", []), record.get("imported", [])
            yield step
            step = None


def as_text(output: bytes) -> str:
    return output.decode("utf-8", "replace")
