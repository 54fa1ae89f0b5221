"""The system's C library, C++ runtime or macOS is older than a binary needs."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import constraints
from torchdoctor.model import paths
from torchdoctor.model.changes import AddEntry, Advice, Change, ChooseTorch, Rebuild, Satisfy
from torchdoctor.model.failure import LoadFailure, MissingSymbol, MissingSymbolVersion, NeedsNewerMacos
from torchdoctor.model.grouping import grouped
from torchdoctor.model.names import numbers
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame, copies
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import failed_file, failed_package, quote
from torchdoctor.rules.trials import cured_by, entry_behind

GLIBC_TOO_OLD = Cause(
    "glibc-too-old",
    Tier.OLD_SYSTEM,
    """A binary was built on a newer Linux than this one, and needs a newer glibc.

    glibc cannot safely be upgraded on its own. PyPI's torch needs 2.28 from 2.7 on, which rules out CentOS 7.
    """,
)
OS_TOO_OLD = Cause(
    "os-too-old",
    Tier.OLD_SYSTEM,
    "This macOS is older than a wheel, or the MPS backend, needs. torch's wheels need macOS 14 from 2.12 on.",
)
LIBSTDCXX_TOO_OLD = Cause(
    "libstdcxx-too-old",
    Tier.WRONG_COPY,
    """The C++ runtime that gets loaded is older than a binary needs (GLIBCXX_ or CXXABI_ "not found").

    It may be the system's, an old conda's, or one that a variable puts first.
    """,
)

_USE_CONTAINER = Advice("Run in a container with a newer Linux (Docker, Apptainer).")
_LEAVE_GLIBC = "Do not upgrade glibc itself, or put another on LD_LIBRARY_PATH: that breaks every program."
# As `objdump -T libc.so.6` shows.
_ADDED_IN_GLIBC = {
    "aligned_alloc": "2.16",
    "getauxval": "2.16",
    "secure_getenv": "2.17",
    "__cxa_thread_atexit_impl": "2.18",
    "getrandom": "2.25",
    "getentropy": "2.25",
    "memfd_create": "2.27",
    "gettid": "2.30",
}


@GLIBC_TOO_OLD.rule
def needs_newer_glibc(snapshot: Snapshot) -> Iterator[Diagnosis]:
    all_missing = snapshot.failures_of(MissingSymbolVersion)
    # A library that only a variable brought in is the variable's fault.
    missing = [failure for failure in _missing(snapshot, "GLIBC_") if not entry_behind(snapshot, failure.needed_by)]
    for package, failures in grouped(missing, lambda failure: failure.package).items():
        worst = max(failures, key=lambda failure: numbers(failure.version))
        here = snapshot.host.libc_version or worst.newest.removeprefix("GLIBC_")
        alike = [failure for failure in all_missing if package and failure.package == package]
        yield Diagnosis(
            f"{failed_package(worst)} needs glibc {worst.version.removeprefix('GLIBC_')}, "
            f"and this system has {here or 'an older one'}",
            explains=[*failures, *alike],
            about=package,
            culprits=[blame.package(package) if package else blame.file(worst.needed_by), blame.system("glibc")],
            evidence=[f"{failed_file(worst)} was linked against {worst.version}", quote(*failures)],
            fixes=[[_build_for_this_system(package)], [_USE_CONTAINER]],
            notes=[_LEAVE_GLIBC],
        )


@GLIBC_TOO_OLD.rule
def needs_newer_function(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report a binary that needs a function of a newer glibc.

    A binary that was linked against a glibc without it asks for the function, and for no version.
    """
    for failure in snapshot.failures_of(MissingSymbol):
        needed, here = _ADDED_IN_GLIBC.get(failure.symbol), snapshot.host.libc_version
        if needed is None or snapshot.host.libc == "musl" or numbers(here) >= numbers(needed):
            continue
        yield Diagnosis(
            f"{failed_package(failure)} needs glibc {needed}, and this system has {here or 'an older one'}",
            explains=[failure],
            about=failure.package,
            culprits=[blame.package(failure.package), blame.system("glibc")],
            evidence=[f"{failure.symbol} came with glibc {needed}", quote(failure)],
            fixes=[[_USE_CONTAINER]],
            notes=[_LEAVE_GLIBC],
        )


@LIBSTDCXX_TOO_OLD.rule
def needs_newer_libstdcxx(snapshot: Snapshot) -> Iterator[Diagnosis]:
    missing = [failure for failure in snapshot.failures_of(MissingSymbolVersion) if failure.is_of_cxx_runtime]
    for failures in grouped(missing, lambda failure: failure.provider_package or failure.provider).values():
        first, provider = failures[0], failures[0].provider
        drop = entry_behind(snapshot, provider)
        alike = [failure for failure in failures if failure.version[:4] == first.version[:4]]
        fix = [drop or _newer_libstdcxx(snapshot, max(alike, key=lambda failure: numbers(failure.version)))]
        symbols = [failure for failure in snapshot.failures_of(MissingSymbol) if failure.provider == provider]
        evidence = [f"{failed_file(first)} needs {first.version}"]
        if first.newest:
            evidence.append(f"{provider} goes up to {first.newest}")
        if first.working_copy:
            evidence.append(f"{first.working_copy} would do, and is not reached")
        variable = drop.variable if drop else ""
        how = f"{variable} puts first" if variable else "this process gets"
        yield Diagnosis(
            f"{how} a libstdc++ that is too old for {failed_package(first)}",
            explains=[*failures, *symbols, *cured_by(snapshot, fix)],
            about=first.package,
            culprits=[blame.variable(variable), blame.file(provider)],
            evidence=[*evidence, quote(*failures)],
            fixes=[fix],
            alternative_codes=["library-shadowed", "import-order"],
        )


def _newer_libstdcxx(snapshot: Snapshot, failure: MissingSymbolVersion) -> Change:
    if failure.working_copy and not copies.is_cured_by_conda(snapshot, failure):
        return AddEntry("LD_PRELOAD", failure.working_copy)
    if _installed_by_conda(snapshot, failure):
        return Satisfy(constraints.libstdcxx_with(failure.version))
    if snapshot.interpreter.conda and not snapshot.collected.files:
        lib = "/".join([*paths.parts(snapshot.interpreter.site)[:-3], "lib"])
        return Advice(
            f"Put {lib}/libstdc++.so.6 on LD_PRELOAD, so that conda's copy is used and not the system's. "
            f"If that is too old as well, install conda's {constraints.libstdcxx_with(failure.version)}."
        )
    return _build_for_this_system(failure.package)


def _installed_by_conda(snapshot: Snapshot, failure: MissingSymbolVersion) -> bool:
    if owner := snapshot.package(failure.provider_package):
        return bool(owner.conda_name)
    # Only conda puts a libstdc++ into an environment's own lib folder, which its python reaches as bin/../lib.
    prefix, through_python, _ = failure.provider.partition("/bin/../lib/")
    if not through_python:
        prefix = "/".join(paths.parts(snapshot.interpreter.site)[:-3])
    return prefix not in ("", "/usr", "/usr/local") and paths.is_within(failure.provider, prefix)


@OS_TOO_OLD.rule
def needs_newer_macos(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for package, failures in grouped(snapshot.failures_of(NeedsNewerMacos), lambda failure: failure.package).items():
        first = failures[0]
        alike = [failure for failure in snapshot.failures_of(LoadFailure) if package and failure.package == package]
        yield Diagnosis(
            f"{failed_package(first)} needs macOS {first.version}, "
            f"and this is {snapshot.host.os_version or 'an older one'}",
            explains=[*failures, *alike],
            about=package,
            culprits=[blame.package(package), blame.system("macOS")],
            evidence=[f"{failed_file(first)} was built for macOS {first.version}", quote(*failures)],
            fixes=[[_build_for_this_system(package)], [Advice("Update macOS.")]],
        )


def _missing(snapshot: Snapshot, *families: str) -> list[MissingSymbolVersion]:
    return [failure for failure in snapshot.failures_of(MissingSymbolVersion) if failure.version.startswith(families)]


def _build_for_this_system(package: str) -> Change:
    if not package:
        return Advice("Compile it on this machine, or take a build for an older system.")
    return ChooseTorch() if package == "torch" else Rebuild(package)
