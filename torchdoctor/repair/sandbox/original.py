"""The files of the real environment and of the user's project, as they were when they were copied."""

from __future__ import annotations

import os
from collections import deque

from torchdoctor.model.grouping import grouped
from torchdoctor.repair.files import FileStatus, ancestors, children, is_bytecode, is_under, status_at
from torchdoctor.repair.sandbox.layout import Layout

VERSION_CONTROL = (".git", ".hg", ".svn")
# A folder of the project with more entries or bytes than this, and no Python code among them, is data.
_SMALL_FOLDER_ENTRIES = 1000
_SMALL_FOLDER_SIZE = 50 * 10**6
_LARGEST_COPIED_DATA = 10**9  # beside code. A copy is safer, since a link's real path leaves the copied project
_MOST_PROJECT_ENTRIES = 30_000  # after these, each further folder is treated as data
_LARGEST_SCRIPT = 300_000  # a Windows launcher has about 110 kB
_SCRIPT_FOLDERS = ("bin", "Scripts", "condabin")
_SETTINGS_SUFFIXES = (".pc", ".cmake", ".la", ".cache", ".cfg", ".conf", ".egg-link")
_METADATA_FOLDERS = (".dist-info", ".egg-info", "conda-meta")


class Original:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.statuses: dict[str, FileStatus] = {}  # parents first
        self.links: dict[str, str] = {}  # with their targets
        self.followed: set[str] = set()  # links that lead outside, and are real files or folders in a copy
        self.in_project: set[str] = set()
        self.data_folders: set[str] = set()  # of the project. What they hold is not listed
        self.data_files: set[str] = set()  # of the project, beside its code
        self._project_entries = 0
        self._above_parts = {folder for part in layout.parts for folder in ancestors(part)}
        self._settings = os.path.join(layout.prefix, "etc", "")
        for part in sorted(layout.parts):
            self._add(part, (), in_project=False)

    def may_name_its_place(self, path: str, status: FileStatus) -> bool:
        """Return whether a file may hold the path of the environment or the project, which a copy must replace."""
        folder, _, name = path.rpartition(os.sep)
        if folder.endswith(_METADATA_FOLDERS) or (path in self.in_project and name.endswith((".lock", ".toml"))):
            return True
        if status.size > _LARGEST_SCRIPT:
            return False
        if path in self.in_project or folder == self.layout.prefix or folder in self.layout.sites:
            return True
        if path.startswith(self._settings) or folder.rpartition(os.sep)[2] in _SCRIPT_FOLDERS:
            return True
        return name.endswith(_SETTINGS_SUFFIXES) or name.startswith("_sysconfigdata")

    def inner_target(self, link: str) -> str | None:
        """Return where a link leads, if that is copied too."""
        resolved = os.path.realpath(link)
        named = os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(link)))
        if self.layout.holds(named) and os.path.realpath(named) == resolved:
            return named
        return resolved if self.layout.holds(resolved) else None

    def changed_since(self) -> list[str]:
        """Return the real paths that are no longer as they were, apart from bytecode."""
        now = Original(self.layout)
        paths = [path for path in self.statuses.keys() | now.statuses.keys() if not is_bytecode(path)]
        links = {path for path, target in self.links.items() if now.links.get(path) == target} - self.followed
        return sorted(path for path in paths if self.statuses.get(path) != now.statuses.get(path) and path not in links)

    def _add(self, path: str, entered: tuple[str, ...], *, in_project: bool) -> None:
        """`entered` has the folders that links have led into on the way here."""
        if path in self.statuses or path in self.layout.left_out:
            return
        try:
            status = status_at(path)
        except PermissionError:
            return
        if status is None or (status.kind == "file" and not os.access(path, os.R_OK)):
            return
        if path in self.layout.parts:
            in_project = path in self.layout.sources
        if status.kind == "link":
            self.links[path] = os.readlink(path)
            if not in_project and self._must_follow(path, entered):
                self.followed.add(path)
                entered = (*entered, os.path.realpath(path))
                status = status_at(entered[-1]) or status
        self.statuses[path] = status
        if in_project:
            self.in_project.add(path)
        if status.kind == "folder" and in_project and self._is_data(path):
            self.data_folders.add(path)
        elif status.kind == "folder":
            entries = children(path)
            # One folder full of data must not make the code below it count as data.
            self._project_entries += min(len(entries), _SMALL_FOLDER_ENTRIES) if in_project else 0
            for child in entries:
                self._add(child, entered, in_project=in_project)
            if in_project:
                self._find_data_among(entries)

    def _find_data_among(self, entries: list[str]) -> None:
        """Note the files of each kind that one folder has very many of, if a copy of them would be large."""
        listed = [path for path in entries if path in self.statuses]
        for suffix, paths in grouped(listed, lambda path: os.path.splitext(path)[1]).items():
            size = sum(self.statuses[path].size for path in paths)
            if suffix != ".py" and len(paths) > _SMALL_FOLDER_ENTRIES and size > _LARGEST_COPIED_DATA:
                self.data_files.update(paths)

    def _is_data(self, folder: str) -> bool:
        """Return whether a folder of the project is only read: a data set, its history or another environment."""
        if folder in self.layout.parts or folder in self._above_parts:
            return False
        if os.path.basename(folder) in VERSION_CONTROL or self._project_entries > _MOST_PROJECT_ENTRIES:
            return True
        is_environment = any(os.path.exists(os.path.join(folder, name)) for name in ("pyvenv.cfg", "conda-meta"))
        return is_environment or not _is_code_or_small(folder)

    def _must_follow(self, link: str, entered: tuple[str, ...]) -> bool:
        """An installer would write through a link that leads outside, so the copy has its target instead."""
        if not os.path.exists(link) or self.inner_target(link):
            return False
        target = os.path.realpath(link)
        if any(is_under(inner, target) for inner in (*entered, *self.layout.parts)):
            return False  # a loop
        if any(is_under(link, site) for site in self.layout.sites):
            return True
        return os.path.isdir(target) and _is_code_or_small(target, code_suffix=None)


def _is_code_or_small(folder: str, code_suffix: str | None = ".py") -> bool:
    """Look at a bounded number of entries, nearest first, so that a data set of any size costs the same."""
    pending, count, size = deque([folder]), 0, 0
    while pending:
        try:
            with os.scandir(pending.popleft()) as entries:
                for entry in entries:
                    if code_suffix and entry.name.endswith(code_suffix):
                        return True
                    count += 1
                    if count > _SMALL_FOLDER_ENTRIES:
                        return False
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
                    else:
                        size += entry.stat(follow_symlinks=False).st_size
        except OSError:
            continue
    return size <= _SMALL_FOLDER_SIZE
