"""Which changes are cheap to try in a probe, and what the trials showed."""

from __future__ import annotations

from torchdoctor.model import paths, variables
from torchdoctor.model.changes import (
    AddEntry,
    DropEntry,
    Fix,
    ImportFirst,
    RenameFile,
    SetVariable,
    changed_variables,
)
from torchdoctor.model.failure import Failure, LoadFailure
from torchdoctor.model.grouping import distinct
from torchdoctor.model.snapshot import Experiment, Snapshot
from torchdoctor.rules.diagnosis import Diagnosis

_MAX_TRIALS = 6
_TRIABLE = (AddEntry, DropEntry, SetVariable, ImportFirst, RenameFile)


def worth_trying(snapshot: Snapshot, diagnoses: list[Diagnosis]) -> list[Experiment]:
    """Return the fixes that can be proven, and where nothing is sure, every suspect."""
    seen = [diagnosis for diagnosis in diagnoses if any(failure.observed for failure in diagnosis.explains)]
    fixes = [fix for diagnosis in seen for fix in diagnosis.fixes]
    if any(map(_leaves_suspects, seen)):
        strays = [shadow for shadow in snapshot.shadows if not shadow.variable]
        if strays:
            fixes.append([RenameFile(strays[0].path)])  # the trial leaves out its whole folder
        fixes += suspect_entries(snapshot)
        fixes += [[ImportFirst(module, snapshot.modules[0])] for module in imports_that_failed_late(snapshot)]
    experiments: list[Experiment] = []
    for fix in fixes:
        experiment = _experiment_for(snapshot, fix)
        if experiment and experiment not in experiments:
            experiments.append(experiment)
    return experiments[:_MAX_TRIALS]


def cured_by(snapshot: Snapshot, fix: Fix) -> list[Failure]:
    experiment = _experiment_for(snapshot, fix)
    passed = next((trial.passed for trial in snapshot.trials if trial.experiment == experiment), ())
    return [failure for failure in snapshot.failures if failure.step in passed]


def is_proven(snapshot: Snapshot, diagnosis: Diagnosis, fix: Fix) -> bool:
    tried = {failure for failure in diagnosis.explains if failure.step}
    return bool(tried) and tried <= set(cured_by(snapshot, fix))


def suspect_entries(snapshot: Snapshot) -> list[list[DropEntry]]:
    """Return each entry of a variable that put something into the process, and then all of them together."""
    found = [library for library in snapshot.libraries if library.variable in variables.LIBRARY_PATHS]
    drops = [DropEntry(library.variable, library.entry) for library in found]
    drops += [DropEntry(name, entry) for name in variables.PRELOADS for entry in _entries(snapshot, name)]
    drops += [DropEntry(shadow.variable, shadow.entry) for shadow in snapshot.shadows if shadow.variable]
    drops = distinct(drops)
    # Dropping one entry may only uncover the next that has the same library.
    working_copies = {failure.working_copy for failure in snapshot.failures_of(LoadFailure)}
    together = list(drops)
    for library in found:
        folders = {paths.parent(path) for path in library.shadowed_copies if path not in working_copies}
        entries = [entry for entry in _entries(snapshot, library.variable) if entry.rstrip("/\\") in folders]
        together += [DropEntry(library.variable, entry) for entry in entries]
    suspects = [[drop] for drop in drops]
    if len(distinct(together)) > 1:
        suspects.append(distinct(together))
    return suspects


def entry_behind(snapshot: Snapshot, path: str) -> DropEntry | None:
    """Return the entry of a variable that made the loader take this file."""
    library = snapshot.library_at(path)
    return DropEntry(library.variable, library.entry) if library and library.variable else None


def imports_that_failed_late(snapshot: Snapshot) -> list[str]:
    """Return the named modules that failed after another had been imported."""
    failed = [attempt.step for attempt in snapshot.attempts if attempt.outcome != "passed"]
    return [step.name for step in failed if step.kind == "import" and step.name in snapshot.modules[1:]]


def _leaves_suspects(diagnosis: Diagnosis) -> bool:
    if diagnosis.code == "import-hung":  # too slow to meet again
        return False
    return diagnosis.code == "library-shadowed" or diagnosis.confidence != "confirmed"


def _entries(snapshot: Snapshot, variable: str) -> list[str]:
    return variables.entries(variable, snapshot.variables.get(variable, ""), snapshot.host.system)


def _experiment_for(snapshot: Snapshot, fix: Fix) -> Experiment | None:
    """Return the experiment that tries a fix, or None if it cannot be tried without changing a file."""
    if not fix or not all(isinstance(change, _TRIABLE) for change in fix):
        return None
    return Experiment(
        changed_variables(fix, snapshot.variables, snapshot.host.system),
        first=next((change.module for change in fix if isinstance(change, ImportFirst)), ""),
        without=next((paths.parent(change.path) for change in fix if isinstance(change, RenameFile)), ""),
    )
