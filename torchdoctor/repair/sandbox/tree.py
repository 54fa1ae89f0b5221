"""The files of a copy: make them, tell which have changed, and put them back.

No file is shared with the original by a hard link, so no write to one can reach the original. A large file is a reflink
where the file system has those. Otherwise it is a symbolic link to the original, called a stand-in, if the sandbox can
replace that before a write; and failing that a plain copy. A data folder of the project is always a stand-in.
"""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from torchdoctor.model.errors import InputError
from torchdoctor.repair import files
from torchdoctor.repair.files import FileStatus
from torchdoctor.repair.sandbox.mirror import Mirror
from torchdoctor.repair.sandbox.original import VERSION_CONTROL, Original
from torchdoctor.repair.sandbox.rewriting import Rewriter, is_manifest

_LARGE_FILE = 10**6
_DATA_FILE = 50 * 10**6  # of the project: too large to copy, even where a stand-in cannot be protected
_NEVER_RESOLVED = (".pyc", ".pyi", ".h", ".hpp", ".cuh")  # no program asks for the real path of one of these
_WORTH_ANNOUNCING = 10**9


@dataclass(frozen=True)
class Saved:
    """How a copy differed from the original at one moment."""

    changed: dict[str, FileStatus]
    removed: frozenset[str]
    sources: dict[str, str]  # where each changed file is kept, and the target of each changed link


class Tree:
    """Paths are the real ones, unless they have been through the mirror."""

    def __init__(self, original: Original, folder: str, *, is_watched: bool) -> None:
        """`is_watched` tells that the sandbox sees each write before it happens."""
        self.original, self.mirror, self.is_watched = original, Mirror(folder, original.layout), is_watched
        self.untouched: dict[str, FileStatus] = {}  # a path that still has this status stands for the original's
        self._rewriter = Rewriter(self.mirror.inward, self.mirror.translate)
        self._targets: dict[str, str] = {}  # of the links that we made
        self._kept: dict[FileStatus, str] = {}  # the files that `save` has set aside
        self._has_reflinks = False

    def fill(self, announce: Callable[[str], None]) -> None:
        statuses, layout = dict(self.original.statuses), self.original.layout
        os.mkdir(self.mirror.folder)
        largest = max(statuses, key=lambda path: statuses[path].size)
        trial = os.path.join(self.mirror.folder, "reflink")
        self._has_reflinks = files.reflink(largest, trial)
        files.remove(trial)
        for path, status in self.original.statuses.items():
            if not self.is_watched and path in self.original.data_folders and path.endswith(VERSION_CONTROL):
                del statuses[path]  # git would write through a stand-in
            elif status.kind == "link":
                self._targets[path] = self._inward_target(path)
            elif self._takes_stand_in(path, status):
                self._targets[path] = path
        self._check_room(sum(status.size for path, status in statuses.items() if path not in self._targets), announce)
        for part in sorted(layout.parts & statuses.keys()):
            self.make_folder(os.path.dirname(part))
        self._put_back(statuses)
        for alias, real in sorted(layout.aliases.items()):
            self.make_folder(real)
            self.make_folder(os.path.dirname(alias))
            self.add_link(alias, self.mirror.inside(real))

    def make_folder(self, folder: str) -> None:
        """Make a folder in the copy, with those above it, unless it is there."""
        for path in reversed([folder, *files.ancestors(folder)]):
            if self._targets.get(path) == path:
                return  # what is made below a stand-in is made in the original
            if not os.path.lexists(self.mirror.inside(path)):
                self._put_back({path: FileStatus("folder", 0o755)})

    def add_link(self, path: str, target: str) -> None:
        if not os.path.lexists(self.mirror.inside(path)):
            self._targets[path] = target
            self._put_back({path: FileStatus("link", 0)})

    def add_file(self, path: str, status: FileStatus) -> None:
        """Copy a file that is neither the environment's nor the project's."""
        if not os.path.lexists(self.mirror.inside(path)):
            self.make_folder(os.path.dirname(path))
            self._put_back({path: status})

    def replace_link(self, path: str, *, only_stand_ins: bool, with_content: bool) -> bool:
        """Replace the first link on a path in the copy that leads out of it. Returns whether there was one.

        A link to a file becomes a copy of the file, and one to a folder becomes a folder of links.
        """
        for place in reversed([path, *files.ancestors(path)]):
            place, target = files.resolve_parent(place), os.path.realpath(place)
            if files.is_under(place, self.mirror.folder) and not files.is_under(target, self.mirror.folder):
                real = self.mirror.outside(place)
                is_stand_in = os.readlink(place) == real
                if os.path.isdir(target) and (is_stand_in or not only_stand_ins):
                    self._replace_with_folder(real, target, is_stand_in)
                    return True
                if os.path.isfile(target) and (is_stand_in or not only_stand_ins):
                    files.copy_for_writing(target, place, with_content=with_content)
                    return True
                return False
        return False

    def scan(self) -> dict[str, FileStatus]:
        """List what the copy holds now, parents first. Bytecode is left out."""
        statuses = {}
        pending = [self.mirror.folder]
        while pending:
            for place in files.children(pending.pop()):
                path = self.mirror.outside(place)
                is_listed = not place.endswith(files.BYTECODE) and path not in self.original.layout.left_out
                if is_listed and (status := files.status_at(place, is_ours=True)):
                    statuses[path] = status
                    if status.kind == "folder":
                        pending.append(place)
        return statuses

    def save(self) -> Saved:
        """Record the present state, for `restore`."""
        statuses = self.scan()
        changed = {path: status for path, status in statuses.items() if status != self.untouched.get(path)}
        folder, sources = tempfile.mkdtemp(dir=os.path.dirname(self.mirror.folder)), {}
        for number, (path, status) in enumerate(changed.items()):
            place = self.mirror.inside(path)
            if status.kind == "link":
                sources[path] = os.readlink(place)
            elif status.kind == "file":
                if status not in self._kept:
                    changed[path] = status = self._keep(place, os.path.join(folder, str(number)), status)
                sources[path] = self._kept[status]
        return Saved(changed, frozenset(self.untouched.keys() - statuses.keys()), sources)

    def restore(self, saved: Saved) -> None:
        """Undo whatever has happened since `save`. Bytecode stays with its source, to make the next run faster."""
        wanted = {path: status for path, status in self.untouched.items() if path not in saved.removed} | saved.changed
        statuses = self.scan()
        for path, status in reversed(list(statuses.items())):
            place, should_be = self.mirror.inside(path), wanted.get(path)
            if status == should_be:
                continue
            if should_be and status.kind == should_be.kind == "folder":
                os.chmod(place, should_be.mode)
                continue
            for stale in (*files.bytecode_of(place), place):
                files.remove(stale)
            del statuses[path]
        missing = sorted(wanted.keys() - statuses.keys())
        for path in missing:
            if path in saved.changed:
                self._put_saved(path, saved)
            elif wanted[path].kind == "folder":
                self._put_back({path: wanted[path]})
        self._put_back({path: wanted[path] for path in missing if not os.path.lexists(self.mirror.inside(path))})

    def _takes_stand_in(self, path: str, status: FileStatus) -> bool:
        if status.kind == "folder":
            return path in self.original.data_folders
        if os.name == "nt" or (self._has_reflinks and status.size >= _LARGE_FILE):
            return False
        if not self.is_watched:
            return status.size >= _DATA_FILE and path in self.original.in_project
        if path in self.original.data_files:
            return True
        is_python = os.path.basename(path).startswith("python")  # it finds its environment by its own real path
        is_worth_it = status.size >= _LARGE_FILE or path.endswith(_NEVER_RESOLVED)
        return is_worth_it and not is_python and not self.original.may_name_its_place(path, status)

    def _inward_target(self, link: str) -> str:
        target, inner = os.readlink(link), self.original.inner_target(link)
        if inner is None:
            return target if os.path.isabs(target) else os.path.realpath(link)
        if not os.path.isabs(target) and inner == os.path.normpath(os.path.join(os.path.dirname(link), target)):
            return target
        return self.mirror.inside(inner)

    def _put_back(self, statuses: Mapping[str, FileStatus]) -> None:
        """Make these paths as they are in the original. Parents come first in `statuses`."""
        rewritten = []
        for path in sorted(statuses, key=lambda path: statuses[path].kind == "file" and is_manifest(path)):
            status, place = statuses[path], self.mirror.inside(path)
            if path in self._targets:
                files.link(self._targets[path], place)
            elif status.kind == "folder":
                os.makedirs(place, status.mode | 0o700, exist_ok=True)
            elif not self.original.may_name_its_place(path, status):
                self._copy(path, place, status)
            elif self._rewriter.copy(path, place):
                rewritten.append(place)
            if not files.is_bytecode(path) and (made := files.status_at(place, is_ours=True)):
                self.untouched[path] = made
        for stale in (stale for place in rewritten for stale in files.bytecode_of(place)):
            os.unlink(stale)

    def _put_saved(self, path: str, saved: Saved) -> None:
        status, place = saved.changed[path], self.mirror.inside(path)
        if status.kind == "folder":
            os.mkdir(place, status.mode)
        elif status.kind == "link":
            os.symlink(saved.sources[path], place)
        else:
            self._copy(saved.sources[path], place, status)
        saved.changed[path] = files.status_at(place, is_ours=True) or status
        self._kept[saved.changed[path]] = saved.sources.get(path, "")

    def _keep(self, place: str, kept: str, status: FileStatus) -> FileStatus:
        """Set a new file aside, and return its status. A hard link into an installer's cache becomes a copy."""
        if os.stat(place).st_nlink > 1:
            self._copy(place, kept, status)
            os.replace(kept, place)
            status = files.status_at(place, is_ours=True) or status
        self._copy(place, kept, status)
        self._kept[status] = kept
        return status

    def _copy(self, source: str, target: str, status: FileStatus) -> None:
        if not (self._has_reflinks and status.size >= _LARGE_FILE and files.reflink(source, target)):
            files.copy_file(source, target)

    def _replace_with_folder(self, path: str, target: str, is_stand_in: bool) -> None:
        place = self.mirror.inside(path)
        os.unlink(place)
        if is_stand_in:  # it stands for the same files as before, so this is no change
            del self._targets[path]
            self.make_folder(path)
            for child in files.children(path):
                self.add_link(child, child)
        else:
            os.mkdir(place)
            for child in files.children(target):
                os.symlink(child, os.path.join(place, os.path.basename(child)))

    def _check_room(self, size: int, announce: Callable[[str], None]) -> None:
        place = os.path.dirname(os.path.dirname(self.mirror.folder))
        free = shutil.disk_usage(place).free
        if size > free and not self._has_reflinks:
            raise InputError(
                f"a copy of the environment needs {files.size_in_words(size)}, and {place} has "
                f"{files.size_in_words(free)} free; make room there, or set TMPDIR to a folder that has room"
            )
        if size > _WORTH_ANNOUNCING and not self._has_reflinks:
            announce(f"Copying {files.size_in_words(size)} to {place}.")
