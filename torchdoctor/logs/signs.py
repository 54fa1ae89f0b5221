"""Signs that something went wrong, in a text where no exception can be made out."""

from __future__ import annotations

import re

from torchdoctor.logs.clean import shorten

# Words that mark such a line in a long log.
CUES = ("error:", "Error:", "ERROR", "Killed", "core dumped", "terminate called", "undefined reference")

# Most telling first.
_SIGNS = tuple(
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        # a compiler or a linker
        r"(?i)\berror(?: [A-Z]{1,3}\d{4})? ?: |undefined reference to|cannot find -l|build stopped",
        # a fatal signal
        r"Segmentation fault|Bus error|Illegal instruction|Floating point exception|core dumped|terminate called"
        r"|\b(?:Killed|Aborted|Abort trap|Terminated|OOMKilled|SIG[A-Z]{3,4})\b|(?i:\b0xC0000[0-9A-F]{3}\b)"
        r"|(?i:\bsignal:? \d|exit ?(?:code|status) ?:? ?-?[1-9]|exited with (?:code|status) -?[1-9])",
        # an exception of any class, or what is left of its stack
        r"^(?:[a-z_]\w{0,40}\.){1,8}[A-Z]\w{1,60}(?::|$)|^[A-Z][a-z]{1,30}(?:[A-Z][a-z]{1,30}){1,8}(?<!Warning)(?::|$)"
        r'|File "[^"\n]{1,500}", line \d',
        r"\b(?:ERROR|FATAL|CRITICAL|FAILED)\b",
        r"(?i)\b(?:cannot|can't|could not(?! collect)|couldn't|unable to|fail(?:s|ed|ure)|unavailable|incompatible)\b"
        r"|(?<![\w./-])(?:error|exception|invalid)(?![\w./=-]| rate| ?[:=]? ?\d)"
        r"|(?<!=> )\bnot (?:found|supported|installed)\b",
    )
)


def first_sign(text: str) -> str:
    """The line that shows it, if any does. `text` is clean."""
    for sign in _SIGNS:
        if match := sign.search(text):
            start = max(text.rfind("\n", 0, match.start()) + 1, match.start() - 200)
            return shorten(text[start : start + 1000].partition("\n")[0], 300)
    return ""
