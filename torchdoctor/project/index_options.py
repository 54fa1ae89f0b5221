"""Choose the index options for a project whose requirements files differ in them.

pip applies a file's options only to an install of that file. Under another file's, a private name may be a stranger's.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from torchdoctor.model.grouping import distinct
from torchdoctor.model.project import UNNAMED_SOURCE, Dependency
from torchdoctor.project.requirements import RequirementsFile, without_login
from torchdoctor.project.sources import is_pytorchs

Option = tuple[str, ...]


def choose_index_options(
    files: Sequence[RequirementsFile], constraints: Sequence[RequirementsFile]
) -> tuple[list[Option], set[str]]:
    """Return the options of the first file, and the packages that are listed only under other options."""
    shared = [option for file in constraints for option in file.index_options]
    own = [_in_force([*shared, *file.index_options]) for file in files] or [_in_force(shared)]
    alike = [file for file, options in zip(files, own) if _sources(options) == _sources(own[0])]
    for_torch = [option for options in own for option in options if _is_torchs(option) and option[0] != "--index-url"]
    return distinct([*own[0], *for_torch]), _listed(files) - _listed(alike)


def tied(entries: Iterable[Dependency], names: Container[str]) -> list[Dependency]:
    """Mark those packages as coming from a source of their own, so that no fix takes them from another."""
    return [replace(entry, index=entry.index or UNNAMED_SOURCE) if entry.name in names else entry for entry in entries]


def _listed(files: Iterable[RequirementsFile]) -> set[str]:
    return {entry.name for file in files for entry in file.entries if not entry.is_constraint}


def _in_force(options: Sequence[Option]) -> list[Option]:
    """The last --index-url wins, and uv refuses a second."""
    last = [option for option in options if option[0] == "--index-url"][-1:]
    return [option for option in options if option[0] != "--index-url" or option in last]


def _sources(options: Iterable[Option]) -> set[str]:
    sources = [option for option in options if option[0] != "--trusted-host" and not _is_torchs(option)]
    return {without_login(" ".join(option)).rstrip("/") for option in sources}


def _is_torchs(option: Option) -> bool:
    """No stranger can publish on PyTorch's index or PyG's."""
    return is_pytorchs(option[-1]) or "//data.pyg.org/" in option[-1]
