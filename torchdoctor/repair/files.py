"""Small operations on this machine's files and paths."""

from __future__ import annotations

import errno
import os
import shutil
import stat
import sys
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

Kind = Literal["file", "folder", "link"]
BYTECODE = "__pycache__"
_REMOVING_THREADS = 8
_FICLONE = 0x40049409
_LARGEST_WRITTEN = 4 * 10**9


class FileStatus(NamedTuple):
    """Enough of a file's status to tell, without reading it, that it is still the same."""

    kind: Kind
    mode: int
    size: int = 0
    modified: int = 0
    inode: int = 0
    inode_changed: int = 0


def status_at(path: str, *, is_ours: bool = False) -> FileStatus | None:
    """None if nothing is there, or only something like a socket.

    A new file can get the inode of a deleted one, and from a conda archive its size and time too. Only the inode's own
    time tells them apart. That also changes with each new hard link, so it counts only for a file that `is_ours`.
    """
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    mode = stat.S_IMODE(status.st_mode)
    if os.name == "nt":
        mode &= 0o666  # the other bits are guessed from the file's name
    if _is_link(status):
        return FileStatus("link", 0, status.st_size, status.st_mtime_ns, status.st_ino)
    if stat.S_ISDIR(status.st_mode):
        return FileStatus("folder", mode)
    if stat.S_ISREG(status.st_mode):
        inode_changed = status.st_ctime_ns if is_ours else 0
        return FileStatus("file", mode, status.st_size, status.st_mtime_ns, status.st_ino, inode_changed)
    return None


def children(folder: str) -> list[str]:
    """Empty for a folder that is missing or cannot be read."""
    try:
        names = sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
    start = os.path.join(folder, "")
    return [start + name for name in names]


def walk(folder: str, left_out: Container[str] = ()) -> Iterator[tuple[str, FileStatus]]:
    """All that is under a folder, parents first. Links are not followed."""
    for path in children(folder):
        if path not in left_out and (status := status_at(path)):
            yield path, status
            if status.kind == "folder":
                yield from walk(path, left_out)


def ancestors(path: str) -> Iterator[str]:
    """Nearest first."""
    while (parent := os.path.dirname(path)) != path:
        yield parent
        path = parent


def is_under(path: str, folder: str) -> bool:
    """Also true of the folder itself. Unlike `model.paths.is_within`, it is quick and needs normalised paths."""
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def resolve_parent(path: str) -> str:
    """The path without links among its folders. It may still be a link itself."""
    folder, name = os.path.split(os.path.abspath(path))
    return os.path.join(os.path.realpath(folder), name)


def is_bytecode(path: str) -> bool:
    return f"{os.sep}{BYTECODE}{os.sep}" in path + os.sep


def bytecode_of(source: str) -> list[str]:
    """The cached forms of a Python file, for any interpreter."""
    folder, name = os.path.split(source)
    if not name.endswith(".py"):
        return []
    cache = os.path.join(folder, BYTECODE)
    if not os.path.isdir(cache) or os.path.islink(cache):
        return []
    start = os.path.join(cache, name.removesuffix("py"))
    return [path for path in children(cache) if path.startswith(start) and "." not in _cache_tag(path, start)]


def _cache_tag(path: str, start: str) -> str:
    return path.removeprefix(start).removesuffix(".pyc").partition(".opt-")[0]


def try_link(source: str, target: str) -> bool:
    try:
        os.link(source, target)
    except OSError:  # another file system, another owner, or no hard links here
        return False
    return True


def copy_file(source: str, target: str) -> None:
    """With its mode and times, and its owner where that is allowed."""
    shutil.copy2(source, target)
    if sys.platform != "win32" and os.geteuid() == 0:
        status = os.stat(source)
        with suppress(OSError):
            os.chown(target, status.st_uid, status.st_gid)
            shutil.copymode(source, target)  # chown clears the set-id bits


def reflink(source: str, target: str) -> bool:
    """Make a copy that shares its blocks until one is written, as on btrfs, XFS and APFS. Returns whether it could."""
    if sys.platform == "darwin":
        import ctypes

        return not ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(target), 0)
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        with open(source, "rb") as old, open(target, "wb") as new:
            fcntl.ioctl(new, _FICLONE, old.fileno())
    except OSError:
        return False
    shutil.copystat(source, target)
    return True


def copy_for_writing(source: str, target: str, *, with_content: bool) -> None:
    """Replace `target` with a copy of a file that a program is about to write. Raises OSError for a very large one."""
    if with_content and os.path.getsize(source) > _LARGEST_WRITTEN:
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), source)
    remove(target)
    if with_content:
        copy_file(source, target)
    else:
        open(target, "xb").close()
        shutil.copymode(source, target)


def flush(path: str) -> None:
    """Write a file's data to the disk."""
    with suppress(PermissionError), open(path, "rb+" if os.name == "nt" else "rb") as file:
        os.fsync(file.fileno())


def link(target: str, path: str) -> None:
    """Make a symbolic link. On Windows those need a privilege, so a folder gets a junction."""
    if sys.platform == "win32" and os.path.isdir(target):
        import _winapi

        _winapi.CreateJunction(target, path)
    else:
        os.symlink(target, path)


def link_or_copy(source: str, target: str) -> None:
    if not try_link(source, target):
        copy_file(source, target)


def remove(path: str) -> None:
    """A file, a link or a whole folder, if it is there. Links are not followed."""
    if not os.path.lexists(path):
        return
    if os.path.isdir(path) and not _is_link(os.lstat(path)):
        if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
            os.chmod(path, 0o700)
        for child in children(path):
            remove(child)
        os.rmdir(path)
        return
    if os.name == "nt" and not os.access(path, os.W_OK):
        os.chmod(path, stat.S_IWRITE)
    os.unlink(path)


def remove_large(folder: str) -> None:
    """Remove a folder of many files, in several threads: most of the time goes to waiting for the disk."""
    from concurrent.futures import ThreadPoolExecutor

    def remove_files(parent: str, names: list[str]) -> None:
        with suppress(OSError):  # `remove` deals with what is left
            for name in names:
                os.unlink(os.path.join(parent, name))

    if os.name != "nt" and not os.path.islink(folder):  # os.walk would follow a junction
        with ThreadPoolExecutor(_REMOVING_THREADS) as threads:
            for parent, _, names in os.walk(folder):
                threads.submit(remove_files, parent, names)
    remove(folder)


def _is_link(status: os.stat_result) -> bool:
    if sys.platform == "win32" and status.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT:
        return True
    return stat.S_ISLNK(status.st_mode)


def size_in_words(size: int) -> str:
    if size >= 10**9:
        return f"{size / 10**9:.1f} GB"
    return f"{max(size / 10**6, 0.1):.1f} MB"
