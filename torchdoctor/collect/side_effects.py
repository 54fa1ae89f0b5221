"""Tell a script from a library by reading it."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator, Mapping

from torchdoctor.collect.host import read_text

# Calls that a library makes while it defines things. A script's calls are any others.
_DEFINING_CALLS = frozenset(
    """Literal Lock NamedTuple NewType ParamSpec Path RLock TypeVar TypedDict abspath bool compile defaultdict device
    dict dirname float frozenset get getLogger getattr getenv hasattr int is_available isinstance join len list log
    namedtuple object parse partial range set sorted split sqrt str tuple version warn""".split()
)


def does_work_on_import(path: str, neighbours: Mapping[str, str]) -> bool:
    """Whether importing the file might do more than define things. `neighbours` are its project's other modules."""
    pending, seen = [path], {path}
    while pending:
        try:
            nodes = list(_run_on_import(ast.parse(read_text(pending.pop(), 4 << 20))))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return True
        if any(isinstance(node, ast.Call) and _called_name(node) not in _DEFINING_CALLS for node in nodes):
            return True
        imported = {neighbours[name] for node in nodes for name in _imported_by(node) if name in neighbours}
        pending += filter(os.path.isfile, imported - seen)
        seen |= imported
    return False


def _run_on_import(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        is_definition = isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda))
        is_guarded = isinstance(child, ast.If) and "__main__" in ast.dump(child.test)
        if not is_definition and not is_guarded:
            yield child
            yield from _run_on_import(child)


def _called_name(call: ast.Call) -> str:
    if isinstance(call.func, ast.Attribute):
        return call.func.attr
    return call.func.id if isinstance(call.func, ast.Name) else ""


def _imported_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom) and node.module:
        return [node.module]
    return []
