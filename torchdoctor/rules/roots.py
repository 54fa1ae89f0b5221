"""The one place that picks root causes, so that one fault is one finding and independent faults all stay."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from torchdoctor.knowledge import companions, devices
from torchdoctor.knowledge.messages import messages
from torchdoctor.model import failure as kinds
from torchdoctor.model.failure import Failure
from torchdoctor.model.names import canonical
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.queries import is_vague

_SEVERITIES = ("error", "warning", "note")


def pick(snapshot: Snapshot, candidates: Iterable[Diagnosis]) -> list[Diagnosis]:
    """`candidates` come best first. One stays if it explains something that no earlier one does."""
    roots: list[Diagnosis] = []
    explained: set[Failure] = set()
    for candidate in candidates:
        is_new = not explained.issuperset(candidate.explains) if candidate.explains else not _is_moot(candidate, roots)
        if is_new and not _is_echo(snapshot, candidate, roots):
            absorbed = [
                each for each in snapshot.failures if each not in candidate.explains and _follows_from(each, candidate)
            ]
            roots.append(replace(candidate, explains=[*candidate.explains, *absorbed]))
            explained.update(roots[-1].explains)
    return sorted((_tempered(snapshot, root) for root in roots), key=_importance)


def _tempered(snapshot: Snapshot, root: Diagnosis) -> Diagnosis:
    """What a package does without is no error."""
    if root.severity != "error" or not root.explains or not all(failure.swallowed for failure in root.explains):
        return root
    if _is_of_no_use_here(snapshot, root.about):
        summary = f"{root.summary}; it works without that part, which this machine could not use"
        return replace(root, summary=summary, severity="note")
    note = f"{root.about or 'The package'} imports all the same, and goes on without that part."
    return replace(root, severity="warning", notes=[note, *root.notes])


def _is_of_no_use_here(snapshot: Snapshot, name: str) -> bool:
    """Whether the package's compiled part is only for a kind of GPU that this machine does not have."""
    package = snapshot.package(name)
    backend = package.build.backend if package and package.build else ""
    backends_here = {devices.BACKEND_OF_VENDOR.get(gpu.vendor) for gpu in snapshot.hardware.gpus}
    if backend in ("", "cpu", *backends_here) or not snapshot.hardware.surveyed:
        return False
    known = companions.companion(name)
    if known is None:
        return True
    # The packages in the table are installed for their compiled part, which may be meant for another node's GPU.
    has_cpu_build = known.on_torch_index or bool(known.page)
    return not has_cpu_build and snapshot.torch_build.backend != backend


def _is_echo(snapshot: Snapshot, candidate: Diagnosis, roots: list[Diagnosis]) -> bool:
    """An unknown error is taken to follow from a known one in the same output, or in a package on its stack."""
    error = snapshot.unknown_error
    if error is None or error not in candidate.explains:
        return False
    on_stack = set(map(canonical, error.stack))
    return any(
        canonical(root.about) in on_stack or any(failure.source == error.source for failure in root.explains)
        for root in roots
        if root.severity == "error"
    )


def _is_moot(candidate: Diagnosis, roots: list[Diagnosis]) -> bool:
    """A flaw that was read from files is not worth a finding when its package is being replaced anyway."""
    return any(
        (candidate.about and canonical(root.about) == canonical(candidate.about) and root.severity == "error")
        or (candidate.fixes and any(fix in candidate.fixes for fix in root.fixes))
        for root in roots
    )


def _follows_from(failure: Failure, root: Diagnosis) -> bool:
    if root.severity == "note":
        return False
    if is_vague(failure):
        touched = {canonical(name) for name in (root.about, *(each.package for each in root.explains)) if name}
        is_same_step = any(
            failure.module == each.module and not each.swallowed for each in root.explains if each.observed
        )
        is_aftermath = failure.kind == kinds.CRASH and is_same_step
        return is_aftermath or (
            root.severity == "error" and not touched.isdisjoint(map(canonical, (failure.package, *failure.stack)))
        )
    message = messages().get(failure.kind)
    is_same_party = not (message and message.change == "match") or canonical(failure.package) == canonical(root.about)
    return message is not None and root.code in message.codes and is_same_party


def _importance(root: Diagnosis) -> tuple[int, bool, bool]:
    """The user's own failure leads, then what a probe met, then what only the files show."""
    sources = {failure.source for failure in root.explains}
    return _SEVERITIES.index(root.severity), "exception" not in sources, not sources - {"files"}
