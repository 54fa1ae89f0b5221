"""Commands for a Poetry project."""

from __future__ import annotations

from collections.abc import Sequence

from torchdoctor.knowledge.companions import moves_with_torch
from torchdoctor.model import paths
from torchdoctor.model.grouping import grouped
from torchdoctor.model.project import Dependency
from torchdoctor.model.report import Manual, PlanStep
from torchdoctor.planning.managers.base import Manager
from torchdoctor.planning.managers.manifest import Entry


class Poetry(Manager):
    name = "poetry"

    def add(self, entries: Sequence[Entry], index: str, page: str) -> list[PlanStep]:
        if edit := self._edit_by_hand(entries, index or page):
            return [Manual(edit), self._poetry("update", *(entry.requirement.name for entry in entries))]

        steps = []
        source = self.manifest.index_name(index or page) if index or page else ""
        if source and source not in self.snapshot.project.indexes:
            # Not explicit, since torch's ROCm and XPU builds require packages that only their index has.
            steps.append(self._poetry("source", "add", "--priority", "supplemental", source, index or page))
        # A torch that the plan takes from no index is PyPI's, and its companions must be too.
        keeps_sources = not any(entry.requirement.key == "torch" for entry in entries)
        if not source and not keeps_sources and any(entry.place.index for entry in entries):
            self.notes.append("This takes torch from PyPI on every system, in place of the project's source for it.")

        def source_of(entry: Entry) -> str:
            return source or (entry.place.index if keeps_sources else "")

        alike = grouped(entries, lambda entry: (source_of(entry), entry.place.condition))
        for (chosen, marker), together in alike.items():
            options = _list_of(together[0].place)
            if extra := together[0].place.extra:  # Poetry 1 would take the extra's name for a package to add
                options += [f"--optional={extra}" if self.is_at_least(2) else "--optional"]
            if chosen:
                options += ["--source", chosen]
            # Poetry 1 has no --markers.
            lines = ["; ".join(filter(None, [self._as_argument(entry), marker])) for entry in together]
            steps.append(self._poetry("add", *options, *lines))
        return steps

    def remove(self, dependency: Dependency) -> list[PlanStep]:
        return [self._poetry("remove", *_list_of(dependency), dependency.name)]

    def sync(self, also: Sequence[Dependency]) -> PlanStep:
        also = [*self.new_torch, *also]
        options = [word for entry in also if entry.extra for word in ("--extras", entry.extra)]
        options += [word for entry in also if entry.group for word in ("--with", entry.group)]
        return self._poetry("install", "--no-root", *options)

    def _edit_by_hand(self, entries: Sequence[Entry], source: str) -> str:
        """Return what the user must change, where `poetry add` would drop a part of an entry."""
        wanted = ", ".join(str(entry.requirement) for entry in entries)
        # It would drop the entries for other machines, and its option for an extra depends on Poetry's version.
        if any(entry.place.has_alternatives or (entry.place.extra and not self.is_at_least(1)) for entry in entries):
            origin = f", from {source}" if source else ""
            return f"In {self.manifest.path}, change this machine's entry to {wanted}{origin}."
        from_urls = [entry.requirement.name for entry in entries if entry.place.has_url]
        if not source and not all(map(moves_with_torch, from_urls)):
            return f"In {self.manifest.path}, require {wanted}. Where an entry has a URL, change the URL."
        return ""

    def _as_argument(self, entry: Entry) -> str:
        """Return the requirement for `poetry add`, which skips the bare name of a package that is listed already."""
        is_passed_over = not entry.requirement.specifier and self.manifest.declared(entry.requirement.name)
        return f"{entry.requirement}>=0" if is_passed_over else str(entry.requirement)

    def _poetry(self, *words: str) -> PlanStep:
        """Return a Poetry command for this project and environment.

        Poetry takes the active environment before the project's own, so this one is made the active one.
        """
        if not self.manifest.path:
            return self.command(*words)
        prefix = self.snapshot.interpreter.prefix
        env = {} if self.snapshot.variables.get("VIRTUAL_ENV") == prefix else {"VIRTUAL_ENV": prefix}
        return self.command(*words, "--directory", paths.parent(self.manifest.path), env=env)


def _list_of(place: Dependency) -> list[str]:
    return ["--group", place.group] if place.group else []
