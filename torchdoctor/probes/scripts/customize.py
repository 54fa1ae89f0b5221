"""The sitecustomize of each Python under `torchdoctor run`. Python 2 may read it too, so it has no annotations."""

import os
import sys


def _start_observer():  # type: () -> None
    try:
        __import__("_torchdoctor_observer").main()
    except (ImportError, OSError):  # another user's process, or one that outlives the command and our folder
        pass


def _run_hidden_sitecustomize():  # type: () -> None
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


if __name__ == "sitecustomize":
    if sys.version_info >= (3, 8):  # noqa: UP036 - the command may start any Python
        _start_observer()
    _folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != _folder]
    _run_hidden_sitecustomize()
