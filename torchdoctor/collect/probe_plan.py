"""Decide what the import probe should try."""

from __future__ import annotations

import os
from collections.abc import Iterator

from torchdoctor.collect import importable
from torchdoctor.collect.imports import ProbePlan
from torchdoctor.collect.scope import Scope
from torchdoctor.knowledge import devices
from torchdoctor.model.machine import Hardware
from torchdoctor.model.names import is_module, numbers
from torchdoctor.model.request import Incident, Request
from torchdoctor.model.snapshot import COMPUTE_STEP, DEVICE_STEP, OPENMP_STEP


def plan_probe(request: Request, scope: Scope, hardware: Hardware) -> ProbePlan:
    incident = request.incident
    path = incident.path if incident else ()
    modules = request.modules or (_replay(incident, scope) if incident and incident.traceback else ())
    uses_torch = not modules or any(module.partition(".")[0] == "torch" for module in modules) or bool(scope.extensions)
    checks = (
        [COMPUTE_STEP, OPENMP_STEP, *[DEVICE_STEP] * _looks_usable(hardware, scope)]
        if uses_torch and scope.torch
        else []
    )
    if modules:
        # The user's imports may have started threads or a GPU, which a fork would not survive.
        return ProbePlan(modules, tuple(checks), request.timeout, path, fork=False)
    sweep = [subject.library for subject in scope.subjects if subject.library]
    return ProbePlan(("torch",), tuple(dict.fromkeys([*sweep, *_canaries(scope), *checks])), request.timeout, path)


def _replay(incident: Incident, scope: Scope) -> tuple[str, ...]:
    """The installed packages that had loaded native code, then the import that failed. Never the user's own code."""
    site = scope.site
    failing = [name for name in incident.importing if is_module(name) and _is_library(name, scope)][:1]
    native = set(map(site.owner, incident.loaded))
    providers = {name: site.providing(name) for name in incident.imported}
    earlier = [name for name, each in providers.items() if each and each.name in native and each.library == name]
    return tuple(dict.fromkeys([*earlier, *(failing or ["torch"])]))


def _is_library(module: str, scope: Scope) -> bool:
    distribution, top = scope.site.providing(module), module.partition(".")[0]
    if distribution is None or top not in distribution.modules:
        return False
    return not importable.is_script(distribution, distribution.folder(top))


def _canaries(scope: Scope) -> Iterator[str]:
    """pip's torch can bring the system's libstdc++ into a conda environment. The most demanding package shows it."""
    if not (scope.interpreter.conda and scope.torch and not scope.torch.conda_name):
        return
    demands = [
        (numbers(version), each.library)
        for each in scope.site.visible
        if each.conda_name and each.modules
        for binary in map(scope.files.binary, each.binaries[:3])
        if binary and ".cpython" in os.path.basename(binary.path)
        for version in binary.versions_needed.get("libstdc++.so.6", ())
        if version.startswith("GLIBCXX") and each.library
    ]
    if demands:
        yield max(demands)[1]


def _looks_usable(hardware: Hardware, scope: Scope) -> bool:
    backend = scope.torch_build.backend
    if backend == "cuda":
        return bool(hardware.of("nvidia")) and hardware.driver.cuda_status == 0
    if hardware.of("apple"):
        return scope.interpreter.machine == "aarch64"
    nodes = [node for node in hardware.nodes if node.path.startswith(("/dev/kfd", "/dev/dri"))]
    has_gpu = any(devices.BACKEND_OF_VENDOR.get(gpu.vendor) == backend for gpu in hardware.gpus)
    return has_gpu and bool(nodes) and all(node.accessible for node in nodes)
