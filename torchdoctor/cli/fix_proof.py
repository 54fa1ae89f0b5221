"""The result of a search, for the reader of `fix --prove` and `fix --apply`."""

from __future__ import annotations

from dataclasses import replace

from torchdoctor.fix_command import can_try
from torchdoctor.model.report import Finding, Report
from torchdoctor.render import terminal, text
from torchdoctor.repair.project_files import manifest_edits
from torchdoctor.repair.search.proof import Proof, Searched
from torchdoctor.verdict import Verdict

_MOST_REQUIRED_SHOWN = 4


def describe_search(searched: Searched, verdict: Verdict) -> str:
    first, reasons = searched.first, list(map(_safe, searched.reasons))
    if searched.proof:
        return "\n".join([_describe_proof(searched.proof, verdict), *reasons])
    if first and first.passes:
        return f"There is nothing to fix: {first.claim}."
    if first and first.stopped:
        return _safe(f"No plan was tried: {first.stopped}")
    lines = ["No plan passed on a copy." if searched.has_begun else "No plan was tried.", *reasons]
    plan = (first.verdict if first else verdict).plan
    is_explained = any(root.code != "unexplained" for root in (first.verdict if first else verdict).to_fix)
    if is_explained and plan.steps and not can_try(plan):
        lines += ["", "This could not be tried:", *text.steps(plan.steps, verdict.report.shell)]
    return "\n".join(lines)


def with_proof(verdict: Verdict, searched: Searched, *, is_applied: bool = False) -> Report:
    """The proven plan takes the place of every fix from the tables, since those may have failed on the copy."""
    first, proof = searched.first, searched.proof
    report = first.verdict.report if first else verdict.report
    if searched.has_nothing_to_fix:
        return replace(report, ok=True, findings=(), plan=(), remark=describe_search(searched, verdict))
    findings = [replace(finding, remedies=()) for finding in report.findings]
    if all(finding.severity == "note" for finding in findings):
        summary = first.errors[0].summary if first and first.errors else "the command could not be tried"
        findings.insert(0, Finding("unexplained", "error", "confirmed", summary))
    if proof:
        remedy = proof.plan.as_remedy(proven=True)
        findings[0] = replace(findings[0], remedies=(replace(remedy, notes=(*_changes(proof), *_notes(proof))),))
    seen = proof.result.claim if proof else first.stopped if first else ""
    return replace(
        report,
        ok=proof.result.passes if is_applied and proof else report.ok and findings[0].severity != "error",
        findings=tuple(findings),
        plan=tuple(proof.plan.steps) if proof else (),
        remark=" ".join(filter(None, [seen, *searched.reasons])),
    )


def _describe_proof(proof: Proof, verdict: Verdict) -> str:
    heading = (
        "plan (proven on a copy):" if proof.result.passes else "plan (it gets further on a copy, and an error remains):"
    )
    lines = [heading, *text.steps(proof.plan.steps, verdict.report.shell)]
    if proof.result.claim:
        lines += ["", _safe(f"With it, {proof.result.claim}.")]
    if proof.changes:
        lines += ["", "it changes:", *(_safe(f"  {change}") for change in _changes(proof))]
    for file, edits in manifest_edits(verdict.snapshot, proof.copy).items():
        lines += ["", _safe(f"it edits {file}:"), *(_safe(f"  {edit}") for edit in edits)]
    lines += text.additions(proof.plan.additions)
    if notes := _notes(proof):
        lines += ["", *(_safe(f"note: {note}") for note in notes)]
    return "\n".join(lines)


def _changes(proof: Proof) -> list[str]:
    changes = dict(proof.changes)
    required = [change for change, reason in changes.items() if reason.startswith("required by ")]
    more = [f"{len(required)} packages that these require are added"] if len(required) > _MOST_REQUIRED_SHOWN else []
    shown = [change for change in changes if not more or change not in required]
    return [*(f"{change}: {changes[change]}".removesuffix(": ") for change in shown), *more]


def _notes(proof: Proof) -> list[str]:
    notes = list(proof.plan.notes)
    notes += [f"Some pins of {file} are unknown: {why}." for file, why in proof.unreadable.items()]
    notes += [f"This gives up the pin {pin}. To apply it, add `--may-change {pin.name}`." for pin in proof.broken_pins]
    remaining = [proof.result.stopped] if proof.result.stopped else [error.summary for error in proof.result.errors]
    return list(dict.fromkeys([*notes, *(f"It does not fix this: {summary}" for summary in remaining)]))


def _safe(lines: str) -> str:
    return "\n".join(map(terminal.safe, lines.split("\n")))
