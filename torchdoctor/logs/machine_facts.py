"""Read the GPUs, the driver and the Python that a pasted text mentions."""

from __future__ import annotations

import re

from torchdoctor.knowledge import devices
from torchdoctor.logs.patterns import first_group
from torchdoctor.model import paths
from torchdoctor.model.failure import Failure, Reported
from torchdoctor.model.machine import Driver, Gpu, Hardware, Interpreter

_MAX_GPUS = 16
# torch's warnings
_NVIDIA_WITH_ARCH = (
    re.compile(
        r"Found\sGPU\d+\s(?P<name>[^\n]{1,60}?)\swhich\sis\sof\s(?:cuda|compute)\scapability\s"
        r"(?:\(CC\)\s)?(?P<arch>\d\d?\.\d)"
    ),
    re.compile(
        r"(?P<name>(?:NVIDIA|GeForce|Tesla|Quadro)[\w -]{0,50}?)?\s?with\sCUDA\scapability\ssm_(?P<arch>\d{2,3})"
    ),
)
# rocBLAS, torch's device properties, rocminfo and collect_env
_AMD_ARCH = re.compile(r"(?:GPU\sarch\s?:\s?|gcnArchName\W{1,3}|Name:\s|configuration:[^\n]{0,60}\()(gfx\w{3,4})\b")
# A plain "Radeon Graphics" is part of a processor's name, and people leave out the card beside it.
_AMD = re.compile(r"Radeon(?!(?:\(TM\))? Graphics)|AMD/ATI|AMD Instinct|\bRX ?\d{4}\b|(?i:\bAMD (?:GPU|card))")
_NVIDIA = re.compile(r"NVIDIA[ -](?:SMI|Corp|Ge|RTX)|GeForce|(?i:\b[RG]TX ?\d)")
_NVIDIA_MODEL = re.compile(r"GPU \d+: ((?:NVIDIA|Tesla|Quadro)(?: [A-Za-z]+){0,3} [A-Z]*\d{1,4})")  # collect_env
_NVIDIA_SMI = re.compile(r"NVIDIA-SMI \d")
_DRIVER = re.compile(r"(?:Driver Version|Nvidia driver version|NVML library version): (\d{3}\.[\d.]*\d)")
_KERNEL_MODULE = re.compile(r"NVRM version:[^\n]{0,80}?\s(\d{3}\.[\d.]*\d)")
_DRIVER_CUDA = re.compile(r"Driver Version: [\d.]+\sCUDA Version: (\d+\.\d+)")


def hardware_in(text: str, failures: list[Failure]) -> Hardware:
    cuda = first_group(_DRIVER_CUDA, text)
    for failure in failures:
        if isinstance(failure, Reported) and "driver_cuda" in failure.values:
            cuda = devices.cuda_version(int(failure.values["driver_cuda"]))
    driver = Driver(first_group(_DRIVER, text), first_group(_KERNEL_MODULE, text), cuda)
    return Hardware(tuple(_with_architecture(text) or _by_name_alone(text))[:_MAX_GPUS], driver)


def _with_architecture(text: str) -> list[Gpu]:
    gpus: dict[str, Gpu] = {}
    for pattern in _NVIDIA_WITH_ARCH:
        for match in pattern.finditer(text):
            arch = "sm_" + match["arch"].replace(".", "")
            gpus.setdefault(arch, Gpu("nvidia", (match["name"] or "").strip(), arch))
    for arch in _AMD_ARCH.findall(text):
        gpus.setdefault(arch, Gpu("amd", arch=arch))
    return list(gpus.values())


def _by_name_alone(text: str) -> list[Gpu]:
    if _AMD.search(text) and not _NVIDIA.search(text):
        return [Gpu("amd", "AMD GPU")]
    model = first_group(_NVIDIA_MODEL, text).strip()
    return [Gpu("nvidia", model)] if model or _NVIDIA_SMI.search(text) else []


_VERSION_IN_PATH = re.compile(r"[Pp]ython ?3\.?(\d{1,2})\b")
_VERSION_IN_WORDS = re.compile(r"Python(?: version: | |-)3\.(\d{1,2})\b")
_VERSION_IN_FOLDER_NAME = re.compile(r"\\[Pp]y3(\d{1,2})\\[Ll]ib\\")  # on Windows no other part of the path has it
_NOTEBOOK = re.compile(r"Cell In ?\[|<ipython-input-|<cell line|ipykernel_\d|ipython-input-\d")

# The path goes into commands, so it is a plain and local one.
_WINDOWS_SITE = re.compile(r"([A-Za-z]:(?:\\[\w .()-]{1,100}){1,30})\\[Ll]ib\\site-packages")
_POSIX_SITE = re.compile(r"((?:/[\w.@+-]{1,100}){1,30})/lib(?:64)?/python3\.\d{1,2}t?/site-packages")
_WINDOWS_FOLDER = r"[A-Za-z]:(?:\\[\w .()-]{1,100}){0,30}?"
# What the launchers of ComfyUI and of the Stable Diffusion web UIs print.
_STATED = re.compile(rf'(?:Python executable: |\bvenv ")({_WINDOWS_FOLDER}\\[Pp]ython\.exe)')
_PORTABLE_COMFYUI = re.compile(rf"({_WINDOWS_FOLDER}\\ComfyUI_windows_portable\w{{0,40}})\\ComfyUI\\")
_CONDA_WORDS = ("conda", "mamba", "miniforge")


def interpreter_in(text: str, files: list[str]) -> Interpreter:
    site = next(filter(None, (paths.split_site(path)[0] for path in files)), "")
    minor = first_group(_VERSION_IN_PATH, site) or first_group(_VERSION_IN_WORDS, text)
    minor = minor or first_group(_VERSION_IN_FOLDER_NAME, site)
    is_conda = any(word in site.lower() for word in _CONDA_WORDS)
    return Interpreter(
        executable=_executable(site, is_conda=is_conda) if site else _of_bundle(text),
        version=f"3.{minor}" if minor else "",
        site=site,
        conda=is_conda,
        notebook=_NOTEBOOK.search(text) is not None,
    )


def _executable(site: str, *, is_conda: bool) -> str:
    """Return the path of the environment's Python, if the folder's name shows what kind of environment it is."""
    if windows := _WINDOWS_SITE.fullmatch(site):
        prefix = windows[1]
        if _is_venv(prefix):
            return rf"{prefix}\Scripts\python.exe"
        is_whole_python = is_conda or paths.basename(prefix).lower().startswith("python")
        return rf"{prefix}\python.exe" if is_whole_python else ""
    if posix := _POSIX_SITE.fullmatch(site):
        prefix = posix[1]
        is_environment = is_conda or _is_venv(prefix) or paths.basename(paths.parent(prefix)) == "envs"
        return f"{prefix}/bin/python" if is_environment else ""
    return ""


def _of_bundle(text: str) -> str:
    """Return the Python of an application that brings its own, where no path on the stack lies in it."""
    if stated := first_group(_STATED, text):
        return stated
    folder = first_group(_PORTABLE_COMFYUI, text)
    return rf"{folder}\python_embeded\python.exe" if folder else ""


def _is_venv(prefix: str) -> bool:
    parent, name = paths.parts(prefix.lower())[-2:]
    return "venv" in name or parent.endswith(("virtualenvs", "venvs"))
