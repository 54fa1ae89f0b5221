"""What stays the same throughout one search."""

from __future__ import annotations

import functools
import os
import re
import subprocess
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from pathlib import Path

from torchdoctor.collect.fs import read_text
from torchdoctor.model.changes import Change
from torchdoctor.model.markers import marker_values
from torchdoctor.model.names import canonical, is_program, public
from torchdoctor.model.packages import Requirement
from torchdoctor.model.project import Dependency
from torchdoctor.model.request import Policy
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.goal import Goal, goal_for
from torchdoctor.planning.operations import Operation
from torchdoctor.planning.plan import Plan, plan_for
from torchdoctor.project import folders
from torchdoctor.project.instructions import names_mentioned_in, packages_in_instructions
from torchdoctor.repair.index import Index, InUse
from torchdoctor.repair.installed import Installed, Packages
from torchdoctor.repair.installers import InstallerOnCopy
from torchdoctor.repair.sandbox.copies import Copy
from torchdoctor.repair.search.hints import Hints
from torchdoctor.repair.search.in_use import in_use, own_indexes
from torchdoctor.repair.search.pins import Options, Pins
from torchdoctor.repair.search.state import Candidate, State

_MOST_PINS_DATED = 30


@dataclass
class SearchContext:
    snapshot: Snapshot  # of the real environment
    copy: Copy
    installer: InstallerOnCopy
    pins: Pins
    options: Options
    policy: Policy
    check_reproduced: Callable[[], None]  # waits for the target's first run on the copy
    lock_refusals: list[str] = field(default_factory=list)  # why plans were refused under uv, as the user is told

    @functools.cached_property
    def hints(self) -> Hints:
        interpreter, settings = self.snapshot.interpreter, self.installer.settings
        own = own_indexes(self.pins, settings) if self.snapshot.tools.project_manager == "uv" else {}
        index = Index(settings, interpreter, self.snapshot.host, in_use=self.in_use, own_indexes=own)
        return Hints(index, interpreter.version)

    def plan(self, state: State, changes: Iterable[Change]) -> Plan:
        snapshot = self.for_planning(state)
        return plan_for(snapshot, goal_for(snapshot, changes, extra_index=self.policy.extra_index))

    def plan_for(self, state: State, title: str, operations: Sequence[Operation]) -> Plan:
        goal = Goal(title, list(operations), notes=[], obstacles=[])
        return plan_for(self.for_planning(state), goal, self.installer.commands)

    def for_planning(self, state: State) -> Snapshot:
        """Return the state's snapshot with the real project, which a copy in another place may not be matched to."""
        snapshot, real = state.snapshot, self.snapshot
        is_matched = bool(real.tools.project_manager) and snapshot.tools.project_file == real.tools.project_file
        return replace(snapshot, tools=real.tools, project=snapshot.project if is_matched else real.project)

    def pins_in_force(self, state: State, candidate: Candidate) -> list[Requirement]:
        """Return the constraints for the candidate's install."""
        pins = self.pins.in_force(state.packages, may_break=candidate.may_break_pins)
        # The candidate that installs what the project lists relaxes those pins itself.
        pins = [pin for pin in pins if not (candidate.is_optional and pin.key in {new.key for new in candidate.bounds})]
        return pins if candidate.may_break_pins else [*pins, *self._lowest_versions(state)]

    def in_use(self, name: str) -> InUse | None:
        """Return what tells which source a package comes from. None if that needs no check."""
        if name in map(canonical, self.options.trusted):
            return None
        wanted = [entry.requirement for entry in self.pins.dependencies if entry.name == name and not entry.conda]
        wanted = wanted or [entry.requirement for entry in self.in_instructions if entry.name == name]
        wanted = wanted or [pin for pin in self.options.with_packages if pin.key == name]
        return in_use(name, self.pins, wanted, extra_index=self.policy.extra_index)

    def _lowest_versions(self, state: State) -> list[Requirement]:
        """Return a lower bound for each exact pin that is not met. It may be replaced, but not by an older release."""
        exact = [pin for pin in self._unmet_pins(state.path[0].packages) if pin.specifier.startswith("==")]
        floors = [Requirement(pin.name, f">={public(pin.specifier[2:].removesuffix('.*'))}") for pin in exact]
        floors = [floor for floor in floors if floor.key not in state.packages or state.packages.meets(floor)]
        self.hints.index.prefetch(floor.key for floor in floors)
        return [floor for floor in floors if self.hints.versions(floor.key, floor.specifier)]

    def _unmet_pins(self, start: Packages) -> list[Requirement]:
        """Return the project's pins that are not met at the start, apart from those that --may-change names."""
        in_guides = [entry.requirement for entry in self.in_instructions if entry.name not in start]
        pins = [pin for pin in (*self.pins.listed, *in_guides) if pin.specifier and not start.meets(pin)]
        return [pin for pin in pins if pin.key not in self.pins.released]

    def project_names(self, package: Installed) -> bool:
        """Return whether the project lists the package anywhere, or has a line of code that may import it."""
        if package.name in self._listed_names:
            return True
        modules = "|".join(map(re.escape, package.modules))
        statement = re.compile(
            rf"""(?:from +|import +(?:[\w., ]{{0,200}}, ?)?|import_module\(\\?["'])(?:{modules})\b"""
        )
        programs = filter(is_program, self.copy.tree.original.in_project)
        return bool(modules) and any(statement.search(read_text(program, limit=-1)) for program in programs)

    @functools.cached_property
    def project_folders(self) -> list[Path]:
        """The folders of the user's scripts, and the folders of the project above them."""
        scripts = folders.real_scripts(self.snapshot.cwd, self.options.programs)
        nearby = folders.project_folders(script.parent for script in scripts)
        return [folder for folder in nearby if str(folder) in self.copy.tree.original.in_project]

    @functools.cached_property
    def in_instructions(self) -> list[Dependency]:
        """What the project's README and conda files name. It is installed only for a module that is missing."""
        markers = marker_values(self.snapshot.interpreter, self.snapshot.host.system)
        return packages_in_instructions(self.project_folders, markers)

    @functools.cached_property
    def _listed_names(self) -> set[str]:
        snapshot = self.snapshot
        scripts = folders.real_scripts(snapshot.cwd, self.options.programs)
        nearby = folders.nearby_folders(snapshot.cwd, snapshot.interpreter.prefix, scripts)
        mentioned = names_mentioned_in(nearby, marker_values(snapshot.interpreter, snapshot.host.system))
        return mentioned | {entry.name for entry in self.pins.dependencies}

    @functools.cached_property
    def project_date(self) -> datetime | None:
        """When the project's versions were chosen. The last commit is the weakest hint, since any edit moves it."""
        exact = [pin for pin in self.pins.listed if pin.specifier.startswith("==")][:_MOST_PINS_DATED]
        exact = [pin for pin in exact if not pin.key.startswith("torch")]  # those are often chosen for the GPU
        self.hints.index.prefetch(pin.key for pin in exact)
        dates = [self.hints.index.date_of(pin.key, pin.specifier[2:].removesuffix(".*")) for pin in exact]
        newest = max(filter(None, dates), default=None)
        folder, name = os.path.split(self.pins.as_read.requirements_file)
        return newest or _last_commit(folder, name) or _last_commit(self.snapshot.cwd, ".")


def _last_commit(folder: str, path: str) -> datetime | None:
    argv = ["git", "log", "-1", "--no-show-signature", "--format=%at", "--", path]
    try:
        printed = subprocess.run(argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=10).stdout
        return datetime.fromtimestamp(int(printed), timezone.utc)
    except (OSError, subprocess.TimeoutExpired, ValueError):
        return None
