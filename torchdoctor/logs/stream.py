"""Read a log of any size in bounded memory, keeping the stretches that could matter."""

from __future__ import annotations

import codecs
import os
import re
import stat
import string
from collections import deque
from collections.abc import Iterator
from typing import IO

from torchdoctor.logs import facts, listings, patterns
from torchdoctor.logs.clean import clean
from torchdoctor.logs.signatures import Reading, readings
from torchdoctor.model.errors import InputError

MAX_BYTES = 1 << 30

_CHUNK = 1 << 20
_WHOLE = 400_000  # a text up to this long is parsed whole
_BEFORE, _AFTER = 6000, 3000
_KEPT = 6  # excerpts for each cue, from each end of the log
_TRIED = 200  # lines for each cue in one chunk, from each end
_TO_WORDS = str.maketrans(dict.fromkeys(string.punctuation + "\x1b", " "))
_NO_DIGITS = str.maketrans("", "", string.digits)
_BOMS = ((codecs.BOM_UTF32_LE, "utf-32"), (codecs.BOM_UTF16_LE, "utf-16"), (codecs.BOM_UTF16_BE, "utf-16"))
_BINARY = re.compile(rb"\x7fELF|PK\x03\x04|\x1f\x8b|\x89PNG|\xff\xd8\xff|%PDF|MZ\x90|\xfd7zXZ|\x28\xb5\x2f\xfd")


def read_text(file: IO[bytes], name: str) -> str:
    """The clean text of a log, or of its excerpts when it is long."""
    excerpts = Excerpts()
    for chunk in decoded(file, name):
        excerpts.feed(chunk)
    return excerpts.text()


def decoded(file: IO[bytes], name: str, limit: int = MAX_BYTES) -> Iterator[str]:
    too_large = InputError(f"{name} is larger than {limit >> 20} MB; pass only the part with the error")
    if _known_size(file) > limit:
        raise too_large
    chunk = file.read(_CHUNK)
    decoder = codecs.getincrementaldecoder(_encoding(chunk[:4096], name))("replace")
    size = 0
    while chunk:
        size += len(chunk)
        if size > limit:
            raise too_large
        yield decoder.decode(chunk)
        chunk = file.read(_CHUNK)


def _known_size(file: IO[bytes]) -> int:
    """0 for a pipe or a stream in memory, whose size shows only as it is read."""
    try:
        status = os.fstat(file.fileno())
    except OSError:
        return 0
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


def _encoding(start: bytes, name: str) -> str:
    for mark, encoding in _BOMS:
        if start.startswith(mark):
            return encoding
    even, odd = start[0::2].count(0), start[1::2].count(0)
    every_other_byte_is_zero = max(even, odd) > len(start) * 0.35 and min(even, odd) < len(start) * 0.02
    if every_other_byte_is_zero:
        return "utf-16-le" if odd > even else "utf-16-be"
    controls = len(re.findall(rb"[\x00-\x06\x0e-\x1a\x1c-\x1f]", start))
    if _BINARY.match(start) or controls > max(len(start) // 20, 4):
        raise InputError(f"{name} is not text; for a library or a wheel, use `torchdoctor libs`")
    return "utf-8-sig"


class Excerpts:
    """Collects text piece by piece."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._waiting = 0
        self._offset = 0  # of the first piece, in the whole log
        self._searched = 0  # how much of the first piece is only there as context
        self._head = ""
        self._seen: set[int] = set()
        self._first: dict[str, list[tuple[int, str]]] = {}
        self._last: dict[str, deque[tuple[int, str]]] = {}
        self._readings: dict[str, list[Reading]] = {cue: [] for cue in (*facts.CUES, *listings.CUES)}
        for reading in readings():
            self._readings.setdefault(reading.signature.cue, []).append(reading)

    def feed(self, text: str) -> None:
        self._pieces.append(text)
        self._waiting += len(text)
        if self._waiting > _WHOLE:
            self._search(final=False)

    def text(self) -> str:
        if not self._offset:
            return clean("".join(self._pieces))
        tail = self._search(final=True)
        kept = [excerpt for group in (*self._first.values(), *self._last.values()) for excerpt in group]
        stretches: list[str] = []
        end = 0
        for start, excerpt in sorted([(0, self._head), *kept, tail]):
            if stretches and start <= end:
                stretches[-1] += excerpt[end - start :]
            else:
                stretches.append(excerpt)
            end = max(end, start + len(excerpt))
        # The marker keeps the stack of one excerpt from being read as that of the next.
        return "\nTraceback (most recent call last):\n".join(map(clean, stretches))

    def _search(self, *, final: bool) -> tuple[int, str]:
        text = "".join(self._pieces)
        self._head = self._head or text[:_BEFORE]
        end = len(text) if final else len(text) - _AFTER
        # One pass to learn which words occur spares a pass for each of a hundred cues.
        words = set(text.encode("ascii", "replace").decode().translate(_TO_WORDS).split())
        for cue, with_cue in self._readings.items():
            # The first word may be joined to a colour code or a prefix.
            if words.issuperset(cue.translate(_TO_WORDS).split()[1:]):
                self._keep(text, cue, with_cue, end)
        start = max(end - _BEFORE, 0)
        self._pieces, self._waiting = [text[start:]], len(text) - start
        self._offset, self._searched = self._offset + start, end - start
        return self._offset, text[start:]

    def _keep(self, text: str, cue: str, with_cue: list[Reading], end: int) -> None:
        for position in self._new_lines(text, cue, end):
            if with_cue and not patterns.find(text[max(position - 300, 0) : position + 700], with_cue):
                continue
            start = max(position - _BEFORE, 0)
            first = self._first.setdefault(cue, [])
            kept = first if len(first) < _KEPT else self._last.setdefault(cue, deque(maxlen=_KEPT))
            kept.append((self._offset + start, text[start : position + _AFTER]))

    def _new_lines(self, text: str, cue: str, end: int) -> list[int]:
        """Where the cue stands in words that we have not met, numbers apart."""
        positions = []
        position = text.find(cue, self._searched, end + len(cue))
        while position >= 0:
            shape = hash(text[max(position - 40, 0) : position + 160].translate(_NO_DIGITS))
            if shape not in self._seen:
                self._seen.add(shape)
                positions.append(position)
            position = text.find(cue, position + 60, end + len(cue))
        if len(self._seen) > 200_000:
            self._seen.clear()
        return positions if len(positions) <= 2 * _TRIED else positions[:_TRIED] + positions[-_TRIED:]
