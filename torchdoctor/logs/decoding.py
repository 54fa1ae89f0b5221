"""Decode the bytes of a log.

`codecs` reads a file that has one encoding. No library reads what PowerShell's `>>` makes, which is UTF-16 appended to
a file of any encoding. Dropping the zero bytes would restore only ASCII: a Chinese "procedure not found" would then
read as a missing library, and a Russian log as binary data.
"""

from __future__ import annotations

import codecs
import itertools
import re
from collections.abc import Iterator

_SAMPLE_BYTES = 4096
_BINARY = re.compile(rb"\x7fELF|\x89PNG|\xff\xd8\xff|%PDF|MZ\x90")
_CONTROL = re.compile(rb"[\x00-\x06\x0e-\x1a\x1c-\x1f]")
# How the files start that have one encoding throughout.
_STARTS = {
    "utf-32": re.compile(codecs.BOM_UTF32_LE),
    "utf-16": re.compile(codecs.BOM_UTF16_BE),
    "utf-16-be": re.compile(rb"(?:\0[^\0]){8}"),
}
_WIDE_WORDS = re.compile(rb"(?:[ -~]\0){8}")
_HOLE = re.compile(rb"\0{4,}")  # left where a log was truncated under a running program
# UTF-16 has a zero byte in every ASCII character. Its other scripts have none, but they do not look like words.
_WITHOUT_ZERO = re.compile(rb"[^\0]{8,}")
_NARROW_WORDS = re.compile(rb"[ -~]{3}[ \r\n][ -~]{3}|[ -~]{6}\r?\n")


class NotText(Exception):
    pass


def decode(chunks: Iterator[bytes]) -> Iterator[str]:
    """Yield the text of the chunks. For binary data, raise NotText before yielding anything."""
    start = next((chunk for chunk in chunks if chunk.strip(b"\0")), b"")
    chunks = itertools.chain([start], chunks)
    for encoding, mark in _STARTS.items():
        if mark.match(start):
            return codecs.iterdecode(chunks, encoding, "replace")
    if not _is_text(start.lstrip(b"\0")[:_SAMPLE_BYTES].rstrip(b"\0")):
        raise NotText
    return _decode_mixed(chunks)


def _is_text(sample: bytes) -> bool:
    if _BINARY.match(sample):
        return False
    if sample.startswith(codecs.BOM_UTF16_LE) or _WIDE_WORDS.search(sample):
        return True
    return len(_CONTROL.findall(sample)) <= max(len(sample) // 20, 4)


def _decode_mixed(chunks: Iterator[bytes]) -> Iterator[str]:
    narrow = codecs.getincrementaldecoder("utf-8")("replace")
    for chunk in chunks:
        if b"\0" in chunk:
            # An even number of bytes goes, so that UTF-16 around a hole stays in step.
            text = "".join(_stretches(_HOLE.sub(lambda hole: bytes(len(hole[0]) % 2), chunk), narrow))
        else:
            text = narrow.decode(chunk)
        yield text.replace("\ufeff", "")


def _stretches(data: bytes, narrow: codecs.IncrementalDecoder) -> Iterator[str]:
    position = 0
    for run in _WITHOUT_ZERO.finditer(data):
        if _NARROW_WORDS.search(run[0]):
            # The byte before a zero is half of a wide character.
            end = run.end() if run.end() == len(data) else run.end() - 1
            yield _decode_wide(data[position : run.start()])
            yield narrow.decode(data[run.start() : end].removesuffix(codecs.BOM_UTF16_LE))
            position = end
    yield _decode_wide(data[position:])


def _decode_wide(data: bytes) -> str:
    """Decode UTF-16. A chunk can start or end in the middle of a character."""
    if data[0::2].count(0) > data[1::2].count(0):
        data = data[1:]
    return (data + bytes(len(data) % 2)).decode("utf-16-le", "replace")
