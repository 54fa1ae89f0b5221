"""Merge the index options of a project's requirements files into those for one command."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from torchdoctor.model.grouping import distinct
from torchdoctor.model.project import Dependency
from torchdoctor.project.requirements import RequirementsFile, without_login
from torchdoctor.project.sources import PYPI, is_pytorchs


class PackageList(NamedTuple):
    """What one file asks for, and the index options under which the user installs it."""

    names: frozenset[str]
    options: Sequence[str]  # with any login

    @classmethod
    def of(cls, entries: Iterable[Dependency], options: Iterable[str]) -> PackageList:
        return cls(frozenset(entry.name for entry in entries if not entry.is_constraint), tuple(options))


def words_of(options: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(word for option in options for word in option)


def merged_options(files: Sequence[RequirementsFile]) -> tuple[str, ...]:
    """Keep every source, but only one --index-url: one that may be private, or else PyPI."""
    urls = [_index_url(file) for file in files if file.entries or file.index_options]
    others = [option for file in files for option in file.index_options if option[0] != "--index-url"]
    default = max(urls, key=lambda url: (_may_be_private(url), _bare(url) == PYPI, len(url)), default="")  # has a login
    if is_pytorchs(default) and "" in urls and not any(option[0] == "--extra-index-url" for option in others):
        default = ""  # it lacks most packages
    others += [("--extra-index-url", url) for url in urls if is_pytorchs(url) and _bare(url) != _bare(default)]
    return words_of([("--index-url", default) if default else (), *distinct(others)])


def with_rival_indexes(files: Iterable[RequirementsFile]) -> tuple[str, ...]:
    """Return a file for each --index-url that may be private, if there are several."""
    private = {_bare(_index_url(file)): file.path for file in files if _may_be_private(_index_url(file))}
    return tuple(private.values()) if len(private) > 1 else ()


def _index_url(file: RequirementsFile) -> str:
    """The last one wins."""
    return next((option[1] for option in reversed(file.index_options) if option[0] == "--index-url"), "")


def _may_be_private(url: str) -> bool:
    return _bare(url) not in ("", PYPI) and not is_pytorchs(url)


def _bare(url: str) -> str:
    return without_login(url).rstrip("/")
