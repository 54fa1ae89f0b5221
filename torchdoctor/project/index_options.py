"""Merge the index options of a project's requirements files into those for one command."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from torchdoctor.knowledge.companions import is_known_distribution
from torchdoctor.model.grouping import distinct
from torchdoctor.model.project import Dependency
from torchdoctor.project.requirements import RequirementsFile
from torchdoctor.project.sources import PYPI, bare_url, has_only_builds, is_pytorchs, words_of


class PackageList(NamedTuple):
    """What one file asks for, and the index options under which the user installs it."""

    names: frozenset[str]
    options: Sequence[str]  # with any login

    @classmethod
    def of(cls, entries: Iterable[Dependency], options: Iterable[str]) -> PackageList:
        return cls(frozenset(entry.name for entry in entries if not entry.is_constraint), tuple(options))


def listed_only_elsewhere(lists: Sequence[PackageList], is_in_use: Callable[[Sequence[str]], bool]) -> set[str]:
    """Return the packages that may be private, and are listed only under index options that are not in use."""
    served = {name for one in lists if is_in_use(one.options) for name in one.names}
    return {name for one in lists for name in one.names - served if not is_known_distribution(name)}


def named_sources(options: Sequence[str]) -> set[str]:
    """Return the places that the options name, apart from those where no stranger can publish."""
    return {bare_url(word) for word in options if not word.startswith("--") and not has_only_builds(word)}


def merged_options(files: Sequence[RequirementsFile]) -> tuple[str, ...]:
    """Keep every source, but only one --index-url: one that may be private, or else PyPI."""
    # uv asks extra indexes in order, so a file with a private one goes first.
    files = sorted(files, key=lambda file: not any(map(_may_be_private, named_sources(words_of(file.index_options)))))
    urls = [_index_url(file) for file in files if file.entries or file.index_options]
    others = [option for file in files for option in file.index_options if option[0] != "--index-url"]
    # Of one index's URLs, the longest has the login.
    default = max(urls, key=lambda url: (_may_be_private(url), bare_url(url) == PYPI, len(url)), default="")
    extra = [word for option in others if option[0] == "--extra-index-url" for word in option]
    if is_pytorchs(default) and "" in urls and not named_sources(extra):
        default = ""  # it lacks most packages
    if _may_be_private(default):  # uv would ask PyPI first, so only a file with that index can add it
        with_default = [file for file in files if bare_url(_index_url(file)) == bare_url(default)]
        own = [option for file in with_default for option in file.index_options]
        others = [option for option in others if option in own or bare_url(option[-1]) != PYPI]
    others += [("--extra-index-url", url) for url in urls if is_pytorchs(url) and bare_url(url) != bare_url(default)]
    return words_of([("--index-url", default) if default else (), *distinct(others)])


def with_rival_indexes(files: Iterable[RequirementsFile]) -> tuple[str, ...]:
    """Return a file for each --index-url that may be private, if there are several."""
    private = {bare_url(_index_url(file)): file.path for file in files if _may_be_private(_index_url(file))}
    return tuple(private.values()) if len(private) > 1 else ()


def _index_url(file: RequirementsFile) -> str:
    """The last one wins."""
    return next((option[1] for option in reversed(file.index_options) if option[0] == "--index-url"), "")


def _may_be_private(url: str) -> bool:
    return bare_url(url) not in ("", PYPI) and not is_pytorchs(url)
