"""Take back the last transaction that was kept, by a transaction of its own."""

from __future__ import annotations

import os
from datetime import datetime
from typing import NamedTuple

from torchdoctor.execution import contents, files
from torchdoctor.execution.journal import check_saved_files
from torchdoctor.execution.record import damaged, read_record
from torchdoctor.execution.state import undo_folder
from torchdoctor.execution.swap import Change
from torchdoctor.execution.transaction import Transaction
from torchdoctor.model.errors import InputError
from torchdoctor.model.machine import Interpreter


class LastChange(NamedTuple):
    description: tuple[str, ...]
    time: datetime  # with its time zone


def last_change(interpreter: Interpreter) -> LastChange | None:
    folder = undo_folder(interpreter)
    if not os.path.exists(folder):
        return None
    record = read_record(folder)
    try:
        return LastChange(record.description, datetime.fromisoformat(record.time))
    except ValueError:
        raise damaged(folder, f"{record.time!r} is not a time") from None


def undo(interpreter: Interpreter) -> None:
    """If this raises InputError, the environment and the record are as they were."""
    folder = undo_folder(interpreter)
    with Transaction(interpreter, is_undo=True) as transaction:
        if not os.path.exists(folder):
            raise InputError(f"there is no change to undo in {interpreter.prefix}")
        change = Change.of(read_record(folder), folder, interpreter)
        try:
            _check_unchanged(change, interpreter)
            check_saved_files(change)
        except OSError as error:
            raise InputError(f"cannot undo: {error}") from None
        renames = [(new, old) for old, new in reversed(change.renames)]
        transaction.apply(lambda _: change.old_side(), renames, change.roots, ["undo"])
        transaction.keep()


def _check_unchanged(change: Change, interpreter: Interpreter) -> None:
    refusal = "cannot undo, since the environment has changed after the fix"
    installed, recorded = change.other_distributions(interpreter), set(change.record.distributions)
    if added := installed - recorded:
        raise InputError(f"{refusal}: {min(added)} is new")
    if gone := recorded - installed:
        raise InputError(f"{refusal}: {min(gone)!r} is gone")
    for path, entry in change.entries.items():
        if not files.is_bytecode(path) and not contents.matches(contents.content_at(path), entry.new):
            raise InputError(f"{refusal}: {path!r} is not as the fix left it")
    for path in (path for pair in change.renames for path in pair):
        if not contents.is_direct(path):
            raise InputError(f"{refusal}: a link leads {path!r} elsewhere")
