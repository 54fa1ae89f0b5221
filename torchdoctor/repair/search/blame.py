"""Tell when a command's error is one that no other version can fix: the program's own, the machine's or the trial's."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from torchdoctor.collect.fs import read_text
from torchdoctor.fix_command import can_try
from torchdoctor.model import paths
from torchdoctor.model.failure import NotFound
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.repair.sandbox.copies import Copy
from torchdoctor.repair.search.program import position_in
from torchdoctor.repair.search.results import Error
from torchdoctor.rules.cause import CAUSES, Tier
from torchdoctor.verdict import Verdict

_ABOUT_A_FILE = re.compile(r"(?:FileNotFound|FileExists|NotADirectory|IsADirectory)Error\b")
# The first two names of an absolute path.
_ABSOLUTE_PATH = re.compile(r"""(?<![\w./\\])((?:[A-Z]:)?[/\\]+[^/\\\s'"]+[/\\]*[^/\\\s'"]*)""")
# What the user's own line raises when a library has returned something else than it used to.
_ABOUT_A_VALUE = re.compile(r"(?:Key|Index|Type|Attribute|Value)Error\b")
_PATH = re.compile(r"(?<![\w:/\\.-])(?:[A-Z]:)?[\w.-]*(?:[/\\][\w.-]*\w)+")
_NO_CONNECTION = re.compile(r"^(?:[\w.]*gaierror|ConnectionRefusedError|OSError: \[Errno 101\]).*", re.MULTILINE)


def refusal_in(message: str, copy: Copy) -> str:
    """Say so where it is the copy, and not the program, that caused the error."""
    for path in sorted(copy.programs.diverted, key=len):
        if path in message or re.search(rf"(?<![\w.]){re.escape(os.path.basename(path))}['\"]", message):
            return f"the command needs to write to {path}, which a trial may not. {how_to_allow(path)}"
    if "Permission denied" in message and (copy.programs.diverted or not copy.tree.is_watched):
        return f"a trial may not write outside its copy ({message}). To allow that, add --allow-write with the folder"
    if message.startswith("EOFError: EOF when reading a line"):
        return "the command waits for input, and a trial has none. Give a command that needs no input"
    return ""


def how_to_allow(path: str) -> str:
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return f"To allow that, add --allow-write {path}"


def connection_error(traceback: str) -> str:
    """Say so where the first exception of the chain is the system's answer that it cannot connect."""
    first = _NO_CONNECTION.search(traceback)
    return f"the command cannot connect to a server ({first[0]})" if first else ""


def machines_fault(error: Error, verdict: Verdict) -> str:
    """Say so where the diagnosis blames the machine, such as its driver or its memory, and has no plan to try."""
    root = error.root
    if root and Tier.HOST <= CAUSES[root.code].tier < Tier.UNKNOWN and not can_try(verdict.plan):
        return root.summary
    return ""


def is_programs_own(error: Error, snapshot: Snapshot, argv: Sequence[str], output: str) -> bool:
    """A library's call can fail in the user's own line, so an error that involves one is not clearly the program's."""
    own_frames = position_in(error.frames)
    if _ABOUT_A_FILE.match(error.summary):
        return _is_users_file(error, [snapshot.cwd, *argv, *(read_text(file) for file, _ in own_frames)])
    if not error.frames:
        return "usage:" in output.lower() and "error:" in error.summary.lower()  # argparse and click
    if isinstance(error.failure, NotFound):
        return False
    statement = _last_statement(error) if error.frames[-1] in own_frames else ""
    if re.search(r"\b(?:raise|assert)\b", statement) and _names_missing_file(error.summary, snapshot.cwd):
        return True
    if not snapshot.own_error:
        return False
    if _ABOUT_A_VALUE.match(error.summary):
        return re.search(r"\braise\b", statement) is not None
    used = [paths.split_site(file)[1] for file in error.files]
    used += [module.partition(".")[0] for module in next(iter(error.named), ())]
    return not any(snapshot.package(top) for top in used if top not in ("", "torch"))


def _last_statement(error: Error) -> str:
    file, line = error.frames[-1]
    return "".join(read_text(file, limit=-1).split("\n")[line - 1 : line])


def _names_missing_file(message: str, cwd: str) -> bool:
    """A word such as `train/test` is no path: one has a suffix, or starts at the root or in a folder that exists."""
    words = [word for word in _PATH.findall(message) if "-packages" not in word]
    files = [
        os.path.join(cwd, word)
        for word in words
        if os.path.splitext(word)[1][1:2].isalpha() or os.path.isdir(os.path.join(cwd, re.split(r"[/\\]", word)[0]))
    ]
    return any(not os.path.exists(file) for file in files)


def _is_users_file(error: Error, users_texts: Sequence[str]) -> bool:
    """It is not if it is a program, or an absolute path that only a library can have chosen."""
    if "-packages" in error.summary or any(paths.basename(file) == "subprocess.py" for file in error.files):
        return False
    path = _ABSOLUTE_PATH.search(error.summary)
    is_in_library = any(paths.split_site(file)[0] for file in error.files)
    return not path or not is_in_library or any(path[1] in text for text in users_texts)
