"""Undo the quoting that a text gets inside another: a string literal, a CSV cell, HTML, Markdown or mail."""

from __future__ import annotations

import html
import quopri
import re

_MAX_ROUNDS = 3  # a quoted text may be quoted again

# A Windows path has `\n` and `\t` too, so a line counts as a literal only if all its backslashes can be escapes.
_LITERAL_SIGN = re.compile(r"""\\(?:n[A-Z '"\\]|['"])""")
_SURROGATE_PAIR = r"\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})"  # as JSON writes an emoji
_ESCAPE = re.compile(
    rf"""(?:\\x[0-9a-f]{{2}}){{1,200}}|{_SURROGATE_PAIR}|\\u[0-9a-fA-F]{{4}}|\\U000[0-9a-f]{{5}}|\\[\\/'"bfnrt]"""
)
_CHARACTERS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_SURE_ESCAPE = re.compile(r"""\\n(?=  |[\w.]{0,60}(?:Error|Exception)\b)|\\['"]""")
_IN_QUOTES = re.compile(r"""b?(['"])(?P<body>.*)\1,?\s{0,4}""")
_SURROGATE = re.compile("[\ud800-\udfff]")

_ENTITY = re.compile(r"&(?:quot|apos|amp|lt|gt|#0?3[49]|#x2[27]);")
_HUGE_ENTITY = re.compile(r"&(?=#\d{20})")  # `html.unescape` raises for a number that `int` refuses
_MARKDOWN_SIGN = re.compile(r"\\(?:_\\_|<module|\[WinError|-packages)")
_MARKDOWN_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")
_DOUBLED_QUOTES = re.compile(r'(?:File|loading) ""[^"\s]')
_SOFT_BREAK = re.compile(r"(?m)^[^\n]{60,75}=\r?$")
_BARE_EQUALS = re.compile(r"=(?![0-9A-F]{2}|\r?\n)")


def unquote(text: str) -> str:
    for _ in range(_MAX_ROUNDS):
        before = text
        text = unquote_literals(_unquote_markup(text))
        if text == before:
            break
    return text


def unquote_literals(text: str) -> str:
    """Expand each traceback that is written as a `repr` or JSON string into its lines."""
    if not _LITERAL_SIGN.search(text):
        return text
    return "\n".join(map(_unquote_line, text.split("\n")))


def unescape(body: str) -> str:
    """Return what stands between the quotes of a JSON or Python string. An escape that is neither's stays."""
    if "\\" not in body:
        return body
    return without_surrogates(_ESCAPE.sub(_character, body))


def without_surrogates(text: str) -> str:
    """Replace each half of a UTF-16 pair, since no encoding can write one."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _unquote_line(line: str) -> str:
    if not _LITERAL_SIGN.search(line):
        return line
    if "\\" not in _ESCAPE.sub("", line):
        quoted = _IN_QUOTES.fullmatch(line)
        return unescape(quoted["body"] if quoted else line)
    if "\\n  File " in line:  # it was cut inside an escape, or joined to text that is not quoted
        return _SURE_ESCAPE.sub(_character, line)
    return line


def _character(escape: re.Match[str]) -> str:
    letter = escape[0][1]
    if letter == "x":  # the `repr` of a subprocess's output
        return bytes.fromhex(escape[0].replace("\\x", "")).decode(errors="replace")
    if letter == "u":
        return bytes.fromhex(escape[0].replace("\\u", "")).decode("utf-16-be", "surrogatepass")
    if letter == "U":
        return chr(int(escape[0][2:], 16))
    return _CHARACTERS.get(letter, letter)


def _unquote_markup(text: str) -> str:
    if _is_quoted_printable(text):
        text = quopri.decodestring(text.encode(errors="replace")).decode(errors="replace")
    if _ENTITY.search(text):
        text = html.unescape(_HUGE_ENTITY.sub("&amp;", text))
    if _is_escaped_markdown(text):
        text = _MARKDOWN_ESCAPE.sub(r"\1", text)
    if _DOUBLED_QUOTES.search(text):
        text = text.replace('""', '"')
    return text


def _is_escaped_markdown(text: str) -> bool:
    """Return whether the text has Markdown's escapes.

    `\\_` is also part of Windows paths, but those have backslashes before letters too.
    """
    if _MARKDOWN_SIGN.search(text):
        return True
    has_escapes = not {"_", "["}.isdisjoint(_MARKDOWN_ESCAPE.findall(text))
    return has_escapes and "\\" not in _MARKDOWN_ESCAPE.sub("", text)


def _is_quoted_printable(text: str) -> bool:
    if not _SOFT_BREAK.search(text):
        return False
    return "Encoding: quoted-printable" in text or not _BARE_EQUALS.search(text)
