"""torch cannot use the folder in which it keeps the code that it compiles."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.model import paths
from torchdoctor.model.changes import Advice
from torchdoctor.model.failure import Failure
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.causes.installing.toolchain import TOOLCHAIN_UNFIT
from torchdoctor.rules.causes.loading.policy import POLICY_BLOCKED
from torchdoctor.rules.causes.system.resource_limit import CANNOT_MAP, has_tight_limit
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import raised_in, reported, with_message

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


WAITING_FOR_LOCK = "extension.waiting-for-lock"


@TOOLCHAIN_UNFIT.rule
def lock_is_stale(snapshot: Snapshot) -> Iterator[Diagnosis]:
    failures: list[Failure] = [*reported(snapshot, WAITING_FOR_LOCK)]
    failures += [failure for failure in snapshot.failures if failure.kind == "hang" and _is_waiting(failure)]
    if not failures:
        return
    locks = snapshot.limits.stale_locks
    condition = "Unless a job is compiling it at this moment, here or on a machine that shares the folder, delete"
    if locks and snapshot.host.system != "windows":
        delete = Advice(f"{condition} the lock:", ("rm", "--", *locks))
    else:
        usual = "the file `lock` in the extension's folder, under TORCH_EXTENSIONS_DIR or ~/.cache/torch_extensions"
        delete = Advice(f"{condition} {' and '.join(locks) or usual}.")
    yield Diagnosis(
        "torch waits for the lock of an extension's build, which a build that was killed leaves behind",
        explains=failures,
        about="torch",
        culprits=[blame.file(lock) for lock in locks or ["lock"]],
        evidence=["it was waiting in torch/utils/file_baton.py", *(f"{lock} is there" for lock in locks)],
        fixes=[[delete]],
        notes=["Reinstalling does not help: the lock is outside the environment."],
        confidence="confirmed" if locks else "likely",
    )


def _is_waiting(hang: Failure) -> bool:
    return raised_in(hang).endswith("/torch/utils/file_baton.py")
