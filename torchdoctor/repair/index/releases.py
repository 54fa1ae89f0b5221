"""From a list of files to releases, each with the wheel that an installer would pick."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag, parse_tag
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model.names import canonical
from torchdoctor.repair.index.pages import Link
from torchdoctor.repair.index.urls import is_local

_SMALL_SOURCE = 10**6
_SOURCE_SUFFIXES = (".tar.gz", ".tar.bz2", ".tar.xz", ".tgz", ".zip")
ARCHIVE_SUFFIXES = (".whl", *_SOURCE_SUFFIXES)


@dataclass(frozen=True)
class Release:
    name: str  # canonical
    version: Version
    date: datetime | None  # of its first upload, in UTC
    wheel: Link

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def by_version(name: str, links: Iterable[Link]) -> dict[Version, list[Link]]:
    """The wheels and source archives of one canonical name, newest first."""
    spellings = "[-_.]+".join(map(re.escape, name.split("-")))
    source = "|".join(map(re.escape, _SOURCE_SUFFIXES))
    pattern = re.compile(
        rf"{spellings}-(?:([^-]{{1,100}})(?:-[^-]{{1,200}}){{3,4}}\.whl|(.{{1,100}})(?:{source}))", re.IGNORECASE
    )
    by_text: dict[str, list[Link]] = {}
    for link in links:
        if match := pattern.fullmatch(link.filename):
            by_text.setdefault(match[1] or match[2], []).append(link)
    versions: dict[Version, list[Link]] = {}
    for text, found in by_text.items():
        try:
            versions.setdefault(Version(text), []).extend(found)
        except ValueError:
            continue
    return {version: versions[version] for version in sorted(versions, reverse=True)}


def names_in(links: Iterable[Link]) -> list[str]:
    """The canonical names that these wheels and source archives have."""
    files = (link.filename for link in links if link.filename.endswith(ARCHIVE_SUFFIXES))
    names = (file.partition("-")[0] if file.endswith(".whl") else file.rpartition("-")[0] for file in files)
    return sorted(set(map(canonical, names)))


def meeting(versions: Mapping[Version, list[Link]], specifier: str) -> list[Link]:
    return [link for version, links in versions.items() if satisfies(str(version), specifier) for link in links]


def release_date(version: Version, versions: Mapping[Version, list[Link]]) -> datetime | None:
    """A local build such as 2.4.0+cpu, where it has no date of its own, takes that of 2.4.0."""
    for candidate in (version, Version(version.public)):
        if dates := [link.date for link in versions.get(candidate, ()) if link.date]:
            return min(dates)
    return None


def best_wheel(links: Iterable[Link], ranks: Mapping[Tag, int], python_version: str) -> Link | None:
    merits = {}
    for link in links:
        accepted = [ranks[tag] for tag in _tags_of(link) if tag in ranks]
        if accepted and not link.yanked and _admits(link.requires_python, python_version):
            try:
                build = parse_wheel_filename(link.filename)[2]
            except ValueError:
                continue
            merits[link] = (-min(accepted), build, is_local(link.url))
    return max(merits, key=merits.__getitem__, default=None)


def wheels_with(links: Iterable[Link], tags: Container[str]) -> list[Link]:
    """All that have one of the tags, yanked or not."""
    return [link for link in links if any(str(tag) in tags for tag in _tags_of(link))]


def any_wheel(links: Iterable[Link], ranks: Mapping[Tag, int]) -> Link | None:
    """A wheel that is not yanked, for any Python. One for the examined platform is preferred."""
    platforms = {tag.platform for tag in ranks}
    wheels = [link for link in links if _tags_of(link) and not link.yanked]
    return max(wheels, key=lambda link: any(tag.platform in platforms for tag in _tags_of(link)), default=None)


def _tags_of(link: Link) -> frozenset[Tag]:
    if not link.filename.endswith(".whl"):
        return frozenset()
    return _parsed_tags("-".join(link.filename[:-4].split("-")[-3:]))


@lru_cache(maxsize=4096)
def _parsed_tags(text: str) -> frozenset[Tag]:
    try:
        return parse_tag(text)
    except ValueError:
        return frozenset()


def is_small_source(links: Sequence[Link], python_version: str) -> bool:
    """Such a release is as a rule pure Python. One with wheels for other platforms alone would have to be compiled."""
    if any(link.filename.endswith(".whl") or (link.size or 0) > _SMALL_SOURCE for link in links):
        return False
    return any(not link.yanked and _admits(link.requires_python, python_version) for link in links)


@lru_cache(maxsize=256)
def _admits(requires_python: str, python_version: str) -> bool:
    try:
        return SpecifierSet(requires_python).contains(python_version, prereleases=True)
    except InvalidSpecifier:  # pip ignores it too
        return True
