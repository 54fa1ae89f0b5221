"""Keep a uv project's private packages on their sources. uv uses no index that only its lock file names.

To install a package can run its code, so a trial locks first and reads the new lock file. To lock can build any source
archive that uv considers, so nothing is locked while uv reads a source where a private name may be a stranger's.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from torchdoctor.collect.project import without_secrets
from torchdoctor.knowledge.companions import is_known_distribution
from torchdoctor.model.grouping import distinct
from torchdoctor.model.names import canonical
from torchdoctor.model.report import PlanStep, Run
from torchdoctor.planning.managers.uv import without_sync
from torchdoctor.project.lock_file import Locked, LockFile
from torchdoctor.project.owner import Owner
from torchdoctor.project.sources import PYPI, is_pytorchs
from torchdoctor.repair.index import Index
from torchdoctor.repair.index.origin import Listing, file_hashes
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
        self._settings = uv_settings(environ, os.path.dirname(self._manifest), snapshot.host.system, for_pip=False)
        own = own_indexes(context.pins, self._settings)
        self._index = Index(self._settings, snapshot.interpreter, snapshot.host, in_use=context.in_use, own_indexes=own)
        self.refusals: list[str] = []

    def run(self, steps: Iterable[PlanStep], environ: Mapping[str, str]) -> None:
        """Run a plan on the copy. Raises CommandFailed, also where uv would take what may be another project."""
        for step in steps:
            if locking := without_sync(step, self._context.snapshot.tools.programs.get("uv", "uv")):
                with closing(self._index):
                    self._refuse(self._with_namesake, "another source")
                    moved = self._before.moved_in(self._lock(locking, environ), self._installed)
                    refused = {old: new for old, new in moved if not self._may_move(old, [new.version])}
                    self._refuse(list(refused), _places(refused.values()))
            if step != locking:
                self._context.installer.run([step], environ)

    def _lock(self, step: Run, environ: Mapping[str, str]) -> LockFile:
        if "UV_FROZEN" in step.env:  # which turns it off. An old uv refuses --no-sync even so
            step, environ = replace(step, env=_without_frozen(step.env)), _without_frozen(environ)
        self._context.installer.run([step], environ)
        return LockFile(Owner("uv", self._context.copy.translate(self._manifest)))

    def _refuse(self, entries: Sequence[Locked], other_source: str) -> None:
        if not entries:
            return
        names = distinct(entry.name for entry in entries)
        options = " ".join(f"--trust {name}" for name in names)
        reason = f"uv may take {', '.join(names)} from {other_source}, while uv.lock has {_places(entries)}"
        self.refusals.append(
            f"Plans were refused because {reason}. To keep your source, give it in [tool.uv.sources] of "
            f"{self._manifest}. To allow any source, add `{options}`."
        )
        raise CommandFailed(reason)

    @functools.cached_property
    def _with_namesake(self) -> list[Locked]:
        """The private entries whose name may be a stranger's on a source that uv reads."""
        has_one_source = len(self._settings.indexes) + len(self._settings.find_links) == 1
        tied = {entry.name for entry in self._context.pins.as_read.dependencies if entry.index}
        entries = [
            entry
            for entry in self._before.from_indexes(self._installed)
            if not (_is_public(entry) or is_known_distribution(entry.name))
            and not (self._is_trusted(entry) or entry.name in tied or (has_one_source and self._is_configured(entry)))
        ]
        self._index.prefetch(entry.name for entry in entries)
        return list(filter(self._has_namesake, entries))

    def _has_namesake(self, entry: Locked) -> bool:
        pages = self._index.pages_past_failures(entry.name)
        is_found = any(_is_same_project(one, entry) and one.links_of(entry.version) for one in pages.listings)
        if pages.failures and not (is_found or self._is_configured(entry)):
            return True
        merges = (self._settings.find_links or not self._settings.first_index_only) and not self._settings.offline
        if merges and any(source.is_at(PYPI) for source in pages.failures):
            return True
        in_lock = self._before.entries_of(entry.name)  # other platforms may have it from another source
        others = [listing for listing in pages.listings if not any(_is_same_project(listing, one) for one in in_lock)]
        return not all(self._may_move(entry, map(str, listing.files)) for listing in others)

    def _may_move(self, entry: Locked, versions: Iterable[str]) -> bool:
        """Return whether it may come from another source, which has these versions of it."""
        if self._is_trusted(entry):
            return True
        if entry.name not in self._installed or self._context.pins.is_tied_to_source(entry.name, self._settings):
            return _is_public(entry)  # as no files were compared with the other source's
        is_compared = _is_public(entry) or not self._index.pages_past_failures(entry.name).failures
        return is_compared and any(map(self._index.origin(entry.name).allows, versions))

    def _is_configured(self, entry: Locked) -> bool:
        return self._settings.has_source(as_url(entry.place, "", ""))

    def _is_trusted(self, entry: Locked) -> bool:
        return entry.name in map(canonical, self._context.options.trusted)


def _is_public(entry: Locked) -> bool:
    return entry.place == PYPI or is_pytorchs(entry.place)


def _is_same_project(listing: Listing, entry: Locked) -> bool:
    return listing.source.is_at(entry.place) or any(f"sha256:{one}" in entry.hashes for one in file_hashes(listing))


def _without_frozen(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name != "UV_FROZEN"}


def _places(entries: Iterable[Locked]) -> str:
    return ", ".join(distinct(without_secrets(entry.place) for entry in entries))
