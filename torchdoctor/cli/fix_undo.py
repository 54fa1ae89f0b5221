"""`torchdoctor fix --undo`"""

from __future__ import annotations

import os
from argparse import Namespace
from dataclasses import replace

from torchdoctor.cli import inputs
from torchdoctor.cli.dialogue import agrees, can_ask, say
from torchdoctor.cli.program import BAD_INPUT
from torchdoctor.collect.state_folder import undo_folder
from torchdoctor.fix_command import own_command
from torchdoctor.model.errors import InputError
from torchdoctor.model.machine import Interpreter
from torchdoctor.model.packages import Requirement
from torchdoctor.model.report import Run
from torchdoctor.planning.goal import Goal
from torchdoctor.planning.operations import Install, Operation, Uninstall
from torchdoctor.planning.plan import plan_for
from torchdoctor.render import text
from torchdoctor.repair.transaction.undo import Clash, last_change, undo


def undo_last_fix(interpreter: Interpreter, options: Namespace, *, has_recovered: bool) -> int:
    change = last_change(interpreter)
    if change is None:
        if has_recovered:
            return 0
        raise InputError(f"there is no fix to undo in {interpreter.prefix}")
    what = "; ".join(change.description)
    say(f"The last fix of {interpreter.prefix}, on {change.time.astimezone():%Y-%m-%d at %H:%M}: {what}")
    if has_recovered:  # the user may have meant the interrupted change, and not this one
        say("It is still in place. To undo it, run this command again.")
        return 1
    if not can_ask(options):
        raise InputError("there is no terminal to ask on; add --yes to undo the fix without asking")
    if not agrees("Undo it?", options):
        say("Nothing was changed.")
        return 1
    try:
        undo(interpreter)
    except Clash as clash:
        say("\n".join([f"torchdoctor: {clash}", *_other_way(clash, options)]))
        return BAD_INPUT
    say("It is undone.")
    if os.path.exists(undo_folder(interpreter)):
        say("An earlier fix is on record. To undo that too, run this command again.")
    return 0


def _other_way(clash: Clash, options: Namespace) -> list[str]:
    """Return the lines that tell what to do next."""
    operations: list[Operation] = [*map(Uninstall, clash.added)]
    if clash.old:
        operations.append(Install(tuple(Requirement(name, f"=={version}") for name, version in clash.old.items())))
    if not operations:
        return ["Keep a copy of that later change, take it back, and run this command again."]
    snapshot = inputs.examine(replace(inputs.request_of(options), quick=True))
    steps = plan_for(snapshot, Goal("", operations, [], [])).steps
    return ["To install the old versions instead:", *text.steps(steps, snapshot.host.shell)]


def undo_command(interpreter: Interpreter, options: Namespace) -> Run:
    words = [*own_command(), "fix", "--undo", "--python", interpreter.executable]
    if options.yes:
        words.append("--yes")
    return Run(tuple(words))
