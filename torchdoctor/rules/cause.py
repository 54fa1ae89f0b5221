"""Causes, the rules that find them, and the registry of both."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Callable, Literal

from torchdoctor.model import paths, steps
from torchdoctor.model.changes import Advice, Change
from torchdoctor.model.failure import Failure
from torchdoctor.model.grouping import grouped
from torchdoctor.model.report import Confidence, Culprit, Severity
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import with_message

RuleFunction = Callable[[Snapshot], Iterable[Diagnosis]]

CAUSES: dict[str, Cause] = {}
RULES: list[Rule] = []


class Tier(enum.IntEnum):
    """How deep a cause lies. Of two that explain one failure and are equally sure, the earlier tier wins."""

    PLATFORM = enum.auto()  # nothing of the package can run here
    HIDDEN_MODULE = enum.auto()  # the installed files are not the ones being read
    MIXED_BUILDS = enum.auto()  # parts that were never meant to meet
    DAMAGE = enum.auto()
    OLD_SYSTEM = enum.auto()
    ABI = enum.auto()  # the right kind of build, for another version
    WRONG_COPY = enum.auto()  # a good library is installed, and another one is loaded
    VERSIONS = enum.auto()
    ABSENT = enum.auto()
    HOST = enum.auto()  # its limits, policies and tools
    DRIVER_MISMATCH = enum.auto()
    GPU_CODE = enum.auto()
    DRIVER = enum.auto()
    GPU_ACCESS = enum.auto()
    NO_GPU = enum.auto()
    UNKNOWN = enum.auto()  # only for what nothing else explains, however unsure


@dataclass(frozen=True)
class Rule:
    cause: Cause
    function: RuleFunction
    is_fallback: bool = False  # it rests on a message, and gives way to a rule that knows more
    per_package: bool = False  # a fallback that gives way only to a finding about the same package
    needs: Literal["files", "text", ""] = ""  # it runs only where the files were read, or only where they were not

    def applies_to(self, snapshot: Snapshot) -> bool:
        return self.needs != ("text" if snapshot.collected.files else "files")


@dataclass(frozen=True)
class Cause:
    code: str  # part of the public interface
    tier: Tier
    text: str  # for `torchdoctor codes`; its first paragraph stands alone
    about_devices: bool = False  # --require-gpu makes it an error, and `libs` leaves it out

    def __post_init__(self) -> None:
        if CAUSES.setdefault(self.code, self) is not self:
            raise ValueError(f"there are two causes with the code {self.code}")

    @property
    def description(self) -> str:
        return inspect.cleandoc(self.text)

    def rule(self, function: RuleFunction) -> RuleFunction:
        """Register a function as a rule for this cause. Use it as a decorator."""
        RULES.append(Rule(self, function))
        return function

    def file_rule(self, function: RuleFunction) -> RuleFunction:
        """Register a rule that runs only where the installed files were read."""
        RULES.append(Rule(self, function, needs="files"))
        return function

    def text_rule(self, function: RuleFunction) -> RuleFunction:
        """Register a rule that runs only on pasted text, where there are no files to read."""
        RULES.append(Rule(self, function, needs="text"))
        return function

    def fallback(self, function: Fallback) -> None:
        RULES.append(Rule(self, function, is_fallback=True, per_package=function.per_package))


@dataclass(frozen=True)
class Fallback:
    """The likeliest reading of a message, unless the Snapshot speaks against it.

    Most are made from a row. The texts may hold {package} and the named groups of the row's pattern.
    """

    message_id: str
    summary: str
    fix: str | Change | Callable[[Failure], Change]  # a string is advice
    culprit: Culprit | None = None
    note: str = ""  # the tempting fix that does not work
    alternative_codes: Sequence[str] = ()  # codes that the message could also mean
    when: Callable[[Snapshot], bool] = lambda snapshot: True
    per_package: bool = False  # one finding for each package that reports it
    severity: Severity = "error"
    confidence: Confidence = "likely"

    def __call__(self, snapshot: Snapshot) -> Iterator[Diagnosis]:
        failures = with_message(snapshot, self.message_id)
        if failures and self.when(snapshot):
            by_package = grouped(failures, lambda failure: failure.package)
            groups = list(by_package.values()) if self.per_package else [failures]
            yield from map(self._diagnosis, groups)

    def _diagnosis(self, failures: list[Failure]) -> Diagnosis:
        first = failures[0]
        driver_answers = [failure for failure in failures if failure.step == steps.DRIVER]
        culprits = [replace(self.culprit, name=fill(self.culprit.name, first, unknown=""))] if self.culprit else []
        return Diagnosis(
            fill(self.summary, first),
            explains=failures,
            about=first.package,
            culprits=culprits,
            evidence=[quote(*driver_answers), quote(first)],
            fixes=[[self._change(first)]],
            notes=[fill(self.note, first)],
            severity=self.severity,
            confidence="confirmed" if driver_answers else self.confidence,
            alternative_codes=self.alternative_codes,
        )

    def _change(self, failure: Failure) -> Change:
        if isinstance(self.fix, str):
            return Advice(fill(self.fix, failure))
        return self.fix(failure) if callable(self.fix) else self.fix


class _Values(dict[str, str]):
    """For a template. A value that the message did not give is put in general words."""

    def __init__(self, values: dict[str, str], unknown: str | None) -> None:
        super().__init__({name: paths.short(value) for name, value in values.items() if value})
        self._unknown = unknown

    def __missing__(self, name: str) -> str:
        return f"a {name}" if self._unknown is None else self._unknown


def fill(template: str, failure: Failure, unknown: str | None = None) -> str:
    return template.format_map(_Values({**failure.values, "package": failure.package}, unknown))
