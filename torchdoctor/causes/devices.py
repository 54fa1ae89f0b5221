"""The driver works, and torch still cannot use the device."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.causes import diagnosis as say
from torchdoctor.causes.diagnosis import Diagnosis, Fix
from torchdoctor.causes.drivers import by_status
from torchdoctor.causes.queries import suggesting
from torchdoctor.knowledge import devices, releases
from torchdoctor.model.changes import Advice, ChooseTorch, Rebuild, Satisfy, SetVariable
from torchdoctor.model.machine import Gpu
from torchdoctor.model.packages import BACKEND_NAMES, Need, Package
from torchdoctor.model.snapshot import DEVICE_STEP, Snapshot

_OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
_VISIBILITY = {
    "cuda": ("CUDA_VISIBLE_DEVICES",),
    "rocm": ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"),
    "xpu": ("ZE_AFFINITY_MASK",),
}
_NODES = {"cuda": ("/dev/nvidiactl",), "rocm": ("/dev/kfd", "/dev/dri/"), "xpu": ("/dev/dri/",)}
_CONTAINER_OPTIONS = {"cuda": "--gpus all", "rocm": "--device=/dev/kfd --device=/dev/dri", "xpu": "--device=/dev/dri"}


def gpus_for_torch(snapshot: Snapshot) -> list[Gpu]:
    """The GPUs of the kind that this torch was built for."""
    backend = snapshot.torch_build.backend
    return [gpu for gpu in snapshot.hardware.gpus if backend and devices.BACKEND_OF_VENDOR.get(gpu.vendor) == backend]


def gpu_unused(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """The machine has an accelerator, and this torch was built for the CPU alone or for another vendor's.

    PyPI's torch is CPU-only on Windows and for CUDA on Linux; every other build comes from PyTorch's own index.
    Integrated graphics that torch has no use for raise nothing.
    """
    hardware, build = snapshot.hardware, snapshot.torch_build
    asked = suggesting(snapshot, "gpu-unused")
    idle = [gpu for gpu in hardware.gpus if _is_worth_using(snapshot, gpu)]
    if snapshot.host.system == "macos" and (for_cuda := [each for each in asked if each.kind == "no-cuda-in-build"]):
        yield Diagnosis(
            "the program asks for CUDA, which no Mac has",
            explains=for_cuda,
            culprits=[say.system("macOS")],
            evidence=[say.quoted(for_cuda)],
            fixes=[
                [
                    Advice(
                        'Use the device "mps" where the program says "cuda"; '
                        "torch.backends.mps.is_available() tests for it."
                    )
                ]
            ],
            notes=["No build of torch brings CUDA to a Mac."],
        )
    elif idle and build.backend and not gpus_for_torch(snapshot):
        backend = devices.BACKEND_OF_VENDOR[idle[0].vendor]
        kind = "CPU-only" if build.backend == "cpu" else f"built for {BACKEND_NAMES.get(build.backend)}"
        is_wanted = hardware.stated or any(
            each.source != "probe" for each in snapshot.failures if each.kind.startswith("no-")
        )
        yield Diagnosis(
            f"this torch is {kind}, so it cannot use {say.listed(map(str, idle))}",
            explains=asked,
            culprits=[say.package("torch")],
            evidence=[f"{snapshot.torch}: {build.evidence}", say.quoted(snapshot.failures)],
            fixes=[[ChooseTorch(backend)]],
            notes=[
                f"Installing {BACKEND_NAMES[backend]} on the system does not "
                f"help: it is torch that must be a {BACKEND_NAMES[backend]} build."
            ],
            severity="error" if is_wanted else "warning",
        )
    elif (
        hardware.surveyed
        and not gpus_for_torch(snapshot)
        and (asked or build.backend in _NODES)
        and not snapshot.host.jetson
    ):
        wanted = [
            *asked,
            *(
                each
                for each in snapshot.failures
                if each.kind in ("no-nvidia-driver", "no-cuda-devices", "no-hip-devices")
            ),
        ]
        passing = (
            f"start the container with `{_CONTAINER_OPTIONS.get(build.backend, '--gpus all')}`"
            if snapshot.host.container
            else "check that the job or virtual machine was given it"
        )
        yield Diagnosis(
            "the program asks for a GPU, and none was found"
            if wanted
            else f"no GPU was found for this {build.label} build of torch, so it runs on the CPU",
            explains=wanted,
            culprits=[say.system("GPU")],
            evidence=[say.quoted(wanted)],
            fixes=[[Advice(f'Use the device "cpu". If the machine has a GPU, {passing}.')]] * bool(wanted),
            severity="error" if wanted else "note",
        )
    xla = snapshot.package("torch_xla")
    if xla and hardware.of("google") and (not hardware.libtpu or snapshot.variables.get("PJRT_DEVICE") == "CPU"):
        yield Diagnosis(
            f"torch_xla falls back to the CPU, and leaves {hardware.of('google')[0]} idle",
            explains=asked,
            culprits=[say.variable("PJRT_DEVICE") if hardware.libtpu else say.package("libtpu")],
            evidence=["PJRT_DEVICE is CPU" if hardware.libtpu else "no libtpu is installed"],
            fixes=[
                [
                    SetVariable("PJRT_DEVICE", "TPU")
                    if hardware.libtpu
                    else Satisfy(Need("torch_xla[tpu]", f"=={xla.version}"))
                ]
            ],
            notes=["A device named xla:0 is no proof that the TPU is in use."],
            severity="warning",
        )


def _is_worth_using(snapshot: Snapshot, gpu: Gpu) -> bool:
    hardware = snapshot.hardware
    if gpu.vendor not in devices.BACKEND_OF_VENDOR or hardware.stated or not snapshot.examined:
        return gpu.vendor in devices.BACKEND_OF_VENDOR
    if devices.is_integrated(gpu) or _is_withheld(snapshot, devices.BACKEND_OF_VENDOR[gpu.vendor]):
        return False
    if not gpu.arch:  # an AMD GPU that the compute driver does not list is too old for ROCm
        return gpu.vendor != "amd"
    wheels = releases.published(snapshot.host.system, snapshot.interpreter.machine)
    return any(
        devices.any_runs(wheel.targets, devices.gfx_substitute(gpu.arch) or gpu.arch, wheel.build.runtime)
        for wheel in wheels
    )


def _is_withheld(snapshot: Snapshot, backend: str) -> bool:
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
    if _is_withheld(snapshot, backend) or lacks_libraries:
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
                        f"Start the container with `{_CONTAINER_OPTIONS[backend]}`"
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
