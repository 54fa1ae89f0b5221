"""Loaded into each Python of a command under `torchdoctor run`, to note which Python it is and how it ends."""

from __future__ import annotations

import faulthandler
import marshal
import os
import sys

import witness

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def main() -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    del sys.modules["witness"], sys.modules[__name__]
    try:
        _observe(folder)
    except OSError:  # another user's process, or one that has outlived the command
        pass
    # Our sitecustomize must not hide the one that this Python would have run.
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


def _observe(folder: str) -> None:
    def record(**fields: object) -> None:
        with open(os.path.join(folder, "records"), "ab", buffering=0) as file:
            file.write(marshal.dumps({"pid": os.getpid(), **fields}, 2))

    def excepthook(kind: Any, error: BaseException, traceback: Any) -> None:
        earlier(kind, error, traceback)
        try:
            record(**witness.describe(error))
        except Exception:
            return

    record(**{**witness.surroundings(), "path": [], "imported": []}, environ=dict(os.environ))
    earlier, sys.excepthook = sys.excepthook, excepthook
    if not faulthandler.is_enabled():
        faulthandler.enable(os.open(os.path.join(folder, "crashes"), os.O_WRONLY | os.O_APPEND | os.O_CREAT))
