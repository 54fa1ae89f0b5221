"""What a copy holds beside the environment and the project: a private home folder, and the way to `../data`."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Sequence

from torchdoctor.repair import files
from torchdoctor.repair.sandbox.tree import Tree

_SETTINGS_FOLDERS = (".", "AppData", "Library")  # how the names start, in a home folder
_MOST_SETTINGS = 3000
_LARGEST_SETTING = 100_000


def add_surroundings(tree: Tree, homes: Sequence[str], cwd: str, caches: Sequence[str]) -> None:
    """Give each folder above what was copied a stand-in for all else that it holds.

    `homes` are the home folder, and then the folders for settings that variables name. Where writes cannot be watched,
    a stand-in does not protect its target, so the settings are copied.
    """
    layout = tree.original.layout
    for folder in (*homes, cwd):
        tree.make_folder(folder)
    above = [path for path, status in tree.untouched.items() if status.kind == "folder" and not layout.holds(path)]
    outermost = [*files.ancestors(cwd)][-1:] or [cwd]
    entries = [path for folder in (*outermost, *above) for path in files.children(folder)]
    entries = [path for path in entries if not files.is_under(path, layout.prefix) and path not in layout.left_out]
    if not tree.is_watched:
        settings = [path for path in files.children(homes[0]) if os.path.basename(path).startswith(_SETTINGS_FOLDERS)]
        settings = [path for path in (*settings, *homes[1:]) if path not in caches]
        _copy_settings(tree, settings)
        private = (*settings, *layout.roots)
        entries = [path for path in entries if not any(files.is_under(path, folder) for folder in private)]
    for path in entries:
        if path != os.path.dirname(tree.mirror.folder) and (os.name != "nt" or os.path.isdir(path)):
            tree.add_link(path, path)


def _copy_settings(tree: Tree, starts: Sequence[str]) -> None:
    """Copy the small files that lie nearest to the top, up to a limit."""
    pending = deque(starts)
    for _ in range(_MOST_SETTINGS):
        if not pending:
            return
        path = pending.popleft()
        status = files.status_at(os.path.realpath(path)) if os.access(path, os.R_OK) else None
        if status is None or tree.original.layout.holds(path) or path == os.path.dirname(tree.mirror.folder):
            continue
        if status.kind == "folder":
            pending += files.children(path)
        elif status.size <= _LARGEST_SETTING:
            tree.add_file(path, status)
