"""A signature turns the words of an error into a Failure. It holds no prose and no fix."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Signature:
    """One wording of an error.

    `pattern` is a regular expression around the cue, by default the cue itself. A space in it stands for any white
    space, LIB for a library's name or path, SYMBOL for a symbol and MODULE for a dotted name. Each named group fills
    the Failure's field of that name, or else becomes one of a `Reported` failure's values.
    """

    cue: str  # literal words of the error; a long log is searched for these alone
    example: str  # a real line, which a test runs
    pattern: str = ""
    implies: Mapping[str, str | bool] = field(default_factory=dict, hash=False)  # fields that the words do not spell
