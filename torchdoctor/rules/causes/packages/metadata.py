"""A program looks up the metadata of a distribution, and finds none, or that of another version."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, Change, ChooseTorch, Fix, Satisfy
from torchdoctor.model.failure import Reported
from torchdoctor.model.grouping import grouped
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.causes.packages.not_installed import NOT_INSTALLED
from torchdoctor.rules.causes.packages.version_conflict import VERSION_CONFLICT
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import found_on_disk, is_installed, reported

_LOOKERS = ("importlib-metadata", "setuptools")  # they only look it up for another package

NO_METADATA = "metadata.not-found"
OTHER_VERSION = "metadata.other-version"


def _wanted(failure: Reported) -> Requirement:
    return Requirement(canonical(failure.values["required"]), failure.values.get("specifier", ""))


def _requirer(failure: Reported) -> str:
    askers = [name for name in reversed(failure.stack) if name not in _LOOKERS]
    return canonical(failure.values.get("requirer", "")) or next(iter(askers), "")


@NOT_INSTALLED.rule
def distribution_is_absent(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for name, failures in grouped(reported(snapshot, NO_METADATA), lambda failure: _wanted(failure).name).items():
        if found_on_disk(snapshot, name):
            continue
        wanted, requirer = _wanted(failures[0]), _requirer(failures[0])
        summary = f"{requirer or 'the program'} needs {wanted}, and does not find it in this Python"
        if requirer == name:
            summary = f"{name} runs without its metadata, and so does not count as installed"
        yield Diagnosis(
            summary,
            explains=failures,
            culprits=[blame.package(name)],
            evidence=[quote(*failures)],
            fixes=[[_provide(failures[0])]],
            confidence="likely",
            alternative_codes=["install-corrupt", "restart-needed"],
        )


def _provide(failure: Reported) -> Change:
    wanted = _wanted(failure)
    if any(paths.basename(path).startswith("pyimod0") for path in failure.frames):
        return Advice(f"Build the PyInstaller bundle again with --copy-metadata {wanted.name}.")
    if _requirer(failure) == wanted.name:
        return Advice(f"If {wanted.name} is a checkout, run `pip install -e .` in it. If not, install it again.")
    if wanted.name == "torch" and wanted.specifier:
        return Advice(f"Install {wanted} with the command for your system and GPU that pytorch.org gives for it.")
    return ChooseTorch() if wanted.name == "torch" else Satisfy(wanted)


@VERSION_CONFLICT.rule
def declared_requirement_is_unmet(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in reported(snapshot, OTHER_VERSION):
        wanted, requirer, installed = _wanted(failure), _requirer(failure), failure.values["installed"]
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
