"""The driver works, and this process may not have the GPU."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import visibility
from torchdoctor.model import steps
from torchdoctor.model.changes import Advice, Fix, SetVariable
from torchdoctor.model.failure import Reported
from torchdoctor.model.machine import DeviceNode, Gpu
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.causes.gpu.driver_missing import KERNEL_DRIVERS
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.gpus import gpus_for_torch, is_contained, met_by_program, some_gpus_fail, was_kernel_tried
from torchdoctor.rules.phrases import listed, quote
from torchdoctor.rules.queries import reported

GPU_PERMISSION = Cause(
    "gpu-permission",
    Tier.GPU_ACCESS,
    """This user may not open the GPU's device files. With ROCm that shows as "No CUDA GPUs are available".""",
    about_devices=True,
)
GPU_HIDDEN = Cause(
    "gpu-hidden",
    Tier.GPU_ACCESS,
    "The GPU works but is hidden: a visibility variable names none, or a job or a container was given none.",
    about_devices=True,
)
DEVICE_BUSY = Cause(
    "device-busy",
    Tier.GPU_ACCESS,
    "Another process holds a device that admits only one: a TPU, or a GPU in an exclusive compute mode.",
    about_devices=True,
)

CONTAINER_OPTIONS = {"cuda": "--gpus all", "rocm": "--device=/dev/kfd --device=/dev/dri", "xpu": "--device=/dev/dri"}
_NODES = {"cuda": ("/dev/nvidiactl",), "rocm": ("/dev/kfd", "/dev/dri/"), "xpu": ("/dev/dri/",)}
_NO_GPU_IN_JOB = "NoDevFiles"  # Slurm's value for the variable
_HIDES_ON_PURPOSE = ("", "-1", _NO_GPU_IN_JOB)
_ASK_SCHEDULER = "Ask the scheduler for a GPU, as with Slurm's `--gpus=1`."


def is_withheld(snapshot: Snapshot, backend: str) -> bool:
    """Return whether a container was started without the GPU.

    A container sees the host's PCI devices even when it was given none of them.
    """
    hardware = snapshot.hardware
    has_node = any(node.path.startswith((_NODES[backend][0], "/dev/dxg")) for node in hardware.nodes)
    was_given = has_node or hardware.driver.nvml_status == 0
    return is_contained(snapshot) and snapshot.collected.drivers and not was_given


def absent_device_file(snapshot: Snapshot) -> str:
    """Return one that torch needs for a listed AMD or Intel GPU whose kernel driver is loaded."""
    hardware, backend = snapshot.hardware, snapshot.torch_build.backend
    has_driver = not set(KERNEL_DRIVERS.get(backend, ())).isdisjoint(hardware.kernel_modules)
    if not has_driver or not gpus_for_torch(snapshot) or snapshot.host.wsl or was_kernel_tried(snapshot):
        return ""
    absent = [prefix for prefix in _NODES[backend] if not any(node.path.startswith(prefix) for node in hardware.nodes)]
    return absent[0].rstrip("/") if absent else ""


NVIDIA_DENIED = "nvidia.permission-denied"

KFD_DENIED = "rocm.permission-denied"


@GPU_PERMISSION.rule
def device_file_is_closed(snapshot: Snapshot) -> Iterator[Diagnosis]:
    if not gpus_for_torch(snapshot) or snapshot.kernel_ran:
        return
    for prefix in _NODES[snapshot.torch_build.backend]:
        nodes = [node for node in snapshot.hardware.nodes if node.path.startswith(prefix)]
        if nodes and not any(node.accessible for node in nodes):
            yield Diagnosis(
                f"this user may not open {nodes[0].path}, so torch cannot use the GPU",
                explains=reported(snapshot, NVIDIA_DENIED, KFD_DENIED),
                culprits=[blame.file(nodes[0].path)],
                evidence=[f"{nodes[0].path} belongs to the group {nodes[0].group}"],
                fixes=[[_gain_access(snapshot, nodes[0])]],
                notes=["chmod is undone at the next boot."],
            )
            return


def _gain_access(snapshot: Snapshot, node: DeviceNode) -> Advice:
    if snapshot.host.container:
        return Advice(f"Start the container with `--group-add {node.group}`.")
    if node.group in ("", "root"):
        return Advice(f"Ask for a udev rule that gives {node.path} to the group render.")
    return Advice("Join its group, then log in again.", ("sudo", "usermod", "-aG", node.group, "$USER"))


NO_CUDA_DEVICE = "cuda.no-device"

NO_ROCM_DEVICE = "rocm.no-device"


@GPU_HIDDEN.rule
def gpus_are_hidden(snapshot: Snapshot) -> Iterator[Diagnosis]:
    gpus, driver = gpus_for_torch(snapshot), snapshot.hardware.driver
    if not gpus or not snapshot.collected.drivers or snapshot.kernel_ran:
        return
    failures = reported(snapshot, NO_CUDA_DEVICE, NO_ROCM_DEVICE)
    is_drivers_answer = any(failure.step == steps.DRIVER for failure in failures)
    if variable := visibility.hiding_variable(snapshot, snapshot.torch_build.backend):
        yield _hidden_by_variable(snapshot, gpus, variable, failures)
    elif absent := _absent_from_container(snapshot):
        yield _not_given(snapshot, gpus, absent, failures)
    elif is_drivers_answer and (driver.kernel_version or driver.nvml_status == 0):
        yield _none_for_process(snapshot, gpus, failures)


def _hidden_by_variable(snapshot: Snapshot, gpus: list[Gpu], variable: str, failures: list[Reported]) -> Diagnosis:
    value = snapshot.variables[variable]
    is_on_purpose = value.strip() in _HIDES_ON_PURPOSE and not met_by_program(failures)
    words = value.split(",")
    fix: Fix = [SetVariable(variable, None)]
    if value == _NO_GPU_IN_JOB:  # without it, the job would take the GPUs of others
        reason, fix = "Slurm gave this job no GPU", [Advice(_ASK_SCHEDULER)]
    elif snapshot.torch_build.backend == "cuda" and len(set(words)) < len(words):
        reason = "CUDA shows no GPU if one is named twice"
    elif variable != "ROCR_VISIBLE_DEVICES" and snapshot.torch_build.backend == "rocm" and _is_filtered(snapshot):
        reason = "it counts from 0 among those that ROCR_VISIBLE_DEVICES leaves"
    else:
        reason = f"the machine has {len(gpus)}, counted from 0"
    return Diagnosis(
        f"{variable} hides every GPU",
        explains=failures,
        culprits=[blame.variable(variable)],
        evidence=[f"{variable} is {value!r}, and {reason}", quote(*failures)],
        fixes=[fix],
        severity="warning" if is_on_purpose else "error",
    )


def _is_filtered(snapshot: Snapshot) -> bool:
    return bool(snapshot.variables.get("ROCR_VISIBLE_DEVICES"))


def _absent_from_container(snapshot: Snapshot) -> str:
    backend, driver = snapshot.torch_build.backend, snapshot.hardware.driver
    if backend == "cuda" and is_contained(snapshot) and driver.kernel_version and not driver.library:
        return "libcuda"
    return _NODES[backend][0] if is_withheld(snapshot, backend) else ""


def _not_given(snapshot: Snapshot, gpus: list[Gpu], absent: str, failures: list[Reported]) -> Diagnosis:
    backend = snapshot.torch_build.backend
    advice = f"Start the container with `{CONTAINER_OPTIONS[backend]}`"
    if backend == "cuda":
        advice += ", and with `compute` in NVIDIA_DRIVER_CAPABILITIES."
    notes = [
        "A driver installed inside the image does nothing.",
        "`docker build` has no GPU: there, state the one that the image is for with --gpu.",
    ]
    if not snapshot.host.container:
        notes.append("If this is no container or sandbox, install the driver's libraries: only its module is here.")
    return Diagnosis(
        f"the host has {listed(gpus)}, but this container was not given it",
        explains=failures,
        culprits=[blame.system("container")],
        evidence=[f"the container has no {absent}", quote(*failures)],
        fixes=[[Advice(advice)]],
        notes=notes,
        severity="error" if met_by_program(failures) else "warning",
    )


def _none_for_process(snapshot: Snapshot, gpus: list[Gpu], failures: list[Reported]) -> Diagnosis:
    advice = f"{_ASK_SCHEDULER} If `nvidia-smi` shows MIG mode, create an instance."
    if snapshot.variables.get("CUDA_VISIBLE_DEVICES", "").startswith("MIG-"):
        advice = "Set CUDA_VISIBLE_DEVICES to a MIG instance that `nvidia-smi -L` lists. A reboot removes instances."
    return Diagnosis(
        f"the machine has {listed(gpus)}, but the driver gives this process no GPU",
        explains=failures,
        culprits=[blame.NVIDIA_DRIVER],
        evidence=[quote(*failures)],
        fixes=[[Advice(advice)]],
        notes=["Reinstalling CUDA or torch does not help."],
        severity="error" if met_by_program(failures) else "warning",
    )


GPU_BUSY = "cuda.device-busy"


@DEVICE_BUSY.rule
def every_gpu_is_held(snapshot: Snapshot) -> Iterator[Diagnosis]:
    gpus = gpus_for_torch(snapshot)
    # A kernel still runs where the holder is an MPS server, which lets other processes in.
    if gpus and all(gpu.exclusive and gpu.holders for gpu in gpus) and not snapshot.kernel_ran:
        yield held_by([pid for gpu in gpus for pid in gpu.holders], reported(snapshot, GPU_BUSY))


@DEVICE_BUSY.rule
def one_gpu_is_held(snapshot: Snapshot) -> Iterator[Diagnosis]:
    if diagnosis := some_gpus_fail(snapshot, reported(snapshot, GPU_BUSY), "another process holds"):
        yield diagnosis


def held_by(holders: list[int], failures: list[Reported]) -> Diagnosis:
    return Diagnosis(
        f"process {listed(holders)} holds the device, which admits only one",
        explains=failures,
        culprits=[blame.system("device")],
        evidence=[quote(*failures)],
        fixes=[[Advice("See what it is, and let it finish or stop it.", ("ps", "-fp", str(holders[0])))]],
        severity="error" if failures else "warning",
    )


DEVICE_FILE_BUSY = "tpu.device-file-busy"


@DEVICE_BUSY.rule
def tpu_is_held(snapshot: Snapshot) -> Iterator[Diagnosis]:
    nodes = [node for node in snapshot.hardware.nodes if node.path.startswith(("/dev/accel", "/dev/vfio"))]
    holders = [pid for node in nodes for pid in node.holders]
    if holders and snapshot.hardware.of("google") and snapshot.package("torch_xla"):
        yield held_by(holders, reported(snapshot, DEVICE_FILE_BUSY, "tpu.in-use"))
