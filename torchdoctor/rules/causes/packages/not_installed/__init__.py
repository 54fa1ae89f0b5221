"""Something that a program or an installer needs is absent."""

from __future__ import annotations

from torchdoctor.rules.cause import Cause, Tier

NOT_INSTALLED = Cause(
    "not-installed",
    Tier.ABSENT,
    """torch, or a module that an import needs, is not installed for this Python.

    Often it is installed for another one: `pip` belonged to a different Python, or a notebook's kernel is not the
    environment that was set up.
    """,
)
