"""Tell a package from another project of the same name, such as a stranger's package on PyPI.

pip takes the highest version from any index, and nothing records where an installed package came from. So a package is
taken to come from the source that has the release in use, and from each source that is shown to have the same project.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model.names import public
from torchdoctor.repair.index.errors import IndexUnreadable, LoginNeeded
from torchdoctor.repair.index.pages import Link
from torchdoctor.repair.index.sources import Source
from torchdoctor.repair.index.urls import is_local, local_path

_MODULE_IN_RECORD = re.compile(r"^[\w/]{1,500}\.py,sha256=[\w-]{43}", re.MULTILINE)


@dataclass(frozen=True)
class InUse:
    """A release that is installed, or the releases that something asks for."""

    specifier: str
    record: str = field(default="", repr=False)  # the text of the installed RECORD


@dataclass(frozen=True, eq=False)
class Listing:
    """What one source has under a name."""

    source: Source
    files: dict[Version, list[Link]]

    def meeting(self, specifier: str) -> list[Link]:
        return [link for version, links in self.files.items() if satisfies(str(version), specifier) for link in links]

    def is_same_project_as(self, other: Listing) -> bool:
        """Return whether they share a file, or one has the other's release in its own build, such as 2.1+cpu."""
        if self is other or self.source.has_public_builds or other.source.has_public_builds:
            return True
        if any(
            version.local and Version(version.public) in theirs.files
            for ours, theirs in ((self, other), (other, self))
            for version in ours.files
        ):
            return True
        by_name = {link.filename: link for link in other.meeting("")}
        pairs = [(link, by_name[link.filename]) for link in self.meeting("") if link.filename in by_name]
        return any(_sha256(theirs) == (_sha256(ours) or None) for ours, theirs in pairs)


@dataclass(frozen=True)
class Pages:
    """What all the sources have answered for a name."""

    listings: list[Listing] = field(default_factory=list)
    failures: dict[Source, IndexUnreadable] = field(default_factory=dict)

    @property
    def needs_login(self) -> bool:
        return any(isinstance(failure, LoginNeeded) for failure in self.failures.values())

    @property
    def down(self) -> list[Source]:
        """The indexes that pip may pass over, although they may have private packages."""
        unread = [source for source, failure in self.failures.items() if not isinstance(failure, LoginNeeded)]
        return [source for source in unread if not (source.is_flat or source.has_public_builds)]


@dataclass(frozen=True)
class Origin:
    """Where a package may come from. By default, from anywhere."""

    pages: Pages = field(default_factory=Pages)
    namesakes: Sequence[Listing] = ()
    reason: str = ""  # why those may be another project's

    def excluded(self, installed: str) -> list[str]:
        """Return the versions that must not take the place of the installed one, which may be empty."""
        listings = self.namesakes
        if installed and self.pages.needs_login and not self._is_listed(installed):  # so it came from behind the login
            listings = [listing for listing in self.pages.listings if not listing.source.is_flat]
        versions = [str(version) for listing in listings for version in listing.files]
        return [version for version in versions if not (installed and satisfies(installed, f"=={version}"))]

    def allows(self, version: str, installed: str) -> bool:
        down = self.pages.down
        if down and len(down) + len(self.pages.listings) > 1 and not self._is_listed(version):
            return False  # the installer can read an index that we cannot
        return not any(satisfies(version, f"=={other}") for other in self.excluded(installed))

    def _is_listed(self, version: str) -> bool:
        return any(listing.meeting(f"=={public(version)}") for listing in self.pages.listings)


def origin_of(pages: Pages, in_use: Sequence[InUse], read_record: Callable[[list[Link]], str]) -> Origin:
    """The first of `in_use` that any source meets counts. It is empty for a new requirement of a new release."""
    own, reason = _own_listings(pages, in_use, read_record)
    indexes = [listing for listing in pages.listings if not listing.source.is_flat]  # the user chose the others' files
    return Origin(pages, [listing for listing in indexes if not any(map(listing.is_same_project_as, own))], reason)


def _own_listings(
    pages: Pages, in_use: Sequence[InUse], read_record: Callable[[list[Link]], str]
) -> tuple[list[Listing], str]:
    """Return the listings that have the user's package, and the reason to doubt any other."""
    for release in in_use or [InUse("")]:
        if own := [listing for listing in pages.listings if listing.meeting(release.specifier)]:
            break
    else:
        return [], f"none of them meets {in_use[0].specifier}" if in_use else ""
    is_one_project = all(map(own[0].is_same_project_as, own))
    if release.record and (pages.needs_login or pages.down or not is_one_project):
        modules = set(_MODULE_IN_RECORD.findall(release.record))
        records = {listing: read_record(listing.meeting(release.specifier)) for listing in own}
        own = [listing for listing in own if modules and set(_MODULE_IN_RECORD.findall(records[listing])) == modules]
        return own, "the installed files were not found there"
    if pages.down and in_use and not release.specifier.startswith("=="):
        return [], f"{_places(pages.down)} cannot be read, and may have the one that you use"
    if not is_one_project:
        reason = f"{_places(listing.source for listing in own)} have different files under that name"
        private = [listing for listing in own if listing.source.is_flat]
        private = private or [listing for listing in own if not listing.source.is_pypi]
        return private if all(listing.is_same_project_as(private[0]) for listing in private) else [], reason
    return own, f"they share no file with those on {own[0].source.place}"


def _places(sources: Iterable[Source]) -> str:
    return " and ".join(source.place for source in sources)


def _sha256(link: Link) -> str:
    if link.sha256 or not is_local(link.url):
        return link.sha256
    try:
        return hashlib.sha256(Path(local_path(link.url)).read_bytes()).hexdigest()
    except OSError:
        return ""
