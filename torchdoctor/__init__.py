"""Find out why torch or a torch extension fails to import, and how to fix it."""

# With the hook on, this file runs at every start of Python, where each further module would add 1% or more.
# So it imports nothing new, and holds the hook's snares itself. All that they do when sprung is in `hook`.

import _thread
import os
import sys
import time

__version__ = "0.1.0"
__all__ = ["Finding", "Report", "diagnose", "explain", "install_hook", "uninstall_hook"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from os import PathLike
    from typing import IO, Any

    from torchdoctor.model.report import Finding, Report


def explain(exc: "BaseException | None" = None, *, file: "IO[str] | None" = None) -> "Report":
    """Print why an exception happened, by default the one being handled, to `file` or stderr. Never raises."""
    try:
        from torchdoctor import hook

        return hook.load_client().explain(exc, file)  # type: ignore[no-any-return]
    except Exception as fault:  # with no file descriptor to spare, not even Report can be imported
        try:
            print("torchdoctor: nothing was checked:", fault, file=file or sys.stderr)
        except Exception:
            pass
        namespace: Any = type(sys.implementation)  # types.SimpleNamespace
        return namespace(ok=False, findings=())  # type: ignore[no-any-return]


def diagnose(*modules: str, python: "str | PathLike[str] | None" = None, quick: bool = False) -> "Report":
    """Check these modules, or torch and all that uses it, in this Python or in another. Prints nothing."""
    from torchdoctor import hook

    return hook.load_client().diagnose(modules, python, quick)  # type: ignore[no-any-return]


def install_hook() -> None:
    """In this process, follow the traceback of a torch failure with its diagnosis."""
    _Snares.since = _Snares.since or time.time()
    if _Snares not in sys.meta_path and os.environ.get("TORCHDOCTOR") != "0":
        sys.meta_path.insert(0, _Snares)
        _Snares.lay("sys", sys, "excepthook")
        # threading takes its hook from _thread when it is imported, which is too slow to do here.
        threading = sys.modules.get("threading")
        _Snares.lay("threading", threading or _thread, "excepthook" if threading else "_excepthook")
        if "IPython" in sys.modules:
            from torchdoctor import hook

            hook.attach_to_ipython()


def uninstall_hook() -> None:
    """Undo `install_hook`."""
    from torchdoctor import hook

    hook.uninstall()


class _Snares:
    since = 0.0  # when the hook was first asked for
    saw_torch = False
    earlier: "dict[str, Any]" = {}  # noqa: RUF012 - the excepthooks that ours replaced, of "sys" and of "threading"

    @staticmethod
    def lay(kind: str, owner: object, name: str) -> None:
        if kind not in _Snares.earlier and hasattr(owner, name):
            _Snares.earlier[kind] = getattr(owner, name)
            setattr(owner, name, _Snares.excepthook)

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> "Any":
        if path is None and name != "torchdoctor":
            _Snares.saw_torch = _Snares.saw_torch or "torch" in name
            if _Snares.saw_torch or name in ("exceptiongroup", "flash_attn", "xformers", "mmcv", "vllm", "dgl"):
                try:
                    from torchdoctor.hook import watch
                except Exception:
                    return None
                return watch.find_spec(name, target)
        return None

    @staticmethod
    def excepthook(*raised: "Any") -> None:
        """Both sys's, which gets three arguments, and threading's, which gets one."""
        earlier = _Snares.earlier["threading"] if len(raised) == 1 else _Snares.earlier.get("sys", sys.__excepthook__)
        try:
            from torchdoctor import hook
        except BaseException:  # for want of a file descriptor, say
            earlier(*raised)
        else:
            hook.on_exception(earlier, raised)


def __getattr__(name: str) -> "Any":
    if name in ("Finding", "Report"):
        from torchdoctor.model import report

        return getattr(report, name)
    if name in ("load_ipython_extension", "unload_ipython_extension"):
        from torchdoctor import hook

        return hook.detach if name.startswith("un") else hook.attach
    raise AttributeError(f"module 'torchdoctor' has no attribute {name!r}")
