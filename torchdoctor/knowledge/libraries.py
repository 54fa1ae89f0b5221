"""What the name of a shared library tells: who supplies it, and which backend needs it."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, field

from torchdoctor.knowledge import table
from torchdoctor.model import paths
from torchdoctor.model.names import numbers

VISUAL_CXX = "msvcp140.dll"
_DRIVER_LIBRARIES = ("cuda", "nvidia-ml", "nvcuda", "nvml")
_AUDITWHEEL_HASH = re.compile(r"-[0-9a-f]{8}$")
# As in cudart64_12, amdhip64_6 and sycl8. The 64 of amdhip64 is part of its name on every system.
_DLL_VERSION = re.compile(r"(?<!amdhip)64_[\d_]{1,20}$|(?<=amdhip64)_\d+$|(?<=sycl)\d+$")


@dataclass(frozen=True)
class SystemLibrary:
    pattern: str
    what: str
    packages: dict[str, str] = field(default_factory=dict)  # by package manager
    wheel: str = ""
    optional: bool = False  # packages try several versions of it, and go on without
    usual: bool = False  # most machines have it
    desktop: bool = False  # only a program that opens windows needs it
    needed_by_torch: str = ""  # the one release of torch that needs it
    torch_from: str = ""  # the first torch that no longer needs it


@functools.lru_cache(maxsize=4096)
def stem(name: str) -> str:
    """One word for a library on every system: `cudart` of libcudart.so.12, cudart64_12.dll, libcudart.1a2b.so.12."""
    word = paths.basename(name).lower().partition(".")[0].removeprefix("lib")
    word = _AUDITWHEEL_HASH.sub("", word)
    return _DLL_VERSION.sub("", word)


def is_torch(name: str) -> bool:
    return stem(name) in table("libraries")["torch_libraries"]


def is_driver(name: str) -> bool:
    """Return whether the library comes with NVIDIA's driver, and so in no wheel."""
    return stem(name) in _DRIVER_LIBRARIES


def backend_of(name: str) -> str:
    """The backend that needing this library commits a binary to, if any."""
    return str(table("libraries")["backend_of"].get(stem(name), ""))


def cuda_major(name: str) -> str:
    """CUDA's major version, where the name carries it. Not all do: libcufft.so.12 belongs to CUDA 13."""
    if stem(name) not in table("libraries")["names_cuda_major"]:
        return ""
    return major_of(name)[:2]  # CUDA 11 named cudart64_110.dll


def major_of(name: str) -> str:
    """The version in a library's name: `9` of libcudnn.so.9.1 and of cudnn64_9.dll."""
    number = re.search(r"(?:\.so\.|64_)(\d+)", paths.basename(name))
    return number[1] if number else ""


def wheel_specifier(name: str) -> str:
    """For the wheels whose own major version is the one in the library's name, the releases that have that name."""
    is_alike = nvidia_component(name) in table("libraries")["wheel_has_its_major"]
    return f"=={major_of(name)}.*" if is_alike and major_of(name) else ""


def conda_package(name: str) -> str:
    """conda-forge's name for the package with one of NVIDIA's libraries."""
    component = nvidia_component(name)
    return str(table("libraries")["conda_names"].get(component, f"lib{component}"))


def shipped_by(name: str) -> str:
    """The distribution of a binary that is known by its name alone."""
    owners = table("libraries")["shipped_by"]
    return next((owner for start, owner in owners.items() if stem(name).startswith(start)), "")


def nvidia_component(name: str) -> str:
    """`cuda-runtime` for libcudart, `cudnn` for libcudnn_ops."""
    return str(table("libraries")["nvidia_wheels"].get(re.split("[_-]", stem(name))[0], ""))


def is_wheel_of(distribution: str, name: str) -> bool:
    """Whether the distribution, or conda package, is one that supplies this library."""
    if component := nvidia_component(name):
        bare = re.sub(r"^(?:nvidia-|lib)|-cu\d+$", "", distribution)
        return bare in (component, stem(name), f"cuda-{component}", f"cuda-{stem(name)}")
    word = stem(name).replace("_", "-")
    if distribution in (word, f"lib{word}"):
        return True
    system = system_library(name)
    return system is not None and distribution in (system.wheel, system.packages.get("conda"))


def is_known_wheel(distribution: str) -> bool:
    """Whether it is one of the wheels that the table names as the source of a library."""
    component = re.fullmatch(r"nvidia-([a-z-]+?)(?:-cu\d\d)?", distribution)
    if component:
        return component[1] in table("libraries")["nvidia_wheels"].values()
    if distribution in headless_twins().values():
        return True
    return any(row.get("wheel") == distribution for row in table("libraries")["system"])


def nvidia_wheel(name: str, cuda: str) -> str:
    """The wheel that supplies a library to a build for this CUDA. Empty if neither tells the CUDA version."""
    component, major = nvidia_component(name), cuda_major(name) or cuda.partition(".")[0]
    if not component or not major.isdecimal():
        return ""
    has_suffix = numbers(major) < (13,) or component in table("libraries")["keep_cuda_suffix"]
    return f"nvidia-{component}-cu{major}" if has_suffix else f"nvidia-{component}"


def is_often_too_old(name: str) -> bool:
    """Whether a symbol that it lacks more often means an old wheel of it than another copy on the search path."""
    return name in table("libraries")["often_too_old"]


def usually_missed_by(needed_by: str) -> str:
    """The DLL that is most often meant when Windows says that one of this file's dependencies is missing."""
    return str(table("libraries")["usually_missed_by"].get(stem(needed_by).rstrip("0123456789"), ""))


def system_library(name: str) -> SystemLibrary | None:
    for row in table("libraries")["system"]:
        if re.match(row["pattern"], paths.basename(name), re.IGNORECASE):
            return SystemLibrary(**row)
    return None


def headless_twins() -> dict[str, str]:
    """OpenCV's builds with windows, the fullest first, and for each the same without."""
    return dict(table("libraries")["headless_twins"])


def ffmpeg_release(name: str) -> int:
    """6 for libavutil.so.58, and 0 where the name does not tell."""
    in_release_4 = table("libraries")["majors_in_ffmpeg_4"].get(stem(name))
    if not in_release_4 or not major_of(name):
        return 0
    release = 4 + int(major_of(name)) - int(in_release_4)
    return release if release >= 4 else 0


def is_openmp(name: str) -> bool:
    """Intel's or LLVM's runtime. GCC's is left out, since it can be loaded together with either."""
    return stem(name) in ("omp", "omp140", "iomp5", "iomp5md")


def is_optional(name: str) -> bool:
    library = system_library(name)
    return library is not None and library.optional


def is_part_of_system(name: str, system: str) -> bool:
    return re.match(table("libraries")["part_of_system"][system], name, re.IGNORECASE) is not None


def is_usual_on_windows(name: str) -> bool:
    if re.fullmatch(r"python3\d*t?\.dll", name.lower()):
        return True
    library = system_library(name)
    return library is not None and library.usual


def library_of_symbol(symbol: str) -> str:
    prefixes = table("libraries")["symbol_prefixes"]
    if symbol.startswith("?"):  # Microsoft's C++ names end with their outermost namespace
        symbol = symbol.partition("@@")[0].rpartition("@")[2]
    symbol = re.sub(r"^_Z\d{1,3}(?=cudnn)", "", symbol)  # cuDNN's parts call each other's C++ functions
    return next((library for prefix, library in prefixes.items() if symbol.startswith(prefix)), "")


def is_plain_name(name: str) -> bool:
    """Whether a library's name, which may come from a log, can stand in a command."""
    return re.fullmatch(r"\w[\w.+-]{0,100}", name, re.ASCII) is not None
