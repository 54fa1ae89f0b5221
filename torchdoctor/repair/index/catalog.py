"""All of the user's sources, read as one index."""

from __future__ import annotations

import functools
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from packaging.version import InvalidVersion, Version

from torchdoctor.collect.index_settings import NamedIndex, Settings
from torchdoctor.model.machine import Host, Interpreter
from torchdoctor.model.names import canonical, is_name
from torchdoctor.repair.index.checksums import Checksums, in_archive, in_record
from torchdoctor.repair.index.errors import IndexUnreachable, IndexUnreadable
from torchdoctor.repair.index.forks import why_fork
from torchdoctor.repair.index.memo import Memo
from torchdoctor.repair.index.origin import InUse, Listing, Origin, Pages, origin_of
from torchdoctor.repair.index.pages import Link
from torchdoctor.repair.index.ranges import Downloader, RangedFile
from torchdoctor.repair.index.releases import (
    Release,
    any_wheel,
    best_wheel,
    by_version,
    is_small_source,
    meeting,
    names_in,
    release_date,
    wheels_with,
)
from torchdoctor.repair.index.session import Session
from torchdoctor.repair.index.sources import Source
from torchdoctor.repair.index.tags import tag_ranks
from torchdoctor.repair.index.wheel import RemoteWheel, WheelFiles

_PREFETCH_THREADS = 8


@dataclass(frozen=True)
class _Project:
    files: dict[Version, list[Link]]  # newest first, and none of a namesake
    failures: list[IndexUnreadable]

    @property
    def has_dates(self) -> bool:
        return any(link.date for links in self.files.values() for link in links)


class Index:
    """Hints for the search. It is safe to use from several threads, and nothing is fetched twice.

    Where the index cannot be read, a question has an empty answer and `limits` says why. `budget` is the number of
    bytes to spend on whole wheels, where a server has no range requests. `in_use` gives what tells a package from
    its namesakes, which the hints leave out, or None if any source will do. `own_indexes` has, for a package that the
    project sends elsewhere, the indexes to read in place of the installer's.
    """

    def __init__(
        self,
        settings: Settings,
        interpreter: Interpreter,
        host: Host,
        budget: int = 250 << 20,
        in_use: Callable[[str], InUse | None] = lambda name: None,
        own_indexes: Mapping[str, Sequence[NamedIndex]] | None = None,
    ) -> None:
        self.settings, self._in_use = settings, Memo(in_use)
        self._python_version = interpreter.version
        self._ranks = tag_ranks(interpreter, host)
        self._tags = set(map(str, self._ranks))
        self._session = Session(settings, interpreter.site, interpreter.executable)
        self._downloader = Downloader(self._session, budget)
        self._sources = [Source(url, self._session, is_flat=True) for url in settings.find_links]
        self._sources += [Source(url, self._session, is_flat=False) for url in settings.indexes]
        source = functools.cache(lambda index: Source(index.url, self._session, index.is_flat))
        self._own_sources = {name: list(map(source, own)) for name, own in (own_indexes or {}).items()}
        self._pages = Memo(self._read_pages)
        self._origins = Memo(self._find_origin)
        self._indirect_origins = Memo(self._find_indirect_origin)
        self._projects = Memo(self._own_files)
        self._releases = Memo(self._installable)
        self._asked: dict[str, _Project] = {}  # a page that was only prefetched limits nothing
        self._wheels: dict[str, RemoteWheel] = {}
        self._checksums: dict[Link, Checksums] = {}
        self._to_prefetch: deque[str] = deque()
        self._free_threads = threading.Semaphore(_PREFETCH_THREADS)

    @property
    def downloaded(self) -> int:
        """The bytes received so far."""
        return self._session.received

    def prefetch(self, names: Iterable[str]) -> None:
        """Start to fetch the pages of these projects in the background, and return at once."""
        for name in names:
            self._to_prefetch.append(canonical(name))
            if self._free_threads.acquire(blocking=False):
                # An executor's threads would be joined at exit, which a slow server could delay for minutes.
                threading.Thread(target=self._prefetch_queued, daemon=True).start()

    def has_project(self, name: str) -> bool | None:
        """Whether any source lists a file of this project. None if one that might could not be read."""
        project = self._project(name)
        return None if project.failures and not project.files else bool(project.files)

    def releases(self, name: str, any_python: bool = False) -> list[Release]:
        """Newest first: the final releases that are not yanked, and have a wheel for the examined interpreter.

        With `any_python`, also those whose wheels are all for another Python or platform. They are for reading only.
        """
        files = self._project(name).files
        installable = self._releases[canonical(name)]
        if not any_python:
            return list(installable)
        releases = {release.version: release for release in installable}
        for version, links in files.items():
            if version not in releases and not version.is_prerelease and (wheel := any_wheel(links, self._ranks)):
                releases[version] = Release(canonical(name), version, release_date(version, files), wheel)
        return [releases[version] for version in files if version in releases]

    def origin(self, name: str, is_indirect: bool = False) -> Origin:
        """`is_indirect` says that only packages of a readable index require it, which know of no other index."""
        return (self._indirect_origins if is_indirect else self._origins)[canonical(name)]

    def has_on_one_index(self, versions: Mapping[str, str]) -> bool:
        """Whether one index lists all of these releases."""
        sources = {source for source in self._sources if not source.is_flat}
        for name, version in versions.items():
            sources &= {listing.source for listing in self._pages[name].listings if listing.links_of(version)}
        return bool(sources)

    def pages_past_failures(self, name: str) -> Pages:
        """What an installer finds under this name if it goes on past an index that cannot be read, as uv may."""
        return self._pages_on(self._sources, name, first_index_only=self.settings.first_index_only, goes_on=True)

    def flat_names(self) -> list[str]:
        """The projects in find-links, apart from the pages that have only builds of PyPI's packages."""
        files = []
        for source in self._sources:
            with suppress(IndexUnreadable):
                files += source.links("") if source.is_flat and not source.is_public else []
        return names_in(files)

    def doubts(self) -> dict[str, str]:
        """Which releases have been left out so far and why, by name."""
        origins = [*self._indirect_origins.known().items(), *self._origins.known().items()]
        return {name: origin.doubt for name, origin in origins if origin.doubt}

    def yanked(self, name: str) -> list[Version]:
        """Newest first: the final releases whose files are all yanked."""
        files = self._project(name).files
        return [
            version for version in files if not version.is_prerelease and all(link.yanked for link in files[version])
        ]

    def is_pure_python(self, name: str) -> bool | None:
        """Whether no file of any release is a platform wheel. None if no file is known."""
        names = [link.filename for links in self._project(name).files.values() for link in links]
        if not names:
            return None
        return all(name.endswith("-any.whl") for name in names if name.endswith(".whl"))

    def small_sources(self, name: str) -> list[Version]:
        """Newest first: the final releases that have a small source archive, and no wheel for any platform."""
        files = self._project(name).files
        finals = [version for version in files if not version.is_prerelease]
        return [version for version in finals if is_small_source(files[version], self._python_version)]

    def with_source(self, name: str) -> list[Version]:
        """Newest first: the final releases that have a source archive of any size."""
        files = self._project(name).files
        return [
            version
            for version, links in files.items()
            if not version.is_prerelease and any(not (link.yanked or link.filename.endswith(".whl")) for link in links)
        ]

    def newest_python(self, name: str, specifier: str) -> int | None:
        """The N of the newest CPython 3.N that these releases have a wheel for. None if no wheel is for one alone."""
        names = [link.filename for link in meeting(self._project(name).files, specifier)]
        return max(map(int, re.findall(r"-cp3(\d+)-cp3", " ".join(names))), default=None)

    def dates(self, name: str) -> list[datetime]:
        """When each release was first uploaded."""
        files = self._project(name).files
        return list(filter(None, (release_date(version, files) for version in files)))

    def date_of(self, name: str, version: str | Version) -> datetime | None:
        """When any release was first uploaded, even one that `releases` leaves out."""
        try:
            parsed = Version(str(version))
        except InvalidVersion:
            return None
        return release_date(parsed, self._project(name).files)

    def open(self, release: Release) -> RemoteWheel:
        """The release's wheel. Nothing is fetched until it is asked a question."""
        return self._open(release.wheel)

    def files(self, release: Release) -> WheelFiles:
        """The members of the release's wheel. Unlike `open`, this keeps nothing, and raises if it cannot read them."""
        return WheelFiles(RangedFile(release.wheel, self._downloader))

    def limits(self) -> list[str]:
        """Why the questions so far had incomplete answers, a line for each reason."""
        asked = dict(self._asked)
        refused: dict[str, list[str]] = {}  # the names, by reason
        for name, project in asked.items():
            for failure in project.failures:
                names = refused.setdefault(str(failure), [])
                if not isinstance(failure, IndexUnreachable) and name not in names:
                    names.append(name)
        remarks = [f"{why}, when asked for {', '.join(names)}" if names else why for why, names in refused.items()]
        listed = [name for name, project in asked.items() if project.files]
        undated = [name for name in listed if not asked[name].has_dates]
        if undated == listed and listed:
            remarks.append("the index gives no upload dates")
        elif undated:
            remarks.append(f"the index gives no upload dates for {', '.join(undated)}")
        return list(dict.fromkeys([*remarks, *self._downloader.remarks]))

    def close(self) -> None:
        """Stop prefetching, and close the connections that are kept open. The index can still be used."""
        self._to_prefetch.clear()
        self._session.close()

    def _prefetch_queued(self) -> None:
        while True:
            try:
                name = self._to_prefetch.popleft()
            except IndexError:
                self._free_threads.release()
                return
            self._pages[name]

    def _project(self, name: str) -> _Project:
        return self._asked.setdefault(canonical(name), self._projects[canonical(name)])

    def _read_pages(self, name: str) -> Pages:
        if name in self._own_sources:
            return self._pages_on(self._own_sources[name], name)
        return self._pages_on(self._sources, name, first_index_only=self.settings.first_index_only)

    def _pages_on(
        self, sources: Iterable[Source], name: str, *, first_index_only: bool = False, goes_on: bool = False
    ) -> Pages:
        pages = Pages()
        for source in sources if is_name(name) else ():
            is_decisive = first_index_only and not source.is_flat
            try:
                files = by_version(name, source.links(name))
            except IndexUnreadable as error:
                pages.failures[source] = error
                if is_decisive and not (goes_on or self.settings.offline):  # uv stops there too, while pip goes on
                    break
                continue
            if files:
                pages.listings.append(Listing(source, files, functools.partial(self._checksums_of, name)))
                if is_decisive:
                    break
        return pages

    def _find_origin(self, name: str) -> Origin:
        in_use = None if self.settings.offline else self._in_use[name]
        if in_use is None:
            return Origin()
        reason = self._why_fork(name, in_use) if in_use.has_builds else ""
        if in_use.has_builds and not reason:
            return Origin()
        origin = origin_of(self._pages[name], in_use)
        return replace(origin, allows_unlisted=False, doubt=reason, is_fork=True) if reason else origin

    def _why_fork(self, name: str, in_use: InUse) -> str:
        others = [Source(url, self._session, is_flat=False) for url in in_use.other_indexes]
        others += [Source(url, self._session, is_flat=True) for url in in_use.other_pages]
        sources = [*self._sources, *self._own_sources.get(name, ()), *others]
        return why_fork(name, self._pages_on(sources, name), in_use)

    def _find_indirect_origin(self, name: str) -> Origin:
        pages, in_use = self._pages[name], self._in_use[name]
        is_new = in_use and not (in_use.installed or in_use.has_builds) and in_use.wanted is None
        if is_new and pages.listings and pages.unread:
            return origin_of(replace(pages, failures={}), InUse())
        return self._origins[name]

    def _own_files(self, name: str) -> _Project:
        pages, in_use = self._pages[name], self._in_use[name]
        # A hint does not wait for a wheel to be compared if that is torch's, or the only one of the installed version.
        has_version = in_use and len(pages.listings) == 1 and pages.listings[0].links_of(in_use.installed)
        is_plain = has_version or (in_use and in_use.has_builds)
        refused = () if is_plain else self.origin(name, is_indirect=True).refused
        versions = sorted({version for listing in pages.listings for version in listing.files}, reverse=True)
        files = {
            version: [link for listing in pages.listings for link in listing.files.get(version, ())]
            for version in versions
            if version not in refused
        }
        return _Project(files, list(pages.failures.values()))

    def _checksums_of(self, name: str, links: list[Link]) -> Iterator[Checksums]:
        """Those of each file that an installer could take, here or where the installed wheel is from."""
        in_use = self._in_use[name]
        tags = self._tags.union(in_use.tags if in_use else ())
        archives = [link for link in links if not link.filename.endswith(".whl")]
        for link in wheels_with(links, tags) or archives[:1]:
            if link not in self._checksums and link in archives:
                self._checksums[link] = in_archive(link, self._downloader)
            elif link not in self._checksums:
                self._checksums[link] = in_record(self._open(link).record() or "")
            if self._checksums[link].modules:
                yield self._checksums[link]

    def _open(self, wheel: Link) -> RemoteWheel:
        return self._wheels.setdefault(wheel.url, RemoteWheel(wheel, self._downloader))

    def _installable(self, name: str) -> list[Release]:
        files = self._projects[name].files
        finals = [version for version in files if not version.is_prerelease]
        wheels = [(version, best_wheel(files[version], self._ranks, self._python_version)) for version in finals]
        return [Release(name, version, release_date(version, files), wheel) for version, wheel in wheels if wheel]
