"""Choose the index options for a project with several requirements files.

pip applies a file's options only to an install of that file. --index-url takes a source away, so under another
file's a private name may be a stranger's. The other options only add sources, which the search compares.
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
    elsewhere: set[str]  # the packages that are listed only under another index
    rivals: tuple[str, ...]  # a file for each index, if several may be private


def choose_index_options(files: Iterable[RequirementsFile]) -> Choice:
    """Use the files that name a private index, or all of them if none does."""
    files = [file for file in files if file.entries or file.index_options]
    indexes = [without_login(_index_url(file)).rstrip("/") for file in files]
    private = {url: file.path for url, file in zip(indexes, files) if url not in ("", PYPI) and not is_pytorchs(url)}
    chosen = [file for url, file in zip(indexes, files) if not private or url == min(private)]
    others = [option for file in chosen for option in file.index_options if option[0] != "--index-url"]
    # Where one file names PyPI and another leaves it to the installer, that may be set up with a private index.
    urls = [_index_url(file) for file in chosen] if private or len(set(indexes)) == 1 else []
    default = ("--index-url", max(urls, key=len)) if any(urls) else ()  # the longest has any login
    words = tuple(word for option in (default, *distinct(others)) for word in option)
    return Choice(words, _listed(files) - _listed(chosen), tuple(private.values()) if len(private) > 1 else ())


def tied(entries: Iterable[Dependency], names: Container[str]) -> list[Dependency]:
    """Mark those packages as coming from a source of their own, so that no fix takes them from another."""
    return [replace(entry, index=entry.index or UNNAMED_SOURCE) if entry.name in names else entry for entry in entries]


def _index_url(file: RequirementsFile) -> str:
    """The last one wins."""
    return next((option[1] for option in reversed(file.index_options) if option[0] == "--index-url"), "")


def _listed(files: Sequence[RequirementsFile]) -> set[str]:
    return {entry.name for file in files for entry in file.entries if not entry.is_constraint}
