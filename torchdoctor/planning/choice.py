"""Which published torch suits a machine."""

from __future__ import annotations

from collections.abc import Callable

from torchdoctor.knowledge import devices, releases
from torchdoctor.knowledge.releases import TorchWheel
from torchdoctor.model.names import numbers, public, series
from torchdoctor.model.snapshot import Snapshot


def platform_of(snapshot: Snapshot) -> tuple[str, str]:
    """The system and the processor. Where pasted text does not say, the commonest."""
    system = snapshot.host.system or "linux"
    commonest = "aarch64" if system == "macos" else "x86_64"
    return system, snapshot.interpreter.machine or snapshot.host.machine or commonest


def natural_backend(snapshot: Snapshot) -> str:
    """That of the machine's GPU. With none in sight torch keeps its own: its jobs may run on another node."""
    gpus = [gpu for gpu in snapshot.hardware.gpus if not devices.is_integrated(gpu)]
    usable = [gpu for gpu in gpus if gpu.arch or gpu.vendor != "amd"]  # ROCm does not list a GPU that is too old
    backends = [devices.BACKEND_OF_VENDOR[gpu.vendor] for gpu in usable if gpu.vendor in devices.BACKEND_OF_VENDOR]
    current = snapshot.torch_build.backend
    if backends and current not in backends:
        return backends[0]
    return current or ("cpu" if snapshot.collected.gpus else "")


def choose(
    snapshot: Snapshot, backend: str, *, pypi_only: bool = False, accept: Callable[[str], bool] = lambda version: True
) -> TorchWheel | None:
    """The smallest move: the installed version if it has a build that suits, and otherwise the newest.

    With no backend, any will do. PyPI's build also serves as a CPU build, where nothing smaller is to be had.
    """
    offered = [wheel for wheel in releases.published(*platform_of(snapshot)) if wheel.on_pypi or not pypi_only]
    accepted = [wheel for wheel in offered if accept(wheel.version)]
    wheels = [wheel for wheel in accepted if _installs(snapshot, wheel) and _serves(snapshot, wheel, backend)]
    return max(wheels, key=lambda wheel: _merit(snapshot, wheel, backend), default=None)


def _installs(snapshot: Snapshot, wheel: TorchWheel) -> bool:
    interpreter, host = snapshot.interpreter, snapshot.host
    if host.libc == "musl" or (interpreter.free_threaded and not releases.has_free_threaded_wheels(wheel.version)):
        return False
    python = numbers(interpreter.version)[:2]
    if python and not numbers(wheel.pythons[0]) <= python <= numbers(wheel.pythons[1]):
        return False
    system_version = numbers(host.libc_version if host.system == "linux" else host.os_version)
    if not system_version:
        return True
    major_and_minor = (*system_version, 0)[:2]  # macOS may give only a major
    return major_and_minor >= numbers(wheel.floor)


def _serves(snapshot: Snapshot, wheel: TorchWheel, backend: str) -> bool:
    build, hardware = wheel.build, snapshot.hardware
    if backend in ("", "cpu"):
        return build.backend == backend or wheel.on_pypi
    if build.backend != backend:
        return False
    if backend == "cuda" and not devices.driver_runs(hardware.driver, build.runtime, platform_of(snapshot)[0]):
        return False
    gpus = devices.gpus_to_run_on(hardware, backend)
    return all(devices.any_runs(wheel.targets, gpu.arch, build.runtime) for gpu in gpus)


def _merit(snapshot: Snapshot, wheel: TorchWheel, backend: str) -> tuple[object, ...]:
    """A sort key: the greatest is the best, and an earlier item outweighs all later ones."""
    installed = public(snapshot.torch.version) if snapshot.torch else ""
    newest_cuda = numbers(devices.newest_cuda(snapshot.hardware.driver))
    is_past_driver = backend == "cuda" and bool(newest_cuda) and newest_cuda < numbers(wheel.build.runtime)
    return (
        wheel.version == installed,
        series(wheel.version) == series(installed),
        numbers(wheel.version),
        wheel.build.backend == backend,
        wheel.variant == releases.variant_of(snapshot.torch_build),
        wheel.on_pypi,
        not is_past_driver,
    )
