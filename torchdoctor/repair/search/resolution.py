"""Turn bounds into exact versions. The user's installer resolves; this only chooses what to ask it."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.logs.clean import shorten
from torchdoctor.model.grouping import distinct, grouped
from torchdoctor.model.names import canonical, is_version, public
from torchdoctor.model.packages import Requirement
from torchdoctor.repair.index import Release, newest_with
from torchdoctor.repair.index.threads import map_in_threads
from torchdoctor.repair.sandbox.commands import CommandFailed
from torchdoctor.repair.search.context import SearchContext
from torchdoctor.repair.search.hints import is_older
from torchdoctor.repair.search.namesakes import namesakes_in, refusal
from torchdoctor.repair.search.state import Candidate, State

_MOST_ROUNDS = 12
_LINES_SHOWN = 6
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")
# How pip and uv name a package that has no wheel.
_WITHOUT_WHEEL = re.compile(
    r"No matching distribution found for ([\w.-]+)|available for your environment:((?:\n +[\w.-]+)+)"
    r"|Wheels are required for `([\w.-]+)`"
)
_DEPENDENCY = re.compile(r" depends on ([\w.-]+)")


@dataclass(frozen=True)
class Resolution:
    versions: dict[str, str]  # to install
    removed: list[str]
    bounds: tuple[Requirement, ...]  # those of the candidate that were kept, perhaps relaxed
    built: Sequence[str] = ()  # from a source archive


@dataclass
class InstallerRequest:
    """What the installer is asked. Each round adds what its answer has shown, or gives up what it has refused."""

    wanted: dict[str, Requirement]
    # An installer ignores the requirements of installed packages that it is not asked about, so these are named too.
    dependents: list[str] = field(default_factory=list)
    # Upper bounds from the index's hints. They save backtracking, and keep new packages to the project's age.
    hinted: dict[str, str] = field(default_factory=dict)
    # Dependents of which the index shows no release that fits. pip would try every set of the others before it said so.
    doubtful: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    from_source: list[str] = field(default_factory=list)
    namesakes: list[tuple[str, str]] = field(default_factory=list)  # names and versions, which it has chosen before


class Resolver:
    def __init__(self, state: State, candidate: Candidate, context: SearchContext) -> None:
        self._state, self._candidate, self._context = state, candidate, context
        self._packages, self._hints = state.packages, context.hints
        self._request = InstallerRequest({bound.key: bound for bound in candidate.bounds})

    def resolve(self) -> Resolution:
        """Raises CommandFailed with the installer's own explanation."""
        request = self._request
        for name, bound in request.wanted.items():
            if not self._candidate.is_optional and self._hints.index.origin(name).rules_out(bound.specifier):
                raise refusal(bound, self._context)
        request.from_source = [name for name, bound in request.wanted.items() if self._is_only_source(bound)]
        expected = {name: self._hints.versions(name, bound.specifier) for name, bound in request.wanted.items()}
        self._learn_from({name: str(versions[0]) for name, versions in expected.items() if versions})
        self._date_new_requirements()
        failure = CommandFailed("the installer found no set of versions that every installed package accepts")
        for _ in range(_MOST_ROUNDS):
            try:
                versions = self._ask()
            except CommandFailed as error:
                failure = error
                if error.output and self._ask_for_less(error.output):
                    continue
                raise
            if namesakes := namesakes_in(versions, [*request.wanted, *request.dependents], self._state, self._context):
                request.namesakes += namesakes
            elif not self._learn_from(versions):
                if not versions:
                    raise CommandFailed("the installer has nothing to change for it")
                removed = [name for name in self._broken_by(versions) if name in request.removed]
                built = [name for name in request.from_source if name in versions]
                return Resolution(versions, removed, tuple(request.wanted.values()), built)
        raise failure

    def _ask(self) -> dict[str, str]:
        request, state = self._request, self._state
        held = [
            Requirement(name, f"=={public(package.version)}")
            for name, package in self._packages.items()
            if (not package.can_move or package.installed_by_conda) and is_version(package.version)
        ]
        constraints = [*held, *state.bounds, *self._context.pins_in_force(state, self._candidate)]
        constraints += itertools.starmap(Requirement, request.hinted.items())
        constraints += self._against_namesakes()
        names = [Requirement(name) for name in request.dependents if name not in (*request.wanted, *request.removed)]
        installer, wanted = self._context.installer, request.wanted.values()
        doubtful = [name for name in names if name.key in request.doubtful]
        if doubtful and doubtful != names:
            installer.resolve([*wanted, *doubtful], constraints, request.from_source)
        return installer.resolve([*wanted, *names], constraints, request.from_source)

    def _against_namesakes(self) -> list[Requirement]:
        """Return the constraints that keep another project's releases out. Even a dry run builds a source archive."""
        request, index = self._request, self._hints.index
        names = distinct([*request.wanted, *request.dependents, *request.from_source, *dict(request.namesakes)])
        excluded = {name: index.origin(name).to_exclude(self._packages.version_of(name)) for name in names}
        for name, version in request.namesakes:
            excluded[name] = distinct([*excluded[name], version])
        return [Requirement(name, "!=" + ",!=".join(versions)) for name, versions in excluded.items() if versions]

    def _broken_by(self, versions: dict[str, str]) -> list[str]:
        """Return the packages that stay, and whose requirements these versions would no longer meet."""
        return distinct(
            required_by
            for wanted, required_by in self._packages.required
            if required_by not in versions
            and self._packages.meets(wanted)
            and not satisfies(versions.get(wanted.key, ""), wanted.specifier)
        )

    def _learn_from(self, versions: dict[str, str]) -> bool:
        """Name the packages that these versions would break, and date the new ones. Returns whether there were any."""
        request = self._request
        broken = [name for name in self._broken_by(versions) if name not in request.dependents]
        request.dependents += broken
        added = [name for name in versions if name not in self._packages and name not in request.hinted]
        self._hints.index.prefetch([*broken, *added])
        # After an upgrade, the newest release of a dependent is the one to try first.
        if not any(is_older(self._packages[name].version, versions[name]) for name in versions.keys() & self._packages):
            self._hint_at_older(broken, versions)
        dated = {
            name: self._of_projects_age(request.wanted.get(name, Requirement(name)), versions[name]) for name in added
        }
        too_new = {name: version for name, version in dated.items() if version}
        request.hinted |= {name: f"<={version}" for name, version in too_new.items()}
        return bool(broken or too_new)

    def _date_new_requirements(self) -> None:
        """Follow the new packages' requirements in the index. Otherwise each level costs a run of the installer."""
        request, index = self._request, self._hints.index
        level = [wanted for wanted in request.wanted.values() if wanted.key not in self._packages]
        seen = set(request.wanted)

        def requirements_of(wanted: Requirement) -> list[Requirement]:
            newest = self._hints.versions(wanted.key, wanted.specifier)[:1]
            version = self._of_projects_age(wanted, str(newest[0])) if newest else ""
            if version:
                request.hinted[wanted.key] = f"<={version}"
            chosen = [
                release
                for release in index.releases(wanted.key)
                if release.version in newest or release.version.public == version
            ]
            return self._packages.requirements_in(self._hints.requires_dist(chosen[-1])) if chosen else []

        while level and self._context.project_date and self._candidate.is_optional:
            found = [wanted for listed in map_in_threads(requirements_of, level) for wanted in listed]
            by_name = grouped(found, lambda wanted: wanted.key)
            level = [
                Requirement(name, ",".join(wanted.specifier for wanted in same if wanted.specifier))
                for name, same in by_name.items()
                if name not in seen and name not in self._packages
            ]
            seen.update(by_name)
            index.prefetch(wanted.key for wanted in level)
            without_wheel = [new.key for new in level if index.small_sources(new.key) and not index.releases(new.key)]
            request.from_source += filter(self._may_build, without_wheel)

    def _hint_at_older(self, dependents: Sequence[str], versions: dict[str, str]) -> None:
        """Find an older release of each dependent that accepts the versions, which pip would download one by one."""

        def accepts(release: Release) -> bool:
            requirements = self._packages.requirements_in(self._hints.requires_dist(release))
            return all(satisfies(versions.get(wanted.key, ""), wanted.specifier) for wanted in requirements)

        def hint_at(name: str) -> None:
            package, releases = self._packages[name], self._hints.index.releases(name)
            older = [release for release in releases if is_older(release.version, package.version)]
            if package.can_move and (release := newest_with(older, accepts)):
                self._request.hinted[name] = f"<={release.version.public}"
            elif releases and self._is_left_over(name):
                self._request.removed.append(name)
            elif releases:
                self._request.doubtful.append(name)

        map_in_threads(hint_at, dependents)

    def _of_projects_age(self, wanted: Requirement, chosen: str) -> str:
        """Return an older version for a new package, if the chosen one is newer than the project."""
        # Beside packages that are installed and newer, an old version is likelier to fail than the newest.
        is_of_project = self._candidate.is_optional or wanted.key in self._request.wanted
        if self._context.project_date is None or "==" in wanted.specifier or not is_of_project:
            return ""
        date = max(self._context.project_date, self._hints.python_date)
        versions = self._hints.versions(wanted.key, wanted.specifier, sources=wanted.key in self._request.from_source)
        version = self._hints.current_on(date, wanted.key, versions)
        return version.public if version and is_older(version, chosen) else ""

    def _ask_for_less(self, explanation: str) -> bool:
        """Give up the least that the installer's refusal points to. Returns whether there was anything."""
        request = self._request
        mentioned = {canonical(word.rstrip(".")) for word in _NAME.findall(_conclusion(explanation))}
        without_wheel = [
            canonical(name) for groups in _WITHOUT_WHEEL.findall(explanation) for name in " ".join(groups).split()
        ]
        # An older pip only lists such a package among the causes of a conflict.
        dependencies = distinct(map(canonical, _DEPENDENCY.findall(explanation)))
        without_wheel += [name for name in dependencies if self._lacks_wheel(name) and name not in without_wheel]
        hinted = [name for name, bound in request.hinted.items() if bound and name in mentioned]
        sources = [name for name in without_wheel if name not in hinted and self._may_build(name)]
        left_over = [name for name in request.dependents if name in mentioned - {*hinted} and self._is_left_over(name)]
        # pip also names the packages that only require the one at fault, so their hints are given up last.
        if sources:
            request.from_source += sources
        elif left_over:
            request.removed += left_over
        elif hinted:
            request.hinted |= dict.fromkeys(hinted, "")
        elif self._candidate.is_optional and (listed := [name for name in request.wanted if name in mentioned]):
            self._relax(
                next((name for name in listed if name in without_wheel or request.wanted[name].specifier), listed[0])
            )
            return bool(request.wanted)
        elif any(request.hinted.values()):
            request.hinted = dict.fromkeys(request.hinted, "")
        else:
            return False
        return True

    def _is_only_source(self, bound: Requirement) -> bool:
        """Return whether to build it from the start. Under a constraint, pip calls the lack of a wheel a conflict."""
        if self._hints.needs_build(bound):
            return True
        if bound not in self._context.options.with_packages or self._hints.versions(bound.key, bound.specifier):
            return False
        sources = self._hints.index.with_source(bound.key)
        return self._may_build(bound.key) and any(satisfies(str(version), bound.specifier) for version in sources)

    def _lacks_wheel(self, name: str) -> bool:
        return name not in self._packages and self._hints.needs_build(Requirement(name))

    def _may_build(self, name: str) -> bool:
        if name in self._request.from_source or not self._context.installer.allows_source:
            return False
        if any(wanted.key == name for wanted in self._context.options.with_packages):
            return True
        is_known = self._hints.index.has_project(name) is not None
        return self._hints.may_build(name) and (bool(self._hints.index.small_sources(name)) or not is_known)

    def _is_left_over(self, name: str) -> bool:
        """Return whether it is installed only as a requirement of packages that this or an earlier step replaces."""
        package, request, start = self._packages[name], self._request, self._state.path[0].packages
        required_by = [by for wanted, by in self._packages.required if wanted.key == name]
        was_required = bool(required_by) or any(wanted.key == name for wanted, _ in start.required)
        is_bound = any(wanted.key == name for wanted in self._state.bounds)
        was_requested = name in start and start[name].was_requested  # our own steps request all that they move
        is_users = is_bound or was_requested or not package.can_move or package.installed_by_conda
        is_free = was_required and all(by in (*request.wanted, *request.dependents) for by in required_by)
        return is_free and not is_users and name not in request.removed and not self._context.project_names(package)

    def _relax(self, name: str) -> None:
        wanted = self._request.wanted.pop(name)
        if wanted.specifier:
            self._request.wanted[name] = replace(wanted, specifier="")
            self._request.hinted.pop(name, None)


def _conclusion(output: str) -> str:
    """Leave out what pip printed on its way, which names every package."""
    return output[max(output.find("ERROR:"), 0) :]


def explanation_in(output: str) -> list[str]:
    """Return the lines in which an installer says why it has failed, without its general advice."""
    before, end_of_build, _ = output.partition("[end of output]")  # where pip has quoted a build's own words
    if end_of_build:
        return ["a build failed:", *(shorten(line.strip(), 300) for line in before.strip().splitlines()[-2:])]
    text = _conclusion(output).partition("To fix this you could try to")[0].partition("Additionally, some")[0]
    text = re.sub(r" \(from versions: \d.*", "", text).replace("The user requested", "The search asked for")
    lines = [shorten(line.strip(), 300) for line in text.splitlines() if line.strip()]
    lines = [line for line in lines if not line.startswith(("Using Python", "[notice]", "The conflict is caused by"))]
    return lines[:_LINES_SHOWN] if "ERROR:" in output else lines[-_LINES_SHOWN:]
