"""What a pasted text says about its machine, beside the errors: a sparse Snapshot."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.knowledge import companions, devices, libraries, releases
from torchdoctor.logs import listings, signs
from torchdoctor.logs.parse import merge, owner_by_path, parse
from torchdoctor.logs.tracebacks import Stacks
from torchdoctor.model import failure as kinds
from torchdoctor.model import paths
from torchdoctor.model.failure import Failure
from torchdoctor.model.machine import Driver, Gpu, Hardware, Host, Interpreter, machine_name
from torchdoctor.model.names import canonical, public
from torchdoctor.model.packages import Build, Package, Shadow
from torchdoctor.model.snapshot import Snapshot

# Words that mark a line of facts in a long log.
CUES = (
    "PyTorch version",
    "Driver Version",
    "cuda capability",
    "CUDA capability",
    "Traceback (most recent call last)",
    *signs.CUES,
)

_VERSION = r"\d{1,4}\.\d[\w.]{0,40}(?:\+[\w.]{1,40})?(?<!\.)"
_PACKAGE_VERSIONS = (
    rf"(?<![\w./\\-])([A-Za-z][\w.-]{{1,40}})(?:==|\s)({_VERSION})(?=[\s,]|$)",  # pip list, pip freeze, conda list
    rf"(?<![\w./\\-])([A-Za-z][\w-]{{1,40}}?)-({_VERSION})(?=\s|$)",  # Successfully installed
    rf"(?i)\b(?:py)?(torch)(?:\sversion\s?[:=]?|\.__version__\W{{0,4}})\s?({_VERSION})",
    rf"(Py)Torch\s\S{{1,40}}\swith\sCUDA\s\w+\s\(you\shave\s({_VERSION})",
)
_SYSTEMS = {
    "windows": r"\b[A-Za-z]:\\|WinError|DLL load failed|\.dll\b",
    "macos": r"\.dylib\b|-darwin\.so|/Users/|macosx_|macOS",
    "linux": r"\.so\b|/home/|/usr/|/opt/|Linux",
}
_GPUS = (
    r"Found\sGPU\d+\s(?P<name>[^\n]{1,60}?)\swhich\sis\sof\s(?:cuda|"
    r"compute)\scapability\s(?:\(CC\)\s)?(?P<arch>\d\d?\.\d)",
    r"(?P<name>(?:NVIDIA|GeForce|Tesla|Quadro)[\w -]{0,50}?)?\s?with\sCUDA\scapability\ssm_(?P<arch>\d{2,3})",
)


def snapshot_of(text: str) -> Snapshot:
    """`text` is clean."""
    failures, other_error, unknown_error = parse(text, "text")
    listed = listings.read_ldd(text).libraries
    if not failures:  # an extension's need for torch's own libraries is met once torch is imported
        absent = [each for each in listed if not each.path and not libraries.is_torch(each.name)]
        failures = merge(
            Failure(kinds.LIBRARY_MISSING, each.name, each.needed_by, words=f"{each.name} => not found", source="text")
            for each in absent[:20]
        )
    stacks = Stacks(text)
    host = _host(text)
    files = [path for failure in failures for path in (failure.needer, *failure.frames)]
    files += [frame.path for frame in stacks.frames[:200]]
    variables = dict(
        re.findall(r"\b(LD_LIBRARY_PATH|\w{3,4}_VISIBLE_DEVICES|HSA_OVERRIDE_GFX_VERSION)=([\w/.:,-]+)", text)
    )
    return Snapshot(
        interpreter=_interpreter(text, files),
        host=host,
        hardware=_hardware(text, failures),
        variables=variables,
        packages=tuple(_packages(text, failures, files)),
        shadows=tuple(dict.fromkeys(_shadows(stacks, failures))),
        libraries=tuple(listed[:500]),
        failures=tuple(failures),
        other_error=other_error,
        unknown_error=unknown_error,
    )


def _first(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    return next(filter(None, match.groups()), "") if match else ""


def _host(text: str) -> Host:
    system = next((name for name, signs in _SYSTEMS.items() if re.search(signs, text)), "")
    if system == "windows" and re.search(r"/(?:site|dist)-packages/", text) and "\\site-packages" not in text:
        system = "linux"  # a Windows terminal in front of WSL or a container
    is_musl = re.search(r"Error\s?relocating|Error\s?loading\s?shared\s?library", text)
    glibc = _first(r"(?:with-glibc|Libc version: glibc-)(\d\.\d+)", text)
    return Host(
        system=system,
        os_version=_first(r"OS: macOS (\d[\d.]*)", text),
        distros=("nixos",) if "/nix/store/" in text else (_first(r"OS: ([A-Za-z]+)", text).lower(),),
        libc="musl" if is_musl else "glibc" * bool(glibc),
        libc_version=glibc,
        machine=machine_name(_first(r"\b(x86_64|aarch64|arm64|AMD64)\b", text)),
        wsl="microsoft-standard" in text or "/usr/lib/wsl" in text,
        jetson="-tegra" in text,
        shell="posix" if system != "windows" else "powershell" if re.search(r"\bPS [A-Z]:", text) else "cmd",
    )


def _interpreter(text: str, files: list[str]) -> Interpreter:
    site = next(filter(None, (paths.split_site(path)[0] for path in files)), "")
    version = _first(r"[Pp]ython ?(3\.?\d{1,2})\b", site) or _first(r"Python (?:version: )?(3\.\d{1,2})\b", text)
    return Interpreter(
        version=version if "." in version or not version else f"3.{version[1:]}",
        site=site,
        conda=re.search(r"conda|mamba|miniforge", site) is not None,
    )


def _packages(text: str, failures: list[Failure], files: list[str]) -> Iterator[Package]:
    names = {owner_by_path(path) for path in files} | {failure.package for failure in failures}
    names |= {failure.provider_package for failure in failures}
    versions: dict[str, str] = {}
    for pattern in _PACKAGE_VERSIONS:
        for name, version in re.findall(pattern, text):
            key = "torch" if name.lower() in ("py", "pytorch") and pattern != _PACKAGE_VERSIONS[0] else canonical(name)
            if key in names or companions.is_torch_related(key) or key.startswith(("nvidia-", "numpy", "pyqt")):
                versions[key] = version
    said = {key: value for failure in failures for key, value in failure.details.items()}
    if "numpy" in said:
        versions.setdefault("numpy", said["numpy"])
    torch = _torch_build(text, versions.get("torch", ""), said)
    for name in sorted({*names, *versions, *["torch"] * (torch != Build())} - {"", "nvidia-smi"})[:200]:
        version = versions.get(name, "")
        own = [failure for failure in failures if failure.package == name]
        yield Package(name, public(version), build=torch if name == "torch" else _extension_build(version, own))


def _torch_build(text: str, version: str, said: dict[str, str]) -> Build:
    backend, runtime = releases.parse_variant(version.partition("+")[2])
    if cuda := said.get("torch_cuda") or _first(r"CUDA used to build PyTorch: (\d+\.\d+)", text):
        backend, runtime = "cuda", cuda
    listed = _first(r"supports\sCUDA\scapabilities\s((?:(?:sm|compute)_\w+\s?){1,30})", text).split()
    if span := re.search(r"version\sof\sPyTorch\sis\s\((\d\d?)\.(\d)\)\s?-\s?\((\d\d?)\.(\d)\)", text):
        listed = [f"sm_{each}" for each in devices.capabilities_between(int(span[1] + span[2]), int(span[3] + span[4]))]
    if span := re.search(r"(?:-\s\d\d?\.\d\swhich\ssupports\shardware[^\n]{0,80}?\s?){1,20}", text):
        listed = ["sm_" + "".join(each) for each in re.findall(r"-\s(\d\d?)\.(\d)\swhich", text[span.start() :][:2000])]
    return Build(backend or "cuda" * bool(listed), runtime, "", version, gpu_targets=tuple(listed))


def _extension_build(version: str, failures: list[Failure]) -> Build | None:
    said = {key: value for failure in failures for key, value in failure.details.items()}
    build = releases.build_of_local_tag(version)
    if "for_torch" in said:
        backend, runtime = releases.parse_variant(said["for_torch"].partition("+")[2])
        build = replace(build, backend=backend, runtime=runtime, for_torch=public(said["for_torch"]))
    if "cuda" in said:
        build = replace(build, backend="cuda", runtime=said["cuda"])
    return build if build.backend or build.for_torch else None


def _hardware(text: str, failures: list[Failure]) -> Hardware:
    gpus: dict[str, Gpu] = {}
    for pattern in _GPUS:
        for match in re.finditer(pattern, text):
            arch = "sm_" + match["arch"].replace(".", "")
            gpus.setdefault(arch, Gpu("nvidia", (match["name"] or "").strip(), arch))
    for arch in re.findall(
        r"(?:GPU\sarch\s?:\s?|gcnArchName\W{1,3}|Name:\s|configuration:[^\n]{0,60}\()(gfx\w{3,4})\b", text
    ):
        gpus.setdefault(arch, Gpu("amd", arch=arch))
    if (
        not gpus
        and re.search(r"Radeon|AMD/ATI|AMD Instinct", text)
        and not re.search(r"NVIDIA[ -](?:SMI|Corp|Ge|RTX)|GeForce", text)
    ):
        gpus[""] = Gpu("amd", "AMD GPU")
    if not gpus and (
        name := _first(r"GPU \d+: ((?:NVIDIA|Tesla|Quadro)(?: [A-Za-z]+){0,3} [A-Z]*\d{1,4})|(NVIDIA)-SMI \d", text)
    ):
        gpus[""] = Gpu("nvidia", name.strip() if name != "NVIDIA" else "")
    cuda = _first(r"Driver Version: [\d.]+\sCUDA Version: (\d+\.\d+)", text)
    for failure in failures:
        if number := int(failure.details.get("driver_cuda", 0)):
            cuda = f"{number // 1000}.{number % 1000 // 10}"
    driver = Driver(
        version=_first(r"(?:Driver Version|Nvidia driver version|NVML library version): (\d{3}\.[\d.]*\d)", text),
        kernel_version=_first(r"NVRM version:[^\n]{0,80}?\s(\d{3}\.[\d.]*\d)", text),
        cuda=cuda,
    )
    return Hardware(tuple(gpus.values())[:16], driver)


def _shadows(stacks: Stacks, failures: list[Failure]) -> Iterator[Shadow]:
    """A file of the user's that was imported under the name of torch or of a standard module."""
    standard = getattr(sys, "stdlib_module_names", None) or {
        name.partition(".")[0] for name in os.listdir(os.path.dirname(os.__file__))
    }
    imported = [
        frame.path
        for caller, frame in zip(stacks.frames, stacks.frames[1:])
        if frame.function == "<module>"
        and (caller.path == frame.path or paths.split_site(caller.path)[0] or paths.looks_standard(caller.path))
        and "runpy" not in caller.path
    ]
    for failure in failures:
        if failure.kind == kinds.NAME_MISSING:
            name = failure.details["from"] + ".py"
            imported += [path for path in (*failure.frames, failure.provider) if paths.basename(path) == name]
    for path in imported if failures else ():
        module = paths.basename(path).removesuffix(".py")
        is_users = not paths.split_site(path)[0] and not paths.looks_standard(path)
        if is_users and (module in standard or companions.is_torch_related(module)):
            yield Shadow(module, path, "", standard=module in standard)
