"""A shell does not find the command that a Python package installs."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import popular
from torchdoctor.model.changes import Advice, Fix
from torchdoctor.model.grouping import grouped
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.causes.packages.modules import NOT_INSTALLED
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import found_on_disk, is_absent, reported

SCRIPT_NOT_FOUND = "program.script-not-found"


@NOT_INSTALLED.rule
def script_is_not_on_path(snapshot: Snapshot) -> Iterator[Diagnosis]:
    failures = reported(snapshot, SCRIPT_NOT_FOUND)
    for script, group in grouped(failures, lambda failure: failure.values["script"]).items():
        name = popular.scripts()[script]
        summary, fix = _reading(snapshot, script, name)
        fixes = [fix]
        if other_way := popular.without_script(script):
            fixes.append([Advice(other_way)])
        yield Diagnosis(
            summary,
            explains=group,
            culprits=[blame.package(name)],
            evidence=[quote(*group)],
            fixes=fixes,
        )


def _reading(snapshot: Snapshot, script: str, name: str) -> tuple[str, Fix]:
    """Return the summary and the fix, by what is known of the package that brings the script."""
    activate = (
        "activate its environment in the shell or the job that runs the command, "
        "or put its bin or Scripts folder on PATH."
    )
    install = f"use the environment that has {name}, or install it as your project says."
    if package := found_on_disk(snapshot, name):
        summary = f"the shell does not find the command {script}, although {package} is installed"
        return summary, [Advice(f"To use the one of {name}, {activate}")]
    if is_absent(snapshot, name):
        summary = f"the command {script} comes with {name}, which is not installed for this Python"
        return summary, [Advice(f"Either {install}")]
    see = Advice(
        f"It comes with the package {name}. See whether this Python has that:", ("python", "-m", "pip", "show", name)
    )
    then = Advice(f"If it does, {activate} If not, {install}")
    return f"the command {script} is not installed, or not on PATH", [see, then]
