"""The changes that are worth a trial in one state, best first. Each is worked out only when it is asked for."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from torchdoctor.fix_command import can_try, may_need_other_versions
from torchdoctor.knowledge.companions import companion
from torchdoctor.model.changes import Fix, Satisfy, SetVariable, Upgrade
from torchdoctor.model.failure import LoadFailure, MissingModule, MissingName, NotFound
from torchdoctor.model.grouping import distinct
from torchdoctor.model.names import public, series
from torchdoctor.model.packages import Requirement
from torchdoctor.planning.operations import Install
from torchdoctor.planning.plan import Plan
from torchdoctor.repair.installed import Installed
from torchdoctor.repair.search import missing, suspects
from torchdoctor.repair.search.context import SearchContext
from torchdoctor.repair.search.guesses import Guesses
from torchdoctor.repair.search.hints import is_older
from torchdoctor.repair.search.moved_imports import edit_for
from torchdoctor.repair.search.results import Error
from torchdoctor.repair.search.state import Candidate, State

_MOST_IMPORTED = 4
_MUCH_NEWER = timedelta(days=365)


def replaces_torch(planned: Plan) -> bool:
    return any(isinstance(operation, Install) and operation.has_torch for operation in planned.operations)


class Candidates:
    def __init__(self, state: State, context: SearchContext) -> None:
        self._state, self._context = state, context
        self._packages, self._hints = state.packages, context.hints
        self.guesses: dict[str, Guesses] = {}

    def __iter__(self) -> Iterator[Candidate]:
        errors = self._state.result.errors
        open_errors = [error for error in errors if error.root is None or may_need_other_versions(error.root)]
        self._hints.index.prefetch(suspect.name for error in open_errors for suspect in self._suspects(error))
        first_fixes = [change for error in errors if error.root and error.root.fixes for change in error.root.fixes[0]]
        if len(errors) > 1 and not open_errors and can_try(whole := self._plan(first_fixes)):
            yield Candidate("", plan=whole)
        yield from self._asked_for(open_errors)
        yield from self._from_urls(open_errors)
        for error in errors:
            yield from self._with_evidence(error, is_open=error in open_errors)
        for error in open_errors:
            yield from self._likely_guesses(error)
        for error in open_errors:
            yield from self._last_resorts(error)
        for guesses in list(self.guesses.values()):
            yield from guesses.others()

    def _asked_for(self, errors: Sequence[Error]) -> Iterator[Candidate]:
        """Install what the user or the project names, once."""
        if any(candidate.is_optional for candidate in self._state.candidates):
            return
        allowed = tuple(wanted for wanted in self._context.options.with_packages if not self._packages.meets(wanted))
        if allowed and not self._state.parent:
            yield Candidate("you allowed it", allowed)
        if any(self._lacks_package(error) for error in errors):
            yield from missing.from_project(self._context.pins.listed, self._packages, self._hints)

    def _from_urls(self, errors: Sequence[Error]) -> Iterator[Candidate]:
        """Install what the user or the project takes from a URL or a folder, and the environment lacks."""
        for wanted in self._context.pins.from_urls if any(map(self._lacks_package, errors)) else ():
            if wanted.key not in self._packages:
                planned = self._context.plan_for(self._state, f"install {wanted.name}", [Install((wanted,))])
                yield Candidate("the project lists it", plan=planned)

    def _with_evidence(self, error: Error, *, is_open: bool) -> Iterator[Candidate]:
        failure, provider = error.failure, suspects.provider_of(error, self._packages)
        fixes = error.root.fixes if error.root else ()
        if is_open:
            yield from self._unmet_requirements(error)
        if is_open and isinstance(failure, MissingModule) and provider is None:
            yield from self._from_project(failure)
        if provider and not provider.can_move:
            yield from self._edit(error)
        for fix in fixes:
            if not (is_open and self._is_last_resort(fix)):
                yield from self._for_fix(error, fix)
        if not is_open or not isinstance(failure, NotFound):
            return
        if isinstance(failure, MissingModule) and provider is None:
            users = suspects.on_stack(error, self._packages)
            yield from missing.from_metadata(failure, users, self._packages, self._hints)
            provider = missing.from_older_release(failure, users[0], self._packages, self._hints) if users else None
        if provider and provider.can_move:
            yield from self._with_name(error, provider, failure)
            yield from self._edit(error)

    def _from_project(self, failure: MissingModule) -> Iterator[Candidate]:
        """Let Python find the project's own module, or install only the package that the project names for it."""
        context = self._context
        if folder := missing.own_folder_with(failure, context.project_folders):
            entries = filter(None, [str(folder), self._state.environ.get("PYTHONPATH")])
            planned = self._plan([SetVariable("PYTHONPATH", os.pathsep.join(entries))])
            yield Candidate(f"{failure.top_module} is in {folder}", plan=planned)
        else:
            pins, is_uv = context.pins, context.snapshot.tools.project_manager == "uv"
            listed = [
                entry
                for entry in pins.asked_for
                if entry.requirement in pins.listed
                or (is_uv and pins.is_tied_to_source(entry.name, context.installer.settings))
            ]
            named = [*listed, *context.in_instructions]
            yield from missing.from_entries(failure, named, self._packages, self._hints)

    def _unmet_requirements(self, error: Error) -> Iterator[Candidate]:
        """Meet what the packages in the error declare, and the project's pins of them."""
        names = [package.name for package in suspects.involved_in(error, self._packages)]
        for wanted, required_by in self._packages.unmet():
            if required_by in names and wanted.key in self._packages and self._packages[wanted.key].can_move:
                yield Candidate(f"{self._packages[required_by]} requires {wanted}", (wanted,))
        for wanted in self._context.pins.listed:
            was_moved = wanted.key in self._packages.changed_since(self._state.path[0].packages)
            if wanted.key in names and not was_moved and not self._packages.meets(wanted):
                nearest = missing.nearest_installable(wanted, self._hints)
                if nearest and not self._packages.meets(nearest) and self._packages[wanted.key].can_move:
                    yield Candidate(f"the project lists {wanted}", (nearest,))

    def _for_fix(self, error: Error, fix: Fix) -> Iterator[Candidate]:
        """Let the installer resolve a fix that only asks for other versions. Any other is tried as it is planned."""
        planned = self._plan(fix)
        bounds = tuple(filter(None, map(self._as_bound, fix)))
        is_plain = all(
            isinstance(operation, Install) and not (operation.has_torch or operation.index or operation.page)
            for operation in planned.operations
        )
        reason = error.root.summary if error.root else ""
        if len(bounds) == len(fix) and is_plain and planned.operations:
            yield Candidate(reason, bounds)
        elif can_try(planned):
            yield Candidate(reason, plan=planned)

    def _as_bound(self, change: object) -> Requirement | None:
        if isinstance(change, Upgrade) and (package := self._packages.get(Requirement(change.package).key)):
            return Requirement(package.name, f">{public(package.version)}") if package.can_move else None
        if isinstance(change, Satisfy) and not change.requirement.conda:
            package = self._packages.get(change.requirement.key)
            return change.requirement if package is None or package.can_move else None
        return None

    def _is_last_resort(self, fix: Fix) -> bool:
        """An upgrade is a guess, and torch stays as long as another package can move in its place."""
        is_guess = any(isinstance(change, Upgrade) for change in fix)
        return is_guess or ("torch" in self._packages and replaces_torch(self._plan(fix)))

    def _with_name(self, error: Error, provider: Installed, failure: NotFound) -> Iterator[Candidate]:
        release = self._hints.newest_with_name(provider.name, failure, f"!={public(provider.version)}")
        if release is None:
            return
        what = f"{failure.module}.{failure.name}" if isinstance(failure, MissingName) else failure.module
        users = [package.name for package in suspects.on_stack(error, self._packages) if package != provider]
        specifier = f"<={release.version.public}"
        if is_older(provider.version, release.version):
            specifier = f">{public(provider.version)},{specifier}"
        else:
            self._guesses_for(provider, error).specifier = specifier
        reason = f"{provider} lacks {what}, which {users[0] if users else 'your program'} uses"
        yield Candidate(reason, (Requirement(provider.name, specifier),))

    def _edit(self, error: Error) -> Iterator[Candidate]:
        if planned := edit_for(error, self._state, self._context):
            yield Candidate(error.summary, plan=planned)

    def _likely_guesses(self, error: Error) -> Iterator[Candidate]:
        """Take turns among the suspects. Each joins a round later than the one before it."""
        if self._lacks_package(error) and not suspects.on_stack(error, self._packages):
            return
        # The search itself chose an old version of each package that it added, and the one that failed may be too old.
        innermost = next(iter(suspects.on_stack(error, self._packages)), None)
        if innermost and innermost.can_move and innermost.name not in self._state.path[0].packages:
            is_listed = any(wanted.key == innermost.name and wanted.specifier for wanted in self._context.pins.listed)
            yield from () if is_listed else self._guesses_for(innermost, error).newer()
        movable = [suspect for suspect in self._suspects(error) if suspect.can_move]
        movable.sort(key=lambda suspect: self._rank(suspect, error))
        waiting = [self._guesses_for(suspect, error) for suspect in movable]
        taking_turns: list[Iterator[Candidate]] = []
        while waiting or taking_turns:
            taking_turns += [waiting.pop(0).likely()] if waiting else []
            for source in taking_turns[:]:
                if candidate := next(source, None):
                    yield candidate
                else:
                    taking_turns.remove(source)

    def _rank(self, suspect: Installed, error: Error) -> int:
        """The likeliest is much newer than a package that uses it. The next is the one that the user's code calls."""
        stack, released = suspects.on_stack(error, self._packages), self._hints.date_of(suspect)
        dates = [self._hints.date_of(other) for other in stack if other != suspect]
        called = suspects.called_by_user(error, self._packages)
        if suspect in stack and suspect not in called:
            return 3  # it only starts the user's code, as pytest does
        if released and any(date and date + _MUCH_NEWER < released for date in dates):
            return 0
        return 1 if suspect in called[:1] or suspect == suspects.provider_of(error, self._packages) else 2

    def _last_resorts(self, error: Error) -> Iterator[Candidate]:
        for fix in filter(self._is_last_resort, error.root.fixes if error.root else ()):
            yield from map(self._asking, self._for_fix(error, fix))
        # torch itself, or a library that has a build for each torch, as it was when the code was written.
        for suspect in itertools.islice(suspects.involved_in(error, self._packages), 1):
            has_known_builds = suspect.goes_with_torch and (suspect.name == "torch" or companion(suspect.name))
            for date, user in self._dates_for(suspect, error)[:1] if has_known_builds else ():
                version = self._hints.current_on(date, suspect.name, self._hints.versions(suspect.name))
                if version and is_older(series(str(version)), series(suspect.version)):
                    planned = self._plan([Satisfy(Requirement(suspect.name, f"<={version.public}"))])
                    if can_try(planned):
                        yield self._asking(Candidate(f"{suspect} is much newer than {user}", plan=planned))

    def _asking(self, candidate: Candidate) -> Candidate:
        if candidate.plan is None or not replaces_torch(candidate.plan):
            return candidate
        question = f"The next trial is to {candidate.plan.title}, which can download several gigabytes. Try it?"
        return Candidate(candidate.reason, plan=candidate.plan, question=question)

    def _suspects(self, error: Error) -> list[Installed]:
        involved = suspects.involved_in(error, self._packages)
        if not error.files or isinstance(error.failure, LoadFailure) or suspects.provider_of(error, self._packages):
            return involved
        imported = suspects.imported_by(self._context.copy.translate(error.files[-1]), self._packages)
        return [*involved, *[other for other in imported if other not in involved and other.can_move][:_MOST_IMPORTED]]

    def _guesses_for(self, suspect: Installed, error: Error) -> Guesses:
        guesses = Guesses(self._hints, suspect, self._dates_for(suspect, error), error.summary)
        return self.guesses.setdefault(suspect.name, guesses)

    def _dates_for(self, suspect: Installed, error: Error) -> list[tuple[datetime, str]]:
        """Return the dates of the code that the suspect has to work with: what is pinned first, and the project."""
        others = distinct(
            [*suspects.on_stack(error, self._packages), *filter(None, [suspects.provider_of(error, self._packages)])]
        )
        others.sort(key=lambda other: other.can_move and other.name not in self._context.pins.project)
        dates = [(date, str(other)) for other in others if other != suspect and (date := self._hints.date_of(other))]
        project = [(self._context.project_date, "the project")] if self._context.project_date else []
        return [*dates[:2], *project] if dates and others[0] != suspect else [*project, *dates[:2]]

    def _lacks_package(self, error: Error) -> bool:
        return isinstance(error.failure, MissingModule) and suspects.provider_of(error, self._packages) is None

    def _plan(self, fix: Fix) -> Plan:
        return self._context.plan(self._state, fix)
