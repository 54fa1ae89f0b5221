"""Whose library a name is."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, field

from torchdoctor.knowledge import table
from torchdoctor.model import paths

VISUAL_CXX = "msvcp140.dll"
DRIVER_LIBRARIES = ("cuda", "nvidia-ml", "nvcuda", "nvml")


@dataclass(frozen=True)
class SystemLibrary:
    pattern: str
    what: str
    packages: dict[str, str] = field(default_factory=dict)  # by package manager
    wheel: str = ""
    optional: bool = False  # packages try several versions of it, and go on without
    usual: bool = False  # most machines have it
    torch_from: str = ""  # the first torch that no longer needs it


@functools.lru_cache(maxsize=4096)
def stem(name: str) -> str:
    """One word for a library on every system: `cudart` of libcudart.so.12, cudart64_12.dll, libcudart.1a2b.so.12."""
    word = paths.basename(name).lower().partition(".")[0].removeprefix("lib")
    word = re.sub(r"-[0-9a-f]{8}$", "", word)
    return re.sub(r"(?<!amdhip)64_[\d_]{1,20}$|(?<=amdhip64)_\d+$|(?<=sycl)\d+$", "", word)


def is_torch(name: str) -> bool:
    return stem(name) in table("libraries")["torch_libraries"]


def backend_of(name: str) -> str:
    """The backend that needing this library commits a binary to, if any."""
    return str(table("libraries")["backend_of"].get(stem(name), ""))


def cuda_major(name: str) -> str:
    """Only some of CUDA's libraries carry its major version: libcufft.so.12 belongs to CUDA 13."""
    number = re.search(r"\.so\.(\d+)|64_(\d\d)", paths.basename(name))
    return (number[1] or number[2]) if number and stem(name) in table("libraries")["names_cuda_major"] else ""


def nvidia_component(name: str) -> str:
    """`cuda-runtime` for libcudart, `cudnn` for libcudnn_ops."""
    return str(table("libraries")["nvidia_wheels"].get(re.split("[_-]", stem(name))[0], ""))


def is_wheel_of(distribution: str, name: str) -> bool:
    """Whether the distribution, or conda package, is one that supplies this library."""
    component, system = nvidia_component(name), system_library(name)
    if component:
        return (
            re.fullmatch(rf"(nvidia-|lib|cuda-)?({component}|{re.escape(stem(name))})(-cu\d+)?", distribution)
            is not None
        )
    named_alike = (stem(name).replace("_", "-"), "lib" + stem(name).replace("_", "-"))
    return distribution in (*named_alike, *((system.wheel, system.packages.get("conda")) if system else ()))


def is_known_wheel(distribution: str) -> bool:
    """Whether it is one of the wheels that the table names as the source of a library."""
    component = re.fullmatch(r"nvidia-([a-z-]+?)(?:-cu\d\d)?", distribution)
    if component:
        return component[1] in table("libraries")["nvidia_wheels"].values()
    return any(row.get("wheel") == distribution for row in table("libraries")["system"])


def wheel_for(name: str, cuda: str) -> str:
    """The wheel that supplies a library to a build for this CUDA major version."""
    component, major = nvidia_component(name), cuda_major(name) or cuda
    if not component or not major:
        system = system_library(name)
        return system.wheel if system else ""
    has_suffix = int(major) < 13 or component in table("libraries")["keep_cuda_suffix"]
    return f"nvidia-{component}-cu{major}" if has_suffix else f"nvidia-{component}"


def system_library(name: str) -> SystemLibrary | None:
    rows = table("libraries")["system"]
    return next((SystemLibrary(**row) for row in rows if re.match(row["pattern"], paths.basename(name), re.I)), None)


def is_openmp(name: str) -> bool:
    """Intel's or LLVM's runtime. GCC's lives beside either without complaint."""
    return stem(name) in ("omp", "omp140", "iomp5", "iomp5md")


def is_optional(name: str) -> bool:
    library = system_library(name)
    return library is not None and library.optional


def is_part_of_system(name: str, system: str) -> bool:
    return re.match(table("libraries")["part_of_system"][system], name, re.IGNORECASE) is not None


def is_usual_on_windows(name: str) -> bool:
    library = system_library(name)
    return (library is not None and library.usual) or re.fullmatch(r"python3\d*t?\.dll", name.lower()) is not None


def library_of_symbol(symbol: str) -> str:
    return _by_prefix("symbol_prefixes", symbol)


def requirement_for_symbol(symbol: str) -> str:
    """The releases that still have a symbol which its library dropped."""
    return _by_prefix("symbol_fixes", symbol)


def _by_prefix(section: str, symbol: str) -> str:
    return next((value for prefix, value in table("libraries")[section].items() if symbol.startswith(prefix)), "")


def is_plain_name(name: str) -> bool:
    """Whether a library's name, which may come from a log, can stand in a command."""
    return re.fullmatch(r"\w[\w.+-]{0,100}", name, re.ASCII) is not None
