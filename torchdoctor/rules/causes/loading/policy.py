"""A security rule refuses a library."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.model.changes import AddEntry, Fix, Upgrade
from torchdoctor.model.failure import ExecutableStack
from torchdoctor.model.grouping import grouped
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Fallback, Tier
from torchdoctor.rules.causes.system.resource_limit import CANNOT_MAP, may_be_short_of_address_space
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import failed_file, quote
from torchdoctor.rules.trials import cured_by

EXECSTACK_REFUSED = Cause(
    "execstack-refused",
    Tier.HOST,
    "A library asks for an executable stack, which glibc refuses from 2.41 on, as do SELinux and WSL1.",
)
POLICY_BLOCKED = Cause(
    "policy-blocked",
    Tier.HOST,
    """A security rule refuses a library: permissions, a sandbox, macOS code signing, or Windows application control.

    Reinstalling does not help, and changing the rule is a decision for the machine's owner. pip's refusal to install
    into an externally managed Python, such as the system's, also belongs here.
    """,
)


@EXECSTACK_REFUSED.rule
def asks_for_executable_stack(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for package, failures in grouped(snapshot.failures_of(ExecutableStack), lambda failure: failure.package).items():
        allow: Fix = [AddEntry("GLIBC_TUNABLES", "glibc.rtld.execstack=2")]
        upgrades: list[Fix] = [[Upgrade(package)]] if package else []
        evidence = [quote(*failures)]
        if snapshot.host.libc_version:
            evidence.append(f"glibc is {snapshot.host.libc_version}")
        yield Diagnosis(
            f"{failed_file(failures[0])} asks for an executable stack, which this system refuses",
            explains=failures,
            about=package,
            culprits=[blame.file(failures[0].needed_by), blame.package(package)],
            evidence=evidence,
            fixes=[allow, *upgrades]
            if cured_by(snapshot, allow) or not snapshot.collected.files
            else [*upgrades, allow],
            notes=["Do not downgrade glibc: newer builds of the package no longer ask for this."],
        )


POLICY_BLOCKED.fallback(
    Fallback(
        CANNOT_MAP,
        "the system refused to map {library} as code, as it does in a folder that is mounted noexec",
        fix="Look for noexec with `findmnt -T` on that folder, and move the environment to a file system without it.",
        culprit=blame.file("{library}"),
        note="Reinstalling in the same place does not help: the file is fine.",
        when=lambda snapshot: not may_be_short_of_address_space(snapshot),
    )
)
