"""Questions about a Snapshot that several rules ask."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from torchdoctor.knowledge import companions, popular, standard_modules
from torchdoctor.knowledge.messages import has_flag
from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model import paths
from torchdoctor.model.failure import Crash, Failure, Hang, MissingModule, MissingName, NotFound, Reported, UnknownError
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Package, Requirement
from torchdoctor.model.snapshot import Snapshot


class UnmetRequirement(NamedTuple):
    requirer: Package
    requirement: Requirement
    installed: Package | None

    def __str__(self) -> str:
        state = f"{self.installed.version} is installed" if self.installed else "it is not installed"
        return f"{self.requirer} requires {self.requirement}, and {state}"


def unmet_requirements(snapshot: Snapshot) -> list[UnmetRequirement]:
    unmet = []
    for package in judged(snapshot):
        for requirement in package.requires:
            installed = snapshot.package(requirement.name)
            if installed is None or not _meets(installed, requirement):
                unmet.append(UnmetRequirement(package, requirement, installed))
    return unmet


def _meets(package: Package, requirement: Requirement) -> bool:
    return satisfies(package.version, requirement.specifier) or satisfies(package.full_version, requirement.specifier)


def judged(snapshot: Snapshot) -> list[Package]:
    """Return the packages that the user asked about, and those that they need."""
    return [package for package in snapshot.packages if not package.bystander]


def own_script_named(failure: Failure, module: str) -> str:
    """Return the file on its stack, outside site-packages, that `import module` could find."""
    own_files = (path for path in failure.frames if not paths.split_site(path)[0])
    return next((path for path in own_files if paths.basename(path) == f"{module}.py"), "")


def is_vague(failure: Failure) -> bool:
    """Return whether it is a symptom that almost any fault of its package could give."""
    if isinstance(failure, MissingName):
        return not failure.by_import  # a half-imported module lacks attributes too
    if isinstance(failure, Reported):
        return has_flag(failure.message_id, "vague")
    return isinstance(failure, (UnknownError, Crash, Hang))


def misses_own_name(failure: MissingName) -> bool:
    """Return whether one file of a package imports from another a name that is not there, as no release does."""
    is_own = companions.distribution_for(failure.top_module) == failure.package
    is_from_inner_module = failure.by_import and failure.module != failure.top_module
    return is_own and is_from_inner_module and not failure.is_circular


def callers(failure: Failure, besides: str) -> list[str]:
    """Return the packages on its stack, innermost first."""
    return [name for name in reversed(failure.stack) if name not in ("", besides)]


def own_failures(snapshot: Snapshot, package: Package) -> list[Failure]:
    return [failure for failure in snapshot.failures if canonical(failure.package) == package.key]


def failures_involving(snapshot: Snapshot, package: Package) -> list[Failure]:
    """Return its own failures, and those of others that needed something from it."""
    return [
        failure
        for failure in snapshot.failures
        if package.key in (canonical(failure.package), canonical(failure.provider_package))
        or (isinstance(failure, MissingModule) and failure.top_module in package.modules)
    ]


def involves(failure: Failure, names: Iterable[str]) -> bool:
    """Return whether any of these distributions was on its stack, or lacked something."""
    parties = [failure.package, failure.provider_package, *failure.stack]
    if isinstance(failure, NotFound):
        parties.append(companions.distribution_for(failure.top_module))
    return not set(map(canonical, names)).isdisjoint(map(canonical, parties))


def is_in_doubt(snapshot: Snapshot, package: Package) -> bool:
    """Return whether a package was asked about and has not been seen to work, so that what its files say counts."""
    if own_failures(snapshot, package):
        return True
    passed = [attempt.step for attempt in snapshot.attempts if attempt.outcome == "passed"]
    imported = {step.name.partition(".")[0] for step in passed if step.kind == "import"}
    return not package.bystander and imported.isdisjoint(package.modules)


def may_be_set(snapshot: Snapshot, variable: str) -> bool:
    """Return whether the variable is set, or the variables are not known."""
    return variable in snapshot.variables or not snapshot.collected.files


def is_installed(snapshot: Snapshot, name: str, specifier: str) -> bool:
    """Return whether such a version is known to be installed."""
    package = snapshot.package(name)
    return package is not None and bool(package.version) and satisfies(package.version, specifier)


def raised_in(failure: Failure) -> str:
    """Return the innermost file outside the standard library, with forward slashes."""
    files = [path for path in failure.frames if not paths.looks_standard(path)]
    return "/".join(paths.parts(files[-1])) if files else ""


def is_built_on_first_use(failure: MissingModule) -> bool:
    """Return whether torch's builder of extensions misses its own product, and not a package that it imports."""
    if not raised_in(failure).endswith("/torch/utils/cpp_extension.py"):
        return False
    return not (popular.is_library(failure.top_module) or standard_modules.is_standard(failure.top_module))


# By message id, the package that a message is about, where that may not be the one that it names or that raised it.
BLAMED_PACKAGE: dict[str, Callable[[Snapshot, Reported], str]] = {}


def reported(snapshot: Snapshot, *message_ids: str) -> list[Reported]:
    return [failure for failure in snapshot.failures_of(Reported) if failure.message_id in message_ids]


def errors(snapshot: Snapshot) -> list[Failure]:
    """Return the failures, and the unknown error that was raised outside any import."""
    return [*snapshot.failures, *filter(None, [snapshot.unknown_error])]


def with_message(snapshot: Snapshot, *message_ids: str) -> list[Failure]:
    """Like `reported`, but it also finds the unknown errors that a weak row has labelled."""
    return [error for error in errors(snapshot) if error.message_id in message_ids]


def found_on_disk(snapshot: Snapshot, name: str) -> Package | None:
    """Return the installed package. One that only a pasted text mentions does not count."""
    return snapshot.package(name) if snapshot.collected.files else None


def is_absent(snapshot: Snapshot, name: str) -> bool:
    """Return whether the package is known not to be installed. One that a pasted text does not mention may be."""
    return snapshot.collected.files and snapshot.package(name) is None


def is_distribution_name(snapshot: Snapshot, name: str) -> bool:
    """Return whether a command may name it. An import name that only a text gives may not be the distribution's."""
    return snapshot.collected.files or companions.is_known_distribution(name)
