"""A package was built for another processor or system, or has no build for this one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.knowledge import companions, releases, standard_modules
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, Fix, Reinstall
from torchdoctor.model.failure import LoadFailure, MissingModule, WrongMachine
from torchdoctor.model.machine import machine_name
from torchdoctor.model.names import series
from torchdoctor.model.packages import Package, Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import failed_package, quote
from torchdoctor.rules.queries import reported
from torchdoctor.rules.wheels import NO_TORCH_ON_INDEX, USE_ARM64, USE_GLIBC, misfits_by_folder, wanted_from_index

PLATFORM_MISMATCH = Cause(
    "platform-mismatch",
    Tier.PLATFORM,
    """A compiled package was built for another processor, operating system or C library.

    glibc reports a library for another processor as "No such file or directory", although it is there. On a Mac, a
    Python under Rosetta is x86_64 whatever the machine; on Alpine, no manylinux wheel loads.
    """,
)

_TAG_SYSTEMS = {"manylinux": "Linux", "musllinux": "Linux", "linux": "Linux", "macosx": "macOS", "win": "Windows"}
_OTHER_LIBC = {"musl": ("manylinux", "glibc"), "glibc": ("musllinux", "musl")}  # its tag, and its name


@PLATFORM_MISMATCH.rule
def files_are_for_other_platform(snapshot: Snapshot) -> Iterator[Diagnosis]:
    host = snapshot.host
    here = f"this Python is for {snapshot.interpreter.machine} {host.system}"
    if host.libc == "musl":
        here += " with musl"
    if host.rosetta:
        here += ", under Rosetta"
    return misfits_by_folder(snapshot, lambda package: _other_platform(snapshot, package), here)


def _other_platform(snapshot: Snapshot, package: Package) -> str:
    platforms = [tag.rpartition("-")[2] for tag in package.tags]
    systems = [name for prefix, name in _TAG_SYSTEMS.items() if any(tag.startswith(prefix) for tag in platforms)]
    if systems and snapshot.host.system not in map(str.lower, systems):
        return systems[0]
    if package.machine not in ("", snapshot.interpreter.machine):
        return package.machine
    prefix, libc = _OTHER_LIBC.get(snapshot.host.libc, ("", ""))
    return libc if platforms and all(tag.startswith(prefix) for tag in platforms) else ""


@PLATFORM_MISMATCH.text_rule
def musl_refuses_wheel(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report a wheel that musl's loader refuses, which is most likely one for glibc."""
    if snapshot.host.libc != "musl":
        return
    for failure in snapshot.failures_of(LoadFailure):
        refusal = _refused(snapshot, failure, "glibc, and this system has musl", [USE_GLIBC])
        yield replace(refusal, notes=["A glibc compatibility package does not help."])


@PLATFORM_MISMATCH.rule
def loader_refuses_processor(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(WrongMachine):
        built_for = machine_name(failure.machine or "another processor")
        yield _refused(snapshot, failure, built_for, [Reinstall(failure.package, refit=True)])


def _refused(snapshot: Snapshot, failure: LoadFailure, built_for: str, fix: Fix) -> Diagnosis:
    predicted = f"{paths.short(failure.needed_by)} cannot be loaded into a process for {snapshot.interpreter.machine}"
    return Diagnosis(
        f"{failed_package(failure)} was built for {built_for}",
        explains=[failure],
        about=failure.package,
        culprits=[blame.package(failure.package) if failure.package else blame.file(failure.needed_by)],
        evidence=[quote(failure) or predicted],
        fixes=[fix],
    )


@PLATFORM_MISMATCH.rule
def python_runs_under_rosetta(snapshot: Snapshot) -> Iterator[Diagnosis]:
    if snapshot.host.rosetta and snapshot.torch and not snapshot.failures:
        yield Diagnosis(
            "this is an x86_64 Python under Rosetta, for which torch ends at 2.2.2",
            culprits=[blame.system("Rosetta")],
            fixes=[[USE_ARM64]],
            severity="warning",
        )


@PLATFORM_MISMATCH.file_rule
def torch_skips_this_platform(snapshot: Snapshot) -> Iterator[Diagnosis]:
    system, machine = snapshot.host.system, snapshot.interpreter.machine
    failures = [
        failure for failure in reported(snapshot, NO_TORCH_ON_INDEX) if wanted_from_index(failure).name == "torch"
    ]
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
