"""What runs in the user's own process.

This file runs at every start of Python once the hook is on, so it imports nothing and only lays its snares.
"""

import _thread
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

STARTED = time.time()

_earlier: "dict[str, Any]" = {}  # the hooks that were there before ours
_shells: "list[Any]" = []


class _Finder:
    """Finds nothing by itself. It only learns that torch is wanted, and has such imports watched."""

    is_on = False
    saw_torch = False

    @classmethod
    def find_spec(cls, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if path is None and name != "torchdoctor":
            cls.saw_torch = cls.saw_torch or "torch" in name
            if cls.saw_torch or name in ("exceptiongroup", "flash_attn", "xformers", "mmcv", "vllm", "dgl"):
                from torchdoctor.hook import watch

                return watch.find_spec(name, target)
        return None


def install() -> None:
    if _Finder.is_on or os.environ.get("TORCHDOCTOR") == "0":
        return
    _Finder.is_on = True
    chain_excepthook()
    # threading takes its hook from _thread when it is imported, which is too slow to do here.
    owner, name = _thread_hook()
    if hasattr(owner, name) and "thread" not in _earlier:
        _earlier["thread"] = getattr(owner, name)
        setattr(owner, name, _thread_excepthook)
    sys.meta_path.insert(0, _Finder)
    if "IPython" in sys.modules:
        attach_to_ipython()


def uninstall() -> None:
    """A hook that another has been chained to since must stay, and only passes the call on."""
    _Finder.is_on = False
    unchain_excepthook()
    owner, name = _thread_hook()
    if getattr(owner, name, None) is _thread_excepthook:
        setattr(owner, name, _earlier["thread"])
        if getattr(_thread, "_excepthook", None) is _thread_excepthook:
            vars(_thread)["_excepthook"] = _earlier["thread"]
        del _earlier["thread"]
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not _Finder]
    for shell in list(_shells):
        detach(shell)


def chain_excepthook() -> None:
    if "main" not in _earlier:
        _earlier["main"], sys.excepthook = sys.excepthook, _excepthook


def unchain_excepthook() -> None:
    if sys.excepthook is _excepthook:
        sys.excepthook = _earlier.pop("main")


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


def _thread_hook() -> "tuple[Any, str]":
    return (sys.modules["threading"], "excepthook") if "threading" in sys.modules else (_thread, "_excepthook")


def _excepthook(kind: "Any", error: BaseException, traceback: "Any") -> None:
    _around(error, _earlier.get("main", sys.__excepthook__), kind, error, traceback)


def _thread_excepthook(arguments: "Any") -> None:
    _around(arguments.exc_value, _earlier.get("thread", lambda arguments: None), arguments)


def _after_cell(result: "Any") -> None:
    _react(getattr(result, "error_in_exec", None))


def _around(error: "Any", earlier: "Any", *arguments: "Any") -> None:
    if watch := sys.modules.get("torchdoctor.hook.watch"):
        watch.remove_notes(error)
    earlier(*arguments)
    if _Finder.is_on:
        _react(error)


def _react(error: "Any") -> None:
    try:
        if isinstance(error, Exception) and (
            _Finder.saw_torch or "torch" in sys.modules or isinstance(error, (ImportError, OSError))
        ):
            from torchdoctor.hook.isolation import own_imports

            with own_imports():
                from torchdoctor.hook import client
            client.react(error)
    except BaseException:  # nothing of ours may change how the program ends
        pass
