"""Read a text file as editors and shells save it."""

from __future__ import annotations

import io
import json
import os
import re
import tokenize


class UnreadableFile(Exception):
    """A file cannot be read as text. The message says why, in words that can follow the file's name."""


def read_text(path: str, limit: int) -> str:
    """Return the text, with every line ending as a newline. `limit` is in bytes."""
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
    """Decode by the byte-order mark, the place of the zero bytes, or a `coding:` comment, as pip and Python do.

    That comment matters: in Shift-JIS a character can end in a backslash, which would hide the pin on the next line.
    """
    try:
        encoding = json.detect_encoding(data)
        return data.decode(tokenize.detect_encoding(io.BytesIO(data).readline)[0] if encoding == "utf-8" else encoding)
    except (LookupError, SyntaxError, ValueError):
        # Most often a comment in a Windows code page. The names that matter are ASCII.
        return data.removeprefix(b"\xef\xbb\xbf").decode("latin-1")
