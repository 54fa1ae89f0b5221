"""The programs and headers that torch and its neighbours call for, and the system packages that have them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from torchdoctor.model import paths

# As a regular expression. A target's triple may come before the name, and a version after it.
COMPILER_NAME = r"(?:\w{1,20}-){0,4}(?:gcc|cc|[gc]\+\+|clang(?:\+\+)?|cl|icp?[cx]|mpic(?:c|xx)|s?ccache)(?:-\d{1,2})?"
GPU_COMPILERS = ("nvcc", "hipcc")
FAILED_BUILDS = ("Error building extension", "CppCompileError")  # how torch heads a compiler's output
PROGRAMS = ("ffmpeg", "ffprobe", "sox", "espeak", "espeak-ng", "cmake", "ninja")
CUDA_HEADERS = tuple(
    """cuda.h cuda_runtime.h cuda_runtime_api.h cuda_fp16.h cuda_bf16.h cuda_profiler_api.h crt/host_config.h
    crt/host_defines.h cublas_v2.h cublasLt.h cusparse.h cusolverDn.h curand_kernel.h cufft.h nvrtc.h nv/target
    thrust/complex.h cub/cub.cuh""".split()
)


@dataclass(frozen=True)
class Tool:
    what: str
    packages: dict[str, str] = field(default_factory=dict)  # by package manager


def _named_alike(name: str, managers: str) -> dict[str, str]:
    return dict.fromkeys(managers.split(), name)


_FFMPEG = Tool(
    "FFmpeg", {**_named_alike("ffmpeg", "apt pacman apk brew conda"), "dnf": "ffmpeg-free", "winget": "Gyan.FFmpeg"}
)
_ESPEAK = Tool("eSpeak NG", _named_alike("espeak-ng", "apt dnf pacman apk brew"))

HEADERS = {
    "cudnn.h": Tool("cuDNN's headers, for the CUDA version of torch"),
    "nccl.h": Tool("NCCL's headers, for the CUDA version of torch"),
    "hip/hip_runtime.h": Tool("ROCm's HIP headers, for the ROCm version of torch"),
    "mpi.h": Tool("MPI's headers", {"apt": "libopenmpi-dev", "dnf": "openmpi-devel", "brew": "open-mpi"}),
    "omp.h": Tool("OpenMP's headers", {"apt": "libomp-dev", "dnf": "libomp-devel", "brew": "libomp"}),
    "libaio.h": Tool("libaio's headers", {"apt": "libaio-dev", "dnf": "libaio-devel", "conda": "libaio"}),
    "numa.h": Tool("libnuma's headers", {"apt": "libnuma-dev", "dnf": "numactl-devel"}),
    "crypt.h": Tool("libcrypt's headers", {"apt": "libcrypt-dev", "dnf": "libxcrypt-devel", "conda": "libxcrypt"}),
    "glm/glm.hpp": Tool("GLM's headers", {"apt": "libglm-dev", "dnf": "glm-devel", "brew": "glm"}),
    "EGL/egl.h": Tool("EGL's headers", {"apt": "libegl-dev", "dnf": "libglvnd-devel"}),
    "google/dense_hash_map": Tool("sparsehash's headers", {"apt": "libsparsehash-dev", "dnf": "sparsehash-devel"}),
    "stdlib.h": Tool("the C library's headers", {"apt": "libc6-dev", "dnf": "glibc-devel", "apk": "musl-dev"}),
}
TOOLS = {
    "c++": Tool("a C++ compiler", {"apt": "build-essential", "dnf": "gcc-c++", "pacman": "gcc", "apk": "g++"}),
    "Python.h": Tool("this Python's C headers", {"apt": "python3-dev", "dnf": "python3-devel", "apk": "python3-dev"}),
    "ffmpeg": _FFMPEG,
    "ffprobe": _FFMPEG,
    "sox": Tool("SoX", _named_alike("sox", "apt dnf pacman apk brew conda")),
    "espeak": _ESPEAK,
    "espeak-ng": _ESPEAK,
    "cmake": Tool("CMake", _named_alike("cmake", "apt dnf pacman apk brew conda")),
    **HEADERS,
}


def program_name(path: str) -> str:
    return paths.basename(path).removesuffix(".exe")


def is_compiler(path: str) -> bool:
    """Return whether the program is a C or C++ compiler."""
    return re.fullmatch(COMPILER_NAME, program_name(path)) is not None
