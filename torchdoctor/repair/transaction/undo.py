"""Take back the last transaction that was kept, by a transaction of its own."""

from __future__ import annotations

import contextlib
import importlib.metadata
import os
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from packaging.requirements import Requirement

from torchdoctor.collect.state_folder import undo_folder
from torchdoctor.model.errors import InputError
from torchdoctor.model.grouping import grouped
from torchdoctor.model.machine import Interpreter
from torchdoctor.model.names import canonical
from torchdoctor.repair import files
from torchdoctor.repair.transaction import contents
from torchdoctor.repair.transaction.journal import check_saved_files
from torchdoctor.repair.transaction.record import ChangedPath, damaged, read_record
from torchdoctor.repair.transaction.swap import Change
from torchdoctor.repair.transaction.transaction import Transaction


class Clash(InputError):
    """A later change is in the way of an undo."""

    def __init__(self, why: str, old: dict[str, str], added: list[str]) -> None:
        super().__init__(f"cannot undo, since {why}")
        self.old = old  # the versions that the fix replaced or removed, by name
        self.added = added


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
            kept = _reinstalled_metadata(change)
            _check_for_clash(change, interpreter, kept)
            check_saved_files(change)
        except OSError as error:
            raise InputError(f"cannot undo: {error}") from None
        renames = [(new, old) for old, new in reversed(change.renames)]
        old_side = {path: wanted for path, wanted in change.old_side().items() if path not in kept}
        transaction.apply(lambda _: old_side, renames, change.roots, ["undo"])
        transaction.keep()


def _check_for_clash(change: Change, interpreter: Interpreter, kept: set[str]) -> None:
    old, new = _versions(change, "old"), _versions(change, "new")
    if why := next(_clashes(change, interpreter, kept, old, new), ""):
        raise Clash(why, old, sorted(new.keys() - old.keys()))


def _clashes(
    change: Change, interpreter: Interpreter, kept: set[str], old: dict[str, str], new: dict[str, str]
) -> Iterator[str]:
    for path, entry in change.entries.items():
        if not files.is_bytecode(path) and path not in kept and not _is_as_left(path, entry):
            yield f"{path!r} has changed after the fix"
        if entry.old is None and (other := next(change.unlisted(path), None)):
            yield f"{other!r} was added after the fix"
    for path in (path for pair in change.renames for path in pair):
        if not contents.is_direct(path):
            yield f"a link now leads {path!r} elsewhere"
    for metadata in sorted(change.other_distributions(interpreter) - set(change.record.distributions)):
        name = canonical(metadata.partition("-")[0])
        if name in old:
            yield f"{name} was installed again after the fix"
        for wanted in _requirements(os.path.join(interpreter.site, metadata)):
            key = canonical(wanted.name)
            if key in new and not (key in old and wanted.specifier.contains(old[key], prereleases=True)):
                yield f"{name} was installed after the fix, and requires {wanted.name}{wanted.specifier}"


def _is_as_left(path: str, entry: ChangedPath) -> bool:
    """Permissions do not count: people change those of a whole environment to share it."""
    now = contents.content_at(path)
    return contents.matches((now and entry.new and replace(now, mode=entry.new.mode)) or now, entry.new)


def _reinstalled_metadata(change: Change) -> set[str]:
    """Return the metadata of each package that kept its version in the fix, and has been installed again since.

    `uv run` does that to the project itself.
    """
    by_folder = grouped(change.entries, os.path.dirname)
    return {
        path
        for folder, paths in by_folder.items()
        if folder.endswith(".dist-info") and folder not in change.entries and os.path.isdir(folder)
        if not all(_is_as_left(path, change.entries[path]) for path in paths)
        for path in paths
    }


def _versions(change: Change, side: str) -> dict[str, str]:
    """Return the versions whose metadata is only on that side of the change, by name."""
    folders = [path for path, entry in change.entries.items() if path.endswith(".dist-info") and getattr(entry, side)]
    stems = (os.path.basename(folder).removesuffix(".dist-info").partition("-") for folder in folders)
    return {canonical(name): version for name, _, version in stems}


def _requirements(metadata: str) -> Iterator[Requirement]:
    for line in importlib.metadata.Distribution.at(metadata).requires or ():
        with contextlib.suppress(ValueError):
            if "extra" not in str((wanted := Requirement(line)).marker):
                yield wanted
