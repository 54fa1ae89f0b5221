"""Keep another project's package of the same name out of the trials. `index/origin.py` tells which those are."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model.grouping import distinct, grouped
from torchdoctor.model.packages import Requirement
from torchdoctor.planning.managers import Manager, manager_for
from torchdoctor.planning.operations import Compile, Install, Operation, names_of
from torchdoctor.repair.sandbox.commands import CommandFailed
from torchdoctor.repair.search.context import SearchContext
from torchdoctor.repair.search.state import State


def namesakes_in(
    versions: Mapping[str, str], named: Collection[str], state: State, context: SearchContext
) -> list[tuple[str, str]]:
    """Return the names and versions that may be another project's. `named` are those that the installer was given."""
    index = context.hints.index
    involved = {name: state.packages.version_of(name) for name in named if name in state.packages} | dict(versions)
    index.prefetch(involved)
    is_one_index = index.has_on_one_index(involved)
    return [
        (name, version)
        for name, version in versions.items()
        if not index.origin(name, is_indirect=is_one_index and name not in named).allows(version)
    ]


def refuse_namesakes(operations: Sequence[Operation], state: State, context: SearchContext) -> None:
    """Raise CommandFailed if a plan that is not resolved first could build or install one by name."""
    index = context.hints.index
    manager = manager_for(context.for_planning(state), operations)
    for step in operations:
        for name in names_of(step):
            if not _keeps_source(step, name, manager, context) and index.origin(name).is_fork:
                raise refusal(Requirement(name), context)
    if _has_own_sources(operations, state, context):
        return
    installs = [step for step in operations if isinstance(step, Install) and not (step.index or step.page)]
    installs = [step for step in installs if not (manager and manager.takes(step) and manager.only_syncs(step))]
    named = [wanted for install in installs for wanted in install.requirements if "@" not in wanted.specifier]
    named += [step.requirement for step in operations if isinstance(step, Compile) and not step.origin]
    for wanted in named:
        if any(satisfies(version, wanted.specifier) for version in index.origin(wanted.key).to_exclude(installed="")):
            raise refusal(wanted, context)


def refusal(wanted: Requirement, context: SearchContext) -> CommandFailed:
    if context.hints.index.origin(wanted.key).is_fork:
        return CommandFailed(f"the {wanted.name} that you have or pin may be a fork")
    return CommandFailed(f"{wanted} could give another project's package, or another build")


def newly_installed_namesakes(state: State, context: SearchContext) -> list[tuple[str, str]]:
    """Return those that the last plan has installed as a side effect."""
    assert state.parent is not None and state.candidate is not None
    if _has_own_sources(state.plans[-1].operations, state.parent, context):
        return []
    after = state.packages
    changed = [after[name] for name in after.changed_since(state.parent.packages) if name in after]
    from_index = {new.name: new.version for new in changed if not (new.is_direct or new.installed_by_conda)}
    return namesakes_in(from_index, state.candidate.reasons_by_name, state.parent, context)


def notes_on_namesakes(context: SearchContext) -> Iterator[str]:
    yield from distinct(context.lock_refusals)
    index = context.hints.index
    doubts = index.doubts()
    for name in [name for name in sorted(doubts) if index.origin(name).is_fork]:
        yield (
            f"The {name} that you have or pin may be a fork: {doubts.pop(name)}. To keep it, get a build that fits "
            f"from the same place. To replace it with a public build, add `--trust {name}`."
        )
    for doubt, names in grouped(sorted(doubts), doubts.__getitem__).items():
        options = " ".join(f"--trust {name}" for name in names)
        yield (
            f"The releases of {', '.join(names)} {doubt}. The search excluded those versions. If you trust them, add "
            f"`{options}`."
        )


def _keeps_source(step: Operation, name: str, manager: Manager | None, context: SearchContext) -> bool:
    """Return whether the step takes the package from where the user does, and so can give another release of a fork."""
    if not isinstance(step, Install):
        return isinstance(step, Compile) and bool(step.origin)
    has_own_index = bool(step.index or step.page)
    if context.pins.comes_from_elsewhere(name):  # which only the manager knows. Under uv, the user changes a source
        return manager is not None and (manager.name == "uv" or not has_own_index)
    return not has_own_index


def _has_own_sources(operations: Sequence[Operation], state: State, context: SearchContext) -> bool:
    """Return whether Poetry or pixi installs them, from sources that we do not read."""
    snapshot = context.for_planning(state)
    return snapshot.tools.project_manager != "uv" and manager_for(snapshot, operations) is not None
