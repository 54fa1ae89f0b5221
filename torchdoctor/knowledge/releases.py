"""The torch builds that are published."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from torchdoctor.knowledge import table
from torchdoctor.model.names import numbers, series
from torchdoctor.model.packages import Build, Requirement

# As in cu121, rocm6.1, cpu.cxx11.abi, pt21cpu and cu12torch2.4cxx11abifalse.
_BUILD_TAG = re.compile(
    r"(?:\.?(?:cpu|xpu|cu\d{2,3}|(?:cuda|rocm|pt|torch)\d{1,3}(?:\.\d{1,2}){0,2}|cxx11.?abi(?:true|false)?)){0,4}"
    r"(?:\.with\.pypi\.cudnn)?"
)


@dataclass(frozen=True)
class TorchWheel:
    version: str
    variant: str  # cpu, cu126, rocm7.2, xpu
    on_pypi: bool = False
    pythons: tuple[str, ...] = ()  # the oldest and the newest
    free_threaded: tuple[str, ...] = ()  # the Pythons whose free-threaded builds it has wheels for
    floor: str = ""  # the oldest glibc or macOS
    targets: tuple[str, ...] = ()
    on_index: bool = True  # whether a source confirms it on PyTorch's own index

    @property
    def build(self) -> Build:
        return Build(*parse_variant(self.variant), version=f"{self.version}+{self.variant}", gpu_targets=self.targets)

    @property
    def index(self) -> str:
        return index_of(self.variant)


def index_of(variant: str) -> str:
    """Return the index URL for a variant of the tables. For one from a machine or a text, use `index_of_build`."""
    return str(table("torch")["index"]) + variant


def index_of_build(version: str) -> str:
    """The index that a version such as 2.11.0+cu129 is from. Empty for a nightly, and for a vendor's own build."""
    release, _, tag = version.partition("+")
    return index_of(tag) if is_final(release) and tag in _all_variants() else ""


def is_custom_build(version: str) -> bool:
    """Return whether its tag says more than the backend and the torch that it is for, as a commit or a name does."""
    return not _BUILD_TAG.fullmatch(version.partition("+")[2].lower())


def is_final(version: str) -> bool:
    return version.replace(".", "").replace("post", "").isdecimal()


@functools.cache
def _all_variants() -> set[str]:
    rows = [row for release in _releases().values() for row in release["platforms"].values()]
    return {variant for row in rows for variant in row["variants"]}


def _releases() -> dict[str, Any]:
    """Return torch's releases by version, oldest first."""
    return dict(table("torch_wheels")["releases"])


def parse_variant(tag: str) -> tuple[str, str]:
    """The backend and its version: `cu126` is CUDA 12.6."""
    if tag.startswith("cu") and tag[2:5].isdigit():
        digits = str(numbers(tag)[0])
        return "cuda", f"{digits[:-1]}.{digits[-1]}"
    if tag.startswith("rocm"):
        return "rocm", ".".join(map(str, numbers(tag)))
    for backend in ("cpu", "xpu"):
        if tag.startswith(backend):
            return backend, ""
    return "", ""


def variant_of(build: Build) -> str:
    """The name of the build's index, such as `cu126`: from the version's local tag if that agrees with the backend."""
    backend, runtime = parse_variant(build.version.partition("+")[2])
    if backend != build.backend:
        backend, runtime = build.backend, series(build.runtime)
    if backend == "cuda":
        return "cu" + runtime.replace(".", "")
    return backend + runtime


def published(system: str, machine: str) -> Iterator[TorchWheel]:
    """Newest first."""
    return iter(_wheels_for(system, machine))


@functools.cache
def _wheels_for(system: str, machine: str) -> list[TorchWheel]:
    wheels = []
    for version, release in reversed(_releases().items()):
        platform = release["platforms"].get(f"{system}-{machine}", {})
        is_known_from_pypi_only = all(list(row["variants"]) == [row["pypi"]] for row in release["platforms"].values())
        for variant, targets in reversed(platform.get("variants", {}).items()):
            prefix = "gfx" if variant.startswith("rocm") else "sm_"
            wheel = TorchWheel(
                version,
                variant,
                on_pypi=variant == platform["pypi"],
                pythons=tuple(release["python"]),
                free_threaded=tuple(release["free_threaded"]),
                floor=platform.get("floors", {}).get(variant, platform["floor"]),
                targets=tuple(prefix + target for target in targets.split()),
                on_index=not is_known_from_pypi_only,
            )
            wheels.append(wheel)
    return wheels


def with_local_tag(requirement: Requirement, variant: str, machine: str) -> Requirement:
    """Add the tag to an exact requirement, if that wheel has one on PyTorch's index."""
    specifier = requirement.specifier
    if not specifier.startswith("==") or set("+*") & set(specifier):
        return requirement
    if machine == "x86_64":
        has_tag = requirement.name in ("torch", "torchvision", "torchaudio")
    else:
        first = table("torch")["aarch64_tags_from"]
        has_tag = requirement.name == "torch" and numbers(specifier.lstrip("=")) >= numbers(first)
    return replace(requirement, specifier=f"{specifier}+{variant}") if has_tag else requirement


def pythons_of(version: str) -> tuple[str, ...]:
    """The oldest and the newest Python that a release has wheels for. Empty if the tables lack it."""
    in_series = [release for known, release in _releases().items() if series(known) == series(version)]
    if in_series:
        return tuple(in_series[-1]["python"])
    old = table("torch")["pythons_of_old_releases"]
    return tuple(old.get(version) or old.get(series(version), ()))


def has_variant(version: str, variant: str) -> bool:
    """Whether the tables have this build of a release, for any platform."""
    platforms = _releases().get(version, {}).get("platforms", {})
    return any(variant in platform["variants"] for platform in platforms.values())


def supports_python(version: str, python: str) -> bool:
    """Whether a release that the tables have has wheels for this Python."""
    oldest, newest = pythons_of(version)
    return numbers(oldest) <= numbers(python)[:2] <= numbers(newest)


def newest_known() -> str:
    return series(list(_releases())[-1])


def is_past_tables(version: str) -> bool:
    return numbers(version)[:2] > numbers(newest_known())


def last_before(version: str) -> str:
    """For a release that came after the tables, the one in them that it follows. Empty for any other."""
    if is_past_tables(version):
        return list(_releases())[-1]
    in_series = [known for known in _releases() if series(known) == series(version)]
    return in_series[-1] if in_series and numbers(version)[:3] > numbers(in_series[-1]) else ""


def opens_every_dll(version: str) -> bool:
    """Whether `import torch` on Windows loads all of torch/lib, and tries again with PATH for those that fail."""
    return numbers(version) < numbers(table("torch")["opens_every_dll_before"])


def supports_numpy2(version: str, system: str) -> bool:
    return numbers(version) >= numbers(table("torch")["numpy2_from"][system or "linux"])


def has_cxx11_abi(version: str) -> bool | None:
    """Whether PyTorch's own Linux wheels of this version use the C++11 ABI. None if the version does not tell."""
    first = numbers(table("torch")["cxx11_abi_from"])
    with_both_kinds = (first[0], first[1] - 1)
    release = numbers(version)[:2]
    if not release or release == with_both_kinds:
        return None
    return release >= first


def has_cxx11_abi_on(python: str) -> bool | None:
    """Whether PyTorch's own Linux wheels for this Python use the C++11 ABI. None if some do, and others do not."""
    major, minor = numbers(table("torch")["cxx11_abi_from"])
    oldest, newest = pythons_of(f"{major}.{minor - 1}")  # the release with both kinds
    if not python or numbers(oldest) <= numbers(python)[:2] <= numbers(newest):
        return None
    return numbers(python) > numbers(newest)


def build_of_local_tag(version: str) -> Build:
    """What an extension's local version says: `+pt24cu121`, `+cu12torch2.8cxx11abiTRUE`, `+cpu`."""
    tag = version.partition("+")[2]
    variant = re.search(r"cu\d{3}|rocm[\d.]*\d|cpu|xpu", tag)
    for_torch = re.search(r"pt(\d)(\d\d?)(?!\d)|torch(\d)\.(\d+)", tag)
    backend, runtime = parse_variant(variant[0]) if variant else ("", "")
    return Build(
        backend,
        runtime,
        evidence=f"its version is {version}" if backend else "",
        version=version,
        for_torch=".".join(filter(None, for_torch.groups())) if for_torch else "",
    )
