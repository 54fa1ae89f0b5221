"""A build holds no code for this GPU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from torchdoctor.knowledge import devices, visibility
from torchdoctor.knowledge.visibility import VisibleGpu
from torchdoctor.model import steps
from torchdoctor.model.changes import Advice, ChooseTorch, Fix, Rebuild, SetVariable
from torchdoctor.model.failure import Failure, Reported
from torchdoctor.model.grouping import distinct
from torchdoctor.model.machine import Gpu
from torchdoctor.model.packages import Build, Package
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Fallback, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.gpus import holds_gpu_code, is_published_for, met_by_program, show_only, visible_to_torch
from torchdoctor.rules.phrases import listed, quote
from torchdoctor.rules.queries import BLAMED_PACKAGE, callers, is_vague, reported

GPU_ARCH_UNSUPPORTED = Cause(
    "gpu-arch-unsupported",
    Tier.GPU_CODE,
    """torch or an extension holds no code for this GPU, which is too new or too old for the build.

    is_available() is still true, and the first kernel fails with "no kernel image". NVIDIA's code runs on later minor
    versions of the same major; PTX runs on anything newer; AMD's runs on its own target alone.
    """,
    about_devices=True,
)

_OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
_NOT_THE_DRIVER = "A newer driver or toolkit alone does not help, and is_available() is true regardless."


def _owner_of_kernel(snapshot: Snapshot, failure: Reported) -> str:
    """Return the innermost package that is known to have kernels, where the message names none."""
    if failure.package:
        return failure.package
    for name in callers(failure, besides="torch"):
        if holds_gpu_code(snapshot, name):
            return name
    return "" if snapshot.extensions else "torch"


def _get_other_build(failure: Failure) -> Advice:
    for_torch = "cu128 or later for Blackwell, cu126 for Maxwell, Pascal and Volta"
    if failure.package and failure.package != "torch":
        return Advice(
            f"If {failure.package} has kernels of its own, compile it again with this GPU's compute capability in "
            f"TORCH_CUDA_ARCH_LIST. If a plain torch operation fails too, install another torch: {for_torch}."
        )
    return Advice(f"Install a build that has this GPU's architecture: {for_torch}.")


NO_CUDA_KERNEL = "cuda.no-kernel"
BLAMED_PACKAGE[NO_CUDA_KERNEL] = _owner_of_kernel
GPU_ARCH_UNSUPPORTED.fallback(
    Fallback(
        NO_CUDA_KERNEL,
        "{package} holds no code for this GPU",
        fix=_get_other_build,
        culprit=blame.package("{package}"),
        note=_NOT_THE_DRIVER,
    )
)

NO_ROCM_KERNEL = "rocm.no-kernel"

NO_ROCBLAS_KERNEL = "rocm.no-rocblas-kernel"

NEEDS_AMPERE = "flash-attn.needs-ampere"


@GPU_ARCH_UNSUPPORTED.rule
def no_code_for_gpu(snapshot: Snapshot) -> Iterator[Diagnosis]:
    if not snapshot.torch:
        return
    failures = reported(snapshot, NO_CUDA_KERNEL, NO_ROCM_KERNEL, NO_ROCBLAS_KERNEL, NEEDS_AMPERE)
    visible = visible_to_torch(snapshot)
    unfit = [shown for shown in visible if _torch_lacks_code(snapshot, shown, failures)]
    usable = _usable(visible, unfit)
    yield from _extensions_without_code(snapshot, usable, met_by_program(failures))
    in_test = [failure for failure in snapshot.failures if failure.step == steps.DEVICE and is_vague(failure)]
    # The processor's graphics matter only once they have got in the way.
    is_only_graphics = bool(usable) and all(devices.is_integrated(shown.gpu) for shown in unfit)
    is_harmless = is_only_graphics and not failures and not in_test
    if unfit and not is_harmless:
        is_sole_fault = all(shown in unfit for shown in visible if shown.failed)
        explained = [*failures, *in_test] if is_sole_fault else failures
        yield _unfit(snapshot, snapshot.torch, unfit, usable, explained)


def _extensions_without_code(
    snapshot: Snapshot, usable: list[VisibleGpu], failures: Sequence[Failure]
) -> Iterator[Diagnosis]:
    for extension in snapshot.extensions:
        if not extension.build or extension.bystander:
            continue
        if unfit := [shown for shown in usable if _lacks_target(snapshot, extension.build, shown.gpu)]:
            yield _unfit(snapshot, extension, unfit, _usable(usable, unfit), failures)


def _torch_lacks_code(snapshot: Snapshot, shown: VisibleGpu, failures: list[Reported]) -> bool:
    """Return whether torch has no code for the GPU.

    What a kernel was seen to do outranks the targets that were read from the files.
    """
    if shown.passed or (shown.test is None and snapshot.passed(steps.DEVICE)):
        return False
    if shown.test and any(failure.words in shown.test.error for failure in failures):
        return True
    return _lacks_target(snapshot, snapshot.torch_build, shown.gpu)


def _usable(visible: list[VisibleGpu], unfit: list[VisibleGpu]) -> list[VisibleGpu]:
    """Return the other GPUs that a program could use. Integrated graphics are no substitute for a card."""
    cards = [shown for shown in visible if not devices.is_integrated(shown.gpu)]
    others = [shown for shown in cards or visible if shown not in unfit and not shown.failed]
    return [shown for shown in others if shown.gpu.arch]


def _lacks_target(snapshot: Snapshot, build: Build, gpu: Gpu) -> bool:
    if not gpu.arch or not build.gpu_targets or build.backend != snapshot.torch_build.backend:
        return False
    archs = [_override(snapshot) or gpu.arch, *_node_overrides(snapshot, gpu)]
    return not any(devices.any_runs(build.gpu_targets, arch, build.runtime) for arch in archs)


def _override(snapshot: Snapshot) -> str:
    """Return the target that ROCm is told to take every GPU for."""
    if snapshot.torch_build.backend != "rocm" or snapshot.collected.gpus_are_stated:
        return ""
    return devices.arch_of_override(snapshot.variables.get(_OVERRIDE, ""))


def _node_overrides(snapshot: Snapshot, gpu: Gpu) -> list[str]:
    """Return the targets set for single GPUs that may be for this one. They go by a number that the Snapshot lacks."""
    if snapshot.collected.gpus_are_stated:
        return []
    values = [value for name, value in snapshot.variables.items() if name.startswith(f"{_OVERRIDE}_")]
    return [arch for arch in map(devices.arch_of_override, values) if arch[:-2] == gpu.arch[:-2]]


def _unfit(
    snapshot: Snapshot, package: Package, unfit: list[VisibleGpu], usable: list[VisibleGpu], failures: Sequence[Failure]
) -> Diagnosis:
    build = package.build or Build()
    evidence = []
    if build.gpu_targets:
        evidence.append(f"it has code for {' '.join(build.gpu_targets)}")
    if override := _override(snapshot):
        evidence.append(f"{_OVERRIDE} asks for {override}")
    if snapshot.collected.gpus_are_stated:  # each of them must work
        usable = []
    if usable:
        evidence.append(f"it can use {listed(shown.gpu for shown in usable)}")
    has_stopped_program = any(not failure.swallowed for failure in met_by_program(failures))
    return Diagnosis(
        f"{package} holds no code for {listed(shown.gpu for shown in unfit)}",
        explains=failures,
        about=package.name,
        culprits=[blame.package(package.name)],
        evidence=[*evidence, quote(*failures)],
        fixes=_fixes(snapshot, package, [shown.gpu for shown in unfit], usable),
        notes=[_NOT_THE_DRIVER],
        severity="warning" if usable and not has_stopped_program else "error",
    )


def _fixes(snapshot: Snapshot, package: Package, unfit: list[Gpu], usable: list[VisibleGpu]) -> list[Fix]:
    targets = package.build.gpu_targets if package.build else ()
    if _override(snapshot) and devices.any_runs(targets, unfit[0].arch):
        return [[SetVariable(_OVERRIDE, None)]]
    sees_only_graphics = package.role == "torch" and not usable and all(map(devices.is_integrated, unfit))
    if sees_only_graphics and snapshot.hardware.of("nvidia") and snapshot.hardware.driver.kernel_version:
        return [[ChooseTorch("cuda")]]
    archs = distinct(gpu.arch for gpu in visibility.gpus_to_run_on(snapshot, snapshot.torch_build.backend))
    other_build: Fix = [ChooseTorch(snapshot.torch_build.backend) if package.role == "torch" else Rebuild(package.name)]
    would_help = package.role != "torch" or is_published_for(snapshot, archs)
    if usable:
        hide: Fix = [show_only(snapshot, usable)]
        if all(map(devices.is_integrated, unfit)):
            return [hide]
        if not _are_weaker(unfit, usable):
            return [other_build, hide]
        return [hide, other_build] if would_help else [hide]
    substitute = devices.gfx_substitute(unfit[0].arch)
    if substitute in targets and len(archs) == 1:  # it applies to every GPU
        override: Fix = [SetVariable(_OVERRIDE, devices.override_value(substitute))]
        return [override, other_build] if would_help else [override]
    return [other_build]


def _are_weaker(unfit: list[Gpu], usable: list[VisibleGpu]) -> bool:
    newest_usable = max(devices.generation(shown.gpu.arch) for shown in usable)
    return all(devices.generation(gpu.arch) < newest_usable for gpu in unfit)
