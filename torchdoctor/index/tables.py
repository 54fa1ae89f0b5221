"""The strings that a module puts in its lists, sets and dicts."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

_ADDERS = ("add", "append", "extend", "insert", "setdefault", "update")


@dataclass
class Table:
    members: set[str] = field(default_factory=set)  # what `in` would find
    strings: set[str] = field(default_factory=set)  # at any depth
    is_computed: bool = False  # it has members that are not written out


def read_tables(nodes: list[ast.AST]) -> dict[str, Table]:
    """By variable. `nodes` are those of the module's own scope."""
    tables: dict[str, Table] = defaultdict(Table)
    for target, value in _updates(nodes):
        members = value
        while isinstance(target, ast.Subscript):
            members, target = target.slice, target.value
        if isinstance(target, ast.Name):
            table = tables[target.id]
            table.members |= _members_of(members)
            table.strings |= strings_in(members) | strings_in(value)
            table.is_computed |= not (_is_literal(members) and _is_literal(value))
    return dict(tables)


def strings_in(node: ast.AST) -> set[str]:
    """Those that could be names."""
    constants = (child.value for child in ast.walk(node) if isinstance(child, ast.Constant))
    return {value for value in constants if isinstance(value, str) and value.isidentifier()}


def _updates(nodes: list[ast.AST]) -> Iterator[tuple[ast.expr, ast.expr]]:
    """The two sides of each `x = v`, `x += v` and `x.extend(v)`."""
    for node in nodes:
        if isinstance(node, ast.Assign):
            yield from ((target, node.value) for target in node.targets)
        elif isinstance(node, (ast.AnnAssign, ast.AugAssign)) and node.value:
            yield node.target, node.value
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _ADDERS:
            yield from ((node.func.value, argument) for argument in node.args)


def _members_of(value: ast.expr) -> set[str]:
    if isinstance(value, ast.Dict):
        return {name for key in value.keys if key for name in strings_in(key)}
    return strings_in(value)


def _is_literal(value: ast.expr) -> bool:
    if isinstance(value, (ast.List, ast.Tuple, ast.Set)):
        return all(map(_is_literal, value.elts))
    if isinstance(value, ast.Dict):
        return all(isinstance(key, ast.Constant) for key in value.keys)
    return isinstance(value, ast.Constant)
