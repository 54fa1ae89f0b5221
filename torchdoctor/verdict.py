"""From a Snapshot to a Report. Pure, so a saved snapshot gives the same report anywhere."""

from __future__ import annotations

from dataclasses import replace

from torchdoctor import rules as causes
from torchdoctor.knowledge import devices, libraries
from torchdoctor.logs import own_errors
from torchdoctor.model import failure as kinds
from torchdoctor.model.failure import Failure
from torchdoctor.model.machine import Driver, Gpu, Hardware
from torchdoctor.model.report import Examined, Finding, Remedy, Report
from torchdoctor.model.request import Policy
from torchdoctor.model.snapshot import DEVICE_STEP, OPENMP_STEP, Snapshot
from torchdoctor.planning.plan import Plan, plan
from torchdoctor.rules import diagnosis as say
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.experiments import is_proven
from torchdoctor.rules.toolchain import about_obstacles


def judge(snapshot: Snapshot, policy: Policy) -> tuple[Report, Plan]:
    snapshot = _on_stated_machine(snapshot, policy)
    found, unjudged = causes.find(snapshot, require_gpu=policy.require_gpu)
    found = [each for each in found if each.code not in policy.ignore]
    errors = [each for each in found if each.severity == "error"]
    if errors:  # remarks on what works only distract from what does not
        found = [each for each in found if each.severity != "note" or each.explains]
    changes = [
        change for each in errors or found if each.severity != "note" for fix in each.fixes[:1] for change in fix
    ]
    whole = plan(snapshot, changes, extra_index=policy.extra_index)
    if whole.obstacles and "toolchain-unfit" not in policy.ignore:
        found.insert(len(errors), about_obstacles(whole.obstacles))
    unchecked = (*snapshot.unchecked, *unjudged)
    is_complete = not any(entry.failed for entry in unchecked)
    report = Report(
        ok=is_complete and not errors,
        examined=_examined(snapshot) if snapshot.examined else None,
        findings=tuple(_finding(snapshot, each, policy) for each in found),
        plan=tuple(whole.steps),
        unchecked=unchecked,
        remark=_remark(snapshot, found, is_complete),
        shell=snapshot.host.shell,
    )
    return report, whole


def _on_stated_machine(snapshot: Snapshot, policy: Policy) -> Snapshot:
    if not policy.gpus and not policy.driver:
        return snapshot
    gpus = (
        tuple(map(devices.parse_gpu, policy.gpus))
        or tuple(snapshot.hardware.of("nvidia"))
        or (Gpu("nvidia", "an NVIDIA GPU"),)
    )
    driver = Driver(devices.parse_driver(policy.driver) if policy.driver else "")
    elsewhere = [
        each
        for each in snapshot.failures
        if each.module != DEVICE_STEP
        and not (each.kind == kinds.LIBRARY_MISSING and libraries.stem(each.subject) in libraries.DRIVER_LIBRARIES)
    ]
    return replace(snapshot, hardware=Hardware(gpus, driver, surveyed=True, stated=True), failures=tuple(elsewhere))


def _finding(snapshot: Snapshot, diagnosis: Diagnosis, policy: Policy) -> Finding:
    remedies = []
    for fix in diagnosis.fixes:
        planned = plan(snapshot, fix, extra_index=policy.extra_index)
        if planned.steps:
            remedies.append(
                Remedy(planned.title, tuple(planned.steps), is_proven(snapshot, diagnosis, fix), tuple(planned.notes))
            )
    notes = list(filter(None, diagnosis.notes))
    confidence = diagnosis.confidence
    if not snapshot.examined and snapshot.unknown_error not in diagnosis.explains:
        confidence = "likely" if confidence == "confirmed" else confidence
        could_be = f"It could also be {' or '.join(diagnosis.others)}. " * bool(diagnosis.others)
        notes.append(f"{could_be}To be sure, run `python -m torchdoctor` on that machine.")
    elif any(remedy.proven for remedy in remedies):
        confidence = "confirmed"
    elif diagnosis.explains and all(_did_not_recur(snapshot, each) for each in diagnosis.explains):
        confidence = "likely" if confidence == "confirmed" else confidence
        notes.append(
            "A fresh process imports it without error: it was mended since, or the program's earlier steps matter."
        )
    return Finding(
        diagnosis.code,
        diagnosis.severity,
        confidence,
        diagnosis.summary,
        tuple(culprit for culprit in dict.fromkeys(diagnosis.culprits) if culprit.name),
        tuple(dict.fromkeys(filter(None, diagnosis.evidence))),
        tuple(remedies),
        tuple(notes),
        tuple(diagnosis.details),
    )


def _did_not_recur(snapshot: Snapshot, failure: Failure) -> bool:
    package = snapshot.package(failure.package)
    is_at_import = failure.kind in kinds.LOADER_KINDS and not failure.module
    return is_at_import and package is not None and snapshot.passed(package.import_name)


def _examined(snapshot: Snapshot) -> Examined:
    hardware, driver = snapshot.hardware, snapshot.hardware.driver
    by_name = say.grouped(hardware.gpus, str)
    found = [f"{len(gpus)} x {name}" if len(gpus) > 1 else name for name, gpus in by_name.items()]
    return Examined(
        python=snapshot.interpreter.executable,
        python_version=snapshot.interpreter.version,
        system=snapshot.host.description,
        torch=f"{snapshot.torch.full_version} ({snapshot.torch_build.label})" if snapshot.torch else "",
        extensions=tuple(f"{each} ({each.build.label})" for each in snapshot.extensions if each.build),
        devices=(*found, *[f"driver {driver.version}"] * bool(driver.version), *["as stated"] * hardware.stated),
        passed=tuple(each.step for each in snapshot.attempts if each.outcome == "passed" and each.step != OPENMP_STEP),
    )


def _remark(snapshot: Snapshot, found: list[Diagnosis], is_complete: bool) -> str:
    if any(each.severity != "note" for each in found):
        return ""
    if not is_complete:
        return "torchdoctor could not finish, so this is no all-clear. Please report it, with the lines below."
    if (snapshot.failures or snapshot.unknown_error) and not found:  # its finding is ignored
        return ""
    if snapshot.other_error:
        return own_errors.remark(snapshot.other_error)
    return "" if snapshot.examined else "No error was found in this text."
