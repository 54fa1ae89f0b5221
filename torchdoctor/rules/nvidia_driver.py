"""What NVIDIA's driver answered, as Failures, and how that driver is installed on each kind of host."""

from __future__ import annotations

from torchdoctor.model import steps
from torchdoctor.model.changes import Advice
from torchdoctor.model.failure import Reported
from torchdoctor.model.snapshot import Snapshot

_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
CUINIT_MESSAGES = {
    2: "cuda.cannot-reserve",
    46: "cuda.device-busy",
    304: "cuda.system-call-refused",
    500: "nvidia.driver-part-missing",
    802: "nvidia.fabric-not-ready",
    803: "nvidia.libcuda-mismatch",
    804: "nvidia.no-forward-compatibility",
    999: "cuda.unknown-error",
}
NVML_MESSAGES = {
    4: "nvidia.permission-denied",
    15: "nvidia.gpu-lost",
    16: "nvidia.gpu-lost",
    17: "nvidia.nvml-unknown-error",
    18: "nvidia.nvml-mismatch",
    999: "nvidia.nvml-unknown-error",
}


def as_failures(snapshot: Snapshot) -> list[Reported]:
    driver = snapshot.hardware.driver
    if snapshot.torch_build.backend != "cuda" or driver.cuda_status == 0 or snapshot.kernel_ran:
        return []
    by_cuinit = [message_id for status, message_id in CUINIT_MESSAGES.items() if status == driver.cuda_status]
    by_nvml = [message_id for status, message_id in NVML_MESSAGES.items() if status == driver.nvml_status]
    if not by_cuinit and not by_nvml:
        by_cuinit = _general_messages(snapshot)
    return [
        *(_answer(message_id, f"cuInit fails with error {driver.cuda_status}") for message_id in by_cuinit),
        *(_answer(message_id, f"NVML fails with error {driver.nvml_status}") for message_id in by_nvml),
    ]


def _general_messages(snapshot: Snapshot) -> list[str]:
    """Return the message ids for a failure of cuInit about which no status says more."""
    status = snapshot.hardware.driver.cuda_status
    if status is None:
        return []
    if status != _NO_DEVICE:
        return ["cuda.init-failed"]
    has_gpu = bool(snapshot.hardware.of("nvidia")) or snapshot.host.jetson
    return ["cuda.no-device"] if has_gpu else []


def _answer(message_id: str, words: str) -> Reported:
    return Reported(message_id=message_id, words=words, source="probe", step=steps.DRIVER)


def driver_advice(snapshot: Snapshot, action: str) -> Advice:
    host = snapshot.host
    if host.wsl:
        return Advice(
            f"{action} on Windows, then run `wsl --shutdown`. A Linux driver inside WSL2 hides the one that works."
        )
    if host.jetson:
        return Advice(
            "A Jetson's driver is part of JetPack: use NVIDIA's torch wheel for your JetPack, or update JetPack."
        )
    if host.container:
        return Advice(
            f"{action} on the host, and start the container with `--gpus all`. A driver inside the image does nothing."
        )
    return Advice(f"{action} and reboot.", ("sudo", "ubuntu-drivers", "install") if "ubuntu" in host.distros else ())
