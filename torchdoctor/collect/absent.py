"""Named modules that are not there, although an import may pass or was not tried."""

from __future__ import annotations

import os
from collections.abc import Sequence

from torchdoctor.collect.site import Site
from torchdoctor.collect.target import Target
from torchdoctor.model.failure import MissingModule
from torchdoctor.model.steps import importing

_CODE = (".py", ".so", ".pyd")


def absent_modules(modules: Sequence[str], site: Site, target: Target) -> list[MissingModule]:
    tops = {module.partition(".")[0]: module for module in modules}
    doubtful = [top for top in tops if not _is_installed(site, top)]
    located = target.locate(doubtful, target.interpreter.path) if doubtful else {}
    absent = [top for top in doubtful if top not in located or _is_empty_folder(located[top])]
    return [MissingModule(module=top, step=importing(tops[top])) for top in absent]


def _is_installed(site: Site, top: str) -> bool:
    provider = site.providing(top)
    return provider is not None and os.path.isfile(os.path.join(provider.folder(top), "__init__.py"))


def _is_empty_folder(path: str) -> bool:
    """Python imports any folder as a namespace, such as one in which an uninstall left only __pycache__."""
    return os.path.isdir(path) and not any(name.endswith(_CODE) for _, _, names in os.walk(path) for name in names)
