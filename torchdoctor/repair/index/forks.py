"""Tell a fork of torch, or of a package that is built for it, from one more build of the upstream project.

A fix is often another build from another index, so neither its libraries nor its source show that it is a fork.
"""

from __future__ import annotations

from torchdoctor.knowledge.companions import is_released, moves_with_torch
from torchdoctor.knowledge.releases import is_custom_build, is_final
from torchdoctor.model.names import public
from torchdoctor.repair.index.checksums import in_record
from torchdoctor.repair.index.origin import InUse, Listing, Pages
from torchdoctor.repair.index.releases import meeting


def why_fork(name: str, pages: Pages, in_use: InUse) -> str:
    """Say what shows that the installed or the pinned release is a fork, if anything does."""
    installed, wanted = in_use.installed, in_use.wanted or ""
    pinned = wanted[2:] if wanted.startswith("==") and "," not in wanted else ""
    for version in filter(None, (installed, pinned)):
        if is_custom_build(version):
            return f"no published build has a tag like that of {version}"
        if reason := _why_unreleased(name, version, pages, is_installed=version == installed):
            return reason
    if other := _with_other_modules(name, pages, in_use):
        return f"the modules of your {installed} differ from those on {other.source.place}"
    return ""


def _why_unreleased(name: str, version: str, pages: Pages, *, is_installed: bool) -> str:
    release = public(version)
    with_release = [listing for listing in pages.listings if meeting(listing.files, f"=={release}")]
    is_nightly = ".dev" in release and version != release
    if is_nightly or is_released(name, release) or any(listing.source.is_public for listing in with_release):
        return ""
    base, is_post, _ = release.partition(".post")
    if is_post and moves_with_torch(name) and is_released(name, base):
        return f"PyTorch has published no {release}"
    # A build may be from a page that is not configured, and an old pin may be gone from every index.
    should_be_listed = is_installed and (is_post or is_final(version))
    history = _with_most_releases(pages)
    if history and history not in with_release and (with_release or pages.unread or should_be_listed):
        return f"{history.source.place} has no release {release}"
    return ""


def _with_most_releases(pages: Pages) -> Listing | None:
    """Return PyPI's listing, or else what is most like a proxy of it. An index of builds has only some releases."""

    def untagged(listing: Listing) -> int:
        return sum(not version.local for version in listing.files)

    indexes = [
        one for one in pages.listings if untagged(one) and not (one.source.is_flat or one.source.has_public_builds)
    ]
    return max(indexes, key=lambda listing: (listing.source.is_public, untagged(listing)), default=None)


def _with_other_modules(name: str, pages: Pages, in_use: InUse) -> Listing | None:
    """Return a listing that has the installed version with other modules, unless a public one has the same."""
    ours, version, differing = in_record(in_use.record), in_use.installed, None
    with_version = [listing for listing in pages.listings if listing.links_of(version)]
    # PyTorch's own packages generate other modules for each backend.
    may_be_private = bool(with_version or pages.unread) and not any(one.source.is_public for one in with_version)
    untagged = public(version) if may_be_private and not moves_with_torch(name) else version
    for listing in pages.listings if ours.modules else ():
        theirs = list(listing.read_checksums(listing.links_of(version) or listing.links_of(untagged)))
        may_add = with_version in ([], [listing])
        is_same = any(ours.is_build_of(other, may_add=may_add) for other in theirs)
        if is_same and listing.source.is_public:
            return None
        if theirs and not is_same:
            differing = differing or listing
    return differing
