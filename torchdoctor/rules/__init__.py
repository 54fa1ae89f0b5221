"""From a Snapshot to root causes. Everything here is pure.

A cause is a function from a Snapshot to diagnoses. Its name is its code, and its docstring is what `torchdoctor codes`
prints.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Callable

from torchdoctor.knowledge.messages import is_about_devices
from torchdoctor.model.changes import Advice
from torchdoctor.model.snapshot import Snapshot, Unchecked
from torchdoctor.rules import (
    damage,
    devices,
    drivers,
    extensions,
    host,
    libraries,
    modules,
    openmp,
    roots,
    toolchain,
    unknown,
    unused,
    versions,
    wheels,
    wrong_copies,
)
from torchdoctor.rules import diagnosis as say
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.known_messages import reported

Cause = Callable[[Snapshot], Iterable[Diagnosis]]

# Where two explain one failure and are equally sure, the earlier is the deeper.
_RANKED: tuple[Cause, ...] = (
    wheels.python_mismatch,
    wheels.platform_mismatch,
    modules.module_shadowed,
    extensions.backend_mismatch,
    openmp.openmp_conflict,
    damage.install_corrupt,
    host.glibc_too_old,
    host.os_too_old,
    extensions.cxx11_abi_mismatch,
    extensions.torch_abi_mismatch,
    extensions.cuda_version_mismatch,
    drivers.driver_stub,
    wrong_copies.import_order,
    host.libstdcxx_too_old,
    wrong_copies.library_shadowed,
    versions.numpy_abi_mismatch,
    versions.version_conflict,
    modules.not_installed,
    libraries.library_missing,
    host.execstack_refused,
    host.resource_limit,
    host.cpu_unsupported,
    host.policy_blocked,
    toolchain.toolchain_unfit,
    drivers.driver_mismatch,
    devices.gpu_arch_unsupported,
    drivers.driver_too_old,
    drivers.driver_not_ready,
    devices.gpu_permission,
    devices.gpu_hidden,
    drivers.driver_missing,
    devices.device_busy,
    unused.gpu_unused,
)
_LAST_RESORTS: tuple[Cause, ...] = (unknown.import_crashed, unknown.import_hung, unknown.unexplained)
_CONFIDENCES = ("confirmed", "likely", "possible")


def _code(cause: Cause) -> str:
    return cause.__name__.replace("_", "-")


CAUSES = {_code(cause): cause for cause in (*_RANKED, *_LAST_RESORTS)}


def describe(code: str) -> str:
    return inspect.getdoc(CAUSES[code]) or ""


def find(snapshot: Snapshot, *, require_gpu: bool = False) -> tuple[list[Diagnosis], list[Unchecked]]:
    """The root causes, most important first, and any cause that could not be judged."""
    candidates: list[Diagnosis] = []
    unchecked = []
    for code, cause in CAUSES.items():
        try:
            candidates += [replace(each, code=code) for each in cause(snapshot)]
        except Exception as error:
            unchecked.append(Unchecked(code, f"{type(error).__name__}: {error}", failed=True))
    by_message = [replace(each, code=code) for code in CAUSES for each in reported(snapshot, code)]
    ranked = sorted([*candidates, *by_message], key=lambda each: _CONFIDENCES.index(each.confidence))
    ranked.sort(key=lambda each: CAUSES[each.code] in _LAST_RESORTS)
    found = roots.pick(snapshot, ranked)
    return list(_requiring_gpu(snapshot, found)) if require_gpu else found, unchecked


def _requiring_gpu(snapshot: Snapshot, found: list[Diagnosis]) -> Iterator[Diagnosis]:
    """Whatever keeps torch from every accelerator becomes an error."""
    hardware = snapshot.hardware
    has_tpu = hardware.of("google") and snapshot.package("torch_xla")
    has_device = devices.gpus_for_torch(snapshot) or hardware.of("apple") or has_tpu or snapshot.host.jetson

    def is_in_the_way(each: Diagnosis) -> bool:
        is_partial = each.code == "gpu-arch-unsupported" or (each.severity == "note" and each.code != "gpu-unused")
        return is_about_devices(each.code) and (each.severity == "error" or not is_partial)

    raised = [replace(each, severity="error") if is_in_the_way(each) else each for each in found]
    yield from (each for each in raised if each.severity == "error")
    if not has_device and not any(map(is_in_the_way, found)):
        yield Diagnosis(
            "a GPU is required, and there is none that this torch can use",
            culprits=[say.system("GPU")],
            evidence=[f"torch is a {snapshot.torch_build.label} build" * bool(snapshot.torch)],
            fixes=[[Advice("Run where there is a GPU, or state the one that this will run on with --gpu.")]],
            code="gpu-unused",
        )
    yield from (each for each in raised if each.severity != "error")
