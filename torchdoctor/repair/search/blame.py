"""Tell when a command's error is one that no other version can fix: the program's own, the machine's or the trial's."""

from __future__ import annotations

import ast
import contextlib
import os
import re
from collections.abc import Sequence

from torchdoctor.collect.fs import read_text
from torchdoctor.fix_command import can_try
from torchdoctor.model import paths
from torchdoctor.model.failure import NotFound
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.repair.sandbox.copies import Copy
from torchdoctor.repair.search.program import Frame, position_in
from torchdoctor.repair.search.results import Error
from torchdoctor.rules.cause import CAUSES, Tier
from torchdoctor.verdict import Verdict

_ABOUT_A_FILE = re.compile(r"(?:FileNotFound|FileExists|NotADirectory|IsADirectory)Error\b")
# The first two names of an absolute path.
_ABSOLUTE_PATH = re.compile(r"""(?<![\w./\\])((?:[A-Z]:)?[/\\]+[^/\\\s'"]+[/\\]*[^/\\\s'"]*)""")
# What the user's own line raises when a library has returned something else than it used to.
_ABOUT_A_VALUE = re.compile(r"(?:Key|Index|Type|Attribute|Value)Error\b")
_EXISTENCE_TEST = re.compile(r"\b(?:exists|is_?file|is_?dir)\(")
_NO_CONNECTION = re.compile(r"^(?:[\w.]*gaierror|ConnectionRefusedError|OSError: \[Errno 101\])", re.MULTILINE)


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


def connection_error(error: Error, first: str) -> str:
    """Say so where the `first` exception of the chain is a failure to connect, unless its handler has a bug."""
    is_in_handler = isinstance(error.failure, NotFound) or _ABOUT_A_VALUE.match(error.summary)
    return f"the command cannot connect: {error.summary}" if _NO_CONNECTION.search(first) and not is_in_handler else ""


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
    is_raised = error.frames[-1] in own_frames and _condition_of(error.frames[-1], error.summary) is not None
    frames = position_in([error.frames[-1], *error.first_frames[-1:]])  # a handler may have reworded the complaint
    if is_raised and any(_EXISTENCE_TEST.search(_condition_of(frame, error.summary) or "") for frame in frames):
        return True
    if not snapshot.own_error:
        return False
    if _ABOUT_A_VALUE.match(error.summary):
        return is_raised
    used = [paths.split_site(file)[1] for file in error.files]
    used += [module.partition(".")[0] for module in next(iter(error.named), ())]
    return not any(snapshot.package(top) for top in used if top not in ("", "torch"))


def _condition_of(frame: Frame, message: str) -> str | None:
    """Return the test that has led to the `raise` or `assert` at that line. None if the line has neither."""
    file, line = frame
    kinds = (ast.Raise, ast.Assert) if message.startswith("AssertionError") else (ast.Raise,)
    with contextlib.suppress(SyntaxError, ValueError, RecursionError):
        for parent in ast.walk(ast.parse(read_text(file, limit=-1))):
            for node in ast.iter_child_nodes(parent):
                if isinstance(node, kinds) and node.lineno <= line <= (node.end_lineno or 0):
                    tested = node if isinstance(node, ast.Assert) else parent
                    return ast.unparse(tested.test) if isinstance(tested, (ast.Assert, ast.If)) else ""
    return None


def _is_users_file(error: Error, users_texts: Sequence[str]) -> bool:
    """It is not if it is a program, or an absolute path that only a library can have chosen."""
    if "-packages" in error.summary or any(paths.basename(file) == "subprocess.py" for file in error.files):
        return False
    path = _ABSOLUTE_PATH.search(error.summary)
    is_in_library = any(paths.split_site(file)[0] for file in error.files)
    return not path or not is_in_library or any(path[1] in text for text in users_texts)
