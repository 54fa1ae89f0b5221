"""Notice a failed import that no excepthook will see, and say which command explains it.

Wrapping the loader would add frames to tracebacks and shift the `stacklevel` of warnings. So the module's spec is
watched: importlib clears its `_initializing` flag in a `finally`, while the exception is still on its way out.
"""

import _thread
import sys

from torchdoctor import _Snares, hook
from torchdoctor.hook import tracebacks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any
else:  # this module is loaded from inside a finder, where it must import nothing new
    ModuleSpec = type(sys.__spec__)

_PREFIX = "torchdoctor: "
_searching: "set[tuple[int, str]]" = set()


class _WatchedSpec(ModuleSpec):
    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "_initializing" and value:
            vars(self)["_handling"] = sys.exc_info()[1]
            _began(self.name)
        elif name == "_initializing":
            error, handling = sys.exc_info()[1], vars(self).pop("_handling", None)
            super().__setattr__("__class__", ModuleSpec)
            try:
                _ended(self.name, error if error is not handling else None)
            except Exception:  # the import's own outcome must stand
                return


def find_spec(name: str, target: "Any") -> "Any":
    """What the other finders would have found. One of them may ask us in turn."""
    search = (_thread.get_ident(), name)
    if search in _searching:
        return None
    if "torch" in name:
        hook.attach_to_ipython()
    _searching.add(search)
    try:
        for finder in list(sys.meta_path):
            if not hasattr(finder, "find_spec"):
                return None
            if (spec := finder.find_spec(name, None, target)) is not None:
                # A spec that was only asked for, with importlib.util.find_spec, is left as it is.
                if type(spec) is ModuleSpec and sys._getframe(3).f_code.co_name == "_find_and_load_unlocked":
                    spec.__class__ = _WatchedSpec
                return spec
        return None
    finally:
        _searching.discard(search)


def remove_notes(error: BaseException) -> None:
    """The traceback that a full diagnosis follows stays exactly as Python would print it."""
    for link in tracebacks.chain(error):
        notes = vars(link).get("__notes__")
        if isinstance(notes, list):
            notes[:] = [note for note in notes if not (isinstance(note, str) and note.startswith(_PREFIX))]


def _began(name: str) -> None:
    if name == "exceptiongroup":  # before Python 3.11 it installs its own hook, but only if it finds none
        hook.lift("sys", (sys, "excepthook"))


def _ended(name: str, error: "BaseException | None") -> None:
    if name == "exceptiongroup":
        _Snares.lay("sys", sys, "excepthook")
    if not isinstance(error, Exception) or not _concerns_torch(name, error):
        return
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    advice = f"to see why {name} does not load, run: {python} -m torchdoctor check {name}"
    if _importer().startswith("torch_geometric") and not isinstance(error, ImportError):
        import warnings  # as a warning, so that it is shown or filtered together with PyG's own

        warnings.warn_explicit(advice, UserWarning, "torchdoctor", 0, module="torch_geometric.typing")
    elif hasattr(error, "add_note") and not hook.attach_to_ipython() and not _has_note(error):
        error.add_note(_PREFIX + advice)


def _has_note(error: Exception) -> bool:
    return any(str(note).startswith(_PREFIX) for note in getattr(error, "__notes__", ()))


def _concerns_torch(name: str, error: Exception) -> bool:
    """It is torch or a package that has imported torch, and not the user's own module."""
    entry = error.__traceback__
    while entry:
        names = entry.tb_frame.f_globals
        is_installed = "-packages" in str(names.get("__file__"))
        is_its_own = names.get("__name__", "").partition(".")[0] == name and (is_installed or name == "torch")
        if is_its_own and ("torch" in name or "torch" in names):
            return True
        entry = entry.tb_next
    return False


def _importer() -> str:
    frame: Any = sys._getframe(3)
    while frame and "importlib" in frame.f_code.co_filename:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")) if frame else ""
