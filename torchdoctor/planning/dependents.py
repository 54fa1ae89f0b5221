"""Keep an install from breaking the other packages and the pins, with no index to ask.

An installer ignores the requirements of installed packages that its command does not name. So the command names
those that must move along, and repeats the limits and pins that must still hold.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.knowledge import companions, constraints
from torchdoctor.knowledge.specifiers import can_hold, satisfies
from torchdoctor.model.grouping import distinct, grouped
from torchdoctor.model.names import numbers, public
from torchdoctor.model.packages import Package, Requirement
from torchdoctor.model.project import Dependency
from torchdoctor.model.report import Manual
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.context import knows_packages
from torchdoctor.planning.goal import Goal
from torchdoctor.planning.managers import manager_for
from torchdoctor.planning.operations import Compile, CondaInstall, Install, Operation, Prerequisite, names_of
from torchdoctor.planning.requirements import broken_pins, is_met, pins_of, requirements_of, with_dependencies

_MOST_PINS_SHOWN = 12
_ABOVE_ALL = "99999"


class _Blocked(Exception):
    """No command is safe. The message says why."""


def respecting_dependents(snapshot: Snapshot, goal: Goal) -> Goal:
    if not knows_packages(snapshot) or not any(map(names_of, goal.operations)):
        return goal
    manager = manager_for(snapshot, goal.operations)
    named = (snapshot.package(name) for operation in goal.operations for name in names_of(operation))
    changed = {package.key for package in named if package}
    operations: list[Operation] = []
    notes = list(goal.notes)
    for operation in goal.operations:
        if manager and manager.takes(operation):  # it resolves the whole project
            operations.append(operation)
            continue
        guard = _Guard(snapshot, changed)
        try:
            operations += guard.in_place_of(operation)
            notes += guard.notes
        except _Blocked as reason:
            # The later steps may depend on this one, and the earlier ones may have removed what it replaces.
            others = [other for other in goal.operations if not names_of(other)]
            return replace(goal, operations=[*others, Prerequisite(Manual(str(reason)))], notes=[])
    return replace(goal, operations=operations, notes=distinct(notes))


class _Guard:
    """Collects the extra requirements that one command needs, so that it breaks no other package or pin."""

    def __init__(self, snapshot: Snapshot, changed: set[str]) -> None:
        self._snapshot, self._changed = snapshot, changed
        self._pins = [pin for pin in pins_of(snapshot) if pin.specifier and _is_known_to_pip(snapshot, pin)]
        self._is_upgrade = self._by_conda = False
        self._named: list[Package] = []  # the dependents that may change version too
        self._limits: list[Requirement] = []
        self._first: list[Operation] = []
        self.notes: list[str] = []

    def in_place_of(self, operation: Operation) -> list[Operation]:
        if isinstance(operation, CondaInstall) and not operation.force:
            return self._after_conda(operation)
        if isinstance(operation, Compile) and not operation.origin:
            self._check(Install((operation.requirement,), force=True))
        if not isinstance(operation, Install):
            return [operation]
        self._check(operation)
        if operation.force or operation.page:
            return [operation]
        self._is_upgrade = operation.upgrade
        if operation.reinstall:  # pip takes the newest of each dependency too
            tree = with_dependencies(self._snapshot, names_of(operation))
            self._limits += [need for name in tree for owner, need in self._needs_on(name) if owner.key not in tree]
            self._limits = [limit for limit in self._limits if _has_cap(limit) and limit.key != "torch"]
        # The new torch was chosen to suit its dependents, and PyTorch's index has none of them.
        moving = [wanted for wanted in operation.requirements if wanted.key != "torch" and not operation.index]
        for wanted in moving:
            self._move(wanted)
        if operation.holds and not all(self._snapshot.package(wanted.name) for wanted in moving):
            self._keep_what_torch_needs()
        if moving or operation.reinstall:
            self._keep_pins(operation)
        return [*self._first, self._joined(operation)]

    def _after_conda(self, install: CondaInstall) -> list[Operation]:
        """Return conda's install, and then a pip install of the dependents that conda knows nothing of."""
        self._by_conda, moved = True, []
        for wanted in install.requirements:
            package = self._snapshot.package(wanted.name)
            if package and package.role != "torch" and not install.upgrade:
                moved.append(Requirement(package.key, wanted.specifier))
                self._move_dependents(package, moved[-1])
        names = tuple(Requirement(package.name) for package in self._named)
        following = [self._joined(Install(names, holds=tuple(moved)))] if names else []
        return [*self._first, install, *following]

    def _check(self, install: Install) -> None:
        """Raise where the installer would refuse it, or would take it from another place than the project does."""
        project = self._snapshot.project
        for wanted in install.requirements:
            for limit in project.constraints:
                if limit.name == wanted.key and not can_hold(f"{limit.specifier},{wanted.specifier}"):
                    raise _Blocked(
                        f"This needs {wanted}, but your installer keeps to {limit.requirement} in {limit.file}. "
                        "Change that line, and run torchdoctor again."
                    )
            source = project.sources.get(wanted.key)
            is_chosen = install.index or install.page or companions.moves_with_torch(wanted.name)
            is_alone = install.force and len({project.sources.get(name) for name in names_of(install)}) == 1
            if source is not None and not is_chosen and not (source and is_alone):
                raise self._from_its_source(Requirement(wanted.name) if install.upgrade else wanted)

    def _from_its_source(self, wanted: Requirement, then: str = "") -> _Blocked:
        project = self._snapshot.project
        file = next((entry.file for entry in project.dependencies if entry.name == wanted.key), "your project")
        source = project.sources[wanted.key]
        how = f"from {source}" if source else f"as you install the rest of {file}"
        return _Blocked(f"Install {wanted} {how}{then}. A package of that name on another index may be a stranger's.")

    def _keep_what_torch_needs(self) -> None:
        """Add the limits that torch does not declare, so that a new package cannot bring it NumPy 2."""
        if "torch" not in self._changed and (torch := self._snapshot.torch):
            needs = constraints.of_torch(public(torch.version), self._snapshot.host.system)
            self._limits += [need for need in needs if need.key not in self._changed and self._meets(need)]

    def _move(self, wanted: Requirement) -> None:
        package = self._snapshot.package(wanted.name)
        if package and (self._is_upgrade or not satisfies(package.version, wanted.specifier)):
            self._move_dependents(package, wanted)
            self._guard_dependencies(package, goes_up=_admits_newer(package, wanted.specifier))

    def _move_dependents(self, package: Package, wanted: Requirement) -> None:
        for owner, need in self._needs_on(package.key):
            must_move = not can_hold(f"{need.specifier},{wanted.specifier}")
            is_in_the_way = _has_cap(need) and _admits_newer(package, wanted.specifier)
            why = self._why_it_stays(owner)
            if must_move and why:
                raise _Blocked(
                    f"This needs {wanted}, but {owner} requires {need}, and {why}. "
                    f"Get a {owner.name} that accepts it, and run torchdoctor again."
                )
            if must_move or (is_in_the_way and self._is_upgrade and not why and not self._is_pinned(owner)):
                self._name(owner, f"{owner} requires {need}")
            elif is_in_the_way:
                self._limits.append(need)

    def _name(self, package: Package, reason: str) -> None:
        if package in self._named:
            return
        self._named.append(package)
        self.notes.append(f"{reason}, so it moves too.")
        if pin := next((pin for pin in self._pins if pin.name == package.key and _is_exact(pin.specifier)), None):
            text = f"{reason}, so it must move too. First relax your pin {pin.requirement} in {pin.file}."
            self._first.append(Prerequisite(Manual(text)))
            self._pins.remove(pin)
            self.notes.pop()
        for owner, need in self._needs_on(package.key):
            if _is_exact(need.specifier) and not self._why_it_stays(owner):
                self._name(owner, f"{owner} requires {need}")
            else:
                self._limits.append(need)

    def _guard_dependencies(self, package: Package, *, goes_up: bool) -> None:
        """Add the limits that other packages put on this package's dependencies.

        A newer release may raise any of its dependencies. An older one lowers those that the package caps.
        """
        for dependency in requirements_of(package):
            if dependency.key in ("torch", *self._changed) or not (goes_up or _has_cap(dependency)):
                continue
            for owner, need in self._needs_on(dependency.key):
                if goes_up and not _has_cap(need):
                    continue
                if self._is_upgrade or self._why_it_stays(owner) or self._is_pinned(owner):
                    self._limits.append(need)
                else:
                    self._limits.append(Requirement(owner.name))

    def _keep_pins(self, install: Install) -> None:
        snapshot, asked = self._snapshot, {wanted.key: wanted for wanted in install.requirements}
        starts = [*asked, *(package.key for package in self._named), *(limit.key for limit in self._limits)]
        reached = with_dependencies(snapshot, starts)
        # These go with the release that is replaced, and would keep the installer from any other.
        replaced = filter(None, (snapshot.package(pin.name) for pin in broken_pins(snapshot, [install])))
        tied = {need.key for package in replaced for need in requirements_of(package) if _has_cap(need)}
        pins = [pin for pin in self._pins if pin not in snapshot.project.constraints]  # the installer has those
        own = [pin for pin in pins if pin.name in asked and can_hold(f"{pin.specifier},{asked[pin.name].specifier}")]
        others = [pin for pin in pins if pin.name not in (*asked, *self._changed, "torch") and is_met(snapshot, pin)]
        if freed := [str(pin.requirement) for pin in others if pin.name in tied]:
            self.notes.append(f"Your pins {', '.join(freed)} may have to change with it.")
        others = [pin for pin in others if pin.name not in tied]
        if all(map(snapshot.package, asked)):
            others = [pin for pin in others if pin.name in reached]
        elif len(others) > _MOST_PINS_SHOWN:  # only the index knows what a new package requires
            self.notes.append("A new package may move packages that you pin. `torchdoctor fix --prove` keeps them.")
            others = []
        self._limits += [Requirement(pin.name, pin.specifier) for pin in (*own, *others)]
        for name in sorted(reached & snapshot.project.sources.keys() - {"torch", *self._changed, *asked}):
            if package := snapshot.package(name):
                self._limits.append(_as_installed(package))
            elif not companions.is_known_distribution(name):  # the installer would fetch it as a dependency
                raise self._from_its_source(Requirement(name), " first, since this fix requires it")

    def _joined(self, install: Install) -> Install:
        snapshot, named = self._snapshot, [Requirement(package.name) for package in self._named]
        named = [wanted for wanted in named if wanted.key not in names_of(install)]
        limits = list(self._limits)
        if install.upgrade:  # pip upgrades all that its command names, as far as the limits allow
            install = replace(install, requirements=(*install.requirements, *named))
            installed = [(limit, snapshot.package(limit.name)) for limit in limits]
            limits = [_as_installed(it) if it and it.key not in names_of(install) else limit for limit, it in installed]
            named = []
        names = [*(package.key for package in self._named), *(limit.key for limit in limits)]
        brings_torch = "torch" in with_dependencies(snapshot, names)
        if brings_torch and snapshot.torch and not install.has_torch and "torch" not in self._changed:
            limits.append(Requirement("torch", f"=={public(snapshot.torch.version)}"))
        together = grouped([*install.holds, *named, *limits], lambda wanted: wanted.key)
        return replace(install, holds=tuple(map(_tightest, together.values())))

    def _needs_on(self, name: str) -> Iterator[tuple[Package, Requirement]]:
        """Yield the limits on it that are met, from the packages that the plan leaves alone."""
        for owner in self._snapshot.packages:
            if not (owner.hidden or owner.key in self._changed or (self._by_conda and owner.conda_name)):
                needs = (need for need in requirements_of(owner) if need.key == name and need.specifier)
                yield from ((owner, need) for need in needs if self._meets(need) and owner not in self._named)

    def _meets(self, need: Requirement) -> bool:
        package = self._snapshot.package(need.name)
        return package is not None and satisfies(package.version, need.specifier)

    def _is_pinned(self, package: Package) -> bool:
        return any(pin.name == package.key and _is_exact(pin.specifier) for pin in self._pins)

    def _why_it_stays(self, package: Package) -> str:
        if package.role in ("torch", "extension"):
            return "another release may not fit this machine or this torch"
        if package.is_direct or package.links_to:
            return "it does not come from an index"
        if package.key in self._snapshot.project.sources:
            return "your project may take it from another index"
        return "it is conda's" if package.conda_name else ""


def _is_known_to_pip(snapshot: Snapshot, pin: Dependency) -> bool:
    """Return whether pip can be given this pin. The index may have something else under conda's `python` or `mkl`."""
    package = snapshot.package(pin.name)
    return not (package.conda_name and package.location == snapshot.interpreter.prefix if package else pin.conda)


def _has_cap(need: Requirement) -> bool:
    return not satisfies(_ABOVE_ALL, need.specifier)


def _is_exact(specifier: str) -> bool:
    return specifier.startswith("==") and not specifier.endswith("*")


def _admits_newer(package: Package, specifier: str) -> bool:
    return can_hold(f">{public(package.version)},{specifier}")


def _as_installed(package: Package) -> Requirement:
    return Requirement(package.name, f"=={public(package.version)}")


def _tightest(limits: list[Requirement]) -> Requirement:
    """Join limits on one package, with only the highest floor and the lowest cap."""
    clauses = distinct(clause for limit in limits for clause in limit.specifier.split(",") if clause)
    floors = sorted((clause for clause in clauses if clause[0] == ">"), key=lambda it: (numbers(it), "=" not in it))
    caps = sorted((clause for clause in clauses if clause[0] == "<"), key=lambda it: (numbers(it), "=" in it))
    kept = [*floors[-1:], *caps[:1], *(clause for clause in clauses if clause[0] not in "<>")]
    return replace(limits[0], specifier=",".join([clause for clause in kept if _is_exact(clause)] or kept))
