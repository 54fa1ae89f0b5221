"""Carry a plan out, wholly or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Callable

from torchdoctor.execution.commands import run_on
from torchdoctor.execution.copies import throwaway_copy
from torchdoctor.execution.transaction import Transaction, begin, begin_renames
from torchdoctor.model import paths
from torchdoctor.model.report import Run, SetEnv
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.operations import Compile, Install, Move, Operation
from torchdoctor.planning.plan import Plan, move_step

COMMAND_TIMEOUT = 4 * 3600.0  # flash-attn takes hours to compile


def apply(snapshot: Snapshot, plan: Plan, on_step: Callable[[Run], None], say: Callable[[str], None]) -> bool:
    """Run the plan's commands, as they are shown, on a copy, and keep the result. Returns whether any file changed.

    Raises CommandFailed or InputError, and the environment is then as it was.
    """
    moves = _moves(snapshot, plan)
    # The user's own files are not copied, so the transaction renames them.
    renames = [(move.source, move.destination) for move in moves.values()]
    commands = [step for step in plan.steps if isinstance(step, Run) and step not in moves]
    if not commands:
        return _keep(begin_renames(snapshot.interpreter, [plan.title], renames))
    environ = with_variables(plan, os.environ)
    with throwaway_copy(snapshot.interpreter, folders_written_by(plan.operations), say) as copy:
        for command in commands:
            on_step(command)
            run_on(copy, command, environ, snapshot.cwd, COMMAND_TIMEOUT)
        return _keep(begin(copy, [plan.title], renames))


def with_variables(plan: Plan, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables as they are once the user has set those of the plan."""
    changes = {step.name: step.value for step in plan.steps if isinstance(step, SetEnv)}
    return {name: value for name, value in {**environ, **changes}.items() if value is not None}


def _moves(snapshot: Snapshot, plan: Plan) -> dict[Run, Move]:
    """Those that are shown as a command. The others are left to the user."""
    moves = {}
    for operation in plan.operations:
        if isinstance(operation, Move):
            step = move_step(snapshot, operation)
            if isinstance(step, Run) and step in plan.steps:
                moves[step] = operation
    return moves


def _keep(transaction: Transaction) -> bool:
    with transaction:
        transaction.keep()
    return bool(transaction.paths)


def folders_written_by(operations: Iterable[Operation]) -> list[str]:
    """Those outside the environment: a --target folder, and a source folder in which a build works."""
    folders = []
    for operation in operations:
        if isinstance(operation, (Install, Compile)) and operation.location and not paths.is_site(operation.location):
            folders.append(operation.location)
        if isinstance(operation, Compile) and paths.is_absolute(operation.origin):
            folders.append(operation.origin)
    return folders
