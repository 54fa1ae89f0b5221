"""Files and folders on sys.path that hide torch, a package that it needs, or a standard module."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from torchdoctor.collect.fs import list_folder
from torchdoctor.collect.site import Site
from torchdoctor.collect.target import Target
from torchdoctor.knowledge import companions
from torchdoctor.model import paths
from torchdoctor.model.packages import Package, Shadow


def find_shadows(target: Target, site: Site, packages: Iterable[Package]) -> Iterator[Shadow]:
    stdlib = target.interpreter.stdlib
    wanted = {module for package in packages for module in package.modules}
    holders: dict[str, list[str]] = {}
    for entry in site.path:
        for name, path in _modules_in(entry):
            holders.setdefault(name, []).append(path)
    for name, (winner, *losers) in holders.items():
        hidden = next((path for path in losers if paths.is_within(path, stdlib) and not site.owner(path)), "")
        is_standard = bool(hidden) and not paths.split_site(hidden)[0] and not paths.is_within(winner, stdlib)
        is_stray = winner.endswith(".py") and companions.is_torch_related(name) and not site.owner(winner)
        if not (is_standard or is_stray or (name in wanted and losers)) or not _is_regular(winner):
            continue
        hidden = hidden if is_standard else next(filter(_is_regular, losers), "")
        if is_stray or (hidden and os.path.realpath(hidden) != os.path.realpath(winner)):
            entry = _pythonpath_entry(target, os.path.dirname(winner))
            is_installed = bool(site.owner(winner)) and os.path.dirname(winner) != target.cwd
            yield Shadow(name, winner, hidden, "PYTHONPATH" * bool(entry), entry, is_standard, is_installed)


def _modules_in(entry: str) -> Iterator[tuple[str, str]]:
    seen = set()
    for name in list_folder(entry):  # sorted, so a folder comes before the file of its name
        module = name.partition(".")[0]
        path = os.path.join(entry, name)
        if name.endswith((".py", ".so", ".pyd")) and module.isidentifier() and module not in seen:
            yield module, path
        elif name.isidentifier() and _is_regular(path):
            seen.add(name)
            yield name, path


def _is_regular(path: str) -> bool:
    """A folder with no __init__.py loses to any real package, wherever that is."""
    return path.endswith((".py", ".so", ".pyd")) or os.path.isfile(os.path.join(path, "__init__.py"))


def _pythonpath_entry(target: Target, folder: str) -> str:
    entries = target.environ.get("PYTHONPATH", "").split(os.pathsep) if folder != target.cwd else []
    return next(
        (entry for entry in entries if entry and os.path.normpath(os.path.join(target.cwd, entry)) == folder), ""
    )
