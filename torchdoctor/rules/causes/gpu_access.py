"""The driver works, and this process may not have the GPU."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import devices
from torchdoctor.knowledge.signature import Signature
from torchdoctor.model.changes import Advice, SetVariable
from torchdoctor.model.failure import Reported
from torchdoctor.model.machine import DeviceNode, Gpu
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Fallback, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.meaning import Meaning, reported
from torchdoctor.rules.phrases import listed, quote

GPU_PERMISSION = Cause(
    "gpu-permission",
    Tier.GPU_ACCESS,
    """This user may not open the GPU's device files. With ROCm that shows as "No CUDA GPUs are available".""",
    about_devices=True,
)
GPU_HIDDEN = Cause(
    "gpu-hidden",
    Tier.GPU_ACCESS,
    "The GPU works but is hidden: a visibility variable names none, or a container was given none.",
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
_VISIBILITY = {
    "cuda": ("CUDA_VISIBLE_DEVICES",),
    "rocm": ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"),
    "xpu": ("ZE_AFFINITY_MASK",),
}


def gpus_for_torch(snapshot: Snapshot) -> list[Gpu]:
    """The GPUs of the kind that this torch was built for."""
    return devices.gpus_of(snapshot.hardware, snapshot.torch_build.backend)


def is_withheld(snapshot: Snapshot, backend: str) -> bool:
    """A container sees the host's PCI devices even when it was given none of them."""
    hardware = snapshot.hardware
    has_node = any(node.path.startswith((_NODES[backend][0], "/dev/dxg")) for node in hardware.nodes)
    was_given = has_node or hardware.driver.nvml_status == 0
    return snapshot.host.container and snapshot.collected.drivers and not was_given


NVIDIA_DENIED = Meaning(
    "nvidia.permission-denied",
    [
        Signature(
            "Failed to initialize NVML: Insufficient Permissions", "Failed to initialize NVML: Insufficient Permissions"
        )
    ],
    nvml_statuses=[4],
)
GPU_PERMISSION.fallback(
    Fallback(
        NVIDIA_DENIED,
        "this user may not open the NVIDIA devices",
        fix="Join the group that owns /dev/nvidiactl, and log in again.",
        culprit=blame.file("/dev/nvidiactl"),
    )
)

KFD_DENIED = Meaning(
    "rocm.permission-denied",
    [Signature("/dev/kfd read-write: Permission denied", "Unable to open /dev/kfd read-write: Permission denied")],
)
GPU_PERMISSION.fallback(
    Fallback(
        KFD_DENIED,
        "this user may not open /dev/kfd",
        fix="Join the group that owns /dev/kfd, usually render, and log in again.",
        culprit=blame.file("/dev/kfd"),
        trap="chmod 777 is undone at the next boot, and rocm-smi works without this access.",
    )
)


@GPU_PERMISSION.rule
def device_file_is_closed(snapshot: Snapshot) -> Iterator[Diagnosis]:
    if not gpus_for_torch(snapshot):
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


NO_CUDA_DEVICE = Meaning(
    "cuda.no-device",
    [
        Signature("No CUDA GPUs are available", "RuntimeError: No CUDA GPUs are available"),
        Signature("no CUDA-capable device is detected", "CUDA error: no CUDA-capable device is detected"),
        Signature("Error 101: invalid device ordinal", "cudaGetDeviceCount(). Error 101: invalid device ordinal"),
    ],
)
GPU_HIDDEN.fallback(
    Fallback(
        NO_CUDA_DEVICE,
        "the driver shows this process no GPU",
        fix="Check that CUDA_VISIBLE_DEVICES, also where the program sets it, names a GPU that exists, and that the "
        "job or container was given one. With ROCm, the user must be in the group that owns /dev/kfd.",
        culprit=blame.variable("CUDA_VISIBLE_DEVICES"),
        trap="Reinstalling CUDA or torch does not help.",
        others=["gpu-permission", "driver-missing", "gpu-unused"],
    )
)

NO_ROCM_DEVICE = Meaning(
    "rocm.no-device",
    [
        Signature("No HIP GPUs are available", "RuntimeError: No HIP GPUs are available"),
        Signature("no ROCm-capable device is detected", "HIP error: no ROCm-capable device is detected"),
    ],
)
GPU_HIDDEN.fallback(
    Fallback(
        NO_ROCM_DEVICE,
        "the ROCm runtime shows this process no GPU",
        fix="Check that this user can open /dev/kfd and /dev/dri/renderD*, that a container was given both, and that "
        "HIP_VISIBLE_DEVICES names a GPU that exists. Under WSL2, use AMD's own wheels and its WSL copy of "
        "libhsa-runtime64.",
        culprit=blame.file("/dev/kfd"),
        others=["gpu-permission", "driver-missing", "gpu-unused", "library-shadowed"],
    )
)

NVML_UNKNOWN_ERROR = Meaning(
    "nvidia.nvml-unknown-error",
    [Signature("Failed to initialize NVML: Unknown Error", "Failed to initialize NVML: Unknown Error")],
    nvml_statuses=[17, 999],
)
GPU_HIDDEN.fallback(
    Fallback(
        NVML_UNKNOWN_ERROR,
        "the container has lost access to its GPUs, as happens when systemd reloads on the host",
        fix="Create the container again, also passing each /dev/nvidia* node with --device so that the access lasts.",
        culprit=blame.system("container"),
        trap="The driver is fine, and reinstalling it does not help.",
        others=["gpu-permission"],
        when=lambda snapshot: snapshot.host.container or not snapshot.collected.files,
    )
)
GPU_HIDDEN.fallback(
    Fallback(
        NVML_UNKNOWN_ERROR,
        "NVIDIA's driver does not let this process reach the GPUs",
        fix="Check that the job's or service's cgroup allows /dev/nvidia*, and look for errors in `dmesg`.",
        culprit=blame.NVIDIA_DRIVER,
        others=["gpu-permission"],
        when=lambda snapshot: snapshot.collected.files and not snapshot.host.container,
    )
)

NO_DOCKER_RUNTIME = Meaning(
    "docker.no-gpu-runtime",
    [
        Signature(
            "could not select device driver",
            'docker: Error response from daemon: could not select device driver "" with capabilities: [[gpu]].',
        )
    ],
)
GPU_HIDDEN.fallback(
    Fallback(
        NO_DOCKER_RUNTIME,
        "Docker cannot pass GPUs into containers",
        fix="Install the NVIDIA Container Toolkit on the host, and restart Docker.",
        culprit=blame.system("nvidia-container-toolkit"),
        others=["driver-missing"],
    )
)


@GPU_HIDDEN.rule
def hidden_by_variable_or_container(snapshot: Snapshot) -> Iterator[Diagnosis]:
    gpus = gpus_for_torch(snapshot)
    if not gpus or not snapshot.collected.drivers:
        return
    failures = reported(snapshot, NO_CUDA_DEVICE, NO_ROCM_DEVICE)
    if variable := _hiding_variable(snapshot, gpus):
        value = snapshot.variables[variable]
        is_on_purpose = value.strip() in ("", "-1") and not failures
        yield Diagnosis(
            f"{variable} hides every GPU",
            explains=failures,
            culprits=[blame.variable(variable)],
            evidence=[f"{variable} is {value!r}, and the machine has {len(gpus)}, counted from 0", quote(*failures)],
            fixes=[[SetVariable(variable, None)]],
            severity="warning" if is_on_purpose else "error",
        )
    elif absent := _absent_from_container(snapshot):
        yield _not_given(snapshot, gpus, absent, failures)


def _hiding_variable(snapshot: Snapshot, gpus: list[Gpu]) -> str:
    for variable in _VISIBILITY[snapshot.torch_build.backend]:
        if variable in snapshot.variables:
            gpus = _visible(gpus, variable, snapshot.variables[variable])
            if not gpus:
                return variable
    return ""


def _visible(gpus: list[Gpu], variable: str, value: str) -> list[Gpu]:
    """The runtimes stop at the first entry that names no device."""
    if not value and variable != "CUDA_VISIBLE_DEVICES":
        return gpus
    chosen = []
    for word in map(str.strip, value.split(",")):
        index = word.partition(".")[0]
        if index.isdecimal() and len(index) < 5 and int(index) < len(gpus):
            chosen.append(gpus[int(index)])
        elif word.startswith("MIG-"):  # an instance's id does not tell its GPU
            chosen.append(gpus[0])
        elif word.startswith("GPU-"):
            matching = [gpu for gpu in gpus if not gpu.uuid or gpu.uuid.startswith(word)]
            if matching:
                chosen.append(matching[0])
        else:
            break
    return chosen


def _absent_from_container(snapshot: Snapshot) -> str:
    backend, driver = snapshot.torch_build.backend, snapshot.hardware.driver
    if backend == "cuda" and snapshot.host.container and driver.kernel_version and not driver.library:
        return "libcuda"
    return _NODES[backend][0] if is_withheld(snapshot, backend) else ""


def _not_given(snapshot: Snapshot, gpus: list[Gpu], absent: str, failures: list[Reported]) -> Diagnosis:
    backend = snapshot.torch_build.backend
    advice = f"Start the container with `{CONTAINER_OPTIONS[backend]}`"
    if backend == "cuda":
        advice += ", and with `compute` in NVIDIA_DRIVER_CAPABILITIES."
    return Diagnosis(
        f"the host has {listed(gpus)}, but this container was not given it",
        explains=failures,
        culprits=[blame.system("container")],
        evidence=[f"the container has no {absent}", quote(*failures)],
        fixes=[[Advice(advice)]],
        notes=["A driver installed inside the image does nothing."],
        severity="error" if failures else "warning",
    )


GPU_BUSY = Meaning(
    "cuda.device-busy",
    [
        Signature(
            "busy or unavailable",
            "RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable",
            r"CUDA-capable device[\w()]{0,4} [\w/]{2,6} busy or unavailable",
        )
    ],
    cuinit_statuses=[46],
)
DEVICE_BUSY.fallback(
    Fallback(
        GPU_BUSY,
        "the GPU is held by another process, or is set to admit none",
        fix="Look at the processes and the compute mode in `nvidia-smi`; wait for the holder, or choose another GPU.",
        culprit=blame.system("GPU compute mode"),
    )
)


@DEVICE_BUSY.rule
def every_gpu_is_held(snapshot: Snapshot) -> Iterator[Diagnosis]:
    gpus = gpus_for_torch(snapshot)
    if gpus and all(gpu.exclusive and gpu.holders for gpu in gpus):
        yield held_by([pid for gpu in gpus for pid in gpu.holders], reported(snapshot, GPU_BUSY))


def held_by(holders: list[int], failures: list[Reported]) -> Diagnosis:
    return Diagnosis(
        f"process {listed(holders)} holds the device, which admits only one",
        explains=failures,
        culprits=[blame.system("device")],
        evidence=[quote(*failures)],
        fixes=[[Advice("See what it is, and let it finish or stop it.", ("ps", "-fp", str(holders[0])))]],
        severity="error" if failures else "warning",
    )
