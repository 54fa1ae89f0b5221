"""Packages whose versions do not go together."""

from __future__ import annotations

from torchdoctor.rules.cause import Cause, Tier

VERSION_CONFLICT = Cause(
    "version-conflict",
    Tier.VERSIONS,
    """A package needs a name, symbol or library that the installed version of another does not have.

    Sometimes a declared requirement is unmet, because a later install changed a shared dependency. Sometimes every
    requirement is met, and the provider has dropped the name or the keyword argument, or adds it in a later release.
    An unmet requirement that breaks nothing is a note.
    """,
)
