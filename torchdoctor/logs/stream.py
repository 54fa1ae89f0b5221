"""Read a log of any size in bounded memory, keeping the stretches that could matter."""

from __future__ import annotations

import functools
import string
from collections import deque
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from torchdoctor.knowledge.messages import Message, strong_messages
from torchdoctor.logs import archives, decoding, facts, languages, listings, patterns, records
from torchdoctor.logs.clean import clean, without_colours
from torchdoctor.model.errors import InputError

_MAX_WHOLE = 400_000  # a text up to this long is parsed whole
_BEFORE, _AFTER = 6000, 3000  # the characters of an excerpt on either side of its cue
_MAX_EXCERPTS = 6  # excerpts for each cue, from each end of the log
_MAX_LINES = 200  # lines for each cue in one chunk, from each end
_SEPARATORS = string.punctuation.encode() + b"\x1b"
_TO_WORDS = bytes.maketrans(_SEPARATORS, b" " * len(_SEPARATORS))
_DIGITS = string.digits.encode()


def read_text(file: IO[bytes], name: str) -> str:
    """Return the clean text of a log, or of its excerpts when it is long."""
    excerpts = Excerpts()
    for chunk in decoded(file, name):
        excerpts.feed(chunk)
    return excerpts.text()


def decoded(file: IO[bytes], name: str, limit: int = archives.MAX_BYTES) -> Iterator[str]:
    """Yield the text that was logged, out of whatever it is kept in. Binary files in an archive are passed over."""
    has_text = False
    for chunks in archives.files_in(file, name, limit):
        start = next((chunk for chunk in chunks if chunk.strip(b"\0")), b"")
        if not decoding.is_text(start):
            continue
        if has_text:
            yield "\n"
        has_text = True
        yield from records.messages(decoding.decode(start, chunks), name)
    if not has_text:
        raise InputError(f"{name} is not text; for a library or a wheel, use `torchdoctor libs`")


class _Stretch(NamedTuple):
    start: int  # in the whole log
    text: str


class Excerpts:
    """Takes a log piece by piece. Of a long one it keeps the start, the end, and the text around the cues."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._waiting = 0  # the length of the pieces
        self._offset = 0  # of the first piece, in the whole log
        self._searched = 0  # how much of the first piece is only there as context
        self._head = ""
        self._seen: set[int] = set()  # hashes of the lines that were met, each with its cue
        self._first: dict[str, list[_Stretch]] = {}  # by cue
        self._last: dict[str, deque[_Stretch]] = {}
        self._rows: dict[str, list[Message]] = {}
        for row in strong_messages():
            self._rows.setdefault(row.cue, []).append(row)
        # These count by themselves, also where a row has the same cue and does not match.
        self._rows |= {cue: [] for cue in (*facts.CUES, *listings.CUES)}

    def feed(self, text: str) -> None:
        self._pieces.append(text)
        self._waiting += len(text)
        if self._waiting > _MAX_WHOLE:
            self._search(final=False)

    def text(self) -> str:
        if not self._offset:
            return clean("".join(self._pieces))
        tail = self._search(final=True)
        kept = [excerpt for group in (*self._first.values(), *self._last.values()) for excerpt in group]
        stretches: list[str] = []
        end = 0
        for start, excerpt in sorted([_Stretch(0, self._head), *kept, tail]):
            if stretches and start <= end:
                stretches[-1] += excerpt[end - start :]
            else:
                stretches.append(excerpt)
            end = max(end, start + len(excerpt))
        # The marker keeps the stack of one excerpt from being read as that of the next.
        return "\nTraceback (most recent call last):\n".join(map(clean, stretches))

    def _search(self, *, final: bool) -> _Stretch:
        """Keep excerpts of the waiting text, and drop all of it but the end, which is returned."""
        text = "".join(self._pieces)
        self._head = self._head or text[:_BEFORE]
        end = len(text) if final else len(text) - _AFTER
        for cue in _possible_cues(text, self._rows):
            self._keep(text, cue, self._rows[cue], end)
        for cue in languages.cues_in(text):
            self._keep(text, cue, [], end)
        start = max(end - _BEFORE, 0)
        self._pieces, self._waiting = [text[start:]], len(text) - start
        self._offset, self._searched = self._offset + start, end - start
        return _Stretch(self._offset, text[start:])

    def _keep(self, text: str, cue: str, cue_rows: list[Message], end: int) -> None:
        for position in self._new_lines(text, cue, end):
            if cue_rows and not patterns.has_any(_around(text, position), cue_rows):
                continue
            start = max(position - _BEFORE, 0)
            excerpt = _Stretch(self._offset + start, text[start : position + _AFTER])
            first = self._first.setdefault(cue, [])
            if len(first) < _MAX_EXCERPTS:
                first.append(excerpt)
            else:
                self._last.setdefault(cue, deque(maxlen=_MAX_EXCERPTS)).append(excerpt)

    def _new_lines(self, text: str, cue: str, end: int) -> list[int]:
        """Return the positions of the cue, without lines that repeat an earlier one with other numbers."""
        positions = []
        position = text.find(cue, self._searched, end + len(cue))
        while position >= 0:
            line = text[max(position - 40, 0) : position + 160].encode(errors="replace")
            shape = hash((cue, line.translate(None, delete=_DIGITS)))
            if shape not in self._seen:
                self._seen.add(shape)
                positions.append(position)
            position = text.find(cue, position + 60, end + len(cue))
        if len(self._seen) > 200_000:
            self._seen.clear()
        if len(positions) > 2 * _MAX_LINES:
            return positions[:_MAX_LINES] + positions[-_MAX_LINES:]
        return positions


def _around(text: str, position: int) -> str:
    stretch = text[max(position - 300, 0) : position + 700]
    if "\x1b" in stretch:
        return without_colours(stretch)
    return stretch


def _possible_cues(text: str, cues: Iterable[str]) -> Iterator[str]:
    """Yield the cues whose words occur in the text.

    One pass to learn which words occur spares a pass for each of hundreds of cues.
    """
    words = set(_words(text))
    vocabulary = b" ".join(words)
    for cue in cues:
        needed = _words_of_cue(cue)
        # The outer words may be parts of longer ones, as after a colour code or in "cannot find -lcudart".
        if words.issuperset(needed[1:-1]) and needed[0] in vocabulary and needed[-1] in vocabulary:
            yield cue


@functools.cache
def _words_of_cue(cue: str) -> list[bytes]:
    return _words(cue) or [b""]  # a cue with no Latin letter may be in any text


def _words(text: str) -> list[bytes]:
    """Split a text into words without digits, so that counters and times do not each make a new word."""
    return text.encode("ascii", "replace").translate(_TO_WORDS, delete=_DIGITS).split()
