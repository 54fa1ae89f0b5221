"""Which project manager, if any, makes the examined environment from a manifest and a lock file."""

from __future__ import annotations

import base64
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from torchdoctor.project.folders import real


class Owner(NamedTuple):
    manager: str = ""
    manifest: str = ""


def find_owner(prefix: str, cwd: str, environ: Mapping[str, str], *, is_poetrys: bool) -> Owner:
    """Find the manager and the manifest of an environment.

    A manager's commands act on the environment that it chooses, so one that only lies nearby does not count.

    `is_poetrys` tells that Poetry installed the packages, as it does into any environment that is active.
    """
    return next(_owners(Path(prefix), real(cwd or prefix), environ, is_poetrys), Owner())


def _owners(prefix: Path, cwd: Path, environ: Mapping[str, str], is_poetrys: bool) -> Iterator[Owner]:
    if prefix.parts[-3:-1] == (".pixi", "envs") and os.path.isfile(prefix.parents[2] / "pixi.lock"):
        manifests = (prefix.parents[2] / name for name in ("pixi.toml", "pyproject.toml"))
        yield from (Owner("pixi", str(manifest)) for manifest in manifests if os.path.isfile(manifest))
    for folder in (prefix.parent, cwd, *cwd.parents):
        manifest = folder / "pyproject.toml"
        if not os.path.isfile(manifest):
            continue
        is_uvs = real(folder / (environ.get("UV_PROJECT_ENVIRONMENT") or ".venv")) == real(prefix)
        if is_uvs and not is_poetrys and os.path.isfile(folder / "uv.lock"):
            yield Owner("uv", str(manifest))
        if os.path.isfile(folder / "poetry.lock") and _is_poetrys_choice(prefix, folder, environ, is_poetrys):
            yield Owner("poetry", str(manifest))


def _is_poetrys_choice(prefix: Path, folder: Path, environ: Mapping[str, str], is_poetrys: bool) -> bool:
    if real(folder / ".venv") == real(prefix):
        return True
    if prefix.parent.name == "virtualenvs":
        return f"-{_poetry_hash(folder)}-py" in prefix.name
    active = environ.get("VIRTUAL_ENV") or environ.get("CONDA_PREFIX")
    return is_poetrys and active is not None and real(active) == real(prefix) and not (folder / ".venv").exists()


def _poetry_hash(folder: Path) -> str:
    """Return the hash of the project's folder, which Poetry puts in the name of an environment in its cache."""
    import hashlib  # loads OpenSSL, and is seldom needed

    digest = hashlib.sha256(os.fsencode(os.path.normcase(real(folder)))).digest()
    return base64.urlsafe_b64encode(digest).decode()[:8]
