"""GPUs and drivers: which code runs where."""

from __future__ import annotations

import re
from collections.abc import Iterable

from torchdoctor.knowledge import table
from torchdoctor.model import paths
from torchdoctor.model.errors import InputError
from torchdoctor.model.machine import Driver, Gpu, Hardware
from torchdoctor.model.names import numbers

BACKEND_OF_VENDOR = {"nvidia": "cuda", "amd": "rocm", "intel": "xpu"}
PLUGIN_OF_VENDOR = {"apple": "torch", "google": "torch_xla"}  # devices that need no GPU build of torch

_CUDA_TARGET = re.compile(r"(sm|compute)_(\d{2,3})([af]?)")
_RENAMED = {101: 110}  # CUDA 13 calls sm_101 sm_110
_CUDA_BEFORE_TABLE = "10.1"


def gpus_of(hardware: Hardware, backend: str) -> list[Gpu]:
    return [gpu for gpu in hardware.gpus if backend and BACKEND_OF_VENDOR.get(gpu.vendor) == backend]


def readiest_first(hardware: Hardware) -> list[Gpu]:
    """Return the GPUs in order of preference: NVIDIA's, AMD's, Intel's, and last NVIDIA's with no driver."""
    has_driver = bool(hardware.driver.version or hardware.driver.kernel_version)

    def rank(gpu: Gpu) -> tuple[bool, int]:
        lacks_driver = gpu.vendor == "nvidia" and not gpu.arch and not has_driver
        return lacks_driver, list(BACKEND_OF_VENDOR).index(gpu.vendor)

    return sorted((gpu for gpu in hardware.gpus if gpu.vendor in BACKEND_OF_VENDOR), key=rank)


def runs(target: str, arch: str, cuda: str = "") -> bool:
    """Whether code built for `target`, with this CUDA version, runs on a GPU of `arch`."""
    code, device = _CUDA_TARGET.fullmatch(target), _CUDA_TARGET.fullmatch(arch)
    if not code or not device:
        return target == arch or arch in table("devices")["gfx_generic"].get(target, "").split()
    form, suffix = code[1], code[3]
    built, actual = _capability(code[2]), _capability(device[2])
    if built == actual:
        return True
    if built > actual or suffix == "a":  # "a" code is for one architecture alone
        return False
    if form == "compute" and not suffix:  # the driver compiles plain PTX for any later GPU
        return True
    is_same_major = actual // 10 == built // 10
    return is_same_major and not _needs_own_code(actual, cuda)


def _capability(digits: str) -> int:
    return _RENAMED.get(int(digits), int(digits))


def _needs_own_code(capability: int, cuda: str) -> bool:
    """Return whether the GPU runs only code for its own architecture.

    A Jetson does, for ever or until the CUDA version that the table gives.
    """
    jetsons = table("devices")["jetson_capabilities"]
    if str(capability) not in jetsons:
        return False
    shared_from = jetsons[str(capability)]
    return not shared_from or numbers(cuda) < numbers(shared_from)


def any_runs(targets: Iterable[str], arch: str, cuda: str = "") -> bool:
    return any(runs(target, arch, cuda) for target in targets)


def generation(arch: str) -> tuple[int, str]:
    """A sort key that puts one vendor's older architectures first."""
    return len(arch), arch


def ships_gpu_code(distribution: str) -> bool:
    """Return whether a companion of torch holds GPU code. For those whose builds are in no table."""
    return distribution in table("devices")["packages_with_gpu_code"]


def capabilities_between(low: int, high: int) -> list[int]:
    between = [capability for capability in table("devices")["cuda_capabilities"] if low <= capability <= high]
    return sorted({low, *between, high})


def in_order(targets: Iterable[str]) -> tuple[str, ...]:
    """Machine code before PTX, and older before newer."""
    return tuple(sorted(targets, key=lambda target: (target.startswith("compute"), len(target.rstrip("af")), target)))


def driver_floor(cuda: str, system: str) -> str:
    """The oldest driver that runs any CUDA of this major version."""
    floors = table("devices")["cuda_driver_floors"].get(cuda.partition(".")[0], {})
    return str(floors.get("windows" if system == "windows" else "linux", ""))


def newest_cuda(driver: Driver) -> str:
    """The newest CUDA that a driver supports: by its own report, or else by its version."""
    return driver.cuda or cuda_of_driver(_deciding_version(driver))


def is_forward_compatible(libcuda: str) -> bool:
    """Whether it is from NVIDIA's cuda-compat package, which runs a newer CUDA on an older kernel module."""
    return any(part == "compat" or part.startswith("cuda-compat") for part in paths.parts(libcuda))


def _deciding_version(driver: Driver) -> str:
    """Return the driver version that limits CUDA's. Empty under a forward-compatible libcuda, where none does."""
    if is_forward_compatible(driver.library):
        return ""
    return driver.version or driver.kernel_version


def cuda_version(number: int) -> str:
    """Return the version for a number from CUDA's API: 12040 is 12.4."""
    return f"{number // 1000}.{number % 1000 // 10}" if number else ""


def cuda_of_driver(version: str) -> str:
    """The CUDA version that a driver came with; for a driver past the table, the least that it supports."""
    branches = table("devices")["cuda_of_driver_branch"]
    if not numbers(version):
        return ""
    reached = [cuda for branch, cuda in branches.items() if numbers(version)[0] >= int(branch)]
    return str(reached[-1]) if reached else _CUDA_BEFORE_TABLE


def is_past_driver_table(version: str) -> bool:
    newest_branch = max(map(int, table("devices")["cuda_of_driver_branch"]))
    return numbers(version)[:1] > (newest_branch,)


def gfx_name(target_version: int) -> str:
    """Return the AMD target for the kernel's number: 90010 is gfx90a."""
    return f"gfx{target_version // 10000}{target_version // 100 % 100:x}{target_version % 100:x}"


def gfx_substitute(arch: str) -> str:
    """The target whose code is known to work on this GPU under HSA_OVERRIDE_GFX_VERSION."""
    return str(table("devices")["gfx_overrides"].get(arch, ""))


def override_value(arch: str) -> str:
    """A target as HSA_OVERRIDE_GFX_VERSION spells it: gfx1030 is 10.3.0."""
    return f"{arch[3:-2]}.{int(arch[-2], 16)}.{int(arch[-1], 16)}"


def arch_of_override(value: str) -> str:
    parts = numbers(value)
    return f"gfx{parts[0]}{parts[1]:x}{parts[2]:x}" if len(parts) == 3 else ""


def is_integrated(gpu: Gpu) -> bool:
    """Part of the processor, and no reason for anyone to expect torch to use it."""
    return gpu.arch in table("devices")["gfx_integrated"] or "integrated" in gpu.name


def most_stacks(gpu: Gpu) -> int:
    """How many devices Level Zero may make of one Intel card."""
    return int(table("devices")["intel_stacks"].get(gpu.name, 1))


def pci_gpu(vendor_id: str, device_id: str, is_display: bool) -> Gpu | None:
    """Return the GPU with these PCI ids, of four hexadecimal digits. None if torch has no use for the device."""
    vendor = table("devices")["pci_vendors"].get(vendor_id)
    if not vendor:
        return None
    if not is_display and vendor != "google":  # a TPU is no display controller
        return None
    models = table("devices")["pci_devices"].get(vendor)
    if models is None:  # the table does not tell this vendor's GPUs apart
        return Gpu(vendor, f"{vendor.upper()} device {device_id}")
    for name, spans in models.items():
        if any(span[:4] <= device_id <= span[-4:] for span in spans.split()):
            return Gpu(vendor, name)
    return None


def parse_gpu(text: str) -> Gpu:
    word = text.strip().lower()
    if match := re.fullmatch(r"(?:sm_?|compute_)([1-9]\d?)(\d)[af]?|([1-9]\d?)\.(\d)", word):
        return Gpu("nvidia", arch="sm_" + "".join(filter(None, match.groups())))
    if re.fullmatch(r"gfx[1-9]\d?[0-9a-f]{2}", word):
        return Gpu("amd", arch=word)
    raise InputError(f"{text!r} is not a GPU architecture; examples: sm_89, 8.9, sm_120, gfx90a, gfx1100")


def parse_driver(text: str) -> str:
    if not re.fullmatch(r"[1-9]\d{2}(\.\d{1,3}){0,2}", text.strip()):
        raise InputError(f"{text!r} is not an NVIDIA driver version; examples: 550, 550.54.14, 576.02")
    return text.strip()


def driver_runs(driver: Driver, cuda: str, system: str) -> bool:
    """Whether it runs this CUDA version. True where that is unknown."""
    if driver.cuda:  # libcuda's own report, which unlike the version allows for forward compatibility
        return numbers(driver.cuda)[:1] >= numbers(cuda)[:1]
    version = _deciding_version(driver)
    parts = numbers(version)
    if not parts or not cuda:
        return True
    floor = numbers(driver_floor(cuda, system))
    if not floor:  # a CUDA past the table needs a driver past it
        return is_past_driver_table(version)
    return parts >= floor[: len(parts)]
