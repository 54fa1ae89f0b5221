"""Move the real files from a record's old side to its new one, or back."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from torchdoctor.model.machine import Interpreter
from torchdoctor.repair import files
from torchdoctor.repair.transaction import contents
from torchdoctor.repair.transaction.record import ChangedPath, Content, Record, saved_file

_METADATA = (".dist-info", ".egg-info", ".egg-link", ".egg")


class Wanted(NamedTuple):
    content: Content
    source: str = ""  # where a file's bytes are


@dataclass(frozen=True)
class Change:
    """A record, with its paths made absolute."""

    record: Record
    folder: str
    roots: list[str]
    entries: dict[str, ChangedPath]  # in the record's order
    renames: list[tuple[str, str]]

    @classmethod
    def of(cls, record: Record, folder: str, interpreter: Interpreter) -> Change:
        prefix = os.path.realpath(interpreter.prefix)
        roots = [os.path.normpath(os.path.join(prefix, root)) for root in record.roots]

        def absolute(root: int, path: str) -> str:
            return os.path.join(roots[root], *path.split("/"))

        entries = {absolute(entry.root, entry.path): entry for entry in record.entries}
        renames = [(absolute(item.root, item.old), absolute(item.root, item.new)) for item in record.renames]
        return cls(record, folder, roots, entries, renames)

    def old_side(self) -> dict[str, Wanted | None]:
        return {
            path: Wanted(entry.old, saved_file(self.folder, position)) if entry.old else None
            for position, (path, entry) in enumerate(self.entries.items())
        }

    def other_distributions(self, interpreter: Interpreter) -> set[str]:
        """The names of the metadata that is installed at the moment, apart from what this change touches."""
        folders = {interpreter.site, interpreter.user_site, *self.roots} - {""}
        found = [path for folder in folders for path in files.children(folder) if path.endswith(_METADATA)]
        conda_meta = files.children(os.path.join(interpreter.prefix, "conda-meta"))
        found += [path for path in conda_meta if path.endswith(".json")]
        return {os.path.basename(path) for path in found if files.resolve_parent(path) not in self.entries}

    def unlisted(self, folder: str) -> Iterator[str]:
        """What a folder holds that the record does not know."""
        if contents.is_direct(folder) and not os.path.islink(folder):
            for path in files.children(folder):
                if path not in self.entries and not files.is_bytecode(path):
                    yield path


def forward(change: Change, wanted: Mapping[str, Wanted | None]) -> None:
    _write({path: wanted[path] for path in change.entries})
    for old, new in change.renames:
        if os.path.lexists(new):
            raise OSError(errno.EEXIST, os.strerror(errno.EEXIST), new)
        _rename(old, new)


def backward(change: Change) -> None:
    """Works from any point of `forward` or of itself, since it looks at what is there and uses up no saved file."""
    for old, new in reversed(change.renames):
        if os.path.lexists(new) and not os.path.lexists(old):
            _rename(new, old)
    for folder in {os.path.dirname(path) for path in change.entries}:
        contents.clear_partial(folder)
    for path in change.entries:
        _remove_later_bytecode(change, path)
    differing = {path: old for path, old in change.old_side().items() if not _holds(path, old)}
    for path, item in differing.items():
        if item and item.content.kind == "file" and not _can_link(item.source, path):
            contents.clear(path)  # on a full disk, the old files fit only once the new ones have gone
    _write(differing)


def _write(wanted: Mapping[str, Wanted | None]) -> None:
    in_order = sorted(wanted)  # parents first
    for path in reversed(in_order):
        item, status = wanted[path], files.status_at(path)
        if status and (item is None or item.content.kind != status.kind):
            contents.clear(path)
    for path in in_order:
        if item := wanted[path]:
            if files.is_bytecode(path) and contents.is_direct(path):
                os.makedirs(os.path.dirname(path), exist_ok=True)
            contents.put(path, item.content, item.source)


def _rename(old: str, new: str) -> None:
    if not contents.is_direct(old) or not contents.is_direct(new):
        raise OSError(errno.ELOOP, "A folder on the way is a link", old)
    os.rename(old, new)


def _holds(path: str, wanted: Wanted | None) -> bool:
    status = files.status_at(path) if contents.is_direct(path) else None
    if status is None or wanted is None:
        return status is None and wanted is None
    if status.kind == "file":
        if status.size != wanted.content.size:
            return False
        if status == files.status_at(wanted.source):
            return True
    return contents.matches(contents.read_content(path), wanted.content)


def _can_link(source: str, path: str) -> bool:
    try:
        return os.stat(source).st_dev == os.stat(os.path.dirname(path)).st_dev
    except OSError:
        return False


def _remove_later_bytecode(change: Change, source: str) -> None:
    """What was compiled while the new files were in place."""
    for path in files.bytecode_of(source):
        if path not in change.entries and contents.is_direct(path):
            with suppress(OSError):  # the cache is not ours to write, or other files are in it
                os.unlink(path)
                os.rmdir(os.path.dirname(path))
