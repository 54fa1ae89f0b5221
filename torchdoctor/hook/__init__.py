"""What runs in the user's own process, once a snare in torchdoctor/__init__.py is sprung.

This file and `watch` are loaded from inside a finder, and so import nothing that is not loaded already.
"""

import _thread
import os
import sys

from torchdoctor import _Snares

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_shells: "list[Any]" = []


def load_client() -> "Any":
    from torchdoctor.hook.isolation import own_imports

    with own_imports():
        from torchdoctor.hook import client
    return client


def around(error: "Any", earlier: "Any", *arguments: "Any") -> None:
    """Let the earlier hook print the usual traceback, and follow it with the diagnosis."""
    if watch := sys.modules.get("torchdoctor.hook.watch"):
        watch.remove_notes(error)
    earlier(*arguments)
    if _Snares in sys.meta_path:
        _react(error)


def uninstall() -> None:
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not _Snares]
    lift(_Snares.excepthook, (sys, "excepthook"))
    lift(_Snares.thread_excepthook, (sys.modules.get("threading"), "excepthook"), (_thread, "_excepthook"))
    for shell in list(_shells):
        detach(shell)


def lift(ours: object, *places: "tuple[object, str]") -> None:
    """One that another hook has been chained to since must stay, and only passes the call on."""
    held = [(owner, name) for owner, name in places if getattr(owner, name, None) is ours]
    earlier = _Snares.earlier.pop(ours) if held else None
    for owner, name in held:
        setattr(owner, name, earlier)


def attach(shell: "Any") -> None:
    if shell not in _shells and os.environ.get("TORCHDOCTOR") != "0":
        _shells.append(shell)
        shell.events.register("post_run_cell", _after_cell)


def detach(shell: "Any") -> None:
    if shell in _shells:
        _shells.remove(shell)
        shell.events.unregister("post_run_cell", _after_cell)


def attach_to_ipython() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell is not None:
        attach(shell)
    return shell is not None


def _after_cell(result: "Any") -> None:
    _react(getattr(result, "error_in_exec", None))


def _react(error: object) -> None:
    may_be_torch = _Snares.saw_torch or "torch" in sys.modules or isinstance(error, (ImportError, OSError))
    try:
        if isinstance(error, Exception) and may_be_torch:
            load_client().react(error)
    except BaseException:  # nothing of ours may change how the program ends
        pass
