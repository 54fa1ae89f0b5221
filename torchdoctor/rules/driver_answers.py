"""What NVIDIA's driver answered, as Failures with the same meanings as its messages."""

from __future__ import annotations

from torchdoctor.model import steps
from torchdoctor.model.failure import Reported
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules.meaning import MEANINGS


def as_failures(snapshot: Snapshot) -> list[Reported]:
    driver = snapshot.hardware.driver
    if snapshot.torch_build.backend != "cuda" or driver.cuda_status == 0:
        return []
    failures = []
    for meaning in MEANINGS.values():
        if driver.cuda_status in meaning.cuinit_statuses:
            words = f"cuInit fails with error {driver.cuda_status}"
        elif driver.nvml_status in meaning.nvml_statuses:
            words = f"NVML fails with error {driver.nvml_status}"
        else:
            continue
        failures.append(Reported(meaning=meaning.id, words=words, source="probe", step=steps.DRIVER))
    return sorted(failures, key=lambda failure: not failure.words.startswith("cuInit"))
