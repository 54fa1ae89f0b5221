"""A Report on one screen."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator

from torchdoctor.model.report import Examined, Finding, Manual, PlanStep, Remedy, Report
from torchdoctor.render import shell
from torchdoctor.render.terminal import Paint, plain, safe

_WIDTH = 110
_LONGEST_EVIDENCE = 280


def render(report: Report, *, verbose: bool = False, paint: Paint = plain) -> str:
    alarms = [finding for finding in report.findings if finding.severity != "note"]
    # With several errors, their separate fixes would have to be merged by hand.
    has_plan = sum(finding.severity == "error" and bool(finding.remedies) for finding in alarms) > 1
    blocks = [
        list(_finding(each, report.shell, paint, verbose, has_plan and each.severity == "error")) for each in alarms
    ]
    if has_plan:
        blocks.append([paint("good", "fix, for all of these, in this order:"), *steps(report.plan, report.shell)])
    if not alarms and report.examined and report.ok:
        blocks.append([paint("good", all_clear(report))])
    blocks.append(_wrapped(report.remark) if report.remark else [])
    footer = list(_examined(report.examined, brief=bool(alarms) and not verbose)) if report.examined else []
    for finding in report.findings:
        if finding.severity == "note":
            footer += _wrapped(f"note[{finding.code}]: {finding.summary}")
            footer += [line for detail in finding.details if verbose for line in _wrapped(detail, "  ")]
    footer += [line for each in report.unchecked for line in _wrapped(f"not checked: {each.what} ({each.why})")]
    return "\n\n".join("\n".join(block) for block in [*blocks, footer] if block)


def all_clear(report: Report) -> str:
    return "No problem found in what was checked." if report.unchecked else "No problem found."


def steps(plan: Iterable[PlanStep], dialect: str) -> Iterator[str]:
    """Commands are never wrapped, so that they can be pasted."""
    for step in plan:
        if isinstance(step, Manual):
            yield from _wrapped(step.text, "  ")
        yield from (f"{'  ' * (1 + isinstance(step, Manual))}{safe(line)}" for line in shell.lines(step, dialect))


def _finding(finding: Finding, dialect: str, paint: Paint, verbose: bool, in_plan: bool) -> Iterator[str]:
    doubt = "" if finding.confidence == "confirmed" else f" ({finding.confidence})"
    yield (
        paint(finding.severity, f"{finding.severity}[{finding.code}]")
        + paint("strong", f": {safe(finding.summary)}")
        + doubt
    )
    for line in (*finding.evidence, *(finding.details if verbose else ())):
        yield f"  {safe(line if verbose or len(line) <= _LONGEST_EVIDENCE else line[:_LONGEST_EVIDENCE] + '...')}"
    remedies = finding.remedies if verbose else () if in_plan else finding.remedies[:2]
    for number, remedy in enumerate(remedies):
        yield ""
        yield from _remedy(
            remedy, "or" if number else "next" if finding.code == "unexplained" else "fix", dialect, paint
        )
    notes = [*(note for remedy in finding.remedies[:1] for note in remedy.notes), *finding.notes]
    if notes and remedies:
        yield ""
    yield from (paint("faint", line) for note in notes for line in _wrapped(f"note: {note}", "  " * (not remedies)))


def _remedy(remedy: Remedy, label: str, dialect: str, paint: Paint) -> Iterator[str]:
    proof = " (tried: the import then works)" * remedy.proven
    yield f"{paint('good', label + ':')} {safe(remedy.title)}{proof}".rstrip()
    yield from steps(remedy.steps, dialect)


def _examined(examined: Examined, *, brief: bool) -> Iterator[str]:
    rows = {"python": f"{examined.python} ({', '.join(filter(None, [examined.python_version, examined.system]))})"}
    if not brief:
        rows["torch"] = examined.torch
        rows["extensions"] = ", ".join(examined.extensions)
        rows["devices"] = ", ".join(examined.devices)
        rows["passed"] = ", ".join(examined.passed)
    for label, value in rows.items():
        if value:
            yield f"{label + ':':12}{safe(value)}" if not brief else f"{label}: {safe(value)}"


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        safe(text),
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + "  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
