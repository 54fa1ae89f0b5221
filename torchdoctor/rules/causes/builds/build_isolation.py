"""An installer builds a package where it cannot see torch."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from torchdoctor.knowledge import companions, constraints
from torchdoctor.model.changes import Change, ChooseTorch, SkipIsolation
from torchdoctor.model.failure import Reported
from torchdoctor.model.grouping import grouped
from torchdoctor.model.packages import Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import found_on_disk, is_absent, reported

BUILD_ISOLATION = Cause(
    "build-isolation",
    Tier.HIDDEN_MODULE,
    """The installer builds a package in an empty environment, where the installed torch is not seen.

    An extension must be compiled against the torch that it will run with, so its build has to do without that
    isolation. Installing torch again changes nothing.
    """,
)

MODULE_UNSEEN = "build.module-unseen"


@BUILD_ISOLATION.rule
def build_cannot_see_module(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for module, failures in grouped(reported(snapshot, MODULE_UNSEEN), _module).items():
        failure = next(filter(_built, failures), failures[0])
        values, built = failure.values, _built(failure)
        installer, needed = values.get("installer", "pip"), _provider(module)
        installed = found_on_disk(snapshot, needed.name)
        name, specifier = values.get("name", ""), values.get("specifier", "")
        arguments = tuple(shlex.split(values.get("arguments", "")))
        fix: list[Change] = [SkipIsolation(name, specifier, installer, needed, arguments)]
        evidence = [quote(*failures)]
        notes = []
        if installed:
            evidence.insert(0, f"{installed} is installed for {snapshot.interpreter.executable}")
        if needed.name == "torch" and is_absent(snapshot, "torch"):
            evidence.insert(0, f"{snapshot.interpreter.executable} has no torch either")
            fix.insert(0, ChooseTorch())
        elif needed.name == "torch":
            notes.append("Installing torch again does not help: no installed package is seen from there.")
        builder = "pip" if installer == "conda" else installer
        yield Diagnosis(
            f"{builder} builds {built or 'the package'} in an empty environment, where {module} is not seen",
            explains=failures,
            about=failure.package,
            culprits=[blame.package(built)],
            evidence=evidence,
            fixes=[fix],
            notes=notes,
        )


def _module(failure: Reported) -> str:
    return failure.values.get("module", "torch")


def _built(failure: Reported) -> str:
    return failure.values.get("name") or failure.values.get("place", "")


def _provider(module: str) -> Requirement:
    last = constraints.last_with(module)
    return last if last else Requirement(companions.distribution_for(module))
