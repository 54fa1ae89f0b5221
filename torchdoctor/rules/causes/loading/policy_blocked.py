"""A security rule refuses a library, or the folder in which torch keeps the code that it compiles."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.model import paths
from torchdoctor.model.changes import AddEntry, Advice, Fix, Upgrade
from torchdoctor.model.failure import ExecutableStack, Failure
from torchdoctor.model.grouping import grouped
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Fallback, Tier
from torchdoctor.rules.causes.system.resource_limit import CANNOT_MAP, has_tight_limit, may_be_short_of_address_space
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import failed_file, quote
from torchdoctor.rules.queries import raised_in, reported, with_message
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

# By the variable that moves a cache: how the name of its default folder starts, and the files whose code writes to it.
# torch.compile keeps Triton's cache inside its own, so that comes first.
_CACHES = {
    "TORCHINDUCTOR_CACHE_DIR": ("torchinductor_", ("/_inductor/codecache.py", "/cache_dir_utils.py")),
    "TRITON_CACHE_DIR": (".triton", ("/triton/runtime/cache.py",)),
    "TORCH_EXTENSIONS_DIR": ("torch_extensions", ("/torch/utils/file_baton.py",)),
}
CANNOT_WRITE = "system.cannot-write"


def _cache_variable(snapshot: Snapshot, path: str, failure: Failure) -> str:
    """Return the variable that moves the cache in which the path lies. Empty if it lies in none."""
    for variable, (default, writers) in _CACHES.items():
        is_in_default = any(part.startswith(default) for part in paths.parts(path))
        if is_in_default or paths.is_within(path, snapshot.variables.get(variable, "")):
            return variable
        if raised_in(failure).endswith(writers):
            return variable
    # This file also runs compilers and reads the user's sources, and those errors pass through other files.
    is_in_jit_build = bool(failure.frames) and paths.basename(failure.frames[-1]) in ("cpp_extension.py", "os.py")
    is_extensions = is_in_jit_build and raised_in(failure).endswith("/torch/utils/cpp_extension.py")
    return "TORCH_EXTENSIONS_DIR" if is_extensions and not paths.basename(path).endswith((".cpp", ".cu")) else ""


@POLICY_BLOCKED.rule
def cache_is_noexec(snapshot: Snapshot) -> Iterator[Diagnosis]:
    if has_tight_limit(snapshot):
        return
    for failure in reported(snapshot, CANNOT_MAP):
        library = failure.values.get("library", "")
        variable = _cache_variable(snapshot, library, failure)
        if variable and paths.is_absolute(library) and not paths.split_site(library)[0]:
            yield Diagnosis(
                "compiled code cannot be loaded from its cache, as happens in a folder that is mounted noexec",
                explains=[failure],
                culprits=[blame.variable(variable)],
                evidence=[quote(failure)],
                fixes=[[Advice(f"Set {variable} to a folder of yours for which `findmnt -T` shows no noexec.")]],
                notes=["Reinstalling does not help: the file is compiled on this machine."],
            )


@POLICY_BLOCKED.rule
def cache_is_unwritable(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for error in with_message(snapshot, CANNOT_WRITE):
        path = error.values["path"]
        if variable := _cache_variable(snapshot, path, error):
            yield Diagnosis(
                f"this user cannot write to {path}, where compiled code is kept",
                explains=[error],
                culprits=[blame.variable(variable)],
                evidence=[quote(error)],
                fixes=[[Advice(f"Set {variable} to a folder that this user may write to.")]],
                notes=["If another user or `sudo` made that folder, deleting it also helps."],
            )
