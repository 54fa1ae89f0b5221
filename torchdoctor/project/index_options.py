"""Choose the index options for a project with several requirements files.

pip applies a file's options only to an install of that file. --index-url takes a source away, so under another
file's a private name may be a stranger's. So may it be on another file's extra index, which uv asks first.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from torchdoctor.model.grouping import distinct
from torchdoctor.model.project import UNNAMED_SOURCE, Dependency
from torchdoctor.project.requirements import RequirementsFile, without_login
from torchdoctor.project.sources import PYPI, is_pytorchs


class Choice(NamedTuple):
    options: tuple[str, ...]
    elsewhere: set[str]  # the packages that are listed only in files that lack one of those sources
    rivals: tuple[str, ...]  # the files that differ in indexes that may be private


def choose_index_options(files: Iterable[RequirementsFile], *, has_uv: bool) -> Choice:
    """Use the --index-url that may be private, or else the one that all files agree on, and every other source."""
    files = [file for file in files if file.entries or file.index_options]
    urls = {file.path: _index_url(file) for file in files}
    private = sorted(filter(_may_be_private, urls.values()), key=len)  # the longest has any login
    default = private[-1] if private else max(urls.values()) if len(set(map(_bare, urls.values()))) == 1 else ""
    chosen = [file for file in files if not private or _bare(urls[file.path]) == _bare(default)]
    own = [option for file in chosen for option in file.index_options]
    rivals = [file.path for file in files if file not in chosen and _names_other_index(file, own)]

    options: list[tuple[str, ...]] = [("--index-url", default)] if default else []
    options += [
        ("--extra-index-url", url) for url in urls.values() if is_pytorchs(url) and _bare(url) != _bare(default)
    ]
    others = [option for file in files for option in file.index_options if option[0] != "--index-url"]
    options += [option for option in others if option in own or _bare(option[-1]) != PYPI]
    if not default and not all(PYPI in _sources(file.index_options) for file in files):
        options = [option for option in options if without_pypi(option)]
    words = tuple(word for option in distinct(options) for word in option)
    alike = [file for file in chosen if not has_uv or _sources(options) <= _sources(file.index_options)]
    return Choice(words, _listed(files) - _listed(alike), (chosen[0].path, *rivals) if rivals else ())


def without_pypi(words: Sequence[str]) -> tuple[str, ...]:
    """Drop PyPI as an extra index beside the installer's own, which is PyPI already or else may be private."""
    places = [place for place, word in enumerate(words) if _bare(word) == PYPI and "--index-url" not in words]
    return tuple(word for place, word in enumerate(words) if place not in places and place + 1 not in places)


def tied(entries: Iterable[Dependency], names: Container[str]) -> list[Dependency]:
    """Mark those packages as coming from a source of their own, so that no fix takes them from another."""
    return [replace(entry, index=entry.index or UNNAMED_SOURCE) if entry.name in names else entry for entry in entries]


def _index_url(file: RequirementsFile) -> str:
    """The last one wins."""
    return next((option[1] for option in reversed(file.index_options) if option[0] == "--index-url"), "")


def _listed(files: Sequence[RequirementsFile]) -> set[str]:
    return {entry.name for file in files for entry in file.entries if not entry.is_constraint}


def _sources(options: Iterable[tuple[str, ...]]) -> set[str]:
    """Leave out PyTorch's and PyG's, where no stranger can publish."""
    urls = {_bare(option[-1]) for option in options if option[0] not in ("--trusted-host", "--no-index")}
    return {url for url in urls if not is_pytorchs(url) and "//data.pyg.org/" not in url}


def _names_other_index(file: RequirementsFile, options: Sequence[tuple[str, ...]]) -> bool:
    """An extra index counts too, since uv takes a name from there without looking further."""
    others = [option for option in file.index_options if option not in options]
    extra = _sources(option for option in others if option[0] == "--extra-index-url") - _sources(options)
    return ("--no-index",) in others or any(map(_may_be_private, [_index_url(file), *extra]))


def _may_be_private(url: str) -> bool:
    return _bare(url) not in ("", PYPI) and not is_pytorchs(url)


def _bare(url: str) -> str:
    return without_login(url).rstrip("/")
