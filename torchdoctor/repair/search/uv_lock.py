"""Keep a uv project's private packages on their sources. uv uses no index that only its lock file names.

To install a package can run its code, so a trial locks first and reads the new lock file. To lock can build any source
archive that uv considers, so nothing is locked while uv reads a source where a private name may be a stranger's.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import replace

from torchdoctor.collect.project import without_secrets
from torchdoctor.knowledge.companions import is_known_distribution
from torchdoctor.model.grouping import distinct
from torchdoctor.model.names import canonical
from torchdoctor.model.report import PlanStep, Run
from torchdoctor.planning.managers.uv import without_sync
from torchdoctor.project.lock_file import Locked, LockFile
from torchdoctor.project.manifests import uv_requirements
from torchdoctor.project.owner import Owner
from torchdoctor.project.sources import PYPI, is_pytorchs
from torchdoctor.repair.index import Index
from torchdoctor.repair.index.origin import Listing, are_one_project, file_hashes
from torchdoctor.repair.index.settings import as_url
from torchdoctor.repair.index.uv_settings import uv_settings
from torchdoctor.repair.sandbox.commands import CommandFailed
from torchdoctor.repair.search.context import SearchContext
from torchdoctor.repair.search.in_use import own_indexes


class UvLock:
    def __init__(self, context: SearchContext, environ: Mapping[str, str]) -> None:
        snapshot, self._context = context.snapshot, context
        self._manifest = snapshot.tools.project_file
        self._before = LockFile(Owner("uv", self._manifest))
        self._installed = {name: package.version for name, package in context.pins.start.items()}
        self._private = [entry for entry in self._before.from_indexes(self._installed) if not _is_public(entry)]
        self._required = uv_requirements([self._manifest, *context.pins.as_read.members])
        settings = uv_settings(environ, os.path.dirname(self._manifest), snapshot.host.system, for_pip=False)
        self._settings, self._merges_sources = settings, bool(settings.find_links) or not settings.first_index_only
        own = own_indexes(context.pins, settings)
        self._index = Index(settings, snapshot.interpreter, snapshot.host, in_use=context.in_use, own_indexes=own)

    def run(self, steps: Iterable[PlanStep], environ: Mapping[str, str]) -> None:
        """Run a plan on the copy. Raises CommandFailed, also where uv would take what may be another project."""
        for step in steps:
            if locking := without_sync(step, self._context.snapshot.tools.programs.get("uv", "uv")):
                with closing(self._index):
                    self._refuse(self._known_namesakes)
                    after = self._lock(locking, environ)
                    moved = self._before.moved_in(after, self._installed)
                    self._refuse(
                        {old.name: [new.place] for old, new in moved if not self._may_move(old, [new.version])}
                    )
                    self._refuse(self._namesakes(entry.name for entry in after.from_indexes({})))
            if step != locking:
                self._context.installer.run([step], environ)

    def _lock(self, step: Run, environ: Mapping[str, str]) -> LockFile:
        if "UV_FROZEN" in step.env:  # which turns it off. An old uv refuses --no-sync even so
            step, environ = replace(step, env=_without_frozen(step.env)), _without_frozen(environ)
        self._context.installer.run([step], environ)
        return LockFile(Owner("uv", self._context.copy.translate(self._manifest)))

    def _refuse(self, places_by_name: Mapping[str, list[str]]) -> None:
        if not places_by_name:
            return
        places = _in_words(place for places in places_by_name.values() for place in places)
        reason = f"uv may take {', '.join(places_by_name)} from {places}"
        locked = _in_words(entry.place for entry in self._private if entry.name in places_by_name)
        self._context.lock_refusals.append(
            f"Plans were refused because {reason}, which may have another project of that name. "
            + (f"uv.lock has it from {locked}. " if locked else "")
            + f"In {self._manifest}, list it as a dependency and give it a path or an index in [tool.uv.sources]. "
            + f"To allow any source, add `{' '.join(f'--trust {name}' for name in places_by_name)}`."
        )
        raise CommandFailed(reason)

    @functools.cached_property
    def _known_namesakes(self) -> dict[str, list[str]]:
        """Those of the names that are known before uv runs. A build or a new release may require one in find-links."""
        return self._namesakes([*(entry.name for entry in self._private), *self._required, *self._index.flat_names()])

    def _namesakes(self, names: Iterable[str]) -> dict[str, list[str]]:
        """Return, by name, the sources that uv reads and that may have another project of that name."""
        names = list(filter(self._needs_check, distinct(names)))
        self._index.prefetch(names)
        return {name: places for name in names if (places := self._doubtful_sources(name))}

    def _needs_check(self, name: str) -> bool:
        pins = [entry.specifier for entry in self._context.pins.as_read.dependencies if entry.name == name]
        is_tied = self._required.get(name) or any("+" in pin for pin in pins)  # PyPI has no local versions
        if is_tied or is_known_distribution(name) or self._is_trusted(name):
            return False
        if not self._before.entries_of(name):
            return self._merges_sources or name in self._installed
        has_one_source = len(self._settings.indexes) + len(self._settings.find_links) == 1
        return any(
            entry.name == name and not (has_one_source and self._is_configured(entry)) for entry in self._private
        )

    def _doubtful_sources(self, name: str) -> list[str]:
        pages, in_lock = self._index.pages_past_failures(name), self._before.entries_of(name)
        entries = [entry for entry in self._private if entry.name == name]
        # Other platforms may have it from another source.
        own = [listing for listing in pages.listings if any(_is_same_project(listing, entry) for entry in in_lock)]
        is_lost = any(
            not self._is_configured(entry) and not any(listing.links_of(entry.version) for listing in own)
            for entry in entries
        )
        may_merge_pypi = self._merges_sources and not self._settings.offline and bool(pages.listings or entries)
        sources = [source for source in pages.failures if is_lost or (may_merge_pypi and source.is_at(PYPI))]
        others = [listing for listing in pages.listings if not any(are_one_project([listing, one]) for one in own)]
        if entries:
            others = [one for one in others if not all(self._may_move(entry, map(str, one.files)) for entry in entries)]
        elif name in self._installed and not pages.failures:
            others = [one for one in others if not any(map(self._index.origin(name).allows, map(str, one.files)))]
        elif are_one_project(others):
            others = []
        return [source.place for source in (*sources, *(listing.source for listing in others))]

    def _may_move(self, entry: Locked, versions: Iterable[str]) -> bool:
        """Return whether it may come from another source, which has these versions of it."""
        if self._is_trusted(entry.name):
            return True
        if entry.name not in self._installed or self._context.pins.is_tied_to_source(entry.name, self._settings):
            return _is_public(entry)  # as no files were compared with the other source's
        is_compared = _is_public(entry) or not self._index.pages_past_failures(entry.name).failures
        return is_compared and any(map(self._index.origin(entry.name).allows, versions))

    def _is_configured(self, entry: Locked) -> bool:
        return self._settings.has_source(as_url(entry.place, "", ""))

    def _is_trusted(self, name: str) -> bool:
        return name in map(canonical, self._context.options.trusted)


def _is_public(entry: Locked) -> bool:
    return entry.place == PYPI or is_pytorchs(entry.place)


def _is_same_project(listing: Listing, entry: Locked) -> bool:
    return listing.source.is_at(entry.place) or any(f"sha256:{one}" in entry.hashes for one in file_hashes(listing))


def _without_frozen(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name != "UV_FROZEN"}


def _in_words(places: Iterable[str]) -> str:
    return " or ".join(distinct(map(without_secrets, places)))
