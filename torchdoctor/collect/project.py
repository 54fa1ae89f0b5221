"""Find the project files from which the examined environment is made, and read what they require."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from torchdoctor.collect.fs import read_text
from torchdoctor.collect.pip_config import ask_pip, pip_options
from torchdoctor.collect.tools import version_of
from torchdoctor.collect.uv_options import IndexOptions, ask_uv, with_uvs_form
from torchdoctor.knowledge.companions import is_known_distribution
from torchdoctor.logs.credentials import remove_credentials
from torchdoctor.model.grouping import distinct
from torchdoctor.model.markers import marker_values
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Requirement
from torchdoctor.model.project import Dependency, Project
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.project import folders, pyproject, sources
from torchdoctor.project.environment_file import read_environment_file
from torchdoctor.project.index_options import PackageList, listed_only_elsewhere, named_sources
from torchdoctor.project.lock_file import LockFile
from torchdoctor.project.manifests import read_manifest, read_toml
from torchdoctor.project.owner import Owner
from torchdoctor.project.pins import find_pins, measure
from torchdoctor.project.requirements import RequirementsFile, read_chain
from torchdoctor.project.sources import bare_url, without_login
from torchdoctor.project.text import UnreadableFile
from torchdoctor.project.version_syntax import narrowed

_PYPROJECT = ("pyproject.toml",)
_ENVIRONMENT_FILES = ("environment.yml", "environment.yaml")


class ProjectFiles(NamedTuple):
    project: Project
    index_options: IndexOptions
    urls: Sequence[Requirement]  # with their logins
    lists: Sequence[PackageList]

    def for_printed_plans(self, snapshot: Snapshot, installer: str) -> Project:
        """Without the installer's settings, only the sources of a package's own file are known to be safe for it."""
        used = named_sources(self.index_options.for_pip)
        names = listed_only_elsewhere(self.lists, lambda options: named_sources(options) == used)
        # Without a place that is not shown in full, the installer would go on to the next.
        others = [value for name, value in sources.options_in(self.project.index_options) if name != "--index-url"]
        is_hidden = any("${" in value or "***" in value for value in named_sources(others))
        if is_hidden or (installer == "uv" and self.index_options.uv_differs):  # then no file's sources are safe
            required = {need.key for package in snapshot.packages for need in package.requires}
            names = set(filterfalse(is_known_distribution, required.union(*(one.names for one in self.lists))))
        return replace(self.project, sources=dict.fromkeys(sorted(names), "") | self.project.sources)


def examine_project(snapshot: Snapshot, programs: Sequence[str] = (), *, run_pip: bool = False) -> ProjectFiles:
    """Read the environment's project. The projects of `programs`, the scripts that the user runs, count too.

    Without `run_pip`, only the constraints that a variable names are known, and not those of pip.conf.
    """
    markers = marker_values(snapshot.interpreter, snapshot.host.system)
    urls: Sequence[Requirement] = ()
    lists: list[PackageList] = []
    if snapshot.tools.project_manager:  # beside it, a requirements file is an export of its lock
        project = _managed_project(snapshot, markers)
    else:
        project, urls = _plain_project(snapshot, programs, markers, lists)
    words = project.index_options
    options = IndexOptions(words, uv_folder=project.uv_folder)
    if not project.uv_folder and (uv := snapshot.tools.programs.get("uv")):
        files = [] if snapshot.tools.project_manager else [entry.file for entry in project.dependencies]
        options = with_uvs_form(uv, words, files, snapshot.cwd)
    shown, uv_shown = (tuple(map(without_secrets, each)) for each in (words, options.for_uv))
    dependencies = [_narrowed(entry, snapshot) for entry in project.dependencies]
    project = replace(
        project,
        dependencies=tuple(dependencies),
        indexes={name: without_secrets(url) for name, url in project.indexes.items()},
        index_options=shown,
        uv_options=uv_shown,
        uv_folder=options.uv_folder,
        has_login=(shown, uv_shown) != (words, options.for_uv) or any("${" in word for word in words),
        sources={name: without_secrets(url) for name, url in _other_sources(project, snapshot).items()},
        constraints=tuple(_installers_constraints(snapshot, markers, run_pip)),
    )
    return ProjectFiles(project, options, urls, lists)


def without_secrets(word: str) -> str:
    """Take the login, the query and any token out of a URL."""
    return remove_credentials(without_login(word).partition("?")[0]) if "://" in word else word


def _narrowed(entry: Dependency, snapshot: Snapshot) -> Dependency:
    package = snapshot.package(entry.name)
    return replace(entry, specifier=narrowed(entry.specifier, package.version if package else ""))


def _other_sources(project: Project, snapshot: Snapshot) -> dict[str, str]:
    """Return where each package comes from, unless the project's index options lead there. The lock file knows best."""
    named = {entry.name: project.indexes.get(entry.index, "") for entry in project.dependencies if entry.index}
    # An installed package's metadata tells whether it is from a URL, and an extra may offer one in place of a release.
    released = {entry.name for entry in project.dependencies if entry.is_required and not entry.has_url}
    from_urls = {entry.name for entry in project.dependencies if entry.has_url and not snapshot.package(entry.name)}
    named |= dict.fromkeys(sorted(from_urls - released), "")
    named |= {entry.name: "" for entry in project.dependencies if entry.path}
    options = list(map(without_login, project.index_options)) or [sources.PYPI]
    is_pypi = {entry.name for entry in project.dependencies if entry.index.lower() == "pypi"}  # Poetry's has no URL
    found = named | dict.fromkeys(is_pypi, sources.PYPI) | project.sources
    return {name: url for name, url in found.items() if without_login(url) not in options}


def _installers_constraints(snapshot: Snapshot, markers: dict[str, str], run_pip: bool) -> list[Dependency]:
    if snapshot.torch is not None and snapshot.torch.installer == "uv":
        places = os.environ.get("UV_CONSTRAINT", "").split()
    else:
        listing = ask_pip(snapshot.interpreter.executable) if run_pip else ""
        places = pip_options(listing, os.environ).get("constraint", "").split()
    files = [url2pathname(urlsplit(place).path) if place.startswith("file:") else place for place in places]
    chains = [read_chain(os.path.join(snapshot.cwd, file), markers, True) for file in files if "://" not in file]
    return [entry for chain in chains for entry in chain.entries if entry.specifier]


def _plain_project(
    snapshot: Snapshot, programs: Sequence[str], markers: dict[str, str], lists: list[PackageList]
) -> tuple[Project, Sequence[Requirement]]:
    """Each file that counts is added to `lists`."""
    interpreter = snapshot.interpreter
    installed = {package.key: package.version for package in snapshot.packages if not package.hidden}
    pins = find_pins(interpreter, snapshot.host.system, snapshot.cwd, installed, programs)
    lists += pins.lists
    requirements_file = _source_of(pins.files[0]) if pins.files else ""
    project = Project(
        dependencies=pins.entries,
        requirements_file=requirements_file,
        index_options=pins.index_options,
        rival_indexes=pins.rival_indexes,
        unreadable=pins.unreadable,
        has_hashes="--hash" in read_text(requirements_file).replace("\0", ""),
    )
    scripts = folders.real_scripts(snapshot.cwd, programs)
    nearby = folders.nearby_folders(snapshot.cwd, interpreter.prefix, scripts)
    prefix = folders.real(interpreter.prefix)
    in_use = [folder for folder in nearby if folders.uses_environment(folder, prefix, scripts)]
    if path := _first([folder for folder in in_use if not folders.other_environment(folder, prefix)], _PYPROJECT):
        project = _with_pyproject(project, path, snapshot, markers, lists)
    if interpreter.conda and (path := _first(nearby, _ENVIRONMENT_FILES)):
        project = _with_environment_file(project, path, Path(interpreter.prefix), installed, markers, lists)
    dockerfile = _first(nearby, ("Dockerfile", "Containerfile"))
    if dockerfile and snapshot.host.container and "install" in read_text(dockerfile):
        project = replace(project, dockerfile=dockerfile)
    return project, pins.urls


def _managed_project(snapshot: Snapshot, markers: dict[str, str]) -> Project:
    owner = Owner(snapshot.tools.project_manager, snapshot.tools.project_file)
    project, lock = read_manifest(owner, snapshot.interpreter.prefix, markers), LockFile(owner)
    packages = [package for package in snapshot.packages if not package.hidden]
    off_lock, unlocked = tuple(lock.would_replace(packages)), tuple(lock.lacks(packages))
    project = replace(project, locked=lock.versions(), off_lock=off_lock, unlocked=unlocked, sources=lock.sources())
    if main := sources.main_index(filter(None, project.sources.values())):
        options = sources.words_of(sources.index_options(main))
        is_known = list(map(without_login, project.index_options)) == list(options)  # the lock file has no logins
        project = project if is_known else replace(project, index_options=options)
    has_extras = any(entry.extra for entry in project.dependencies)
    if owner.manager == "pixi" or (owner.manager == "poetry" and has_extras):  # Poetry is slow to start
        project = replace(project, manager_version=version_of(snapshot.tools.programs.get(owner.manager, "")))
    return project


def _source_of(requirements_file: str) -> str:
    """Return the file to edit in place of a requirements file.

    pip-compile makes requirements.txt from requirements.in, and would drop a line that is added to it.
    """
    source = os.path.splitext(requirements_file)[0] + ".in"
    return source if os.path.isfile(source) else requirements_file


def _first(nearby: list[Path], names: tuple[str, ...]) -> str:
    return next((str(folder / name) for folder in nearby for name in names if os.path.isfile(folder / name)), "")


def _with_pyproject(
    project: Project, path: str, snapshot: Snapshot, markers: dict[str, str], lists: list[PackageList]
) -> Project:
    """Add a pyproject.toml whose manager, if it has one, did not make this environment."""
    read = read_manifest(Owner("", path), snapshot.interpreter.prefix, markers)
    if read.index_options and not project.index_options and _uv_uses_indexes_of(path, snapshot):
        project = replace(project, uv_folder=os.path.dirname(path))
    own = canonical(str(read_toml(path).get("project", {}).get("name"))) if read.dependencies else ""
    lists.append(PackageList.of([entry for entry in read.dependencies if entry.name != own], read.index_options))
    return replace(
        project,
        dependencies=project.dependencies + read.dependencies,
        pyproject=read.pyproject,
        indexes=read.indexes,
        index_options=project.index_options or read.index_options,
        unreadable=project.unreadable | read.unreadable,
    )


def _uv_uses_indexes_of(manifest: str, snapshot: Snapshot) -> bool:
    table, uv = read_toml(manifest), snapshot.tools.programs.get("uv")
    own = {url.rstrip("/") for url in pyproject.uv_indexes(table)}
    if not uv or pyproject.first_index(table) not in own:
        return False
    used = {bare_url(url) for _, url in ask_uv(uv, os.path.dirname(manifest), os.environ)}
    return set(map(bare_url, own)) <= {*used, sources.PYPI}  # a mirror may take PyPI's place


def _with_environment_file(
    project: Project,
    path: str,
    prefix: Path,
    installed: dict[str, str],
    markers: dict[str, str],
    lists: list[PackageList],
) -> Project:
    """Add an environment.yml, if it names this environment, has it in its project, or lists what is installed."""
    try:
        file = read_environment_file(path, markers)
    except UnreadableFile as error:
        return replace(project, unreadable={**project.unreadable, path: str(error)})
    folder, real_prefix = Path(path).parent, folders.real(prefix)
    pip = file.pip or RequirementsFile(path)
    if file.name != prefix.name and not folders.holds_environment(folder, real_prefix):
        is_for_another = _has_environment_named(prefix, file.name) or folders.other_environment(folder, real_prefix)
        if is_for_another or not _fits([*file.dependencies, *pip.entries], _conda_versions(prefix) | installed):
            return project
    lists.append(PackageList.of(pip.entries, sources.words_of(pip.index_options)))
    return replace(
        project,
        environment_file=path,
        has_pip_list=file.pip is not None,
        dependencies=tuple(distinct([*project.dependencies, *file.dependencies, *pip.entries])),
        index_options=project.index_options or sources.words_of(pip.index_options),
        unreadable=project.unreadable | pip.unreadable,
    )


def _has_environment_named(prefix: Path, name: str) -> bool:
    """Return whether the conda that made this environment, or has it as its base, has another of that name."""
    return bool(name) and any(os.path.isdir(envs / name / "conda-meta") for envs in (prefix.parent, prefix / "envs"))


def _conda_versions(prefix: Path) -> dict[str, str]:
    """Return the versions of conda's packages. A Snapshot lacks those that have no Python modules."""
    records = (record.stem.rsplit("-", 2) for record in prefix.glob("conda-meta/*-*-*.json"))
    return {canonical(name): version for name, version, _build in records}


def _fits(entries: Sequence[Dependency], installed: dict[str, str]) -> bool:
    fit = measure([entry for entry in entries if entry.name not in ("python", "pip")], installed)
    return fit.required > 0 and fit.is_mostly_installed and fit.is_mostly_met
