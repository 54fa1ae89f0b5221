"""Take the messages out of JSON and CSV, as notebooks, containers and log services keep them.

Each layer takes and gives pieces of text, and passes on what is not in its form. JSON is scanned, since a log can be
cut at any place, mix records with plain lines, or be one document that is too large to hold. A block that has only
whole JSON lines goes to the `json` module, which finds the same strings faster.
"""

from __future__ import annotations

import csv
import functools
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from torchdoctor.logs.clean import without_prefix
from torchdoctor.logs.escapes import unescape, unquote_literals, without_surrogates
from torchdoctor.model.errors import InputError

_BLOCK = 1 << 17  # characters
_MAX_HELD = 1 << 16  # of a JSON string that goes on in the next block
_MAX_KEY = 100
_MAX_CELL = 1 << 24
_MAX_TITLE_LINES = 5

_MESSAGE_NAME = re.compile(
    r"(?:(?<![A-Za-z])|(?=[A-Z]))"
    r"(?i:message|msg|text|text/plain|payload|log|line|content|data|output|raw|traceback|exception)$"
)
# A notebook's code and pictures, and the parts of an error that its traceback repeats.
_IGNORED_NAME = re.compile(r"(?:source|ename|evalue|text/html|(?:image|application)/.*)$")
_WORDS = re.compile(r"\s[^\W\d]|[^\W\d]:?\s|(?:Error|Exception)$")
_UNFINISHED_LINE = 16_000  # Docker cuts a line into records of 16 KiB

_OBJECT = re.compile(r'\{\s{0,200}"')
_LIST_OF_STRINGS = re.compile(r'\s{0,200}\[\s{0,200}"')
_BETWEEN = r"[\s\d,:.+\[\]{}EINaefilnrstuy-]*"  # punctuation, numbers, true, false, null, NaN and Infinity
_KEY = r'"(?P<key>\w{1,40})": ?'  # taking it with its value halves the steps; other keys are strings of their own
_CLOSING_QUOTE = re.compile(r'"(?:[ \t\r]*:)?')  # with the colon, after a key
_STRING = re.compile(
    rf'{_BETWEEN}(?:{_KEY})?"(?P<body>[^"\\\n]*(?:\\.[^"\\\n]*)*)(?P<end>{_CLOSING_QUOTE.pattern}|\\?\Z)'
)
_NO_STRING = re.compile(_BETWEEN)
_CLOSING = re.compile(rf"(?:{_BETWEEN}[\]}}](?=[\r\n])\r?\n?)?")
_COLUMN_NAME = re.compile(r"(?:[@\w][\w.()/@:-]{0,80}(?: [\w.()/-]{1,30}){0,2})?")


def messages(pieces: Iterable[str], name: str) -> Iterator[str]:
    """Yield the text that was logged, in blocks."""
    blocks = _blocks(_from_csv(_blocks(pieces), name))
    for _ in range(2):  # a container's records can hold those of the program's own logger
        blocks = _blocks(_from_json(blocks))
    return map(unquote_literals, blocks)


def _blocks(pieces: Iterable[str]) -> Iterator[str]:
    """Yield the same text in pieces of a bounded size, which end with a line unless it is longer than that."""
    waiting: list[str] = []
    size = 0
    for piece in pieces:
        waiting.append(piece)
        size += len(piece)
        if size >= _BLOCK:
            text = "".join(waiting)
            end = text.rfind("\n") + 1 or size
            waiting, size = [text[end:]], size - end
            yield text[:end]
    yield "".join(waiting)


def _text_of(fields: Iterable[tuple[str, str]]) -> str:
    """Return the values of named fields as lines of the log.

    Times, levels and ids are left out, as they would part the lines of one error.
    """
    lines = []
    for name, value in fields:
        if (not name or _names_message(name) or _WORDS.search(value)) and not _is_ignored(name):
            is_whole = len(value) < _UNFINISHED_LINE or name != "log"
            lines.append(f"{value}\n" if is_whole and value[-1:] != "\n" else value)
    return "".join(lines)


@functools.lru_cache(maxsize=256)
def _is_ignored(name: str) -> bool:
    return _IGNORED_NAME.match(name) is not None


@functools.lru_cache(maxsize=256)
def _names_message(name: str) -> bool:
    return _MESSAGE_NAME.search(name) is not None


def _from_json(blocks: Iterator[str]) -> Iterator[str]:
    first = next(blocks)
    scanner = _JsonScanner(is_inside=_LIST_OF_STRINGS.match(first) is not None)
    for block in itertools.chain([first], blocks):
        yield from scanner.feed(block)
    yield scanner.rest()


class _JsonScanner:
    """JSON runs from an object that starts a line to the first thing that cannot be JSON."""

    def __init__(self, *, is_inside: bool) -> None:
        self._is_inside = is_inside
        self._key = ""  # the last one, which is also that of the strings in a list
        self._held = ""  # the end of a block, which the next one completes

    def feed(self, block: str) -> Iterator[str]:
        fields = self._parse_lines(block)
        if fields is None:
            yield from self._scan(block)
        else:
            after_last_string = _CLOSING_QUOTE.sub("", block[block.rfind('"') :])
            self._is_inside, self._held = True, after_last_string[-_MAX_HELD:]
            yield without_surrogates(_text_of(fields))

    def _parse_lines(self, block: str) -> list[tuple[str, str]] | None:
        """Return each string with its key, or None unless the block starts with an object and is all JSON lines."""
        if self._held.startswith('"') or not _OBJECT.match(block) or not block.endswith("\n"):
            return None
        fields: list[tuple[str, str]] = []
        try:
            # The line ends stay, so that a string which one of them cuts is an error.
            records = json.loads("[" + block[:-1].replace("\n", "\n,") + "]", object_pairs_hook=tuple)
            self._key = _add_strings(records, self._key, fields)
        except (ValueError, RecursionError):
            return None
        return fields

    def _scan(self, block: str) -> Iterator[str]:
        text, self._held = self._held + block, ""
        position = 0
        while position < len(text):
            if not self._is_inside:
                end, start = _next_object(text, position)
                yield text[position:end]
                position, self._is_inside = start, start < len(text)
            elif string := _STRING.match(text, position):
                yield self._take(string)
                position = string.end()
            elif _NO_STRING.fullmatch(text, position):
                self._held = text[max(position, len(text) - _MAX_HELD) :]
                return
            else:
                closing = _CLOSING.match(text, position)
                position, self._is_inside = closing.end() if closing else position, False
                if text.startswith("{", position):  # it opens no string, and must not be tried again
                    position += 1

    def rest(self) -> str:
        """Return the string in which the log ends."""
        body = self._held.partition('"')[2].removesuffix('"')
        return _text_of([(self._key, unescape(body))]) if body else ""

    def _take(self, string: re.Match[str]) -> str:
        key, body, end = string.groups()
        self._key = key or self._key
        if end.endswith(":"):
            self._key = unescape(body)[-_MAX_KEY:]
            return ""
        is_last = string.end() == len(string.string)
        if is_last and len(body) < _MAX_HELD:
            self._held = f'"{body}{end}'
            return ""
        if end == '"':
            return _text_of([(self._key, unescape(body))])
        self._held = f'"{end}'
        return "" if _is_ignored(self._key) else unescape(body)


def _add_strings(values: list[Any], key: str, fields: list[tuple[str, str]]) -> str:
    """Add each string to `fields` with the last key before it, and return the last key. Objects are tuples of pairs."""
    for value in values:
        if isinstance(value, tuple):
            for name, item in value:
                key = name[-_MAX_KEY:]
                if isinstance(item, str):
                    fields.append((key, item))
                elif isinstance(item, (tuple, list)):
                    key = _add_strings([item], key, fields)
        elif isinstance(value, list):
            key = _add_strings(value, key, fields)
        elif isinstance(value, str):
            fields.append((key, value))
    return key


def _next_object(text: str, position: int) -> tuple[int, int]:
    """Return where the next line that holds an object starts, and where the object does."""
    while brace := _OBJECT.search(text, position):
        line = text.rfind("\n", 0, brace.start()) + 1
        if line >= position and not without_prefix(text[line : brace.start()]).strip(" \t[,"):
            return line, brace.start()
        position = text.find("\n", brace.start()) + 1 or len(text)
    return len(text), len(text)


def _from_csv(blocks: Iterator[str], name: str) -> Iterator[str]:
    first = next(blocks)
    blocks = itertools.chain([first], blocks)
    delimiter, columns = _header(first)
    if not columns:
        yield from blocks
        return
    lines = (line for block in blocks for line in io.StringIO(block.replace("\0", " "), newline=""))
    old_limit = csv.field_size_limit(_MAX_CELL)
    try:
        for row in csv.reader(lines, delimiter=delimiter):
            if not _is_record(row, columns):
                yield delimiter.join(row) + "\n"
            elif row != columns:
                yield _text_of(zip(columns, row))
    except csv.Error:
        raise InputError(f"{name} has a CSV cell of over {_MAX_CELL >> 20} MB, or a quote that is not closed") from None
    finally:
        csv.field_size_limit(old_limit)


def _is_record(row: list[str], columns: list[str]) -> bool:
    """Return whether a line is a row of the table.

    A plain line after a table can have as many commas by chance, but it has spaces after them.
    """
    if len(row) != len(columns):
        return False
    return not any(cell.startswith(" ") and not _names_message(name) for name, cell in zip(columns, row))


def _header(text: str) -> tuple[str, list[str]]:
    """Return the delimiter and the names of the columns, if one of the first lines has a column for messages."""
    for line in text[:4096].splitlines()[:_MAX_TITLE_LINES]:
        for delimiter in ",;\t":
            names = [cell.strip('"') for cell in line.split(delimiter)]
            are_names = len(names) > 1 and all(map(_COLUMN_NAME.fullmatch, names))
            if are_names and any(map(_names_message, names)):
                return delimiter, names
    return "", []
