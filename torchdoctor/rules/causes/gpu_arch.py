"""A build holds no code for this GPU."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import devices
from torchdoctor.knowledge.signature import Signature
from torchdoctor.model import steps
from torchdoctor.model.changes import Advice, ChooseTorch, Fix, Rebuild, SetVariable
from torchdoctor.model.failure import Reported
from torchdoctor.model.machine import Gpu
from torchdoctor.model.packages import Build, Package
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Fallback, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.meaning import Meaning, reported
from torchdoctor.rules.phrases import listed, quote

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
_FIND_ROCM_BUILD = "Find the GPU's target with `rocminfo`, and install a ROCm build of torch that has it."


def _owner_of_kernel(snapshot: Snapshot, failure: Reported) -> str:
    if failure.package or snapshot.extensions:
        return failure.package
    return "torch"


NO_CUDA_KERNEL = Meaning(
    "cuda.no-kernel",
    [
        Signature(
            "no kernel image is available",
            "RuntimeError: CUDA error: no kernel image is available for execution on the device",
        ),
        Signature("CUDA error: invalid device function", "RuntimeError: CUDA error: invalid device function"),
        Signature(
            "is not compatible with the current PyTorch installation",
            "with CUDA capability sm_120 is not compatible with the current PyTorch installation.",
            implies={"package": "torch"},
        ),
        Signature(
            "no longer supports this GPU because it is too old",
            "PyTorch no longer supports this GPU because it is too old.",
            implies={"package": "torch"},
        ),
    ],
    about=_owner_of_kernel,
)
GPU_ARCH_UNSUPPORTED.fallback(
    Fallback(
        NO_CUDA_KERNEL,
        "{package} holds no code for this GPU",
        fix="Install a build that has this GPU's architecture: cu128 or later for Blackwell, cu126 for Maxwell, "
        "Pascal and Volta.",
        culprit=blame.package("{package}"),
        trap=_NOT_THE_DRIVER,
    )
)

NO_ROCM_KERNEL = Meaning(
    "rocm.no-kernel",
    [
        Signature("HIP error: invalid device function", "RuntimeError: HIP error: invalid device function"),
        Signature("hipErrorNoBinaryForGpu", '"hipErrorNoBinaryForGpu: Unable to find code object for all devices!"'),
    ],
)
GPU_ARCH_UNSUPPORTED.fallback(
    Fallback(
        NO_ROCM_KERNEL,
        "this ROCm build holds no code for this GPU",
        fix=_FIND_ROCM_BUILD,
        culprit=blame.package("torch"),
        trap=f"{_OVERRIDE} works only within a family: 10.3.0 for RDNA2, 11.0.0 for RDNA3.",
    )
)

NO_ROCBLAS_KERNEL = Meaning(
    "rocm.no-rocblas-kernel",
    [
        Signature(
            "for GPU arch",
            "rocBLAS error: Cannot read /env/TensileLibrary.dat: Illegal seek for GPU arch : gfx900",
            r"TensileLibrary\S{0,40} [^:\n]{0,60}for GPU arch : (?P<arch>gfx\w+)",
        )
    ],
)
GPU_ARCH_UNSUPPORTED.fallback(
    Fallback(
        NO_ROCBLAS_KERNEL,
        "this ROCm build has no rocBLAS kernels for {arch}",
        fix=_FIND_ROCM_BUILD,
        culprit=blame.package("torch"),
        trap="The file is not damaged: it was never part of this build.",
    )
)

NEEDS_AMPERE = Meaning(
    "flash-attn.needs-ampere",
    [
        Signature(
            "only supports Ampere GPUs or newer", "RuntimeError: FlashAttention only supports Ampere GPUs or newer."
        )
    ],
)
GPU_ARCH_UNSUPPORTED.fallback(
    Fallback(
        NEEDS_AMPERE,
        "flash-attn has no code for GPUs before Ampere (sm_80)",
        fix="Use torch's own scaled_dot_product_attention on this GPU.",
        culprit=blame.package("flash-attn"),
    )
)

BUILT_WITHOUT_PTX = Meaning(
    "cuda.built-without-ptx",
    [Signature("missing PTX code", "Number of files missing PTX code for the highest compute capability: 3")],
    is_harmless=True,
)
GPU_ARCH_UNSUPPORTED.fallback(
    Fallback(
        BUILT_WITHOUT_PTX,
        "some files hold no PTX, so they will not run on GPUs newer than those that they were built for",
        fix="Build them with +PTX after the last entry of TORCH_CUDA_ARCH_LIST.",
        severity="note",
    )
)


@GPU_ARCH_UNSUPPORTED.rule
def no_code_for_gpu(snapshot: Snapshot) -> Iterator[Diagnosis]:
    torch, stated = snapshot.torch, snapshot.collected.gpus_are_stated
    gpus = devices.gpus_to_run_on(snapshot.hardware, snapshot.torch_build.backend)
    unfit = _unfit_gpus(snapshot, snapshot.torch_build, gpus)
    # A kernel that was seen to run outranks the targets that were read from the files.
    is_disproved = unfit == gpus and snapshot.passed(steps.DEVICE) and not stated
    if torch and unfit and not is_disproved:
        yield _unfit(snapshot, torch, snapshot.torch_build, unfit, gpus)
        return
    for extension in snapshot.extensions:
        if not extension.build or extension.bystander:
            continue
        if unfit := _unfit_gpus(snapshot, extension.build, gpus):
            yield _unfit(snapshot, extension, extension.build, unfit, gpus)


def _unfit_gpus(snapshot: Snapshot, build: Build, gpus: list[Gpu]) -> list[Gpu]:
    if not build.gpu_targets or build.backend != snapshot.torch_build.backend:
        return []
    override = _override(snapshot)
    return [gpu for gpu in gpus if not devices.any_runs(build.gpu_targets, override or gpu.arch, build.runtime)]


def _override(snapshot: Snapshot) -> str:
    """The target that ROCm is told to take every GPU for."""
    if snapshot.torch_build.backend != "rocm" or snapshot.collected.gpus_are_stated:
        return ""
    return devices.arch_of_override(snapshot.variables.get(_OVERRIDE, ""))


def _unfit(snapshot: Snapshot, package: Package, build: Build, unfit: list[Gpu], gpus: list[Gpu]) -> Diagnosis:
    failures = reported(snapshot, NO_CUDA_KERNEL, NO_ROCM_KERNEL, NO_ROCBLAS_KERNEL, NEEDS_AMPERE)
    evidence = [f"it has code for {' '.join(build.gpu_targets)}"]
    if override := _override(snapshot):
        evidence.append(f"{_OVERRIDE} asks for {override}")
    has_other_gpu = unfit != gpus and not snapshot.collected.gpus_are_stated
    return Diagnosis(
        f"{package} holds no code for {listed(unfit)}",
        explains=failures,
        about=package.name,
        culprits=[blame.package(package.name)],
        evidence=[*evidence, quote(*failures)],
        fixes=_fixes(snapshot, package, build, unfit[0], gpus),
        notes=[_NOT_THE_DRIVER],
        severity="warning" if has_other_gpu and not failures else "error",
    )


def _fixes(snapshot: Snapshot, package: Package, build: Build, unfit: Gpu, gpus: list[Gpu]) -> list[Fix]:
    other_build: Fix = [ChooseTorch(build.backend) if package.role == "torch" else Rebuild(package.name)]
    if _override(snapshot) and devices.any_runs(build.gpu_targets, unfit.arch):
        return [[SetVariable(_OVERRIDE, None)]]
    substitute = devices.gfx_substitute(unfit.arch)
    if substitute in build.gpu_targets and len({gpu.arch for gpu in gpus}) == 1:  # it applies to every GPU
        return [[SetVariable(_OVERRIDE, devices.override_value(substitute))], other_build]
    if snapshot.host.jetson:
        advice = "Install NVIDIA's torch wheel for your JetPack: the ordinary wheels have no code for this chip."
        return [[Advice(advice)]]
    return [other_build]
