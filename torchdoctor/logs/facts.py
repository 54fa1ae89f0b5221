"""What a pasted text says about its machine, beside the errors: a partial Snapshot."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.knowledge import companions, libraries, standard_modules
from torchdoctor.logs import listings, machine_facts, package_facts, signs
from torchdoctor.logs.clean import shorten
from torchdoctor.logs.merging import merge
from torchdoctor.logs.parse import labelled_by_weak_row, parse
from torchdoctor.logs.patterns import first_group
from torchdoctor.logs.tracebacks import Frame, Stacks
from torchdoctor.model import paths
from torchdoctor.model.failure import F, Failure, MissingLibrary, MissingName, UnknownError
from torchdoctor.model.grouping import distinct
from torchdoctor.model.libraries import Library
from torchdoctor.model.machine import Host, machine_name
from torchdoctor.model.packages import Shadow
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

_SYSTEMS = {
    "windows": re.compile(
        r"\b[A-Za-z]:\\|\b[A-Z]:/\w|WinError|DLL load failed|\.dll\b|\.pyd\b|\\site-packages|\w\\\w{1,80}\.py\b"
    ),
    "macos": re.compile(r"\.dylib\b|-darwin\.so|/Users/|macosx_|macOS"),
    "linux": re.compile(r"\.so\b|/home/|/usr/|/opt/|Linux"),
}
_VARIABLE = re.compile(r"\b(LD_LIBRARY_PATH|\w{3,4}_VISIBLE_DEVICES|HSA_OVERRIDE_GFX_VERSION)=([\w/.:,-]+)")
_MUSL = re.compile(r"Error\s?relocating|Error\s?loading\s?shared\s?library")
_GLIBC = re.compile(r"(?:with-glibc|Libc version: glibc-)(\d\.\d+)")
_MACOS = re.compile(r"OS: macOS (\d[\d.]*)")
_DISTRO = re.compile(r"OS: ([A-Za-z]+)")
_MACHINE_OF_PROCESS = re.compile(r", need '?(x86_64|arm64)")  # dyld first names that of the file
_MACHINE = re.compile(r"\b(x86_64|aarch64|arm64|AMD64|armv7l)\b")


def snapshot_of(text: str) -> Snapshot:
    """Build a Snapshot from clean text."""
    failures, own_error, unknown_error = parse(text, "text")
    listed = listings.read_ldd(text).libraries
    failures = [_with_rest_of_build(failure, text) for failure in failures]
    failures = failures or _not_found_by_ldd(listed)
    stacks = Stacks(text)
    if unknown_error and not failures and (misuse := _misuse_without_class(text, stacks)):
        own_error, unknown_error = misuse, None
    frames = stacks.frames
    files = [path for failure in failures for path in (failure.needed_by, *failure.frames)]
    files += [frame.path for frame in frames[:200]]
    host = _host(text)
    return Snapshot(
        interpreter=machine_facts.interpreter_in(text, [*files, *(failure.provider for failure in failures)]),
        host=host,
        hardware=machine_facts.hardware_in(text, failures),
        variables=dict(_VARIABLE.findall(text)),
        packages=tuple(package_facts.packages_in(text, failures, files, host.system)),
        shadows=tuple(distinct(_shadows(frames, failures))) if failures else (),
        libraries=tuple(listed[:500]),
        failures=tuple(failures),
        own_error=own_error,
        unknown_error=_with_rest_of_build(unknown_error, text) if unknown_error else None,
    )


def _misuse_without_class(text: str, stacks: Stacks) -> str:
    from torchdoctor.logs import own_errors  # slow to import

    if stacks.exceptions() or signs.first_grave_sign(text):
        return ""
    return shorten(own_errors.misuse_without_class(text), 300)


def _with_rest_of_build(failure: F, text: str) -> F:
    if not isinstance(failure, UnknownError):
        return failure
    from torchdoctor.logs import installs  # slow to import

    whole = labelled_by_weak_row(replace(failure, words=signs.with_rest_of_build(failure.words, text)))
    return installs.with_name_of_build(whole, text, max(text.rfind(failure.words), 0))


def _not_found_by_ldd(listed: list[Library]) -> list[Failure]:
    """Return the libraries that ldd did not find.

    torch's own libraries are left out: ldd does not find them, but `import torch` loads them.
    """
    absent = [library for library in listed if not library.path and not libraries.is_torch(library.name)]
    return merge(
        MissingLibrary(
            library=library.name, needed_by=library.needed_by, words=f"{library.name} => not found", source="text"
        )
        for library in absent[:20]
    )


def _host(text: str) -> Host:
    system = next((name for name, pattern in _SYSTEMS.items() if pattern.search(text)), "")
    has_posix_site = "/site-packages/" in text or "/dist-packages/" in text
    if system == "windows" and has_posix_site and "\\site-packages" not in text:
        system = "linux"  # a Windows terminal in front of WSL or a container
    shell = "posix"
    if system == "windows":
        shell = "powershell" if re.search(r"\bPS [A-Z]:", text) else "cmd"
    glibc = first_group(_GLIBC, text)
    libc = "glibc" if glibc else ""
    return Host(
        system=system,
        os_version=first_group(_MACOS, text),
        distros=("nixos" if "/nix/store/" in text else first_group(_DISTRO, text).lower(),),
        libc="musl" if _MUSL.search(text) else libc,
        libc_version=glibc,
        machine=_machine(text),
        wsl="microsoft-standard" in text or "/usr/lib/wsl" in text,
        jetson="-tegra" in text or "l4t-" in text,
        shell=shell,
    )


def _machine(text: str) -> str:
    if "arm-linux-gnueabihf" in text:
        return "armv7l"
    return machine_name(first_group(_MACHINE_OF_PROCESS, text) or first_group(_MACHINE, text))


def _shadows(frames: list[Frame], failures: list[Failure]) -> Iterator[Shadow]:
    """Yield the user's files that were imported under the name of torch or of a standard module."""
    imported = [frame.path for caller, frame in zip(frames, frames[1:]) if _was_imported_by_library(frame, caller)]
    for failure in failures:
        if isinstance(failure, MissingName):
            files = (*failure.frames, failure.provider)
            imported += [path for path in files if paths.basename(path) == f"{failure.module}.py"]
    for path in imported:
        module = paths.basename(path).removesuffix(".py")
        is_standard = standard_modules.is_standard(module)
        if not _is_installed(path) and (is_standard or companions.is_torch_related(module) or _is_well_known(module)):
            yield Shadow(module, path, "", standard=is_standard)


def _is_well_known(module: str) -> bool:
    """Return whether a file of this name hides a well-known library.

    Projects also have modules named like lesser libraries, and many have a datasets.py.
    """
    return companions.is_known_distribution(module) and module != "datasets"


def _was_imported_by_library(frame: Frame, caller: Frame) -> bool:
    """Return whether installed code imported the frame's file, or the file imported itself, as a torch.py does."""
    is_import = frame.function == "<module>" and "runpy" not in caller.path
    return is_import and (_is_installed(caller.path) or caller.path == frame.path)


def _is_installed(path: str) -> bool:
    return bool(paths.split_site(path)[0]) or paths.looks_standard(path)
