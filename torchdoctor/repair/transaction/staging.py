"""Prepare a transaction: see that it can be done, save what it replaces, and write its record."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime, timezone

from torchdoctor.model.errors import InputError
from torchdoctor.model.machine import Interpreter
from torchdoctor.repair import files
from torchdoctor.repair.transaction import contents
from torchdoctor.repair.transaction.record import ChangedPath, Record, Rename, saved_file, write_record
from torchdoctor.repair.transaction.swap import Change, Wanted

_FLUSHING_THREADS = 16


def prepare(
    interpreter: Interpreter,
    folder: str,
    wanted: dict[str, Wanted | None],
    renames: Sequence[tuple[str, str]],
    known_roots: Collection[str],
    description: Sequence[str],
) -> Record:
    """Changes nothing outside `folder`. Adds to `wanted` the bytecode that must go."""
    renames = _needed_renames(renames, wanted)
    current = {path: contents.content_at(path) for path in wanted}
    differing = {path for path, item in wanted.items() if not contents.matches(current[path], item and item.content)}
    for path in _stale_bytecode(differing, wanted) - wanted.keys():
        wanted[path], current[path] = None, contents.content_at(path)
        differing.add(path)

    roots = _Roots(known_roots)
    entries = []
    for path in sorted(differing):
        item = wanted[path]
        entries.append(ChangedPath(*roots.split(path), current[path], item.content if item else None))
    stored_renames = []
    for old, new in renames:
        root = roots.number(os.path.commonpath([os.path.dirname(old), os.path.dirname(new)]))
        stored_renames.append(Rename(root, roots.relative(root, old), roots.relative(root, new)))
    time = datetime.now(timezone.utc).isoformat(timespec="seconds")
    record = Record(tuple(description), time, roots.stored(interpreter), tuple(entries), tuple(stored_renames), ())

    change = Change.of(record, folder, interpreter)
    _check_possible(change)
    os.mkdir(os.path.join(folder, "old"))
    for position, (path, entry) in enumerate(change.entries.items()):
        if entry.old and entry.old.kind == "file":
            files.link_or_copy(path, saved_file(folder, position))
    with ThreadPoolExecutor(_FLUSHING_THREADS) as threads:  # or a power cut leaves the new files empty
        list(
            threads.map(files.flush, [item.source for item in wanted.values() if item and item.content.kind == "file"])
        )
    record = replace(record, distributions=tuple(sorted(change.other_distributions(interpreter))))
    write_record(folder, record)
    return record


class _Roots:
    """The folders that a record names, in the order of their first use."""

    def __init__(self, known: Collection[str]) -> None:
        self._known = sorted(filter(os.path.isdir, known), key=len, reverse=True)
        self._used: list[str] = []

    def number(self, root: str) -> int:
        if root not in self._used:
            self._used.append(root)
        return self._used.index(root)

    def relative(self, number: int, path: str) -> str:
        return path[len(self._used[number]) :].lstrip(os.sep).replace(os.sep, "/")

    def split(self, path: str) -> tuple[int, str]:
        root = next((root for root in self._known if path != root and files.is_under(path, root)), None)
        number = self.number(root or next(filter(os.path.isdir, files.ancestors(path))))
        return number, self.relative(number, path)

    def stored(self, interpreter: Interpreter) -> tuple[str, ...]:
        """Relative where possible, so that a record which is copied with its environment acts on the copy."""
        prefix = os.path.realpath(interpreter.prefix)
        return tuple(
            os.path.relpath(root, prefix).replace(os.sep, "/") if files.is_under(root, prefix) else root
            for root in self._used
        )


def _needed_renames(renames: Sequence[tuple[str, str]], wanted: Mapping[str, Wanted | None]) -> list[tuple[str, str]]:
    needed: list[tuple[str, str]] = []
    for given in renames:
        old, new = map(files.resolve_parent, given)
        if not os.path.lexists(old):
            raise InputError(f"cannot rename {old}: it does not exist")
        if os.path.lexists(new) or any(new == taken for _, taken in needed):
            raise InputError(f"cannot rename {old}: {new} exists already")
        if old in wanted and wanted[old] is None and wanted.get(new):
            continue  # it was made on the copy too
        if any(files.is_under(path, old) or files.is_under(path, new) for path in wanted):
            raise InputError(f"cannot rename {old}: the fix changes it too")
        needed.append((old, new))
    return needed


def _stale_bytecode(paths: Collection[str], wanted: Mapping[str, Wanted | None]) -> set[str]:
    stale = set()
    for path in paths:
        stale.update(files.bytecode_of(path))
        item, cache = wanted[path], os.path.join(path, files.BYTECODE)
        if (item is None or item.content.kind != "folder") and os.path.isdir(cache):
            stale.update([cache, *files.children(cache)])
    return {path for path in stale if contents.is_direct(path) and os.access(os.path.dirname(path), os.W_OK)}


def _check_possible(change: Change) -> None:
    for path, entry in change.entries.items():
        if entry.old and entry.old.kind == "folder" and (other := next(change.unlisted(path), None)):
            raise InputError(f"{other} would be lost, since its folder has to go; move it away and try again")
    renamed = [path for pair in change.renames for path in pair]
    for folder in sorted({os.path.dirname(path) for path in (*change.entries, *renamed)}):
        if entry_of_folder := change.entries.get(folder):
            if entry_of_folder.old is None or entry_of_folder.old.kind != "folder":
                continue  # the transaction makes it
        elif os.path.realpath(folder) != folder:
            raise InputError(f"cannot write to {folder}: a link leads it elsewhere")
        if os.path.isdir(folder) and not os.access(folder, os.W_OK):
            raise InputError(f"cannot write to {folder}, so nothing was changed")
