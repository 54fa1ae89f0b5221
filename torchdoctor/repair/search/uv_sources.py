"""Tell where uv may find another project under the name of one of a uv project's private packages."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping

from torchdoctor.collect.index_settings import as_url
from torchdoctor.collect.uv_settings import uv_settings
from torchdoctor.knowledge.companions import is_known_distribution
from torchdoctor.model.grouping import distinct, grouped
from torchdoctor.model.names import canonical
from torchdoctor.project.lock_file import Locked, LockFile
from torchdoctor.project.manifests import uv_requirements
from torchdoctor.project.sources import PYPI, is_pytorchs
from torchdoctor.repair.index import Index
from torchdoctor.repair.index.origin import Listing, Pages, are_one_project, file_hashes
from torchdoctor.repair.index.sources import Source
from torchdoctor.repair.search.context import SearchContext
from torchdoctor.repair.search.in_use import own_indexes


class UvSources:
    """Each answer has, by name, the places that uv may take a namesake from."""

    def __init__(self, lock: LockFile, context: SearchContext, environ: Mapping[str, str]) -> None:
        snapshot, pins, manifest = context.snapshot, context.pins, context.snapshot.tools.project_file
        self._lock, self._context = lock, context
        self._installed = {name: package.version for name, package in pins.start.items()}
        entries = list(lock.from_indexes(self._installed))
        self._locked = {entry.name for entry in entries}
        self.private = grouped([entry for entry in entries if not _is_public(entry)], lambda entry: entry.name)
        folder = os.path.dirname(manifest)
        self._required = uv_requirements([manifest, os.path.join(folder, "uv.toml"), *pins.as_read.members])
        self._dependencies = grouped(pins.as_read.dependencies, lambda entry: entry.name)
        settings = uv_settings(environ, folder, snapshot.host.system, for_pip=False)
        self._settings, self._merges = settings, bool(settings.find_links) or not settings.first_index_only
        own = own_indexes(pins, settings)
        self.index = Index(settings, snapshot.interpreter, snapshot.host, in_use=context.in_use, own_indexes=own)

    @functools.cached_property
    def before_locking(self) -> dict[str, list[str]]:
        """Check the names that are known by then. One in find-links is never left out, as any build may require it."""
        return self._namesakes([*self._not_tied([*self.private, *self._required]), *self.index.flat_names()])

    def after_locking(self, after: LockFile) -> dict[str, list[str]]:
        """Check the entries that have moved to another source, and the new ones."""
        moved = self._lock.moved_in(after, self._installed)
        refused = {old.name: [new.place] for old, new in moved if not self._may_move(old, [new.version])}
        added = [entry.name for entry in after.from_indexes({}) if entry.name not in self._locked]
        return refused | self._namesakes(self._not_tied(added))

    def _not_tied(self, names: Iterable[str]) -> list[str]:
        """Leave out those that the project gives a source. A pin would not do, since no build keeps to it."""
        return [name for name in names if not self._required.get(name)]

    def _namesakes(self, names: Iterable[str]) -> dict[str, list[str]]:
        names = list(filter(self._needs_check, distinct(names)))
        self.index.prefetch(names)
        return {name: [one.place for one in found] for name in names if (found := self._doubtful_sources(name))}

    def _needs_check(self, name: str) -> bool:
        if is_known_distribution(name) or self._is_trusted(name):
            return False
        if name not in self._locked:
            return self._merges or name in self._dependencies
        has_one_source = len(self._settings.indexes) + len(self._settings.find_links) == 1
        return not all(has_one_source and self._is_configured(entry) for entry in self.private.get(name, ()))

    def _doubtful_sources(self, name: str) -> list[Source]:
        pages = self.index.pages_past_failures(name)
        sources = self._beside_locked(name, pages) if name in self.private else self._for_unlocked(name, pages)
        if self._merges and not self._settings.offline and (pages.listings or name in self.private):
            sources += [source for source in pages.failures if source.is_at(PYPI)]
        return [source for source in sources if not source.is_flat] or sources

    def _beside_locked(self, name: str, pages: Pages) -> list[Source]:
        entries, for_any_platform = self.private[name], self._lock.entries_of(name)
        own = [one for one in pages.listings if any(_is_same_project(one, entry) for entry in for_any_platform)]
        others = [one for one in pages.listings if not any(are_one_project([one, listing]) for listing in own)]
        sources = [one.source for one in others for entry in entries if not self._may_move(entry, map(str, one.files))]
        is_found = all(
            self._is_configured(entry) or any(one.links_of(entry.version) for one in own) for entry in entries
        )
        return sources if is_found else [*sources, *pages.failures]

    def _for_unlocked(self, name: str, pages: Pages) -> list[Source]:
        if pages.unread and name in self._required:  # where the project's own may be
            return [one.source for one in pages.listings if not one.source.is_flat]
        if name in self._installed and name in self._dependencies and not (pages.failures or self._required.get(name)):
            allows = self.index.origin(name).allows
            return [one.source for one in pages.listings if not any(map(allows, map(str, one.files)))]
        return [] if are_one_project(pages.listings) else [one.source for one in pages.listings]

    def _may_move(self, entry: Locked, versions: Iterable[str]) -> bool:
        """Return whether it may come from another source, which has these versions of it."""
        if self._is_trusted(entry.name):
            return True
        if entry.name not in self._installed or self._context.pins.is_tied_to_source(entry.name, self._settings):
            return _is_public(entry)  # as no files were compared with the other source's
        is_compared = _is_public(entry) or not self.index.pages_past_failures(entry.name).failures
        return is_compared and any(map(self.index.origin(entry.name).allows, versions))

    def _is_configured(self, entry: Locked) -> bool:
        return self._settings.has_source(as_url(entry.place, "", ""))

    def _is_trusted(self, name: str) -> bool:
        return name in map(canonical, self._context.options.trusted)


def _is_public(entry: Locked) -> bool:
    return entry.place == PYPI or is_pytorchs(entry.place)


def _is_same_project(listing: Listing, entry: Locked) -> bool:
    return listing.source.is_at(entry.place) or any(f"sha256:{one}" in entry.hashes for one in file_hashes(listing))
