"""What `torchdoctor diff` finds."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Difference:
    kind: str
    name: str
    reference: str  # empty where it is absent
    value: str
    suspect: bool = False  # a finding on either side blames it
    within: str = ""


@dataclass(frozen=True)
class Group:
    members: tuple[str, ...]
    problems: tuple[str, ...] = ()
    differences: tuple[Difference, ...] = ()  # from the first group


@dataclass(frozen=True)
class Comparison:
    groups: tuple[Group, ...]
    notes: tuple[str, ...] = ()

    @property
    def same(self) -> bool:
        return len(self.groups) == 1
