"""The folder that holds a run's copies: where it goes, and its removal, also after a run that was killed."""

from __future__ import annotations

import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from torchdoctor.execution import locks, signals
from torchdoctor.execution.files import ancestors, children, is_under, remove
from torchdoctor.execution.layout import Layout
from torchdoctor.model.errors import InputError

_NAME = re.compile(r"torchdoctor-copy-[0-9a-f]{6}")
_PROJECT_FILES = (".git", "pyproject.toml", "setup.py", "requirements.txt")
_NEEDS_QUOTING = re.compile(r"""[\s'"$`:]""")


@contextmanager
def workspace(layout: Layout, near: str) -> Iterator[str]:
    """A new folder, if possible on the file system of `near`."""
    usual = _usual_places()
    for place in {*usual, *(folder for root in layout.roots for folder in ancestors(root))}:
        _remove_abandoned(place)
    place = _choose(layout, usual, near)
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


def _choose(layout: Layout, usual: list[str], near: str) -> str:
    avoided = {*layout.parts, *_projects(layout)}
    above = [folder for folder in ancestors(near) if os.path.isdir(folder)]
    usable = [
        place
        for place in (*usual, *above)
        if _is_usable(place) and not any(is_under(place, folder) for folder in avoided)
    ]
    for place in usable:
        if os.stat(place).st_dev == os.stat(near).st_dev:
            return place
    if elsewhere := [place for place in usual if place in usable]:
        return max(elsewhere, key=lambda place: shutil.disk_usage(place).free)
    raise InputError("there is no folder to make a copy of the environment in; set TMPDIR to one outside the project")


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
                remove(path)
    locks.release(lock, descriptor)
    with suppress(OSError):
        os.rmdir(folder)
