"""Findings that rest on a row of knowledge/messages.ini alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

from torchdoctor.knowledge.messages import Message, messages
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, ChooseTorch, MatchTorch, Reinstall, Satisfy
from torchdoctor.model.failure import Failure
from torchdoctor.model.packages import Need
from torchdoctor.model.report import Confidence, Culprit, CulpritKind, Severity
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import diagnosis as say
from torchdoctor.rules.diagnosis import Diagnosis, Fix
from torchdoctor.rules.queries import suggesting


def reported(snapshot: Snapshot, code: str) -> Iterator[Diagnosis]:
    """One finding for all the messages with this code, or for each package where the fix is the package's."""
    failures = suggesting(snapshot, code)
    for group in say.grouped(failures, _party).values():
        yield _diagnosis(messages()[group[0].kind], group)


def _party(failure: Failure) -> tuple[str, str]:
    message = messages()[failure.kind]
    return message.severity, failure.package * (message.change == "match")


def about_message(snapshot: Snapshot, name: str, code: str, evidence: str) -> Diagnosis | None:
    """A row's finding for something that we measured, if the row has this code."""
    message = messages()[name]
    if message.code != code:
        return None
    failures = suggesting(snapshot, code)
    return replace(_diagnosis(message, failures), evidence=[evidence, say.quoted(failures)], confidence="confirmed")


def _diagnosis(message: Message, failures: list[Failure]) -> Diagnosis:
    first = failures[0] if failures else Failure(message.name)
    name = first.package or "torch"
    values = defaultdict(
        lambda: "unknown", first.details, package=name, subject=paths.short(first.subject) or "a library"
    )
    kind, _, culprit = message.culprit.format_map(values).partition(" ")
    return Diagnosis(
        message.summary.format_map(values),
        explains=failures,
        about=first.package,
        culprits=[Culprit(cast(CulpritKind, kind), culprit)] * bool(culprit),
        evidence=[say.quoted(failures)],
        fixes=[_fix(message.change.format_map(values), message.fix.format_map(values), name)],
        notes=[message.trap.format_map(values)],
        severity=cast(Severity, message.severity),
        confidence=cast(Confidence, message.confidence),
        others=message.others.split(),
    )


def _fix(change: str, advice: str, package: str) -> Fix:
    verb, _, argument = change.partition(" ")
    fixes: dict[str, Fix] = {
        "torch": [ChooseTorch(argument)],
        "match": [MatchTorch(package)],
        "reinstall": [Reinstall(package, refit=True)],
        "need": [Satisfy(Need.parse(argument))],
    }
    return fixes.get(verb, [Advice(advice)])
