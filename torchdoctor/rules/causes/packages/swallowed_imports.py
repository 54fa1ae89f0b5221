"""A program has passed over an import that failed, and then uses what it was to bring."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions, optional_imports
from torchdoctor.model.changes import Advice
from torchdoctor.model.failure import Failure
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.causes.builds.built_without_ops import BUILT_WITHOUT_OPS
from torchdoctor.rules.causes.packages.not_installed import NOT_INSTALLED
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import with_message

UNDEFINED_NAME = "python.undefined-name"


def _undefined_names(snapshot: Snapshot) -> Iterator[tuple[Failure, str, str]]:
    """Yield each NameError for a name that a known package provides, with that name and package."""
    for error in with_message(snapshot, UNDEFINED_NAME):
        name = error.values["name"]
        if "suggestion" not in error.values and (provider := optional_imports.provider_of(name)):
            yield error, name, provider


@BUILT_WITHOUT_OPS.text_rule
def package_lacks_own_extension(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for error, name, provider in _undefined_names(snapshot):
        if provider != error.package:
            continue
        build = Advice(f"Install a build of {error.package} for this torch and its CUDA, as its instructions say.")
        yield Diagnosis(
            f"{name} is undefined, because the compiled part of {error.package} is absent or does not load",
            explains=[error],
            about=error.package,
            culprits=[blame.package(error.package)],
            evidence=[quote(error)],
            fixes=[[_see_why(name), build]],
            confidence="likely",
            alternative_codes=["torch-abi-mismatch", "cuda-version-mismatch"],
        )


def _see_why(name: str) -> Advice:
    return Advice(
        f"Find the import of {name} in the last file of the traceback, and run it by itself in the same Python: "
        "that shows the error which the program hides."
    )


@NOT_INSTALLED.text_rule
def name_of_failed_import(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for error, name, provider in _undefined_names(snapshot):
        if provider == error.package:
            continue
        source = companions.source_of(provider) or f"Install or compile {provider} as the project's instructions say."
        yield Diagnosis(
            f"{name} is undefined, most likely because {provider} is not installed or does not load",
            explains=[error],
            about=provider,
            culprits=[blame.package(provider)],
            evidence=[quote(error)],
            fixes=[[_see_why(name), Advice(source)]],
            notes=[] if name == provider else [f"A package named {name} on PyPI may be a stranger's."],
            confidence="likely",
            alternative_codes=["built-without-ops", "torch-abi-mismatch"],
        )
