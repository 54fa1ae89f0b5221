"""Find out why torch or a torch extension fails to import, and how to fix it."""

# With the hook on, this file runs at every start of Python, where each further module would add 1% or more.
# So it imports nothing new, and holds only the hook's entry points. They load `hook` when there is work.

import _thread
import os
import sys
import time

__version__ = "0.2.0"
__all__ = ["Finding", "Report", "diagnose", "explain", "install_hook", "uninstall_hook"]

_WATCHED_BEFORE_TORCH = (
    "exceptiongroup",  # it sets an excepthook
    # The packages of knowledge/companions.json that lack "torch" in their names.
    "bitsandbytes",
    "deepspeed",
    "dgl",
    "diffusers",
    "flash_attn",
    "mmcv",
    "pyg_lib",
    "tensordict",
    "transformer_engine",
    "transformers",
    "vllm",
    "xformers",
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from os import PathLike
    from typing import IO, Any

    from torchdoctor.model.report import Finding
    from torchdoctor.render.printable import Report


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
    _Hooks.since = _Hooks.since or time.time()
    if _Hooks in sys.meta_path or os.environ.get("TORCHDOCTOR") == "0":
        return
    sys.meta_path.insert(0, _Hooks)
    _Hooks.set_excepthook("sys", sys, "excepthook")
    if "threading" in sys.modules:
        _Hooks.set_excepthook("threading", sys.modules["threading"], "excepthook")
    else:  # it is too slow to import here, and takes its hook from _thread when it is imported
        _Hooks.set_excepthook("threading", _thread, "_excepthook")
    if "IPython" in sys.modules:
        from torchdoctor import hook

        hook.attach_to_ipython()


def uninstall_hook() -> None:
    """Undo `install_hook`."""
    from torchdoctor import hook

    hook.uninstall()


class _Hooks:
    """A finder on sys.meta_path, and an excepthook."""

    since = 0.0  # when the hook was first asked for
    saw_torch = False  # whether the program has looked for a module with "torch" in its name
    earlier: "dict[str, Any]" = {}  # noqa: RUF012 - the excepthooks that ours replaced, of "sys" and of "threading"

    @staticmethod
    def set_excepthook(kind: str, owner: object, name: str) -> None:
        if kind not in _Hooks.earlier and hasattr(owner, name):
            _Hooks.earlier[kind] = getattr(owner, name)
            setattr(owner, name, _Hooks.excepthook)

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> "Any":
        if path is not None or name == "torchdoctor":
            return None
        if "torch" in name:
            _Hooks.saw_torch = True
        if not _Hooks.saw_torch and name not in _WATCHED_BEFORE_TORCH:
            return None
        try:
            from torchdoctor.hook import watch
        except Exception:
            return None
        return watch.find_spec(name, target)

    @staticmethod
    def excepthook(*raised: "Any") -> None:
        """Both sys's, which gets three arguments, and threading's, which gets one."""
        earlier = _Hooks.earlier["threading"] if len(raised) == 1 else _Hooks.earlier.get("sys", sys.__excepthook__)
        try:
            from torchdoctor import hook
        except BaseException:  # for want of a file descriptor, say
            earlier(*raised)
        else:
            hook.on_exception(earlier, raised)


def __getattr__(name: str) -> "Any":
    if name in ("Finding", "Report"):
        from torchdoctor.model.report import Finding
        from torchdoctor.render.printable import Report

        return Finding if name == "Finding" else Report
    if name in ("load_ipython_extension", "unload_ipython_extension"):
        from torchdoctor import hook

        return hook.attach if name == "load_ipython_extension" else hook.detach
    raise AttributeError(f"module 'torchdoctor' has no attribute {name!r}")
