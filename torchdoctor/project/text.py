"""Read a text file as editors and shells save it."""

from __future__ import annotations

import codecs
import os
import re

# UTF-32 comes first, since its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_DECLARATION = re.compile(rb"(?:[^\n]*\n)??[ \t]*#[^\n]*?coding[:=][ \t]*([-\w.]+)")


class UnreadableFile(Exception):
    """The message says why, in words that can follow the file's name."""


def read_text(path: str, limit: int) -> str:
    """The text, with every line ending as a newline. `limit` is in bytes."""
    if not os.path.exists(path):
        raise UnreadableFile("there is no such file")
    if not os.path.isfile(path):
        raise UnreadableFile("it is not a regular file")
    try:
        if os.path.getsize(path) > limit:
            raise UnreadableFile(f"it is larger than {limit >> 20} MB")
        with open(path, "rb") as file:
            text = _decode(file.read())
    except OSError as error:
        raise UnreadableFile(str(error.strerror).lower()) from None
    if "\0" in text:
        raise UnreadableFile("it is not text in one encoding")
    # Joining files leaves a byte-order mark at the start of a later line. DOS tools end a file with Ctrl-Z.
    return re.sub(r"\r{1,2}\n|\r", "\n", text).replace("\ufeff", "").rstrip("\x1a")


def _decode(data: bytes) -> str:
    try:
        return data.decode(_encoding(data))
    except (LookupError, ValueError):
        # Most often a comment in a Windows code page. The names that matter are ASCII.
        return data.decode("latin-1").removeprefix(codecs.BOM_UTF8.decode("latin-1"))


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if data[1:4:2] == b"\0\0":
        return "utf-16-le"
    if data[0:3:2] == b"\0\0":
        return "utf-16-be"
    declaration = _DECLARATION.match(data)
    return declaration[1].decode() if declaration else "utf-8"
