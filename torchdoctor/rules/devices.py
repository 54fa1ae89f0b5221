"""The driver works, and torch still cannot use the device."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import devices
from torchdoctor.model.changes import Advice, ChooseTorch, Rebuild, SetVariable
from torchdoctor.model.machine import Gpu
from torchdoctor.model.packages import Package
from torchdoctor.model.snapshot import DEVICE_STEP, Snapshot
from torchdoctor.rules import diagnosis as say
from torchdoctor.rules.diagnosis import Diagnosis, Fix
from torchdoctor.rules.drivers import by_status
from torchdoctor.rules.queries import suggesting

_OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
_VISIBILITY = {
    "cuda": ("CUDA_VISIBLE_DEVICES",),
    "rocm": ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"),
    "xpu": ("ZE_AFFINITY_MASK",),
}
_NODES = {"cuda": ("/dev/nvidiactl",), "rocm": ("/dev/kfd", "/dev/dri/"), "xpu": ("/dev/dri/",)}
CONTAINER_OPTIONS = {"cuda": "--gpus all", "rocm": "--device=/dev/kfd --device=/dev/dri", "xpu": "--device=/dev/dri"}


def gpus_for_torch(snapshot: Snapshot) -> list[Gpu]:
    """The GPUs of the kind that this torch was built for."""
    backend = snapshot.torch_build.backend
    return [gpu for gpu in snapshot.hardware.gpus if backend and devices.BACKEND_OF_VENDOR.get(gpu.vendor) == backend]


def is_withheld(snapshot: Snapshot, backend: str) -> bool:
    """A container sees the host's PCI devices even when it was given none of them."""
    hardware = snapshot.hardware
    has_node = any(node.path.startswith((_NODES[backend][0], "/dev/dxg")) for node in hardware.nodes)
    return snapshot.host.container and not has_node and not hardware.stated and hardware.driver.nvml_status != 0


def gpu_hidden(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """The GPU works but is hidden: a visibility variable names none, or a container was given none."""
    backend, gpus = snapshot.torch_build.backend, gpus_for_torch(snapshot)
    failures = suggesting(snapshot, "gpu-hidden")
    if not gpus or snapshot.hardware.stated or not snapshot.examined:
        return
    yield from by_status(snapshot, "gpu-hidden")
    visible = gpus
    for name in _VISIBILITY[backend]:
        if name in snapshot.variables and not (visible := _visible(visible, snapshot.variables[name], name)):
            value = snapshot.variables[name]
            yield Diagnosis(
                f"{name} hides every GPU",
                explains=failures,
                culprits=[say.variable(name)],
                evidence=[
                    f"{name} is {value!r}, and the machine has {len(gpus)}, counted from 0",
                    say.quoted(failures),
                ],
                fixes=[[SetVariable(name, None)]],
                # These two values are how people turn the GPU off on purpose.
                severity="warning" if value.strip() in ("", "-1") and not failures else "error",
            )
            return
    lacks_libraries = (
        backend == "cuda"
        and snapshot.host.container
        and snapshot.hardware.driver.kernel_version
        and not snapshot.hardware.driver.library
    )
    if is_withheld(snapshot, backend) or lacks_libraries:
        yield Diagnosis(
            f"the host has {say.listed(map(str, gpus))}, but this container was not given it",
            explains=failures,
            culprits=[say.system("container")],
            evidence=[
                "the container has no libcuda" if lacks_libraries else f"the container has no {_NODES[backend][0]}",
                say.quoted(failures),
            ],
            fixes=[
                [
                    Advice(
                        f"Start the container with `{CONTAINER_OPTIONS[backend]}`"
                        + ", and with `compute` in NVIDIA_DRIVER_CAPABILITIES." * (backend == "cuda")
                    )
                ]
            ],
            notes=["A driver installed inside the image does nothing."],
            severity="error" if failures else "warning",
        )


def _visible(gpus: list[Gpu], value: str, name: str) -> list[Gpu]:
    """The runtimes stop at the first entry that names no device."""
    if not value and name != "CUDA_VISIBLE_DEVICES":
        return gpus
    chosen = []
    for word in (word.strip() for word in value.split(",")):
        index = word.partition(".")[0]
        if index.isdecimal() and len(index) < 5 and int(index) < len(gpus):
            chosen.append(gpus[int(index)])
        elif word.startswith(("GPU-", "MIG-")):
            chosen += [gpu for gpu in gpus if not gpu.uuid or word.startswith("MIG-") or gpu.uuid.startswith(word)][:1]
        else:
            break
    return chosen


def gpu_permission(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """This user may not open the GPU's device files. With ROCm that shows as "No CUDA GPUs are available"."""
    backend = snapshot.torch_build.backend
    for prefix in _NODES.get(backend, ()) if gpus_for_torch(snapshot) and not snapshot.hardware.stated else ():
        nodes = [node for node in snapshot.hardware.nodes if node.path.startswith(prefix)]
        if nodes and not any(node.accessible for node in nodes):
            path, group = nodes[0].path, nodes[0].group
            join = Advice("Join its group, then log in again.", ("sudo", "usermod", "-aG", group, "$USER"))
            if snapshot.host.container or group in ("", "root"):
                join = Advice(
                    f"Start the container with `--group-add {group}`."
                    if snapshot.host.container
                    else f"Ask for a udev rule that gives {path} to the group render."
                )
            yield Diagnosis(
                f"this user may not open {path}, so torch cannot use the GPU",
                explains=suggesting(snapshot, "gpu-permission"),
                culprits=[say.file(path)],
                evidence=[f"{path} belongs to the group {group}"],
                fixes=[[join]],
                notes=["chmod is undone at the next boot."],
            )
            return
    yield from by_status(snapshot, "gpu-permission")


def gpu_arch_unsupported(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """torch or an extension holds no code for this GPU, which is too new or too old for the build.

    is_available() is still true, and the first kernel fails with "no kernel image". NVIDIA's code runs on later minor
    versions of the same major; PTX runs on anything newer; AMD's runs on its own target alone.
    """
    failures = suggesting(snapshot, "gpu-arch-unsupported")
    override = devices.arch_of_override(snapshot.variables.get(_OVERRIDE, "")) if not snapshot.hardware.stated else ""
    gpus = [gpu for gpu in gpus_for_torch(snapshot) if gpu.arch]
    gpus = [gpu for gpu in gpus if not devices.is_integrated(gpu)] or gpus
    is_torch_unfit = False
    for package in [*filter(None, [snapshot.torch]), *snapshot.extensions]:
        build = package.build
        if not build or not build.gpu_targets or build.backend != snapshot.torch_build.backend or is_torch_unfit:
            continue
        runs = {
            gpu: devices.any_runs(build.gpu_targets, (gpu.vendor == "amd" and override) or gpu.arch, build.runtime)
            for gpu in gpus
        }
        unfit = [gpu for gpu in gpus if not runs[gpu]]
        if not unfit or (
            package is snapshot.torch
            and snapshot.passed(DEVICE_STEP)
            and len(unfit) == len(gpus)
            and not snapshot.hardware.stated
        ):
            continue
        is_torch_unfit = package is snapshot.torch
        yield Diagnosis(
            f"{package} holds no code for {say.listed(map(str, unfit))}",
            explains=failures,
            about=package.name,
            culprits=[say.package(package.name)],
            evidence=[
                f"it has code for {' '.join(build.gpu_targets)}",
                f"{_OVERRIDE} asks for {override}" * bool(override),
                say.quoted(failures),
            ],
            fixes=_fixes_for_arch(snapshot, package, unfit, override),
            notes=["A newer driver or toolkit alone does not help, and is_available() is true regardless."],
            severity="error" if failures or snapshot.hardware.stated or len(unfit) == len(gpus) else "warning",
        )


def _fixes_for_arch(snapshot: Snapshot, package: Package, unfit: list[Gpu], override: str) -> list[Fix]:
    targets = package.build.gpu_targets if package.build else ()
    replace: Fix = [ChooseTorch(snapshot.torch_build.backend) if package is snapshot.torch else Rebuild(package.name)]
    if override and devices.any_runs(targets, unfit[0].arch):
        return [[SetVariable(_OVERRIDE, None)]]
    substitute = devices.gfx_substitute(unfit[0].arch)
    if (
        substitute in targets
        and len({gpu.arch for gpu in gpus_for_torch(snapshot) if not devices.is_integrated(gpu)}) <= 1
    ):
        return [[SetVariable(_OVERRIDE, devices.override_value(substitute))], replace]
    if snapshot.host.jetson:
        return [
            [Advice("Install NVIDIA's torch wheel for your JetPack: the ordinary wheels have no code for this chip.")]
        ]
    return [replace]


def device_busy(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Another process holds a device that admits only one: a TPU, or a GPU in an exclusive compute mode."""
    hardware, failures = snapshot.hardware, suggesting(snapshot, "device-busy")
    gpus = gpus_for_torch(snapshot)
    holders = [pid for gpu in gpus for pid in gpu.holders] if all(gpu.exclusive and gpu.holders for gpu in gpus) else []
    if hardware.of("google") and snapshot.package("torch_xla"):
        holders += [
            pid for node in hardware.nodes if node.path.startswith(("/dev/accel", "/dev/vfio")) for pid in node.holders
        ]
    if holders:
        yield Diagnosis(
            f"process {say.listed(map(str, holders))} holds the device, which admits only one",
            explains=failures,
            culprits=[say.system("device")],
            evidence=[say.quoted(failures)],
            fixes=[[Advice("See what it is, and let it finish or stop it.", ("ps", "-fp", str(holders[0])))]],
            severity="error" if failures else "warning",
        )
    yield from by_status(snapshot, "device-busy")
