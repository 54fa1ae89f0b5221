"""Turn changes into the operations that carry them out, including those for the installed torch extensions."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from torchdoctor.knowledge import companions
from torchdoctor.knowledge.releases import TorchWheel
from torchdoctor.model import changes as wanted
from torchdoctor.model import paths
from torchdoctor.model.changes import Change, Obstacle, PackageChange, SystemChange, changed_variables
from torchdoctor.model.grouping import distinct
from torchdoctor.model.names import canonical, is_name
from torchdoctor.model.packages import Package, Requirement
from torchdoctor.model.report import SetEnv
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning import (
    build_isolation,
    compiling,
    extensions,
    other_environment,
    recipes,
    system,
    torch_fallback,
    torch_install,
)
from torchdoctor.planning.conflicts import PACKAGE_CHANGES, without_contradicted, without_overruled
from torchdoctor.planning.context import Context
from torchdoctor.planning.managers import manager_for
from torchdoctor.planning.operations import Install, Move, Operation, Recipe, by_hand, in_order
from torchdoctor.planning.protection import keeping_a_torch, notes_on_custom_builds, protected

_SYSTEM_CHANGES = (wanted.ProvideLibrary, wanted.ProvideLibraryByConda, wanted.UseHeadless, wanted.ProvideTool)
_CLAUSE = re.compile(r"(?:[<>]=?|[=!~]=|===)\w[\w.*+!]{0,80}", re.ASCII)


@dataclass(frozen=True)
class Goal:
    title: str
    operations: list[Operation]
    notes: list[str]
    obstacles: list[Obstacle]


def goal_for(snapshot: Snapshot, changes: Iterable[Change], *, extra_index: bool) -> Goal:
    """Return the operations for these changes.

    torch's own move is settled first, since every other change is made to fit the torch that results.
    """
    context = Context(snapshot, extra_index)
    asked = distinct(changes)
    changes = without_overruled(context, asked)
    context.new_torch = torch_install.new_torch(context, changes)
    all_recipes = [_recipe(context, change) for change in changes]
    for change in asked:
        # Another release takes this one's place, and the installer would remove only one of several copies.
        if isinstance(change, wanted.Reinstall) and change not in changes:
            all_recipes.append(Recipe("", recipes.removal_of_duplicates(context, context.package(change.package))))
    if context.new_torch:
        all_recipes = _with_new_torch(context, context.new_torch, changes, all_recipes)
    all_recipes = without_contradicted(all_recipes)
    variables = changed_variables(changes, snapshot.variables, snapshot.host.system)
    operations: list[Operation] = [SetEnv(name, value) for name, value in variables.items()]
    operations += [protected(snapshot, operation) for recipe in all_recipes for operation in recipe.operations]
    notes = [note for recipe in all_recipes for note in recipe.notes]
    notes += notes_on_custom_builds(snapshot, operations)
    if snapshot.interpreter.notebook and any(isinstance(change, PACKAGE_CHANGES) for change in changes):
        notes.append("Restart the notebook's kernel afterwards.")
    return Goal(
        title=", and ".join(distinct(recipe.title for recipe in all_recipes if recipe.title)),
        operations=keeping_a_torch(snapshot, in_order(operations)),
        notes=distinct(notes),
        obstacles=distinct(context.obstacles),
    )


def _with_new_torch(context: Context, wheel: TorchWheel, changes: list[Change], others: list[Recipe]) -> list[Recipe]:
    """Return the recipe for the new torch, the other recipes, and those for the extensions that it would break."""
    handled = {canonical(change.package) for change in changes if isinstance(change, PACKAGE_CHANGES)}
    left = [package for package in torch_install.broken_extensions(context) if package.key not in handled]
    others = [*others, *(extensions.match(context, package) for package in left)]
    included = {companion.key for companion in torch_install.possible_companions(context, wheel.version)}
    others = [recipe for recipe in others if included.isdisjoint(needed.key for needed in recipe.requirements)]
    if torch_install.is_backend_unknown(context, changes):  # the other installs were chosen for the new torch, and wait
        later = [requirement for recipe in others for requirement in recipe.requirements]
        question = torch_install.ask_for_backend(context, changes, later)
        return [question, *(recipe for recipe in others if not recipe.requirements)]
    return [torch_install.install_wheel(context, wheel, refit=torch_install.REFIT_TORCH in changes), *others]


def _recipe(context: Context, change: Change) -> Recipe:
    if isinstance(change, wanted.ChooseTorch) or change == torch_install.REFIT_TORCH:
        backend = change.backend if isinstance(change, wanted.ChooseTorch) else ""
        return Recipe() if context.new_torch else torch_fallback.without_a_wheel(context, backend)
    if isinstance(change, PACKAGE_CHANGES):
        return _for_package(context, change)
    if isinstance(change, wanted.Satisfy):
        return _satisfy(context, change.requirement)
    if isinstance(change, wanted.SkipIsolation):
        return build_isolation.skip_isolation(context, change)
    if isinstance(change, _SYSTEM_CHANGES):
        return _for_system(context, change)
    if isinstance(change, wanted.UseEnvironment):
        return other_environment.use_environment(context.snapshot, change.environment)
    if isinstance(change, wanted.RenameFile):
        return _rename(change.path)
    if isinstance(change, wanted.ImportFirst):
        text = f"Put `import {change.module}` at the top of your program, before {change.before}."
        return by_hand(f"import {change.module} first", text)
    if isinstance(change, wanted.Advice):
        return by_hand("", change.text, _advised_command(context, change.command))
    if isinstance(change, wanted.SetVariable):
        return Recipe(f"unset {change.variable}" if change.value is None else f"set {change.variable}")
    if isinstance(change, wanted.DropEntry):
        return Recipe(f"take that entry out of {change.variable}")
    return Recipe(f"add {paths.basename(change.entry)} to {change.variable}")


def _advised_command(context: Context, command: tuple[str, ...]) -> tuple[str, ...]:
    """Return the command with this environment's Python, or none if it names an index that the plan may not."""
    if "--index-url" in command and not context.extra_index:
        return ()
    return (context.python, *command[1:]) if command[:3] == ("python", "-m", "pip") else command


def _for_system(context: Context, change: SystemChange) -> Recipe:
    if isinstance(change, wanted.ProvideLibrary):
        return system.provide_library(context, change.name)
    if isinstance(change, wanted.ProvideLibraryByConda):
        return system.provide_by_conda(context, change)
    if isinstance(change, wanted.UseHeadless):
        return system.use_headless(context)
    return system.supply_tool(context, change.name)


def _for_package(context: Context, change: PackageChange) -> Recipe:
    package = context.package(change.package)
    if isinstance(change, wanted.MatchTorch):
        return extensions.match(context, package)
    if not is_name(package.name):  # it may come from a log, and must not reach a command
        return by_hand("reinstall the package", "Install the package that the file belongs to again.")
    if isinstance(change, wanted.Upgrade):
        if context.new_torch and package.role == "torch":
            return Recipe()
        return recipes.upgrade(context, package)
    if isinstance(change, wanted.Remove):
        return Recipe(f"remove {package.name}", [recipes.removal(package)])
    if isinstance(change, wanted.Rebuild):
        return compiling.compile_here(context, package)
    return _reinstall(context, package, refit=change.refit)


def _reinstall(context: Context, package: Package, *, refit: bool) -> Recipe:
    if context.new_torch and package.role == "torch":
        return Recipe()
    known = companions.companion(package.name)
    has_tabled_build = known is not None and known.on_torch_index and bool(known.specifier_for(context.torch_version))
    if (context.new_torch and package.role == "extension") or (refit and has_tabled_build):
        return extensions.match(context, package)
    return recipes.reinstall(context, package, refit=refit)


def _satisfy(context: Context, requirement: Requirement) -> Recipe:
    if not _is_well_formed(requirement):
        return by_hand("install the missing requirement", f"Install {requirement}.")
    if not torch_install.goes_with(requirement, context.torch_version):
        return by_hand(f"use {requirement}", f"{requirement} goes with no torch that suits this Python and machine.")
    package = context.package(requirement.name)
    if context.new_torch and (package.role == "torch" or package in torch_install.broken_extensions(context)):
        return Recipe()  # torch was chosen to meet it, and its extensions follow
    recipe = extensions.install_fitting(context, requirement)
    if recipe is None and not package.version:
        recipe = _first_install(context, requirement)
    return recipe or recipes.satisfy(context, requirement)


def _first_install(context: Context, requirement: Requirement) -> Recipe | None:
    """Return a recipe for a package that a plain install would build in isolation, or would not find."""
    if requirement.key == "triton":
        return recipes.install_triton(context) if context.snapshot.host.system == "windows" else None
    known = companions.companion(requirement.name)
    if known is None or not context.torch_version or requirement.conda:
        return None
    if known.pages and not requirement.specifier:
        return extensions.match(context, context.package(known.name))
    if not known.sdist:
        return None
    if manager_for(context.snapshot, [Install((requirement,))]):  # it is given its own setting for such a build
        return None
    return recipes.install_source_only(context, f"install {requirement}", requirement)


def _is_well_formed(requirement: Requirement) -> bool:
    clauses = filter(None, requirement.specifier.split(","))
    return all(map(is_name, (requirement.name, *requirement.extras))) and all(map(_CLAUSE.fullmatch, clauses))


def _rename(path: str) -> Recipe:
    name = paths.basename(path)
    if not name.endswith(".py"):
        return by_hand("run from another folder", f"Start Python outside {paths.parent(path)}, or rename {name}.")
    move = Move(path, f"{path.removesuffix(name)}my_{name}")
    return Recipe(f"rename {name}", [move], [f"Change any import of your own {name} to match."])
