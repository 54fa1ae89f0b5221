"""The error messages that we know: one TOML file for each program that prints them. See docs/messages.md."""

from __future__ import annotations

import functools
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

FLAGS = {
    "vague": "a symptom that almost any fault of its package can give",
    "harmless": "a remark, after which a text may still hold an error that we do not know",
    "background": "a fact that reports also give beside unrelated errors, so it counts only alone",
    "build": "it stops a build, so what the build was to make is missing afterwards",
    "install": "an installer gives up with it",
    "weak": "its words are too common to search a log for, so it only labels an error that no other row explains",
    "own": "weak, and the program or its data is at fault",
    "slip": "weak, and the program is at fault if the error is raised in the user's own file",
}


class Example(NamedTuple):
    text: str
    source: str  # a public thread, a file in a named release, or the command that printed it


@dataclass(frozen=True, eq=False)
class Message:
    """One wording of an error. Wordings that mean the same have the same id."""

    id: str  # snapshots store it, so it never changes. One with no dot is the kind of a typed Failure
    cue: str  # literal words of the error; a long log is searched for these alone
    examples: Sequence[Example]
    pattern: str = ""  # a regular expression around the cue; see logs/patterns.py
    implies: Mapping[str, str | bool] = field(default_factory=dict)  # values that the words do not spell
    counter_examples: Sequence[str] = ()
    general: bool = False  # it gives way to another file's row that matches the same words
    flags: Sequence[str] = ()  # these hold for every row of the id
    next_step: str = ""  # for an error with many causes, the step that tells them apart
    diagnoses: Sequence[Mapping[str, Any]] = ()  # rules/rows.py makes rules of them

    @property
    def is_typed(self) -> bool:
        return "." not in self.id


@functools.cache
def messages() -> list[Message]:
    """Return every row. Where two match the same words, the earlier one wins."""
    from importlib import resources  # slow to import, and a check that meets no error reads no row

    if sys.version_info >= (3, 11):  # the hook reads the rows in the user's process, which should load no other package
        import tomllib
    else:
        import tomli as tomllib

    files = [file for file in resources.files(__name__).iterdir() if file.name.endswith(".toml")]
    texts = [file.read_text(encoding="utf-8") for file in sorted(files, key=lambda file: file.name)]
    rows = [_message(row) for text in texts for row in tomllib.loads(text)["message"]]
    return sorted(rows, key=lambda row: (row.is_typed, row.general))


@functools.cache
def strong_messages() -> list[Message]:
    """Return the rows that a text is searched for."""
    return [row for row in messages() if not is_weak(row.id)]


@functools.cache
def weak_messages() -> list[Message]:
    return [row for row in messages() if is_weak(row.id)]


def is_weak(message_id: str) -> bool:
    return has_flag(message_id, "weak", "own", "slip")


def next_step(message_id: str) -> str:
    return (
        next((row.next_step for row in messages() if row.id == message_id and row.next_step), "") if message_id else ""
    )


def has_flag(message_id: str, *flags: str) -> bool:
    """Return whether the id has any of these flags."""
    return any(message_id in _ids_with(flag) for flag in flags)


@functools.cache
def _ids_with(flag: str) -> frozenset[str]:
    return frozenset(row.id for row in messages() if flag in row.flags)


def _message(row: dict[str, Any]) -> Message:
    """Make a Message of a row. Its other keys make the first diagnosis, and `also` holds any others."""
    own = {key: row.pop(key) for key in [each.name for each in fields(Message)] if key in row}
    own["examples"] = [Example(**example) for example in own["examples"]]
    others = row.pop("also", [])
    return Message(**own, diagnoses=[row, *others] if row else others)
