"""Find the known messages in clean text, in time linear in its size."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

from torchdoctor.knowledge import popular, tools
from torchdoctor.knowledge.messages import Message, strong_messages, weak_messages

# A path may hold spaces, but not a space before a separator: that is where another path starts.
# The depth is bounded because a search tries again from every separator.
_FOLDERS = r"""(?:[A-Za-z]:|~|\.{1,2})?[\\/]{1,8}(?:[^\n"':\\/]{1,255}(?<!\x20)[\\/]{1,8}){0,32}?"""
_FILE = r"""[^\s\\/:"'`()\[\]{},]{1,200}\.(?:so(?:\.\d+)*|dylib|dll|DLL|pyd)(?!\.?\w)"""
_MACROS = {
    "LIB": rf"(?:(?:{_FOLDERS}|(?<![\w.+-])){_FILE})",
    "SYMBOL": r"[\w$@?]{1,2000}",
    "MODULE": r"[\w.]{1,200}",
    "COMPILER": tools.COMPILER_NAME,
}
_MACRO = re.compile(r"\b(?:LIB|SYMBOL|MODULE|COMPILER|PROGRAM|SCRIPT|CUDA_HEADER|SYSTEM_HEADER)\b")
_BEFORE, _AFTER = 700, 2500
_MAX_HITS = 40  # of one row, from each end of the text


class Hit(NamedTuple):
    row: Message
    match: re.Match[str]


def find(text: str, among: Iterable[Message] | None = None) -> list[Hit]:
    """Return the matches of the rows, in the order of the text."""
    squeezed = "".join(text.split())
    hits: list[Hit] = []
    taken: set[int] = set()
    for row in strong_messages() if among is None else among:
        if row.cue.replace(" ", "") not in squeezed:
            continue
        position = 0  # no match starts before it, so close cues share one pass over the text between them
        for cue in _distinct_cues(text, row.cue):
            if cue.start() in taken:
                continue
            match = _match_around(text, cue, row, max(position, cue.start() - _BEFORE))
            if match:
                hits.append(Hit(row, match))
                taken.add(cue.start())
            position = match.start() if match else cue.start() + 1
    return sorted(hits, key=lambda hit: hit.match.start())


def match_weak_row(words: str) -> tuple[str, dict[str, str]]:
    """Return the id and the values of the first weak row that matches one error's words."""
    words = " ".join(words.split())
    for row in weak_messages():
        if row.cue in words and (match := compiled(row.pattern).search(words)):
            groups = {name: value for name, value in match.groupdict().items() if value}
            return row.id, {**{name: str(value) for name, value in row.implies.items()}, **groups}
    return "", {}


def has_any(text: str, among: Iterable[Message]) -> bool:
    """Return whether any of the rows matches a short text. It is faster than `find` when none does."""
    possible = [row for row in among if compiled(row.pattern).search(text)]
    return bool(possible) and bool(find(text, possible))


def first_group(pattern: re.Pattern[str], text: str) -> str:
    match = pattern.search(text)
    return match[1] if match else ""


def _distinct_cues(text: str, cue: str) -> list[re.Match[str]]:
    by_surroundings: dict[str, re.Match[str]] = {}
    for match in compiled(r"\s*".join(map(re.escape, cue.split()))).finditer(text):
        by_surroundings.setdefault(text[max(match.start() - 300, 0) : match.end() + 200], match)
    found = list(by_surroundings.values())
    return found if len(found) <= 2 * _MAX_HITS else found[:_MAX_HITS] + found[-_MAX_HITS:]


def _match_around(text: str, cue: re.Match[str], row: Message, position: int) -> re.Match[str] | None:
    """Return the first match that starts at `position` or later, and reaches the cue."""
    if not row.pattern:
        return cue
    pattern = compiled(row.pattern)
    # `finditer` would go on to try every position after the cue, where no match of ours can start.
    start, end = cue.start(), cue.end() + _AFTER
    while position <= start:
        match = pattern.match(text, position, end)
        if match and match.end() > start:
            return match
        position = max(match.end(), position + 1) if match else position + 1
    return None


@functools.cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Return a row's pattern, with LIB and its like written out."""
    # Any white space, or none, since a wrapped line may have lost the space at its edge.
    flexible = pattern.replace(" ?", " ").replace(" ", r"\s{0,4}")
    return re.compile(_MACRO.sub(lambda name: _macro(name[0]), flexible))


def _macro(name: str) -> str:
    """Return the pattern for a macro such as LIB.

    Only the programs, scripts and headers that we know count: any other may be the user's own.
    """
    if name == "PROGRAM":
        programs = "|".join((tools.COMPILER_NAME, *tools.GPU_COMPILERS, *tools.PROGRAMS))
        return rf"(?P<program>(?:[^\s']{{0,300}}[\\/])?(?:{programs})(?:\.exe)?)"
    if name == "SCRIPT":
        return rf"(?<![\w./\\-])(?P<script>{'|'.join(popular.scripts())})(?![\w-])"
    if name.endswith("_HEADER"):
        return "|".join(map(re.escape, tools.CUDA_HEADERS if name == "CUDA_HEADER" else tools.HEADERS))
    return _MACROS[name]
