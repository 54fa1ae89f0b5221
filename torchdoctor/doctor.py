"""Examine a machine: read its files, try the imports if that is needed, and try the fixes that are cheap to try.

Most of torchdoctor is imported inside these functions, so that it loads while a probe runs and not before.
"""

from __future__ import annotations

import functools
import importlib
from dataclasses import replace
from typing import TYPE_CHECKING, Callable

from torchdoctor.collect.importing import import_probe
from torchdoctor.collect.target import examine_target
from torchdoctor.model.request import Policy, Request

if TYPE_CHECKING:
    from torchdoctor.collect.machine import Examination
    from torchdoctor.model.report import Report
    from torchdoctor.model.snapshot import Snapshot

_TO_READ_FILES = ("torchdoctor.collect.machine", "packaging.requirements")
_AFTER_IMPORTS = ("torchdoctor.collect.project", "torchdoctor.fix_command", "torchdoctor.render.text")


def diagnose(request: Request) -> Report:
    snapshot = examine(request)
    from torchdoctor.fix_command import offering_proof
    from torchdoctor.verdict import verdict_on

    return offering_proof(verdict_on(snapshot, Policy()), request, Policy())


def examine(request: Request, progress: Callable[[str], None] = lambda doing: None) -> Snapshot:
    snapshot = _examine_machine(request, progress)
    may_need_plan = snapshot.failures or snapshot.hardware.gpus or snapshot.tools.project_manager
    if request.quick and not may_need_plan:  # a stated GPU can need a plan too, but --quick must not wait for this
        return snapshot
    from torchdoctor.collect.project import examine_project  # slow to import
    from torchdoctor.planning.installers import installer_for

    run_pip = bool(snapshot.failures) and not request.quick and not request.sandbox  # on a copy, pip itself refuses
    files = examine_project(snapshot, request.programs, run_pip=run_pip)
    return replace(snapshot, project=files.for_printed_plans(snapshot, installer_for(snapshot).name))


def _examine_machine(request: Request, progress: Callable[[str], None]) -> Snapshot:
    progress("reading the installed packages")
    # The examined Python describes itself meanwhile. Nothing may hold up an import probe that can start then.
    preloaded = () if import_probe.can_start_early(request) else _TO_READ_FILES
    target = examine_target(request, meanwhile=functools.partial(_load, *preloaded))
    with import_probe.started_early(target, request) as early:
        from torchdoctor.collect.machine import Examination

        if early:
            _load(*_TO_READ_FILES, *_AFTER_IMPORTS)
        return _take_snapshot(Examination(request, target, early), request, progress)


def _take_snapshot(examination: Examination, request: Request, progress: Callable[[str], None]) -> Snapshot:
    if request.quick:
        return examination.snapshot(probe=False)
    if request.has_traceback or (request.log and not request.incident):
        # The user has just watched the import fail. If the files explain that, do not make them wait for it again.
        snapshot = examination.snapshot(probe=False)
        if _is_settled(snapshot):
            return snapshot
    progress("importing and trying" if request.tries else "importing")
    from torchdoctor.rules import trials
    from torchdoctor.rules.select import select

    snapshot = examination.snapshot(probe=True)
    if snapshot.failures and (experiments := trials.worth_trying(snapshot, select(snapshot).roots)):
        progress("trying a fix")
        snapshot = replace(snapshot, trials=examination.try_out(experiments))
    if examination.launch:
        from torchdoctor.snapshots import aspects

        progress("joining the job")
        snapshot = examination.join_job(snapshot, aspects.of_rank(snapshot))
    return snapshot


def _load(*modules: str) -> None:
    for module in modules:
        importlib.import_module(module)


def _is_settled(snapshot: Snapshot) -> bool:
    from torchdoctor.knowledge import libraries
    from torchdoctor.rules import trials
    from torchdoctor.rules.queries import is_vague
    from torchdoctor.rules.select import select

    if any(not library.path and libraries.is_optional(library.name) for library in snapshot.libraries):
        return False  # only an import shows whether a package does without FFmpeg
    roots = select(snapshot).roots
    for root in roots:
        # A vague symptom does not show that what the files say is what went wrong.
        is_shown = root.confidence == "confirmed" and not all(map(is_vague, root.explains))
        if not is_shown and any(failure.observed for failure in root.explains):
            return False
    return not trials.worth_trying(snapshot, roots)
