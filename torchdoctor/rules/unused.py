"""The build and the hardware do not meet."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import devices, releases
from torchdoctor.knowledge.messages import messages
from torchdoctor.model.changes import Advice, ChooseTorch, Satisfy, SetVariable
from torchdoctor.model.failure import Failure
from torchdoctor.model.machine import Gpu
from torchdoctor.model.packages import BACKEND_NAMES, Need
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import diagnosis as say
from torchdoctor.rules.devices import CONTAINER_OPTIONS, gpus_for_torch, is_withheld
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.queries import suggesting


def gpu_unused(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """The machine has an accelerator, and this torch was built for the CPU alone or for another vendor's.

    PyPI's torch is CPU-only on Windows and for CUDA on Linux; every other build comes from PyTorch's own index.
    Integrated graphics that torch has no use for raise nothing.
    """
    yield from _idle_tpu(snapshot)
    if gpus_for_torch(snapshot):
        return
    # The errors of a program that asked for a GPU and got none.
    asked = [each for each in snapshot.failures if each.kind in messages() and _is_refusal(each)]
    idle = [gpu for gpu in snapshot.hardware.gpus if _is_worth_using(snapshot, gpu)]
    if snapshot.host.system == "macos":
        yield from _cuda_on_a_mac(snapshot)
    elif idle and snapshot.torch_build.backend:
        yield _other_build(snapshot, idle, asked)
    elif _would_have_seen_one(snapshot) and (asked or snapshot.torch_build.backend in CONTAINER_OPTIONS):
        yield _no_gpu(snapshot, asked)


def _is_refusal(failure: Failure) -> bool:
    message = messages()[failure.kind]
    return "gpu-unused" in message.codes and message.severity == "error"


def _would_have_seen_one(snapshot: Snapshot) -> bool:
    """Windows and WSL2 show us a GPU only through NVML, and a Jetson may not even do that."""
    host = snapshot.host
    needs_nvml = host.system == "windows" or host.wsl
    is_visible = not needs_nvml or (snapshot.torch_build.backend == "cuda" and not snapshot.quick)
    return snapshot.hardware.surveyed and is_visible and not host.jetson


def _cuda_on_a_mac(snapshot: Snapshot) -> Iterator[Diagnosis]:
    if failures := snapshot.failures_of("no-cuda-in-build"):
        use_mps = Advice('Use the device "mps" where the program says "cuda", if torch.backends.mps.is_available().')
        yield Diagnosis(
            "the program asks for CUDA, which no Mac has",
            explains=failures,
            culprits=[say.system("macOS")],
            evidence=[say.quoted(failures)],
            fixes=[[use_mps]],
            notes=["No build of torch brings CUDA to a Mac."],
        )


def _other_build(snapshot: Snapshot, idle: list[Gpu], asked: list[Failure]) -> Diagnosis:
    build, backend = snapshot.torch_build, devices.BACKEND_OF_VENDOR[idle[0].vendor]
    kind = "CPU-only" if build.backend == "cpu" else f"built for {BACKEND_NAMES.get(build.backend)}"
    name = BACKEND_NAMES[backend]
    return Diagnosis(
        f"this torch is {kind}, so it cannot use {say.listed(map(str, idle))}",
        explains=asked,
        culprits=[say.package("torch")],
        evidence=[f"{snapshot.torch}: {build.evidence}" * bool(build.evidence), say.quoted(asked)],
        fixes=[[ChooseTorch(backend)]],
        notes=[f"Installing {name} on the system does not help: it is torch that must be a {name} build."],
        severity="error" if asked or snapshot.hardware.stated else "warning",
    )


def _no_gpu(snapshot: Snapshot, asked: list[Failure]) -> Diagnosis:
    build = snapshot.torch_build
    if not asked:
        summary = f"no GPU was found for this {build.label} build of torch, so it runs on the CPU"
        return Diagnosis(summary, culprits=[say.system("GPU")], severity="note")
    passing = "check that the job or virtual machine was given it"
    if snapshot.host.container:
        passing = f"start the container with `{CONTAINER_OPTIONS.get(build.backend, '--gpus all')}`"
    return Diagnosis(
        "the program asks for a GPU, and none was found",
        explains=asked,
        culprits=[say.system("GPU")],
        evidence=[say.quoted(asked)],
        fixes=[[Advice(f'Use the device "cpu". If the machine has a GPU, {passing}.')]],
    )


def _idle_tpu(snapshot: Snapshot) -> Iterator[Diagnosis]:
    hardware, xla = snapshot.hardware, snapshot.package("torch_xla")
    if xla and hardware.of("google") and (not hardware.libtpu or snapshot.variables.get("PJRT_DEVICE") == "CPU"):
        with_libtpu = Satisfy(Need("torch_xla[tpu]", f"=={xla.version}"))
        yield Diagnosis(
            f"torch_xla falls back to the CPU, and leaves {hardware.of('google')[0]} idle",
            explains=suggesting(snapshot, "gpu-unused"),
            culprits=[say.variable("PJRT_DEVICE") if hardware.libtpu else say.package("libtpu")],
            evidence=["PJRT_DEVICE is CPU" if hardware.libtpu else "no libtpu is installed"],
            fixes=[[SetVariable("PJRT_DEVICE", "TPU") if hardware.libtpu else with_libtpu]],
            notes=["A device named xla:0 is no proof that the TPU is in use."],
            severity="warning",
        )


def _is_worth_using(snapshot: Snapshot, gpu: Gpu) -> bool:
    hardware = snapshot.hardware
    if gpu.vendor not in devices.BACKEND_OF_VENDOR or hardware.stated or not snapshot.examined:
        return gpu.vendor in devices.BACKEND_OF_VENDOR
    if devices.is_integrated(gpu) or is_withheld(snapshot, devices.BACKEND_OF_VENDOR[gpu.vendor]):
        return False
    if not gpu.arch:  # an AMD GPU that the compute driver does not list is too old for ROCm
        return gpu.vendor != "amd"
    wheels = releases.published(snapshot.host.system, snapshot.interpreter.machine)
    return any(
        devices.any_runs(wheel.targets, devices.gfx_substitute(gpu.arch) or gpu.arch, wheel.build.runtime)
        for wheel in wheels
    )
