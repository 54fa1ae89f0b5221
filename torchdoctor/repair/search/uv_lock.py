"""Keep a uv project's private packages on their sources. uv uses no index that only its lock file names.

Installing or building a package runs its code, so each lock is written and checked before uv installs from it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from torchdoctor.collect.project import without_secrets
from torchdoctor.model.grouping import distinct
from torchdoctor.model.names import canonical
from torchdoctor.model.report import PlanStep, Run
from torchdoctor.planning.managers.uv import without_sync
from torchdoctor.project.lock_file import Locked, LockFile
from torchdoctor.project.owner import Owner
from torchdoctor.project.sources import PYPI, is_pytorchs
from torchdoctor.repair.index.settings import as_url
from torchdoctor.repair.sandbox.commands import CommandFailed
from torchdoctor.repair.search.context import SearchContext


def run_with_checked_lock(steps: Iterable[PlanStep], environ: Mapping[str, str], context: SearchContext) -> None:
    """Run a plan on the copy. Raises CommandFailed, also where uv has locked what may be another project."""
    tools = context.snapshot.tools
    for step in steps:
        locking = without_sync(step, tools.programs.get("uv", "uv")) if tools.project_manager == "uv" else None
        if locking:
            _lock(locking, environ, context)
        if step != locking:
            context.installer.run([step], environ)


def _lock(step: Run, environ: Mapping[str, str], context: SearchContext) -> None:
    not_built = [entry for entry in context.uv_lock.entries() if _must_not_be_built(entry, context)]
    options = [word for entry in not_built for word in ("--no-build-package", entry.name)]
    try:
        context.installer.run([replace(step, argv=(*step.argv, *options))], environ)
    except CommandFailed as failure:
        words = set(re.findall(r"[\w-]+", failure.output)) if "--no-build" in failure.output else set()
        if refused := [entry for entry in not_built if entry.name in words]:
            raise _refusal(refused, "builds", "another source") from None
        raise
    after = LockFile(Owner("uv", context.copy.translate(context.snapshot.tools.project_file)))
    installed = {name: package.version for name, package in context.pins.start.items()}
    moved = [(old, new) for old, new in context.uv_lock.moved_in(after, installed) if not _may_move(old, new, context)]
    if moved:
        raise _refusal([old for old, _ in moved], "takes", _places(new for _, new in moved))


def _must_not_be_built(entry: Locked, context: SearchContext) -> bool:
    """Return whether uv would look for a private package elsewhere, and needs no build to find it on a mirror."""
    settings = context.installer.settings
    own = replace(settings, indexes=(*settings.indexes, *(index.url for index in settings.named.values())))
    if entry.kind != "index" or _is_public(entry) or _is_trusted(entry, context):
        return False
    if own.has_source(as_url(entry.place, "", "")):
        return False
    return entry.has_wheel or not (_is_listed(entry, context) or _may_move(entry, entry, context))


def _is_listed(entry: Locked, context: SearchContext) -> bool:
    return any(f"sha256:{digest}" in entry.hashes for digest in context.hints.index.file_hashes(entry.name))


def _may_move(old: Locked, new: Locked, context: SearchContext) -> bool:
    if _is_trusted(old, context):
        return True
    if old.name not in context.pins.start or context.pins.is_tied_to_source(old.name, context.installer.settings):
        return _is_public(old)  # as no files were compared with the other source's
    return context.hints.index.origin(old.name).allows(new.version)


def _is_public(entry: Locked) -> bool:
    return entry.place == PYPI or is_pytorchs(entry.place)


def _is_trusted(entry: Locked, context: SearchContext) -> bool:
    return entry.name in map(canonical, context.options.trusted)


def _refusal(entries: Sequence[Locked], verb: str, source: str) -> CommandFailed:
    names = distinct(entry.name for entry in entries)
    options = " ".join(f"--trust {name}" for name in names)
    return CommandFailed(
        f"uv {verb} {', '.join(names)} from {source}, while uv.lock has {_places(entries)}; "
        f"have uv use the lock's source, or add `{options}`"
    )


def _places(entries: Iterable[Locked]) -> str:
    return ", ".join(distinct(without_secrets(entry.place) for entry in entries))
