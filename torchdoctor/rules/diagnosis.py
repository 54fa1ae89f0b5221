"""What a cause returns, and the phrases that causes share."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from torchdoctor.model import paths
from torchdoctor.model.changes import Change
from torchdoctor.model.failure import LOADER_KINDS, Failure
from torchdoctor.model.report import Confidence, Culprit, Severity

K = TypeVar("K")
T = TypeVar("T")

Fix = Sequence[Change]


@dataclass(frozen=True)
class Diagnosis:
    summary: str
    explains: Sequence[Failure] = ()
    about: str = ""  # the package whose other, vaguer failures this also accounts for
    culprits: Sequence[Culprit] = ()
    evidence: Sequence[str] = ()  # empty lines are dropped
    fixes: Sequence[Fix] = ()  # alternatives, best first
    notes: Sequence[str] = ()
    details: Sequence[str] = ()
    severity: Severity = "error"
    confidence: Confidence = "confirmed"
    others: Sequence[str] = ()  # codes that the same text could also mean
    code: str = ""  # filled in from the cause's name


def package(name: str) -> Culprit:
    return Culprit("package", name)


def file(path: str) -> Culprit:
    return Culprit("file", path)


def variable(name: str) -> Culprit:
    return Culprit("variable", name)


def system(name: str) -> Culprit:
    return Culprit("system", name)


def quoted(failures: Iterable[Failure]) -> str:
    """The first real error in its own words, so that it can be searched for."""
    for failure in failures:
        if failure.observed and failure.words:
            words = re.sub(r"(?:[A-Za-z]:\\|/)[^:'\"`]{0,400}?[\\/](?:site|dist)-packages[\\/]", "", failure.words)
            return f"{'the loader says' if failure.kind in LOADER_KINDS else 'the error'}: {words}"
    return ""


def needer(failure: Failure) -> str:
    return paths.basename(failure.needer) or failure.package or "the program"


def listed(names: Iterable[str], most: int = 3) -> str:
    distinct = list(dict.fromkeys(filter(None, names)))
    if len(distinct) > most:
        distinct[most:] = [f"{len(distinct) - most} more"]
    return " and ".join(filter(None, [", ".join(distinct[:-1]), *distinct[-1:]]))


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
