"""The steps of a transaction on disk, each of which can be killed.

A transaction has one folder under `pending`. Its name is the phase, and one rename moves it to the next:

    staging    the environment is untouched                       -> applying, or discarded
    applying   the environment may be anywhere from old to new    -> kept, undone, or discarded once it is old again
    kept       it is new; the folder becomes the undo record, and holds the one before it
    undone     it is new, and the transaction was an undo; the undo record gives way to the one before it
"""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress

from torchdoctor.collect.state_folder import pending_folder, state_folder, undo_folder
from torchdoctor.model.errors import InputError
from torchdoctor.model.machine import Interpreter
from torchdoctor.repair import files, signals
from torchdoctor.repair.transaction import contents, swap
from torchdoctor.repair.transaction.record import damaged, read_record
from torchdoctor.repair.transaction.swap import Change

_EARLIER = "earlier"


class Journal:
    """The caller holds the environment's lock."""

    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self.pending = pending_folder(interpreter)
        self.staging = os.path.join(self.pending, "staging")
        self.applying = os.path.join(self.pending, "applying")
        self.kept = os.path.join(self.pending, "kept")
        self.undone = os.path.join(self.pending, "undone")

    def roll_back(self) -> None:
        if os.path.exists(self.applying):
            try:
                swap.backward(self._change())
                os.rename(self.applying, self.staging)
            except OSError as error:
                raise InputError(
                    f"cannot put the environment back: {error}; fix that and run torchdoctor again, which will finish"
                ) from None
        with suppress(OSError):  # the environment is whole, and the next run tidies up
            self.finish()

    def finish(self) -> None:
        """All that follows the decision to keep or to roll back."""
        undo = undo_folder(self._interpreter)
        spent = os.path.join(self.pending, "superseded")
        if os.path.exists(self.kept):
            if os.path.exists(undo):
                os.rename(undo, os.path.join(self.kept, _EARLIER))
            files.remove(os.path.join(self.kept, "new"))
            os.rename(self.kept, undo)
        if os.path.exists(self.undone):
            if os.path.exists(undo):
                os.rename(undo, spent)
            os.rename(self.undone, os.path.join(self.pending, "finished"))  # so that a rerun spares the next record
        if os.path.exists(os.path.join(spent, _EARLIER)):
            os.rename(os.path.join(spent, _EARLIER), undo)
        files.remove(self.pending)

    def recover(self) -> str:
        """Deal with what a killed process left, and say what was done."""
        if not os.path.exists(self.pending):
            return ""
        start = f"An earlier change to {self._interpreter.prefix} was interrupted"
        try:
            with signals.deferred():
                if os.path.exists(self.applying):
                    return f"{start}. {self._recover_files()}"
                was_unstarted = os.path.exists(self.staging)
                self.finish()
        except OSError as error:
            raise InputError(f"{start}, and it cannot be put right: {error}") from None
        if was_unstarted:
            return f"{start}. The environment is as it was before that change."
        return f"{start} while it was tidying up. The environment is whole."

    def _recover_files(self) -> str:
        change = self._change()
        if change.other_distributions(self._interpreter) != set(change.record.distributions):
            # The old files would be laid over another installer's work.
            aside = os.path.join(self._new_aside_folder(), "change")
            os.rename(self.applying, aside)
            self.finish()
            return (
                "Packages have been installed or removed since, so it was not rolled back and some may be "
                f"incomplete. The files that it replaced are in {aside}."
            )
        check_saved_files(change)
        for folder in {os.path.dirname(path) for path in change.entries}:
            contents.clear_partial(folder)
        sentence = "It has been rolled back, and the environment is as it was before that change."
        if edited := list(_edited_since(change)):
            aside = self._new_aside_folder()
            for number, path in enumerate(edited):
                shutil.move(path, os.path.join(aside, f"{number}-{os.path.basename(path)}"))
            sentence += f" Files that were edited in the meantime are in {aside}."
        self.roll_back()
        return sentence

    def _change(self) -> Change:
        return Change.of(read_record(self.applying), self.applying, self._interpreter)

    def _new_aside_folder(self) -> str:
        return tempfile.mkdtemp(prefix="set-aside-", dir=state_folder(self._interpreter))


def check_saved_files(change: Change) -> None:
    if len(change.entries) != len(change.record.entries):
        raise damaged(change.folder, "it lists a path twice")
    for path, old in change.old_side().items():
        if old and old.content.kind == "file":
            saved = contents.read_content(old.source)
            if saved is None or saved.kind != "file" or saved.sha256 != old.content.sha256:
                raise damaged(change.folder, f"the saved copy of {path!r} is missing or altered")


def _edited_since(change: Change) -> Iterator[str]:
    """What rolling back would destroy, although neither side of the change put it there."""
    for path, entry in change.entries.items():
        current = None if files.is_bytecode(path) else contents.content_at(path)
        if current is None or contents.matches(current, entry.old):
            continue
        if current.kind == "folder":
            yield from change.unlisted(path)
        elif current != entry.new:
            yield path
