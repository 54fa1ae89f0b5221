"""What a distribution offers as a library. Only that is imported unasked: a script does its work when imported."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from torchdoctor.collect.host import list_folder, read_text
from torchdoctor.model import paths

if TYPE_CHECKING:
    from torchdoctor.collect.distribution import Distribution

# Folders and files that get installed by accident, beside a library or in place of one.
NOT_LIBRARIES = frozenset(
    """__main__ __pycache__ benchmark benchmarks bin build conftest demo demos doc docs example examples experiments
    noxfile notebooks samples script scripts setup test testing tests third_party tools tutorials""".split()
)
_NAMESPACE_DECLARATIONS = ("extend_path", "declare_namespace")
_MAX_NAMESPACE_DEPTH = 3


def library_of(distribution: Distribution) -> str:
    """The dotted name to import, such as torch_scatter or pyannote.audio; empty if it offers none."""
    for top in distribution.modules:
        if name := _library_at(distribution, top, distribution.folder(top)):
            return name
    return ""


def likeness(module: str, distribution_key: str) -> tuple[bool, ...]:
    """A sort key: the module that is named most like its distribution comes first."""
    name = distribution_key.replace("-", "")
    word = module.lower().replace("_", "").replace(".", "")
    return word != name, not name.startswith(word), word not in name, module.startswith("_")


def is_script(distribution: Distribution, module_path: str) -> bool:
    """`module_path` may lack its `.py`."""
    source = module_path if module_path.endswith(".py") else f"{module_path}.py"
    if not os.path.isfile(source):
        return False
    from torchdoctor.collect import side_effects  # `ast` is slow to import, and few distributions are single files

    neighbours = {top: os.path.join(os.path.dirname(source), f"{top}.py") for top in distribution.tops}
    return side_effects.does_work_on_import(source, neighbours)


def _library_at(distribution: Distribution, name: str, path: str) -> str:
    if not os.path.isdir(path):
        return "" if is_script(distribution, path) else name
    if not _is_namespace(path):
        return name
    if name.count(".") < _MAX_NAMESPACE_DEPTH:
        parts = sorted(_own_parts(distribution, path), key=lambda part: likeness(f"{name}.{part}", distribution.key))
        for part in parts:
            if found := _library_at(distribution, f"{name}.{part}", os.path.join(path, part)):
                return found
    return name if os.path.isfile(os.path.join(path, "__init__.py")) else ""


def _is_namespace(folder: str) -> bool:
    init = os.path.join(folder, "__init__.py")
    if not os.path.isfile(init):
        return not any(name.startswith("__init__.") for name in list_folder(folder))  # it may be compiled
    code = read_text(init)
    return len(code) < 2000 and any(word in code for word in _NAMESPACE_DECLARATIONS)


def _own_parts(distribution: Distribution, namespace: str) -> list[str]:
    """The folders in a namespace that this distribution installed."""
    recorded = [path[len(namespace) + 1 :] for path in distribution.files() if paths.is_within(path, namespace)]
    names = dict.fromkeys(paths.parts(path)[0] for path in recorded) if recorded else list_folder(namespace)
    parts = [name for name in names if name.isidentifier() and name not in NOT_LIBRARIES]
    return [part for part in parts if os.path.isdir(os.path.join(namespace, part))]
