"""The checks that a probe runs after the imports. Each has a function of its name in probes/scripts/checks.py."""

from __future__ import annotations

from typing import Callable, NamedTuple

from torchdoctor.collect.scope import Scope
from torchdoctor.knowledge import devices
from torchdoctor.model import steps
from torchdoctor.model.machine import Hardware
from torchdoctor.model.steps import Step


class Check(NamedTuple):
    step: Step
    applies: Callable[[Scope, Hardware], bool] = lambda scope, hardware: True


def _has_usable_gpu(scope: Scope, hardware: Hardware) -> bool:
    backend = scope.torch_build.backend
    if backend == "cuda":
        return bool(hardware.of("nvidia")) and hardware.driver.cuda_status == 0
    if hardware.of("apple"):
        return scope.interpreter.machine == "aarch64"
    nodes = [node for node in hardware.nodes if node.path.startswith(("/dev/kfd", "/dev/dri"))]
    return bool(devices.gpus_of(hardware, backend) and nodes) and all(node.accessible for node in nodes)


CHECKS = (
    Check(steps.COMPUTE),
    Check(steps.OPENMP),
    Check(steps.DEVICE, _has_usable_gpu),
)
