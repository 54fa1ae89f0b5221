"""torch cannot use the machine's GPU, because it was built for the CPU or for another vendor."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import devices, visibility
from torchdoctor.model import steps
from torchdoctor.model.changes import Advice, Change, ChooseTorch, Fix, Satisfy, SetVariable
from torchdoctor.model.failure import Failure, MissingName, Reported
from torchdoctor.model.machine import Gpu
from torchdoctor.model.packages import BACKEND_NAMES, Requirement
from torchdoctor.model.snapshot import Snapshot, Unchecked
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Fallback, Tier
from torchdoctor.rules.causes.gpu.driver_missing import NO_NVIDIA_DRIVER, NO_XPU_DEVICE, is_libcuda_unknown
from torchdoctor.rules.causes.gpu.gpu_access import (
    CONTAINER_OPTIONS,
    NO_CUDA_DEVICE,
    NO_ROCM_DEVICE,
    absent_device_file,
    is_withheld,
)
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.gpus import (
    gpus_for_torch,
    is_newer_than_published,
    is_published_for,
    met_by_program,
    was_kernel_tried,
)
from torchdoctor.rules.missing_names import is_of_gpu_builds
from torchdoctor.rules.phrases import listed, quote, torch_evidence
from torchdoctor.rules.queries import reported

GPU_UNUSED = Cause(
    "gpu-unused",
    Tier.NO_GPU,
    """The machine has an accelerator, and this torch was built for the CPU alone or for another vendor's.

    PyPI's torch is CPU-only on Windows and for CUDA on Linux; every other build comes from PyTorch's own index.
    Integrated graphics that torch has no use for raise nothing.
    """,
    about_devices=True,
)

BUILT_WITHOUT_CUDA = "torch.built-without-cuda"


def _text_names_amd_gpu(snapshot: Snapshot) -> bool:
    return not snapshot.collected.files and bool(snapshot.hardware.of("amd"))


def _may_need_cuda_build(snapshot: Snapshot) -> bool:
    if snapshot.collected.files:
        return snapshot.torch_build.backend != "cuda"
    return not _text_names_amd_gpu(snapshot)


GPU_UNUSED.fallback(
    Fallback(
        BUILT_WITHOUT_CUDA,
        "the program asks for CUDA, but this torch was built without it",
        fix=ChooseTorch("cuda"),
        culprit=blame.package("torch"),
        note="Installing the CUDA toolkit does not help: it is torch that must be a CUDA build.",
        when=_may_need_cuda_build,
    )
)
GPU_UNUSED.fallback(
    Fallback(
        BUILT_WITHOUT_CUDA,
        "the program asks for a GPU, but this torch was built without support for one",
        fix="For an AMD GPU, install a ROCm build of torch, as https://pytorch.org/get-started/locally or AMD says for "
        "your system. Programs use it under the name cuda.",
        culprit=blame.package("torch"),
        note="A CUDA build of torch does not run on an AMD GPU.",
        when=_text_names_amd_gpu,
    )
)

CUDA_NOT_AVAILABLE = "torch.cuda-not-available"

BUILT_WITHOUT_XPU = "torch.built-without-xpu"

BUILT_WITHOUT_MPS = "torch.built-without-mps"


@GPU_UNUSED.rule
def cuda_on_a_mac(snapshot: Snapshot) -> Iterator[Diagnosis]:
    failures = reported(snapshot, BUILT_WITHOUT_CUDA)
    if failures and snapshot.host.system == "macos":
        use_mps = Advice('Use the device "mps" where the program says "cuda", if torch.backends.mps.is_available().')
        yield Diagnosis(
            "the program asks for CUDA, which no Mac has",
            explains=failures,
            culprits=[blame.system("macOS")],
            evidence=[quote(*failures)],
            fixes=[[use_mps]],
            notes=["No build of torch brings CUDA to a Mac."],
        )


@GPU_UNUSED.rule
def no_gpu_of_torchs_kind(snapshot: Snapshot) -> Iterator[Diagnosis]:
    if gpus_for_torch(snapshot) or snapshot.kernel_ran or snapshot.host.system == "macos":
        return
    build = snapshot.torch_build
    failures = reported(
        snapshot,
        BUILT_WITHOUT_CUDA,
        BUILT_WITHOUT_XPU,
        BUILT_WITHOUT_MPS,
        CUDA_NOT_AVAILABLE,
        NO_NVIDIA_DRIVER,
        NO_CUDA_DEVICE,
        NO_ROCM_DEVICE,
    )
    in_test = [failure for failure in reported(snapshot, NO_ROCM_DEVICE, NO_XPU_DEVICE) if failure.step == steps.DEVICE]
    requests = met_by_program(failures)
    is_known_absent = visibility.can_list(snapshot, build.backend)
    may_use_unlisted = snapshot.collected.gpus and _is_unlisted_gpu_possible(snapshot) and not (requests or in_test)
    idle = _idle_gpus(snapshot)
    if idle and build.backend and not may_use_unlisted:
        yield _other_build(snapshot, idle, [*requests, *in_test])
    elif requests and is_known_absent:
        yield _asked_for_none(snapshot, [*requests, *in_test])
    elif in_test:
        yield _torch_finds_none(snapshot, in_test)
    elif build.backend in CONTAINER_OPTIONS and is_known_absent and not snapshot.kernel_tests:
        summary = f"no GPU was found for this {build.label} build of torch, so it runs on the CPU"
        yield Diagnosis(summary, culprits=[blame.system("GPU")], severity="note")


@GPU_UNUSED.rule
def gpu_has_no_device_file(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report a GPU with no device file. It is a note, since this may be an image that is being built."""
    absent = absent_device_file(snapshot)
    if absent and not is_withheld(snapshot, snapshot.torch_build.backend):
        summary = f"there is no {absent} for {listed(gpus_for_torch(snapshot))}, so torch runs on the CPU"
        options = CONTAINER_OPTIONS[snapshot.torch_build.backend]
        advice = Advice(f"Start a container with `{options}`. Outside one, look for the driver's errors in `dmesg`.")
        yield Diagnosis(summary, culprits=[blame.file(absent)], fixes=[[advice]], severity="note")


def _is_unlisted_gpu_possible(snapshot: Snapshot) -> bool:
    backend = snapshot.torch_build.backend
    return backend in CONTAINER_OPTIONS and not visibility.can_list(snapshot, backend)


def unchecked_gpu(snapshot: Snapshot) -> Iterator[Unchecked]:
    """Yield a remark where neither the files nor a kernel test have shown whether torch has a GPU."""
    if not snapshot.collected.drivers or was_kernel_tried(snapshot):
        return
    if _is_unlisted_gpu_possible(snapshot) and not gpus_for_torch(snapshot):
        yield Unchecked("the GPU", "this system does not list it, and no kernel was tried")
    elif is_libcuda_unknown(snapshot):
        yield Unchecked("the GPU", "only torch knows where Nix keeps libcuda, and no kernel was tried")


def has_accelerator(snapshot: Snapshot) -> bool:
    """Return whether the installed packages could use some accelerator. It is true where we cannot see."""
    plugins = [devices.PLUGIN_OF_VENDOR.get(gpu.vendor) for gpu in snapshot.hardware.gpus]
    has_plugin = any(plugin and snapshot.package(plugin) for plugin in plugins)
    may_be_unlisted = snapshot.collected.gpus and _is_unlisted_gpu_possible(snapshot)
    return bool(gpus_for_torch(snapshot)) or snapshot.kernel_ran or has_plugin or may_be_unlisted


def required_and_absent(snapshot: Snapshot) -> Diagnosis:
    """Return the error for --require-gpu, when no other finding says why there is no GPU."""
    return Diagnosis(
        "a GPU is required, and there is none that this torch can use",
        culprits=[blame.system("GPU")],
        evidence=[f"torch is a {snapshot.torch_build.label} build"] if snapshot.torch else [],
        fixes=[[Advice("Run where there is a GPU, or state the one that this will run on with --gpu.")]],
        code=GPU_UNUSED.code,
    )


def _idle_gpus(snapshot: Snapshot) -> list[Gpu]:
    """Return the GPUs that torch does not use. The one to choose a build for comes first."""
    gpus = devices.readiest_first(snapshot.hardware)
    if snapshot.host.jetson and snapshot.torch_build.backend == "cpu":  # each has a GPU, listed or not
        return gpus or [Gpu("nvidia", "this Jetson's GPU")]
    return [gpu for gpu in gpus if _is_worth_using(snapshot, gpu)]


def _is_worth_using(snapshot: Snapshot, gpu: Gpu) -> bool:
    backend = devices.BACKEND_OF_VENDOR[gpu.vendor]
    if not snapshot.collected.drivers:  # the user or the text named it
        return True
    if devices.is_integrated(gpu) or is_withheld(snapshot, backend):
        return False
    if not gpu.arch:  # an AMD GPU that the compute driver does not list is too old for ROCm
        return gpu.vendor != "amd"
    arch = devices.gfx_substitute(gpu.arch) or gpu.arch
    return is_published_for(snapshot, [arch]) or is_newer_than_published(snapshot, gpu)


def _other_build(snapshot: Snapshot, idle: list[Gpu], failures: list[Failure]) -> Diagnosis:
    current, wanted = snapshot.torch_build.backend, devices.BACKEND_OF_VENDOR[idle[0].vendor]
    kind = "CPU-only" if current == "cpu" else f"built for {BACKEND_NAMES.get(current)}"
    name = BACKEND_NAMES[wanted]
    article = "an" if wanted == "xpu" else "a"
    fix: list[Change] = [ChooseTorch(wanted)]
    substitute = devices.gfx_substitute(idle[0].arch)
    if substitute and snapshot.collected.drivers and not is_published_for(snapshot, [idle[0].arch]):
        fix.append(SetVariable("HSA_OVERRIDE_GFX_VERSION", devices.override_value(substitute)))
    return Diagnosis(
        f"this torch is {kind}, so it cannot use {listed(idle)}",
        explains=failures,
        culprits=[blame.package("torch")],
        evidence=[torch_evidence(snapshot), quote(*failures)],
        fixes=[fix],
        notes=[f"Installing {name} on the system does not help: it is torch that must be {article} {name} build."],
        severity="error" if met_by_program(failures) or snapshot.collected.gpus_are_stated else "warning",
    )


def _torch_finds_none(snapshot: Snapshot, failures: list[Reported]) -> Diagnosis:
    """Report that torch finds no GPU. We cannot tell whether the GPU or only its driver is absent."""
    advice = "If the machine has a GPU that this build supports, install its maker's newest driver."
    if snapshot.host.wsl and snapshot.torch_build.backend == "rocm":
        advice += " Under WSL2, use AMD's own wheels and its WSL copy of libhsa-runtime64."
    return Diagnosis(
        f"this {snapshot.torch_build.label} build of torch finds no GPU, so it runs on the CPU",
        explains=failures,
        culprits=[blame.system("GPU")],
        evidence=[quote(*failures)],
        fixes=[[Advice(advice)]],
        severity="warning",
    )


def _asked_for_none(snapshot: Snapshot, requests: list[Failure]) -> Diagnosis:
    passing = "check that the job or virtual machine was given it"
    if snapshot.host.container:
        passing = f"start the container with `{CONTAINER_OPTIONS.get(snapshot.torch_build.backend, '--gpus all')}`"
    elif snapshot.host.system == "windows" or snapshot.host.wsl:  # there only the driver lists a GPU
        passing = "and it is NVIDIA's, install NVIDIA's driver on Windows"
    fixes: list[Fix] = [[Advice(f'Use the device "cpu". If the machine has a GPU, {passing}.')]]
    if reported(snapshot, BUILT_WITHOUT_CUDA):  # its jobs may run on another node, where this torch fails too
        fixes.append([ChooseTorch("cuda")])
    return Diagnosis(
        "the program asks for a GPU, and none was found",
        explains=requests,
        culprits=[blame.system("GPU")],
        evidence=[quote(*requests)],
        fixes=fixes,
    )


CUDA_UNAVAILABLE = "torch.cuda-unavailable"
CUDA_REFUSED = "program.finds-no-cuda"


@GPU_UNUSED.rule
def torch_is_for_cpu(snapshot: Snapshot) -> Iterator[Diagnosis]:
    failures = reported(snapshot, CUDA_UNAVAILABLE, CUDA_REFUSED)
    could_have_gpu = not snapshot.collected.gpus and snapshot.host.system != "macos"
    if failures and snapshot.torch_build.backend == "cpu" and could_have_gpu:
        yield Diagnosis(
            f"{snapshot.torch} is CPU-only, so it cannot use a GPU",
            explains=failures,
            culprits=[blame.package("torch")],
            evidence=[quote(*failures)],
            fixes=[[ChooseTorch("rocm" if snapshot.hardware.of("amd") else "cuda")]],
            notes=["Installing the CUDA toolkit does not help: it is torch that must be a GPU build."],
        )


@GPU_UNUSED.rule
def no_mac_has_it(snapshot: Snapshot) -> Iterator[Diagnosis]:
    failures = reported(snapshot, CUDA_UNAVAILABLE, CUDA_REFUSED)
    if failures and snapshot.host.system == "macos":
        yield Diagnosis(
            "torch finds no CUDA, which no Mac has",
            explains=failures,
            culprits=[blame.system("macOS")],
            evidence=[quote(*failures)],
            fixes=[[Advice('Use the device "mps", if torch.backends.mps.is_available(), or else "cpu".')]],
            severity="error" if reported(snapshot, CUDA_REFUSED) else "note",
        )


@GPU_UNUSED.rule
def torch_has_no_cuda_functions(snapshot: Snapshot) -> Iterator[Diagnosis]:
    failures = list(filter(is_of_gpu_builds, snapshot.failures_of(MissingName)))
    if failures and snapshot.torch_build.backend not in ("cuda", "rocm"):
        advice = (
            "Install the torch for your GPU with the command of https://pytorch.org/get-started/locally. On a machine "
            "with no GPU of NVIDIA or AMD, make the program use the CPU, or on a Mac the device mps."
        )
        yield Diagnosis(
            "the program asks for CUDA, and this torch was built without it",
            explains=failures,
            culprits=[blame.package("torch")],
            evidence=[quote(*failures)],
            fixes=[[Advice(advice)]],
            notes=["Another version of the same build does not help, nor does the CUDA toolkit."],
        )


FELL_BACK_TO_CPU = "tpu.fell-back-to-cpu"

_XLA_IS_NO_PROOF = "A device named xla:0 is no proof that the TPU is in use."


@GPU_UNUSED.rule
def tpu_is_idle(snapshot: Snapshot) -> Iterator[Diagnosis]:
    tpus, xla = snapshot.hardware.of("google"), snapshot.package("torch_xla")
    if not tpus or not xla:
        return
    fix: Change
    if not snapshot.hardware.libtpu:
        culprit, evidence, fix = blame.package("libtpu"), "no libtpu is installed", with_libtpu(f"=={xla.version}")
    elif snapshot.variables.get("PJRT_DEVICE") == "CPU":
        culprit, evidence, fix = blame.variable("PJRT_DEVICE"), "PJRT_DEVICE is CPU", SetVariable("PJRT_DEVICE", "TPU")
    else:
        return
    yield Diagnosis(
        f"torch_xla falls back to the CPU, and leaves {tpus[0]} idle",
        explains=reported(snapshot, FELL_BACK_TO_CPU),
        culprits=[culprit],
        evidence=[evidence],
        fixes=[[fix]],
        notes=[_XLA_IS_NO_PROOF],
        severity="warning",
    )


def with_libtpu(specifier: str = "") -> Satisfy:
    return Satisfy(Requirement("torch_xla", specifier, extras=("tpu",)))
