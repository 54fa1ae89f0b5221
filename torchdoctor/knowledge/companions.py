"""Packages that go with torch, and which of their releases goes with which torch."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from torchdoctor.knowledge import companion_wheels, table
from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model.names import canonical, numbers, public, series

USUAL = ("torchvision", "torchaudio")  # most people install these together with torch


@dataclass(frozen=True)
class Companion:
    name: str
    for_torch: dict[str, str] = field(default_factory=dict)  # a specifier, by torch version or series
    on_torch_index: bool = False  # PyTorch releases it together with torch, on its index and its conda channel
    has_variants: bool = False  # PyPI has one build of it for each platform, and PyTorch's index has the others
    not_published: Sequence[str] = ()  # the builds that PyTorch's index is documented to lack
    cpu_build_serves: bool = False  # its CPU build works beside a GPU build of torch
    ended: bool = False  # it has no release for newer torch
    extras: Sequence[str] = ()
    extras_on_pypi_from: str = ""  # the first torch for which they need none of `extras_pages`
    extras_pages: Sequence[str] = ()
    conda: str = ""  # its name on conda-forge
    aliases: Sequence[str] = ()  # other distributions of the same module
    modules: Sequence[str] = ()  # top-level modules that do not bear its name
    optional: str = ""  # why it may be removed
    pages: str = ""  # who publishes a page of its wheels for each torch build
    last_page: str = ""  # the last torch that has one
    sdist: bool = False  # its source is on PyPI
    needs_gpu: bool = False  # it has no CPU build
    build_needs: Sequence[str] = ()  # requirements for compiling it
    cpu_build: dict[str, str] = field(default_factory=dict)  # variables that compile it for the CPU
    gpu_build: dict[str, str] = field(default_factory=dict)  # and for a GPU
    arch_variable: str = ""  # it takes architectures such as 80;90 from this, and ignores TORCH_CUDA_ARCH_LIST
    needs_from_index: dict[str, str] = field(default_factory=dict)  # only on PyTorch's index, by the first torch

    def specifier_for(self, torch_version: str) -> str:
        return self.for_torch.get(public(torch_version)) or self.for_torch.get(series(torch_version), "")

    def ended_before(self, torch_version: str) -> bool:
        """Whether its last release is for an older torch. One that is not known is most likely a later one."""
        if not self.ended or self.specifier_for(torch_version):
            return False
        return not torch_version or numbers(torch_version) > numbers(next(iter(self.for_torch)))

    @property
    def folder_of_pages(self) -> str:
        return str(table("companions")["pages"][self.pages]["url"]).rpartition("/")[0]

    def may_be_published(self, platform: str, variant: str, torch_version: str) -> bool:
        return not _is_among(self.not_published, platform, variant, torch_version)

    def page_for(self, torch_version: str, variant: str, platform: str) -> str:
        """The page of wheels for a torch build, where it has one of this package for the platform."""
        if not self.pages:
            return ""
        release = series(torch_version)
        platforms = companion_wheels.platforms_on_page(self.pages, release, variant, self.name)
        is_listed = (
            self._has_documented_page(release, variant, platform) if platforms is None else platform in platforms
        )
        url = str(table("companions")["pages"][self.pages]["url"])
        return url.format(series=release, variant=variant) if is_listed else ""

    def page_of_build(self, version: str) -> str:
        """The page that a version such as 2.1.2+pt28cu126 is from. Empty if it has no such tag."""
        tag = re.search(r"\+pt(\d)(\d\d?)(cpu|cu\d{2,3})$", version)
        if not (self.pages and tag):
            return ""
        return str(table("companions")["pages"][self.pages]["url"]).format(series=f"{tag[1]}.{tag[2]}", variant=tag[3])

    def _has_documented_page(self, release: str, variant: str, platform: str) -> bool:
        pages = table("companions")["pages"][self.pages]
        if release not in pages["variants"] or numbers(release) > numbers(self.last_page):
            return False
        if _is_among(pages["not_published"], platform, variant, release):
            return False
        return variant == "cpu" or variant in pages["variants"][release].split()


def _is_among(patterns: Sequence[str], platform: str, variant: str, torch_version: str) -> bool:
    """Return whether a build matches a pattern such as `windows-* cu* <2.12`. The bound on torch is optional."""
    for pattern in patterns:
        platforms, variants, *bound = pattern.split()
        is_this_build = fnmatchcase(platform, platforms) and fnmatchcase(variant, variants)
        if is_this_build and satisfies(torch_version, "".join(bound)):
            return True
    return False


@dataclass(frozen=True)
class UnrelatedPackage:
    """An unrelated distribution on PyPI that has the name of a module which people use with torch."""

    name: str
    what: str
    lacks: Sequence[str] = ()  # names that only the wanted module has
    imports: Sequence[str] = ()  # modules that only the unrelated one imports
    wanted: str = ""  # the distribution that is meant, where `distribution_for` does not know it
    signs: Sequence[dict[str, str]] = ()  # a `file` on the stack, and maybe an `error`: a missing name or a row's id


@functools.cache
def _by_name() -> dict[str, Companion]:
    by_name = {}
    for distribution, row in table("companions")["packages"].items():
        pins = {**companion_wheels.pins_of(distribution), **row.get("for_torch", {})}
        for_torch = {torch: pins[torch] for torch in sorted(pins, key=numbers)}
        known = Companion(distribution, **{**row, "for_torch": for_torch})
        for name in (distribution, *known.aliases, *known.modules):
            by_name[canonical(name)] = known
    return by_name


def companion(name: str) -> Companion | None:
    """Find a companion by the name of its distribution or of one of its modules."""
    return _by_name().get(canonical(name))


def modules() -> list[str]:
    """`torch`, and the distribution name of every companion, spelled as a module."""
    return ["torch", *(name.replace("-", "_") for name in table("companions")["packages"])]


def is_torch_related(module: str) -> bool:
    top = module.partition(".")[0]
    return top in ("torch", "libtpu") or companion(top) is not None


def distribution_for(module: str) -> str:
    """The likely distribution of a top-level module that is not installed."""
    if known := companion(module):
        return known.name
    return str(table("companions")["distributions"].get(module, canonical(module)))


def is_known_distribution(name: str) -> bool:
    """Whether the index's package of this name is known to be the one that people mean."""
    companions = table("companions")
    known = ["torch", *companions["distributions"].values(), *companions["well_known"].split()]
    return companion(name) is not None or canonical(name) in map(canonical, known)


def moves_with_torch(name: str) -> bool:
    """Whether each of its releases is made together with one of torch."""
    known = companion(name)
    return canonical(name) == "torch" or (known is not None and known.on_torch_index)


def goes_with_one_torch(name: str) -> bool:
    """Whether the tables or its pages of wheels tell which build of it to install beside a given torch."""
    known = companion(name)
    return known is not None and bool(known.for_torch or known.pages)


def torch_for(name: str, version: str) -> str:
    """Return the torch that a release of torch or of a companion goes with, if the tables have it."""
    if canonical(name) == "torch":
        return version
    known = companion(name)
    return next((torch for torch, pin in known.for_torch.items() if pin == f"=={version}"), "") if known else ""


def is_released(name: str, version: str) -> bool:
    """Whether the tables have this release of torch or of a companion."""
    return version in table("torch_wheels")["releases"] if name == "torch" else bool(torch_for(name, version))


def is_private_post_release(name: str, version: str) -> bool:
    """Whether it is a post-release of one of PyTorch's own packages that the tables have only without one."""
    base, is_post, _ = public(version).partition(".post")
    return bool(is_post) and moves_with_torch(name) and is_released(name, base) and not is_released(name, version)


def triton_for_windows(torch_version: str) -> str:
    """Return the specifier of the triton-windows for a torch, if it is known."""
    return str(table("companions")["triton_windows"].get(series(torch_version), ""))


def siblings(name: str) -> list[str]:
    """The other distributions that install the same module."""
    return list(table("companions")["siblings"].get(canonical(name), ()))


def source_of(name: str) -> str:
    """How to get a package of which a plain install gives no working copy, in a sentence."""
    return str(table("companions")["installed_by_hand"].get(canonical(name), ""))


def unrelated_package(module: str) -> UnrelatedPackage | None:
    row = table("companions")["unrelated_packages"].get(module)
    return UnrelatedPackage(module, **row) if row else None


def unrelated_packages() -> list[UnrelatedPackage]:
    return [UnrelatedPackage(module, **row) for module, row in table("companions")["unrelated_packages"].items()]


def is_often_checked_out(folder: str) -> bool:
    """Whether a folder of this name, outside site-packages, is a library's checkout and not the user's own code."""
    return is_torch_related(folder) or folder in table("companions")["often_checked_out"].split()


def is_namespace(module: str) -> bool:
    """Whether each folder in it is a distribution of its own."""
    return module in table("companions")["namespaces"]


def owner_of_compiled(module: str) -> str:
    """The distribution of a top-level compiled module that does not bear its name."""
    if known := companion(module):
        return known.name if canonical(module) in map(canonical, known.modules) else ""
    owners = table("companions")["compiled_modules"]
    return next((name for name, compiled in owners.items() if module in compiled.split()), "")
