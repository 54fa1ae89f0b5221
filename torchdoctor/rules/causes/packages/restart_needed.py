"""The files changed under a running process."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice
from torchdoctor.model.failure import MissingName
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import listed, quote
from torchdoctor.rules.queries import errors, involves, misses_own_name, reported

RESTART_NEEDED = Cause(
    "restart-needed",
    Tier.HIDDEN_MODULE,
    """The files changed under a running process, such as a notebook's kernel.

    Python keeps the modules that it has imported. After an install, it reads the rest from the new release, and the
    two halves do not fit. torch also cannot be imported a second time in one process.
    """,
)

_RESTART = Advice("Restart Python (in a notebook, the kernel or the runtime), and run it again without the install.")
_NO_REINSTALL = "Installing it again does not help while this process runs."

REPLACED = "python.replaced-while-running"


@RESTART_NEEDED.rule
def package_was_replaced(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for notice in reported(snapshot, REPLACED):
        values = notice.values
        names = (
            [notice.package]
            if "loaded" in values
            else list(map(companions.distribution_for, values["modules"].split(",")))
        )
        # What a fresh process met too has another cause.
        caused = [error for error in errors(snapshot) if error.observed and not error.step and involves(error, names)]
        evidence = quote(notice)
        if "loaded" in values:
            evidence = f"this process has {notice.package} {values['loaded']}, and {values['installed']} is installed"
        yield Diagnosis(
            f"{listed(names)} changed after this process had imported it",
            explains=[notice, *caused],
            culprits=[blame.package(name) for name in names],
            evidence=[evidence, quote(*(error for error in caused if error != notice))],
            fixes=[[_RESTART]],
            notes=[_NO_REINSTALL],
        )


@RESTART_NEEDED.text_rule
def halves_differ_in_notebook(snapshot: Snapshot) -> Iterator[Diagnosis]:
    if not snapshot.interpreter.notebook:
        return
    for failure in snapshot.failures_of(MissingName):
        if misses_own_name(failure) or _misses_own_attribute(failure):
            yield Diagnosis(
                f"two releases of {failure.package} are mixed, as after an install while the notebook was running",
                explains=[failure],
                about=failure.package,
                culprits=[blame.package(failure.package)],
                evidence=[quote(failure)],
                fixes=[[_RESTART]],
                notes=[_NO_REINSTALL],
                confidence="likely",
                alternative_codes=["install-corrupt"],
            )


def _misses_own_attribute(failure: MissingName) -> bool:
    """Return whether a package misses an attribute of another of its own files."""
    is_own = companions.distribution_for(failure.top_module) == failure.package
    is_in_module = failure.module.rpartition(".")[2] in paths.parts(failure.needed_by.removesuffix(".py"))
    is_of_torch = failure.package == "torch"  # its builds differ in what they have
    return is_own and not (is_in_module or is_of_torch) and not failure.is_circular


@RESTART_NEEDED.text_rule
def earlier_import_left_half_a_package(snapshot: Snapshot) -> Iterator[Diagnosis]:
    if not snapshot.interpreter.notebook:
        return
    for failure in snapshot.failures_of(MissingName):
        name = failure.package
        if failure.is_circular and companions.distribution_for(failure.top_module) == name:
            yield Diagnosis(
                f"{name} is half imported, as after an import that failed or was stopped in this notebook",
                explains=[failure],
                culprits=[blame.package(name)],
                evidence=[quote(failure)],
                fixes=[[Advice("Restart the kernel. If the first import then fails, that error is the cause.")]],
                confidence="possible",
                alternative_codes=["install-corrupt"],
            )
