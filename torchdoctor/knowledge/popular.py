"""Libraries that people use with torch, by the names that an error gives."""

from __future__ import annotations

from typing import NamedTuple

from torchdoctor.knowledge import companions, name_history, table


class Dropped(NamedTuple):
    provider: str
    release: str  # the first without it
    successor: str


def is_library(module: str) -> bool:
    """Whether a top-level module of this name is someone's library, and not the program's own."""
    if module in table("popular")["libraries"].split() or name_history.covers(module):
        return True
    return companions.is_known_distribution(companions.distribution_for(module))


def imported_as(alias: str) -> str:
    """The module for which programs commonly use this name, or else the name."""
    return str(table("popular")["aliases"].get(alias, alias))


def is_settled(module: str) -> bool:
    """Whether its names change so seldom that one which a program misses is more likely a mistake."""
    return module in table("popular")["settled"].split()


def is_lazy(module: str) -> bool:
    """Whether it may put an object with no file in the place of its module."""
    return module in table("popular")["lazy"].split()


def is_basic(module: str, name: str) -> bool:
    """Whether every release of the library has it."""
    return f"{module}.{name}" in table("popular")["basic"].split()


def who_turns_off(module: str) -> str:
    """The programs that are known to put None in its place in sys.modules, in a sentence."""
    return str(table("popular")["turned_off"].get(module, ""))


def dropped_attribute(class_name: str, name: str) -> Dropped | None:
    """Look up an attribute that a class has lost. The table of names has no attributes of classes."""
    row = table("popular")["dropped_attributes"].get(f"{class_name}.{name}")
    return Dropped(*row) if row else None


def is_later_in_layers(name: str) -> bool:
    """Whether torch's own code asks a layer for this attribute, which older releases did not give it."""
    return name in table("popular")["later_in_layers"].split()


def scripts() -> dict[str, str]:
    """The distribution of each console script."""
    return dict(table("popular")["scripts"])


def without_script(script: str) -> str:
    """How to do without a console script, in a sentence."""
    return str(table("popular")["without_script"].get(script, ""))
