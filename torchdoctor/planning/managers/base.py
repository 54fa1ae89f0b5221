"""The base class of project managers. It decides which operations they run, and which of those edit the manifest."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from torchdoctor.knowledge.companions import companion
from torchdoctor.model.grouping import grouped
from torchdoctor.model.names import numbers
from torchdoctor.model.packages import Package, Requirement
from torchdoctor.model.project import Dependency
from torchdoctor.model.report import Addition, Manual, PlanStep, Run
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.additions import is_installed_version, is_reinstall
from torchdoctor.planning.context import lacks_program
from torchdoctor.planning.managers.manifest import Entry, Manifest, lost_by_sync
from torchdoctor.planning.operations import (
    Compile,
    CondaInstall,
    CondaRemove,
    Install,
    Operation,
    Uninstall,
    at_least,
    names_of,
)


class Manager:
    """Makes the steps of one plan for a project manager, and collects its notes and additions."""

    name: str
    build_setting: tuple[str, str] | None = None  # the table and key that list what is built without isolation

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.manifest = snapshot, Manifest(snapshot)
        self.notes: list[str] = []
        self.additions: list[Addition] = []
        self.new_torch: list[Dependency] = []  # the entry that an earlier step has synced, if one has

    def add(self, entries: Sequence[Entry], index: str, page: str) -> list[PlanStep]:
        """Return the steps that add these entries, which all go into one list of one file."""
        raise NotImplementedError

    def remove(self, dependency: Dependency) -> list[PlanStep]:
        raise NotImplementedError

    def sync(self, also: Sequence[Dependency]) -> PlanStep:
        """Install from the lock file, with the extras and groups of these entries and of `new_torch`."""
        raise NotImplementedError

    def torches_synced(self) -> list[Dependency]:
        """Return the entries for torch that its commands install."""
        return [entry for entry in self.manifest.torches() if not entry.extra]

    def takes(self, operation: Operation) -> bool:
        """Return whether the manager must run this operation. One that changes no version lasts, whoever runs it."""
        if isinstance(operation, Install):
            return not is_reinstall(self.snapshot, operation)
        if isinstance(operation, Uninstall):
            return operation.times == 1 and self.manifest.declared(operation.name) is not None
        return False

    def only_syncs(self, install: Install) -> bool:
        """Return whether the project already asks for the same, so that a sync is enough."""
        return all(self.manifest.is_met_by_sync(wanted, install.index) for wanted in install.requirements)

    def would_replace(self, operations: Sequence[Operation]) -> list[Package]:
        """Return the packages that its commands would replace, although the operations mean to leave them alone."""
        replacing = [operation for operation in operations if self.takes(operation) or isinstance(operation, Compile)]
        named = {name for operation in replacing for name in names_of(operation)}
        at_risk = lost_by_sync(self.snapshot, self.manifest, self.torches_synced(), named)
        return [package for package in at_risk if not named & {package.key, package.replaced_conda_name}]

    def cautions(self) -> list[str]:
        """Return a warning if the project was not read, so that what the manager would replace is unknown."""
        if self.snapshot.tools.project_manager:
            return []
        return [f"If you installed torch with pip, use pip here too: {self.name} would put the lock file's torch back."]

    def steps(self, operation: Operation) -> list[PlanStep]:
        if isinstance(operation, (Uninstall, CondaRemove)):
            dependency = self.manifest.declared(operation.name)
            return self.remove(dependency) if dependency else []
        if isinstance(operation, CondaInstall):
            return self._add_all([replace(wanted, conda=True) for wanted in operation.requirements], operation)
        assert isinstance(operation, Install)
        if operation.has_torch and (offer := self.manifest.torch_for(operation.index)):
            self.notes.append(f"The project has such a torch as `{offer.extra or offer.group}`. Name it in each sync.")
            self.new_torch = [offer]
            return [self.sync([])]
        if self.only_syncs(operation):
            entries = (self.manifest.declared(wanted.name) for wanted in operation.requirements)
            return [self.sync(list(filter(None, entries)))]
        return self._add_all(operation.requirements, operation)

    def after_compiling(self, build: Compile) -> None:
        """Tell the manager to build a package in the way that the plain installer has just compiled it."""
        self._tell_to_build(build.requirement.name)
        if not build.origin and not is_installed_version(self.snapshot, build.requirement):
            self.notes.append(f"Then require it in the project, with `{self.name} add {build.requirement}`.")

    def is_at_least(self, *version: int) -> bool:
        return numbers(self.snapshot.project.manager_version) >= version

    def table(self, name: str) -> str:
        return f"[{name}]"

    def command(self, *words: str, env: dict[str, str] | None = None) -> PlanStep:
        if lacks_program(self.snapshot, self.name):
            return Manual(f"With the {self.name} that made this environment:", (self.name, *words))
        return Run((self.snapshot.tools.programs.get(self.name, self.name), *words), env or {})

    def by_hand(self, lines: Iterable[str]) -> Manual:
        """Return a step that asks the user to edit the manifest, where the manager has no command."""
        text = f"Put this into {self.manifest.path or 'the manifest'}, joining any table that it has already:"
        return Manual(text, lines=tuple(lines))

    def _add_all(self, requirements: Iterable[Requirement], install: Install | CondaInstall) -> list[PlanStep]:
        index, page = (install.index, install.page) if isinstance(install, Install) else ("", "")
        entries = [self.manifest.entry_for(requirement) for requirement in requirements]
        if install.upgrade:
            entries = [entry._replace(requirement=at_least(entry.requirement), is_upgrade=True) for entry in entries]
        for entry in entries:
            if entry.breaks_pin:
                pin = entry.place.name + entry.place.specifier
                self.notes.append(f"This replaces your pin {pin} in {entry.place.file}.")
            if not index and not page and is_built_against_torch(entry):
                self._tell_to_build(entry.requirement.name)
        lists = grouped(entries, lambda entry: (entry.place.file, entry.place.group, entry.place.extra))
        return [step for together in lists.values() for step in self.add(together, index, page)]

    def _tell_to_build(self, name: str) -> None:
        if self.build_setting:
            table, key = self.build_setting
            self.additions.append(Addition(self.manifest.path, (f'{key} = ["{name}"]',), self.table(table)))
        else:
            self.notes.append(f"{self.name} cannot build against the installed torch, so {name} needs pip for that.")


def is_built_against_torch(entry: Entry) -> bool:
    known = companion(entry.requirement.name)
    return known is not None and known.sdist and not entry.requirement.conda
