"""Which GPUs a process is shown: by torch's own answer where there is one, and else by each vendor's rules."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

from torchdoctor.knowledge import devices
from torchdoctor.model.machine import Gpu
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.model.steps import KernelTest

_ORDINAL = re.compile(r"\+?(\d{1,4})(?!\d)")  # CUDA reads `1gpu2` as 1, and `0.1` is a part of Intel's device 0


class VisibleGpu(NamedTuple):
    gpu: Gpu
    selector: str  # the word that names it in `selecting_variable`
    test: KernelTest | None = None

    @property
    def passed(self) -> bool:
        return self.test is not None and self.test.outcome == "passed"

    @property
    def failed(self) -> bool:
        return self.test is not None and self.test.outcome in ("failed", "unfinished")


def can_list(snapshot: Snapshot, backend: str) -> bool:
    """Whether a GPU for this backend would be in the Snapshot if the machine had one."""
    collected, host = snapshot.collected, snapshot.host
    if not collected.gpus:
        return False
    if collected.gpus_are_stated:
        return True
    if host.jetson:  # its GPU is not on the PCI bus, and before JetPack 6 there is no NVML
        return False
    if host.system == "windows" or host.wsl:  # only NVML lists GPUs there
        return backend == "cuda" and not collected.only_files
    if backend == "cuda" and collected.only_files:  # a sandbox such as gVisor has the device files and no PCI bus
        return bool(snapshot.hardware.of("nvidia")) or not _has_nvidia_device_file(snapshot)
    return True


def _has_nvidia_device_file(snapshot: Snapshot) -> bool:
    return any(node.path.removeprefix("/dev/nvidia").isdecimal() for node in snapshot.hardware.nodes)


def selecting_variable(snapshot: Snapshot, backend: str) -> str:
    """The last variable that the runtime applies. HIP reads CUDA's variable only in place of its own."""
    if backend == "xpu":
        return "ZE_AFFINITY_MASK"
    uses_cudas = "CUDA_VISIBLE_DEVICES" in snapshot.variables and not snapshot.variables.get("HIP_VISIBLE_DEVICES")
    if backend == "rocm" and not uses_cudas:
        return "HIP_VISIBLE_DEVICES"
    return "CUDA_VISIBLE_DEVICES"


def visible_gpus(snapshot: Snapshot, backend: str) -> list[VisibleGpu]:
    inferred, _ = _apply_variables(snapshot, backend)
    tests = snapshot.kernel_tests
    if not tests or backend != snapshot.torch_build.backend:
        return inferred
    value = snapshot.variables.get(selecting_variable(snapshot, backend), "")
    selectors = dict(enumerate(_words(value))) if value else {}
    listed = dict(enumerate(inferred)) if len(inferred) == len(tests) else {}
    visible = []
    for test in tests:
        gpu = test.gpu
        # Under HSA_OVERRIDE_GFX_VERSION, torch gives the target that it was told, and only the kernel the real one.
        if test.index in listed and (backend == "rocm" or not gpu.arch):
            real = listed[test.index].gpu
            gpu = replace(real, name=gpu.name or real.name, arch=real.arch or gpu.arch)
        visible.append(VisibleGpu(gpu, selectors.get(test.index, str(test.index)), test))
    if tests[-1].outcome == "unfinished":  # the probe did not reach the rest
        visible += inferred[len(tests) :]
    return visible


def hiding_variable(snapshot: Snapshot, backend: str) -> str:
    """The variable that leaves none of the listed GPUs."""
    return _apply_variables(snapshot, backend)[1]


def gpus_to_run_on(snapshot: Snapshot, backend: str) -> list[Gpu]:
    """Return the GPUs that a build needs code for: visible, of known architecture, integrated only if all are."""
    gpus = [visible.gpu for visible in visible_gpus(snapshot, backend)] or devices.gpus_of(snapshot.hardware, backend)
    known = [gpu for gpu in gpus if gpu.arch]
    return [gpu for gpu in known if not devices.is_integrated(gpu)] or known


def _apply_variables(snapshot: Snapshot, backend: str) -> tuple[list[VisibleGpu], str]:
    """The GPUs that are left, and the variable that hid the last of them if none is."""
    gpus = _in_runtimes_order(snapshot, backend)
    if gpus and not snapshot.collected.gpus_are_stated:
        value = snapshot.variables.get("ROCR_VISIBLE_DEVICES")
        if backend == "rocm" and value is not None:
            gpus = [visible.gpu for visible in _select(gpus, value, backend)]
            if not gpus:
                return [], "ROCR_VISIBLE_DEVICES"
        variable = selecting_variable(snapshot, backend)
        value = snapshot.variables.get(variable)
        if value or (value == "" and variable == "CUDA_VISIBLE_DEVICES"):
            selected = _select(gpus, value, backend)
            return selected, "" if selected else variable
    # A UUID is safe where we have only guessed the order.
    return [VisibleGpu(gpu, gpu.uuid or str(index)) for index, gpu in enumerate(gpus)], ""


def _in_runtimes_order(snapshot: Snapshot, backend: str) -> list[Gpu]:
    gpus = devices.gpus_of(snapshot.hardware, backend)
    if backend == "cuda" and snapshot.variables.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        # NVML goes by the bus, and CUDA puts the fastest first. The newest is the best guess at that.
        return sorted(gpus, key=lambda gpu: devices.generation(gpu.arch), reverse=True)
    if backend == "xpu" and gpus:
        # Level Zero counts each stack of a card, and also the processor's graphics that torch has no use for.
        stacks = [gpu for gpu in gpus for _ in range(devices.most_stacks(gpu))]
        render_nodes = [node for node in snapshot.hardware.nodes if node.path.startswith("/dev/dri/")]
        return stacks + [Gpu("intel")] * (len(render_nodes) - len(stacks))
    return gpus


def _select(gpus: list[Gpu], value: str, backend: str) -> list[VisibleGpu]:
    """Return the GPUs that a variable's value selects.

    The runtimes stop at the first word that names no device. CUDA shows none if one is named twice.
    """
    selected: list[VisibleGpu] = []
    for word in _words(value):
        gpu = _named_by(word, gpus)
        if gpu is None:
            break
        if all(word != earlier.selector for earlier in selected):
            selected.append(VisibleGpu(gpu, word))
        elif backend == "cuda":
            return []
    return selected


def _named_by(word: str, gpus: list[Gpu]) -> Gpu | None:
    if ordinal := _ORDINAL.match(word):
        index = int(ordinal[1])
        return gpus[index] if index < len(gpus) else None
    if word.startswith("MIG-"):  # an instance's id does not tell its GPU
        return gpus[0]
    if word.startswith("GPU-"):
        matching = [gpu for gpu in gpus if not gpu.uuid or gpu.uuid.startswith(word)]
        return min(matching, key=devices.is_integrated, default=None)  # where UUIDs are unknown, a card is meant
    return None


def _words(value: str) -> list[str]:
    return [word.strip() for word in value.split(",")]
