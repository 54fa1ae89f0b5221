"""Keep a uv project's private packages on their sources. uv uses no index that only its lock file names.

To lock a package can build it, and to install one can run it. So the indexes are read before uv locks, and the new lock
file is read before uv installs.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from torchdoctor.collect.project import without_secrets
from torchdoctor.model.grouping import distinct
from torchdoctor.model.names import canonical
from torchdoctor.model.report import PlanStep, Run
from torchdoctor.planning.managers.uv import without_sync
from torchdoctor.project.lock_file import Locked, LockFile
from torchdoctor.project.owner import Owner
from torchdoctor.project.sources import PYPI, is_pytorchs
from torchdoctor.repair.index.origin import Listing, file_hashes
from torchdoctor.repair.index.settings import as_url
from torchdoctor.repair.sandbox.commands import CommandFailed
from torchdoctor.repair.search.context import SearchContext

_Move = tuple[Locked, str]  # an entry, and the other source


def run_with_checked_lock(steps: Iterable[PlanStep], environ: Mapping[str, str], context: SearchContext) -> None:
    """Run a plan on the copy. Raises CommandFailed, also where uv would take what may be another project."""
    tools = context.snapshot.tools
    installed = {name: package.version for name, package in context.pins.start.items()}
    for step in steps:
        locking = without_sync(step, tools.programs.get("uv", "uv")) if tools.project_manager == "uv" else None
        if locking:
            _refuse(list(_moves_by_the_indexes(context.uv_lock.from_indexes(installed), context)))
            _lock(locking, environ, context)
            after = LockFile(Owner("uv", context.copy.translate(tools.project_file)))
            moved = context.uv_lock.moved_in(after, installed)
            _refuse([(old, new.place) for old, new in moved if not _may_move(old, [new.version], context)])
        if step != locking:
            context.installer.run([step], environ)


def _lock(step: Run, environ: Mapping[str, str], context: SearchContext) -> None:
    if "UV_FROZEN" in step.env:  # which turns it off. An old uv refuses --no-sync even so
        step, environ = replace(step, env=_without_frozen(step.env)), _without_frozen(environ)
    context.installer.run([step], environ)


def _without_frozen(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name != "UV_FROZEN"}


def _moves_by_the_indexes(entries: Iterable[Locked], context: SearchContext) -> Iterator[_Move]:
    """Yield the private entries that uv would not find as they are locked, while another source has their name."""
    index, settings = context.hints.index, context.installer.settings
    has_one_source = len(settings.indexes) + len(settings.find_links) == 1
    private = [entry for entry in entries if not _is_public(entry)]
    private = [entry for entry in private if not (has_one_source and settings.has_source(as_url(entry.place, "", "")))]
    index.prefetch(entry.name for entry in private)
    for entry in private:
        listings = index.listings(entry.name)
        own = [listing for listing in listings if _is_same_project(listing, entry)]
        if not any(listing.links_of(entry.version) for listing in own):
            for other in listings:
                if other not in own and not _may_move(entry, map(str, other.files), context):
                    yield entry, other.source.place


def _is_same_project(listing: Listing, entry: Locked) -> bool:
    return listing.source.is_at(entry.place) or any(f"sha256:{one}" in entry.hashes for one in file_hashes(listing))


def _may_move(entry: Locked, versions: Iterable[str], context: SearchContext) -> bool:
    """Return whether it may come from a source that has these versions of it."""
    if entry.name in map(canonical, context.options.trusted):
        return True
    if entry.name not in context.pins.start or context.pins.is_tied_to_source(entry.name, context.installer.settings):
        return _is_public(entry)  # as no files were compared with the other source's
    return any(map(context.hints.index.origin(entry.name).allows, versions))


def _is_public(entry: Locked) -> bool:
    return entry.place == PYPI or is_pytorchs(entry.place)


def _refuse(moves: list[_Move]) -> None:
    if moves:
        names = distinct(entry.name for entry, _ in moves)
        now = ", ".join(distinct(without_secrets(place) for _, place in moves))
        locked = ", ".join(distinct(without_secrets(entry.place) for entry, _ in moves))
        options = " ".join(f"--trust {name}" for name in names)
        raise CommandFailed(
            f"uv may take {', '.join(names)} from {now}, while uv.lock has {locked}; "
            f"have uv use the lock's source, with its login, or add `{options}`"
        )
