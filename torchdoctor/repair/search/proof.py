"""Search for a plan that passes on a copy, and keeps the project's pins if any does."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from torchdoctor.collect.machine import open_site
from torchdoctor.collect.project import without_secrets
from torchdoctor.collect.target import examine_target
from torchdoctor.model.errors import InputError
from torchdoctor.model.grouping import distinct
from torchdoctor.model.packages import Requirement
from torchdoctor.model.report import Manual, Run, VersionChange
from torchdoctor.model.request import Request
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning import overlay
from torchdoctor.planning.goal import Goal
from torchdoctor.planning.plan import Plan, plan, plan_for
from torchdoctor.repair.installed import Packages, read_packages
from torchdoctor.repair.installers import InstallerOnCopy
from torchdoctor.repair.sandbox.commands import CommandFailed
from torchdoctor.repair.sandbox.copies import Copy
from torchdoctor.repair.search import summary
from torchdoctor.repair.search.context import SearchContext
from torchdoctor.repair.search.pins import Options, Pins
from torchdoctor.repair.search.results import TargetResult
from torchdoctor.repair.search.search import Search
from torchdoctor.repair.search.simplify import simplified
from torchdoctor.repair.search.state import State
from torchdoctor.repair.search.targets import Imports, Target
from torchdoctor.repair.search.trials import Dialogue, Trials
from torchdoctor.repair.trial import as_writable, copy_for, folders_written_by, starting_variables
from torchdoctor.verdict import Verdict, verdict_on


@dataclass(frozen=True)
class Proof:
    plan: Plan
    changes: dict[VersionChange, str]  # each with its reason, where that is known
    copy: Copy  # on which the plan has run, and nothing since
    result: TargetResult  # of the target on that copy. It has errors if the plan only gets further
    check: Request  # what to examine in place after the plan is applied
    expected: Verdict  # what that gave on the copy
    broken_pins: list[Requirement] = field(default_factory=list)  # which must be given up for this plan
    unreadable: dict[str, str] = field(default_factory=dict)  # the project's files whose pins are unknown, with why


@dataclass
class Searched:
    first: TargetResult | None = None  # of the target before any change
    proof: Proof | None = None
    reasons: list[str] = field(default_factory=list)  # why no plan passes
    copy: Copy | None = None
    has_begun: bool = False  # to look for plans

    @property
    def has_nothing_to_fix(self) -> bool:
        return self.first is not None and self.first.passes

    def real_changes(self) -> list[str]:
        """Return the paths of the real environment and project that are not as they were when the search began."""
        return self.copy.tree.original.changed_since() if self.copy else []


@contextmanager
def prove(
    target: Target, verdict: Verdict, options: Options, dialogue: Dialogue, spare: Copy | None = None
) -> Iterator[Searched]:
    """`verdict` is on the real environment. The copy, `spare` if that will do, lasts as long as the `with` block."""
    real = verdict.snapshot
    packages = read_packages(open_site(examine_target(target.request)), real)
    pins = Pins(as_writable(real), packages, options)
    real = _with_project(real, pins)
    snapshot, searched = as_writable(real), Searched()
    fixes = [fix for root in verdict.to_fix for fix in root.fixes]
    operations = [operation for fix in fixes for operation in plan(snapshot, fix).operations]
    with ExitStack() as stack:
        try:
            dialogue.show_progress("copying the environment")
            if spare is None or folders_written_by(operations):
                spare = stack.enter_context(
                    copy_for(snapshot, operations, dialogue.say, options.programs, options.writable)
                )
            searched.copy = copy = spare
            start, check_reproduced = _reproduce(target, snapshot, packages, copy, dialogue)
            searched.first = start.result
            if start.result.errors and not start.result.stopped:
                installer = InstallerOnCopy(snapshot, copy, start.environ, pins.index_options)
                pins.check_sources(installer)
                context = SearchContext(snapshot, copy, installer, pins, options, target.policy, check_reproduced)
                stack.callback(context.hints.index.close)
                _search(searched, start, target, context, real, dialogue)
        except InputError as error:  # no copy can be made, or the disk has filled up
            searched.reasons.append(str(error))
        yield searched


def _with_project(snapshot: Snapshot, pins: Pins) -> Snapshot:
    """The search knows which scripts run in this environment, and so may count more files than a check does."""
    if snapshot.tools.project_manager:
        return snapshot
    dependencies = tuple(entry for entry in pins.dependencies if entry.specifier)
    return replace(snapshot, project=replace(pins.as_read, dependencies=dependencies))


def _reproduce(
    target: Target, snapshot: Snapshot, packages: Packages, copy: Copy, dialogue: Dialogue
) -> tuple[State, Callable[[], None]]:
    """Return the first state, and a function that raises InputError unless the target fails on the copy too."""
    dialogue.show_progress("reproducing the failure on the copy")
    environ, saved = starting_variables(snapshot), copy.save()
    on_copy = copy.meanwhile(lambda: target.run(copy, environ, None))

    def check_reproduced() -> None:
        if not on_copy.result().errors:
            raise InputError("the failure does not occur on a copy of the environment, so no plan can be proven there")

    if isinstance(target, Imports):  # its errors are known already, so the first candidate is resolved meanwhile
        return State(target.judge(verdict_on(snapshot, target.policy)), packages, environ, saved), check_reproduced
    result = on_copy.result()
    if result.errors and not result.stopped:
        dialogue.say(f"The command fails: {result.errors[0].summary}\n")
    return State(result, packages, environ, saved), check_reproduced


def _search(
    searched: Searched, start: State, target: Target, context: SearchContext, real: Snapshot, dialogue: Dialogue
) -> None:
    for file, why in context.pins.as_read.unreadable.items():
        dialogue.say(f"note: some pins of {file} are unknown: {why}")
    if context.pins.files:
        dialogue.say(f"keeping the pins of {', '.join(context.pins.files)}")
    if files := context.installer.settings.constraint_files:
        dialogue.say(f"keeping to the installer's constraints in {', '.join(map(without_secrets, files))}")
    searched.has_begun = True
    trials = Trials(start, target, context, dialogue)
    search = Search(start, trials, context)
    end = search.run()
    if end is None or not end.result.passes:
        searched.reasons += distinct(summary.reasons_for_failure(end or start, search, trials, context))
    if end is None:
        return
    end = simplified(end, trials)
    whole = summary.whole_plan(end, context)
    if overlay.is_needed(real) and end.operations:
        whole = replace(whole, steps=plan_for(real, Goal(whole.title, end.operations, [], [])).steps)
        _check_overlay(whole, end, target, context, trials)
    trials.restore(end)
    result = end.result
    is_sweep = result.of_others is not None and not isinstance(target, Imports)
    searched.proof = Proof(
        whole,
        summary.changes(end),
        context.copy,
        result,
        check=trials.others.request_for(end) if is_sweep else target.request,
        expected=result.of_others if result.of_others and is_sweep else result.verdict,
        broken_pins=distinct(context.pins.broken_in(end.packages)),
        unreadable=context.pins.as_read.unreadable,
    )


def _check_overlay(whole: Plan, end: State, target: Target, context: SearchContext, trials: Trials) -> None:
    """The search changed the copy in place, so the commands for a new environment on top of it have yet to be run."""
    copy = context.copy
    trials.use_copy(end.path[0])
    try:
        steps = [Run(step.command) for step in whole.steps if isinstance(step, Manual) and step.command]
        context.installer.run(steps, end.environ)
    except CommandFailed as failure:
        raise InputError("\n".join(["a new environment on top of this one fails:", *failure.last_lines(3)])) from None
    result = target.run(copy.with_python(overlay.python(context.snapshot)), end.environ, end.furthest)
    if result.symptoms != end.result.symptoms or result.stopped != end.result.stopped:
        raise InputError("other versions pass in this environment, and fail in a new one on top of it")
