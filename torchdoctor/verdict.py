"""From a Snapshot to a Report. Pure, so a saved snapshot gives the same report anywhere."""

from __future__ import annotations

from dataclasses import dataclass, replace

from torchdoctor.knowledge import companions, devices, libraries
from torchdoctor.knowledge.messages import has_flag
from torchdoctor.model import paths, steps
from torchdoctor.model.changes import Change
from torchdoctor.model.failure import Failure, LoadFailure, MissingLibrary, Reported
from torchdoctor.model.grouping import distinct, grouped
from torchdoctor.model.machine import Driver, Gpu, Hardware
from torchdoctor.model.report import Confidence, Examined, Finding, Manual, Remedy, Report
from torchdoctor.model.request import Policy
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning import questions
from torchdoctor.planning.plan import Plan, keeping_pins_first, plan
from torchdoctor.rules import select
from torchdoctor.rules.causes.gpu import gpu_unused
from torchdoctor.rules.causes.loading.library_shadowed import by_folder
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.trials import is_proven

_TO_BE_SURE = "To be sure, run `python -m torchdoctor` on that machine."
# Only the user can fix these, so `fix` has nothing to add to the advice.
_FIXED_BY_HAND = frozenset(
    "device-busy driver-mismatch driver-not-ready network-setting os-too-old policy-blocked resource-limit "
    "restart-needed".split()
)
_NO_WHEEL = ("not-installed", "platform-mismatch", "python-mismatch")


@dataclass(frozen=True)
class Verdict:
    snapshot: Snapshot  # with the stated GPUs in place of the machine's
    to_fix: list[Diagnosis]  # the errors, or the warnings where there is none
    plan: Plan  # for the first fix of each of those
    report: Report


def judge(snapshot: Snapshot, policy: Policy) -> Report:
    return verdict_on(snapshot, policy).report


def verdict_on(snapshot: Snapshot, policy: Policy) -> Verdict:
    snapshot = _on_stated_machine(snapshot, policy)
    selection = select.select(snapshot, policy)
    roots = [
        replace(root, fixes=keeping_pins_first(snapshot, root.fixes, extra_index=policy.extra_index))
        for root in selection.roots
    ]
    selection = replace(selection, roots=roots)
    to_fix = selection.errors or selection.alarms
    changes: list[Change] = [change for root in to_fix if root.fixes for change in root.fixes[0]]
    whole = plan(snapshot, changes, extra_index=policy.extra_index)
    selection = select.with_obstacles(selection, whole.obstacles, policy)
    unchecked = (*snapshot.unchecked, *gpu_unused.unchecked_gpu(snapshot), *distinct(selection.unchecked))
    is_complete = not any(entry.failed for entry in unchecked)
    report = Report(
        ok=is_complete and not selection.errors,
        examined=_examined(snapshot) if snapshot.collected.files else None,
        findings=tuple(_finding(snapshot, root, policy) for root in selection.roots),
        plan=tuple(whole.steps),
        unchecked=unchecked,
        remark=_remark(snapshot, selection, is_complete=is_complete),
        shell=snapshot.host.shell,
    )
    return Verdict(snapshot, to_fix, whole, report)


def _on_stated_machine(snapshot: Snapshot, policy: Policy) -> Snapshot:
    if not policy.gpus and not policy.driver:
        return snapshot
    gpus = [devices.parse_gpu(gpu) for gpu in policy.gpus] or snapshot.hardware.of("nvidia")
    driver = Driver(devices.parse_driver(policy.driver) if policy.driver else "")
    return replace(
        snapshot,
        collected=replace(snapshot.collected, gpus=True, drivers=False),
        hardware=Hardware(tuple(gpus or [Gpu("nvidia", "an NVIDIA GPU")]), driver),
        attempts=tuple(attempt for attempt in snapshot.attempts if attempt.step != steps.DEVICE),
        failures=tuple(failure for failure in snapshot.failures if not _is_about_this_machines_gpu(failure)),
    )


def _is_about_this_machines_gpu(failure: Failure) -> bool:
    return failure.step == steps.DEVICE or (
        isinstance(failure, MissingLibrary) and libraries.is_driver(failure.library)
    )


def _finding(snapshot: Snapshot, root: Diagnosis, policy: Policy) -> Finding:
    remedies = []
    for fix in root.fixes:
        planned = plan(snapshot, fix, extra_index=policy.extra_index)
        if planned.steps:
            proven = is_proven(snapshot, root, fix)
            remedies.append(planned.as_remedy(proven=proven))
    if not snapshot.collected.files and root.severity != "note" and (command := _own_command(snapshot, root)):
        remedies[:1] = [questions.ending_in_command(remedies[0] if remedies else Remedy("", ()), command)]
    confidence, doubt = _confidence(snapshot, root, has_proven_fix=any(remedy.proven for remedy in remedies))
    if remedies and any(map(questions.runs_torchdoctor, remedies[0].steps)):
        doubt = doubt.removesuffix(_TO_BE_SURE).strip()
    return Finding(
        root.code,
        root.severity,
        confidence,
        root.summary,
        culprits=tuple(distinct(culprit for culprit in root.culprits if culprit.name)),
        evidence=tuple(distinct(filter(None, root.evidence))),
        remedies=tuple(remedies),
        notes=tuple(filter(None, [*root.notes, doubt])),
        details=tuple(root.details),
    )


def _own_command(snapshot: Snapshot, root: Diagnosis) -> Manual | None:
    """Return our own command that can find on the machine what pasted text lacks, if there is one.

    A plain `fix` examines what is installed. It sees neither a package that failed to install, nor the compilers.
    """
    if root.code in _FIXED_BY_HAND:
        return None
    if name := _torch_package_that_failed_to_install(root):
        return questions.run_fix_to_install(snapshot, name)
    if any(isinstance(failure, Reported) and has_flag(failure.message_id, "install") for failure in root.explains):
        return None
    if root.code == "toolchain-unfit":
        files = [path for failure in root.explains for path in failure.frames]
        is_from_compile = any(folder in paths.parts(path) for path in files for folder in ("triton", "_inductor"))
        return questions.try_compilers(snapshot, "compile" if is_from_compile else "extension")
    if any(has_flag(failure.message_id, "build") for failure in root.explains):
        return None
    return questions.run_fix(snapshot)


def _torch_package_that_failed_to_install(root: Diagnosis) -> str:
    """Return torch, or a companion whose wheel `fix` can choose, if the installer found no wheel or compiled one."""
    names = [failure.values.get("built", "") for failure in root.explains]
    if root.code in _NO_WHEEL and any(has_flag(failure.message_id, "install") for failure in root.explains):
        names += [culprit.name for culprit in root.culprits if culprit.kind == "package"]
    for known in filter(None, map(companions.companion, names)):
        if known.pages or known.has_variants:
            return known.name
    return "torch" if "torch" in names else ""


def _confidence(snapshot: Snapshot, root: Diagnosis, *, has_proven_fix: bool) -> tuple[Confidence, str]:
    """Return the finding's confidence, and a note on why it is no higher."""
    at_most_likely: Confidence = "likely" if root.confidence == "confirmed" else root.confidence
    if snapshot.unknown_error in root.explains and root.code == "unexplained":
        return root.confidence, ""
    if not snapshot.collected.files:
        could_be = f"It could also be {' or '.join(root.alternative_codes)}. " if root.alternative_codes else ""
        return at_most_likely, could_be + _TO_BE_SURE
    if has_proven_fix:
        return "confirmed", ""
    if root.explains and all(_did_not_recur(snapshot, failure) for failure in root.explains):
        doubt = "A fresh process imports it without error: it was fixed since, or the program's earlier steps matter."
        return at_most_likely, doubt
    return root.confidence, ""


def _did_not_recur(snapshot: Snapshot, failure: Failure) -> bool:
    package = snapshot.package(failure.package)
    is_users = isinstance(failure, LoadFailure) and failure.step is None
    return is_users and package is not None and snapshot.passed(steps.importing(package.import_name))


def _examined(snapshot: Snapshot) -> Examined:
    hardware, torch = snapshot.hardware, snapshot.torch
    found = [f"{len(gpus)} x {name}" if len(gpus) > 1 else name for name, gpus in grouped(_gpus(snapshot), str).items()]
    if hardware.driver.version:
        found.append(f"driver {hardware.driver.version}")
    if snapshot.collected.gpus_are_stated:
        found.append("as stated")
    extensions = [package for package in snapshot.extensions if not package.bystander]
    return Examined(
        python=snapshot.interpreter.executable,
        python_version=snapshot.interpreter.version,
        system=snapshot.host.description,
        torch=f"{torch.full_version} ({snapshot.torch_build.label})" if torch else "",
        extensions=tuple(f"{package} ({package.build.label})" for package in extensions if package.build),
        devices=tuple(found),
        passed=tuple(map(str, snapshot.passed_steps)),
        late_libraries=tuple(by_folder(snapshot.tries.libraries)),
        untried=snapshot.tries.untried,
    )


def _gpus(snapshot: Snapshot) -> list[Gpu]:
    """Return the GPUs that the machine lists, and those of another vendor that only torch found."""
    listed = snapshot.hardware.gpus
    return [*listed, *(test.gpu for test in snapshot.kernel_tests if not snapshot.hardware.of(test.gpu.vendor))]


def _remark(snapshot: Snapshot, selection: select.Selection, *, is_complete: bool) -> str:
    """Return a sentence for when there is no alarm."""
    if selection.alarms:
        return ""
    if not is_complete:
        return "torchdoctor could not finish, so this is no all-clear. Please report it, with the lines below."
    if (snapshot.failures or snapshot.unknown_error) and not selection.roots:  # its finding is ignored
        return ""
    if snapshot.own_error:
        from torchdoctor.logs import own_errors  # slow to import

        return own_errors.remark(snapshot.own_error)
    return "" if snapshot.collected.files else "No error was found in this text."
