"""The Plan: the one object that is shown, tried and run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model import paths
from torchdoctor.model.changes import Change, Fix, Obstacle
from torchdoctor.model.report import Addition, Edit, Manual, PlanStep, Remedy, Run, SetEnv
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning import installers, overlay
from torchdoctor.planning.additions import additions_for, notes_on
from torchdoctor.planning.context import knows_host
from torchdoctor.planning.dependents import respecting_dependents
from torchdoctor.planning.goal import Goal, goal_for
from torchdoctor.planning.installers import conda
from torchdoctor.planning.managers import manager_for, why_it_will_not_last
from torchdoctor.planning.operations import (
    Compile,
    CondaInstall,
    CondaRemove,
    Install,
    Move,
    Operation,
    Prerequisite,
    Uninstall,
    names_of,
)
from torchdoctor.planning.requirements import broken_pins, pins_of
from torchdoctor.planning.system import with_users_rights

_START_UP_FILES = {"posix": "~/.bashrc or ~/.zshrc", "fish": "config.fish"}


@dataclass(frozen=True)
class Plan:
    title: str
    steps: list[PlanStep]
    notes: list[str]
    obstacles: list[Obstacle]
    operations: list[Operation]  # what the steps do
    additions: list[Addition] = field(default_factory=list)

    @property
    def has_prerequisite(self) -> bool:
        """Whether the user must do something before the commands can run."""
        return any(isinstance(operation, Prerequisite) for operation in self.operations)

    def as_remedy(self, *, proven: bool) -> Remedy:
        return Remedy(self.title, tuple(self.steps), proven, tuple(self.notes), tuple(self.additions))


def plan(snapshot: Snapshot, changes: Iterable[Change], *, extra_index: bool = True) -> Plan:
    """Return a plan that no trial checks, and whose commands therefore must keep the pins and the other packages."""
    return plan_for(snapshot, respecting_dependents(snapshot, goal_for(snapshot, changes, extra_index=extra_index)))


def keeping_pins_first(snapshot: Snapshot, fixes: Sequence[Fix], *, extra_index: bool) -> Sequence[Fix]:
    """If the first fix breaks a pin, and a later one has commands and breaks none, put that one first."""
    if len(fixes) < 2 or not any(pin.specifier for pin in pins_of(snapshot)):
        return fixes
    plans = [plan(snapshot, fix, extra_index=extra_index) for fix in fixes]
    keeps = [
        any(map(names_of, planned.operations)) and not broken_pins(snapshot, planned.operations) for planned in plans
    ]
    if not broken_pins(snapshot, plans[0].operations) or not any(keeps):
        return fixes
    best = keeps.index(True)
    return [fixes[best], *fixes[:best], *fixes[best + 1 :]]


def plan_for(snapshot: Snapshot, goal: Goal, installer: installers.Installer | None = None) -> Plan:
    installer = installer or installers.installer_for(snapshot)
    manager = manager_for(snapshot, goal.operations)
    managed = [operation for operation in goal.operations if manager and manager.takes(operation)]
    steps: list[PlanStep] = []
    operations, notes = list(goal.operations), list(goal.notes)
    for operation in goal.operations:
        if manager and operation in managed:
            own = manager.steps(operation)
            operations += [Prerequisite(step) for step in own if isinstance(step, Manual)]
            steps += own
        else:
            steps += _steps(snapshot, installer, operation)
        if manager and isinstance(operation, Compile):
            manager.after_compiling(operation)

    plain = [operation for operation in goal.operations if operation not in managed]
    if any(isinstance(operation, (Install, Compile, Uninstall)) for operation in plain):
        if install := _install_after_removing_torch(snapshot, plain):
            steps.insert(0, installer.dry_run(install))
            notes.append("Go on only if the dry run succeeds, since the next command removes torch.")
        steps = [*installer.preparation(), *steps]
        notes += installer.notes()
        if snapshot.project.has_login and set(installer.index_options()) - {"--project", installer.index_folder()}:
            notes.append("The index is shown without its login or variables. Put them in as your project has them.")
        if overlay.is_needed(snapshot):
            steps = overlay.around(snapshot, steps)
    additions = manager.additions if manager else additions_for(snapshot, goal.operations)
    if manager:
        notes += manager.notes
        if managed:
            notes += manager.cautions()
    elif any(map(names_of, goal.operations)):
        notes += why_it_will_not_last(snapshot, goal.operations)
    if any(isinstance(operation, SetEnv) for operation in goal.operations):
        notes.append(_on_variables(snapshot))
    notes += notes_on(snapshot.project, goal.operations, additions)
    if managed or additions:
        notes += [f"Some pins of {file} are unknown: {why}." for file, why in snapshot.project.unreadable.items()]
    steps = [with_users_rights(snapshot.host, step) for step in steps]
    return Plan(goal.title, steps, notes, goal.obstacles, operations, additions)


def plan_of_edits(title: str, edits: Iterable[Edit], notes: Iterable[str]) -> Plan:
    """Return a plan that only edits source files, and so needs no installer."""
    return Plan(title, list(edits), list(notes), obstacles=[], operations=[])


def in_sequence(plans: Sequence[Plan], installer: installers.Installer) -> Plan:
    """Return one plan that carries out each of these in turn, and prepares the installer once."""
    steps, preparation = [step for planned in plans for step in planned.steps], installer.preparation()
    return Plan(
        ", then ".join(planned.title for planned in plans),
        [step for index, step in enumerate(steps) if step not in preparation or step not in steps[:index]],
        [note for planned in plans for note in planned.notes],
        obstacles=[],
        operations=[operation for planned in plans for operation in planned.operations],
        additions=[addition for planned in plans for addition in planned.additions],
    )


def _install_after_removing_torch(snapshot: Snapshot, operations: list[Operation]) -> Install | None:
    """Return the install of torch that follows an uninstall of it, if a dry run can check it first.

    conda's torch must be removed first, and so must several in one folder. pip has had --dry-run since 22.2.
    """
    torch, pip = snapshot.torch, snapshot.package("pip")
    if torch is None or overlay.is_needed(snapshot) or (pip and not satisfies(pip.version, ">=22.2")):
        return None
    removed = [operation.name for operation in operations if isinstance(operation, (Uninstall, CondaRemove))]
    installs = [operation for operation in operations if isinstance(operation, Install) and operation.has_torch]
    return installs[0] if installs and {torch.name, torch.conda_name} & set(removed) else None


def _steps(snapshot: Snapshot, installer: installers.Installer, operation: Operation) -> list[PlanStep]:
    if isinstance(operation, (Install, Compile, Uninstall)):
        return [*installer.commands(operation)]
    if isinstance(operation, (CondaInstall, CondaRemove)):
        return [conda.step(snapshot, operation)]
    if isinstance(operation, Move):
        return [move_step(snapshot, operation)]
    return [operation.step if isinstance(operation, Prerequisite) else operation]


def move_step(snapshot: Snapshot, move: Move) -> PlanStep:
    if snapshot.host.system == "windows" or not knows_host(snapshot):
        return Manual(f"Rename {move.source}, for example to {paths.basename(move.destination)}.")
    return Run(("mv", "-n", "--", move.source, move.destination))


def _on_variables(snapshot: Snapshot) -> str:
    place = _START_UP_FILES.get(snapshot.host.shell, "the system's environment variables")
    if snapshot.host.container:
        place = "the Dockerfile's ENV"
    return (
        "That lasts for this shell. To keep it, change it where it is set: "
        f"{place}, an activation script or the job script."
    )
