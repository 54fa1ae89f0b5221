"""The operating system or the processor cannot run what is installed."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.model import failure as kinds
from torchdoctor.model.changes import AddEntry, Advice, ChooseTorch, Rebuild, Satisfy, SetVariable, Upgrade
from torchdoctor.model.failure import Failure
from torchdoctor.model.names import numbers
from torchdoctor.model.packages import Need
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import diagnosis as say
from torchdoctor.rules.diagnosis import Diagnosis, Fix
from torchdoctor.rules.experiments import cured_by, entry_behind
from torchdoctor.rules.known_messages import reported
from torchdoctor.rules.queries import is_vague, suggesting

_TIGHT_ADDRESS_SPACE = 8 << 30  # a CUDA torch maps several gigabytes before it does anything


def glibc_too_old(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """A binary was built on a newer Linux than this one, and needs a newer glibc.

    glibc cannot safely be upgraded on its own. PyPI's torch needs 2.28 from 2.7 on, which rules out CentOS 7.
    """
    failures = [each for each in _missing_versions(snapshot, "GLIBC_") if not entry_behind(snapshot, each.needer)]
    for name, group in say.grouped(failures, lambda each: each.package).items():
        worst = max(group, key=lambda each: numbers(each.subject))
        here = snapshot.host.libc_version or worst.nearest.removeprefix("GLIBC_")
        same_package = [each for each in snapshot.failures_of(kinds.VERSION_MISSING) if name and each.package == name]
        yield Diagnosis(
            f"{name or say.needer(worst)} needs glibc {worst.subject.removeprefix('GLIBC_')}, "
            f"and this system has {here or 'an older one'}",
            explains=[*group, *same_package],
            about=name,
            culprits=[say.package(name) if name else say.file(worst.needer), say.system("glibc")],
            evidence=[f"{say.needer(worst)} was linked against {worst.subject}", say.quoted(group)],
            fixes=[
                _built_for_this_system(name),
                [Advice("Run in a container with a newer Linux (Docker, Apptainer).")],
            ],
            notes=["Do not upgrade glibc itself, or put another on LD_LIBRARY_PATH: that breaks every program."],
        )


def libstdcxx_too_old(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """The C++ runtime that gets loaded is older than a binary needs (GLIBCXX_ or CXXABI_ "not found").

    It may be the system's, an old conda's, or one that a variable puts first.
    """
    for provider, group in say.grouped(
        _missing_versions(snapshot, "GLIBCXX_", "CXXABI_", "GCC_"), lambda each: each.provider
    ).items():
        first, drop = group[0], entry_behind(snapshot, provider)
        owner = snapshot.package(first.provider_package)
        fix = _built_for_this_system(first.package)
        if drop:
            fix = [drop]
        elif first.spare:
            fix = [AddEntry("LD_PRELOAD", first.spare)]
        elif (owner and owner.conda_name) or ("/envs/" in provider or "conda" in provider):
            fix = [Satisfy(Need("libstdcxx-ng", ">=15", conda=True))]
        yield Diagnosis(
            f"{drop.variable + ' puts first a' if drop else 'this process gets a'} "
            f"libstdc++ that is too old for {first.package or say.needer(first)}",
            explains=[*group, *cured_by(snapshot, fix)],
            about=first.package,
            culprits=[*([say.variable(drop.variable)] if drop else []), say.file(provider)],
            evidence=[
                f"{say.needer(first)} needs {first.subject}",
                f"{provider} goes up to {first.nearest}" * bool(first.nearest),
                f"{first.spare} would do, and is not reached" * bool(first.spare),
                say.quoted(group),
            ],
            fixes=[fix],
            others=["library-shadowed", "import-order"],
        )


def os_too_old(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """This macOS is older than a wheel, or the MPS backend, needs. torch's wheels need macOS 14 from 2.12 on."""
    for name, group in say.grouped(snapshot.failures_of(kinds.OS_TOO_OLD), lambda each: each.package).items():
        yield Diagnosis(
            f"{name or say.needer(group[0])} needs macOS {group[0].subject}, "
            f"and this is {snapshot.host.os_version or 'an older one'}",
            explains=[
                *group,
                *(each for each in snapshot.failures_of(*kinds.LOADER_KINDS) if name and each.package == name),
            ],
            about=name,
            culprits=[say.package(name), say.system("macOS")],
            evidence=[f"{say.needer(group[0])} was built for macOS {group[0].subject}", say.quoted(group)],
            fixes=[_built_for_this_system(name), [Advice("Update macOS.")]],
        )


def cpu_unsupported(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """A binary uses instructions, such as AVX2, that this processor or virtual machine lacks: "Illegal instruction"."""
    for failure in snapshot.failures_of(kinds.CRASH):
        if failure.subject == "SIGILL":
            name = failure.package or "torch" * (snapshot.torch is not None and not snapshot.examined)
            fixes: list[Fix] = [
                [
                    Advice(
                        f"Use another release of {name or 'the package'}, or compile it on this "
                        "machine. In a virtual machine, pass the host's processor type through."
                    )
                ]
            ]
            if "OPENBLAS_CORETYPE" in snapshot.variables and name == "numpy":
                fixes.insert(0, [SetVariable("OPENBLAS_CORETYPE", None)])
            yield Diagnosis(
                f"{name or 'a library'} uses instructions that this processor does not have",
                explains=[failure],
                about=name,
                culprits=[*[say.package(name)] * bool(name), say.system("processor")],
                evidence=[
                    say.quoted([failure]),
                    f"it happened while loading {failure.opened}" * bool(failure.opened),
                    f"the processor is {snapshot.host.processor}" * bool(snapshot.host.processor),
                ],
                fixes=fixes,
                others=["import-crashed"],
            )


def execstack_refused(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """A library asks for an executable stack, which glibc refuses from 2.41 on, as do SELinux and WSL1."""
    for name, group in say.grouped(snapshot.failures_of(kinds.EXECSTACK), lambda each: each.package).items():
        tunable: Fix = [AddEntry("GLIBC_TUNABLES", "glibc.rtld.execstack=2")]
        upgrade: list[Fix] = [[Upgrade(name)]] if name else []
        yield Diagnosis(
            f"{say.needer(group[0])} asks for an executable stack, which this system refuses",
            explains=group,
            about=name,
            culprits=[say.file(group[0].needer), *[say.package(name)] * bool(name)],
            evidence=[say.quoted(group), f"glibc is {snapshot.host.libc_version}" * bool(snapshot.host.libc_version)],
            fixes=[tunable, *upgrade] if cured_by(snapshot, tunable) else [*upgrade, tunable],
            notes=["Do not downgrade glibc: newer builds of the package no longer ask for this."],
        )


def resource_limit(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """A limit on address space, threads, open files, the paging file or path length stops torch from loading."""
    limit = snapshot.host.address_limit
    starved = [
        each
        for each in snapshot.failures
        if is_vague(each) and any(word in each.words for word in ("MemoryError", "bad_alloc", "allocate"))
    ]
    failures = [*suggesting(snapshot, "resource-limit"), *starved]
    if limit and limit < _TIGHT_ADDRESS_SPACE and not failures:
        failures = [crash for crash in snapshot.failures_of(kinds.CRASH) if crash.subject in ("SIGSEGV", "SIGABRT")]
    if limit and failures:
        yield Diagnosis(
            f"the address space is limited to {limit / 2**30:.1f} GB, which is too little for torch",
            explains=failures,
            about=failures[0].package,
            culprits=[say.system("ulimit -v")],
            evidence=[f"`ulimit -v` is {limit // 1024}", say.quoted(failures)],
            fixes=[
                [
                    Advice(
                        "Lift the limit, here or in the job's settings. It counts mapped files, not memory in use.",
                        ("ulimit", "-v", "unlimited"),
                    )
                ]
            ],
            confidence="likely" if failures[0].kind == kinds.CRASH else "confirmed",
        )


def policy_blocked(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """A security rule refuses a library: permissions, a sandbox, macOS code signing, or Windows application control.

    Reinstalling does not help, and changing the rule is a decision for the machine's owner.
    """
    return reported(snapshot, "policy-blocked")


def _missing_versions(snapshot: Snapshot, *prefixes: str) -> list[Failure]:
    return [each for each in snapshot.failures_of(kinds.VERSION_MISSING) if each.subject.startswith(prefixes)]


def _built_for_this_system(name: str) -> Fix:
    if not name:
        return [Advice("Compile it on this machine, or take a build for an older system.")]
    return [ChooseTorch()] if name == "torch" else [Rebuild(name)]
