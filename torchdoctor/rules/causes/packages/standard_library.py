"""Python itself lacks what the code needs: it is too old, too new, or incomplete."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions, popular, standard_modules
from torchdoctor.model.changes import Advice, Fix, Upgrade
from torchdoctor.model.failure import Failure, MissingModule, MissingName, NotFound
from torchdoctor.model.names import numbers, series
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.causes.builds.wheels import PLATFORM_MISMATCH, PYTHON_MISMATCH
from torchdoctor.rules.causes.packages.install_corrupt import INSTALL_CORRUPT
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import is_distribution_name, with_message

TOO_OLD_FOR_CODE = "python.too-old-for-code"
MUTABLE_DEFAULT = "python.mutable-default"


@PYTHON_MISMATCH.rule
def name_is_of_other_python(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(NotFound):
        name = f"{failure.module}.{failure.name}" if isinstance(failure, MissingName) else failure.module
        first, gone = standard_modules.added_in(name), standard_modules.removed_in(name)
        if first and _may_be_before(snapshot, first):
            yield _too_old(snapshot, failure, name, first)
        elif gone and _may_be_from(snapshot, gone):
            yield _too_new(snapshot, failure, f"needs {name}, which Python {gone} removed", gone)


@PYTHON_MISMATCH.rule
def code_is_for_other_python(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for error in with_message(snapshot, TOO_OLD_FOR_CODE):
        if _may_be_before(snapshot, error.values["release"]):
            yield _too_old(snapshot, error, error.values["feature"], error.values["release"])
    for error in with_message(snapshot, MUTABLE_DEFAULT):
        if _may_be_from(snapshot, "3.11") and (error.package or popular.is_library(error.values["top"])):
            yield _too_new(snapshot, error, "has a dataclass that Python refuses from 3.11", "3.11")


def _may_be_before(snapshot: Snapshot, release: str) -> bool:
    version = numbers(snapshot.interpreter.version)
    return not version or version < numbers(release)


def _may_be_from(snapshot: Snapshot, release: str) -> bool:
    version = numbers(snapshot.interpreter.version)
    return not version or version >= numbers(release)


def _too_old(snapshot: Snapshot, failure: Failure, feature: str, first: str) -> Diagnosis:
    fixes: list[Fix] = [[Advice(f"Make the environment again with Python {first} or newer.")]]
    if failure.package:
        fixes.append([Advice(f"To keep this Python, install an older {failure.package}.")])
    return _for_other_python(snapshot, failure, f"uses {feature}, and so needs Python {first} or newer", fixes)


def _too_new(snapshot: Snapshot, failure: Failure, problem: str, release: str) -> Diagnosis:
    user = failure.package
    fixes: list[Fix] = []
    if user == "pip":  # it cannot upgrade itself
        fixes.append([Advice("Replace pip with the one that this Python brings.", _ensurepip(snapshot))])
    elif user and not companions.is_torch_related(user) and is_distribution_name(snapshot, user):
        fixes.append([Upgrade(user)])
    elif user:
        fixes.append([Advice(f"Get a release of {user} that supports Python {release}.")])
    else:
        fixes.append([Advice(f"Update the code that fails, which is last in the traceback, for Python {release}.")])
    fixes.append([Advice(f"Make the environment again with a Python older than {release}.")])
    return _for_other_python(snapshot, failure, problem, fixes)


def _ensurepip(snapshot: Snapshot) -> tuple[str, ...]:
    return snapshot.interpreter.executable or "python", "-m", "ensurepip", "--upgrade"


def _for_other_python(snapshot: Snapshot, failure: Failure, problem: str, fixes: list[Fix]) -> Diagnosis:
    evidence = [quote(failure)]
    if snapshot.interpreter.version:
        evidence.insert(0, f"this is Python {series(snapshot.interpreter.version)}")
    return Diagnosis(
        f"{failure.package or 'the program'} {problem}",
        explains=[failure],
        about=failure.package,
        culprits=[blame.package(failure.package), blame.system("Python")],
        evidence=evidence,
        fixes=fixes,
    )


@INSTALL_CORRUPT.rule
def python_was_built_without_it(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(MissingModule):
        if library := standard_modules.built_on(failure.module):
            complete = Advice("Use a complete Python, such as uv's or conda's, and make the environment again with it.")
            rebuild = Advice(
                f"If you or pyenv compiled this Python, install the development files of {library}, and compile it "
                "again. A system's Python may have the module in a package of its own, such as python3-tk."
            )
            yield Diagnosis(
                f"this Python is incomplete: it lacks its own module {failure.module}, which is built on {library}",
                explains=[failure],
                about=failure.package,
                culprits=[blame.system("Python")],
                evidence=[quote(failure)],
                fixes=[[complete], [rebuild]],
                notes=["pip cannot install it."],
            )


@PLATFORM_MISMATCH.rule
def module_is_not_for_windows(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(MissingModule):
        if standard_modules.is_absent_on_windows(failure.module) and snapshot.host.system in ("", "windows"):
            user = failure.package or "the program"
            yield Diagnosis(
                f"{user} needs the module {failure.module}, which Python does not have on Windows",
                explains=[failure],
                about=failure.package,
                culprits=[blame.package(failure.package)],
                evidence=[quote(failure)],
                fixes=[[Advice(f"Run it under WSL, or get a release of {user} that supports Windows.")]],
                notes=["pip cannot install it."],
            )
