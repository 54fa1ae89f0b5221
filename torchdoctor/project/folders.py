"""The project folders near the user, and how each stands to the examined environment."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path

_REPOSITORY_MARKS = (".git", ".hg")
_ENVIRONMENT_NAMES = (".venv", "venv", ".env", "env", ".conda")


def project_folders(starts: Iterable[Path]) -> list[Path]:
    """Return each start and its parents, up to the top of its repository and not beyond the home folder."""
    folders = []
    for start in starts:
        for folder in (start, *start.parents):
            folders.append(folder)
            if _is_repository(folder) or folder == _home():
                break
    return list(dict.fromkeys(folders))


def nearby_folders(cwd: str, prefix: str, scripts: Iterable[Path]) -> list[Path]:
    """Return the project folders of the scripts, of the current folder and of the environment, in that order."""
    others = [real(folder) for folder in (cwd, os.path.dirname(prefix)) if folder]
    return project_folders([*(script.parent for script in scripts), *others])


def real_scripts(cwd: str, programs: Iterable[str]) -> list[Path]:
    return [real(os.path.join(cwd, program)) for program in programs]


def requirements_files(folder: Path) -> list[Path]:
    files = [*_named(folder, "requirements*.txt"), *_named(folder / "requirements", "*.txt")]
    return [*files, *_named(folder, "constraints*.txt"), *_named(folder, "pylock*.toml")]


def holds_environment(folder: Path, prefix: Path) -> bool:
    """Return whether the environment is the project's own. A folder such as the home holds many that are not."""
    if folder not in prefix.parents or folder == _home() or folder == folder.parent:
        return False
    is_hidden = prefix.relative_to(folder).parts[0].startswith(".")  # .tox/py311, .pixi/envs/default
    return prefix.parent == folder or is_hidden or _is_repository(folder)


def other_environment(folder: Path, prefix: Path) -> Path | None:
    """Return the environment of the project that a folder is in, where that is not the examined one."""
    for place in project_folders([folder]):
        environments = list(_environments_in(place))
        if holds_environment(place, prefix) or prefix in map(real, environments):
            return None
        is_project = place == folder or _is_repository(place)
        if environments and is_project and place != _home():
            return environments[0]
    return None


def uses_environment(folder: Path, prefix: Path, scripts: Iterable[Path]) -> bool:
    """Return whether the project holds the environment, links to it, or has one of the scripts that run in it."""
    is_linked = prefix in map(real, _environments_in(folder))
    has_script = folder in project_folders(script.parent for script in scripts)
    return holds_environment(folder, prefix) or is_linked or has_script


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _environments_in(folder: Path) -> Iterator[Path]:
    for name in _ENVIRONMENT_NAMES:
        if os.path.isfile(folder / name / "pyvenv.cfg") or os.path.isdir(folder / name / "conda-meta"):
            yield folder / name


def _named(folder: Path, pattern: str) -> list[Path]:
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return []
    return [folder / name for name in names if fnmatch(name.lower(), pattern) and not name.startswith(".")]


def _is_repository(folder: Path) -> bool:
    return any(os.path.exists(folder / mark) for mark in _REPOSITORY_MARKS)


def _home() -> Path:
    return real(os.path.expanduser("~"))
