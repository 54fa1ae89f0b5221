"""NVIDIA's driver is installed, and is not working."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import devices
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, Change, Fix, SetVariable
from torchdoctor.model.grouping import distinct
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Fallback, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.gpus import some_gpus_fail
from torchdoctor.rules.phrases import listed, quote
from torchdoctor.rules.queries import is_vague, reported
from torchdoctor.rules.trials import entry_behind

DRIVER_STUB = Cause(
    "driver-stub",
    Tier.WRONG_COPY,
    """A stand-in library that loads and does nothing is found before the real libcuda, libnvidia-ml or libtpu.

    The CUDA toolkit has such stubs for linking on machines with no driver. They often stay on LD_LIBRARY_PATH after an
    image is built.
    """,
    about_devices=True,
)
DRIVER_MISMATCH = Cause(
    "driver-mismatch",
    Tier.DRIVER_MISMATCH,
    """NVIDIA's kernel module and its libraries are different versions.

    After an update the old module stays loaded until a reboot. In a container, a cuda-compat folder can hide the host's
    libcuda.
    """,
    about_devices=True,
)
DRIVER_NOT_READY = Cause(
    "driver-not-ready",
    Tier.DRIVER,
    "The driver cannot work yet: Fabric Manager is not running, a suspend upset it, it hangs, or one GPU fails.",
    about_devices=True,
)

STUB_LOADED = "nvidia.stub-loaded"


@DRIVER_STUB.rule
def stub_comes_first(snapshot: Snapshot) -> Iterator[Diagnosis]:
    driver, failures = snapshot.hardware.driver, reported(snapshot, STUB_LOADED)
    is_wanted = snapshot.torch_build.backend == "cuda" and not snapshot.kernel_ran
    if not driver.stubs or not (failures or is_wanted):
        return
    culprits = [blame.file(path) for path in driver.stubs]
    evidence = [f"{driver.stubs[0]} is found first"]
    fix: Fix
    if drops := distinct(filter(None, (entry_behind(snapshot, path) for path in driver.stubs))):
        culprits.insert(0, blame.variable(drops[0].variable))
        evidence[0] += f", through {drops[0].variable}"
        fix = drops
    else:
        folder = paths.parent(driver.stubs[0])
        fix = [Advice(f"Remove {folder} from /etc/ld.so.conf.d, or the link to the stub, and run ldconfig.")]
    if driver.cuda_status:
        evidence.append(f"it answers every call with CUDA error {driver.cuda_status}")
    yield Diagnosis(
        f"the toolkit's link-time stub of {listed(map(paths.basename, driver.stubs))} "
        "is found in place of NVIDIA's driver",
        explains=failures,
        culprits=culprits,
        evidence=[*evidence, quote(*failures)],
        fixes=[fix],
        notes=["Reinstalling the driver does not help."],
        severity="error" if failures or snapshot.hardware.of("nvidia") else "warning",
    )


NVML_MISMATCH = "nvidia.nvml-mismatch"

LIBCUDA_MISMATCH = "nvidia.libcuda-mismatch"

NO_FORWARD_COMPATIBILITY = "nvidia.no-forward-compatibility"


@DRIVER_MISMATCH.rule
def compatibility_library_comes_first(snapshot: Snapshot) -> Iterator[Diagnosis]:
    library = snapshot.hardware.driver.library
    failures = reported(snapshot, NVML_MISMATCH, LIBCUDA_MISMATCH, NO_FORWARD_COMPATIBILITY)
    if failures and devices.is_forward_compatible(library) and (drop := entry_behind(snapshot, library)):
        yield Diagnosis(
            "a forward-compatibility libcuda hides the one that fits NVIDIA's kernel module",
            explains=failures,
            culprits=[blame.variable(drop.variable), blame.file(library)],
            evidence=[f"{library} is found first", quote(*failures)],
            fixes=[[drop]],
            notes=["Updating the host's driver does not help."],
        )


@DRIVER_NOT_READY.rule
def driver_hangs(snapshot: Snapshot) -> Iterator[Diagnosis]:
    if snapshot.hardware.driver.hung and snapshot.torch_build.backend == "cuda" and not snapshot.kernel_ran:
        yield Diagnosis(
            "the NVIDIA driver does not answer",
            culprits=[blame.NVIDIA_DRIVER],
            evidence=["a child process that asked it for its GPUs had to be stopped"],
            fixes=[[Advice("Look for Xid errors in `dmesg`, and reboot.")]],
        )


_BAD_STATE = "the NVIDIA driver is in a bad state, as it often is after a suspend"
_RELOAD_UVM = "Stop what uses the GPU and run `sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm`, or reboot."


CUDA_INIT_FAILED = "cuda.init-failed"
DRIVER_NOT_READY.fallback(
    Fallback(
        CUDA_INIT_FAILED,
        _BAD_STATE,
        _RELOAD_UVM,
        blame.system("nvidia_uvm"),
        alternative_codes=["gpu-hidden", "driver-mismatch", "driver-missing"],
        when=lambda snapshot: not snapshot.hardware.driver.cuda_status,
    )
)
DRIVER_NOT_READY.fallback(
    Fallback(
        CUDA_INIT_FAILED,
        "NVIDIA's driver cannot start CUDA",
        fix="Look for errors in `nvidia-smi` and in `dmesg`. A reboot fixes most states of the driver.",
        culprit=blame.NVIDIA_DRIVER,
        note="Reinstalling CUDA or torch does not help: the driver fails without them.",
        alternative_codes=["gpu-hidden", "gpu-permission", "driver-mismatch", "driver-missing", "driver-stub"],
        when=lambda snapshot: bool(snapshot.hardware.driver.cuda_status),
    )
)


@DRIVER_NOT_READY.rule
def one_gpu_fails(snapshot: Snapshot) -> Iterator[Diagnosis]:
    failures = [failure for failure in snapshot.failures if is_vague(failure)]
    if diagnosis := some_gpus_fail(snapshot, failures, "a small kernel fails on"):
        yield diagnosis


OPENS_NO_DEVICE = "tpu.opens-no-device"
DRIVER_STUB.fallback(
    Fallback(
        OPENS_NO_DEVICE,
        "libtpu loads and claims devices, but opens none of them: it is a stand-in, and the program runs on the CPU",
        fix="Remove the stand-in from TPU_LIBRARY_PATH and the library path, and on a TPU host install the real "
        "libtpu.",
        culprit=blame.file("libtpu.so"),
        when=lambda snapshot: not snapshot.hardware.libtpu_real,
    )
)


@DRIVER_STUB.rule
def libtpu_is_not_real(snapshot: Snapshot) -> Iterator[Diagnosis]:
    hardware = snapshot.hardware
    if hardware.libtpu_real is not False or not snapshot.package("torch_xla"):
        return
    culprits = [blame.file(hardware.libtpu)]
    fix: Change = Advice("Reinstall torch_xla[tpu].")
    if snapshot.variables.get("TPU_LIBRARY_PATH") == hardware.libtpu:
        culprits.append(blame.variable("TPU_LIBRARY_PATH"))
        fix = SetVariable("TPU_LIBRARY_PATH", None)
    yield Diagnosis(
        "the libtpu that torch_xla picks is not a real one, so it cannot use a TPU",
        explains=reported(snapshot, OPENS_NO_DEVICE),
        culprits=culprits,
        evidence=[f"{hardware.libtpu} is missing, or far too small to be libtpu"],
        fixes=[[fix]],
        severity="error" if hardware.of("google") else "warning",
    )
