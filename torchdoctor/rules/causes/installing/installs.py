"""An installer builds a package where it cannot see torch, or finds no wheel for this Python."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from torchdoctor.knowledge import companions, constraints, releases
from torchdoctor.model.changes import Advice, Change, ChooseTorch, SkipIsolation
from torchdoctor.model.failure import Reported
from torchdoctor.model.grouping import grouped
from torchdoctor.model.names import numbers, public, series
from torchdoctor.model.packages import Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.causes.builds.wheels import NO_TORCH_ON_INDEX, PLATFORM_MISMATCH, PYTHON_MISMATCH
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import found_on_disk, is_absent, reported

BUILD_ISOLATION = Cause(
    "build-isolation",
    Tier.HIDDEN_MODULE,
    """The installer builds a package in an empty environment, where the installed torch is not seen.

    An extension must be compiled against the torch that it will run with, so its build has to do without that
    isolation. Installing torch again changes nothing.
    """,
)

MODULE_UNSEEN = "build.module-unseen"
_OLDEST_PYTHON_OF_UV = (3, 8)


@BUILD_ISOLATION.rule
def build_cannot_see_module(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for module, failures in grouped(reported(snapshot, MODULE_UNSEEN), _module).items():
        failure = next(filter(_built, failures), failures[0])
        values, built = failure.values, _built(failure)
        installer, needed = values.get("installer", "pip"), _provider(module)
        installed = found_on_disk(snapshot, needed.name)
        name, specifier = values.get("name", ""), values.get("specifier", "")
        arguments = tuple(shlex.split(values.get("arguments", "")))
        fix: list[Change] = [SkipIsolation(name, specifier, installer, needed, arguments)]
        evidence = [quote(*failures)]
        notes = []
        if installed:
            evidence.insert(0, f"{installed} is installed for {snapshot.interpreter.executable}")
        if needed.name == "torch" and is_absent(snapshot, "torch"):
            evidence.insert(0, f"{snapshot.interpreter.executable} has no torch either")
            fix.insert(0, ChooseTorch())
        elif needed.name == "torch":
            notes.append("Installing torch again does not help: no installed package is seen from there.")
        builder = "pip" if installer == "conda" else installer
        yield Diagnosis(
            f"{builder} builds {built or 'the package'} in an empty environment, where {module} is not seen",
            explains=failures,
            about=failure.package,
            culprits=[blame.package(built)],
            evidence=evidence,
            fixes=[fix],
            notes=notes,
        )


def _module(failure: Reported) -> str:
    return failure.values.get("module", "torch")


def _built(failure: Reported) -> str:
    return failure.values.get("name") or failure.values.get("place", "")


def _provider(module: str) -> Requirement:
    last = constraints.last_with(module)
    return last if last else Requirement(companions.distribution_for(module))


@PYTHON_MISMATCH.rule
def torch_release_skips_this_python(snapshot: Snapshot) -> Iterator[Diagnosis]:
    python = series(snapshot.interpreter.version)
    for failure in reported(snapshot, NO_TORCH_ON_INDEX):
        wanted = _wanted(failure)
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


@PLATFORM_MISMATCH.file_rule
def torch_skips_this_platform(snapshot: Snapshot) -> Iterator[Diagnosis]:
    system, machine = snapshot.host.system, snapshot.interpreter.machine
    failures = [failure for failure in reported(snapshot, NO_TORCH_ON_INDEX) if _wanted(failure).name == "torch"]
    if not failures:
        return
    if snapshot.host.libc == "musl":
        here, advice = "musl, the C library of this system", "Use a glibc system, such as a python:3-slim image."
    elif snapshot.host.rosetta:
        here, advice = "an x86_64 Python under Rosetta, after 2.2.2", "Make the environment with an arm64 Python."
    elif machine in ("x86", "armv7l"):
        here, advice = f"a 32-bit Python on {system}", "Make the environment with a 64-bit Python."
    else:
        return
    yield Diagnosis(
        f"torch has no wheels for {here}",
        explains=failures,
        culprits=[blame.package("torch")],
        evidence=[quote(*failures)],
        fixes=[[Advice(advice)]],
    )


def _wanted(failure: Reported) -> Requirement:
    return Requirement.parse(failure.values.get("requirement", ""))


ENDS_WITH_INTEL_MACS = "installer.torch-ends-at-2.2.2"


@PLATFORM_MISMATCH.rule
def torch_ends_for_intel_macs(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report that torch has no more releases for Intel Macs.

    No Python lost its wheels after that release, and only this platform did.
    """
    if failures := reported(snapshot, ENDS_WITH_INTEL_MACS):
        python = series(snapshot.interpreter.version) or "3.12"
        advice = Advice(
            "On an Intel Mac, use torch 2.2.2. On Apple silicon, make the environment with an arm64 Python:",
            ("uv", "venv", "--seed", "--python", f"cpython-{python}-macos-aarch64", ".venv-arm64"),
        )
        yield Diagnosis(
            "torch ends at 2.2.2 here, as it does for an x86_64 Python on a Mac",
            explains=[*failures, *reported(snapshot, NO_TORCH_ON_INDEX)],
            culprits=[blame.package("torch")],
            evidence=[quote(*failures)],
            fixes=[[advice]],
            confidence="likely",
        )


ONLY_OTHER_VARIANT = "installer.only-other-variant"


@PLATFORM_MISMATCH.rule
def index_lacks_the_variant(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report an index that lacks the requested variant of torch.

    That release has a wheel for this Python, so the Python is not at fault.
    """
    failures = reported(snapshot, ONLY_OTHER_VARIANT)
    if not failures:
        return
    failure = failures[0]
    name, version, variant = (failure.values[key] for key in ("name", "version", "variant"))
    yield Diagnosis(
        f"the index has {name} {version} for this Python and platform, and not its +{variant} build",
        explains=[*failures, *reported(snapshot, NO_TORCH_ON_INDEX)],
        culprits=[blame.package(name)],
        evidence=[quote(*reported(snapshot, NO_TORCH_ON_INDEX), failure)],
        fixes=[[_from_torchs_index(snapshot, name, version, variant)]],
        confidence="likely",
    )


def _from_torchs_index(snapshot: Snapshot, name: str, version: str, variant: str) -> Advice:
    """Return how to get a build from PyTorch's index. A command names only a build that the tables have."""
    where = f"Builds with an ending such as +{variant} are on PyTorch's own index"
    on_a_mac = "A Mac has none, so leave the ending out."
    torch = companions.torch_for(name, version) if name in ("torch", *companions.USUAL) else ""
    if snapshot.host.system == "macos" or not releases.has_variant(torch, variant):
        return Advice(f"{where}: https://pytorch.org/get-started/previous-versions lists them. {on_a_mac}")
    tabled = filter(None, map(companions.companion, companions.USUAL))
    fitting = [Requirement(known.name, known.specifier_for(torch)) for known in tabled]
    wanted = [Requirement("torch", f"=={torch}"), *(each for each in fitting if each.specifier)]
    tagged = [str(releases.with_local_tag(each, variant, snapshot.host.machine or "x86_64")) for each in wanted]
    return Advice(
        f"{where}. {on_a_mac} Leave out torchvision or torchaudio if you do not use it.",
        ("python", "-m", "pip", "install", *tagged, "--index-url", releases.index_of(variant)),
    )


NO_WHEEL_FOR_SYSTEM = "installer.no-wheel-for-system"
