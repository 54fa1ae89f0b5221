"""An import does not find its module in this Python."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions, constraints, popular
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, Change, ChooseTorch, Fix, Satisfy, UseEnvironment
from torchdoctor.model.failure import MissingModule
from torchdoctor.model.grouping import grouped
from torchdoctor.model.machine import OtherEnvironment
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.causes.packages.not_installed import NOT_INSTALLED
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import UnmetRequirement, is_absent, is_built_on_first_use, unmet_requirements

_WITHOUT_TORCH = "If your program does not use torch, give its command to `torchdoctor fix -- COMMAND` instead."
_RELATIONS = {
    "kernel": "this notebook's kernel",
    "project": "the project's environment",
    "active": "the active environment",
    "terminal": "the terminal's Python",
}


@NOT_INSTALLED.rule
def module_is_absent(snapshot: Snapshot) -> Iterator[Diagnosis]:
    missing = [failure for failure in snapshot.failures_of(MissingModule) if not _has_provider(snapshot, failure)]
    missing = [failure for failure in missing if not is_built_on_first_use(failure)]
    by_module = grouped(missing, lambda failure: failure.top_module)
    if is_absent(snapshot, "torch") and _asks_only_about_torch(snapshot):
        by_module.setdefault("torch", [])
    for module, failures in by_module.items():
        yield _absent(snapshot, module, failures)


def _has_provider(snapshot: Snapshot, failure: MissingModule) -> bool:
    """Return whether the distribution is there, or once had the module, so that its version is the question."""
    top = failure.top_module
    name = companions.distribution_for(top)
    if constraints.last_with(top):
        return True
    if snapshot.collected.files:
        return snapshot.package(top) is not None or snapshot.package(name) is not None
    return failure.module != top or name == failure.package


def _asks_only_about_torch(snapshot: Snapshot) -> bool:
    has_users_error = any(failure.source == "exception" for failure in snapshot.failures)
    return not (snapshot.modules or snapshot.shadows or snapshot.own_error or snapshot.unknown_error or has_users_error)


def _absent(snapshot: Snapshot, module: str, failures: list[MissingModule]) -> Diagnosis:
    name = module if module.startswith("_") else companions.distribution_for(module)
    interpreter = snapshot.interpreter
    declared = _declared(snapshot, name)
    requirer = next((failure.package for failure in failures if failure.package), "")
    where = "this notebook's kernel" if interpreter.notebook else "this Python"
    summary = f"{name} is not installed for {where}"
    if any(failure.is_from_unpickling for failure in failures):
        summary += ", and the checkpoint that is being loaded needs it"
    elif requirer and module != "torch":
        summary += f", and {requirer} needs it"
    evidence = []
    if is_absent(snapshot, module):
        evidence.append(f"{interpreter.executable} has no {module} on its sys.path")
    if declared:
        evidence.append(str(declared))
    if any(failure.in_empty_folder for failure in failures):
        evidence.append(f"Python finds only a folder named {module} with no __init__.py, as an uninstall can leave")
    install = _install(module, name, declared)
    if not snapshot.collected.files and (advice := _for_part_of_project(module, failures[0])):
        summary, install = f"Python does not find {module}, which seems to be a part of the project", advice
    others = [other for other in _other_environments(snapshot) if module in other.modules]
    evidence += [_has_module(other, module) for other in others[:2]]
    may_be_unused = module == "torch" and not (declared or others) and _asks_only_about_torch(snapshot)
    return Diagnosis(
        summary,
        explains=failures,
        about=requirer,
        culprits=[blame.package(name)],
        evidence=[*evidence, quote(*failures)],
        fixes=_fixes(snapshot, module, [install], is_declared=declared is not None),
        notes=[_WITHOUT_TORCH] if may_be_unused and snapshot.collected.files else [],
    )


def _for_part_of_project(module: str, failure: MissingModule) -> Advice | None:
    """Return advice for a module that is a folder on the stack, which no index has."""
    if failure.package or popular.is_library(module) or companions.unrelated_package(module):
        return None
    for path in failure.frames:
        if module in paths.parts(path)[:-1] and not (paths.looks_standard(path) or paths.split_site(path)[0]):
            return Advice(
                f"Put the folder that holds {module} on PYTHONPATH, or start the program there with -m. If the project "
                "has a setup.py or pyproject.toml, install it as its instructions say."
            )
    return None


def _other_environments(snapshot: Snapshot) -> list[OtherEnvironment]:
    """Return the other environments, best first."""
    others = snapshot.other_environments
    return sorted(others, key=lambda other: ("torch" not in other.modules, not other.is_likely_meant))


def _has_module(other: OtherEnvironment, module: str) -> str:
    fact = f"{other.python} does have {module}"
    return f"{fact}, and is {_RELATIONS[other.relation]}" if other.relation in _RELATIONS else fact


def _fixes(snapshot: Snapshot, module: str, install: Fix, *, is_declared: bool) -> list[Fix]:
    """Return the fixes for a missing module.

    All the absent modules get the same environment, so that their fixes agree.
    """
    others = _other_environments(snapshot)
    if not others:
        return [install]
    best = others[0]
    # What an installed package requires is a hole in this environment, and no sign of the wrong one.
    is_wrong_environment = best.is_likely_meant and not (is_declared and snapshot.torch)
    if module in best.modules:
        switch = [UseEnvironment(best)]
        return [switch, install] if is_wrong_environment else [install, switch]
    if is_wrong_environment:
        then = Advice(f"It lacks {module} too. To check it, add --python {best.python}.")
        return [[UseEnvironment(best), then], install]
    return [install]


def _declared(snapshot: Snapshot, name: str) -> UnmetRequirement | None:
    absent = (unmet for unmet in unmet_requirements(snapshot) if not unmet.installed)
    return next((unmet for unmet in absent if canonical(unmet.requirement.name) == canonical(name)), None)


def _install(module: str, name: str, declared: UnmetRequirement | None) -> Change:
    if module == "torch":
        return ChooseTorch()
    if declared:
        return Satisfy(declared.requirement)
    if companions.is_known_distribution(name) and not (
        companions.unrelated_package(name) or _has_no_plain_install(name)
    ):
        return Satisfy(Requirement(name))
    if popular.is_library(module) and not companions.source_of(name):
        return Advice(f"Install the library {module} for this Python, as its makers or your project say.")
    return Advice(
        companions.source_of(name)
        or f"Install the distribution that provides the module {module}, as your project's instructions name it: "
        "one of the same name on PyPI may be a stranger's. If the module is your own, put its folder on PYTHONPATH."
    )


def _has_no_plain_install(name: str) -> bool:
    """Return whether its name alone gives no working copy, and a plan cannot compile one either."""
    known = companions.companion(name)
    return bool(companions.source_of(name)) and not (known and known.sdist)
