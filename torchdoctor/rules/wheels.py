"""A package was built for another Python or another platform."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Callable

from torchdoctor.model import failure as kinds
from torchdoctor.model import paths, variables
from torchdoctor.model.changes import Advice, DropEntry, Reinstall
from torchdoctor.model.machine import machine_name
from torchdoctor.model.names import series
from torchdoctor.model.packages import Package
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.native import symbols
from torchdoctor.rules import diagnosis as say
from torchdoctor.rules.diagnosis import Diagnosis, Fix
from torchdoctor.rules.experiments import cured_by
from torchdoctor.rules.queries import involving, is_in_doubt

_TAG_SYSTEMS = {"manylinux": "linux", "musllinux": "linux", "linux": "linux", "macosx": "macos", "win": "windows"}
_USE_GLIBC = Advice(
    "Use a glibc system, such as a python:3-slim image in place of Alpine: torch has no wheels for musl."
)


def python_mismatch(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """A compiled package was built for another Python version, or for the other threading mode.

    This happens when PYTHONPATH names another Python's packages, when an environment is copied, and when an ordinary
    and a free-threaded Python share one site-packages.
    """
    this = _python_name(snapshot.interpreter.abi)

    def misfit(package: Package) -> str:
        return _python_name(package.python_abi) if package.python_abi not in ("", snapshot.interpreter.abi) else ""

    yield from _misfits(snapshot, misfit, f"this is {this}")
    for failure in snapshot.failures_of(kinds.SYMBOL_MISSING):
        if symbols.is_python(failure.subject):
            yield Diagnosis(
                f"{say.needer(failure)} was built for another Python",
                explains=[failure],
                about=failure.package,
                culprits=[say.package(failure.package)],
                evidence=[f"it needs {failure.subject}, which this Python lacks", say.quoted([failure])],
                fixes=[[Reinstall(failure.package, refit=True)]],
                confidence="likely",
                others=["library-shadowed"],
            )


def platform_mismatch(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """A compiled package was built for another processor, operating system or C library.

    glibc reports a library for another processor as "No such file or directory", although it is there. On a Mac, a
    Python under Rosetta is x86_64 whatever the machine; on Alpine, no manylinux wheel loads.
    """
    host, machine = snapshot.host, snapshot.interpreter.machine

    def misfit(package: Package) -> str:
        platforms = [tag.rpartition("-")[2] for tag in package.tags]
        systems = {system for prefix, system in _TAG_SYSTEMS.items() for each in platforms if each.startswith(prefix)}
        if systems and host.system not in systems:
            return systems.pop().replace("macos", "macOS").replace("windows", "Windows").replace("linux", "Linux")
        if package.machine not in ("", machine):
            return package.machine
        other_libc = {"musl": ("manylinux", "glibc"), "glibc": ("musllinux", "musl")}.get(host.libc)
        return (
            other_libc[1]
            if other_libc and platforms and all(each.startswith(other_libc[0]) for each in platforms)
            else ""
        )

    rosetta = ", under Rosetta" * host.rosetta
    yield from _misfits(
        snapshot, misfit, f"this Python is for {machine} {host.system}{' with musl' * (host.libc == 'musl')}{rosetta}"
    )
    for failure in snapshot.failures:
        is_musl = not snapshot.examined and host.libc == "musl" and failure.kind in kinds.LOADER_KINDS
        if failure.kind == kinds.WRONG_MACHINE or is_musl:
            built_for = (
                "glibc, and this system has musl"
                if is_musl
                else machine_name(failure.details.get("machine", "another processor"))
            )
            yield Diagnosis(
                f"{failure.package or say.needer(failure)} was built for {built_for}",
                explains=[failure],
                about=failure.package,
                culprits=[say.package(failure.package) if failure.package else say.file(failure.needer)],
                evidence=[
                    say.quoted([failure])
                    or f"{paths.short(failure.needer)} cannot be loaded into a process for {machine}"
                ],
                fixes=[[_USE_GLIBC if is_musl else Reinstall(failure.package, refit=True)]],
                notes=["A glibc compatibility package does not help."] * is_musl,
            )
    if host.rosetta and snapshot.torch and not snapshot.failures:
        yield Diagnosis(
            "this is an x86_64 Python under Rosetta, for which torch ends at 2.2.2",
            culprits=[say.system("Rosetta")],
            fixes=[[Advice("Install an arm64 Python and make the environment again.")]],
            severity="warning",
        )


def _misfits(snapshot: Snapshot, built_for: Callable[[Package], str], here: str) -> Iterator[Diagnosis]:
    """One finding for each folder, since its packages arrived together."""
    misfits = [
        package for package in snapshot.packages if snapshot.examined and not package.hidden and built_for(package)
    ]
    for location, packages in say.grouped(misfits, lambda each: each.location).items():
        failures = [failure for package in packages for failure in involving(snapshot, package)]
        failing = [
            each for each in packages if involving(snapshot, each) or (each.build and is_in_doubt(snapshot, each))
        ]
        if not failing:
            continue
        first = min(failing, key=lambda each: each.key != "torch")
        entries = variables.entries("PYTHONPATH", snapshot.variables.get("PYTHONPATH", ""), snapshot.host.system)
        entry = next((each for each in entries if each.rstrip("/\\") == location), None)
        entry = entry or next((each.entry for each in snapshot.shadows if paths.parent(each.path) == location), "")
        fix: Fix = (
            [DropEntry("PYTHONPATH", entry)] if entry else [Reinstall(each.name, refit=True) for each in packages]
        )
        if built_for(first) == "glibc":
            fix = [_USE_GLIBC]
        elif snapshot.host.rosetta:
            fix = [Advice("Install an arm64 Python and make the environment again.")]
        yield Diagnosis(
            f"{first} was built for {built_for(first)}, and {here}",
            explains=[*failures, *cured_by(snapshot, fix)],
            about=first.name,
            culprits=[*[say.variable("PYTHONPATH")] * bool(entry), *(say.package(each.name) for each in failing)],
            evidence=[
                f"it is in {location}" + ", which PYTHONPATH puts first" * bool(entry),
                *(f"its wheel is tagged {tag}" for tag in first.tags[:1]),
                f"so were {say.listed(each.name for each in packages if each is not first)}" * (len(packages) > 1),
                say.quoted(failures),
            ],
            fixes=[fix],
        )


def _python_name(abi: str) -> str:
    match = re.fullmatch(r"cp(\d)(\d+)(t?)", abi)
    return f"{'free-threaded ' * bool(match[3])}Python {match[1]}.{match[2]}" if match else f"Python {series(abi)}"
