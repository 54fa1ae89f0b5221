"""A package was built for another Python or another platform."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Callable

from torchdoctor.model import paths, variables
from torchdoctor.model.changes import Advice, DropEntry, Fix, Reinstall
from torchdoctor.model.failure import LoadFailure, MissingSymbol, WrongMachine
from torchdoctor.model.grouping import grouped
from torchdoctor.model.machine import machine_name
from torchdoctor.model.names import series
from torchdoctor.model.packages import Package
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.native import symbols
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Fallback, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import failed_file, failed_package, listed, quote
from torchdoctor.rules.queries import failures_involving, is_in_doubt, judged, reported
from torchdoctor.rules.trials import cured_by

PYTHON_MISMATCH = Cause(
    "python-mismatch",
    Tier.PLATFORM,
    """A package was built or written for another Python version, or built for the other threading mode.

    This happens when PYTHONPATH names another Python's packages, when an environment is copied, and when an ordinary
    and a free-threaded Python share one site-packages. Plain code can need a part of Python that came later, or has
    been removed.
    """,
)
PLATFORM_MISMATCH = Cause(
    "platform-mismatch",
    Tier.PLATFORM,
    """A compiled package was built for another processor, operating system or C library.

    glibc reports a library for another processor as "No such file or directory", although it is there. On a Mac, a
    Python under Rosetta is x86_64 whatever the machine; on Alpine, no manylinux wheel loads.
    """,
)

_TAG_SYSTEMS = {"manylinux": "Linux", "musllinux": "Linux", "linux": "Linux", "macosx": "macOS", "win": "Windows"}
_OTHER_LIBC = {"musl": ("manylinux", "glibc"), "glibc": ("musllinux", "musl")}  # its tag, and its name
_USE_GLIBC = Advice(
    "Use a glibc system, such as a python:3-slim image in place of Alpine: torch has no wheels for musl."
)
_USE_ARM64 = Advice("Install an arm64 Python and make the environment again.")


@PYTHON_MISMATCH.rule
def files_are_for_other_python(snapshot: Snapshot) -> Iterator[Diagnosis]:
    def other_python(package: Package) -> str:
        return "" if package.python_abi in ("", snapshot.interpreter.abi) else _python_name(package.python_abi)

    return _misfits(snapshot, other_python, f"this is {_python_name(snapshot.interpreter.abi)}")


@PYTHON_MISMATCH.rule
def misses_python_symbol(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(MissingSymbol):
        if symbols.is_python(failure.symbol):
            yield Diagnosis(
                f"{failed_file(failure)} was built for another Python",
                explains=[failure],
                about=failure.package,
                culprits=[blame.package(failure.package)],
                evidence=[f"it needs {failure.symbol}, which this Python lacks", quote(failure)],
                fixes=[[Reinstall(failure.package, refit=True)]],
                confidence="likely",
                alternative_codes=["library-shadowed"],
            )


@PLATFORM_MISMATCH.rule
def files_are_for_other_platform(snapshot: Snapshot) -> Iterator[Diagnosis]:
    host = snapshot.host
    here = f"this Python is for {snapshot.interpreter.machine} {host.system}"
    if host.libc == "musl":
        here += " with musl"
    if host.rosetta:
        here += ", under Rosetta"
    return _misfits(snapshot, lambda package: _other_platform(snapshot, package), here)


def _other_platform(snapshot: Snapshot, package: Package) -> str:
    platforms = [tag.rpartition("-")[2] for tag in package.tags]
    systems = [name for prefix, name in _TAG_SYSTEMS.items() if any(tag.startswith(prefix) for tag in platforms)]
    if systems and snapshot.host.system not in map(str.lower, systems):
        return systems[0]
    if package.machine not in ("", snapshot.interpreter.machine):
        return package.machine
    prefix, libc = _OTHER_LIBC.get(snapshot.host.libc, ("", ""))
    return libc if platforms and all(tag.startswith(prefix) for tag in platforms) else ""


@PLATFORM_MISMATCH.text_rule
def musl_refuses_wheel(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report a wheel that musl's loader refuses, which is most likely one for glibc."""
    if snapshot.host.libc != "musl":
        return
    for failure in snapshot.failures_of(LoadFailure):
        refusal = _refused(snapshot, failure, "glibc, and this system has musl", [_USE_GLIBC])
        yield replace(refusal, notes=["A glibc compatibility package does not help."])


@PLATFORM_MISMATCH.rule
def loader_refuses_processor(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(WrongMachine):
        built_for = machine_name(failure.machine or "another processor")
        yield _refused(snapshot, failure, built_for, [Reinstall(failure.package, refit=True)])


def _refused(snapshot: Snapshot, failure: LoadFailure, built_for: str, fix: Fix) -> Diagnosis:
    predicted = f"{paths.short(failure.needed_by)} cannot be loaded into a process for {snapshot.interpreter.machine}"
    return Diagnosis(
        f"{failed_package(failure)} was built for {built_for}",
        explains=[failure],
        about=failure.package,
        culprits=[blame.package(failure.package) if failure.package else blame.file(failure.needed_by)],
        evidence=[quote(failure) or predicted],
        fixes=[fix],
    )


@PLATFORM_MISMATCH.rule
def python_runs_under_rosetta(snapshot: Snapshot) -> Iterator[Diagnosis]:
    if snapshot.host.rosetta and snapshot.torch and not snapshot.failures:
        yield Diagnosis(
            "this is an x86_64 Python under Rosetta, for which torch ends at 2.2.2",
            culprits=[blame.system("Rosetta")],
            fixes=[[_USE_ARM64]],
            severity="warning",
        )


def _misfits(snapshot: Snapshot, built_for: Callable[[Package], str], here: str) -> Iterator[Diagnosis]:
    """Yield one finding for each folder, since its packages were installed together."""
    misfits = [package for package in judged(snapshot) if not package.hidden and built_for(package)]
    for folder, packages in grouped(misfits, lambda package: package.location).items():
        failing = [package for package in packages if _matters(snapshot, package)]
        if not failing:
            continue
        first = min(failing, key=lambda package: package.role != "torch")
        failures = [failure for package in packages for failure in failures_involving(snapshot, package)]
        culprits = [blame.package(package.name) for package in failing]
        evidence = [f"it is in {folder}"]
        fix: Fix = [Reinstall(package.name, refit=True) for package in packages]
        if entry := _pythonpath_entry(snapshot, folder):
            culprits.insert(0, blame.variable("PYTHONPATH"))
            evidence[0] += ", which PYTHONPATH puts first"
            fix = [DropEntry("PYTHONPATH", entry)]
        if built_for(first) == "glibc":
            fix = [_USE_GLIBC]
        elif snapshot.host.rosetta:
            fix = [_USE_ARM64]
        if first.tags:
            evidence.append(f"its wheel is tagged {first.tags[0]}")
        if others := [package.name for package in packages if package is not first]:
            evidence.append(f"so were {listed(others)}")
        yield Diagnosis(
            f"{first} was built for {built_for(first)}, and {here}",
            explains=[*failures, *cured_by(snapshot, fix)],
            about=first.name,
            culprits=culprits,
            evidence=[*evidence, quote(*failures)],
            fixes=[fix],
        )


def _matters(snapshot: Snapshot, package: Package) -> bool:
    return bool(failures_involving(snapshot, package)) or (package.build is not None and is_in_doubt(snapshot, package))


def _pythonpath_entry(snapshot: Snapshot, folder: str) -> str:
    entries = variables.entries("PYTHONPATH", snapshot.variables.get("PYTHONPATH", ""), snapshot.host.system)
    spelled_out = [entry for entry in entries if entry.rstrip("/\\") == folder]
    relative = [shadow.entry for shadow in snapshot.shadows if paths.parent(shadow.path) == folder]
    return next(iter(spelled_out + relative), "")


def _python_name(abi: str) -> str:
    match = re.fullmatch(r"cp(\d)(\d+)(t?)", abi)
    if not match:
        return f"Python {series(abi)}"
    name = f"Python {match[1]}.{match[2]}"
    return f"free-threaded {name}" if match[3] else name


NO_COMPILED_MODULE = "torch.no-compiled-module"


def _may_be_for_other_python(snapshot: Snapshot) -> bool:
    is_torchs = any(failure.package == "torch" for failure in reported(snapshot, NO_COMPILED_MODULE))
    return is_torchs and (not snapshot.torch or snapshot.torch.python_abi != snapshot.interpreter.abi)


PYTHON_MISMATCH.fallback(
    Fallback(
        NO_COMPILED_MODULE,
        "this torch has no compiled module for this Python: it was installed for another one",
        fix=Reinstall("torch", refit=True),
        culprit=blame.package("torch"),
        note="The message's advice about `setup.py develop` is only for people who build torch from source.",
        alternative_codes=["module-shadowed", "install-corrupt"],
        when=_may_be_for_other_python,
    )
)


NO_TORCH_ON_INDEX = "installer.no-torch"
