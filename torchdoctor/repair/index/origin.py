"""Keep a package to the source that it comes from. Elsewhere, its name may be a stranger's or an upstream project's.

pip takes the highest version from any source, and nothing records where an installed package came from. So an
installed package is looked for by its version and files, and any other by the version that is asked for.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from packaging.version import InvalidVersion, Version

from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model.grouping import distinct
from torchdoctor.repair.index.checksums import Checksums, in_record, of_file
from torchdoctor.repair.index.errors import IndexUnreadable
from torchdoctor.repair.index.pages import Link
from torchdoctor.repair.index.releases import meeting
from torchdoctor.repair.index.sources import Source
from torchdoctor.repair.index.urls import is_local, local_path

_COMMIT = re.compile(r"(?:g|git)?[0-9a-f]{6,40}|d\d{8}|dirty")
_BUILD_NUMBER = re.compile(r"(?<=[a-z])\.\d{1,20}$")  # as in acme.2, and not in rocm6.1


@dataclass(frozen=True)
class InUse:
    """What tells where a package comes from."""

    installed: str = ""  # the version, or else the locked one
    record: str = field(default="", repr=False)  # the text of its RECORD
    wanted: str | None = None  # the specifier of a requirement that is not met
    is_well_known: bool = False  # so the public package of that name is no stranger's
    has_builds: bool = False  # for several torches or backends, on indexes and pages that a plan chooses among
    other_indexes: Sequence[str] = ()  # to compare such a package with, besides the installer's
    other_pages: Sequence[str] = ()
    tags: Sequence[str] = ()  # of the installed wheel, which may be for another machine


@dataclass(frozen=True, eq=False)
class Listing:
    """What one source has under a name."""

    source: Source
    files: dict[Version, list[Link]]
    read_checksums: Callable[[list[Link]], Iterator[Checksums]]  # of those files that can be compared

    def links_of(self, version: str) -> list[Link]:
        """Return the files of exactly this version: those of 2.1+cpu are not among those of 2.1."""
        return self.files.get(_parsed(version), [])

    def mirrors(self, other: Listing, are_alike: Callable[[Checksums, Checksums], bool] = operator.eq) -> bool:
        """Return whether both are public, or share a file, or have alike files for their newest common release."""
        are_public = self.source.is_public and other.source.is_public
        if self is other or are_public or file_hashes(self) & file_hashes(other):
            return True
        if _has_local_copy(self, other) or _has_local_copy(other, self):
            return True
        common = {version.public for version in self.files} & {version.public for version in other.files}
        if not common:
            return False
        newest = f"=={max(common, key=Version)}"
        ours, theirs = (list(self.read_checksums(meeting(listing.files, newest))) for listing in (self, other))
        return any(are_alike(one, two) for one in ours for two in theirs)


@dataclass(frozen=True)
class Pages:
    """What all the sources have answered for a name."""

    listings: list[Listing] = field(default_factory=list)
    failures: dict[Source, IndexUnreadable] = field(default_factory=dict)

    @property
    def unread(self) -> list[Source]:
        """The sources that we cannot read, and that may have a private package."""
        return [source for source in self.failures if not source.is_public]


@dataclass(frozen=True)
class Origin:
    """Which versions of a package may be installed. By default, any."""

    allowed: frozenset[Version] = frozenset()  # of those that the sources list
    refused: frozenset[Version] = frozenset()
    allows_unlisted: bool = True  # which only the installer can find
    tag: str | None = None  # which it must keep
    doubt: str = ""  # which releases are refused and why, in words that can follow "the releases of NAME"
    is_fork: bool = False  # of a package that has builds; `doubt` then says what shows it

    def allows(self, version: str) -> bool:
        parsed = _parsed(version)
        if parsed in self.refused or self.tag not in (None, tag_of(version)):
            return False
        return parsed in self.allowed or self.allows_unlisted

    def rules_out(self, specifier: str) -> bool:
        """Return whether some listed versions meet the specifier, and all of those are refused."""
        allowed, refused = ([satisfies(str(one), specifier) for one in side] for side in (self.allowed, self.refused))
        return any(refused) and not any(allowed)

    def to_exclude(self, installed: str) -> list[str]:
        """Return the refused versions that `!=` can name. `!=2.1` would also exclude an allowed 2.1+cpu."""
        kept = {*self.allowed, _parsed(installed)}
        return list(map(str, sorted(self.refused - kept - {Version(version.public) for version in kept})))


def origin_of(pages: Pages, in_use: InUse) -> Origin:
    own, reason = _own_listings(pages, in_use)
    flat = [listing for listing in pages.listings if listing.source.is_flat]  # the user has chosen their files
    own += [listing for listing in flat if own or not _has_upstream(listing, in_use.installed)]
    on_own = {version for listing in own for version in listing.files}
    foreign: dict[Source, set[Version]] = {}
    for listing in pages.listings:
        is_mirror = any(map(listing.mirrors, own))
        if versions := listing.files.keys() - (on_own if is_mirror else ()):
            foreign[listing.source] = versions
    tag = None if "+" in (in_use.wanted or "") else tag_of(in_use.installed)
    other_builds = {version for version in on_own if tag not in (None, tag_of(str(version)))}
    refused = frozenset(other_builds.union(*foreign.values()))
    # A version that only the installer sees is from a source that we cannot read, which must then be the only one.
    unreadable = [source for source in pages.failures if not source.has_public_builds]
    allows_unlisted = not unreadable or len([*unreadable, *pages.listings]) == 1

    doubt = ""
    if other_builds and (not foreign or in_use.wanted):
        doubt = f"that lack the tag of your {in_use.installed} may be another build, or the project that it forks"
    elif foreign:
        doubt = f"on {_places(foreign)} may be another project's: {reason}"
        if on_own and on_own <= refused:
            doubt += f". The installer cannot tell them from the same versions on {_places(one.source for one in own)}"
    elif not allows_unlisted:
        doubt = f"on {_places(unreadable)} may be another project's: they cannot be read to compare them"
    return Origin(frozenset(on_own - refused), refused, allows_unlisted, tag, doubt)


def tag_of(version: str) -> str | None:
    """Return the local version, such as cu121, without what may change with each release. None if it has none."""
    local = _parsed(version).local
    return local and _BUILD_NUMBER.sub("", ".".join(part for part in local.split(".") if not _COMMIT.fullmatch(part)))


def _own_listings(pages: Pages, in_use: InUse) -> tuple[list[Listing], str]:
    """Return the listings that the package may come from, and the reason to doubt any other."""
    if not in_use.installed:
        return _with_wanted_release(pages, in_use)
    own, wanted = _with_installed_release(pages, in_use), in_use.wanted or ""
    with_pin = [listing for listing in pages.listings if wanted.startswith("==") and meeting(listing.files, wanted)]
    if with_pin and set(with_pin).isdisjoint(own):  # the project asks for another source's release
        return _with_wanted_release(pages, in_use)
    return own, f"none is known to be your {in_use.installed}, which may be private, a fork or another build"


def _has_upstream(listing: Listing, installed: str) -> bool:
    """Return whether a listing that lacks the installed files has the release that they would be a fork of."""
    return bool(listing.links_of(installed) or listing.links_of(installed.partition(".post")[0]))


def _with_installed_release(pages: Pages, in_use: InUse) -> list[Listing]:
    """Return the listings that have the installed version with the installed files."""
    with_version = [listing for listing in pages.listings if listing.links_of(in_use.installed)]
    ours = in_record(in_use.record)
    with_wheel, with_source, unknown = [], [], []
    for listing in with_version:
        theirs = list(listing.read_checksums(listing.links_of(in_use.installed))) if ours.modules else []
        if ours in theirs:
            with_wheel.append(listing)
        elif any(other.is_archive and ours.is_build_of(other, may_add=len(with_version) == 1) for other in theirs):
            with_source.append(listing)
        elif not theirs:
            unknown.append(listing)
    if with_wheel and ours.libraries:  # another build from the same source may be for another GPU
        return with_wheel
    is_version_enough = (in_use.is_well_known or not pages.unread) and (not unknown or are_one_project(with_version))
    return [*with_wheel, *with_source, *(unknown if is_version_enough else ())]


def _with_wanted_release(pages: Pages, in_use: InUse) -> tuple[list[Listing], str]:
    wanted = in_use.wanted or ""
    own = [listing for listing in pages.listings if meeting(listing.files, wanted)]
    if pages.unread and not (own and in_use.is_well_known):
        unread = _places(pages.unread)
        return [], f"{unread} may have a private one, and cannot be read. Fix that, or take it out of your settings"
    if not own and in_use.is_well_known and "+" not in wanted and "post" not in wanted:  # which would name a fork
        own = list(pages.listings)
    if in_use.is_well_known or are_one_project(own):
        return own, f"none meets {wanted}, which may name a private release"
    private = [listing for listing in own if listing.source.is_flat]
    private = private or [listing for listing in own if not listing.source.is_public]
    return private if are_one_project(private) else [], "your sources have different files under that name"


def are_one_project(listings: Sequence[Listing]) -> bool:
    def has_same_code(one: Checksums, two: Checksums) -> bool:
        return one.is_build_of(two) or two.is_build_of(one)

    # Two mirrors may each have another part of it.
    fullest = sorted(listings, key=lambda listing: len(listing.files))[-1:]
    return all(listing.mirrors(other, has_same_code) for listing in listings for other in fullest)


def file_hashes(listing: Listing) -> set[str]:
    return {link.sha256 for links in listing.files.values() for link in links if link.sha256}


def _has_local_copy(listing: Listing, of: Listing) -> bool:
    """Return whether one of its files on disk, which no page gives a hash for, is also the other listing's."""
    hashes = {link.filename: link.sha256 for links in of.files.values() for link in links if link.sha256}
    on_disk = [link for links in listing.files.values() for link in links if is_local(link.url)]
    return any(of_file(local_path(link.url)) == hashes[link.filename] for link in on_disk if link.filename in hashes)


def _parsed(version: str) -> Version:
    try:
        return Version(version)
    except InvalidVersion:
        return Version("0.dev0")  # for a package that is not installed, or has a version of its own making


def _places(sources: Iterable[Source]) -> str:
    return " and ".join(distinct(source.place for source in sources))
