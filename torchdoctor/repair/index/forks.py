"""Tell a fork of torch, or of a package that is built for it, from one more build of the upstream project.

A fix is often another build from another index, so neither its libraries nor its source show that it is a fork.
"""

from __future__ import annotations

import re

from torchdoctor.knowledge.companions import is_private_post_release, is_released, moves_with_torch
from torchdoctor.knowledge.releases import is_custom_build, is_final
from torchdoctor.model.names import public
from torchdoctor.repair.index.checksums import in_record
from torchdoctor.repair.index.origin import InUse, Listing, Pages
from torchdoctor.repair.index.releases import meeting

_NIGHTLY = re.compile(r"\.dev\d{8}\+")
_NAMES_A_RELEASE = re.compile(r"(?:={2,3}|[>~]=(?=[\d.]{1,20}post))([^,]{1,100})")


def why_fork(name: str, pages: Pages, in_use: InUse) -> str:
    """Say what shows that the installed or the pinned release is a fork, if anything does."""
    installed, pinned = in_use.installed, _NAMES_A_RELEASE.fullmatch(in_use.wanted or "")
    for version in filter(None, (installed, pinned and pinned[1])):
        if any(listing.source.is_public and listing.links_of(version) for listing in pages.listings):
            continue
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
    if _NIGHTLY.search(version) or is_released(name, release) or any(one.source.is_public for one in with_release):
        return ""
    if is_private_post_release(name, release):
        return f"PyTorch has published no {release}"
    # A build may be from a page that is not configured, and an old pin may be gone from every index.
    should_be_listed = is_installed and (".post" in release or is_final(version))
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
    ours, version = in_record(in_use.record), in_use.installed
    with_version = [listing for listing in pages.listings if listing.links_of(version)]
    # PyTorch's own packages generate other modules for each backend.
    may_be_private = bool(with_version or pages.unread) and not any(one.source.is_public for one in with_version)
    untagged = public(version) if may_be_private and not moves_with_torch(name) else version
    files = {
        listing: list(listing.read_checksums(listing.links_of(version) or listing.links_of(untagged)))
        for listing in (pages.listings if ours.modules else ())
    }
    same = [listing for listing in files if any(map(ours.is_build_of, files[listing]))]
    if any(listing.source.is_public for listing in same):
        return None
    # PyG builds its wheels from later commits than its source archives, and writes their tags into them.
    do_archives_count = bool(same or pages.unread) and "+pt" not in version
    comparable = (one for one in files if any(do_archives_count or not file.is_archive for file in files[one]))
    return next((listing for listing in comparable if listing not in same), None)
