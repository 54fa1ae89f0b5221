"""Import modules for real, and record how each import ends.

A package may replace functions in their modules, so those that are needed after an import are imported by name.
"""

from __future__ import annotations

import os
import sys
from faulthandler import cancel_dump_traceback_later, dump_traceback_later
from os import _exit, getpid

if sys.platform != "win32":
    from os import fork, waitpid

from . import channel, checks, incident, loading, network

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .protocol import ImportRequest, LaterSteps

IS_PROBE = True  # keeps these frames out of the tracebacks that we record

_guard = network.NetworkGuard()


def main() -> None:
    request: ImportRequest = channel.request()
    _hide_ourselves()
    _set_path(request)
    sys.addaudithook(_guard.audit)
    loading.watch()
    if _attempt_in_order(request["first"], request, {}):
        later: LaterSteps = channel.receive("later")
        attempt_all = _attempt_in_children if later["fork"] else _attempt_in_order
        attempt_all(later["steps"], request, later["checks"])
    _exit(0)  # tearing torch down takes a tenth of the time of importing it


def _hide_ourselves() -> None:
    """Remove our scripts from sys.path and sys.modules, so that the process is as `python -c` would leave it."""
    sys.path_importer_cache.pop(sys.path.pop(0), None)  # the runner's folder
    for name in list(sys.modules):
        if name.partition(".")[0] == __package__:
            del sys.modules[name]
    start_up_names = vars(sys.modules["__main__"])
    del start_up_names["sys"], start_up_names["main"]


def _set_path(request: ImportRequest) -> None:
    if request["path"]:
        sys.path[:] = request["path"]
    elif not os.environ.get("PYTHONSAFEPATH"):
        sys.path.insert(0, "")
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != request["without"]]


def _attempt_in_order(steps: list[str], request: ImportRequest, check_names: dict[str, str]) -> bool:
    """Try the steps in order, and stop at the first that fails."""
    return all(_attempt(step, request, check_names.get(step)) for step in steps)


def _attempt_in_children(steps: list[str], request: ImportRequest, check_names: dict[str, str]) -> None:
    """Try the steps in one child while they pass. One that fails after others is tried again alone."""
    channel.append("passes", b"")  # a child adds a byte for each step that passes
    while steps:
        passed_before = len(channel.read("passes"))
        child = fork()
        if not child:
            for step in steps:
                if not _attempt(step, request, check_names.get(step)):
                    break
                channel.append("passes", b".")
            _exit(0)
        ending = waitpid(child, 0)[1]
        status = -os.WTERMSIG(ending) if os.WIFSIGNALED(ending) else os.WEXITSTATUS(ending)
        channel.record_event({"event": "exit", "status": status})
        passed = len(channel.read("passes")) - passed_before
        steps = steps[max(passed, 1) :]


def _attempt(step: str, request: ImportRequest, check: str | None) -> bool:
    channel.record_event({"event": "begin", "step": step})
    channel.print_heading(step)
    _guard.begin_step()
    dump_traceback_later(request["timeout"], exit=True, file=2)
    process, error = getpid(), ""
    try:
        if check:
            checks.BY_NAME[check]()
        else:
            __import__(step)
            for name in request["names"].get(step, ()):
                _take(step, name)
    except BaseException as raised:
        error = incident.format_chain(raised)
    if getpid() != process:  # the import forked, and this is its child
        _exit(0)
    _flush_streams()
    cancel_dump_traceback_later()
    loaded, imported = incident.loaded_libraries(), incident.imported_modules()
    channel.record_event({"event": "end", "error": error, "loaded": loaded, "imported": imported})
    return not error


def _take(module: str, name: str) -> None:
    """Run `from module import name`, which is when a lazy package loads its parts."""
    taken: dict[str, object] = {}
    exec(f"from {module} import {name}", taken)  # both are checked to be identifiers
    value = taken.get(name)
    # Some packages hand out a placeholder for a class that they could not load. It raises on any attribute.
    if isinstance(value, type):
        try:
            getattr(value, "torchdoctor_probe")  # noqa: B009
        except ImportError:
            raise
        except Exception:
            return


def _flush_streams() -> None:
    for name in ("stdout", "stderr", "__stdout__", "__stderr__"):
        try:
            getattr(sys, name).flush()
        except Exception:  # an import may have closed, detached or replaced it
            continue
