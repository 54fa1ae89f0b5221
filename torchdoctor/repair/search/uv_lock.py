"""Keep a uv project's private packages on their sources. uv uses no index that only its lock file names.

To install a package can run its code, so a trial locks first and reads the new lock file. To lock can build any source
archive that uv considers, so nothing is locked while uv reads a source where a private name may be a stranger's.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import replace

from torchdoctor.collect.project import without_secrets
from torchdoctor.model.grouping import distinct
from torchdoctor.model.report import PlanStep, Run
from torchdoctor.planning.managers.uv import without_sync
from torchdoctor.project.lock_file import LockFile
from torchdoctor.project.owner import Owner
from torchdoctor.repair.sandbox.commands import CommandFailed
from torchdoctor.repair.search.context import SearchContext
from torchdoctor.repair.search.uv_sources import UvSources


class UvLock:
    def __init__(self, context: SearchContext, environ: Mapping[str, str]) -> None:
        self._context, self._manifest = context, context.snapshot.tools.project_file
        self._sources = UvSources(LockFile(Owner("uv", self._manifest)), context, environ)

    def run(self, steps: Iterable[PlanStep], environ: Mapping[str, str]) -> None:
        """Run a plan on the copy. Raises CommandFailed, also where uv would take what may be another project."""
        for step in steps:
            if locking := without_sync(step, self._context.snapshot.tools.programs.get("uv", "uv")):
                with closing(self._sources.index):
                    self._refuse(self._sources.before_locking)
                    self._refuse(self._sources.after_locking(self._lock(locking, environ)))
            if step != locking:
                self._context.installer.run([step], environ)

    def _lock(self, step: Run, environ: Mapping[str, str]) -> LockFile:
        if "UV_FROZEN" in step.env:  # which turns it off. An old uv refuses --no-sync even so
            step, environ = replace(step, env=_without_frozen(step.env)), _without_frozen(environ)
        self._context.installer.run([step], environ)
        return LockFile(Owner("uv", self._context.copy.translate(self._manifest)))

    def _refuse(self, namesakes: Mapping[str, list[str]]) -> None:
        if not namesakes:
            return
        places = _any_of(place for places in namesakes.values() for place in places)
        reason = f"uv may take {', '.join(namesakes)} from {places}"
        locked = {name: entries for name, entries in self._sources.private.items() if name in namesakes}
        sentences = [
            f"Plans were refused because {reason}, where a name may be another project's.",
            *(f"uv.lock has {name} from {_any_of(entry.place for entry in locked[name])}." for name in locked),
            f"To keep your source, make each a dependency in {self._manifest}, with a path or an index in",
            "[tool.uv.sources].",
        ]
        if not namesakes.keys().isdisjoint(self._sources.index.flat_names()):
            sentences.append("Other packages' builds ignore that table, so a name in find-links is refused even then.")
        sentences.append(f"To allow the other source, add `{' '.join(f'--trust {name}' for name in namesakes)}`.")
        self._context.lock_refusals.append(" ".join(sentences))
        raise CommandFailed(reason)


def _without_frozen(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name != "UV_FROZEN"}


def _any_of(places: Iterable[str]) -> str:
    return " or ".join(distinct(map(without_secrets, places)))
