"""Open a snapshot of schema 1, by rewriting its JSON into the `facts` of schema 2.

The names here are what release 0.1.0 stored, so they never change.
"""

from __future__ import annotations

from typing import Any

from torchdoctor.model import steps
from torchdoctor.model.codec import encode

Json = dict[str, Any]

CHECKS = {
    "a small computation": steps.COMPUTE,
    "starting each OpenMP runtime": steps.OPENMP,
    "a kernel on the device": steps.DEVICE,
}
VIAS = {
    "": "unknown",
    "its full path": "full-path",
    "already loaded": "loaded",
    "part of the system": "built-in",
    "its package, which loads it first": "package",
    "RPATH": "rpath",
    "RUNPATH": "runpath",
    "the loader's cache": "cache",
    "a system folder": "system-folder",
    "the current directory": "current-directory",
    "the folder of the DLL": "own-folder",
    "Python's folder": "python-folder",
    "add_dll_directory": "dll-directory",
}
# By the old kind: the new one, and the fields that `subject` and `nearest` become.
VARIANTS = {
    "library-missing": ("missing-library", "library", ""),
    "symbol-missing": ("missing-symbol", "symbol", "nearest"),
    "version-missing": ("missing-symbol-version", "version", "newest"),
    "bad-file": ("bad-file", "", ""),
    "wrong-machine": ("wrong-machine", "", ""),
    "init-failed": ("init-failed", "", "old_runtime"),
    "execstack": ("executable-stack", "", ""),
    "os-too-old": ("needs-newer-macos", "version", ""),
    "module-missing": ("missing-module", "module", ""),
    "name-missing": ("missing-name", "name", ""),
    "crash": ("crash", "ending", ""),
    "hang": ("hang", "", ""),
    "exception": ("unknown-error", "", ""),
}
# Every other kind was the name of a message. By each message id, the names that it had.
MESSAGES = {
    "bitsandbytes.setup-failed": "bitsandbytes-binary",
    "blas.no-more-threads": "blas-threads",
    "build.arch-unknown-to-nvcc": "nvcc-architecture",
    "build.no-compiler": "no-compiler no-msvc",
    "build.no-cuda-toolkit": "no-cuda-home",
    "build.no-python-headers": "no-python-headers",
    "build.other-nvcc": "nvcc-mismatch",
    "cuda.built-without-ptx": "no-ptx",
    "cuda.cannot-reserve": "cuda-init-memory",
    "cuda.code-too-new": "ptx-newer-than-driver call-needs-newer-driver",
    "cuda.device-busy": "cuda-busy",
    "cuda.driver-insufficient": "driver-insufficient driver-unsupported-call",
    "cuda.driver-too-old": "driver-old",
    "cuda.init-failed": "cuda-init-failed",
    "cuda.no-device": "no-cuda-devices no-cuda-device cuda-101",
    "cuda.no-kernel": "no-kernel-image cuda-invalid-function capability-unsupported gpu-too-old",
    "cuda.system-call-refused": "cuda-304",
    "cuda.unknown-error": "cuda-999",
    "cudnn.other-version": "cudnn-incompatible cudnn-sublibrary",
    "docker.no-gpu-runtime": "docker-no-gpu-runtime",
    "extension.gpu-kernels-not-loaded": "xformers-cpu-only",
    "extension.no-gpu-kernels": "operator-cpu-only extension-cpu-only",
    "extension.no-library-for-torch": "per-torch-library",
    "extension.operators-missing": "operator-missing operator-unknown operator-namespace custom-ops half-imported",
    "extension.states-other-cuda": "cuda-versions-differ",
    "extension.states-other-python": "python-compiled-for",
    "extension.states-other-torch": "built-for-other-torch",
    "flash-attn.needs-ampere": "extension-needs-newer-gpu",
    "installer.no-torch": "no-torch-for-python",
    "installer.no-wheel-for-platform": "no-wheel-for-platform",
    "installer.wheel-unsupported": "wheel-unsupported",
    "loader.cannot-map": "glibc-map",
    "loader.no-memory": "glibc-zero-fill blas-memory",
    "loader.no-static-tls": "glibc-static-tls",
    "loader.no-tls-slot": "glibc-static-tls-slots",
    "loader.out-of-handles": "out-of-handles",
    "loader.permission-denied": "library-unreadable",
    "macos.signature-refused": "dyld-signature dyld-policy",
    "mps.macos-too-old": "mps-os",
    "numpy.baseline-too-high": "numpy-cpu-baseline",
    "numpy.other-version": "numpy-multiarray numpy-dtype-size",
    "numpy.removed-name": "numpy-name-removed",
    "numpy.wants-newer": "numpy-api-newer",
    "numpy.wants-version-1": "numpy-1-module numpy-array-api",
    "nvidia.driver-part-missing": "cuda-500",
    "nvidia.fabric-not-ready": "cuda-802",
    "nvidia.gpu-lost": "gpu-lost",
    "nvidia.libcuda-mismatch": "cuda-803",
    "nvidia.no-driver": "no-nvidia-driver",
    "nvidia.no-forward-compatibility": "cuda-804",
    "nvidia.no-kernel-module": "nvidia-smi-no-driver nvml-not-loaded",
    "nvidia.nvml-mismatch": "nvml-mismatch",
    "nvidia.nvml-unknown-error": "nvml-unknown",
    "nvidia.permission-denied": "nvml-permission",
    "nvidia.stub-loaded": "driver-stub nvml-stub",
    "openmp.mkl-wants-intels": "mkl-threading",
    "openmp.started-twice": "openmp-twice",
    "package.states-requirement": "requirement-check",
    "protobuf.old-generated-code": "protobuf-descriptors",
    "python.not-a-package": "not-a-package",
    "rocm.no-device": "no-hip-devices no-rocm-device",
    "rocm.no-kernel": "hip-invalid-function hip-no-binary",
    "rocm.no-kernel-module": "kfd-absent",
    "rocm.no-rocblas-kernel": "rocblas-no-kernels",
    "rocm.permission-denied": "kfd-permission",
    "torch.built-without-cuda": "no-cuda-in-build",
    "torch.built-without-mps": "mps-not-built",
    "torch.built-without-xpu": "no-xpu-in-build",
    "torch.no-compile-on-python": "compiler-python",
    "torch.no-compiled-module": "torch-c-folder torch-c-undefined",
    "torch.numpy-unavailable": "numpy-unavailable",
    "torch.preload-failed": "torch-preload",
    "torch.program-missing": "torch-program-missing",
    "torch.registered-twice": "torch-registered-twice",
    "tpu.device-file-busy": "tpu-busy",
    "tpu.fell-back-to-cpu": "tpu-cpu-fallback",
    "tpu.in-use": "tpu-in-use",
    "tpu.opens-no-device": "tpu-executor tpu-stub",
    "windows.access-denied": "windows-5",
    "windows.antivirus": "windows-225",
    "windows.application-control": "windows-4551 windows-1260 windows-control",
    "windows.paging-file-too-small": "windows-1455 windows-paging",
    "windows.path-too-long": "windows-206 windows-long-paths",
    "xpu.no-device": "no-xpu-devices",
}
ID_OF_MESSAGE = {name: message_id for message_id, names in MESSAGES.items() for name in names.split()}
# The value that a message's `subject` becomes, where that is not "library".
SUBJECTS = {
    "not-a-package": "module",
    "nvcc-architecture": "arch",
    "requirement-check": "required",
    "rocblas-no-kernels": "arch",
    "tpu-busy": "device",
    "tpu-in-use": "device",
}


def migrate(old: Json) -> Json:
    new = dict(old)
    hardware = old.get("hardware", {})
    is_surveyed, is_stated = hardware.get("surveyed", False), hardware.get("stated", False)
    new["collected"] = {
        "files": old.get("examined", False),
        "imports": old.get("examined", False) and not old.get("quick", False),
        "gpus": is_surveyed,
        "drivers": is_surveyed and not is_stated,
    }
    new["own_error"] = old.get("other_error", "")
    new["packages"] = [{**package, "requires": package.get("needs", [])} for package in old.get("packages", [])]
    new["libraries"] = [_library(library) for library in old.get("libraries", [])]
    new["openmp_runtimes"] = [_library(library) for library in old.get("openmp_runtimes", [])]
    new["attempts"] = [{**attempt, "step": _step(attempt["step"])} for attempt in old.get("attempts", [])]
    new["trials"] = [{**trial, "passed": list(map(_step, trial.get("passed", [])))} for trial in old.get("trials", [])]
    new["failures"] = [_failure(failure) for failure in old.get("failures", [])]
    return new


def _step(name: str) -> Json:
    step: Json = encode(CHECKS.get(name) or steps.importing(name))
    return step


def _library(old: Json) -> Json:
    via = old.get("via", "")
    if via in VIAS:
        return {**old, "via": VIAS[via]}
    return {**old, "via": "variable", "variable": via}


def _failure(old: Json) -> Json:
    kind, subject, details = old["kind"], old.get("subject", ""), dict(old.get("details", {}))
    new = {name: value for name, value in old.items() if name not in ("module", "nearest")}
    if old.get("module"):
        new["step"] = _step(old["module"])
    if kind not in VARIANTS:
        values = {SUBJECTS.get(kind, "library"): subject, **details} if subject else details
        return {**new, "kind": "reported", "meaning": ID_OF_MESSAGE.get(kind, kind), "values": values}
    new["kind"], subject_field, nearest_field = VARIANTS[kind]
    if subject_field:
        new[subject_field] = subject
    if nearest_field:
        new[nearest_field] = old.get("nearest", "")
    if kind == "name-missing":
        new["module"], new["by_import"] = details.get("from", ""), old.get("words", "").startswith("cannot")
    # A variant ignores those of these that it has no field for.
    new["count"] = int(details.get("missing", 1))
    new["machine"], new["extension"] = details.get("machine", ""), details.get("extension", "")
    return new
