"""`torchdoctor fix`"""

from __future__ import annotations

import itertools
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torchdoctor.cli import inputs
from torchdoctor.cli.dialogue import can_ask, say
from torchdoctor.cli.fix_apply import apply_fix, print_proof
from torchdoctor.cli.fix_plan import print_plan
from torchdoctor.cli.fix_search import started
from torchdoctor.cli.fix_undo import undo_last_fix
from torchdoctor.cli.recovery import recover
from torchdoctor.collect.commands import python_of
from torchdoctor.collect.state_folder import STATE_NAME
from torchdoctor.collect.target import examine_target
from torchdoctor.model.errors import InputError
from torchdoctor.model.machine import Interpreter
from torchdoctor.model.names import canonical
from torchdoctor.repair import locks
from torchdoctor.verdict import verdict_on


def main(options: Namespace) -> int:
    _check_usage(options)
    policy = inputs.policy_of(options)
    if options.argv:
        options.python = options.python or python_of(options.argv[0])
    if (options.prove or options.argv) and not options.apply:
        with started(policy, options) as start:
            return print_proof(start, policy, options) if start else 1
    if not options.apply and not options.undo:
        snapshot = inputs.snapshot_for(options)
        return print_plan(snapshot, verdict_on(snapshot, policy), policy, options)
    if options.undo and not options.python:
        options.python = _environment_with_a_fix()
    interpreter = examine_target(inputs.request_of(options)).interpreter
    with _locked_if_possible(interpreter):
        if recovery := recover(interpreter):
            say(f"{recovery}\n")
        if options.undo:
            return undo_last_fix(interpreter, options, has_recovered=bool(recovery))
        with started(policy, options) as start:
            return apply_fix(start, policy, options) if start else 1


def _environment_with_a_fix() -> str | None:
    """`fix -- python ...` changes the command's environment, which need not be our own."""
    prefixes = filter(None, [sys.prefix, os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX"), ".venv"])
    found = next((prefix for prefix in prefixes if os.path.isdir(os.path.join(prefix, STATE_NAME, "undo"))), None)
    return None if found == sys.prefix else found


def _check_usage(options: Namespace) -> None:
    if options.undo and (options.apply or options.snapshot or options.modules):
        raise InputError("--undo takes back the whole of the last fix, and takes no --apply, no --from and no modules")
    if options.undo and (options.format != "text" or options.output):
        raise InputError("--undo makes no report, and takes no --format, no --json and no -o")
    if options.apply and options.snapshot:
        raise InputError("a plan made from a snapshot is never applied; run `torchdoctor fix --apply` on that machine")
    if (options.prove or options.argv) and (options.undo or options.snapshot or options.format == "markdown"):
        raise InputError("--prove tries plans on this machine, and takes no --undo, no --from and no Markdown")
    if options.argv == []:
        raise InputError("give the command after `--`, as in: torchdoctor fix -- python train.py")
    if options.argv and (options.modules or options.undo or options.snapshot or options.quick or options.tries):
        raise InputError(
            "the command is the test, so `fix -- COMMAND` takes no target, --undo, --from, --quick or --try"
        )
    searches = options.prove or options.apply or options.argv
    if (options.keep or options.may_change or options.trust or options.with_packages) and not searches:
        raise InputError("--keep, --may-change, --trust and --with guide the search of --prove or --apply")
    if options.allow_write and not options.argv:
        raise InputError("--allow-write is for the command of `fix -- COMMAND`")
    for path in itertools.filterfalse(os.path.exists, options.allow_write):
        raise InputError(f"--allow-write needs a file or folder that exists, and {path} does not")
    if both := set(map(canonical, options.keep)) & set(map(canonical, options.may_change)):
        raise InputError(f"{min(both)} is given to both --keep and --may-change")
    can_go_on = can_ask(options)
    if options.apply and not can_go_on:
        raise InputError("there is no terminal to ask on; add --yes to apply the plan without asking")
    if options.argv and not can_go_on:
        raise InputError("there is no terminal to ask on; add --yes to let the command run several times on a copy")


@contextmanager
def _locked_if_possible(interpreter: Interpreter) -> Iterator[None]:
    """Where no lock can be made, as on a read-only disk, the plan is still shown. A transaction insists on one."""
    with ExitStack() as stack:
        try:
            stack.enter_context(locks.locked(interpreter))
        except InputError as error:
            if isinstance(error, locks.Busy):
                raise
        yield
