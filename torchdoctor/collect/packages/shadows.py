"""Files and folders on sys.path that hide torch, a package that it needs, or a standard module."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from torchdoctor.collect.fs import list_folder
from torchdoctor.collect.packages.site import Site
from torchdoctor.collect.target import Target
from torchdoctor.knowledge import companions
from torchdoctor.model import paths
from torchdoctor.model.packages import Package, Shadow


def find_shadows(target: Target, site: Site, packages: Iterable[Package]) -> Iterator[Shadow]:
    wanted = {module for package in packages for module in package.modules}
    copies: dict[str, list[str]] = {}
    for entry in site.path:
        for module, path in _modules_in(entry):
            copies.setdefault(module, []).append(path)
    for module, (first, *later) in copies.items():
        standard = _hidden_standard_module(target, site, first, later)
        is_stray = first.endswith(".py") and companions.is_torch_related(module) and not site.owner(first)
        if not (standard or is_stray or module in wanted):
            continue
        hidden = standard or next(filter(_is_regular, later), "")
        hides_another_file = bool(hidden) and os.path.realpath(hidden) != os.path.realpath(first)
        if is_stray or hides_another_file:
            folder = os.path.dirname(first)
            entry = _pythonpath_entry(target, folder)
            yield Shadow(
                module,
                first,
                hidden,
                variable="PYTHONPATH" if entry else "",
                entry=entry,
                standard=bool(standard),
                usable=bool(site.owner(first)) and folder != target.cwd,
            )


def _hidden_standard_module(target: Target, site: Site, first: str, later: list[str]) -> str:
    """Return the standard library's copy among `later`, unless `first` lies in the standard library too."""
    stdlib = target.interpreter.stdlib
    hidden = next((path for path in later if paths.is_within(path, stdlib) and not site.owner(path)), "")
    if not hidden or paths.is_within(first, stdlib):
        return ""
    site_packages, _ = paths.split_site(hidden)  # it may lie inside the standard library's folder
    return "" if site_packages else hidden


def _modules_in(entry: str) -> Iterator[tuple[str, str]]:
    seen = set()
    for name in list_folder(entry):  # sorted, so a folder comes before the file of its name
        module = name.removesuffix(".py") if name.endswith(".py") else name.partition(".")[0]  # a.b.py is no module
        path = os.path.join(entry, name)
        if name.endswith((".py", ".so", ".pyd")) and module.isidentifier() and module not in seen:
            yield module, path
        elif name.isidentifier() and _is_regular(path):
            seen.add(name)
            yield name, path


def _is_regular(path: str) -> bool:
    """Return whether the path is a module or a package with an __init__.py.

    A folder with no __init__.py loses to any real package, wherever that is.
    """
    return path.endswith((".py", ".so", ".pyd")) or os.path.isfile(os.path.join(path, "__init__.py"))


def _pythonpath_entry(target: Target, folder: str) -> str:
    if folder == target.cwd:
        return ""
    for entry in target.environ.get("PYTHONPATH", "").split(os.pathsep):
        if entry and os.path.normpath(os.path.join(target.cwd, entry)) == folder:
            return entry
    return ""
