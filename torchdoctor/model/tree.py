"""What `torchdoctor libs` shows of one file."""

from __future__ import annotations

from dataclasses import dataclass

ALREADY_LOADED = "already loaded"


@dataclass(frozen=True)
class Node:
    name: str
    path: str = ""  # empty when it is missing, or has no file
    via: str = ""
    owner: str = ""
    problem: str = ""
    is_system: bool = False
    through_current_directory: bool = False
    gpu_targets: tuple[str, ...] = ()
    losers: tuple[str, ...] = ()
    looked: tuple[str, ...] = ()
    needs: tuple[Node, ...] = ()  # given only where the library first appears
