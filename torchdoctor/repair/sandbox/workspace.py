"""The folder that holds a copy: where it goes, and its removal, also after a run that was killed."""

from __future__ import annotations

import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from torchdoctor.model.errors import InputError
from torchdoctor.repair import locks, signals
from torchdoctor.repair.files import ancestors, children, is_under, remove, remove_large
from torchdoctor.repair.sandbox.layout import Layout
from torchdoctor.repair.sandbox.original import Original

_NAME = re.compile(r"torchdoctor-copy-[0-9a-f]{6}")
_PROJECT_FILES = (".git", "pyproject.toml", "setup.py", "requirements.txt")
_NEEDS_QUOTING = re.compile(r"""[\s'"$`:]""")


@contextmanager
def workspace(original: Original) -> Iterator[str]:
    """Make a folder for a copy, and remove it afterwards."""
    usual = _usual_places()
    for place in {*usual, *(folder for root in original.layout.roots for folder in ancestors(root))}:
        _remove_abandoned(place)
    place = _choose(original, usual)
    with signals.as_exits():
        folder, descriptor = _create(place)
        try:
            yield folder
        finally:
            with signals.deferred():
                _remove(folder, descriptor)


def _usual_places() -> list[str]:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    places = [tempfile.gettempdir(), cache]
    if os.name != "nt":
        places.append("/var/tmp")
    return [os.path.realpath(place) for place in places if os.path.isdir(place)]


def _choose(original: Original, usual: list[str]) -> str:
    """Prefer the environment's own file system, where reflinks can work, if it has room."""
    layout = original.layout
    avoided = {*layout.parts, *_projects(layout)}
    above = [folder for folder in ancestors(layout.prefix) if os.path.isdir(folder)]
    usable = [
        place
        for place in (*usual, *above)
        if _is_usable(place) and not any(is_under(place, folder) for folder in avoided)
    ]
    if os.name == "nt":  # a path may have 259 characters, and the copy's start with this one
        usable.sort(key=len)
    size = sum(status.size for status in original.statuses.values())
    for place in usable:
        if os.stat(place).st_dev == os.stat(layout.prefix).st_dev and shutil.disk_usage(place).free > size:
            return place
    if not usable:
        raise InputError("there is no folder to copy the environment to; set TMPDIR to one outside the project")
    return max(usable, key=lambda place: shutil.disk_usage(place).free)


def _projects(layout: Layout) -> Iterator[str]:
    """The folders around the environment or the working folder that look like the user's project."""
    folders = list(ancestors(layout.prefix))
    with suppress(OSError):  # the working folder has been deleted
        folders += [os.getcwd(), *ancestors(os.getcwd())]
    home = os.path.realpath(os.path.expanduser("~"))
    for folder in folders:
        if not is_under(home, folder) and any(os.path.exists(os.path.join(folder, name)) for name in _PROJECT_FILES):
            yield folder


def _is_usable(place: str) -> bool:
    if not os.access(place, os.W_OK | os.X_OK):
        return False
    if sys.platform == "win32":
        return True
    can_execute = not os.statvfs(place).f_flag & getattr(os, "ST_NOEXEC", 0)
    return can_execute and not _NEEDS_QUOTING.search(place)


def _create(place: str) -> tuple[str, int]:
    while True:
        folder = os.path.join(place, f"torchdoctor-copy-{secrets.token_hex(3)}")
        try:
            os.mkdir(folder, 0o700)
            descriptor = locks.try_lock(os.path.join(folder, "lock"))
        except FileExistsError:
            continue
        except OSError as error:
            with suppress(OSError):
                remove(folder)
            raise InputError(f"cannot make a copy in {place}: {error.strerror}") from None
        # Another run may take the folder for an abandoned one just before it is locked.
        if descriptor is not None:
            return folder, descriptor


def _remove_abandoned(place: str) -> None:
    for folder in children(place):
        if not _NAME.fullmatch(os.path.basename(folder)):
            continue
        with suppress(OSError):
            is_ours = sys.platform == "win32" or os.lstat(folder).st_uid == os.geteuid()
            if is_ours and not os.path.islink(folder):
                descriptor = locks.try_lock(os.path.join(folder, "lock"))
                if descriptor is not None:
                    _remove(folder, descriptor)


def _remove(folder: str, descriptor: int) -> None:
    """What cannot be removed is left for the next run."""
    lock = os.path.join(folder, "lock")
    with suppress(OSError):
        for path in children(folder):
            if path != lock:
                remove_large(path)
    locks.release(lock, descriptor)
    with suppress(OSError):
        os.rmdir(folder)
