"""The rows of messages.ini, whose header explains the fields."""

from __future__ import annotations

import configparser
import functools
from dataclasses import dataclass

from torchdoctor.knowledge import read


@dataclass(frozen=True)
class Message:
    name: str
    cue: str
    pattern: str = ""
    kind: str = ""
    subject: str = ""
    package: str = ""
    code: str = ""
    others: str = ""
    severity: str = "error"
    confidence: str = "likely"
    vague: str = "no"
    summary: str = ""
    culprit: str = ""
    change: str = ""
    fix: str = ""
    trap: str = ""

    @property
    def codes(self) -> list[str]:
        return f"{self.code} {self.others}".split()


@functools.cache
def messages() -> dict[str, Message]:
    parser = configparser.ConfigParser(interpolation=None, delimiters="=")
    parser.read_string(read("messages.ini"))
    rows = {name: {key: " ".join(text.split("\n")) for key, text in parser[name].items()} for name in parser.sections()}
    for row in rows.values():
        if "like" in row:
            row.update({key: text for key, text in rows[row.pop("like")].items() if key not in (*row, "pattern")})
    return {name: Message(name, **row) for name, row in rows.items()}


def is_about_devices(code: str) -> bool:
    return code.startswith(("driver-", "gpu-", "device-"))
