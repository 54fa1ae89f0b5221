"""A package has its Python code, and not its compiled part."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions, optional_imports
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, Change, Rebuild
from torchdoctor.model.failure import Failure, MissingModule, NotFound
from torchdoctor.model.grouping import grouped
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.causes.builds.python_mismatch import NO_COMPILED_MODULE
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import is_absent, is_vague, reported, with_message

BUILT_WITHOUT_OPS = Cause(
    "built-without-ops",
    Tier.ABI,
    """This build of a package lacks its compiled part.

    Some packages have a Python-only variant, such as mmcv-lite. Others, such as apex and Horovod, leave their compiled
    part out unless the build is told to make it, or finds torch and nvcc.
    """,
)

_SAME_AGAIN = "A plain reinstall brings back the same build, from the index or from pip's cache."

NO_OPS = "extension.built-without-ops"


@BUILT_WITHOUT_OPS.rule
def compiled_part_is_absent(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for name, failures in grouped(missing_compiled_parts(snapshot), owner_of_compiled_part).items():
        if checkout_of(failures[0]) or is_absent(snapshot, name):
            continue
        source = companions.source_of(name)
        change: Change = Advice(source) if source else Rebuild(name)
        if not name:
            change = Advice("Compile the package that failed, as its instructions say, with torch and nvcc at hand.")
        yield Diagnosis(
            f"this {name or 'package'} was installed without its compiled part",
            explains=failures,
            about=name,
            culprits=[blame.package(name)],
            evidence=[quote(*failures)],
            fixes=[[change]],
            notes=[_SAME_AGAIN],
            # After a NameError, the package has swallowed why its binary did not load.
            confidence="likely" if any(map(is_vague, failures)) else "confirmed",
            alternative_codes=["python-mismatch", "install-corrupt"],
        )


def missing_compiled_parts(snapshot: Snapshot) -> list[Failure]:
    """Return the failures that miss a compiled module.

    torch always has its own, so there a missing one has other causes.
    """
    missing: list[Failure] = [failure for failure in snapshot.failures_of(NotFound) if _is_compiled_part(failure)]
    missing += reported(snapshot, NO_OPS, NO_COMPILED_MODULE)
    return [failure for failure in missing if owner_of_compiled_part(failure) != "torch"]


def _is_compiled_part(failure: NotFound) -> bool:
    is_top_level = isinstance(failure, MissingModule) and bool(companions.owner_of_compiled(failure.module))
    return failure.is_compiled_part or is_top_level


def owner_of_compiled_part(failure: Failure) -> str:
    """Return the distribution that should have brought the missing compiled module."""
    if isinstance(failure, NotFound):
        return companions.owner_of_compiled(failure.module) or companions.distribution_for(failure.top_module)
    return failure.package


def checkout_of(failure: Failure) -> str:
    """Return the folder outside site-packages from which the package was imported, if it was."""
    if not failure.frames or paths.split_site(failure.frames[-1])[0]:
        return ""
    folder = paths.parent(failure.provider or failure.frames[-1])
    while folder and companions.distribution_for(paths.basename(folder)) != owner_of_compiled_part(failure):
        folder = paths.parent(folder)
    return folder


UNDEFINED_NAME = "python.undefined-name"


@BUILT_WITHOUT_OPS.text_rule
def package_lacks_own_extension(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for error, name, provider in undefined_names(snapshot):
        if provider != error.package:
            continue
        build = Advice(f"Install a build of {error.package} for this torch and its CUDA, as its instructions say.")
        yield Diagnosis(
            f"{name} is undefined, because the compiled part of {error.package} is absent or does not load",
            explains=[error],
            about=error.package,
            culprits=[blame.package(error.package)],
            evidence=[quote(error)],
            fixes=[[see_hidden_error(name), build]],
            confidence="likely",
            alternative_codes=["torch-abi-mismatch", "cuda-version-mismatch"],
        )


def undefined_names(snapshot: Snapshot) -> Iterator[tuple[Failure, str, str]]:
    """Yield each NameError for a name that a known package provides, with that name and package."""
    for error in with_message(snapshot, UNDEFINED_NAME):
        name = error.values["name"]
        if "suggestion" not in error.values and (provider := optional_imports.provider_of(name)):
            yield error, name, provider


def see_hidden_error(name: str) -> Advice:
    return Advice(
        f"Find the import of {name} in the last file of the traceback, and run it by itself in the same Python: "
        "that shows the error which the program hides."
    )
