"""NVIDIA's driver is too old."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.knowledge import devices
from torchdoctor.model.changes import Advice, ChooseTorch, Fix, MatchTorch
from torchdoctor.model.failure import Reported
from torchdoctor.model.names import numbers
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Fallback, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.gpus import holds_gpu_code
from torchdoctor.rules.nvidia_driver import driver_advice
from torchdoctor.rules.phrases import quote, torch_evidence
from torchdoctor.rules.queries import callers, reported

DRIVER_TOO_OLD = Cause(
    "driver-too-old",
    Tier.DRIVER,
    """The NVIDIA driver is older than the CUDA major version of this torch needs.

    Only the driver counts: torch brings its own CUDA runtime, and the "CUDA Version" that nvidia-smi prints is the
    newest that the driver supports. An older minor version works, except for code that is compiled at run time.
    """,
    about_devices=True,
)

_ONLY_THE_DRIVER = "A newer CUDA toolkit does not help: torch brings its own, and only the driver counts."

TOO_OLD_FOR_RUNTIME = "cuda.driver-too-old"
TOO_OLD_OR_ABSENT = "cuda.driver-insufficient"
CODE_TOO_NEW = "cuda.code-too-new"


_TOO_OLD_BY_MESSAGE = Fallback(
    TOO_OLD_FOR_RUNTIME,
    "the NVIDIA driver is too old for the CUDA version of this torch",
    fix="Update the NVIDIA driver, or install a torch built for an older CUDA.",
    culprit=blame.NVIDIA_DRIVER,
    note=_ONLY_THE_DRIVER,
    when=lambda snapshot: not devices.newest_cuda(snapshot.hardware.driver),
)
DRIVER_TOO_OLD.fallback(_TOO_OLD_BY_MESSAGE)
DRIVER_TOO_OLD.fallback(
    replace(_TOO_OLD_BY_MESSAGE, message_id=TOO_OLD_OR_ABSENT, alternative_codes=["driver-missing"])
)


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
    update: Fix = [driver_advice(snapshot, action)]
    needed = f"CUDA {build.runtime}" if build.runtime else "a newer CUDA"
    yield Diagnosis(
        f"this torch needs {needed}, and {_driver_name(snapshot)} supports only "
        f"{devices.newest_cuda(snapshot.hardware.driver)}",
        explains=failures,
        culprits=[blame.NVIDIA_DRIVER, blame.package("torch")],
        evidence=[*evidence, quote(*failures)],
        fixes=[[ChooseTorch("cuda")], update],
        notes=[_ONLY_THE_DRIVER],
        severity="error" if failures or snapshot.hardware.of("nvidia") else "warning",
    )


def _is_torch_too_new(snapshot: Snapshot) -> bool:
    build, driver = snapshot.torch_build, snapshot.hardware.driver
    if not devices.newest_cuda(driver) or snapshot.kernel_ran:
        return False
    if not build.runtime:  # then only its own refusal can tell
        return bool(reported(snapshot, TOO_OLD_FOR_RUNTIME, TOO_OLD_OR_ABSENT))
    return build.backend == "cuda" and not devices.driver_runs(driver, build.runtime, snapshot.host.system)


@DRIVER_TOO_OLD.rule
def other_code_needs_newer_driver(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report a package whose code needs a newer driver than torch's does."""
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
    fixes: list[Fix] = [[driver_advice(snapshot, "Update the NVIDIA driver")]]
    if package == "torch" and supported and snapshot.torch_build.runtime:
        fixes.append([ChooseTorch("cuda")])
    elif package == "torch":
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
    """Return the innermost extension, since torch only starts its kernel for it.

    Else torch, unless its CUDA clears it.
    """
    for name in (failure.package, *callers(failure, besides="torch")):
        if holds_gpu_code(snapshot, name):
            return name
    runtime, supported = snapshot.torch_build.runtime, devices.newest_cuda(snapshot.hardware.driver)
    is_torch_cleared = bool(runtime) and numbers(runtime) <= numbers(supported)
    return "" if is_torch_cleared else "torch"


@DRIVER_TOO_OLD.file_rule
def driver_is_for_older_minor(snapshot: Snapshot) -> Iterator[Diagnosis]:
    build, driver = snapshot.torch_build, snapshot.hardware.driver
    supported = devices.newest_cuda(driver)
    if build.backend != "cuda" or not supported:
        return
    is_same_major = numbers(supported)[:1] == numbers(build.runtime)[:1]
    is_older = is_same_major and numbers(supported) < numbers(build.runtime)
    is_known = not devices.is_past_driver_table(driver.version)
    if is_older and is_known and not _is_torch_too_new(snapshot):
        yield Diagnosis(
            f"{_driver_name(snapshot)} is for CUDA {supported} and torch for {build.runtime}; "
            "that works, except for code compiled at run time",
            culprits=[blame.NVIDIA_DRIVER],
            severity="note",
        )


def _driver_name(snapshot: Snapshot) -> str:
    driver = snapshot.hardware.driver
    return f"the NVIDIA driver {driver.version or driver.kernel_version}".strip()
