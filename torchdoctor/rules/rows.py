"""Make rules of the rows in knowledge/messages that have a cause."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from torchdoctor.knowledge.messages import is_weak, messages
from torchdoctor.model import changes
from torchdoctor.model.failure import Failure
from torchdoctor.model.packages import Requirement
from torchdoctor.model.report import Culprit
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules.cause import CAUSES, Fallback, Rule, fill
from torchdoctor.rules.queries import errors, is_installed


def _has_requirement(snapshot: Snapshot, requirement: str) -> bool:
    wanted = Requirement.parse(requirement)
    return is_installed(snapshot, wanted.name, wanted.specifier)


# What a row's `when` and `unless` can ask of the machine. A message that needs more gets a function in `causes/`.
CONDITIONS: dict[str, Callable[[Snapshot, Any], bool]] = {
    "backend": lambda snapshot, backend: snapshot.torch_build.backend == backend,
    "container": lambda snapshot, expected: bool(snapshot.host.container) == expected,
    "examined": lambda snapshot, expected: snapshot.collected.files == expected,
    "installed": _has_requirement,
    "kernel_module": lambda snapshot, name: name in snapshot.hardware.kernel_modules,
}


def rules_for(snapshot: Snapshot) -> list[Rule]:
    """Return the rules for the messages that the snapshot has. With no message, no row is read."""
    message_ids = {error.message_id for error in errors(snapshot) if error.message_id}
    rows = [row for row in messages() if row.id in message_ids] if message_ids else []
    return [rule_of(row.id, **diagnosis) for row in rows for diagnosis in row.diagnoses]


def rule_of(
    message_id: str,
    *,
    cause: str,
    fix: str | Mapping[str, Any],
    culprit: Mapping[Any, str] | None = None,
    when: Mapping[str, Any] | None = None,
    unless: Mapping[str, Any] | None = None,
    **others: Any,
) -> Rule:
    """Build a rule from a row's keys. `others` go to the Fallback as they are."""
    fallback = Fallback(
        message_id,
        fix=fix if isinstance(fix, str) else functools.partial(_change, fix),
        culprit=Culprit(*next(iter(culprit.items()))) if culprit else None,
        when=lambda snapshot: _holds(snapshot, when or {}) and not (unless and _holds(snapshot, unless)),
        **others,
    )
    return Rule(
        CAUSES[cause],
        fallback,
        is_fallback=True,
        per_package=fallback.per_package,
        needs="text" if is_weak(message_id) else "",
    )


def _holds(snapshot: Snapshot, conditions: Mapping[str, Any]) -> bool:
    return all(CONDITIONS[name](snapshot, value) for name, value in conditions.items())


def _change(fix: Mapping[str, Any], failure: Failure) -> changes.Change:
    values: dict[str, Any] = {
        name: fill(value, failure, unknown="") if isinstance(value, str) else value for name, value in fix.items()
    }
    if "requirement" in values:
        values["requirement"] = Requirement.parse(values["requirement"])
    change: changes.Change = getattr(changes, values.pop("change"))(**values)
    return change
