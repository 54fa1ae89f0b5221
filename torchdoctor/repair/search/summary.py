"""What a search has found, in the terms that the user is shown."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchdoctor.collect.packages.integrity import edited_files
from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model.failure import MissingModule
from torchdoctor.model.grouping import distinct
from torchdoctor.model.names import canonical, numbers
from torchdoctor.model.packages import Requirement
from torchdoctor.model.report import Addition, Run, VersionChange
from torchdoctor.planning.additions import merged
from torchdoctor.planning.operations import names_of
from torchdoctor.planning.plan import Plan, in_sequence
from torchdoctor.project.sources import PYPI, options_in, without_login
from torchdoctor.repair.installed import Installed, Packages
from torchdoctor.repair.search import suspects
from torchdoctor.repair.search.blame import how_to_allow
from torchdoctor.repair.search.context import SearchContext
from torchdoctor.repair.search.hints import is_older, last_of_each_series
from torchdoctor.repair.search.namesakes import notes_on_namesakes
from torchdoctor.repair.search.search import Search
from torchdoctor.repair.search.state import State
from torchdoctor.repair.search.trials import Trials


def whole_plan(end: State, context: SearchContext) -> Plan:
    whole = in_sequence(end.plans, context.installer.commands)
    steps = [
        replace(step, argv=tuple(map(without_login, step.argv))) if isinstance(step, Run) else step
        for step in whole.steps
    ]
    notes = list(whole.notes)
    replaced = context.pins.replaced_in(end.packages)
    if replaced or context.pins.broken_in(end.packages):  # a release that was left out might have kept the pin
        notes += notes_on_namesakes(context)
    notes += _on_ways_to_keep_pins(end, context)
    if replaced:
        pins = ", ".join(map(str, replaced))
        notes.append(f"This replaces the project's {pins}: no wheel for this Python, or no working one.")
        notes += _older_python(replaced, end.packages, context)
    additions = [addition for addition in whole.additions if addition.replaces not in map(str, replaced)]
    for pin in replaced:
        file = next(entry.file for entry in context.pins.dependencies if entry.name == pin.key)
        line = replace(pin, specifier=f"=={end.packages[pin.key].version}")
        additions.append(Addition(file, (str(line),), replaces=str(pin)))
    start = end.path[0].packages
    old = filter(None, (start[change.name].distribution for change in changes(end) if change.name in start))
    if edited := ", ".join(path for distribution in old for path in edited_files(distribution)):
        notes.append(f"This replaces files that were edited after their install, which --undo puts back: {edited}")
    return replace(whole, steps=steps, notes=distinct(notes), additions=merged(additions))


def changes(end: State) -> dict[VersionChange, str]:
    """Return the net changes with their reasons, those that fix an error first."""
    before, after = end.path[0].packages, end.packages
    reasons = {name: reason for candidate in end.candidates for name, reason in candidate.reasons_by_name.items()}
    changed = after.changed_since(before)
    reinstalled = [
        name
        for candidate in end.candidates
        if candidate.plan and not candidate.bounds
        for operation in candidate.plan.operations
        for name in names_of(operation)
    ]
    explained = {}
    for name in distinct([*reasons, *changed]):
        if name in changed or (name in reinstalled and name in after):
            explained[after.version_change(name, before)] = reasons.get(name) or _why_it_follows(name, end)
    return explained


def reasons_for_failure(state: State, search: Search, trials: Trials, context: SearchContext) -> Iterator[str]:
    if limit := trials.budget.limit_reached:
        yield f"The search stopped after {limit}."
    if kept := distinct(pin.name for pin in search.kept_in_the_way):
        yield f"Other versions of {', '.join(kept)} were not tried, because of --keep."
    if needed := [name for name, is_allowed in trials.may_remove.items() if not is_allowed]:
        yield f"Plans that remove {', '.join(needed)} were not tried."
    if diverted := state.result.diverted:
        yield f"A trial's writes to {diverted[0]} were discarded, which may matter. {how_to_allow(diverted[0])}"
    for error in () if state.result.stopped else state.result.errors:
        for suspect in suspects.involved_in(error, state.packages):
            if suspect.kept_because:
                yield f"Other versions of {suspect.name} were not tried: {suspect.kept_because}."
            elif suspect.can_move:
                yield from _on_releases_left_out(suspect, context)
        if isinstance(error.failure, MissingModule) and not suspects.provider_of(error, state.packages):
            yield _on_missing_module(error.failure.top_module, state, context)
    yield from notes_on_namesakes(context)
    yield from _on_projects_index(context)
    for limit in context.hints.index.limits():
        yield f"note: {context.installer.without_secrets(limit)}"


def _on_projects_index(context: SearchContext) -> Iterator[str]:
    options, settings = context.installer.commands.index_options(), context.installer.settings
    urls = [url for option, url in options_in(options) if option in ("--index-url", "--default-index")]
    is_alone = len(settings.indexes) == 1 and not settings.has_source(PYPI)
    if urls and is_alone and not context.snapshot.tools.project_manager:
        yield f"The project's index {urls[-1]} takes the place of PyPI, so public packages must be on it too."


def _on_ways_to_keep_pins(end: State, context: SearchContext) -> Iterator[str]:
    """Name the releases that were left out where the search first gave up a pin."""
    before = next((state.parent for state in end.path if context.pins.broken_in(state.packages)), None)
    if before is None:
        return
    for error in before.result.errors:
        for suspect in suspects.involved_in(error, before.packages):
            if suspect.can_move:
                yield from _on_releases_left_out(suspect, context)


def _on_releases_left_out(suspect: Installed, context: SearchContext) -> Iterator[str]:
    name, hints = suspect.name, context.hints
    if yanked := hints.index.yanked(name):
        yield f"Yanked releases of {name} were not tried: {', '.join(map(str, yanked[:5]))}."
    usable = set(hints.versions(name))
    unmet = [wanted for wanted in context.options.with_packages if not context.pins.start.meets(wanted)]
    asked_for = [wanted.specifier for wanted in unmet if wanted.key == name]
    pins = [pin.specifier for pin in context.pins.in_force(context.pins.start, may_break=False) if pin.key == name]
    allowed = [version for version in hints.index.with_source(name) if satisfies(str(version), ",".join(pins))]
    untried = [version for version in last_of_each_series(allowed) if version not in usable]
    untried = [version for version in untried if not any(satisfies(str(version), asked) for asked in asked_for)]
    older = [version for version in untried if is_older(version, suspect.version)]
    if examples := ", ".join(map(str, older[:3])):
        yield (
            f"Releases of {name} with no wheel for this Python were not tried, such as {examples}. "
            f"To compile one, add `--with {name}==VERSION`."
        )


def _on_missing_module(module: str, state: State, context: SearchContext) -> str:
    name = canonical(module)
    for entry in (*context.pins.dependencies, *context.in_instructions):
        if entry.name == name and name not in state.packages and not (entry.is_optional or entry.conda):
            reason = "no release from its source could be used"
            if context.pins.comes_from_elsewhere(name):
                reason = "no fix was found on its own source. Install it as you install the project"
            return f"{entry.file} lists {entry.requirement}, but {reason}."
    return (
        f"Nothing that is installed or listed is known to provide {module}. If the package that you trust for "
        f"it is {name}, add `--with {name}`."
    )


def _why_it_follows(name: str, end: State) -> str:
    """Explain a change that the installer chose."""
    before, after = end.path[0].packages, end.packages
    if name not in after:
        return "nothing requires it any more"
    for wanted, required_by in before.required:
        if required_by == name and before.meets(wanted) and not after.meets(wanted):
            return f"{before[name].version} requires {wanted}"
    for wanted, required_by in after.required:
        if wanted.key == name and not before.meets(wanted):
            return f"{required_by} requires {wanted}" if name in before else f"required by {required_by}"
    return ""


def _older_python(replaced: Sequence[Requirement], packages: Packages, context: SearchContext) -> Iterator[str]:
    """Name the newest Python that has wheels for each exact pin and for what that pins, if it is not this one."""
    hints, index = context.hints, context.hints.index
    pinned = [found for pin in replaced for found in index.releases(pin.key) if pin.specifier == f"=={found.version}"]
    required = [wanted for release in pinned for wanted in packages.requirements_in(hints.requires_dist(release))]
    exact = [pin for pin in (*replaced, *required) if pin.specifier.startswith("==")]
    newest = min(filter(None, (index.newest_python(pin.key, pin.specifier) for pin in exact)), default=0)
    if 0 < newest < numbers(context.snapshot.interpreter.version)[1]:
        yield f"Those pins have wheels up to Python 3.{newest}. With that Python, they may install as they are."
