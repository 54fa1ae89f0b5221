"""Tell a package from another project of the same name, such as a stranger's package on PyPI.

pip takes the highest version from any index, and nothing records where an installed package came from. So an installed
package is looked for by its files, and any other by the version that is asked for.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from packaging.utils import canonicalize_version
from packaging.version import Version

from torchdoctor.knowledge.releases import parse_variant
from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model.names import public
from torchdoctor.repair.index.checksums import Checksums, in_record, share_module
from torchdoctor.repair.index.errors import IndexUnreadable, LoginNeeded
from torchdoctor.repair.index.pages import Link
from torchdoctor.repair.index.sources import Source


@dataclass(frozen=True)
class InUse:
    """What tells where a package comes from."""

    installed: str = ""  # the version
    record: str = field(default="", repr=False)  # the text of its RECORD
    wanted: str | None = None  # the specifier of a requirement that is not met


@dataclass(frozen=True, eq=False)
class Listing:
    """What one source has under a name."""

    source: Source
    files: dict[Version, list[Link]]
    read_checksums: Callable[[list[Link]], Checksums]  # of one of these files

    def meeting(self, specifier: str) -> list[Link]:
        return [link for version, links in self.files.items() if satisfies(str(version), specifier) for link in links]

    def checksums_near(self, version: str) -> Checksums:
        """Return those of this release, or else of the last one before it, or else of the oldest."""
        earlier = (other for other in self.files if satisfies(str(other), f"<={version}"))
        return self.read_checksums(self.meeting(f"=={version}") or self.files[next(earlier, min(self.files))])

    def is_same_project_as(self, other: Listing) -> bool:
        """Return whether they share a file, or else a module of their newest common release."""
        if self is other or self.source.has_public_builds or other.source.has_public_builds:
            return True
        if {link.sha256 for link in self.meeting("")} & {link.sha256 for link in other.meeting("")} - {""}:
            return True
        common = {version.public for version in self.files} & {version.public for version in other.files}
        version = max(common, key=Version, default=min(max(self.files), max(other.files)).public)
        ours, theirs = self.checksums_near(version), other.checksums_near(version)
        return share_module(ours, theirs) or bool(common and ours and ours == theirs)


@dataclass(frozen=True)
class Pages:
    """What all the sources have answered for a name."""

    listings: list[Listing] = field(default_factory=list)
    failures: dict[Source, IndexUnreadable] = field(default_factory=dict)
    default: Source | None = None  # the last source, which may be a mirror of PyPI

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

    @property
    def is_partly_unknown(self) -> bool:
        """Whether an index that we cannot read, and the installer may, is one of several that can have the name."""
        return bool(self.pages.down) and len(self.pages.down) + len(self.pages.listings) > 1

    def excluded(self, installed: str) -> list[str]:
        """Return the versions that must not take the place of the installed one, which may be empty."""
        listings = self.namesakes
        if installed and self.pages.needs_login and not self._is_listed(installed):  # so it came from behind the login
            listings = [listing for listing in self.pages.listings if not listing.source.is_flat]
        versions = [str(version) for listing in listings for version in listing.files]
        return [version for version in versions if not _is_build_of(installed, version)]

    def allows(self, version: str, installed: str) -> bool:
        if self.is_partly_unknown and not self._is_listed(version):
            return False
        return not any(_is_build_of(version, other) for other in self.excluded(installed))

    def doubt(self) -> str:
        """Return which releases are left out and why, in words that can follow the name. Empty if none is."""
        if self.namesakes:
            return f"on {_places(listing.source for listing in self.namesakes)} may be another project's: {self.reason}"
        if self.is_partly_unknown:
            return f"on {_places(self.pages.down)} may be another project's: they cannot be read to compare them"
        return ""

    def _is_listed(self, version: str) -> bool:
        return any(listing.meeting(f"=={public(version)}") for listing in self.pages.listings)


def origin_of(pages: Pages, in_use: InUse) -> Origin:
    wanted = in_use.wanted or ""
    is_pinned = wanted.startswith("==") and any(listing.meeting(wanted) for listing in pages.listings)
    if in_use.installed and not is_pinned:
        own = _with_installed_files(pages, in_use)
        reason = f"none was found to share files with your {in_use.installed}"
    else:
        own, reason = _with_wanted_release(pages, in_use.wanted)
    indexes = [listing for listing in pages.listings if not listing.source.is_flat]  # the user chose the others' files
    namesakes = [listing for listing in indexes if not any(map(listing.is_same_project_as, own))]
    if not is_pinned and (
        upstream := [listing for listing in _upstream(pages, own, in_use) if listing not in namesakes]
    ):
        namesakes += upstream
        reason = f"your {in_use.installed} is only on another source, and may be a fork"
    return Origin(pages, namesakes, reason)


def _upstream(pages: Pages, own: Sequence[Listing], in_use: InUse) -> list[Listing]:
    """Return the public indexes that lack the installed release, if another source has it. A fork shares files too."""
    version, _, tag = in_use.installed.partition("+")
    release = version if parse_variant(tag)[0] else in_use.installed  # 2.1+cpu is only a build of 2.1
    with_release = [listing for listing in own if any(_is_build_of(str(other), release) for other in listing.files)]
    indexes = [listing for listing in pages.listings if not (listing.source.is_flat or listing in with_release)]
    return [
        listing for listing in indexes if with_release and (listing.source.is_pypi or listing.source is pages.default)
    ]


def _with_installed_files(pages: Pages, in_use: InUse) -> list[Listing]:
    """Return the listings whose nearest release shares a module with the installed package.

    Where there is nothing to compare, the version is enough, unless another source may have that too.
    """
    version = public(in_use.installed)
    with_version = [listing for listing in pages.listings if listing.meeting(f"=={version}")]
    is_only_source = not (pages.needs_login or pages.down) and _are_one_project(with_version)
    ours, own = in_record(in_use.record), []
    for listing in pages.listings:
        theirs = listing.checksums_near(version)
        is_same_release = ours == theirs if ours and theirs else is_only_source
        if share_module(ours, theirs) or (listing in with_version and is_same_release):
            own.append(listing)
    return own


def _with_wanted_release(pages: Pages, wanted: str | None) -> tuple[list[Listing], str]:
    """Return the listings that have the release, and the reason to doubt any other."""
    own = [listing for listing in pages.listings if listing.meeting(wanted or "")]
    if not own:
        return [], f"none of them meets {wanted}"
    if pages.down and wanted is not None and not wanted.startswith("=="):
        return [], f"{_places(pages.down)} cannot be read, and no == pin says which is yours"
    if _are_one_project(own):
        return own, f"they were not found to share files with those on {own[0].source.place}"
    private = [listing for listing in own if listing.source.is_flat]
    private = private or [listing for listing in own if not listing.source.is_pypi]
    reason = f"{_places(listing.source for listing in own)} were not found to share files under that name"
    return private if _are_one_project(private) else [], reason


def _are_one_project(listings: Sequence[Listing]) -> bool:
    return all(listing.is_same_project_as(listings[0]) for listing in listings)


def _is_build_of(version: str, release: str) -> bool:
    """Return whether `!=release` excludes the version, as it does 2.1+cpu for 2.1."""
    return canonicalize_version(release) in (canonicalize_version(version), canonicalize_version(public(version)))


def _places(sources: Iterable[Source]) -> str:
    return " and ".join(source.place for source in sources)
