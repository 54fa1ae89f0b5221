"""What `torchdoctor libs` shows of one file."""

from __future__ import annotations

from dataclasses import dataclass

from torchdoctor.model.libraries import in_words

ALREADY_LOADED = in_words("loaded")


@dataclass(frozen=True)
class Node:
    name: str
    path: str = ""  # empty when it is missing, or has no file
    via: str = ""  # in words
    owner: str = ""
    problem: str = ""
    is_system: bool = False
    through_current_directory: bool = False
    gpu_targets: tuple[str, ...] = ()
    losers: tuple[str, ...] = ()
    looked: tuple[str, ...] = ()
    needs: tuple[Node, ...] = ()  # given only where the library first appears
