"""Read a text file as editors and shells save it."""

from __future__ import annotations

import json
import os
import re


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
            data = file.read()
    except OSError as error:
        raise UnreadableFile(str(error.strerror).lower()) from None
    text = data.decode(json.detect_encoding(data), "replace")  # what matters in another encoding is ASCII
    if "\0" in text:
        raise UnreadableFile("it is not text in one encoding")
    # Joining files leaves a byte-order mark at the start of a later line. DOS tools end a file with Ctrl-Z.
    return re.sub(r"\r{1,2}\n|\r", "\n", text).replace("\ufeff", "").rstrip("\x1a")
