"""Edit an import of something that has only moved, or that was a mere alias."""

from __future__ import annotations

import ast
import builtins
import os
import re
import tokenize
from collections.abc import Iterator
from pathlib import Path

from torchdoctor.model import paths
from torchdoctor.model.failure import MissingModule, MissingName, NotFound
from torchdoctor.model.report import Edit
from torchdoctor.planning.plan import Plan, plan_of_edits
from torchdoctor.repair.index import newest_with
from torchdoctor.repair.installed import Installed
from torchdoctor.repair.search.context import SearchContext
from torchdoctor.repair.search.results import Error
from torchdoctor.repair.search.state import State
from torchdoctor.repair.search.suspects import provider_of


def edit_for(error: Error, state: State, context: SearchContext) -> Plan | None:
    """Edit each such import in the package or the project that failed."""
    failure, provider = error.failure, provider_of(error, state.packages)
    files = [file for file in error.files if file.endswith(".py")]
    if not isinstance(failure, NotFound) or provider is None or not files:
        return None
    site, top = paths.split_site(files[-1])
    if top in provider.modules or (isinstance(failure, MissingName) and not failure.by_import):
        return None
    if site:
        folder = Path(context.copy.translate(os.path.join(site, top)))
        neighbours = [context.copy.untranslate(str(path)) for path in folder.rglob("*.py")]
    else:
        neighbours = [path for path in context.copy.tree.original.in_project if path.endswith(".py")]
    copied = context.copy.tree.scan()
    editable = [file for file in sorted({files[-1], *neighbours}) if file in copied and copied[file].kind == "file"]
    moves = _Moves(failure, provider, context)
    edits = [edit for file in editable for edit in _edits_of(file, context.copy.translate(file), moves)]
    if not edits:
        return None
    notes = [f"This edits installed files of {top}, so installing it again brings the error back."] if site else []
    return plan_of_edits(f"edit the import of {failure.subject}", edits, notes)


class _Moves:
    """Where the provider now has what the failure misses."""

    def __init__(self, failure: NotFound, provider: Installed, context: SearchContext) -> None:
        self.failure, self._provider, self._hints = failure, provider, context.hints
        self._site = Path(context.copy.translate(provider.location))

    def is_missing(self, module: str, name: str = "") -> bool:
        if isinstance(self.failure, MissingName):
            return (module, name) == (self.failure.module, self.failure.name)
        return f"{module}.".startswith(f"{self.failure.module}.")

    def renamed(self, module: str) -> str:
        """Return the module's new name, if it has only gained or lost a leading underscore."""
        parts = module.split(".")
        for index, part in enumerate(parts):
            other = [*parts[:index], part[1:] if part.startswith("_") else f"_{part}", *parts[index + 1 :]]
            path = self._site.joinpath(*other)
            if path.with_suffix(".py").is_file() or (path / "__init__.py").is_file():
                return ".".join(other)
        return ""

    def statement_for(self, module: str, alias: ast.alias) -> str:
        """Return a statement that gives the alias its old value, or nothing."""
        name, bound = alias.name, alias.asname or alias.name
        if isinstance(self.failure, MissingModule) and (new := self.renamed(module)):
            return f"from {new} import {ast.unparse(alias)}"
        if new := self.renamed(f"{module}.{name}"):
            return f"import {new} as {bound}"
        if old_value := self._old_value(module, name, bound):
            return old_value
        places = self._modules_defining(name)
        return f"from {places[0]} import {ast.unparse(alias)}" if len(places) == 1 else ""

    def _modules_defining(self, name: str) -> list[str]:
        definition = re.compile(rf"^(?:def {name}\(|class {name}[(:]|{name}\s*(?::[^=\n]+)?=)".encode(), re.MULTILINE)
        files = sorted((self._site / self.failure.top_module).rglob("*.py"))
        found = [file.relative_to(self._site).with_suffix("") for file in files if definition.search(file.read_bytes())]
        return [".".join(path.parts).removesuffix(".__init__") for path in found]

    def _old_value(self, module: str, name: str, bound: str) -> str:
        """Read the last release that had the name. If it only stood for something from outside, say that directly."""
        index = self._hints.index
        releases = index.releases(self._provider.name, any_python=True)
        release = newest_with(releases, lambda release: index.open(release).has_name(module, name))
        tree = _parse(index.open(release).source(module) or "") if release else None
        imported: dict[str, str] = {}
        for node in tree.body if tree else ():
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0]: alias.name for alias in node.names if not alias.asname}
            if isinstance(node, ast.ImportFrom) and not node.level and node.module:
                for alias in node.names:
                    if name == (alias.asname or alias.name) and not node.module.startswith(self.failure.top_module):
                        return f"from {node.module} import {alias.name} as {bound}".removesuffix(f" as {alias.name}")
            if isinstance(node, ast.Assign) and [ast.unparse(target) for target in node.targets] == [name]:
                parts = list(ast.walk(node.value))
                used = {part.id for part in parts if isinstance(part, ast.Name)} - set(dir(builtins))
                is_alias = all(isinstance(part, (ast.Name, ast.Attribute, ast.Tuple, ast.Load)) for part in parts)
                if is_alias and used <= imported.keys() - {self.failure.top_module}:
                    imports = [f"import {imported[other]}" for other in sorted(used)]
                    return "\n".join([*imports, f"{bound} = {ast.unparse(node.value)}"])
        return ""


def _edits_of(file: str, on_copy: str, moves: _Moves) -> Iterator[Edit]:
    """The last line comes first, so that no edit shifts the lines of a later one."""
    try:
        with tokenize.open(on_copy) as opened:
            source = opened.read()
    except (OSError, SyntaxError, ValueError):
        return
    tree = _parse(source) if moves.failure.subject.rpartition(".")[2] in source else None
    if tree is None:
        return
    # Code that catches the error, or asks for the version first, has its own way around it.
    guarded = {inner for node in ast.walk(tree) if isinstance(node, (ast.Try, ast.If)) for inner in ast.walk(node)}
    imports = [node for node in ast.walk(tree) if isinstance(node, (ast.Import, ast.ImportFrom))]
    lines = source.split("\n")
    for node in sorted(imports, key=lambda node: -node.lineno):
        old = lines[node.lineno - 1 : node.end_lineno]
        indent, rest = old[0][: node.col_offset], old[-1][node.end_col_offset :]
        is_alone = not indent.strip() and not rest.strip().startswith(";")
        if is_alone and (node not in guarded or file in moves.failure.frames[-1:]) and (new := _rewritten(node, moves)):
            yield Edit(file, node.lineno, tuple(old), tuple(indent + line for line in (new + rest).split("\n")))


def _rewritten(node: ast.Import | ast.ImportFrom, moves: _Moves) -> str:
    if isinstance(node, ast.Import):
        renames = [alias.asname and moves.is_missing(alias.name) and moves.renamed(alias.name) for alias in node.names]
        names = [ast.alias(new, alias.asname) if new else alias for alias, new in zip(node.names, renames)]
        return ast.unparse(ast.Import(names)) if any(renames) else ""
    module = node.module or ""
    missing = [alias for alias in node.names if not node.level and moves.is_missing(module, alias.name)]
    if missing and isinstance(moves.failure, MissingModule) and (new := moves.renamed(module)):
        return ast.unparse(ast.ImportFrom(new, node.names, 0))
    statements = [(alias.name != "*" and moves.statement_for(module, alias)) or "" for alias in missing]
    if not missing or not all(statements):
        return ""
    if others := [alias for alias in node.names if alias not in missing]:
        statements.insert(0, ast.unparse(ast.ImportFrom(module, others, 0)))
    return "\n".join(dict.fromkeys("\n".join(statements).split("\n")))


def _parse(source: str) -> ast.Module | None:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None
