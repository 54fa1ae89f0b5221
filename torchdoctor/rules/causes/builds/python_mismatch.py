"""A package was built or written for another Python."""

from __future__ import annotations

import re
from collections.abc import Iterator

from torchdoctor.knowledge import companions, popular, releases, standard_modules
from torchdoctor.model.changes import Advice, Fix, Reinstall, Upgrade
from torchdoctor.model.failure import Failure, MissingName, MissingSymbol, NotFound, Reported
from torchdoctor.model.names import numbers, public, series
from torchdoctor.model.packages import Package
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.native import symbols
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Fallback, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import failed_file, quote
from torchdoctor.rules.queries import is_distribution_name, reported, with_message
from torchdoctor.rules.wheels import NO_TORCH_ON_INDEX, misfits_by_folder, wanted_from_index

PYTHON_MISMATCH = Cause(
    "python-mismatch",
    Tier.PLATFORM,
    """A package was built or written for another Python version, or built for the other threading mode.

    This happens when PYTHONPATH names another Python's packages, when an environment is copied, and when an ordinary
    and a free-threaded Python share one site-packages. Plain code can need a part of Python that came later, or has
    been removed.
    """,
)


NO_COMPILED_MODULE = "torch.no-compiled-module"

TOO_OLD_FOR_CODE = "python.too-old-for-code"
MUTABLE_DEFAULT = "python.mutable-default"
_OLDEST_PYTHON_OF_UV = (3, 8)


@PYTHON_MISMATCH.rule
def files_are_for_other_python(snapshot: Snapshot) -> Iterator[Diagnosis]:
    def other_python(package: Package) -> str:
        return "" if package.python_abi in ("", snapshot.interpreter.abi) else _python_name(package.python_abi)

    return misfits_by_folder(snapshot, other_python, f"this is {_python_name(snapshot.interpreter.abi)}")


def _python_name(abi: str) -> str:
    match = re.fullmatch(r"cp(\d)(\d+)(t?)", abi)
    if not match:
        return f"Python {series(abi)}"
    name = f"Python {match[1]}.{match[2]}"
    return f"free-threaded {name}" if match[3] else name


@PYTHON_MISMATCH.rule
def misses_python_symbol(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(MissingSymbol):
        if symbols.is_python(failure.symbol):
            yield Diagnosis(
                f"{failed_file(failure)} was built for another Python",
                explains=[failure],
                about=failure.package,
                culprits=[blame.package(failure.package)],
                evidence=[f"it needs {failure.symbol}, which this Python lacks", quote(failure)],
                fixes=[[Reinstall(failure.package, refit=True)]],
                confidence="likely",
                alternative_codes=["library-shadowed"],
            )


def _may_be_for_other_python(snapshot: Snapshot) -> bool:
    is_torchs = any(failure.package == "torch" for failure in reported(snapshot, NO_COMPILED_MODULE))
    return is_torchs and (not snapshot.torch or snapshot.torch.python_abi != snapshot.interpreter.abi)


PYTHON_MISMATCH.fallback(
    Fallback(
        NO_COMPILED_MODULE,
        "this torch has no compiled module for this Python: it was installed for another one",
        fix=Reinstall("torch", refit=True),
        culprit=blame.package("torch"),
        note="The message's advice about `setup.py develop` is only for people who build torch from source.",
        alternative_codes=["module-shadowed", "install-corrupt"],
        when=_may_be_for_other_python,
    )
)


@PYTHON_MISMATCH.rule
def torch_release_skips_this_python(snapshot: Snapshot) -> Iterator[Diagnosis]:
    python = series(snapshot.interpreter.version)
    for failure in reported(snapshot, NO_TORCH_ON_INDEX):
        wanted = wanted_from_index(failure)
        version = public(wanted.specifier.lstrip("=")) if wanted.specifier.startswith("==") else ""
        torch = companions.torch_for(wanted.name, version)
        pythons = releases.pythons_of(torch)
        if not pythons:
            continue
        is_outside = (
            not releases.supports_python(torch, python) if python else _only_later_are_offered(failure, version)
        )
        if is_outside:
            yield Diagnosis(
                f"{wanted.name} {version} has wheels for Python {pythons[0]} to {pythons[1]}, "
                f"and this is {f'Python {python}' if python else 'a later one'}",
                explains=[failure],
                culprits=[blame.package(wanted.name)],
                evidence=[quote(failure)],
                fixes=[[_new_environment(wanted.name, pythons[1])]],
            )


def _new_environment(name: str, python: str) -> Advice:
    text = f"Ask for a {name} that supports this Python, or repeat the install in an environment with Python {python}"
    if numbers(python) < _OLDEST_PYTHON_OF_UV:
        return Advice(f"{text}:", ("conda", "create", "-p", f"./env-{python}", "-c", "conda-forge", f"python={python}"))
    command = ("uv", "venv", "--seed", "--python", python, f".venv-{python}")
    return Advice(f"{text}. uv, which `pip install uv` gets, downloads that Python:", command)


def _only_later_are_offered(failure: Reported, version: str) -> bool:
    return numbers(failure.values.get("oldest", "")) > numbers(version)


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
