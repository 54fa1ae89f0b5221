"""An error states the version that it needs, or shows that two of conda's libraries do not fit each other."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, Fix, Satisfy, Upgrade
from torchdoctor.model.failure import LoadFailure
from torchdoctor.model.packages import Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.causes.loading.library_shadowed import is_between_libraries_of_a_set, is_within_conda_lib
from torchdoctor.rules.causes.packages.not_installed.other_errors import (
    STATES_PACKAGE,
    requirer_of,
    wanted_distribution,
)
from torchdoctor.rules.causes.packages.version_conflict import VERSION_CONFLICT
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import found_on_disk, is_installed, reported

OTHER_VERSION = "metadata.other-version"

STATES_VERSION = "package.states-version"


@VERSION_CONFLICT.rule
def declared_requirement_is_unmet(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in reported(snapshot, OTHER_VERSION):
        wanted, requirer, installed = wanted_distribution(failure), requirer_of(failure), failure.values["installed"]
        if found_on_disk(snapshot, wanted.name) and is_installed(snapshot, wanted.name, wanted.specifier):
            continue
        fixes: list[Fix] = [[Satisfy(wanted)]]
        if requirer:
            fixes.append([Advice(f"To keep your {wanted.name}, install a release of {requirer} that accepts it.")])
        if companions.moves_with_torch(wanted.name):  # moving torch disturbs the most
            fixes.reverse()
        yield Diagnosis(
            f"{requirer or 'the program'} requires {wanted}, and {wanted.name} {installed} is installed",
            explains=[failure],
            about=failure.package,
            culprits=[blame.package(wanted.name), blame.package(requirer)],
            evidence=[quote(failure)],
            fixes=fixes,
            notes=["In a notebook, restart the kernel first: pkg_resources keeps the versions that it first saw."],
            alternative_codes=["restart-needed"],
        )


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


@VERSION_CONFLICT.text_rule
def conda_libraries_disagree(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(LoadFailure):
        if is_between_libraries_of_a_set(failure) and is_within_conda_lib(failure):
            needed_by, provider = paths.basename(failure.needed_by), paths.basename(failure.provider)
            see = ("conda", "list", "--show-channel-urls", "--prefix", paths.parent(paths.parent(failure.provider)))
            yield Diagnosis(
                f"{needed_by} and {provider} of this conda environment do not fit each other",
                explains=[failure],
                about=failure.package,
                culprits=[blame.file(failure.provider), blame.file(failure.needed_by)],
                evidence=[quote(failure)],
                fixes=[
                    [
                        Advice("See which channels their packages came from:", see),
                        Advice("Install both from one channel, or make the environment anew from one."),
                    ]
                ],
                notes=["pip does not touch these libraries."],
            )
