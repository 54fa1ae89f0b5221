"""The whole flow: examine, find the causes, try what is cheap to try, and plan the fix."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable

from torchdoctor import rules as causes
from torchdoctor.collect.machine import Examination
from torchdoctor.model.report import Report
from torchdoctor.model.request import Policy, Request
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import experiments
from torchdoctor.rules.queries import is_vague
from torchdoctor.verdict import judge


def diagnose(request: Request, policy: Policy | None = None) -> Report:
    return judge(examine(request), policy or Policy())[0]


def examine(request: Request, progress: Callable[[str], None] = lambda doing: None) -> Snapshot:
    progress("reading the installed packages")
    examination = Examination(request)
    if request.quick:
        return examination.snapshot(probe=False)
    if request.has_traceback or (request.log and not request.incident):
        # The user has just watched the import fail. If the files explain that, do not make them wait for it again.
        snapshot = examination.snapshot(probe=False)
        if _is_settled(snapshot):
            return snapshot
    progress("importing")
    snapshot = examination.snapshot(probe=True)
    if wanted := experiments.wanted(snapshot, causes.find(snapshot)[0]):
        progress("trying a fix")
        snapshot = replace(snapshot, trials=examination.try_out(wanted))
    return snapshot


def _is_settled(snapshot: Snapshot) -> bool:
    found = causes.find(snapshot)[0]
    answers = [each for each in found if any(failure.observed for failure in each.explains)]
    # A vague symptom does not show that what the files say is what went wrong.
    is_shown = all(each.confidence == "confirmed" and not all(map(is_vague, each.explains)) for each in answers)
    return is_shown and not experiments.wanted(snapshot, found)
