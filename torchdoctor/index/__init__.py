"""The package index that the user has configured: its releases, and what their wheels hold."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from torchdoctor.index.catalog import Index
from torchdoctor.index.errors import IndexUnreachable
from torchdoctor.index.pip_settings import pip_settings
from torchdoctor.index.releases import Release
from torchdoctor.index.spans import newest_with, oldest_with
from torchdoctor.index.uv_settings import uv_settings
from torchdoctor.index.wheel import RemoteWheel
from torchdoctor.model.machine import Host, Interpreter
from torchdoctor.model.paths import parent

__all__ = ["Index", "IndexUnreachable", "Release", "RemoteWheel", "configured_index", "newest_with", "oldest_with"]


def configured_index(
    python: str,
    installer: Literal["pip", "uv"],
    environ: Mapping[str, str],
    cwd: str,
    interpreter: Interpreter,
    host: Host,
) -> Index:
    """The index as `installer` would see it, run for `python` in `cwd`. Only configuration files are read here."""
    if installer == "uv":
        settings = uv_settings(environ, cwd, host.system)
    else:
        settings = pip_settings(interpreter.prefix or parent(parent(python)), environ, cwd, host.system)
    return Index(settings, interpreter, host)
