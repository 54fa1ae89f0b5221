"""A copy of the environment, with the variables and renamed files that the plans so far have given it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Callable

from torchdoctor.execution.commands import run_on
from torchdoctor.execution.copies import Copy
from torchdoctor.model import paths
from torchdoctor.model.report import Run, SetEnv
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.operations import Compile, Install, Move, Operation
from torchdoctor.planning.plan import Plan, move_step

_COMMAND_TIMEOUT = 4 * 3600.0  # flash-attn takes hours to compile


class Rehearsal:
    def __init__(self, copy: Copy, snapshot: Snapshot, announce: Callable[[Run], None]) -> None:
        self.copy, self._snapshot, self._announce = copy, snapshot, announce
        self.environ = dict(os.environ)
        self.renames: list[tuple[str, str]] = []

    def carry_out(self, plan: Plan) -> None:
        """Each step as it is shown. The user's own files are not copied, so a rename waits for the transaction."""
        moves = {move_step(self._snapshot, move): move for move in plan.operations if isinstance(move, Move)}
        self.renames += [(move.source, move.destination) for move in moves.values()]
        for step in plan.steps:
            if isinstance(step, SetEnv):
                self.environ.pop(step.name, None)
                if step.value is not None:
                    self.environ[step.name] = step.value
            elif isinstance(step, Run) and step not in moves:
                self._announce(step)
                run_on(self.copy, step, self.environ, self._snapshot.cwd, _COMMAND_TIMEOUT)


def folders_written_by(operations: Iterable[Operation]) -> list[str]:
    """Those outside the environment: a --target folder, and a source folder in which a build works."""
    folders = []
    for operation in operations:
        if isinstance(operation, (Install, Compile)) and operation.location and not paths.is_site(operation.location):
            folders.append(operation.location)
        if isinstance(operation, Compile) and paths.is_absolute(operation.origin):
            folders.append(operation.origin)
    return folders
