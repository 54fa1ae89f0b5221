"""Commands for conda, mamba and micromamba."""

from __future__ import annotations

from torchdoctor.model.report import Manual, PlanStep, Run
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.context import lacks_program
from torchdoctor.planning.operations import CondaOperation, CondaRemove

_PROGRAMS = ("mamba", "conda", "micromamba")  # best first


def program(snapshot: Snapshot) -> str:
    """Return the word that runs the best of them. Empty if none is known to be installed."""
    return next(filter(None, map(snapshot.tools.programs.get, _PROGRAMS)), "")


def step(snapshot: Snapshot, operation: CondaOperation) -> PlanStep:
    prefix = snapshot.interpreter.prefix
    options = ["-y", "-p", prefix] if prefix else ["-y"]
    if isinstance(operation, CondaRemove):
        words = ["remove", *options, "--force", operation.name]
    else:
        for channel in operation.channels:
            options += ["-c", channel]
        if operation.force:
            options.append("--force-reinstall")
        words = ["install", *options, *map(str, operation.requirements)]
        if operation.upgrade:
            words = ["update", *options, *(requirement.name for requirement in operation.requirements)]
    argv = (program(snapshot) or "conda", *words)
    if snapshot.interpreter.writable and not lacks_program(snapshot, *_PROGRAMS):
        return Run(argv)
    return Manual("With the conda, mamba or pixi that made this environment, and the right to change it:", argv)
