"""Fill a copy's folder, from the real environment or from another copy."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from torchdoctor.execution import files
from torchdoctor.execution.files import Node
from torchdoctor.execution.mirror import Mirror, Substitution
from torchdoctor.execution.original import Original
from torchdoctor.execution.rewriting import Rewriter, is_manifest
from torchdoctor.model.errors import InputError

_WORTH_ANNOUNCING = 200 * 10**6


@dataclass
class Tree:
    """One copy's files. Paths are the real ones, unless they have been through the mirror."""

    original: Original
    mirror: Mirror
    untouched: dict[str, Node]  # a file that still matches its node here stands for the original's

    def scan(self) -> dict[str, Node]:
        left_out = {self.mirror.inside(path) for path in self.original.layout.left_out}
        return {self.mirror.outside(path): node for path, node in files.walk(self.mirror.folder, left_out)}


class Cloner:
    def __init__(self, original: Original, announce: Callable[[str], None]) -> None:
        self._original = original
        self._announce = announce
        self._naming_no_copy: set[Node] = set()  # so that a new torch is searched once, and not for each branch

    def from_original(self, folder: str) -> Tree:
        original, layout = self._original, self._original.layout
        tree = Tree(original, Mirror(folder, layout), {})
        for part in layout.parts & original.nodes.keys():
            os.makedirs(os.path.dirname(tree.mirror.inside(part)), exist_ok=True)
        private = {path for path, node in original.nodes.items() if original.is_private(path, node)}
        self._fill(
            tree.mirror,
            original.nodes,
            private,
            source_of=lambda path: path,
            link_target=lambda path: self._inward_target(tree.mirror, path),
            rewriter=Rewriter(tree.mirror.inward, tree.mirror.translate),
        )
        for alias, real in sorted(layout.aliases.items()):
            _add_alias(tree.mirror.inside(alias), tree.mirror.inside(real))
        tree.untouched = tree.scan()
        return tree

    def from_copy(self, source: Tree, folder: str) -> Tree:
        """The two folders' names are equally long, so even a binary can be rewritten exactly."""
        tree = Tree(self._original, Mirror(folder, self._original.layout), {})
        substitution = Substitution({source.mirror.folder: folder})
        rewriter = Rewriter(substitution)
        nodes = source.scan()
        private = {
            path
            for path, node in nodes.items()
            if node.kind == "file" and self._is_private(source, path, node, rewriter)
        }
        os.mkdir(folder)
        self._fill(
            tree.mirror,
            nodes,
            private,
            source_of=source.mirror.inside,
            link_target=lambda path: substitution(os.readlink(source.mirror.inside(path))),
            rewriter=rewriter,
        )
        for path, node in nodes.items():
            if node == source.untouched.get(path) and (own := files.node_at(tree.mirror.inside(path))):
                tree.untouched[path] = own
        return tree

    def _is_private(self, source: Tree, path: str, node: Node, rewriter: Rewriter) -> bool:
        if self._original.is_private(path, node):
            return True
        if node == source.untouched.get(path) or node in self._naming_no_copy or files.is_bytecode(path):
            return False
        if rewriter.is_named_in(source.mirror.inside(path)):
            return True
        self._naming_no_copy.add(node)
        return False

    def _inward_target(self, mirror: Mirror, link: str) -> str:
        target = os.readlink(link)
        inner = self._original.inner_target(link)
        if inner is None:
            return target if os.path.isabs(target) else os.path.realpath(link)
        if not os.path.isabs(target) and inner == os.path.normpath(os.path.join(os.path.dirname(link), target)):
            return target
        return mirror.inside(inner)

    def _fill(
        self,
        mirror: Mirror,
        nodes: Mapping[str, Node],
        private: set[str],
        *,
        source_of: Callable[[str], str],
        link_target: Callable[[str], str],
        rewriter: Rewriter,
    ) -> None:
        to_copy = []
        for path, node in nodes.items():
            target = mirror.inside(path)
            if node.kind == "folder":
                os.makedirs(target, node.mode | 0o700, exist_ok=True)
            elif node.kind == "link":
                os.symlink(link_target(path), target)
            elif path in private or not files.try_link(source_of(path), target):
                to_copy.append(path)

        size = sum(nodes[path].size for path in to_copy)
        self._check_room(mirror.folder, size, lacks_links=not private.issuperset(to_copy))
        rewritten = []
        for path in sorted(to_copy, key=is_manifest):
            if path not in private:
                files.copy_file(source_of(path), mirror.inside(path))
            elif rewriter.copy(source_of(path), mirror.inside(path)):
                rewritten.append(mirror.inside(path))
        for path in rewritten:
            for stale in files.bytecode_of(path):
                os.unlink(stale)

    def _check_room(self, folder: str, size: int, *, lacks_links: bool) -> None:
        place = os.path.dirname(os.path.dirname(folder))
        free = shutil.disk_usage(folder).free
        if size > free:
            raise InputError(
                f"a copy of the environment needs {files.size_in_words(size)}, and {place} has "
                f"{files.size_in_words(free)} free; make room there, or set TMPDIR to another folder"
            )
        if lacks_links:
            self._announce(f"Copying {files.size_in_words(size)} to {place}, since hard links cannot be made there.")
        elif size > _WORTH_ANNOUNCING:
            self._announce(f"Copying {files.size_in_words(size)} to {place}.")


def _add_alias(alias: str, target: str) -> None:
    if not os.path.lexists(target):
        os.makedirs(target)
    if os.path.lexists(alias):
        return
    os.makedirs(os.path.dirname(alias), exist_ok=True)
    if sys.platform == "win32":
        import _winapi

        _winapi.CreateJunction(target, alias)  # a symbolic link needs a privilege
    else:
        os.symlink(target, alias)
