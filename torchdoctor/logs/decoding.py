"""Decode the bytes of a log, and tell a log from a binary file."""

from __future__ import annotations

import codecs
import itertools
import json
import re
from collections.abc import Iterator

_SAMPLE_BYTES = 4096
_BINARY = re.compile(rb"\x7fELF|\x89PNG|\xff\xd8\xff|%PDF|MZ\x90")
_CONTROL = re.compile(rb"[\x00-\x06\x0e-\x1a\x1c-\x1f]")
_UTF_16_WORDS = re.compile(rb"(?:[ -~]\0){8}")
_HOLE = re.compile(rb"\A\0{4,}")
_UTF_8_WORDS = re.compile(rb"[a-z] [a-z][ -~\r\n]{20}")  # in UTF-16, a zero byte follows each of these


def is_text(start: bytes) -> bool:
    sample = start.lstrip(b"\0")[:_SAMPLE_BYTES].rstrip(b"\0")
    if _BINARY.match(sample):
        return False
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or _UTF_16_WORDS.search(sample):
        return True
    return len(_CONTROL.findall(sample)) <= max(len(sample) // 20, 4)


def decode(start: bytes, chunks: Iterator[bytes]) -> Iterator[str]:
    """Yield the text of a log, without zero bytes.

    PowerShell's `>>` appends UTF-16 to a file of any encoding. Read as UTF-8 without its zeros, such a mix keeps all of
    its ASCII text. Zeros are also left where a log was truncated under a running program.
    """
    start = _HOLE.sub(b"", start)
    utf_8, detected = (codecs.getincrementaldecoder(name)("replace") for name in ("utf-8", json.detect_encoding(start)))
    for chunk in itertools.chain([start], chunks):
        text = (utf_8 if _UTF_8_WORDS.search(chunk) else detected).decode(chunk)
        yield text.replace("\0", "").replace("\ufeff", "")
