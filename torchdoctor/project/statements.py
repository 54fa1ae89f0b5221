"""The import statements of a module that must succeed for it to run."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

_CATCH_IMPORT_ERRORS = {"BaseException", "Exception", "ImportError", "ModuleNotFoundError"}
_MAIN_TESTS = ("__name__ == '__main__'", "'__main__' == __name__")


def required_imports(body: Sequence[ast.stmt], is_main: bool) -> Iterator[ast.Import | ast.ImportFrom]:
    """`is_main` is whether the module is run as the program, and not imported."""
    for statement in body:
        if isinstance(statement, (ast.Import, ast.ImportFrom)):
            yield statement
        else:
            yield from required_imports(_certain_body(statement, is_main), is_main)


def _certain_body(statement: ast.stmt, is_main: bool) -> list[ast.stmt]:
    """The statements inside this one that always run, and whose failure to import ends the program."""
    if isinstance(statement, ast.If) and ast.unparse(statement.test) in _MAIN_TESTS:
        return statement.body if is_main else statement.orelse
    if isinstance(statement, ast.With) and not any(_suppresses(item.context_expr) for item in statement.items):
        return statement.body
    if isinstance(statement, ast.Try):
        if any(map(_swallows_import_errors, statement.handlers)):
            return statement.finalbody
        return [*statement.body, *statement.orelse, *statement.finalbody]
    return []


def _suppresses(manager: ast.expr) -> bool:
    return isinstance(manager, ast.Call) and "suppress" in _names_in(manager.func)


def _swallows_import_errors(handler: ast.ExceptHandler) -> bool:
    catches = handler.type is None or not _CATCH_IMPORT_ERRORS.isdisjoint(_names_in(handler.type))
    raises_again = any(isinstance(statement, ast.Raise) for statement in handler.body)
    return catches and not raises_again


def _names_in(expression: ast.expr) -> set[str]:
    nodes = list(ast.walk(expression))
    variables = {node.id for node in nodes if isinstance(node, ast.Name)}
    return variables | {node.attr for node in nodes if isinstance(node, ast.Attribute)}
