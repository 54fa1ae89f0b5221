"""Ask NVIDIA's libraries about the driver and the GPUs. Either can hang, so each answer is recorded at once."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import sys
from typing import Any, Callable

from . import witness

_DEFAULT_COMPUTE_MODE = 0


def main() -> None:
    request = witness.request()
    has_gpus = _ask_nvml(request["pynvml"])
    # As root, cuInit leaves /dev/nvidiactl behind even on a machine with no GPU.
    _ask_cuda(start=has_gpus or request["hardware_seen"])
    witness.record(finished=True)


def _ask_nvml(path: str) -> bool:
    # By path: another distribution installs a package of the same name.
    spec = importlib.util.spec_from_file_location("pynvml", path) if os.path.isfile(path) else None
    if spec and spec.loader:
        nvml: Any = importlib.util.module_from_spec(spec)
        sys.modules["pynvml"] = nvml
        spec.loader.exec_module(nvml)
    else:  # inside torchdoctor.pyz
        sys.path.insert(0, os.path.dirname(path))
        nvml = importlib.import_module("pynvml")

    def ask(query: Callable[..., Any], *arguments: object) -> Any:
        try:
            answer = query(*arguments)
        except Exception:  # a driver older than the binding raises more than NVMLError
            return None
        return answer.decode(errors="replace") if isinstance(answer, bytes) else answer

    try:
        nvml.nvmlInit()
    except nvml.NVMLError as error:
        witness.record(nvml_status=error.value)
        return False
    witness.record(nvml_status=0, version=ask(nvml.nvmlSystemGetDriverVersion) or "")
    witness.record(cuda=ask(nvml.nvmlSystemGetCudaDriverVersion) or 0)
    gpus = []
    for index in range(ask(nvml.nvmlDeviceGetCount) or 0):
        if (device := ask(nvml.nvmlDeviceGetHandleByIndex, index)) is not None:
            capability = ask(nvml.nvmlDeviceGetCudaComputeCapability, device)
            gpus.append(
                {
                    "vendor": "nvidia",
                    "name": ask(nvml.nvmlDeviceGetName, device) or "",
                    "arch": "sm_{}{}".format(*capability) if capability else "",
                    "uuid": ask(nvml.nvmlDeviceGetUUID, device) or "",
                    "exclusive": ask(nvml.nvmlDeviceGetComputeMode, device) not in (None, _DEFAULT_COMPUTE_MODE),
                    "holders": [each.pid for each in ask(nvml.nvmlDeviceGetComputeRunningProcesses, device) or ()],
                }
            )
    witness.record(gpus=gpus)
    return bool(gpus)


def _ask_cuda(*, start: bool) -> None:
    try:
        cuda = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
        version = ctypes.c_int()
        status = cuda.cuDriverGetVersion(ctypes.byref(version))
    except (OSError, AttributeError):
        return
    if status:
        witness.record(cuda_status=status)
        return
    # With forward compatibility this is newer than what the kernel module or NVML reports.
    witness.record(cuda=version.value)
    if start:
        witness.record(cuda_status=cuda.cuInit(0))
