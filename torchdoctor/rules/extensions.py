"""What the rules about extensions share: which packages may be one at fault, and which torch each was meant for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from torchdoctor.knowledge import companions, libraries, releases
from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model.failure import Failure, MissingLibrary, MissingSymbol, NotFound
from torchdoctor.model.grouping import distinct
from torchdoctor.model.names import canonical, series
from torchdoctor.model.packages import Build, Package
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.native import symbols
from torchdoctor.rules.queries import is_absent, is_in_doubt, own_failures

_UNNAMED = Package("an extension")


class Suspect(NamedTuple):
    package: Package
    failures: list[Failure]

    @property
    def is_named(self) -> bool:
        return self.package is not _UNNAMED

    @property
    def build(self) -> Build:
        return self.package.build or Build()

    @property
    def missing_libraries(self) -> list[MissingLibrary]:
        return [failure for failure in self.failures if isinstance(failure, MissingLibrary)]

    @property
    def missing_torch_symbols(self) -> list[MissingSymbol]:
        return [failure for failure in self.failures if isinstance(failure, MissingSymbol) and _is_torchs(failure)]

    @property
    def binary_failures(self) -> list[Failure]:
        """Return the failures that replacing the package fixes, without what it needs from other packages or FFmpeg."""
        return [failure for failure in self.failures if not (isinstance(failure, NotFound) or _stays(failure))]


def suspects(snapshot: Snapshot) -> Iterator[Suspect]:
    if not _has_one_torch(snapshot):
        return
    for package in snapshot.packages:
        if package.role in ("torch", "runtime") or package.hidden:
            continue
        suspect = Suspect(package, own_failures(snapshot, package))
        # Text does not show which packages have binaries, so there any that fails may be an extension.
        may_be_extension = bool(suspect.failures) and not snapshot.collected.files
        is_extension = package.role == "extension" or bool(suspect.missing_torch_symbols)
        if (is_extension or may_be_extension) and is_in_doubt(snapshot, package):
            yield suspect
    if unowned := [failure for failure in snapshot.failures if not failure.package]:
        yield Suspect(_UNNAMED, unowned)


def other_torch_of(snapshot: Snapshot, package: Package) -> str:
    """Return the torch that a package was built for, such as "torch 2.1", where that is known and is not this one."""
    version = snapshot.torch.version if snapshot.torch else ""
    if not version:
        return ""
    if package.build and package.build.for_torch and series(package.build.for_torch) != series(version):
        return f"torch {series(package.build.for_torch)}"
    for requirement in package.requires:
        if snapshot.package(requirement.name) is snapshot.torch and not satisfies(version, requirement.specifier):
            return f"torch {requirement.specifier.removeprefix('==')}"
    known = companions.companion(package.name)
    if not known or not package.version or package.conda_name:
        return ""
    fitting = [series(torch) for torch, specifier in known.for_torch.items() if satisfies(package.version, specifier)]
    is_in_tables = known.ended or not releases.is_past_tables(version)
    if fitting and series(version) not in fitting and is_in_tables:
        return f"torch {' to '.join(distinct([fitting[0], fitting[-1]]))}"
    return ""


def is_split_library(name: str) -> bool:
    """Return whether it is libtorch_cuda_cu or libtorch_cuda_cpp, which only the CUDA builds of torch 1 have."""
    return libraries.stem(name).startswith("torch_cuda_")


def _stays(failure: Failure) -> bool:
    """Return whether an import was seen to fail for want of a library that every build takes from the system."""
    is_fatal = failure.observed and not failure.swallowed
    return is_fatal and isinstance(failure, MissingLibrary) and libraries.is_optional(failure.library)


def _has_one_torch(snapshot: Snapshot) -> bool:
    """Return whether exactly one torch is installed.

    With none, or with two laid over each other, there is no telling what an extension should fit.
    """
    if any(damage.package == "torch" and damage.state == "left over" for damage in snapshot.damage):
        return False
    return not is_absent(snapshot, "torch")


def _is_torchs(failure: MissingSymbol) -> bool:
    if symbols.is_in_every_torch(failure.symbol) and failure.source == "text":
        return False
    is_from_torch = symbols.is_torch(failure.symbol) or canonical(failure.provider_package) == "torch"
    is_within_torch = libraries.is_torch(failure.needed_by) and not failure.provider
    return is_from_torch and not is_within_torch and not failure.working_copy
