"""The package index that the user has configured: its releases, and what their wheels hold."""

from __future__ import annotations

from torchdoctor.repair.index.catalog import Index
from torchdoctor.repair.index.errors import IndexUnreachable
from torchdoctor.repair.index.origin import InUse
from torchdoctor.repair.index.releases import Release
from torchdoctor.repair.index.spans import newest_with
from torchdoctor.repair.index.wheel import RemoteWheel

__all__ = ["InUse", "Index", "IndexUnreachable", "Release", "RemoteWheel", "newest_with"]
