"""Steps for pasted text that lacks a fact which a command needs. Our own `fix` reads that fact on the machine."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from torchdoctor.knowledge import companions
from torchdoctor.model.grouping import distinct
from torchdoctor.model.report import Manual, PlanStep, Remedy, Report, Run
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.context import Context
from torchdoctor.planning.operations import Recipe

_TORCHDOCTOR = ("-m", "torchdoctor")
FIX = (*_TORCHDOCTOR, "fix")
_RUN_IT = "For the exact commands, run this where it failed. To have a program tested, add `--` and its command."
_RUN_SEARCH = "Run this where it failed. It finds the exact commands by trying them on a copy, and changes nothing:"


def run_fix(snapshot: Snapshot, lead: str = "") -> Manual:
    """Return the step that runs `fix` with the Python that the text shows."""
    return _step(snapshot, f"{lead} {_RUN_IT}".strip(), "fix")


def run_fix_to_install(snapshot: Snapshot, name: str) -> Manual:
    """Return the step that asks `fix` how to install torch, or a companion beside it."""
    text = f"To get the install command for the {name} that suits the machine, run this there. It changes nothing:"
    return _step(snapshot, text, "fix", *distinct(["torch", name.replace("-", "_")]))


def try_compilers(snapshot: Snapshot, what: str) -> Manual:
    """Return the step that checks the compilers with a small build. `what` is a name for --try."""
    text = "To see torch's build and test the compilers with it, run this where it failed:"
    return _step(snapshot, text, "check", "--try", what)


def _step(snapshot: Snapshot, text: str, *arguments: str) -> Manual:
    return Manual(text, (snapshot.interpreter.executable or "python", *_TORCHDOCTOR, *arguments))


def runs_torchdoctor(step: PlanStep) -> bool:
    return isinstance(step, Manual) and step.command[1:3] == _TORCHDOCTOR


def with_target(report: Report, command: tuple[str, ...]) -> Report:
    """Put a `fix` that tests what failed in place of each plain one. With none, the report ends with it."""

    def steps(plain: Iterable[PlanStep]) -> tuple[PlanStep, ...]:
        return tuple(
            Manual(step.text.replace(_RUN_IT, _RUN_SEARCH), command)
            if isinstance(step, Manual) and step.command[1:] == FIX
            else step
            for step in plain
        )

    findings = tuple(
        replace(finding, remedies=tuple(replace(remedy, steps=steps(remedy.steps)) for remedy in finding.remedies))
        for finding in report.findings
    )
    first_fix = [step for remedy in findings[0].remedies[:1] for step in remedy.steps]
    is_first_fix = any(isinstance(step, Manual) and step.command == command for step in first_fix)
    return replace(report, findings=findings, plan=steps(report.plan), prove=None if is_first_fix else Run(command))


def ending_in_command(remedy: Remedy, command: Manual) -> Remedy:
    """Add the command to a remedy that has only words."""
    if any(not isinstance(step, Manual) or step.command for step in remedy.steps):
        return remedy
    return replace(remedy, steps=(*remedy.steps, command))


def ask(context: Context, title: str, unknown: str, aim: str = "") -> Recipe:
    """Return a recipe that tells the user to run `fix`.

    `unknown` is the fact that the text lacks, and `aim` says what can be said without it.
    """
    return Recipe(title, [run_fix(context.snapshot, f"{aim} The text does not show {unknown}.")])


def torch_build(context: Context, title: str, aim: str = "") -> Recipe:
    return ask(context, title, "which build of torch is installed", aim)


def torch_page(context: Context, known: companions.Companion) -> Recipe:
    aim = f"Its wheels are at {known.folder_of_pages}, on one page for each build of torch."
    return torch_build(context, f"install the {known.name} that goes with this torch", aim)


def version(context: Context, title: str, name: str, aim: str = "") -> Recipe:
    return ask(context, title, f"which version of {name} is installed", aim)


def distribution(context: Context, title: str, name: str) -> Recipe:
    names = ", ".join((name, *companions.siblings(name)))
    return ask(context, title, "which one is installed", f"Several distributions have this module: {names}.")
