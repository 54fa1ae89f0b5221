"""Turn changes into remedies, and the best remedy of each error into one plan."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from torchdoctor.knowledge import companions
from torchdoctor.model import changes as wanted
from torchdoctor.model import paths
from torchdoctor.model.changes import Change
from torchdoctor.model.names import is_name
from torchdoctor.model.packages import Need
from torchdoctor.model.report import Manual, SetEnv, Step
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning import matching, packages, source, system
from torchdoctor.planning.actions import Action, Move, Recipe, in_order
from torchdoctor.planning.commands import Speller
from torchdoctor.planning.packages import Context
from torchdoctor.planning.protection import protected
from torchdoctor.rules.experiments import changed_variables
from torchdoctor.rules.toolchain import Obstacle

_CLAUSE = re.compile(r"(?:[<>]=?|[=!~]=|===)\w[\w.*+!]{0,80}", re.ASCII)
_START_UP_FILES = {"posix": "~/.bashrc or ~/.zshrc", "fish": "config.fish"}


@dataclass(frozen=True)
class Plan:
    title: str
    actions: list[Action]
    steps: list[Step]
    notes: list[str]
    obstacles: list[Obstacle]


def plan(snapshot: Snapshot, changes: Iterable[Change], *, extra_index: bool = True) -> Plan:
    """torch's own move is settled first, since every other change is made to fit the torch that results."""
    changes = list(dict.fromkeys(changes))
    context = Context(snapshot, extra_index)
    context.new_torch = matching.torch_for(context, changes)
    recipes = [_recipe(context, change) for change in changes]
    if context.new_torch:
        recipes.insert(0, matching.install_torch(context, "", refit=wanted.Reinstall("torch", refit=True) in changes))
        handled = {getattr(change, "package", "") for change in changes}
        recipes += [matching.match(context, each) for each in matching.left_behind(context) if each.name not in handled]
    variables = changed_variables(changes, snapshot.variables, snapshot.host.system)
    actions: list[Action] = [SetEnv(name, value) for name, value in variables.items()]
    actions += [protected(snapshot, action) for recipe in recipes for action in recipe.actions]
    actions = in_order(actions)
    speller = Speller(snapshot)
    notes = [
        *(note for recipe in recipes for note in recipe.notes),
        *speller.notes(actions),
        *_lasting(snapshot, variables),
    ]
    title = ", and ".join(dict.fromkeys(recipe.title for recipe in recipes if recipe.title))
    return Plan(
        title, actions, speller.steps(actions), list(dict.fromkeys(notes)), list(dict.fromkeys(context.obstacles))
    )


def _recipe(context: Context, change: Change) -> Recipe:
    if isinstance(change, wanted.ChooseTorch) or change == wanted.Reinstall("torch", refit=True):
        return Recipe() if context.new_torch else matching.install_torch(context, getattr(change, "backend", ""))
    if isinstance(change, wanted.MatchTorch):
        return matching.match(context, context.package(change.package))
    if isinstance(change, (wanted.Upgrade, wanted.Reinstall, wanted.Rebuild, wanted.Remove)):
        return _for_package(context, change)
    if isinstance(change, wanted.Satisfy):
        if _is_well_formed(change.need):
            return packages.satisfy(context, change.need)
        return Recipe("install the missing requirement", [Manual(f"Install {change.need}.")])
    if isinstance(change, wanted.ProvideLibrary):
        return system.provide_library(context, change.name)
    if isinstance(change, wanted.RenameFile):
        return _rename(change.path)
    if isinstance(change, wanted.ImportFirst):
        return Recipe(
            f"import {change.module} first",
            [Manual(f"Put `import {change.module}` at the top of your program, before {change.before}.")],
        )
    if isinstance(change, wanted.Advice):
        return Recipe("", [Manual(change.text, change.command)])
    if isinstance(change, wanted.SetVariable):
        return Recipe(f"{'unset' if change.value is None else 'set'} {change.variable}")
    is_drop = isinstance(change, wanted.DropEntry)
    return Recipe(
        f"take that entry out of {change.variable}"
        if is_drop
        else f"add {paths.basename(change.entry)} to {change.variable}"
    )


def _is_well_formed(need: Need) -> bool:
    name, _, extra = need.name.removesuffix("]").partition("[")
    clauses = filter(None, need.specifier.split(","))
    return is_name(name) and (not extra or is_name(extra)) and all(map(_CLAUSE.fullmatch, clauses))


def _for_package(
    context: Context, change: wanted.Upgrade | wanted.Reinstall | wanted.Rebuild | wanted.Remove
) -> Recipe:
    package = context.package(change.package)
    if not is_name(package.name):  # it may come from a log, and must not reach a command
        return Recipe("reinstall the package", [Manual("Install the package that the file belongs to again.")])
    if isinstance(change, wanted.Upgrade):
        return packages.upgrade(context, package)
    if isinstance(change, wanted.Remove):
        return packages.remove(package)
    if isinstance(change, wanted.Rebuild):
        return source.compile_here(context, package)
    if context.new_torch and (package.build or package.key == "torch"):
        return Recipe() if package.key == "torch" else matching.match(context, package)
    known = companions.companion(package.name)
    if change.refit and known and known.on_torch_index and known.specifier_for(context.torch_version):
        return matching.match(context, package)
    return packages.reinstall(context, package, refit=change.refit)


def _rename(path: str) -> Recipe:
    if not path.endswith(".py"):
        return Recipe(
            "run from another folder",
            [Manual(f"Start Python outside {paths.parent(path)}, or rename {paths.basename(path)}.")],
        )
    name = paths.basename(path)
    return Recipe(
        f"rename {name}",
        [Move(path, f"{path[: -len(name)]}my_{name}")],
        [f"Change any import of your own {name} to match."],
    )


def _lasting(snapshot: Snapshot, variables: dict[str, str | None]) -> Iterator[str]:
    if variables:
        place = _START_UP_FILES.get(snapshot.host.shell, "the system's environment variables")
        place = "the Dockerfile's ENV" if snapshot.host.container else place
        yield (
            "That lasts for this shell. To keep it, change it where it "
            f"is set: {place}, an activation script or the job script."
        )
