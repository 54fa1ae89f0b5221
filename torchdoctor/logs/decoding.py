"""Decode the bytes of a log, and tell a log from a binary file."""

from __future__ import annotations

import codecs
import json
import re

_SAMPLE_BYTES = 4096
_BINARY = re.compile(rb"\x7fELF|\x89PNG|\xff\xd8\xff|%PDF|MZ\x90")
_CONTROL = re.compile(rb"[\x00-\x06\x0e-\x1a\x1c-\x1f]")
_UTF_16_WORDS = re.compile(rb"(?:[ -~]\0){8}")
_AROUND_UTF_16_LINE = re.compile(rb"\n(?:\0|\Z|(?=\xff\xfe|[ -~]\0))")


def is_text(start: bytes) -> bool:
    sample = start.lstrip(b"\0")[:_SAMPLE_BYTES].rstrip(b"\0")
    if _BINARY.match(sample):
        return False
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or _UTF_16_WORDS.search(sample):
        return True
    return len(_CONTROL.findall(sample)) <= max(len(sample) // 20, 4)


def decode(lines: bytes) -> str:
    """Decode each line of UTF-16 by itself, since PowerShell's `>>` appends it to a file of any encoding.

    Zero bytes are dropped. They are also left where a log was truncated under a running program.
    """
    pieces = (piece.lstrip(b"\0") for piece in _AROUND_UTF_16_LINE.split(lines))
    text = "\n".join(piece.decode(json.detect_encoding(piece), "replace") for piece in pieces)
    return text.replace("\0", "").replace("\ufeff", "")
