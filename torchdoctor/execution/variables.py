"""The environment variables that keep a command inside a copy."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping

from torchdoctor.execution import files
from torchdoctor.execution.cloning import Tree


def variables_for(tree: Tree, environ: Mapping[str, str]) -> dict[str, str]:
    layout, mirror = tree.original.layout, tree.mirror
    variables = {name: mirror.translate(value) for name, value in environ.items()}
    if "PATH" in environ:
        variables["PATH"] = os.pathsep.join(_search_path(tree, environ["PATH"]))
    if layout.user_base:
        variables["PYTHONUSERBASE"] = mirror.inside(layout.user_base)

    variables["CONDA_REGISTER_ENVS"] = "false"
    conda_cache = os.path.join(layout.prefix, "pkgs")
    if conda_cache in layout.left_out and os.access(conda_cache, os.W_OK):
        variables.setdefault("CONDA_PKGS_DIRS", conda_cache)  # or a base's conda starts an empty one in each copy

    # When it copies, uv 0.9 writes into a file that is in the way, and so through a hard link into the original.
    # It must therefore link, from a cache that it can link from.
    workspace = os.path.dirname(mirror.folder)
    uv_cache = _uv_cache(environ)
    wants_no_cache = environ.get("UV_NO_CACHE", "").lower() in ("1", "true", "yes", "on")
    if wants_no_cache or not _can_link(uv_cache, workspace):
        uv_cache = os.path.join(workspace, "uv")
    return variables | {"UV_LINK_MODE": "hardlink", "UV_CACHE_DIR": uv_cache, "UV_NO_CACHE": "false"}


def _search_path(tree: Tree, path: str) -> Iterator[str]:
    """Of a folder like /usr/bin the copy has only Python's share, so both are searched."""
    for folder in path.split(os.pathsep):
        translated = tree.mirror.translate(folder)
        if os.path.isabs(folder) and translated == folder:
            real = os.path.realpath(folder)
            if any(files.is_under(real, root) for root in tree.original.layout.roots):
                yield tree.mirror.inside(real)
        yield translated


def _uv_cache(environ: Mapping[str, str]) -> str:
    if given := environ.get("UV_CACHE_DIR"):
        return os.path.abspath(given)
    if os.name == "nt":
        return os.path.join(environ.get("LOCALAPPDATA") or os.path.expanduser("~"), "uv", "cache")
    return os.path.join(environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "uv")


def _can_link(cache: str, workspace: str) -> bool:
    tag = os.path.join(cache, "CACHEDIR.TAG")
    if not os.path.exists(tag):
        existing = next(filter(os.path.exists, (cache, *files.ancestors(cache))), None)
        return existing is not None and os.stat(existing).st_dev == os.stat(workspace).st_dev
    # Two mounts of one file system have the same device, and still no links between them.
    with tempfile.TemporaryDirectory(dir=workspace) as folder:
        return files.try_link(tag, os.path.join(folder, "trial"))
