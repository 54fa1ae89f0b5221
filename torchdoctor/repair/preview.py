"""Install something on a copy, and tell what that would do to the environment."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from torchdoctor import doctor
from torchdoctor.logs.credentials import remove_credentials
from torchdoctor.model.report import Culprit, Finding, Preview, Report, Run
from torchdoctor.model.request import Policy, Request
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.installers import installer_for
from torchdoctor.repair.installed import Packages
from torchdoctor.repair.installers import InstallerOnCopy
from torchdoctor.repair.sandbox.copies import throwaway_copy
from torchdoctor.repair.trial import as_writable, examine_copy, packages_on, starting_variables
from torchdoctor.rules.cause import CAUSES
from torchdoctor.verdict import Verdict, verdict_on


def preview(
    request: Request, policy: Policy, words: Sequence[str], folders: Sequence[str], say: Callable[[str], None]
) -> Report:
    """`words` follow `pip install`, and `folders` are the local projects that it would build. Raises CommandFailed."""
    real = doctor.examine(replace(request, quick=True))
    snapshot, environ = as_writable(real), starting_variables(real)
    scripts = [os.path.dirname(os.path.abspath(program)) for program in request.programs]
    with throwaway_copy(real.interpreter, [*folders, *scripts], say, cwd=real.cwd) as copy:
        installer = InstallerOnCopy(snapshot, copy, environ)
        old = packages_on(copy, snapshot, environ)  # with pip, if that had to be added: it is no part of the change
        say(f"installing on a copy: {remove_credentials(' '.join(words))}")
        installer.run([Run((*installer_for(snapshot).install(), *words))], environ)
        say("checking the environment, and then the copy")
        new = packages_on(copy, snapshot, environ)
        if not request.modules:
            request = replace(request, also=tuple(_to_import(old, new)))
        before = verdict_on(doctor.examine(request), policy)
        after = verdict_on(examine_copy(_without_failing_others(request, before.snapshot), copy, environ), policy)
        return _report(before, after, old, new, copy.tree.original.changed_since())


def _to_import(old: Packages, new: Packages) -> list[str]:
    """Return what the changes could affect, and what is new and was asked for: nothing requires that."""
    required = {wanted.key for wanted, _ in new.required}
    return [*new.affected_since(old), *(name for name in new if name not in old and name not in required)]


def _without_failing_others(request: Request, before: Snapshot) -> Request:
    """A package that has nothing to do with torch counts only if the install is what breaks it."""
    failed = [attempt.step.name.partition(".")[0] for attempt in before.attempts if attempt.outcome != "passed"]
    failing = {package.key for package in map(before.package, failed) if package}
    return replace(request, also=tuple(name for name in request.also if name not in failing))


def _report(before: Verdict, after: Verdict, old: Packages, new: Packages, really_changed: Sequence[str]) -> Report:
    report = after.report
    earlier = {(finding.code, finding.summary) for finding in before.report.findings}
    findings = [_without_commands(finding, (finding.code, finding.summary) in earlier) for finding in report.findings]
    loss = _gpu_loss(before, after)
    has_device_error = any(CAUSES[finding.code].about_devices for finding in findings if finding.severity == "error")
    if loss and not has_device_error:
        findings.insert(0, Finding("gpu-unused", "error", "confirmed", loss, (Culprit("package", "torch"),)))
    failed = [attempt.step for attempt in after.snapshot.attempts if attempt.outcome != "passed"]
    effects = Preview(
        moves=tuple(new.version_change(name, old) for name in new.changed_since(old)),
        stops_importing=tuple(step.name for step in failed if step.kind == "import" and before.snapshot.passed(step)),
        unmet=tuple(f"{new[by]} requires {wanted}" for wanted, by in new.newly_unmet(old)),
        loses_gpu=bool(loss),
        changed_meanwhile=tuple(really_changed),
    )
    if effects.unmet and report.ok:
        findings.append(Finding("version-conflict", "warning", "confirmed", f"{effects.unmet[0]}, and would lack it"))
    return replace(report, ok=report.ok and not loss, findings=tuple(findings), plan=(), preview=effects)


def _without_commands(finding: Finding, is_old: bool) -> Finding:
    """They are for the copy, and would do harm to the environment as it is."""
    notes = []
    if is_old:
        notes.append("This is so without the install too.")
    elif finding.remedies and finding.remedies[0].title:
        notes.append(f"You would then have to {finding.remedies[0].title}.")
    return replace(finding, remedies=(), notes=tuple(notes))


def _gpu_loss(before: Verdict, after: Verdict) -> str:
    """In words, or nothing."""
    old, new = before.snapshot.torch_build, after.snapshot.torch_build
    if old.backend in ("", "cpu") or old.version == new.version:
        return ""
    if new.backend != old.backend:
        return f"torch's {old.label} build would give way to a {new.label} build"
    known = {root.code for root in before.to_fix}
    new_roots = [root for root in after.to_fix if root.code not in known]
    return next((root.summary for root in new_roots if CAUSES[root.code].about_devices), "")
