"""NVIDIA's driver, as the examined process would find it."""

from __future__ import annotations

import importlib.machinery
import os
import sys
from dataclasses import replace
from typing import Any

from torchdoctor.examine.target import Target
from torchdoctor.knowledge import libraries
from torchdoctor.messages.clean import clean
from torchdoctor.model import codec, paths
from torchdoctor.model.machine import Gpu, Hardware
from torchdoctor.native.loader import Lookup, Process
from torchdoctor.probes import runner

_TIMEOUT = 30.0  # starting eight GPUs with no persistence daemon takes many seconds
_CUDA_STUB = 34


def driver_lookups(process: Process, system: str) -> list[Lookup]:
    names = {"linux": ("libcuda.so.1", "libnvidia-ml.so.1"), "windows": ("nvcuda.dll", "nvml.dll")}.get(system, ())
    return [lookup for lookup in (process.fork().open(name)[0] for name in names) if lookup.found]


def with_driver(hardware: Hardware, lookups: list[Lookup], target: Target, timeout: float, *, ask: bool) -> Hardware:
    found = {libraries.stem(lookup.name): lookup.found.path for lookup in lookups if lookup.found}
    library = found.get("cuda") or found.get("nvcuda", "")
    stubs = [path for path in found.values() if "stubs" in paths.parts(os.path.realpath(path))]
    driver = replace(hardware.driver, library=library, stubs=tuple(stubs))
    is_seen = bool(
        hardware.of("nvidia") or driver.kernel_version or any(node.path == "/dev/dxg" for node in hardware.nodes)
    )
    if not ask or not (found or is_seen):
        return replace(hardware, driver=driver)

    request = {"pynvml": _find_binding(), "hardware_seen": is_seen}
    result = runner.run(
        [sys.executable, "-I"],
        "nvidia",
        request,
        environ=target.environ,
        cwd=target.cwd,
        timeout=min(timeout, _TIMEOUT),
    )
    answers: dict[str, Any] = {name: value for record in result.records for name, value in record.items()}
    if result.status is not None and not answers.get("finished"):
        said = clean(result.output.decode(errors="replace")).strip().rpartition("\n")[2][:200]
        raise RuntimeError(f"asking NVIDIA's libraries ended with status {result.status}: {said}")
    if answers.get("cuda_status") == _CUDA_STUB and library not in stubs:
        stubs.insert(0, library)
    if b"always run with libnvidia-ml.so" in result.output and "nvidia-ml" in found and found["nvidia-ml"] not in stubs:
        stubs.append(found["nvidia-ml"])
    cuda = answers.get("cuda", 0)
    driver = replace(
        driver,
        version=answers.get("version", ""),
        cuda=f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else "",
        stubs=tuple(stubs),
        nvml_status=answers.get("nvml_status"),
        cuda_status=answers.get("cuda_status"),
        hung=result.status is None,
    )
    listed = tuple(codec.decode(Gpu, gpu) for gpu in answers.get("gpus", ()))
    others = tuple(gpu for gpu in hardware.gpus if gpu.vendor != "nvidia" or not listed)
    return replace(hardware, gpus=listed + others, driver=driver)


def _find_binding() -> str:
    """nvidia-ml-py's pynvml.py, even where the distribution `pynvml` has put a package in front of it."""
    for entry in sys.path:
        if os.path.isfile(path := os.path.join(entry, "pynvml.py")):
            return path
    spec = importlib.machinery.PathFinder.find_spec("pynvml")
    return (spec and spec.origin) or ""
