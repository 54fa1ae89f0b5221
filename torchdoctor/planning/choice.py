"""Which published torch suits a machine."""

from __future__ import annotations

from collections.abc import Callable

from torchdoctor.knowledge import devices, releases
from torchdoctor.knowledge.releases import TorchWheel
from torchdoctor.model.machine import Gpu
from torchdoctor.model.names import numbers, public, series
from torchdoctor.model.snapshot import Snapshot


def platform_of(snapshot: Snapshot) -> tuple[str, str]:
    """Where pasted text does not say, the commonest."""
    system = snapshot.host.system or "linux"
    return system, snapshot.interpreter.machine or snapshot.host.machine or (
        "aarch64" if system == "macos" else "x86_64"
    )


def natural_backend(snapshot: Snapshot) -> str:
    """That of the machine's GPU, or of its torch where the GPUs are not known."""
    hardware = snapshot.hardware
    backends = [
        devices.BACKEND_OF_VENDOR.get(gpu.vendor)
        for gpu in hardware.gpus
        if not devices.is_integrated(gpu) and (gpu.arch or gpu.vendor != "amd")
    ]
    current = snapshot.torch_build.backend
    if current in backends or not (hardware.surveyed or backends):
        return current
    return next(filter(None, backends), "cpu")


def choose(
    snapshot: Snapshot, backend: str, *, pypi_only: bool = False, accept: Callable[[str], bool] = lambda version: True
) -> TorchWheel | None:
    """The smallest move: the installed version if it has a build that suits, and otherwise the newest.

    With no backend, any will do. Any build also serves as a CPU build, where nothing smaller is to be had.
    """
    system, machine = platform_of(snapshot)
    gpus = [gpu for gpu in snapshot.hardware.gpus if gpu.arch and devices.BACKEND_OF_VENDOR.get(gpu.vendor) == backend]
    gpus = [gpu for gpu in gpus if not devices.is_integrated(gpu)] or gpus
    installed = public(snapshot.torch.version) if snapshot.torch else ""
    driver = snapshot.hardware.driver
    driver_cuda = numbers(driver.cuda or devices.cuda_of_driver(driver.version or driver.kernel_version))

    def suits(wheel: TorchWheel) -> bool:
        build = wheel.build
        is_backend = build.backend == backend or (backend in ("", "cpu") and wheel.on_pypi)
        has_driver = backend != "cuda" or devices.driver_runs(driver, build.runtime, system)
        return (
            is_backend
            and has_driver
            and (wheel.on_pypi or not pypi_only)
            and _installs(snapshot, wheel)
            and _runs(wheel, gpus)
        )

    def merit(wheel: TorchWheel) -> tuple[object, ...]:
        is_within_driver = not driver_cuda or backend != "cuda" or numbers(wheel.build.runtime) <= driver_cuda
        nearness = (wheel.version == installed, series(wheel.version) == series(installed))
        return nearness, numbers(wheel.version), wheel.build.backend == backend, wheel.on_pypi, is_within_driver

    return max(
        (wheel for wheel in releases.published(system, machine) if accept(wheel.version) and suits(wheel)),
        key=merit,
        default=None,
    )


def _installs(snapshot: Snapshot, wheel: TorchWheel) -> bool:
    interpreter, host = snapshot.interpreter, snapshot.host
    python = numbers(interpreter.version)[:2]
    floor = numbers(host.libc_version if host.system == "linux" else host.os_version)[:2]
    return (
        host.libc != "musl"
        and (not python or numbers(wheel.pythons[0]) <= python <= numbers(wheel.pythons[1]))
        and (not interpreter.free_threaded or releases.has_free_threaded_wheels(wheel.version))
        and (not floor or (*floor, 0)[:2] >= numbers(wheel.floor))
    )


def _runs(wheel: TorchWheel, gpus: list[Gpu]) -> bool:
    return all(devices.any_runs(wheel.targets, gpu.arch, wheel.build.runtime) for gpu in gpus)
