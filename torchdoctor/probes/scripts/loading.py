"""Record each native library that is opened, and the loader's error, even where its package hides that."""

from __future__ import annotations

import _imp
import os
import sys
from os import fspath

from . import channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

IS_PROBE = True  # keeps these frames out of the tracebacks that we record


def watch() -> None:
    _imp.create_dynamic = _watched(_imp.create_dynamic, lambda spec: spec.origin)
    try:
        import _ctypes
    except ImportError:
        return
    name = "LoadLibrary" if os.name == "nt" else "dlopen"
    watched = _watched(getattr(_ctypes, name), lambda path: path)
    setattr(_ctypes, name, watched)
    if "ctypes" in sys.modules:
        vars(sys.modules["ctypes"])["_dlopen"] = watched


def _watched(load: Callable[..., Any], path_of: Callable[[Any], Any]) -> Callable[..., Any]:
    def watched(binary: Any, *options: Any) -> Any:
        if not isinstance(path_of(binary), (str, os.PathLike)):  # None stands for the program itself
            return load(binary, *options)
        path = fspath(path_of(binary))
        channel.record_event({"event": "opening", "path": path})
        try:
            result = load(binary, *options)
        except (OSError, ImportError) as error:
            channel.record_event({"event": "opened", "path": path, "error": str(error) or "it did not load"})
            raise
        channel.record_event({"event": "opened", "path": path, "error": ""})
        return result

    return watched
