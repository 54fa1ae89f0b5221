"""The steps of the import probe that are not imports."""

from __future__ import annotations

import os
import sys

from . import incident

IS_PROBE = True  # keeps these frames out of the tracebacks that we record


def _compute() -> None:
    import torch

    weights = torch.ones(64, 64, requires_grad=True)
    (weights @ weights).sum().backward()
    if "numpy" in sys.modules:
        weights.grad.numpy()


def _start_openmp() -> None:
    """Intel's and LLVM's runtimes abort when a second copy starts, which a program may not reach for hours."""
    import ctypes

    names = ("libomp.", "libomp-", "libomp140.", "libiomp5.", "libiomp5-", "libiomp5md.")
    runtimes = [path for path in incident.loaded_libraries() if os.path.basename(path).lower().startswith(names)]
    if len(runtimes) > 1:
        for path in runtimes:
            ctypes.CDLL(path).omp_get_max_threads()


def _use_devices() -> None:
    """is_available() can be true where no kernel runs."""
    import torch

    if torch.version.cuda or getattr(torch.version, "hip", None):
        torch.cuda.init()
        devices = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    elif getattr(torch.version, "xpu", None):
        devices = ["xpu"]
    else:
        devices = ["mps"]
    errors = []
    for device in devices:
        try:
            (torch.ones(8, device=device) + 1).sum().item()
        except RuntimeError as error:
            if "out of memory" not in str(error):  # a GPU that is full is still a GPU that works
                errors.append(error)
    if errors:
        raise errors[0]


BY_NAME = {"compute": _compute, "openmp": _start_openmp, "device": _use_devices}
