"""The GPU's driver is too old, or is missing."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.knowledge import companions, devices, libraries
from torchdoctor.knowledge.signature import Signature
from torchdoctor.model.changes import Advice, ChooseTorch, Fix, MatchTorch
from torchdoctor.model.failure import Failure, MissingLibrary, Reported
from torchdoctor.model.names import numbers
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Fallback, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.meaning import Meaning, reported
from torchdoctor.rules.phrases import listed, needer, quote, torch_evidence
from torchdoctor.rules.queries import callers

DRIVER_TOO_OLD = Cause(
    "driver-too-old",
    Tier.DRIVER,
    """The NVIDIA driver is older than the CUDA major version of this torch needs.

    Only the driver counts: torch brings its own CUDA runtime, and the "CUDA Version" that nvidia-smi prints is the
    newest that the driver supports. An older minor version works, except for code that is compiled at run time.
    """,
    about_devices=True,
)
DRIVER_MISSING = Cause(
    "driver-missing",
    Tier.NO_GPU,
    """The machine has a GPU that this torch was built for, and no working driver for it.

    torch still imports, as it wants the driver only on first use. A CUDA build on a machine with no GPU is a note.
    """,
    about_devices=True,
)

_ONLY_THE_DRIVER = "A newer CUDA toolkit does not help: torch brings its own, and only the driver counts."
_OTHER_COMPILED_COMPANIONS = ("bitsandbytes", "deepspeed", "transformer-engine", "vllm")  # the table has no builds
_KERNEL_DRIVERS = {"rocm": ("amdgpu",), "xpu": ("i915", "xe")}

TOO_OLD_FOR_RUNTIME = Meaning(
    "cuda.driver-too-old",
    [
        Signature(
            "driver on your system is too old",
            "RuntimeError: The NVIDIA driver on your system is too old (found version 11040).",
            r"The NVIDIA driver on your system is too old(?: \(found version (?P<driver_cuda>\d{4,5})\))?",
        )
    ],
)
TOO_OLD_OR_ABSENT = Meaning(
    "cuda.driver-insufficient",
    [
        Signature(
            "driver version is insufficient",
            "RuntimeError: CUDA error: CUDA driver version is insufficient for CUDA runtime version",
            "CUDA driver version is insufficient for CUDA runtime version",
        ),
        Signature("returned cudaErrorNotSupported", "UserWarning: cudaGetDeviceCount() returned cudaErrorNotSupported"),
    ],
)
CODE_TOO_NEW = Meaning(
    "cuda.code-too-new",
    [
        Signature(
            "PTX was compiled with an unsupported toolchain",
            "RuntimeError: CUDA error: the provided PTX was compiled with an unsupported toolchain.",
        ),
        Signature(
            "API call is not supported in the installed CUDA driver",
            "RuntimeError: CUDA error: API call is not supported in the installed CUDA driver",
        ),
    ],
)


_TOO_OLD_BY_MESSAGE = Fallback(
    TOO_OLD_FOR_RUNTIME,
    "the NVIDIA driver is too old for the CUDA version of this torch",
    fix="Update the NVIDIA driver, or install a torch built for an older CUDA.",
    culprit=blame.NVIDIA_DRIVER,
    trap=_ONLY_THE_DRIVER,
    when=lambda snapshot: not devices.newest_cuda(snapshot.hardware.driver),
)
DRIVER_TOO_OLD.fallback(_TOO_OLD_BY_MESSAGE)
DRIVER_TOO_OLD.fallback(replace(_TOO_OLD_BY_MESSAGE, meaning=TOO_OLD_OR_ABSENT, others=["driver-missing"]))


@DRIVER_TOO_OLD.rule
def torch_needs_newer_driver(snapshot: Snapshot) -> Iterator[Diagnosis]:
    if not _is_torch_too_new(snapshot):
        return
    build, host = snapshot.torch_build, snapshot.host
    failures = reported(snapshot, TOO_OLD_FOR_RUNTIME, TOO_OLD_OR_ABSENT, CODE_TOO_NEW)
    evidence, action = [torch_evidence(snapshot)], "Update the NVIDIA driver"
    if floor := devices.driver_floor(build.runtime, "windows" if host.wsl else host.system):
        evidence.append(f"that needs driver {floor} or later")
        action += f" to {floor} or later"
    update: Fix = [_driver_advice(snapshot, action)]
    needed = f"CUDA {build.runtime}" if build.runtime else "a newer CUDA"
    yield Diagnosis(
        f"this torch needs {needed}, and {_driver_name(snapshot)} supports only "
        f"{devices.newest_cuda(snapshot.hardware.driver)}",
        explains=failures,
        culprits=[blame.NVIDIA_DRIVER, blame.package("torch")],
        evidence=[*evidence, quote(*failures)],
        fixes=[update] if host.jetson else [[ChooseTorch("cuda")], update],
        notes=[_ONLY_THE_DRIVER],
        severity="error" if failures or snapshot.hardware.of("nvidia") else "warning",
    )


def _is_torch_too_new(snapshot: Snapshot) -> bool:
    build, driver = snapshot.torch_build, snapshot.hardware.driver
    if not devices.newest_cuda(driver):
        return False
    if not build.runtime:  # then only its own refusal can tell
        return bool(reported(snapshot, TOO_OLD_FOR_RUNTIME, TOO_OLD_OR_ABSENT))
    return build.backend == "cuda" and not devices.driver_runs(driver, build.runtime, snapshot.host.system)


@DRIVER_TOO_OLD.rule
def other_code_needs_newer_driver(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """The driver runs torch's CUDA, or may, and still refuses some package's code."""
    if _is_torch_too_new(snapshot):
        return
    supported = devices.newest_cuda(snapshot.hardware.driver)
    failures = reported(snapshot, CODE_TOO_NEW)
    if supported:
        failures += reported(snapshot, TOO_OLD_FOR_RUNTIME, TOO_OLD_OR_ABSENT)
    if not failures:
        return
    package = _holder_of_new_code(snapshot, failures[0])
    evidence = [quote(*failures)]
    if supported:
        evidence.insert(0, f"the driver is for CUDA {supported}")
    fixes: list[Fix] = [[_driver_advice(snapshot, "Update the NVIDIA driver")]]
    if package == "torch":
        cuda = f"CUDA {supported} or older" if supported else "an older CUDA"
        fixes.append([Advice(f"Install a build of torch for {cuda}.")])
    elif package:
        fixes.append([MatchTorch(package)])
    yield Diagnosis(
        f"{package or 'the program'} holds code from a newer CUDA than {_driver_name(snapshot)} can run",
        explains=failures,
        about=package,
        culprits=[blame.NVIDIA_DRIVER, blame.package(package)],
        evidence=evidence,
        fixes=fixes,
        notes=["A newer CUDA toolkit does not help: only the driver counts."],
        confidence="likely",
    )


def _holder_of_new_code(snapshot: Snapshot, failure: Reported) -> str:
    """The innermost extension, since torch only starts its kernel for it. Else torch, unless its CUDA clears it."""
    for name in (failure.package, *callers(failure, besides="torch")):
        if _is_compiled_extension(snapshot, name):
            return name
    runtime, supported = snapshot.torch_build.runtime, devices.newest_cuda(snapshot.hardware.driver)
    is_torch_cleared = bool(runtime) and numbers(runtime) <= numbers(supported)
    return "" if is_torch_cleared else "torch"


def _is_compiled_extension(snapshot: Snapshot, name: str) -> bool:
    package, known = snapshot.package(name), companions.companion(name)
    if package and package.role == "extension":
        return True
    if known is None:
        return False
    return bool(known.for_torch or known.pages or known.sdist) or known.name in _OTHER_COMPILED_COMPANIONS


@DRIVER_TOO_OLD.rule
def driver_is_for_older_minor(snapshot: Snapshot) -> Iterator[Diagnosis]:
    build, driver = snapshot.torch_build, snapshot.hardware.driver
    supported = devices.newest_cuda(driver)
    if build.backend != "cuda" or not supported:
        return
    is_older = numbers(supported) < numbers(build.runtime)
    is_known = snapshot.collected.files and not devices.is_past_driver_table(driver.version)
    if is_older and is_known and not _is_torch_too_new(snapshot):
        yield Diagnosis(
            f"{_driver_name(snapshot)} is for CUDA {supported} and torch for {build.runtime}; "
            "that works, except for code compiled at run time",
            culprits=[blame.NVIDIA_DRIVER],
            severity="note",
        )


NO_NVIDIA_DRIVER = Meaning(
    "nvidia.no-driver",
    [Signature("Found no NVIDIA driver", "RuntimeError: Found no NVIDIA driver on your system.")],
)
DRIVER_MISSING.fallback(
    Fallback(
        NO_NVIDIA_DRIVER,
        "no NVIDIA driver is visible to the program",
        fix="Run `nvidia-smi`. In a container, start it with `--gpus all`; elsewhere install NVIDIA's driver and "
        "reboot.",
        culprit=blame.NVIDIA_DRIVER,
        trap="The CUDA toolkit is not the driver, and a driver installed inside an image does nothing.",
        others=["gpu-hidden", "gpu-unused"],
    )
)

NO_NVIDIA_MODULE = Meaning(
    "nvidia.no-kernel-module",
    [
        Signature(
            "couldn't communicate with the NVIDIA driver",
            "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.",
        ),
        Signature("Driver Not Loaded", "pynvml.NVMLError_DriverNotLoaded: Driver Not Loaded"),
    ],
)
DRIVER_MISSING.fallback(
    Fallback(
        NO_NVIDIA_MODULE,
        "NVIDIA's kernel module is not loaded",
        fix="Build the module for the running kernel (`sudo dkms autoinstall`) and reboot. If `modprobe nvidia` says "
        "that a key was rejected, Secure Boot needs the module signed.",
        culprit=blame.NVIDIA_DRIVER,
        trap="Reinstalling CUDA or torch does not help.",
        others=["driver-not-ready"],
        when=lambda snapshot: "nvidia" not in snapshot.hardware.kernel_modules,
    )
)

NO_AMD_MODULE = Meaning(
    "rocm.no-kernel-module",
    [Signature("ROCk module is NOT loaded", "ROCk module is NOT loaded, possibly no GPU devices")],
)
DRIVER_MISSING.fallback(
    Fallback(
        NO_AMD_MODULE,
        "the amdgpu kernel driver is not loaded",
        fix="Run `sudo modprobe amdgpu`; in a container, pass --device=/dev/kfd --device=/dev/dri.",
        culprit=blame.system("amdgpu"),
        others=["gpu-hidden"],
        when=lambda snapshot: "amdgpu" not in snapshot.hardware.kernel_modules,
    )
)

NO_XPU_DEVICE = Meaning(
    "xpu.no-device", [Signature("No XPU devices are available", "RuntimeError: No XPU devices are available.")]
)
DRIVER_MISSING.fallback(
    Fallback(
        NO_XPU_DEVICE,
        "torch finds no Intel GPU",
        fix="Install Intel's GPU driver with Level Zero, and join the group that owns /dev/dri/renderD*.",
        culprit=blame.system("Intel GPU driver"),
        others=["gpu-permission", "gpu-hidden"],
    )
)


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
        fixes=[[_driver_advice(snapshot, "Install NVIDIA's driver, or rebuild its module for this kernel,")]],
        notes=["The CUDA toolkit is not the driver, and reinstalling torch does not help."],
    )


def _lacks_nvidia_driver(snapshot: Snapshot) -> bool:
    driver, host = snapshot.hardware.driver, snapshot.host
    wants_driver = snapshot.torch_build.backend == "cuda" and (bool(snapshot.hardware.of("nvidia")) or host.jetson)
    if not wants_driver or not snapshot.collected.drivers or driver.stubs:
        return False
    if host.container and driver.kernel_version:  # the host has one, and did not pass it in
        return False
    return not (_has_nvidia_module(snapshot) and driver.library)


def _has_nvidia_module(snapshot: Snapshot) -> bool:
    driver = snapshot.hardware.driver
    return bool(driver.kernel_version) or driver.nvml_status == 0 or snapshot.host.wsl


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
            evidence=[f"{needer(first)} needs {first.library}, which no wheel supplies", quote(*failures)],
            fixes=[[_driver_advice(snapshot, "Use a machine with an NVIDIA GPU and install its driver")]],
            severity="error" if is_fatal else "note",
            others=["gpu-hidden"],
        )


@DRIVER_MISSING.rule
def kernel_driver_not_loaded(snapshot: Snapshot) -> Iterator[Diagnosis]:
    backend = snapshot.torch_build.backend
    modules, gpus = _KERNEL_DRIVERS.get(backend, ()), devices.gpus_of(snapshot.hardware, backend)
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


def _driver_name(snapshot: Snapshot) -> str:
    driver = snapshot.hardware.driver
    return f"the NVIDIA driver {driver.version or driver.kernel_version}".strip()


def _driver_advice(snapshot: Snapshot, action: str) -> Advice:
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
