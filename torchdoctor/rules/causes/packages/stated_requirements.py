"""A package's error message asks for a version, or for another package."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions
from torchdoctor.model.changes import Advice, ChooseTorch, Fix, Satisfy, Upgrade
from torchdoctor.model.failure import Reported
from torchdoctor.model.grouping import grouped
from torchdoctor.model.packages import Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Fallback
from torchdoctor.rules.causes.packages.not_installed import NOT_INSTALLED
from torchdoctor.rules.causes.packages.version_conflict import VERSION_CONFLICT
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import found_on_disk, is_absent, is_installed, reported

STATES_VERSION = "package.states-version"
STATES_PACKAGE = "package.states-missing-package"
GOES_ON_WITHOUT = "package.goes-on-without"
_MAY_FAIL = "If {name} is already installed, its import fails and the program hides why. Import it alone to see."


@VERSION_CONFLICT.rule
def version_is_not_the_stated_one(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in reported(snapshot, STATES_VERSION):
        wanted = Requirement(failure.values["required"], "".join(failure.values["specifier"].split()))
        is_met = bool(wanted.specifier) and is_installed(snapshot, wanted.name, wanted.specifier)
        if is_met and (found_on_disk(snapshot, wanted.name) or _is_floor_of_torch(wanted)):
            continue
        speaker, installed = failure.package or "the program", snapshot.package(wanted.name)
        summary = f"{speaker} needs {wanted}" if wanted.specifier else f"{speaker} needs a newer {wanted}"
        if installed and installed.version and not is_met:  # a text's version may be that of the command it suggests
            summary += f", and {installed} is installed"
        fixes: list[Fix] = [[Satisfy(wanted) if wanted.specifier else Upgrade(wanted.name)]]
        if failure.package and companions.moves_with_torch(wanted.name):
            fixes.append([Advice(f"Keep {wanted.name}, and install the {speaker} that was current with it.")])
        # A torch that it will not use is one that it later says it cannot find.
        echoes = [other for other in reported(snapshot, STATES_PACKAGE) if other.values["required"] == wanted.name]
        yield Diagnosis(
            summary,
            explains=[failure, *echoes],
            about=failure.package,
            culprits=[blame.package(wanted.name), blame.package(failure.package)],
            evidence=[quote(failure)],
            fixes=fixes,
        )


def _is_floor_of_torch(wanted: Requirement) -> bool:
    return wanted.name == "torch" and wanted.specifier.startswith(">")


@NOT_INSTALLED.rule
def stated_package_is_absent(snapshot: Snapshot) -> Iterator[Diagnosis]:
    statements = reported(snapshot, STATES_PACKAGE, GOES_ON_WITHOUT)
    for name, failures in grouped(statements, lambda failure: failure.values["required"]).items():
        if found_on_disk(snapshot, name):
            continue
        yield Diagnosis(
            f"{failures[0].package or 'the program'} needs {name}, and does not find it in this Python",
            explains=failures,
            culprits=[blame.package(name)],
            evidence=[quote(*failures)],
            fixes=[[ChooseTorch() if name == "torch" else Satisfy(Requirement(name))]],
            notes=[] if is_absent(snapshot, name) else [_MAY_FAIL.format(name=name)],
            confidence="likely",
            alternative_codes=["restart-needed"],
        )


OTHER_ARGUMENTS = "extension.other-arguments"
VERSION_CONFLICT.fallback(
    Fallback(
        OTHER_ARGUMENTS,
        "{package} calls the compiled {function} as another release of it expects to be called",
        fix="Install the release of the package with {function} that {package} names in its requirements. If it is "
        "one package, build it again, so that its binary fits its Python code.",
        culprit=blame.package("{package}"),
        note="Changing torch does not help.",
        when=lambda snapshot: all(map(_is_from_library, reported(snapshot, OTHER_ARGUMENTS))),
        confidence="possible",
    )
)


def _is_from_library(failure: Reported) -> bool:
    """Return whether a library other than torch made the call.

    In the user's own line, and in torch, it is more often a wrong argument.
    """
    return failure.package != "torch" and bool(failure.package or not failure.frames)
