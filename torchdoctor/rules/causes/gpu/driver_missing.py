"""The GPU's driver is missing."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import devices, libraries
from torchdoctor.model.changes import AddEntry, Advice, Change
from torchdoctor.model.failure import Failure, MissingLibrary
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.gpus import is_contained
from torchdoctor.rules.nvidia_driver import driver_advice
from torchdoctor.rules.phrases import failed_file, listed, quote
from torchdoctor.rules.queries import reported

DRIVER_MISSING = Cause(
    "driver-missing",
    Tier.NO_GPU,
    """The machine has a GPU that this torch was built for, and no working driver for it.

    torch still imports, as it wants the driver only on first use. A CUDA build on a machine with no GPU is a note.
    """,
    about_devices=True,
)

_NIXOS_DRIVER_FOLDER = "/run/opengl-driver/lib"
KERNEL_DRIVERS = {"rocm": ("amdgpu",), "xpu": ("i915", "xe")}

NO_NVIDIA_DRIVER = "nvidia.no-driver"

NO_NVIDIA_MODULE = "nvidia.no-kernel-module"

NO_AMD_MODULE = "rocm.no-kernel-module"

NO_XPU_DEVICE = "xpu.no-device"


@DRIVER_MISSING.rule
def nvidia_gpu_without_driver(snapshot: Snapshot) -> Iterator[Diagnosis]:
    if not _lacks_nvidia_driver(snapshot):
        return
    hardware = snapshot.hardware
    failures: list[Failure] = [*_missing_libcuda(snapshot), *reported(snapshot, NO_NVIDIA_DRIVER, NO_NVIDIA_MODULE)]
    if _has_nvidia_module(snapshot):
        evidence = ["libcuda, the driver's library, cannot be found"]
    else:
        evidence = ["NVIDIA's kernel module is not loaded"]
    if "nouveau" in hardware.kernel_modules:
        evidence.append("the nouveau driver holds the GPU, and has no CUDA")
    yield Diagnosis(
        f"{listed(hardware.of('nvidia')) or 'the GPU'} has no working driver",
        explains=failures,
        culprits=[blame.NVIDIA_DRIVER],
        evidence=[*evidence, quote(*failures)],
        fixes=[[_provide_driver(snapshot)]],
        notes=["The CUDA toolkit is not the driver, and reinstalling torch does not help."],
    )


def _lacks_nvidia_driver(snapshot: Snapshot) -> bool:
    driver, host = snapshot.hardware.driver, snapshot.host
    wants_driver = snapshot.torch_build.backend == "cuda" and (bool(snapshot.hardware.of("nvidia")) or host.jetson)
    if not wants_driver or not snapshot.collected.drivers or driver.stubs or snapshot.kernel_ran:
        return False
    if not _has_nvidia_module(snapshot):
        return True
    if driver.library or _may_find_nixs_libcuda(snapshot):
        return False
    return not (driver.kernel_version and is_contained(snapshot))  # the host has a driver, and did not pass it in


def _has_nvidia_module(snapshot: Snapshot) -> bool:
    driver, host = snapshot.hardware.driver, snapshot.host
    has_answered = driver.nvml_status == 0 or driver.cuda_status == 0
    # WSL2 uses Windows' driver, and a Jetson's module comes with its kernel.
    return bool(driver.kernel_version) or has_answered or host.wsl or host.jetson


def _may_find_nixs_libcuda(snapshot: Snapshot) -> bool:
    """Return whether Nix may supply libcuda.

    Nix's libraries reach libcuda through their own RUNPATH, where we do not look.
    """
    is_nix = "nixos" in snapshot.host.distros or snapshot.interpreter.base_prefix.startswith("/nix/store/")
    return is_nix and not reported(snapshot, NO_NVIDIA_DRIVER) and not _missing_libcuda(snapshot)


def is_libcuda_unknown(snapshot: Snapshot) -> bool:
    driver = snapshot.hardware.driver
    is_unfound = snapshot.torch_build.backend == "cuda" and bool(driver.kernel_version) and not driver.library
    return is_unfound and _may_find_nixs_libcuda(snapshot)


def _provide_driver(snapshot: Snapshot) -> Change:
    if "nixos" in snapshot.host.distros and _has_nvidia_module(snapshot):
        return AddEntry("LD_LIBRARY_PATH", _NIXOS_DRIVER_FOLDER)
    return driver_advice(snapshot, "Install NVIDIA's driver, or rebuild its module for this kernel,")


@DRIVER_MISSING.rule
def extension_links_driver(snapshot: Snapshot) -> Iterator[Diagnosis]:
    if failures := _missing_libcuda(snapshot):
        first = failures[0]
        is_fatal = any(failure.observed and not failure.swallowed for failure in failures)
        yield Diagnosis(
            f"{first.package or 'an extension'} loads only where NVIDIA's driver is installed",
            explains=failures,
            about=first.package,
            culprits=[blame.NVIDIA_DRIVER],
            evidence=[f"{failed_file(first)} needs {first.library}, which no wheel supplies", quote(*failures)],
            fixes=[[driver_advice(snapshot, "Use a machine with an NVIDIA GPU and install its driver")]],
            severity="error" if is_fatal else "note",
            alternative_codes=["gpu-hidden"],
        )


@DRIVER_MISSING.rule
def kernel_driver_not_loaded(snapshot: Snapshot) -> Iterator[Diagnosis]:
    if snapshot.kernel_ran:
        return
    backend = snapshot.torch_build.backend
    modules, gpus = KERNEL_DRIVERS.get(backend, ()), devices.gpus_of(snapshot.hardware, backend)
    if modules and gpus and snapshot.collected.drivers and set(modules).isdisjoint(snapshot.hardware.kernel_modules):
        load = Advice("Load it; if that fails, the kernel is too old for this GPU.", ("sudo", "modprobe", modules[0]))
        yield Diagnosis(
            f"the kernel driver for {gpus[0]} is not loaded",
            explains=reported(snapshot, NO_AMD_MODULE, NO_XPU_DEVICE),
            culprits=[blame.system(modules[0])],
            evidence=[f"/sys/module has no {' or '.join(modules)}"],
            fixes=[[load]],
        )


def _missing_libcuda(snapshot: Snapshot) -> list[MissingLibrary]:
    return [failure for failure in snapshot.failures_of(MissingLibrary) if libraries.is_driver(failure.library)]
