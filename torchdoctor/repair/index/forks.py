"""Tell a fork of torch, or of a package that is built for it, from one more build of the upstream project.

A fix is often another build from another index, so neither its libraries nor its source show that it is a fork.
"""

from __future__ import annotations

from collections.abc import Sequence

from torchdoctor.knowledge.companions import moves_with_torch, torch_for
from torchdoctor.knowledge.releases import is_custom_build, is_final
from torchdoctor.model.names import public
from torchdoctor.repair.index.checksums import in_record
from torchdoctor.repair.index.origin import InUse, Listing
from torchdoctor.repair.index.releases import meeting


def why_fork(name: str, listings: Sequence[Listing], in_use: InUse) -> str:
    """Say what shows that the installed or the pinned release is a fork, if anything does."""
    installed, wanted = in_use.installed, in_use.wanted or ""
    pinned = wanted[2:] if wanted.startswith("==") and "," not in wanted else ""
    for version in filter(None, (installed, pinned)):
        # Builds and nightlies come from indexes that need not be configured, and an old pin may be gone from all.
        should_be_listed = "post" in version or (version == installed and is_final(version))
        if is_custom_build(version):
            return f"no published build has a tag like that of {version}"
        release, is_post, _ = public(version).partition(".post")
        if is_post and moves_with_torch(name) and torch_for(name, release):  # a private index may be the only one
            return f"PyTorch has published no {public(version)}"
        if history := _history_without(listings, version, should_be_listed):
            return f"{history.source.place} has no release {public(version)}"
    if other := _with_other_modules(listings, in_use):
        return f"the modules of your {installed} differ from those on {other.source.place}"
    return ""


def _history_without(listings: Sequence[Listing], version: str, should_be_listed: bool) -> Listing | None:
    """Return the listing that has the project's releases, as PyPI or a proxy of it does, if it lacks this one."""
    with_release = [listing for listing in listings if meeting(listing.files, f"=={public(version)}")]
    if any(listing.source.is_public for listing in with_release) or not (with_release or should_be_listed):
        return None
    indexes = [listing for listing in listings if not (listing.source.is_flat or _is_of_builds(listing))]
    history = max(indexes, key=lambda listing: (listing.source.is_public, len(listing.files)), default=None)
    return None if history in with_release else history


def _is_of_builds(listing: Listing) -> bool:
    """Return whether it is like PyTorch's index, which has only the releases that were built for one backend."""
    is_build = (version.local and not is_custom_build(str(version)) for version in listing.files)
    return listing.source.has_public_builds or any(is_build)


def _with_other_modules(listings: Sequence[Listing], in_use: InUse) -> Listing | None:
    """Return a listing that has the installed version with other modules, unless a public one has the same."""
    ours, differing = in_record(in_use.record), None
    for listing in sorted(listings, key=lambda listing: not listing.source.is_public) if ours.modules else ():
        theirs = list(listing.read_checksums(listing.links_of(in_use.installed)))
        is_same = any(ours.is_build_of(other, may_add=True) for other in theirs)
        if is_same and listing.source.is_public:
            return None
        if theirs and not is_same:
            differing = differing or listing
    return differing
