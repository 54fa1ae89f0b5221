"""Choose the published torch that suits a machine."""

from __future__ import annotations

from collections.abc import Callable

from torchdoctor.knowledge import devices, releases, visibility
from torchdoctor.knowledge.releases import TorchWheel
from torchdoctor.model.failure import MissingSymbolVersion, NeedsNewerMacos, Reported
from torchdoctor.model.names import numbers, public, series
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.context import knows_host, platform_of

_CODE_TOO_NEW = "cuda.code-too-new"  # the id of a message


def natural_backend(snapshot: Snapshot) -> str:
    """Return the backend of the machine's GPU.

    With no GPU in sight, torch keeps its own backend, since its jobs may run on another node.
    """
    current = snapshot.torch_build.backend
    if current in devices.BACKEND_OF_VENDOR.values() and _may_be_in_use(snapshot, current):
        return current
    gpus = [gpu for gpu in devices.readiest_first(snapshot.hardware) if not devices.is_integrated(gpu)]
    usable = [gpu for gpu in gpus if gpu.arch or gpu.vendor != "amd"]  # ROCm does not list a GPU that is too old
    backends = [devices.BACKEND_OF_VENDOR[gpu.vendor] for gpu in usable]
    if backends and current not in backends:
        return backends[0]
    if not current and devices.newest_cuda(snapshot.hardware.driver):  # a text may name the driver and no GPU
        return "cuda"
    return current or ("cpu" if snapshot.collected.gpus else "")


def _may_be_in_use(snapshot: Snapshot, backend: str) -> bool:
    is_unlisted = snapshot.collected.gpus and not visibility.can_list(snapshot, backend)
    return is_unlisted or snapshot.kernel_ran or bool(devices.gpus_of(snapshot.hardware, backend))


def choose(
    snapshot: Snapshot, backend: str, *, pypi_only: bool = False, accept: Callable[[str], bool] = lambda version: True
) -> TorchWheel | None:
    """Return the wheel to install: of the installed version if that has a build that suits, and else the newest.

    With no backend, any will do. PyPI's build also serves as a CPU build, where no smaller one is available.
    """
    reachable = [wheel for wheel in _offered(snapshot, backend) if wheel.on_pypi or not pypi_only]
    accepted = [wheel for wheel in reachable if accept(wheel.version) and _installs(snapshot, wheel)]
    for archs in _arch_choices(snapshot, backend):
        if wheels := [wheel for wheel in accepted if _serves(snapshot, wheel, backend, archs)]:
            return max(wheels, key=lambda wheel: _preference(snapshot, wheel, backend))
    return None


def _offered(snapshot: Snapshot, backend: str) -> list[TorchWheel]:
    """Return the published wheels.

    A fix for pasted text names PyTorch's index. Where the system is unknown, a CUDA build must exist for Windows too.
    """
    system, machine = platform_of(snapshot)
    wheels = [wheel for wheel in releases.published(system, machine) if wheel.on_index or knows_host(snapshot)]
    if snapshot.host.system or backend != "cuda" or machine != "x86_64":
        return wheels
    on_windows = {(wheel.version, wheel.variant) for wheel in releases.published("windows", machine)}
    return [wheel for wheel in wheels if (wheel.version, wheel.variant) in on_windows]


def _arch_choices(snapshot: Snapshot, backend: str) -> list[list[str]]:
    """Return the architectures that a build should have code for, and then what to settle for if none has."""
    archs = [gpu.arch for gpu in visibility.gpus_to_run_on(snapshot, backend)]
    if not archs or not snapshot.collected.drivers:  # a GPU that was stated must work as it is
        return [archs]
    under_override = [devices.gfx_substitute(arch) or arch for arch in archs]
    return [archs, under_override, [max(archs, key=devices.generation)]]


def _installs(snapshot: Snapshot, wheel: TorchWheel) -> bool:
    interpreter, host = snapshot.interpreter, snapshot.host
    python = numbers(interpreter.version)[:2]
    if host.libc == "musl":
        return False
    if interpreter.free_threaded and not _has_free_threaded_build(wheel, python):
        return False
    if python and not numbers(wheel.pythons[0]) <= python <= numbers(wheel.pythons[1]):
        return False
    system_version = numbers(host.libc_version if host.system == "linux" else host.os_version)
    if not system_version:
        return all(numbers(wheel.floor) < lacking for lacking in _systems_it_is_older_than(snapshot))
    major_and_minor = (*system_version, 0)[:2]  # macOS may give only a major
    return major_and_minor >= numbers(wheel.floor)


def _systems_it_is_older_than(snapshot: Snapshot) -> list[tuple[int, ...]]:
    """Return the versions of glibc or macOS that the loader's errors show the system to be older than."""
    symbol_versions = [failure.version for failure in snapshot.failures_of(MissingSymbolVersion)]
    glibcs = [version.removeprefix("GLIBC_") for version in symbol_versions if version.startswith("GLIBC_2")]
    macoses = [failure.version for failure in snapshot.failures_of(NeedsNewerMacos)]
    return [numbers(version) for version in (*glibcs, *macoses)]


def _has_free_threaded_build(wheel: TorchWheel, python: tuple[int, ...]) -> bool:
    return python in map(numbers, wheel.free_threaded) if python else bool(wheel.free_threaded)


def _serves(snapshot: Snapshot, wheel: TorchWheel, backend: str, archs: list[str]) -> bool:
    build = wheel.build
    if backend in ("", "cpu"):
        return build.backend == backend or wheel.on_pypi
    if build.backend != backend or (backend == "cuda" and not _driver_runs(snapshot, build.runtime)):
        return False
    if snapshot.host.jetson and not archs:  # few of its chips run what is built for other GPUs
        return False
    return all(devices.any_runs(wheel.targets, arch, build.runtime) for arch in archs)


def _driver_runs(snapshot: Snapshot, cuda: str) -> bool:
    """Return whether the driver can run this CUDA version.

    A driver runs later minor versions of its CUDA, unless it was seen to refuse the installed one's code.
    """
    driver = snapshot.hardware.driver
    supported, installed = numbers(devices.newest_cuda(driver)), numbers(snapshot.torch_build.runtime)
    is_later_minor = supported[:1] == installed[:1] and supported < installed
    was_refused = any(failure.message_id == _CODE_TOO_NEW for failure in snapshot.failures_of(Reported))
    if is_later_minor and was_refused:
        return numbers(cuda) <= supported
    return devices.driver_runs(driver, cuda, platform_of(snapshot)[0])


def _preference(snapshot: Snapshot, wheel: TorchWheel, backend: str) -> tuple[object, ...]:
    """Return a sort key. The greatest is the best, and an earlier item outweighs all later ones."""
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
