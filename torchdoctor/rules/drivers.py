"""The GPU's driver is missing, too old, or not working."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import devices, libraries
from torchdoctor.model import failure as kinds
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, ChooseTorch, SetVariable
from torchdoctor.model.failure import Failure
from torchdoctor.model.names import numbers
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import diagnosis as say
from torchdoctor.rules.diagnosis import Diagnosis, Fix
from torchdoctor.rules.experiments import entry_behind
from torchdoctor.rules.known_messages import about_message
from torchdoctor.rules.queries import suggesting

# What each status of NVML and of cuInit means, as a row of knowledge/messages.ini.
_NVML_MESSAGES = {
    4: "nvml-permission",
    15: "gpu-lost",
    16: "gpu-lost",
    17: "nvml-unknown",
    18: "nvml-mismatch",
    999: "nvml-unknown",
}
_CUDA_MESSAGES = {
    2: "cuda-init-memory",
    46: "cuda-busy",
    304: "cuda-304",
    500: "cuda-500",
    802: "cuda-802",
    803: "cuda-803",
    804: "cuda-804",
    999: "cuda-999",
}
_DRIVER = say.system("NVIDIA driver")


def driver_stub(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """A stand-in library that loads and does nothing is found before the real libcuda, libnvidia-ml or libtpu.

    The CUDA toolkit has such stubs for linking on machines with no driver. They often stay on LD_LIBRARY_PATH after an
    image is built.
    """
    hardware = snapshot.hardware
    failures = suggesting(snapshot, "driver-stub")
    if (stubs := hardware.driver.stubs) and (_wants_cuda(snapshot) or failures):
        drops = list(dict.fromkeys(filter(None, (entry_behind(snapshot, path) for path in stubs))))
        yield Diagnosis(
            f"the toolkit's link-time stub of {say.listed(map(paths.basename, stubs))} "
            "is found in place of NVIDIA's driver",
            explains=failures,
            culprits=[*(say.variable(drop.variable) for drop in drops[:1]), *map(say.file, stubs)],
            evidence=[
                f"{stubs[0]} is found first" + "".join(f", through {drop.variable}" for drop in drops[:1]),
                f"it answers every call with CUDA error {hardware.driver.cuda_status}"
                * bool(hardware.driver.cuda_status),
                say.quoted(failures),
            ],
            fixes=[
                drops
                or [
                    Advice(
                        f"Remove {paths.parent(stubs[0])} from /etc/ld.so.conf.d, "
                        "or the link to the stub, and run ldconfig."
                    )
                ]
            ],
            notes=["Reinstalling the driver does not help."],
            severity="error" if failures or hardware.of("nvidia") else "warning",
        )
    if hardware.libtpu_real is False and snapshot.package("torch_xla"):
        is_named = snapshot.variables.get("TPU_LIBRARY_PATH") == hardware.libtpu
        yield Diagnosis(
            "the libtpu that torch_xla picks is not a real one, so it cannot use a TPU",
            explains=failures,
            culprits=[say.file(hardware.libtpu), *[say.variable("TPU_LIBRARY_PATH")] * is_named],
            evidence=[f"{hardware.libtpu} is missing, or far too small to be libtpu"],
            fixes=[[SetVariable("TPU_LIBRARY_PATH", None) if is_named else Advice("Reinstall torch_xla[tpu].")]],
            severity="error" if hardware.of("google") else "warning",
        )


def driver_mismatch(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """NVIDIA's kernel module and its libraries are different versions.

    After an update the old module stays loaded until a reboot. In a container, a cuda-compat folder can hide the host's
    libcuda.
    """
    driver = snapshot.hardware.driver
    drop = entry_behind(snapshot, driver.library) if "compat" in driver.library else None
    for diagnosis in by_status(snapshot, "driver-mismatch"):
        yield (
            diagnosis
            if not drop
            else Diagnosis(
                "a forward-compatibility libcuda hides the one that fits NVIDIA's kernel module",
                explains=diagnosis.explains,
                culprits=[say.variable(drop.variable), say.file(driver.library)],
                evidence=[f"{driver.library} is found first", *diagnosis.evidence],
                fixes=[[drop]],
                notes=["Updating the host's driver does not help."],
            )
        )


def driver_too_old(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """The NVIDIA driver is older than the CUDA major version of this torch needs.

    Only the driver counts: torch brings its own CUDA runtime, and the "CUDA Version" that nvidia-smi prints is the
    newest that the driver supports. An older minor version works, and is only a note.
    """
    build, driver, host = snapshot.torch_build, snapshot.hardware.driver, snapshot.host
    failures = suggesting(snapshot, "driver-too-old")
    supported = driver.cuda or devices.cuda_of_driver(driver.version or driver.kernel_version)
    if not supported or (build.backend != "cuda" and not failures):
        return
    name = f"the NVIDIA driver {driver.version or driver.kernel_version}".strip()
    if failures or not devices.driver_runs(driver, build.runtime, host.system):
        floor = devices.driver_floor(build.runtime, "windows" if host.wsl else host.system)
        update: Fix = [_install_driver(snapshot, f"Update the NVIDIA driver{f' to {floor} or later' * bool(floor)}")]
        yield Diagnosis(
            f"this torch needs {f'CUDA {build.runtime}' if build.runtime else 'a newer CUDA'}, "
            f"and {name} supports only {supported}",
            explains=failures,
            culprits=[_DRIVER, say.package("torch")],
            evidence=[
                f"{snapshot.torch}: {build.evidence}" * bool(build.evidence),
                f"that needs driver {floor} or later" * bool(floor),
                say.quoted(failures),
            ],
            fixes=[update] if host.jetson else [[ChooseTorch("cuda")], update],
            notes=["A newer CUDA toolkit does not help: torch brings its own, and only the driver counts."],
            severity="error" if failures or snapshot.hardware.of("nvidia") else "warning",
        )
    elif (
        numbers(supported) < numbers(build.runtime)
        and not devices.is_past_driver_table(driver.version)
        and snapshot.examined
    ):
        yield Diagnosis(
            f"{name} is for CUDA {supported} and torch for {build.runtime}; "
            "that works, except for code compiled at run time",
            culprits=[_DRIVER],
            severity="note",
        )


def driver_not_ready(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """The NVIDIA driver cannot work yet: Fabric Manager is not running, a suspend upset it, or it hangs."""
    yield from by_status(snapshot, "driver-not-ready")
    if snapshot.hardware.driver.hung and _wants_cuda(snapshot):
        yield Diagnosis(
            "the NVIDIA driver does not answer",
            culprits=[_DRIVER],
            evidence=["a child process that asked it for its GPUs had to be stopped"],
            fixes=[[Advice("Look for Xid errors in `dmesg`, and reboot.")]],
        )


def driver_missing(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """The machine has a GPU that this torch was built for, and no working driver for it.

    torch still imports, as it wants the driver only on first use. A CUDA build on a machine with no GPU is a note.
    """
    hardware, driver, backend = snapshot.hardware, snapshot.hardware.driver, snapshot.torch_build.backend
    unlinked = [
        each
        for each in snapshot.failures_of(kinds.LIBRARY_MISSING)
        if libraries.stem(each.subject) in libraries.DRIVER_LIBRARIES
    ]
    failures = [*unlinked, *suggesting(snapshot, "driver-missing")]
    has_module = bool(driver.kernel_version) or driver.nvml_status == 0 or snapshot.host.wsl
    is_absent = hardware.surveyed and not hardware.stated and not driver.stubs and not (has_module and driver.library)
    has_device = bool(hardware.of("nvidia")) or snapshot.host.jetson
    if _wants_cuda(snapshot) and is_absent and has_device and not (snapshot.host.container and driver.kernel_version):
        yield _no_nvidia_driver(snapshot, failures, has_module)
    elif unlinked:
        is_fatal = any(not each.swallowed and each.observed for each in unlinked)
        yield Diagnosis(
            f"{unlinked[0].package or 'an extension'} loads only where NVIDIA's driver is installed",
            explains=unlinked,
            about=unlinked[0].package,
            culprits=[_DRIVER],
            evidence=[
                f"{say.needer(unlinked[0])} needs {unlinked[0].subject}, which no wheel supplies",
                say.quoted(unlinked),
            ],
            fixes=[[_install_driver(snapshot, "Use a machine with an NVIDIA GPU and install its driver")]],
            severity="error" if is_fatal else "note",
            others=["gpu-hidden"],
        )
    needed = {"rocm": ("amd", ("amdgpu",)), "xpu": ("intel", ("i915", "xe"))}.get(backend)
    if (
        needed
        and hardware.of(needed[0])
        and hardware.surveyed
        and not hardware.stated
        and not set(needed[1]) & set(hardware.kernel_modules)
    ):
        yield Diagnosis(
            f"the kernel driver for {hardware.of(needed[0])[0]} is not loaded",
            explains=failures,
            culprits=[say.system(needed[1][0])],
            evidence=[f"/sys/module has no {' or '.join(needed[1])}"],
            fixes=[
                [
                    Advice(
                        "Load it; if that fails, the kernel is too old for this GPU.",
                        ("sudo", "modprobe", needed[1][0]),
                    )
                ]
            ],
        )


def _no_nvidia_driver(snapshot: Snapshot, failures: list[Failure], has_module: bool) -> Diagnosis:
    hardware = snapshot.hardware
    state = "libcuda, the driver's library, cannot be found" if has_module else "NVIDIA's kernel module is not loaded"
    return Diagnosis(
        f"{say.listed(map(str, hardware.of('nvidia'))) or 'the GPU'} has no working driver",
        explains=failures,
        culprits=[_DRIVER],
        evidence=[
            state,
            "the nouveau driver holds the GPU, and has no CUDA" * ("nouveau" in hardware.kernel_modules),
            say.quoted(failures),
        ],
        fixes=[[_install_driver(snapshot, "Install NVIDIA's driver, or rebuild its module for this kernel,")]],
        notes=["The CUDA toolkit is not the driver, and reinstalling torch does not help."],
    )


def by_status(snapshot: Snapshot, code: str) -> Iterator[Diagnosis]:
    """What NVML or cuInit answered, where that has this code as its cause."""
    driver = snapshot.hardware.driver
    statuses = (("cuInit", driver.cuda_status, _CUDA_MESSAGES), ("NVML", driver.nvml_status, _NVML_MESSAGES))
    for asked, status, rows in statuses if _wants_cuda(snapshot) and driver.cuda_status != 0 else ():
        if status in rows and (
            diagnosis := about_message(snapshot, rows[status], code, f"{asked} fails with error {status}")
        ):
            yield diagnosis
            return


def _wants_cuda(snapshot: Snapshot) -> bool:
    return snapshot.torch_build.backend == "cuda"


def _install_driver(snapshot: Snapshot, action: str) -> Advice:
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
