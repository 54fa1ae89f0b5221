"""What the rules share about wheels that do not fit this Python or platform, or that an index lacks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Callable

from torchdoctor.model import paths, variables
from torchdoctor.model.changes import Advice, DropEntry, Fix, Reinstall
from torchdoctor.model.failure import Reported
from torchdoctor.model.grouping import grouped
from torchdoctor.model.packages import Package, Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import listed, quote
from torchdoctor.rules.queries import failures_involving, is_in_doubt, judged
from torchdoctor.rules.trials import cured_by

NO_TORCH_ON_INDEX = "installer.no-torch"


NO_WHEEL_FOR_SYSTEM = "installer.no-wheel-for-system"
USE_GLIBC = Advice(
    "Use a glibc system, such as a python:3-slim image in place of Alpine: torch has no wheels for musl."
)
USE_ARM64 = Advice("Install an arm64 Python and make the environment again.")


def wanted_from_index(failure: Reported) -> Requirement:
    return Requirement.parse(failure.values.get("requirement", ""))


def misfits_by_folder(snapshot: Snapshot, built_for: Callable[[Package], str], here: str) -> Iterator[Diagnosis]:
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
            fix = [USE_GLIBC]
        elif snapshot.host.rosetta:
            fix = [USE_ARM64]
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
