"""Each package works alone, and they fail in this order."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import libraries
from torchdoctor.model import paths
from torchdoctor.model.changes import Fix, ImportFirst
from torchdoctor.model.failure import Failure, MissingLibrary, MissingSymbol
from torchdoctor.model.grouping import grouped
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.native import symbols
from torchdoctor.rules import blame, copies
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import failed_package, listed, quote
from torchdoctor.rules.trials import cured_by, imports_that_failed_late

IMPORT_ORDER = Cause(
    "import-order",
    Tier.WRONG_COPY,
    """Each package works alone, but what one import has loaded, or has not, breaks the next.

    A process keeps the first library of each name. An extension finds torch's libraries only after `import torch`.
    """,
)


@IMPORT_ORDER.rule
def earlier_import_loads_old_library(snapshot: Snapshot) -> Iterator[Diagnosis]:
    late = [failure for failure in copies.with_better_copy(snapshot) if copies.was_loaded_earlier(snapshot, failure)]
    for provider, failures in grouped(late, lambda failure: failure.provider).items():
        first, library = failures[0], snapshot.library_at(provider)
        earlier = first.provider_package or (copies.loaded_for(snapshot, library) if library else "")
        reorder: Fix = [ImportFirst(first.imported or first.package, earlier or "the others")]
        prefer = copies.prefer_working_copy(snapshot, first)
        fixes = [reorder, prefer] if snapshot.host.system == "windows" else [prefer, reorder]
        notes = []
        if snapshot.interpreter.conda and snapshot.host.system == "linux":
            notes.append("Do not put conda's whole lib folder on LD_LIBRARY_PATH: other libraries in it would win too.")
        yield Diagnosis(
            f"{earlier or 'an earlier import'} loads a {paths.basename(provider).partition('.so')[0]} "
            f"that is too old for {failed_package(first)}, which comes later",
            explains=[*failures, *cured_by(snapshot, fixes[0])],
            about=first.package,
            culprits=[blame.file(provider), blame.package(first.package)],
            evidence=copies.both_copies(first),
            fixes=fixes,
            notes=notes,
        )


@IMPORT_ORDER.file_rule
def extension_before_torch(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(MissingLibrary):
        if failure.working_copy and _misses_library_of_torch(failure):
            yield _imported_before_torch(failure)


@IMPORT_ORDER.text_rule
def extension_seems_to_come_before_torch(snapshot: Snapshot) -> Iterator[Diagnosis]:
    return map(_imported_before_torch, filter(_may_miss_unloaded_torch, snapshot.failures))


def _misses_library_of_torch(failure: MissingLibrary) -> bool:
    return libraries.is_torch(failure.library) and failure.package != "torch"


def _may_miss_unloaded_torch(failure: Failure) -> bool:
    if isinstance(failure, MissingSymbol):  # an old extension does not link torch, and takes what is loaded
        return failure.package != "torch" and symbols.is_in_every_torch(failure.symbol)
    if not isinstance(failure, MissingLibrary):
        return False
    # Windows names nothing when a self-built module is imported on its own.
    names_nothing = not (failure.library or failure.package or failure.extension or failure.needed_by)
    return _misses_library_of_torch(failure) or (names_nothing and failure.by_import)


def _imported_before_torch(failure: Failure) -> Diagnosis:
    name = failure.imported or failure.package or "the extension"
    return Diagnosis(
        f"{name} was imported before torch, whose libraries it needs",
        explains=[failure],
        about=failure.package,
        culprits=[blame.package(failure.package or name)],
        evidence=[quote(failure)],
        fixes=[[ImportFirst("torch", name)]],
        notes=["Do not add torch/lib to the library path, or copy its files: that breaks at the next upgrade."],
        alternative_codes=["library-missing"],
    )


@IMPORT_ORDER.rule
def passes_when_imported_first(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for module in imports_that_failed_late(snapshot):
        fix = [ImportFirst(module, snapshot.modules[0])]
        if failures := cured_by(snapshot, fix):
            earlier = snapshot.modules[: snapshot.modules.index(module)]
            yield Diagnosis(
                f"{module} fails when it is imported after {listed(earlier)}",
                explains=failures,
                about=failures[0].package,
                culprits=[blame.package(name) for name in snapshot.modules],
                evidence=[quote(*failures)],
                fixes=[fix],
            )
