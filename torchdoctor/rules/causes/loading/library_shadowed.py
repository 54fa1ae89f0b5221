"""A good copy of a library is installed, and the process gets another."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from torchdoctor.knowledge import constraints, libraries
from torchdoctor.model import paths, variables
from torchdoctor.model.changes import Advice, Change, DropEntry, ProvideLibrary
from torchdoctor.model.failure import Failure, InitFailed, LoadFailure, MissingSymbol, MissingSymbolVersion
from torchdoctor.model.grouping import grouped
from torchdoctor.model.libraries import Library
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.model.tries import GPU_LIBRARIES
from torchdoctor.native import symbols
from torchdoctor.rules import blame, copies
from torchdoctor.rules.cause import Cause, Fallback, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import failed_package, listed, quote
from torchdoctor.rules.queries import may_be_set
from torchdoctor.rules.trials import cured_by, entry_behind, suspect_entries

LIBRARY_SHADOWED = Cause(
    "library-shadowed",
    Tier.WRONG_COPY,
    """A good copy of a library is installed, and another one is found first.

    LD_LIBRARY_PATH outranks the search path of most wheels, so a CUDA toolkit, an HPC module or another environment
    on it replaces the libraries that torch was built with.
    """,
)

_DELETE_OLD_DLLS = (
    "If torch was just upgraded, a DLL of the old release may be left: uninstall torch, delete the torch folder that "
    "remains in site-packages, and install it again from the same index."
)
_CONDA_LIB = re.compile(r"(?:/envs/[^/]{1,100}|(?:conda|forge|mamba)\d?)/lib$")


@LIBRARY_SHADOWED.rule
def variable_puts_other_copy_first(snapshot: Snapshot) -> Iterator[Diagnosis]:
    proven_first = sorted(suspect_entries(snapshot), key=lambda drops: not cured_by(snapshot, drops))
    for drops in proven_first:
        one_is_enough = len(drops) > 1 and any(cured_by(snapshot, [drop]) for drop in drops)
        if one_is_enough or drops[0].variable == "PYTHONPATH":
            continue
        shown_by_files = [
            failure
            for failure in copies.with_better_copy(snapshot)
            if [entry_behind(snapshot, failure.provider)] == drops
        ]
        if failures := [*shown_by_files, *cured_by(snapshot, drops)]:
            yield _by_variable(snapshot, drops, failures)


def _by_variable(snapshot: Snapshot, drops: list[DropEntry], failures: list[Failure]) -> Diagnosis:
    variable, first = drops[0].variable, failures[0]
    winners = [library for library in snapshot.libraries if DropEntry(library.variable, library.entry) in drops]
    named = {path for failure in failures for path in (failure.provider, failure.needed_by)}
    shown = (
        [library for library in winners if library.path in named]
        or [library for library in winners if library.shadowed_copies]
        or winners
    )
    evidence = [
        f"the entry {listed(drop.entry or '(empty: the current directory)' for drop in drops)} is searched first"
    ]
    if shown and shown[0].shadowed_copies:
        evidence.append(f"{shown[0].name} should come from {paths.short(shown[0].shadowed_copies[0])}")
    notes = []
    if module := _hpc_module_behind(snapshot, drops):
        notes.append(f"That entry comes from the module {module}: `module unload {module}` also removes it.")
    return Diagnosis(
        f"{variable} makes {first.step or first.package or 'the import'} "
        f"load the wrong {listed((library.name for library in shown), most=2) or 'library'}",
        explains=failures,
        about=first.package,
        culprits=[blame.variable(variable), *(blame.file(library.path) for library in shown[:3])],
        evidence=[*evidence, quote(*failures)],
        fixes=[drops],
        notes=notes,
        details=[
            f"{library.name}: {library.path} wins over {listed(library.shadowed_copies) or 'no other copy'}"
            for library in winners
        ],
    )


def _hpc_module_behind(snapshot: Snapshot, drops: list[DropEntry]) -> str:
    for module in filter(None, snapshot.variables.get("LOADEDMODULES", "").split(":")):
        if any(module.lower() in drop.entry.lower() for drop in drops):
            return module
    return ""


@LIBRARY_SHADOWED.rule
def search_path_finds_other_copy(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in copies.with_better_copy(snapshot):
        if not entry_behind(snapshot, failure.provider) and not copies.was_loaded_earlier(snapshot, failure):
            yield Diagnosis(
                f"{failed_package(failure)} gets the wrong {paths.basename(failure.provider)}",
                explains=[failure],
                about=failure.package,
                culprits=[blame.file(failure.provider)],
                evidence=copies.both_copies(failure),
                fixes=[copies.prefer_working_copy(snapshot, failure)],
            )


@LIBRARY_SHADOWED.text_rule
def error_suggests_other_copy(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report a library that seems to come from another installation.

    Libraries that are shipped together fit each other. If one lacks what another needs, it came from elsewhere.
    """
    for failure in snapshot.failures_of(LoadFailure):
        if isinstance(failure, InitFailed) and snapshot.host.system == "windows":
            yield _picked_up(snapshot, failure, "an old Visual C++ runtime", ProvideLibrary(libraries.VISUAL_CXX))
        elif is_between_libraries_of_a_set(failure) and not is_within_conda_lib(failure):
            copy = f"another copy of {_lacking(failure) or 'one of its libraries'}"
            yield _picked_up(snapshot, failure, copy, _avoid_other_copy(snapshot, failure))


def _avoid_other_copy(snapshot: Snapshot, failure: LoadFailure) -> Advice:
    folder = "" if paths.split_site(failure.provider)[0] else paths.parent(failure.provider)
    is_own_lib = any(paths.is_within(path, folder) for path in (failure.needed_by, *failure.frames))
    if is_own_lib and _CONDA_LIB.search(folder):
        return Advice(
            f"Update the conda package that holds {_lacking(failure)}, or remove it if {failed_package(failure)} "
            "came from pip and brings its own copy."
        )
    search_path = variables.first_search_path(snapshot.host.system)
    if (
        not folder
        and failure.package != "torch"
        and "/cuda" in failure.needed_by
        and not paths.split_site(failure.needed_by)[0]
    ):
        folder = paths.parent(failure.needed_by)
    if folder and search_path == "LD_LIBRARY_PATH":
        text = f"Remove {folder} from {search_path}. In this shell, if the driver needs no other folder on it:"
        return Advice(text, ("unset", search_path))
    return Advice(f"Remove {folder or 'other CUDA toolkits and environments'} from {search_path}.")


def is_within_conda_lib(failure: LoadFailure) -> bool:
    folder = paths.parent(failure.provider)
    return folder == paths.parent(failure.needed_by) and _CONDA_LIB.search(folder) is not None


def is_between_libraries_of_a_set(failure: LoadFailure) -> bool:
    if not isinstance(failure, (MissingSymbol, MissingSymbolVersion)) or symbols.is_python(failure.subject):
        return False
    if failure.provider.startswith(("/usr/lib/", "/System/")) and ".dylib" in failure.provider:  # macOS's only copy
        return False
    library = _lacking(failure)
    # These are more often the right package at the wrong version.
    if failure.provider_package or constraints.last_with(failure.subject) or libraries.is_often_too_old(library):
        return False
    return bool(library) or failure.package == "torch"


def _lacking(failure: LoadFailure) -> str:
    return paths.basename(failure.provider) or libraries.library_of_symbol(failure.subject)


def _picked_up(snapshot: Snapshot, failure: LoadFailure, what: str, change: Change) -> Diagnosis:
    fix, others = [change], ["version-conflict", "install-corrupt"]
    if snapshot.host.system == "windows":
        fix.append(Advice("If it still fails, import torch first: packages such as PyQt carry old DLLs of their own."))
        others = ["import-order", "library-missing"]
        if isinstance(failure, MissingSymbol) and failure.package == "torch":
            fix.append(Advice(_DELETE_OLD_DLLS))
    return Diagnosis(
        f"{failed_package(failure)} has picked up {what}",
        explains=[failure],
        about=failure.package,
        culprits=[blame.file(failure.provider or failure.needed_by)],
        evidence=[quote(failure)],
        fixes=[fix],
        alternative_codes=others,
    )


OTHER_CUDNN = "cudnn.other-version"
LIBRARY_SHADOWED.fallback(
    Fallback(
        OTHER_CUDNN,
        "another cuDNN is found before the one that came with torch",
        fix="Remove the folder that holds the other libcudnn from LD_LIBRARY_PATH (on a cluster, unload its module).",
        culprit=blame.variable("LD_LIBRARY_PATH"),
        note="Installing yet another cuDNN does not help: torch brings its own.",
        alternative_codes=["version-conflict"],
        when=lambda snapshot: may_be_set(snapshot, "LD_LIBRARY_PATH"),
    )
)
LIBRARY_SHADOWED.fallback(
    Fallback(
        OTHER_CUDNN,
        "the cuDNN that gets loaded is not the one that torch was built with",
        fix="See where each libcudnn comes from with `torchdoctor libs -v`, and remove the one that is not torch's.",
        culprit=blame.file("libcudnn"),
        alternative_codes=["version-conflict"],
        when=lambda snapshot: not may_be_set(snapshot, "LD_LIBRARY_PATH"),
    )
)


def by_folder(libraries: Iterable[Library]) -> Iterator[str]:
    """Yield which copies win, in a few words."""
    found = [library for library in libraries if library.path]
    for folder, group in grouped(found, lambda library: paths.parent(library.path)).items():
        place = paths.short(folder) if paths.split_site(folder)[0] else folder
        yield f"{listed((library.name for library in group), most=1)} from {place}"


@LIBRARY_SHADOWED.rule
def parts_come_from_elsewhere(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report parts of a library that are loaded from another installation.

    They load, so nothing has failed. But a library and its parts fit only if they are of one release.
    """
    if not snapshot.passed(GPU_LIBRARIES):
        return
    strays = list(filter(_replaces_its_openers_own, snapshot.tries.libraries))
    for drop, group in grouped(strays, lambda library: DropEntry(library.variable, library.entry)).items():
        opener = paths.basename(group[0].needed_by)
        yield Diagnosis(
            f"{drop.variable} makes {opener} take {listed((library.name for library in group), most=2)} "
            f"from {drop.entry}, and not from its own folder",
            culprits=[blame.variable(drop.variable), blame.file(group[0].path)],
            evidence=[f"{opener} is in {paths.parent(group[0].needed_by)}"],
            fixes=[[drop]],
            details=[
                f"{library.name}: {library.path} wins over {listed(library.shadowed_copies)}" for library in group
            ],
            severity="warning",
            confidence="likely",
        )


def _replaces_its_openers_own(library: Library) -> bool:
    return bool(library.variable) and paths.parent(library.needed_by) in map(paths.parent, library.shadowed_copies)
