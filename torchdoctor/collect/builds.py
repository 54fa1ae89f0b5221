"""What torch and each extension were compiled for, read from their files. Names and metadata mislead."""

from __future__ import annotations

import os
import re
from collections import Counter
from dataclasses import replace

from torchdoctor.collect.distribution import Distribution
from torchdoctor.collect.fs import list_folder, read_text
from torchdoctor.knowledge import devices, libraries, releases
from torchdoctor.model import paths
from torchdoctor.model.names import numbers, series
from torchdoctor.model.packages import Build
from torchdoctor.native import symbols
from torchdoctor.native.binary import Binary
from torchdoctor.native.files import Files

_LITERAL = re.compile(r"""^(\w+)(?: *:[^=\n]+| *)= *['"]([\w.+-]+)['"]""", re.MULTILINE)
_PYTHON_ABI = re.compile(r"\.(?:cpython-|cp)(3\d+t?)[dm]?-")
_VERSION_FIELDS = {"hip": "rocm", "cuda": "cuda", "xpu": "xpu"}


def linked_to_torch(distribution: Distribution, files: Files) -> list[Binary]:
    binaries = filter(None, map(files.binary, distribution.binaries))
    return [binary for binary in binaries if any(map(libraries.is_torch, binary.needed))]


def backend_of(binary: Binary) -> tuple[str, str]:
    """A binary's backend, and the library that shows it. torch's own libraries are the best witnesses."""
    telling = [name for name in binary.needed if libraries.backend_of(name)]
    name = min(telling, key=lambda name: not libraries.is_torch(name), default="")
    return libraries.backend_of(name) or "cpu", paths.basename(name)


def torch_libraries(torch: Distribution) -> dict[str, str]:
    """By stem. conda keeps some of them outside the package's folder."""
    folder = os.path.join(torch.folder("torch"), "lib")
    found = [*torch.binaries, *(os.path.join(folder, name) for name in list_folder(folder))]
    return {libraries.stem(path): path for path in found if paths.is_shared_library(path) and os.path.exists(path)}


def torch_build(torch: Distribution, files: Files) -> Build:
    literals = _version_file(torch, "torch")
    own = torch_libraries(torch)
    field = next((field for field in _VERSION_FIELDS if field in literals), "")
    if field:
        backend, evidence = _VERSION_FIELDS[field], f"torch/version.py says {field} = {literals[field]}"
        runtime = series(literals.get("rocm") or literals[field]) if backend != "xpu" else ""
    else:
        stem = (
            ""
            if literals
            else next((stem for stem in own if libraries.is_torch(stem) and libraries.backend_of(stem)), "")
        )
        backend, runtime = libraries.backend_of(stem) or "cpu" * bool(literals or own), ""
        evidence = f"torch/lib has {paths.basename(own[stem])}" if stem else "torch/lib has no GPU library"
    c10 = files.binary(own.get("c10", ""))
    abi = _string_abi(list(files.exports(c10.path))) if c10 and c10.system == "linux" else None
    return Build(backend, runtime, evidence, literals.get("__version__", ""), cxx11_abi=abi)


def extension_build(extension: Distribution, binaries: list[Binary], torch: Build, files: Files) -> Build:
    version = _version_file(extension, next(iter(extension.modules), "")).get("__version__", "")
    if numbers(version) != numbers(extension.version) or "+" in extension.version:
        version = extension.version
    tagged = releases.build_of_local_tag(version)
    # A package with files for several backends takes those that fit; otherwise its GPU files win over its CPU ones.
    chosen = max(binaries, key=lambda binary: (backend_of(binary)[0] != "cpu", backend_of(binary)[0] == torch.backend))
    backend, witness = backend_of(chosen)
    major = next(filter(None, (libraries.cuda_major(name) for binary in binaries for name in binary.needed)), "")
    agrees = tagged.backend == backend and (not major or tagged.runtime.startswith(f"{major}."))
    imported = [each.symbol for binary in binaries[:20] for each in files.imports(binary.path)]
    return replace(
        tagged,
        backend=backend,
        runtime=tagged.runtime if agrees else major * (backend == "cuda"),
        evidence=f"{paths.basename(chosen.path)} needs {witness}" if witness else "its binaries need no GPU library",
        cxx11_abi=_string_abi([symbol for symbol in imported if symbols.is_torch(symbol)]),
    )


def gpu_targets(binaries: list[str], files: Files, *, main_only: bool = False) -> tuple[str, ...]:
    """torch has a few kernels for many GPUs that it does not support, which `main_only` leaves out."""
    counts: Counter[str] = Counter()
    for path in binaries:
        counts.update(files.gpu_targets(path))
    enough = max(counts.values(), default=0) / 3 if main_only else 0
    return devices.in_order(target for target, count in counts.items() if count >= enough)


def python_abi(distribution: Distribution, wanted: str) -> str:
    """The Python that its extension modules are for; the wanted one if it has any that suit it."""
    if any("-abi3-" in tag for tag in distribution.tags):
        return ""  # it is meant for many Pythons, and does without any file that is not
    names = [os.path.basename(path) for path in distribution.binaries]
    found = [f"cp{match[1]}" for match in map(_PYTHON_ABI.search, names) if match]
    return wanted if wanted in found else next(iter(found), "")


def machine(distribution: Distribution, wanted: str, files: Files) -> str:
    found = ""
    for binary in filter(None, map(files.binary, distribution.binaries[:50])):
        if wanted in binary.machines:
            return wanted
        found = binary.machines[0]
    return found


def _version_file(distribution: Distribution, module: str) -> dict[str, str]:
    """Parsed and never run: torchvision's imports torch."""
    return dict(_LITERAL.findall(read_text(os.path.join(distribution.folder(module), "version.py"))))


def _string_abi(names: list[str]) -> bool | None:
    if any("__cxx11" in name for name in names):
        return True
    return False if any(symbols.string_abi(name) is False for name in names if "Ss" in name) else None
