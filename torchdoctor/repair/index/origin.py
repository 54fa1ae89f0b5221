"""Keep a package to the source that it comes from. Elsewhere, its name may be a stranger's or an upstream project's.

pip takes the highest version from any source, and nothing records where an installed package came from. So an
installed package is looked for by its version and files, and any other by the version that is asked for.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from packaging.version import InvalidVersion, Version

from torchdoctor.repair.index.checksums import Checksums, in_record
from torchdoctor.repair.index.errors import IndexUnreadable, LoginNeeded
from torchdoctor.repair.index.pages import Link
from torchdoctor.repair.index.releases import meeting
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

    def links_of(self, version: str) -> list[Link]:
        """Return the files of exactly this version: those of 2.1+cpu are not among those of 2.1."""
        return self.files.get(_parsed(version), [])

    def mirrors(self, other: Listing) -> bool:
        """Return whether they share a file, or else the modules of their newest common release."""
        if self is other or _file_hashes(self) & _file_hashes(other):
            return True
        common = {version.public for version in self.files} & {version.public for version in other.files}
        if not common:
            return False
        newest = f"=={max(common, key=Version)}"
        ours, theirs = (self.read_checksums(meeting(listing.files, newest)) for listing in (self, other))
        return ours.is_build_of(theirs) or theirs.is_build_of(ours)


@dataclass(frozen=True)
class Pages:
    """What all the sources have answered for a name."""

    listings: list[Listing] = field(default_factory=list)
    failures: dict[Source, IndexUnreadable] = field(default_factory=dict)

    @property
    def needs_login(self) -> bool:
        return any(isinstance(failure, LoginNeeded) for failure in self.failures.values())

    @property
    def unread(self) -> list[Source]:
        """The sources that we cannot read, and that may have a private package."""
        return [source for source in self.failures if not (source.is_pypi or source.has_public_builds)]


@dataclass(frozen=True)
class Origin:
    """Which versions of a package may be installed. By default, any."""

    allowed: frozenset[Version] = frozenset()  # of those that the sources list
    refused: frozenset[Version] = frozenset()
    allows_unlisted: bool = True  # which only the installer can find
    build: str = ""  # the local version that it must keep, such as cu121
    doubt: str = ""  # which releases are refused and why, in words that can follow "the releases of NAME"

    def allows(self, version: str) -> bool:
        parsed = _parsed(version)
        if parsed in self.refused or (self.build and parsed.local != self.build):
            return False
        return parsed in self.allowed or self.allows_unlisted

    def to_exclude(self, installed: str) -> list[str]:
        """Return the refused versions that `!=` can name. `!=2.1` would also exclude an allowed 2.1+cpu."""
        kept = {*self.allowed, _parsed(installed)}
        return list(map(str, sorted(self.refused - kept - {Version(version.public) for version in kept})))


def origin_of(pages: Pages, in_use: InUse) -> Origin:
    own, build = _with_installed_release(pages, in_use), _parsed(in_use.installed).local or ""
    reason = f"your {in_use.installed} is not among them, and may be a private package, a fork or another build"
    wanted = in_use.wanted or ""
    with_pin = [listing for listing in pages.listings if wanted.startswith("==") and meeting(listing.files, wanted)]
    if not in_use.installed or (with_pin and not any(listing in own for listing in with_pin)):
        own, reason = _with_wanted_release(pages, wanted)
    if with_pin:
        build = ""
    own += [listing for listing in pages.listings if listing.source.is_flat]  # the user has chosen their files
    on_own = {version for listing in own for version in listing.files}
    refused: dict[Source, set[Version]] = {}
    for listing in pages.listings:
        same = on_own if listing in own or any(map(listing.mirrors, own)) else set()
        if others := {version for version in listing.files if version not in same or build not in ("", version.local)}:
            refused[listing.source] = others
    all_refused = frozenset().union(*refused.values())
    doubt = f"on {_places(refused)} may not be yours: {reason}" if refused else ""

    # Where several sources may have the name, a version that we cannot see may be from any that is down.
    failures = pages.failures.items()
    down = [source for source, error in failures if not (isinstance(error, LoginNeeded) or source.has_public_builds)]
    is_unsure = bool(down) and len(down) + len(pages.listings) + pages.needs_login > 1
    if is_unsure and not doubt:
        doubt = f"on {_places(down)} may not be yours: they cannot be read to compare them"
    return Origin(frozenset(on_own - all_refused), all_refused, not is_unsure, build, doubt)


def _with_installed_release(pages: Pages, in_use: InUse) -> list[Listing]:
    """Return the listings that have the installed version with the installed modules.

    Where there is nothing to compare, the version is enough, unless another source may have that too.
    """
    with_version = [listing for listing in pages.listings if listing.links_of(in_use.installed)]
    ours, own = in_record(in_use.record), []
    for listing in with_version:
        theirs = listing.read_checksums(listing.links_of(in_use.installed)) if ours.modules else Checksums()
        if ours.is_build_of(theirs) if theirs.modules else not pages.unread and _are_mirrors(with_version):
            own.append(listing)
    return own


def _with_wanted_release(pages: Pages, wanted: str) -> tuple[list[Listing], str]:
    """Return the listings that have the release, and the reason to doubt any other."""
    own = [listing for listing in pages.listings if meeting(listing.files, wanted)]
    if pages.unread:
        return [], f"{_places(pages.unread)} cannot be read, and may have a private package of that name"
    if _are_mirrors(own):
        return own, f"none of them meets {wanted}"
    private = [listing for listing in own if listing.source.is_flat]
    private = private or [listing for listing in own if not listing.source.is_pypi]
    reason = f"{_places(listing.source for listing in own)} have different files under that name"
    return private if _are_mirrors(private) else [], reason


def _are_mirrors(listings: Sequence[Listing]) -> bool:
    return all(listing.mirrors(listings[0]) for listing in listings)


def _file_hashes(listing: Listing) -> set[str]:
    return {link.sha256 for links in listing.files.values() for link in links if link.sha256}


def _parsed(version: str) -> Version:
    try:
        return Version(version)
    except InvalidVersion:
        return Version("0.dev0")  # for a package that is not installed, or has a version of its own making


def _places(sources: Iterable[Source]) -> str:
    return " and ".join(source.place for source in sources)
