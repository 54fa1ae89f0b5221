"""Decide what the import probe should try."""

from __future__ import annotations

import os
from collections.abc import Iterable

from torchdoctor.collect.importing.import_probe import first_modules
from torchdoctor.collect.importing.imports import ProbePlan
from torchdoctor.collect.packages import importable
from torchdoctor.collect.packages.distribution import Distribution
from torchdoctor.collect.packages.scope import Scope
from torchdoctor.collect.runtime_checks.checks import CHECKS
from torchdoctor.model.grouping import distinct
from torchdoctor.model.machine import Hardware
from torchdoctor.model.names import is_module, numbers
from torchdoctor.model.request import Incident, Request
from torchdoctor.model.steps import Step, importing


def plan_probe(request: Request, scope: Scope, hardware: Hardware) -> ProbePlan:
    incident, modules = request.incident, list(request.modules)
    if not modules and incident and incident.traceback:
        modules = _replay(incident, scope)
    path = incident.path if incident else ()
    names_torch = any(module.partition(".")[0] == "torch" for module in modules)
    uses_torch = not modules or names_torch or bool(scope.extensions or request.tries)
    checks = tuple(check.step for check in CHECKS if uses_torch and scope.torch and check.applies(scope, hardware))
    first = _imports(first_modules(modules))
    if modules:
        # The user's imports may have started threads or a GPU, which a fork would not survive.
        return ProbePlan(first, checks, request.timeout, path, fork=False, names=request.names)
    sweep = [*(subject.library for subject in scope.subjects), _most_demanding_conda_library(scope)]
    return ProbePlan(first, _imports(sweep) + checks, request.timeout, path)


def _imports(modules: Iterable[str]) -> tuple[Step, ...]:
    return tuple(importing(module) for module in distinct(modules) if module)


def _replay(incident: Incident, scope: Scope) -> list[str]:
    """Return the modules to import: installed packages that had loaded native code, then the one that failed.

    The user's own code is never among them.
    """
    with_native_code = set(map(scope.site.owner, incident.loaded))
    earlier = []
    for module in incident.imported:
        provider = scope.site.providing(module)
        if provider and provider.name in with_native_code and provider.library == module:
            earlier.append(module)
    libraries = (module for module in incident.importing if _is_library(module, scope))
    return [*earlier, next(libraries, "torch" if scope.torch else "")]


def _is_library(module: str, scope: Scope) -> bool:
    distribution, top = scope.site.providing(module), module.partition(".")[0]
    if not is_module(module) or distribution is None or top not in distribution.modules:
        return False
    return not importable.is_script(distribution, distribution.folder(top))


def _most_demanding_conda_library(scope: Scope) -> str:
    """Return the module of the conda package that needs the newest libstdc++.

    pip's torch can bring the system's libstdc++ into a conda environment, and break what is imported after it.
    """
    if not scope.interpreter.conda or not scope.torch or scope.torch.conda_name:
        return ""
    demands = [(_newest_glibcxx(package, scope), package) for package in scope.site.visible if package.conda_name]
    return max(((newest, package.library) for newest, package in demands if newest), default=((), ""))[1]


def _newest_glibcxx(package: Distribution, scope: Scope) -> tuple[int, ...]:
    modules = [path for path in package.binaries[:3] if package.modules and ".cpython" in os.path.basename(path)]
    binaries = filter(None, map(scope.files.binary, modules))
    versions = [version for binary in binaries for version in binary.versions_needed.get("libstdc++.so.6", ())]
    return max((numbers(version) for version in versions if version.startswith("GLIBCXX")), default=())
