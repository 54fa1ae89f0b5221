"""Import our own modules in a process whose sys.path hides a standard module, or lacks our dependencies."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The entry of sys.path that holds torchdoctor.
INSTALL_FOLDER = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))


class own_imports:
    """Touches sys.path and sys.modules only when something is hidden, and then puts both back as they were."""

    def __enter__(self) -> None:
        self._hidden: dict[str, Any] = {}
        self._path = sys.path
        if INSTALL_FOLDER not in sys.path:  # as in pip's isolated build
            sys.path = [*sys.path, INSTALL_FOLDER]
        stdlib = os.path.dirname(getattr(os, "__file__", ""))
        if stdlib not in sys.path:
            return
        earlier = sys.path[: sys.path.index(stdlib)]
        names = {name for folder in earlier for name in _modules_in(folder)}
        if not names:
            return
        for name in names.intersection(_modules_in(stdlib)):
            is_users = not str(getattr(sys.modules.get(name), "__file__", stdlib)).startswith(stdlib)
            if is_users or name not in sys.modules:
                self._hidden[name] = sys.modules.pop(name, None)
        if self._hidden:
            sys.path = [*sys.path[len(earlier) :], *earlier]

    def __exit__(self, *exception: object) -> None:
        sys.path = self._path
        for name, module in self._hidden.items():
            sys.modules.pop(name, None)
            if module is not None:
                sys.modules[name] = module


def _modules_in(folder: str) -> "list[str]":
    try:
        names = os.listdir(folder or ".")
    except (OSError, TypeError, ValueError):
        return []
    return [name.removesuffix(".py") for name in names if name.endswith(".py") or name.isidentifier()]
