"""Read and write one path of the real environment, never through a linked folder."""

from __future__ import annotations

import errno
import hashlib
import os

from torchdoctor.repair import files
from torchdoctor.repair.transaction.record import Content

_PARTIAL = ".torchdoctor-partial"


def is_direct(path: str) -> bool:
    """Whether no link leads the path elsewhere. What lies behind a link belongs to someone else."""
    return files.resolve_parent(path) == path


def content_at(path: str) -> Content | None:
    return read_content(path) if is_direct(path) else None


def read_content(path: str) -> Content | None:
    status = files.status_at(path)
    if status is None:
        return None
    if status.kind == "link":
        return Content("link", target=os.readlink(path))
    if status.kind == "folder":
        return Content("folder", status.mode)
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return Content("file", status.mode, status.size, digest.hexdigest())


def matches(first: Content | None, second: Content | None) -> bool:
    """Folders are alike whatever their modes, which depend on the umask and on their parents."""
    if first and second and first.kind == second.kind == "folder":
        return True
    return first == second


def clear(path: str) -> None:
    if is_direct(path):
        files.remove(path)


def clear_partial(folder: str) -> None:
    clear(os.path.join(folder, _PARTIAL))


def put(path: str, content: Content, source: str) -> None:
    """A file, whose bytes are in `source`, or a link appears whole, and replaces any other in one step."""
    if not is_direct(path):
        raise OSError(errno.ELOOP, "A folder on the way is a link", path)
    if content.kind == "folder":
        if not os.path.isdir(path):
            os.mkdir(path)
            inherited = os.stat(path).st_mode & 0o2000  # the set-group-id bit of a shared environment
            os.chmod(path, content.mode | inherited)
        return
    partial = os.path.join(os.path.dirname(path), _PARTIAL)
    files.remove(partial)
    if content.kind == "link":
        os.symlink(content.target, partial)
    elif (status := files.status_at(source)) and status.mode == content.mode:
        files.link_or_copy(source, partial)
    else:
        files.copy_file(source, partial)
        os.chmod(partial, content.mode)
    os.replace(partial, path)
    files.remove(partial)  # it stays if both were links to one file
