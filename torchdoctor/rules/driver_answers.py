"""What NVIDIA's driver answered, as Failures with the same meanings as its messages."""

from __future__ import annotations

from torchdoctor.model import steps
from torchdoctor.model.failure import Reported
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules.meaning import MEANINGS, Meaning


def as_failures(snapshot: Snapshot) -> list[Reported]:
    driver = snapshot.hardware.driver
    if snapshot.torch_build.backend != "cuda" or driver.cuda_status == 0:
        return []
    by_cuinit = [meaning for meaning in MEANINGS.values() if driver.cuda_status in meaning.cuinit_statuses]
    by_nvml = [meaning for meaning in MEANINGS.values() if driver.nvml_status in meaning.nvml_statuses]
    return [
        *(_answer(meaning, f"cuInit fails with error {driver.cuda_status}") for meaning in by_cuinit),
        *(_answer(meaning, f"NVML fails with error {driver.nvml_status}") for meaning in by_nvml),
    ]


def _answer(meaning: Meaning, words: str) -> Reported:
    return Reported(meaning=meaning.id, words=words, source="probe", step=steps.DRIVER)
