"""An extension and torch were built for different devices, or for different versions of CUDA."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import devices, libraries
from torchdoctor.model import paths, variables
from torchdoctor.model.changes import Advice, ChooseTorch, Fix, MatchTorch
from torchdoctor.model.failure import MissingLibrary, MissingSymbol
from torchdoctor.model.names import numbers
from torchdoctor.model.packages import BACKEND_NAMES, Build
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.extensions import Suspect, is_split_library, suspects
from torchdoctor.rules.phrases import failed_file, failed_package, quote, torch_evidence
from torchdoctor.rules.queries import reported

BACKEND_MISMATCH = Cause(
    "backend-mismatch",
    Tier.MIXED_BUILDS,
    """An extension was built for one kind of device (CUDA, ROCm or XPU) and torch for another, or for none.

    It needs libraries such as libc10_hip.so, which only torch builds of its own kind have. File names and version
    numbers do not show this: a ROCm torch_scatter calls its files *_cuda.so.
    """,
)
CUDA_VERSION_MISMATCH = Cause(
    "cuda-version-mismatch",
    Tier.ABI,
    """An extension and torch were built for different versions of CUDA.

    Each torch wheel brings one CUDA runtime. An extension for another major version misses its own, and some packages
    also insist on the same minor version.
    """,
)


@BACKEND_MISMATCH.rule
def built_for_other_backend(snapshot: Snapshot) -> Iterator[Diagnosis]:
    torch = snapshot.torch_build
    for suspect in suspects(snapshot):
        lacking = [failure for failure in suspect.missing_libraries if _is_of_other_torch(failure.library, torch)]
        if not torch.backend and not lacking:
            continue
        backend = suspect.build.backend or _backend_needing([*lacking, *suspect.missing_libraries])
        if backend in ("", "cpu", torch.backend):
            continue
        package, name = suspect.package, BACKEND_NAMES[backend]
        yield Diagnosis(
            f"{package.import_name} was built for {name}, but this torch is {_kind_of_torch(torch, name)}",
            explains=suspect.binary_failures,
            about=package.name,
            culprits=[blame.package(package.name)],
            evidence=[
                _backend_evidence(suspect, lacking, name),
                torch_evidence(snapshot),
                quote(*lacking, *suspect.failures),
            ],
            fixes=_move_one_of_them(snapshot, package.name, backend),
            notes=[f"Installing {name} on the system does not help: the missing library is part of torch."],
        )


def _is_of_other_torch(library: str, torch: Build) -> bool:
    """Return whether only torch builds of another backend have this library."""
    if not torch.backend and is_split_library(library):  # a newer CUDA torch lacks it too
        return False
    return libraries.is_torch(library) and libraries.backend_of(library) not in ("", torch.backend)


def _backend_needing(missing: list[MissingLibrary]) -> str:
    return next(filter(None, (libraries.backend_of(failure.library) for failure in missing)), "")


def _kind_of_torch(torch: Build, other_backend: str) -> str:
    if not torch.backend:
        return f"not a {other_backend} build"
    return "CPU-only" if torch.backend == "cpu" else f"built for {BACKEND_NAMES[torch.backend]}"


def _backend_evidence(suspect: Suspect, lacking: list[MissingLibrary], backend: str) -> str:
    needs = [
        f"{failed_file(failure)} needs {paths.basename(failure.library)}" for failure in lacking if failure.needed_by
    ]
    fact = needs[0] if needs else suspect.build.evidence
    if not fact:
        return ""
    if lacking:
        fact += f", which only {backend} builds of torch have"
    return f"{suspect.package}: {fact}"


def _move_one_of_them(snapshot: Snapshot, package: str, backend: str) -> list[Fix]:
    keep_torch, move_torch = [MatchTorch(package)], [ChooseTorch(backend)]
    if devices.gpus_of(snapshot.hardware, backend):
        return [move_torch]
    may_have_such_gpu = not snapshot.collected.gpus and snapshot.torch_build.backend == "cpu"
    return [keep_torch, move_torch] if may_have_such_gpu else [keep_torch]


STATES_OTHER_CUDA = "extension.states-other-cuda"


@CUDA_VERSION_MISMATCH.rule
def built_for_other_cuda(snapshot: Snapshot) -> Iterator[Diagnosis]:
    torch = snapshot.torch_build
    if torch.backend not in ("cuda", ""):
        return
    for suspect in suspects(snapshot):
        lacking = [failure for failure in suspect.missing_libraries if libraries.cuda_major(failure.library)]
        refusals = [failure for failure in reported(snapshot, STATES_OTHER_CUDA) if failure in suspect.failures]
        cuda = suspect.build.runtime or (libraries.cuda_major(lacking[0].library) if lacking else "")
        has_other_major = bool(torch.runtime) and numbers(cuda)[:1] != numbers(torch.runtime)[:1]
        is_guess = not torch.runtime and bool(lacking) and suspect.is_named and not _is_listed(snapshot, lacking[0])
        if not cuda or not (has_other_major or refusals or is_guess):
            continue
        package = suspect.package
        evidence = [torch_evidence(snapshot), quote(*lacking, *refusals, *suspect.failures)]
        if lacking and lacking[0].needed_by:
            evidence.insert(0, f"{package}: {failed_file(lacking[0])} needs {lacking[0].library}")
        notes = [f"Installing CUDA {cuda} as well would put two CUDA runtimes into one process."]
        if is_guess:
            search_path = variables.last_search_path(snapshot.host.system)
            notes.append(
                f"If torch is for CUDA {cuda} too, it has brought that library: import torch first, "
                f"or put the library's folder on {search_path}."
            )
        yield Diagnosis(
            f"{package.import_name} was built for CUDA {cuda}, "
            f"and this torch for {torch.label if torch.runtime else 'another'}",
            explains=suspect.binary_failures,
            about=package.name,
            culprits=[blame.package(package.name)],
            evidence=evidence,
            fixes=[[MatchTorch(package.name)]],
            notes=notes,
            severity="error" if suspect.failures else "warning",
            alternative_codes=["backend-mismatch", "library-missing"] if is_guess else [],
        )


@CUDA_VERSION_MISMATCH.text_rule
def compiled_by_other_nvcc(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report an extension that was compiled by another version of nvcc.

    nvcc writes calls of the runtime's __cuda functions into each binary, and those change between its versions.
    """
    for suspect in suspects(snapshot):
        missing = [failure for failure in suspect.failures if isinstance(failure, MissingSymbol)]
        failures = [failure for failure in missing if failure.symbol.startswith("__cuda")]
        if failures and not libraries.is_torch(failures[0].needed_by):
            advice = Advice("Delete its build folder, and compile it with the nvcc of the CUDA in torch.version.cuda.")
            yield Diagnosis(
                f"{failed_package(failures[0])} was compiled with the nvcc of another CUDA than torch's",
                explains=failures,
                about=failures[0].package,
                culprits=[blame.package(failures[0].package), blame.file(failures[0].needed_by)],
                evidence=[quote(*failures)],
                fixes=[[advice]],
                alternative_codes=["library-shadowed", "backend-mismatch"],
            )


def _is_listed(snapshot: Snapshot, failure: MissingLibrary) -> bool:
    """Return whether the wheel with that very library is known to be installed."""
    wheel = snapshot.package(libraries.nvidia_wheel(failure.library, ""))
    return wheel is not None and bool(wheel.version)
