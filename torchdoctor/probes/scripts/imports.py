"""Import modules for real, and note each native library that fails to load, even where its package hides that.

A package may replace functions in their modules, so those that are needed after an import are imported by name.
"""

from __future__ import annotations

import _imp
import os
import sys
from faulthandler import cancel_dump_traceback_later, dump_traceback_later
from os import _exit, fspath, getpid

if sys.platform == "linux":
    from os import fork, waitpid

from . import network, witness

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

IS_PROBE = True  # keeps these frames out of the tracebacks that we record

_guard = network.Guard()


def main() -> None:
    request = witness.request()
    _hide_ourselves()
    sys.path[:] = request["path"] or [*[""] * (not os.environ.get("PYTHONSAFEPATH")), *sys.path]
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != request["without"]]
    sys.addaudithook(_guard.audit)
    _watch_loading()
    if all(_attempt(step, request) for step in request["first"]):
        if sys.platform == "linux" and request["fork"]:
            _attempt_in_children(request["then"], request)
        else:
            all(_attempt(step, request) for step in request["then"])
    _exit(0)  # tearing torch down takes a tenth of the time of importing it


def _hide_ourselves() -> None:
    """An import must find the process as `python -c` would leave it."""
    sys.path_importer_cache.pop(sys.path.pop(0), None)  # the runner's folder
    for name in list(sys.modules):
        if name.partition(".")[0] == __package__:
            del sys.modules[name]
    del vars(sys.modules["__main__"])["sys"], vars(sys.modules["__main__"])["main"]


def _attempt_in_children(steps: list[str], request: Any) -> None:
    """All in one child while they pass. One that fails after others is tried again first, to be judged alone."""
    witness.append("passes", b"")
    while steps:
        passed_before = len(witness.read("passes"))
        child = fork()
        if not child:
            for step in steps:
                if not _attempt(step, request):
                    break
                witness.append("passes", b".")
            _exit(0)
        status = waitpid(child, 0)[1]
        witness.record(event="exit", status=-os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))
        passed = len(witness.read("passes")) - passed_before
        steps = steps[max(passed, 1) :]


def _attempt(step: str, request: Any) -> bool:
    witness.record(event="begin", step=step)
    witness.print_heading(step)
    _guard.begin_step()
    dump_traceback_later(request["timeout"], exit=True, file=2)
    process, error = getpid(), ""
    try:
        if step in request["checks"]:
            _CHECKS[request["checks"][step]]()
        else:
            __import__(step)
    except BaseException as raised:
        error = witness.format_chain(raised)
    if getpid() != process:  # the import forked, and this is its child
        _exit(0)
    _flush_streams()
    cancel_dump_traceback_later()
    witness.record(event="end", error=error, loaded=witness.loaded_libraries(), imported=witness.imported_modules())
    return not error


def _flush_streams() -> None:
    for name in ("stdout", "stderr", "__stdout__", "__stderr__"):
        try:
            getattr(sys, name).flush()
        except Exception:  # an import may have closed, detached or replaced it
            continue


def _watch_loading() -> None:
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
    def watched(what: Any, *rest: Any) -> Any:
        if not isinstance(path_of(what), (str, os.PathLike)):
            return load(what, *rest)
        path = fspath(path_of(what))
        witness.record(event="opening", path=path)
        try:
            result = load(what, *rest)
        except (OSError, ImportError) as error:
            witness.record(event="opened", path=path, error=str(error) or "it did not load")
            raise
        witness.record(event="opened", path=path, error="")
        return result

    return watched


def _compute() -> None:
    import torch

    weights = torch.ones(64, 64, requires_grad=True)
    (weights @ weights).sum().backward()
    if "numpy" in sys.modules:
        weights.grad.numpy()


def _start_openmp() -> None:
    """Intel's and LLVM's runtimes abort when a second copy starts, which a program may not reach for hours."""
    import ctypes

    names = ("libomp.", "libomp-", "libomp140.", "libiomp5.", "libiomp5-", "libiomp5md.")
    runtimes = [path for path in witness.loaded_libraries() if os.path.basename(path).lower().startswith(names)]
    for path in runtimes if len(runtimes) > 1 else ():
        ctypes.CDLL(path).omp_get_max_threads()


def _use_devices() -> None:
    """is_available() can be true where no kernel runs."""
    import torch

    if torch.version.cuda or getattr(torch.version, "hip", None):
        torch.cuda.init()
        devices = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    elif getattr(torch.version, "xpu", None):
        devices = ["xpu"]
    else:
        devices = ["mps"]
    errors = []
    for device in devices:
        try:
            (torch.ones(8, device=device) + 1).sum().item()
        except RuntimeError as error:
            if "out of memory" not in str(error):  # a GPU that is full is still a GPU that works
                errors.append(error)
    if errors:
        raise errors[0]


_CHECKS = {"compute": _compute, "openmp": _start_openmp, "devices": _use_devices}
