"""What to install for a module that no installed package provides.

A module's name is never taken for a package's, since a package of that name on the index may be a stranger's. The name
must come from the user, the project, or the metadata of a package that is installed.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from torchdoctor.knowledge.companions import companion, distribution_for
from torchdoctor.knowledge.popular import is_library
from torchdoctor.model.failure import MissingModule
from torchdoctor.model.grouping import distinct
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Requirement
from torchdoctor.model.project import Dependency
from torchdoctor.repair.installed import Installed, Packages
from torchdoctor.repair.search.hints import Hints, is_older, last_of_each_series
from torchdoctor.repair.search.state import Candidate


def from_project(listed: Sequence[Requirement], packages: Packages, hints: Hints) -> Iterator[Candidate]:
    """Install what the project lists and the environment lacks. What is built for each torch needs its own plan."""
    missing = [wanted for wanted in listed if wanted.key not in packages and wanted.key != "torch"]
    missing = [wanted for wanted in missing if not _is_built_for_torch(wanted.key)]
    hints.index.prefetch(wanted.key for wanted in missing)
    if bounds := tuple(filter(None, (nearest_installable(wanted, hints) for wanted in missing))):
        yield Candidate("the project lists it", bounds, is_optional=True)


def nearest_installable(wanted: Requirement, hints: Hints) -> Requirement | None:
    """Return the requirement, or else the nearest series that has a wheel for this Python. None if nothing has."""
    versions = hints.versions(wanted.key)
    if not versions:
        return wanted if hints.index.has_project(wanted.key) is None else None
    pinned = wanted.specifier.lstrip("=<~").partition(",")[0].removesuffix(".*")
    with_wheels = [release.version for release in hints.index.releases(wanted.key)]
    later = [version for version in last_of_each_series(versions) if is_older(pinned, version)]
    if hints.versions(wanted.key, wanted.specifier):
        # A source archive that old seldom still builds or works, so a wheel of the next series is the safer choice.
        has_wheel_soon = any(version in with_wheels for version in later[-2:])
        if not (hints.needs_build(wanted) and has_wheel_soon):
            return wanted
        later = [version for version in later if version in with_wheels]
    return Requirement(wanted.name, f"<={later[-1].public}" if later else "", extras=wanted.extras)


def from_metadata(
    failure: MissingModule, users: Sequence[Installed], packages: Packages, hints: Hints
) -> Iterator[Candidate]:
    """Install a requirement, also an optional or a former one, that holds the module. `users` were on the stack."""
    for source, requirements in _requirement_lists(users, packages, hints):
        wanted = _holding(failure, requirements, packages, hints)
        if wanted and (candidate := _as_listed(wanted, failure, source, hints)):
            yield candidate
            return


def from_entries(
    failure: MissingModule, entries: Sequence[Dependency], packages: Packages, hints: Hints
) -> Iterator[Candidate]:
    """Install a package that holds the module, as one of the project's files names it, or else in any version."""
    files = {entry.requirement: os.path.basename(entry.file) for entry in reversed(entries)}
    plain = [entry.requirement for entry in entries if entry.name != "torch" and not companion(entry.name)]
    wanted = _holding(failure, plain, packages, hints)
    if wanted and (candidate := _as_listed(wanted, failure, files[wanted], hints)):
        yield candidate
        if wanted.specifier:
            yield replace(candidate, bounds=(replace(wanted, specifier=""),))


def _holding(
    failure: MissingModule, requirements: Sequence[Requirement], packages: Packages, hints: Hints
) -> Requirement | None:
    """Return the first that is named like the module and has it. Without a wheel to look into, the name must match."""
    stem, known = canonical(failure.top_module), canonical(distribution_for(failure.top_module))
    absent = [wanted for wanted in requirements if wanted.key not in packages]
    alike = [wanted for wanted in absent if stem in wanted.key or wanted.key == known]
    for wanted in sorted(alike, key=lambda wanted: len(wanted.key)):
        releases = hints.index.releases(wanted.key)
        if hints.has(releases[0], failure) if releases else wanted.key in (stem, known):
            return wanted
    return None


def _as_listed(wanted: Requirement, failure: MissingModule, source: str, hints: Hints) -> Candidate | None:
    nearest = nearest_installable(wanted, hints)
    reason = f"it provides {failure.top_module}, and {source} lists {wanted}"
    return Candidate(reason, (nearest,)) if nearest else None


def own_folder_with(failure: MissingModule, folders: Sequence[Path]) -> Path | None:
    """Return the folder of the project that holds the module, where that is the project's own."""
    name = failure.top_module
    for folder in () if is_library(name) else folders:
        for place in (folder, folder / "src"):
            if (place / f"{name}.py").is_file() or any((place / name).glob("*.py")):
                return place
    return None


def from_older_release(failure: MissingModule, user: Installed, packages: Packages, hints: Hints) -> Installed | None:
    """Return the installed package that held this top-level module when `user` was released."""
    date = hints.date_of(user)
    others = [package for package in packages.values() if package.can_move and package != user]
    if date is None:
        return None
    hints.index.prefetch(package.name for package in others)
    for package in others:
        releases = {release.version: release for release in hints.index.releases(package.name)}
        version = hints.current_on(date, package.name, list(releases))
        if version and is_older(version, package.version) and hints.has(releases[version], failure):
            return package
    return None


def _requirement_lists(
    users: Sequence[Installed], packages: Packages, hints: Hints
) -> Iterator[tuple[str, list[Requirement]]]:
    for package in distinct([*users, *packages.values()]):
        plain = packages.requirements_in(package.requires_dist)
        yield str(package), [*plain, *packages.optional_requirements_of(package)]
    # A package may have used what one of its requirements brought along in its day.
    if users and (date := hints.date_of(users[0])):
        for wanted in packages.requirements_in(users[0].requires_dist):
            releases = {release.version: release for release in hints.index.releases(wanted.key)}
            if version := hints.current_on(date, wanted.key, list(releases)):
                yield str(releases[version]), packages.requirements_in(hints.requires_dist(releases[version]))


def _is_built_for_torch(name: str) -> bool:
    known = companion(name)
    return known is not None and bool(known.sdist or known.for_torch or known.pages)
