"""The modules of Python's standard library, from a table: a log may come from another Python than ours."""

from __future__ import annotations

from torchdoctor.knowledge import table


def is_standard(module: str) -> bool:
    """Whether any supported Python has a top-level module of this name."""
    return module in table("standard_modules")["names"].split()
