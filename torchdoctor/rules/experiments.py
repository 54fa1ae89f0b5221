"""Which changes are cheap to try, and what the trials showed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from torchdoctor.model import paths, variables
from torchdoctor.model.changes import AddEntry, Change, DropEntry, ImportFirst, RenameFile, SetVariable
from torchdoctor.model.failure import Failure
from torchdoctor.model.snapshot import Experiment, Snapshot
from torchdoctor.rules.diagnosis import Diagnosis, Fix

_MAX_TRIALS = 6


def changed_variables(changes: Iterable[Change], current: Mapping[str, str], system: str) -> dict[str, str | None]:
    values: dict[str, str | None] = {}
    for change in changes:
        if isinstance(change, SetVariable):
            values[change.variable] = change.value
        elif isinstance(change, (AddEntry, DropEntry)):
            name = change.variable
            value = values.get(name, current.get(name)) or ""
            if isinstance(change, AddEntry):
                values[name] = variables.with_first(name, value, change.entry, system)
            else:
                values[name] = variables.without(name, value, [change.entry], system)
    return values


def experiment_for(snapshot: Snapshot, fix: Fix) -> Experiment | None:
    """None unless a probe can try the whole fix without changing a file."""
    if not fix or not all(
        isinstance(change, (AddEntry, DropEntry, SetVariable, ImportFirst, RenameFile)) for change in fix
    ):
        return None
    return Experiment(
        changed_variables(fix, snapshot.variables, snapshot.host.system),
        first=next((change.module for change in fix if isinstance(change, ImportFirst)), ""),
        without=next((paths.parent(change.path) for change in fix if isinstance(change, RenameFile)), ""),
    )


def cured_by(snapshot: Snapshot, fix: Fix) -> list[Failure]:
    experiment = experiment_for(snapshot, fix)
    passed = next((trial.passed for trial in snapshot.trials if trial.experiment == experiment), ())
    return [failure for failure in snapshot.failures if failure.module in passed]


def is_proven(snapshot: Snapshot, diagnosis: Diagnosis, fix: Fix) -> bool:
    tried = [failure for failure in diagnosis.explains if failure.module]
    return bool(tried) and set(tried) <= set(cured_by(snapshot, fix))


def suspect_entries(snapshot: Snapshot) -> list[Fix]:
    """Each entry of a variable that put something into the process, and then all of them together."""
    system, values = snapshot.host.system, snapshot.variables
    drops = [DropEntry(each.via, each.entry) for each in snapshot.libraries if each.via in variables.LIBRARY_PATHS]
    for name in variables.PRELOADS:
        drops += [DropEntry(name, entry) for entry in variables.entries(name, values.get(name, ""), system)]
    drops += [DropEntry(shadow.variable, shadow.entry) for shadow in snapshot.shadows if shadow.variable]
    drops = list(dict.fromkeys(drops))
    spares = {failure.spare for failure in snapshot.failures}
    # Dropping one entry may only uncover the next that has the same library.
    next_in_line = [
        DropEntry(library.via, entry)
        for library in snapshot.libraries
        if library.via in variables.LIBRARY_PATHS
        for entry in variables.entries(library.via, values.get(library.via, ""), system)
        if entry.rstrip("/\\") in {paths.parent(path) for path in library.losers if path not in spares}
    ]
    together = list(dict.fromkeys([*drops, *next_in_line]))
    return [*([drop] for drop in drops), *([together] if len(together) > 1 else [])]


def entry_behind(snapshot: Snapshot, path: str) -> DropEntry | None:
    """The entry of a variable that made the loader take this file."""
    library = snapshot.library_at(path)
    is_from_variable = library is not None and library.via in (*variables.LIBRARY_PATHS, *variables.PRELOADS)
    return DropEntry(library.via, library.entry) if library and is_from_variable else None


def wanted(snapshot: Snapshot, diagnoses: list[Diagnosis]) -> list[Experiment]:
    """The fixes that are worth proving, and where nothing is sure, every suspect."""
    open_questions = [each for each in diagnoses if any(failure.observed for failure in each.explains)]
    fixes = [fix for each in open_questions for fix in each.fixes]
    # A hang is too slow to meet again.
    if any(
        each.code == "library-shadowed" or (each.confidence != "confirmed" and each.code != "import-hung")
        for each in open_questions
    ):
        fixes += [[RenameFile(shadow.path)] for shadow in snapshot.shadows if not shadow.variable][:1]
        fixes += suspect_entries(snapshot)
        fixes += [[ImportFirst(module, snapshot.modules[0])] for module in imports_that_failed_late(snapshot)]
    experiments: list[Experiment] = []
    for experiment in (experiment_for(snapshot, fix) for fix in fixes):
        if experiment and experiment not in experiments:
            experiments.append(experiment)
    return experiments[:_MAX_TRIALS]


def imports_that_failed_late(snapshot: Snapshot) -> list[str]:
    return [each.step for each in snapshot.attempts if each.outcome != "passed" and each.step in snapshot.modules[1:]]
