"""Packages that go with torch, and which of their releases goes with which torch."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

from torchdoctor.knowledge import table
from torchdoctor.model.names import canonical, numbers, public, series


@dataclass(frozen=True)
class Companion:
    name: str
    for_torch: dict[str, str] = field(default_factory=dict)  # a specifier, by torch version or series
    on_torch_index: bool = False  # PyTorch's index has a build of it for each variant
    ended: bool = False  # it has no release for newer torch
    pins_torch: bool = False  # its own requirements name the one torch that it works with
    same_series_as: str = ""
    extras: str = ""
    conda: str = ""
    aliases: Sequence[str] = ()  # other distributions of the same module
    modules: Sequence[str] = ()  # top-level modules that do not bear its name
    optional: str = ""
    page: str = ""
    last_page: str = ""
    sdist: bool = False
    needs_gpu: bool = False  # it has no CPU build
    build_needs: Sequence[str] = ()
    cpu_build: dict[str, str] = field(default_factory=dict)
    gpu_build: dict[str, str] = field(default_factory=dict)

    def specifier_for(self, torch_version: str) -> str:
        return self.for_torch.get(public(torch_version)) or self.for_torch.get(series(torch_version), "")

    def page_for(self, torch_version: str, variant: str) -> str:
        """PyG's page of wheels for a torch build, where there is one."""
        release = series(torch_version)
        variants = table("companions")["pyg_variants"].get(release)
        if not (self.page and variants and numbers(release) <= numbers(self.last_page)):
            return ""
        is_built = variant in ("cpu", *variants.split())
        return str(table("companions")["pyg_page"]).format(series=release, variant=variant) if is_built else ""


@functools.cache
def _by_name() -> dict[str, Companion]:
    companions = [Companion(name, **row) for name, row in table("companions")["packages"].items()]
    return {canonical(name): each for each in companions for name in (each.name, *each.aliases, *each.modules)}


def companion(name: str) -> Companion | None:
    """By the name of its distribution or of one of its modules."""
    return _by_name().get(canonical(name))


def is_torch_related(module: str) -> bool:
    top = module.partition(".")[0]
    return top in ("torch", "libtpu") or companion(top) is not None


def distribution_for(module: str) -> str:
    """The likely distribution of a top-level module that is not installed."""
    known = companion(module)
    return known.name if known else str(table("companions")["distributions"].get(module, canonical(module)))


def is_known_distribution(name: str) -> bool:
    """Whether the index's package of this name is known to be the one that people mean."""
    companions = table("companions")
    known = ["torch", *companions["distributions"].values(), *companions["well_known"].split()]
    return companion(name) is not None or canonical(name) in map(canonical, known)


def last_with(name: str) -> str:
    """A requirement for the releases that still have a removed module or class."""
    removed = table("companions")["removed_names"]
    return next((need for gone, need in removed.items() if name == gone or name.startswith(gone + ".")), "")
