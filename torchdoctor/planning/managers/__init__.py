"""Turn operations into commands of uv, Poetry or pixi, which undo any install that their manifest does not list."""

from __future__ import annotations

from collections.abc import Sequence

from torchdoctor.model import paths
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning import overlay
from torchdoctor.planning.context import knows_host
from torchdoctor.planning.managers.base import Manager as Manager
from torchdoctor.planning.managers.pixi import Pixi
from torchdoctor.planning.managers.poetry import Poetry
from torchdoctor.planning.managers.uv import UvProject
from torchdoctor.planning.operations import Operation

_MANAGERS: dict[str, type[Manager]] = {"uv": UvProject, "poetry": Poetry, "pixi": Pixi}
_OWN_FOLDERS = {".pixi": "pixi", "pypoetry": "poetry"}


def owner_of(snapshot: Snapshot) -> Manager | None:
    name = snapshot.tools.project_manager if knows_host(snapshot) else manager_by_path(snapshot)
    if name not in _MANAGERS or overlay.is_needed(snapshot):
        return None
    return _MANAGERS[name](snapshot)


def manager_for(snapshot: Snapshot, operations: Sequence[Operation] = ()) -> Manager | None:
    """Return the project's manager, unless it would replace a torch or a fork that these operations leave alone."""
    owner = owner_of(snapshot)
    return owner if owner and not owner.would_replace(operations) else None


def why_it_will_not_last(snapshot: Snapshot, operations: Sequence[Operation]) -> list[str]:
    """Return a warning for a plan that bypasses the project's manager."""
    owner = owner_of(snapshot)
    if owner and (lost := owner.would_replace(operations)):
        packages = ", ".join(map(str, lost))
        return [
            f"This goes around {owner.name}, which could put other builds in the place of "
            f"{packages}. To keep what is installed, require it in {owner.manifest.path}. If it is the project's own "
            "that you want, skip this plan, install the project as usual, and check again."
        ]
    if name := manager_by_path(snapshot):
        return [f"{name} would undo this. For a fix that lasts, run torchdoctor in the project's folder."]
    return []


def manager_by_path(snapshot: Snapshot) -> str:
    """Return the manager that the environment's path shows, for pasted text or a run outside the project."""
    folders = paths.parts(snapshot.interpreter.site)
    return next((manager for folder, manager in _OWN_FOLDERS.items() if folder in folders), "")
