"""Commands for a uv project."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from torchdoctor.model import paths
from torchdoctor.model.grouping import distinct
from torchdoctor.model.markers import marker_values
from torchdoctor.model.names import public
from torchdoctor.model.project import Dependency
from torchdoctor.model.report import Manual, PlanStep, Run
from torchdoctor.planning.additions import only_on_index
from torchdoctor.planning.managers.base import Manager, is_built_against_torch
from torchdoctor.planning.managers.manifest import Entry


class UvProject(Manager):
    name = "uv"
    build_setting = ("tool.uv", "no-build-isolation-package")

    def add(self, entries: Sequence[Entry], index: str, page: str) -> list[PlanStep]:
        steps: list[PlanStep] = []
        where = [*_place_options(entries[0].place), *self._python()]
        options = [
            word for entry in entries if entry.is_upgrade for word in ("--upgrade-package", entry.requirement.name)
        ]
        # uv sends only a direct dependency to an index.
        tritons = only_on_index((entry.requirement for entry in entries), index)
        entries = [*entries, *(Entry(triton, Dependency("", condition=self._marker())) for triton in tritons)]
        if page:
            steps.append(self.by_hand(["[tool.uv]", f'find-links = ["{page}"]']))
        elif index and any(entry.place.index != self.manifest.index_name(index) for entry in entries):
            steps.append(self.by_hand(self._sources(entries, index)))
        elif not index and any(entry.requirement.key == "torch" and entry.place.index for entry in entries):
            steps.append(Manual(f"In {entries[0].place.file}, take torch and its companions out of [tool.uv.sources]."))
        elif not index:
            for entry in filter(is_built_against_torch, entries):
                options += ["--no-build-isolation-package", entry.requirement.name]
        lines = [_as_argument(entry) for entry in entries]
        if self.snapshot.tools.uv_index_from_variable:
            # `uv add` would write that index into pyproject.toml, for every package and everyone who uses the project.
            edit = self.command("add", *where, "--frozen", "--default-index=", "--index=", *lines)
            lock = self.command("lock", "--project", paths.parent(self.manifest.path), *self._python(), *options)
            return [*steps, edit, lock, self._sync([], entries[0].place)]
        if not self._lists([]):
            return [*steps, self.command("add", *where, *options, *lines)]
        # Its own sync knows nothing of the extras in use, and would take torch from PyPI.
        return [*steps, self.command("add", *where, *options, "--no-sync", *lines), self._sync([], entries[0].place)]

    def remove(self, dependency: Dependency) -> list[PlanStep]:
        """Remove the dependency without a sync, which would also remove whatever else the lock file lacks."""
        remove = self.command("remove", *_place_options(dependency), "--no-sync", dependency.name)
        return [remove, self.command("pip", "uninstall", *self._python(), dependency.name)]

    def sync(self, also: Sequence[Dependency]) -> PlanStep:
        return self._sync(also)

    def torches_synced(self) -> list[Dependency]:
        in_use = self.manifest.lists_in_use()
        return [entry for entry in self.manifest.torches() if not entry.is_optional or entry in in_use]

    def _sync(self, also: Sequence[Dependency], *changed: Dependency) -> PlanStep:
        options = ["--project", paths.parent(self.manifest.path), *self._python(), "--inexact"]
        entries = [*self.manifest.lists_in_use(), *self.new_torch, *also, *changed]
        if any(entry.file in self.snapshot.project.members for entry in entries):
            options.append("--all-packages")
        return self.command("sync", *options, *self._lists(also))

    def _python(self) -> list[str]:
        """Return --python. Without it, uv deletes an environment whose Python is not the one in .python-version."""
        return ["--python", self.snapshot.interpreter.executable]

    def _lists(self, also: Sequence[Dependency]) -> list[str]:
        """Return the options that name the extras and groups. Two that each have a torch conflict."""
        in_use, also = self.manifest.lists_in_use(), [*self.new_torch, *also]
        if any(entry.name == "torch" for entry in also):
            in_use = [entry for entry in in_use if not self.manifest.lists_torch(entry)]
        wanted = [*in_use, *also]
        groups = distinct(entry.group for entry in wanted if entry.group)
        options = [word for extra in distinct(entry.extra for entry in wanted) if extra for word in ("--extra", extra)]
        options += [word for group in groups if group != "dev" for word in ("--group", group)]
        if any(entry.is_optional and self.manifest.lists_torch(entry) for entry in wanted):
            rivals = distinct(entry.group for entry in self.manifest.torches() if entry.group and entry.index)
            options += [word for group in rivals if group not in groups for word in ("--no-group", group)]
        if self.manifest.lacks_group("dev") and "dev" not in groups:
            options.append("--no-dev")
        return options

    def _sources(self, entries: Sequence[Entry], index: str) -> Iterator[str]:
        """Yield the lines of pyproject.toml that take these entries from an index.

        `uv add --index` would put PyTorch's index before PyPI for every package, and for every system.
        """
        name = self.manifest.index_name(index)
        yield "[tool.uv.sources]"
        for entry in entries:
            yield f'{entry.requirement.name} = {{ index = "{name}", marker = "{self._marker()}" }}'
        if name in self.snapshot.project.indexes:
            return
        yield from ("[[tool.uv.index]]", f'name = "{name}"', f'url = "{index}"', "explicit = true")

    def _marker(self) -> str:
        return (
            f"sys_platform == '{marker_values(self.snapshot.interpreter, self.snapshot.host.system)['sys_platform']}'"
        )

    def command(self, *words: str, env: dict[str, str] | None = None) -> PlanStep:
        """Return a uv command. UV_FROZEN and UV_LOCKED are turned off where it must change the lock file."""
        names = [name for name in ("UV_FROZEN", "UV_LOCKED") if name in self.snapshot.variables]
        changes_lock = words[0] in ("add", "remove", "lock")
        return super().command(*words, env=dict.fromkeys(names, "0") if changes_lock else env)


def without_sync(step: PlanStep, uv: str) -> Run | None:
    """Return a command that writes the same lock file as this step, and installs nothing. None if it writes none."""
    if not isinstance(step, Run) or step.argv[0] != uv or "--frozen" in step.argv:
        return None
    if step.argv[1] == "sync":
        return Run((uv, "lock", *step.argv[2:6]), step.env)  # with --project and --python
    if step.argv[1] == "add" and "--no-sync" not in step.argv:
        return Run((*step.argv, "--no-sync"), step.env)
    return step if step.argv[1] in ("add", "remove", "lock") else None


def _place_options(place: Dependency) -> list[str]:
    options = ["--project", paths.parent(place.file)]
    if place.group:
        return [*options, "--group", place.group]
    return [*options, "--optional", place.extra] if place.extra else options


def _as_argument(entry: Entry) -> str:
    """Return the requirement without its local tag, which other systems' builds lack. Its source picks the variant."""
    return "; ".join(filter(None, [public(str(entry.requirement)), entry.place.condition]))
