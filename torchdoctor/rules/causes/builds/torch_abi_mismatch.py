"""An extension was compiled against another torch."""

from __future__ import annotations

import re
from collections.abc import Iterator

from torchdoctor.knowledge import companions, constraints, libraries, releases
from torchdoctor.model.changes import MatchTorch
from torchdoctor.model.failure import (
    BadFile,
    Failure,
    InitFailed,
    MissingLibrary,
    MissingSymbol,
    MissingSymbolVersion,
    NotFound,
    Reported,
)
from torchdoctor.model.packages import Package
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.native import symbols
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.extensions import Suspect, is_split_library, other_torch_of, suspects
from torchdoctor.rules.phrases import failed_file, quote
from torchdoctor.rules.queries import BLAMED_PACKAGE, callers, found_on_disk, raised_in, with_message

LIBRARY_NOT_LOADED = "torch.library-not-loaded"
_PYTHON_TAG = re.compile(r"\.cpython-3(\d{1,2})")

CXX11_ABI_MISMATCH = Cause(
    "cxx11-abi-mismatch",
    Tier.ABI,
    """An extension and torch were compiled with different C++ string types (_GLIBCXX_USE_CXX11_ABI).

    PyTorch's Linux wheels changed to the C++11 one in 2.7, and some in 2.6. conda-forge, NVIDIA's containers and source
    builds have long used it. Every torch function that takes a string then has another name.
    """,
)
TORCH_ABI_MISMATCH = Cause(
    "torch-abi-mismatch",
    Tier.ABI,
    """An extension was compiled against another version of torch.

    torch's C++ functions change with each release, so an extension works only with the one it was built for, unless
    it keeps to the stable ABI. pip often cannot tell, since many extensions declare no exact torch version.
    """,
)


@CXX11_ABI_MISMATCH.rule
def other_string_abi(snapshot: Snapshot) -> Iterator[Diagnosis]:
    if snapshot.host.system == "windows":
        return
    for suspect in suspects(snapshot):
        package, missing = suspect.package, suspect.missing_torch_symbols
        abis = set(map(_string_abi_wanted, missing))
        if len(abis) != 1 or _is_for_another_torch(snapshot, package):
            continue
        (wants_cxx11,) = abis
        if wants_cxx11 is None or wants_cxx11 == _string_abi_of_torch(snapshot, missing[0]):
            continue
        own, other = ("new (C++11)", "old") if wants_cxx11 else ("old", "new (C++11)")
        yield Diagnosis(
            f"{package.import_name} was compiled with the {own} C++ string ABI, and this torch with the {other} one",
            explains=suspect.binary_failures,
            about=package.name,
            culprits=[blame.package(package.name)],
            evidence=[*_symbol_evidence(package, missing[0]), quote(*missing)],
            fixes=[[MatchTorch(package.name)]],
            notes=[
                "Matching version numbers is not enough: both must come "
                "from one source, or the extension be compiled here."
            ],
            alternative_codes=["torch-abi-mismatch"],
        )


def _string_abi_wanted(failure: MissingSymbol) -> bool | None:
    wanted = symbols.string_abi(failure.symbol)
    # A function that only returns a string has a tag in its name under the C++11 ABI, and nothing under the older.
    if not wanted and symbols.string_abi(failure.nearest):
        return False
    return wanted


def _string_abi_of_torch(snapshot: Snapshot, failure: MissingSymbol) -> bool | None:
    if found_on_disk(snapshot, "torch"):
        return snapshot.torch_build.cxx11_abi
    if snapshot.torch and snapshot.torch.version:
        return releases.has_cxx11_abi(snapshot.torch.version)
    tag = _PYTHON_TAG.search(failure.needed_by)
    return releases.has_cxx11_abi_on(f"3.{tag[1]}" if tag else snapshot.interpreter.version)


def _is_for_another_torch(snapshot: Snapshot, package: Package) -> bool:
    if snapshot.torch:
        return bool(other_torch_of(snapshot, package))
    known = companions.companion(package.name)
    return known is not None and known.ended  # so it is most likely older than an unknown torch


@TORCH_ABI_MISMATCH.rule
def built_for_other_torch(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for suspect in suspects(snapshot):
        package, missing = suspect.package, suspect.missing_torch_symbols
        other_torch = other_torch_of(snapshot, package)
        misses_old_library = any(is_split_library(failure.library) for failure in suspect.missing_libraries)
        is_shown = bool(missing) or misses_old_library
        is_pinned_elsewhere = bool(other_torch) and any(map(_could_be_abi, suspect.failures))
        if not (is_shown or is_pinned_elsewhere or _fails_on_windows_unnamed(snapshot, suspect)):
            continue
        evidence = []
        if missing:
            evidence = _symbol_evidence(package, missing[0])
        elif other_torch:
            evidence = [f"{package} is for {other_torch}"]
        yield Diagnosis(
            f"{package.import_name} was built for {other_torch or 'another version of torch'}, "
            f"and does not fit this {snapshot.torch or 'torch'}",
            explains=suspect.binary_failures,
            about=package.name,
            culprits=[blame.package(package.name)],
            evidence=[*evidence, quote(*missing, *suspect.binary_failures)],
            fixes=[[MatchTorch(package.name)]],
            notes=["A plain reinstall brings back the same binary, from the index or from pip's cache."],
            confidence="confirmed" if is_shown or other_torch else "likely",
            alternative_codes=_other_readings(missing) if is_shown else ["backend-mismatch", "cuda-version-mismatch"],
        )


def _other_readings(missing: list[MissingSymbol]) -> list[str]:
    """Return the other codes that the text could mean.

    Text does not show who built torch, and not all builds of one version have the same string ABI.
    """
    has_string = any(symbols.string_abi(failure.symbol) is not None for failure in missing)
    return ["cxx11-abi-mismatch"] if has_string else []


def _fails_on_windows_unnamed(snapshot: Snapshot, suspect: Suspect) -> bool:
    """Return whether an extension of torch fails to load on Windows.

    Windows names neither the symbol nor the library that it misses.
    """
    if snapshot.host.system != "windows":
        return False
    if not suspect.is_named:
        return any(isinstance(failure, MissingSymbol) and _seems_to_link_torch(failure) for failure in suspect.failures)
    if not constraints.may_link_torch(suspect.package.name):
        return False
    refusals = [
        failure for failure in suspect.failures if isinstance(failure, (MissingSymbol, InitFailed, MissingLibrary))
    ]
    unnamed = [failure for failure in refusals if not failure.subject and not failure.provider]
    return any(not _has_usual_miss(failure) for failure in unnamed)


def _seems_to_link_torch(failure: MissingSymbol) -> bool:
    """Return whether the module is loaded with torch.ops.load_library, or is a package's own _C."""
    if failure.extension == "_C":  # with no stack, that may be torch's own
        return bool(failure.frames)
    return raised_in(failure).endswith("/torch/_ops.py")


@TORCH_ABI_MISMATCH.text_rule
def library_of_operators_not_loaded(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report an extension whose library torch could not load.

    torch raises this from the loader's error, and people often give it alone.
    """
    for error in with_message(snapshot, LIBRARY_NOT_LOADED):
        if known := companions.companion(error.values["top"]):
            yield Diagnosis(
                f"the compiled part of {known.name} did not load, most likely because it was built for another torch",
                explains=[error],
                about=known.name,
                culprits=[blame.package(known.name)],
                evidence=[quote(error)],
                fixes=[[MatchTorch(known.name)]],
                notes=["The loader's own error is in the traceback before this one, and says more."],
                confidence="likely",
                alternative_codes=["cuda-version-mismatch", "backend-mismatch", "library-missing"],
            )


def _has_usual_miss(failure: Failure) -> bool:
    return isinstance(failure, MissingLibrary) and bool(libraries.usually_missed_by(failure.needed_by))


def _could_be_abi(failure: Failure) -> bool:
    if isinstance(failure, MissingLibrary):
        return libraries.system_library(failure.library) is None
    if isinstance(failure, Reported):
        return "for_torch" not in failure.values  # the package's own statement says more
    return not isinstance(failure, (NotFound, MissingSymbolVersion, BadFile))


def _symbol_evidence(package: Package, failure: MissingSymbol) -> list[str]:
    wanted, nearest = symbols.contrast(failure.symbol, failure.nearest)
    evidence = [f"{package}: {failed_file(failure)} needs {wanted}"]
    if failure.count > 1:
        evidence[0] += f", and {failure.count - 1} more that torch lacks"
    if nearest:
        evidence.append(f"the nearest that torch has: {nearest}")
    return evidence


def _owner_of_operator(snapshot: Snapshot, failure: Reported) -> str:
    """Return the package that should have registered a missing operator. A package may give its namespace any name."""
    name, package = failure.package, snapshot.package(failure.package)
    is_installed = found_on_disk(snapshot, name) or (package and package.version)
    is_package = is_installed or name in failure.stack or companions.is_known_distribution(name)
    if is_package and name != "torch":
        return name
    return next(iter(callers(failure, besides="torch")), "")


OPERATORS_MISSING = "extension.operators-missing"
BLAMED_PACKAGE[OPERATORS_MISSING] = _owner_of_operator
