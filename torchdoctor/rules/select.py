"""The one place that picks among diagnoses, so that one fault is one finding and independent faults all stay."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from torchdoctor.knowledge import companions, devices, visibility
from torchdoctor.model import tries
from torchdoctor.model.changes import (
    AddEntry,
    Change,
    DropEntry,
    ImportFirst,
    Obstacle,
    ProvideLibrary,
    Reinstall,
    Satisfy,
    SetVariable,
)
from torchdoctor.model.failure import Crash, Failure, Reported
from torchdoctor.model.names import canonical
from torchdoctor.model.request import Policy
from torchdoctor.model.snapshot import Snapshot, Unchecked
from torchdoctor.rules import nvidia_driver, rows
from torchdoctor.rules.cause import CAUSES, RULES, Rule, Tier
from torchdoctor.rules.causes.builds import toolchain_unfit
from torchdoctor.rules.causes.gpu import gpu_unused
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.queries import BLAMED_PACKAGE, is_vague

_SEVERITIES = ("error", "warning", "note")
_CONFIDENCES = ("confirmed", "likely", "possible")


@dataclass(frozen=True)
class Selection:
    roots: list[Diagnosis]  # most important first
    unchecked: list[Unchecked]  # the rules that raised

    @property
    def alarms(self) -> list[Diagnosis]:
        return [root for root in self.roots if root.severity != "note"]

    @property
    def errors(self) -> list[Diagnosis]:
        return [root for root in self.roots if root.severity == "error"]


class _Candidate(NamedTuple):
    rule: Rule
    diagnosis: Diagnosis


def select(snapshot: Snapshot, policy: Policy | None = None) -> Selection:
    policy = policy or Policy()
    snapshot = _with_relevant_failures(snapshot)
    candidates, unchecked = _run_rules(snapshot, [*RULES, *rows.rules_for(snapshot)])
    roots = [_softened(snapshot, root) for root in _pick(snapshot, sorted(candidates, key=_rank))]
    if policy.require_gpu:
        roots = list(_requiring_gpu(snapshot, roots))
    roots = sorted((root for root in roots if root.code not in policy.ignore), key=_importance)
    if any(root.severity == "error" for root in roots):  # remarks on what works only distract from what does not
        roots = [root for root in roots if root.severity != "note" or root.explains]
    return Selection(roots, unchecked)


def with_obstacles(selection: Selection, obstacles: list[Obstacle], policy: Policy) -> Selection:
    """Insert what stands in the way of the plan, straight after the errors."""
    if not obstacles or toolchain_unfit.TOOLCHAIN_UNFIT.code in policy.ignore:
        return selection
    roots = list(selection.roots)
    roots.insert(len(selection.errors), toolchain_unfit.cannot_build(obstacles))
    return replace(selection, roots=roots)


def _with_relevant_failures(snapshot: Snapshot) -> Snapshot:
    """Add the driver's own answers, and drop the probe's warnings about the GPU, which say less."""
    warnings = [failure for failure in _device_warnings(snapshot) if failure.source == "probe"]
    kept = [_attributed(snapshot, failure) for failure in snapshot.failures if failure not in warnings]
    return replace(snapshot, failures=(*kept, *nvidia_driver.as_failures(snapshot)))


def _attributed(snapshot: Snapshot, failure: Failure) -> Failure:
    if isinstance(failure, Reported) and failure.message_id in BLAMED_PACKAGE:
        return replace(failure, package=BLAMED_PACKAGE[failure.message_id](snapshot, failure))
    return failure


def _device_warnings(snapshot: Snapshot) -> list[Failure]:
    """Return the messages about a device after which the import went on."""
    swallowed = tuple(failure for failure in snapshot.failures if failure.swallowed)
    if not swallowed:
        return []
    rules = [rule for rule in (*RULES, *rows.rules_for(snapshot)) if rule.is_fallback and rule.cause.about_devices]
    candidates, _ = _run_rules(replace(snapshot, failures=swallowed), rules)  # one that raises is reported later
    return [failure for candidate in candidates for failure in candidate.diagnosis.explains]


def _run_rules(snapshot: Snapshot, rules: list[Rule]) -> tuple[list[_Candidate], list[Unchecked]]:
    candidates, unchecked = [], []
    for rule in rules:
        if not rule.applies_to(snapshot):
            continue
        try:
            candidates += [_Candidate(rule, replace(found, code=rule.cause.code)) for found in rule.function(snapshot)]
        except Exception as error:
            unchecked.append(Unchecked(rule.cause.code, f"{type(error).__name__}: {error}", failed=True))
    return candidates, unchecked


def _rank(candidate: _Candidate) -> tuple[int, ...]:
    """Return the sort key: a known cause, then the surer, then a rule before a fallback, then the deeper tier."""
    cause = candidate.rule.cause
    confidence = _CONFIDENCES.index(candidate.diagnosis.confidence)
    registered = list(CAUSES).index(cause.code)
    return cause.tier == Tier.UNKNOWN, confidence, candidate.rule.is_fallback, cause.tier, registered


def _pick(snapshot: Snapshot, candidates: list[_Candidate]) -> list[Diagnosis]:
    """Keep each candidate that explains something that no earlier one does. They come best first."""
    fallbacks = [candidate for candidate in candidates if candidate.rule.is_fallback]
    roots: list[Diagnosis] = []
    explained: set[Failure] = set()
    for _, diagnosis in candidates:
        if _adds_nothing(snapshot, diagnosis, roots, explained):
            continue
        others = [failure for failure in snapshot.failures if failure not in diagnosis.explains]
        consequences = [failure for failure in others if _follows_from(failure, diagnosis, fallbacks)]
        roots.append(replace(diagnosis, explains=[*diagnosis.explains, *consequences]))
        explained.update(roots[-1].explains)
    return roots


def _adds_nothing(snapshot: Snapshot, diagnosis: Diagnosis, roots: list[Diagnosis], explained: set[Failure]) -> bool:
    if not diagnosis.explains:
        return any(_makes_moot(root, diagnosis) for root in roots)
    if snapshot.unknown_error and snapshot.unknown_error in diagnosis.explains:
        is_accounted_for = any(_accounts_for_unknown(root, snapshot.unknown_error) for root in roots)
        return is_accounted_for or explained.issuperset(diagnosis.explains)
    return explained.issuperset(diagnosis.explains)


def _makes_moot(root: Diagnosis, flaw: Diagnosis) -> bool:
    """Return whether a flaw that only the files show goes away with the root's fix."""
    is_same_package = bool(flaw.about) and canonical(root.about) == canonical(flaw.about)
    is_replaced = is_same_package and root.severity == "error" and not _keeps_its_release(root)
    return is_replaced or any(fix in flaw.fixes for fix in root.fixes)


def _keeps_its_release(root: Diagnosis) -> bool:
    """Return whether its fix leaves the package that it is about as it was built."""

    def is_elsewhere(change: Change) -> bool:
        if isinstance(change, Satisfy):
            return change.requirement.key != canonical(root.about)
        if isinstance(change, Reinstall):
            return not change.refit
        return isinstance(change, (AddEntry, DropEntry, SetVariable, ImportFirst, ProvideLibrary))

    return bool(root.fixes) and all(map(is_elsewhere, root.fixes[0]))


def _accounts_for_unknown(root: Diagnosis, error: Failure) -> bool:
    """Return whether an unknown error follows from a known one, in the same output or in a package on its stack."""
    is_in_same_output = any(failure.source == error.source for failure in root.explains) and not _is_aside(root)
    is_on_its_stack = canonical(root.about) in map(canonical, error.stack)
    return root.severity == "error" and (is_in_same_output or is_on_its_stack)


def _is_aside(root: Diagnosis) -> bool:
    """Return whether a log only warned of it before it failed.

    A lost GPU is no aside, since anything may fail from that.
    """
    were_warnings = all(failure.swallowed and failure.source == "text" for failure in root.explains)
    return bool(root.explains) and were_warnings and not CAUSES[root.code].about_devices


def _follows_from(failure: Failure, root: Diagnosis, fallbacks: list[_Candidate]) -> bool:
    if root.severity == "note":
        return False
    if is_vague(failure) and _is_of_another_try(failure, root):
        return False
    if is_vague(failure):
        return _is_consequence(failure, root) or _is_in_same_package(failure, root)
    for rule, reading in fallbacks:
        is_same_package = not rule.per_package or canonical(failure.package) == canonical(root.about)
        if failure in reading.explains and root.code in (reading.code, *reading.alternative_codes) and is_same_package:
            return True
    return False


def _is_of_another_try(failure: Failure, root: Diagnosis) -> bool:
    """Return whether the failure is from another runtime check than the root's.

    Each try has a process of its own, in which torch was imported, so it fails for a reason of its own.
    """
    steps = {other.step for other in root.explains if other.step}
    return failure.step in tries.STEPS and bool(steps) and failure.step not in steps


def _is_consequence(failure: Failure, root: Diagnosis) -> bool:
    """Return whether it is a crash that ends the step in which the root's own failure was seen."""
    fatal = [other for other in root.explains if other.observed and not other.swallowed]
    return isinstance(failure, Crash) and any(other.step == failure.step for other in fatal)


def _is_in_same_package(failure: Failure, root: Diagnosis) -> bool:
    broken = {canonical(name) for name in (root.about, *(other.package for other in root.explains)) if name}
    return root.severity == "error" and not broken.isdisjoint(map(canonical, (failure.package, *failure.stack)))


def _softened(snapshot: Snapshot, root: Diagnosis) -> Diagnosis:
    """Lower an error to a warning or a note when its package caught every failure and went on."""
    if root.severity != "error" or not root.explains or not all(failure.swallowed for failure in root.explains):
        return root
    unknown = snapshot.unknown_error
    if unknown and unknown.source == "text" and _accounts_for_unknown(root, unknown):
        return root
    if snapshot.own_error and _is_aside(root):
        return replace(root, summary=f"{root.summary}; that is only a warning, and not why it failed", severity="note")
    if _is_of_no_use_here(snapshot, root.about):
        summary = f"{root.summary}; it works without that part, which this machine could not use"
        return replace(root, summary=summary, severity="note")
    note = f"{root.about or 'The package'} imports all the same, and goes on without that part."
    return replace(root, severity="warning", notes=[note, *root.notes])


def _is_of_no_use_here(snapshot: Snapshot, name: str) -> bool:
    """Return whether the package's compiled part is only for a kind of GPU that this machine does not have."""
    package = snapshot.package(name)
    backend = package.build.backend if package and package.build else ""
    if backend in ("", "cpu") or devices.gpus_of(snapshot.hardware, backend):
        return False
    if not visibility.can_list(snapshot, backend):
        return False
    known = companions.companion(name)
    if known is None:
        return True
    # The packages in the table are installed for their compiled part, which may be meant for another node's GPU.
    has_cpu_build = known.on_torch_index or bool(known.pages)
    return not has_cpu_build and snapshot.torch_build.backend != backend


def _requiring_gpu(snapshot: Snapshot, roots: list[Diagnosis]) -> Iterator[Diagnosis]:
    """Raise to an error whatever keeps torch from every accelerator."""
    if snapshot.kernel_ran:
        yield from roots
        return
    for root in roots:
        yield replace(root, severity="error") if _keeps_from_gpu(root) else root
    if not gpu_unused.has_accelerator(snapshot) and not any(map(_keeps_from_gpu, roots)):
        yield gpu_unused.required_and_absent(snapshot)


def _keeps_from_gpu(root: Diagnosis) -> bool:
    if not CAUSES[root.code].about_devices:
        return False
    if root.severity == "note":
        return root.code == "gpu-unused"
    has_other_working_gpu = root.severity == "warning" and root.code == "gpu-arch-unsupported"
    return not has_other_working_gpu


def _importance(root: Diagnosis) -> tuple[int, bool, bool]:
    """Return the sort key: the user's own failure first, then what a probe met, then what only the files show."""
    is_users = any(failure.source == "exception" for failure in root.explains)
    was_seen = any(failure.observed for failure in root.explains)
    return _SEVERITIES.index(root.severity), not is_users, not was_seen
