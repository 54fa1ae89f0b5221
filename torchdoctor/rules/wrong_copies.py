"""A good copy of a library is installed, and the process gets another."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import libraries
from torchdoctor.model import failure as kinds
from torchdoctor.model import paths
from torchdoctor.model.changes import (
    AddEntry,
    Advice,
    Change,
    DropEntry,
    ImportFirst,
    ProvideLibrary,
)
from torchdoctor.model.failure import Failure
from torchdoctor.model.names import canonical
from torchdoctor.model.snapshot import Library, Snapshot
from torchdoctor.model.tree import ALREADY_LOADED
from torchdoctor.native import symbols
from torchdoctor.rules import diagnosis as say
from torchdoctor.rules.diagnosis import Diagnosis, Fix
from torchdoctor.rules.experiments import cured_by, entry_behind, imports_that_failed_late, suspect_entries


def library_shadowed(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """A good copy of a library is installed, and another one is found first.

    LD_LIBRARY_PATH outranks the search path of most wheels, so a CUDA toolkit, an HPC module or another environment
    on it replaces the libraries that torch was built with.
    """
    for fix in sorted(suspect_entries(snapshot), key=lambda fix: not cured_by(snapshot, fix)):
        drops = [change for change in fix if isinstance(change, DropEntry)]
        winners = [each for each in snapshot.libraries if DropEntry(each.via, each.entry) in drops]
        spared = [each for each in snapshot.failures if each.spare and [entry_behind(snapshot, each.provider)] == drops]
        is_needed = len(drops) == 1 or not any(cured_by(snapshot, [drop]) for drop in drops)
        if (failures := [*spared, *cured_by(snapshot, fix)]) and is_needed and drops[0].variable != "PYTHONPATH":
            yield _by_variable(snapshot, drops, winners, failures)
    for failure in snapshot.failures:
        if (
            failure.spare
            and failure.provider
            and not entry_behind(snapshot, failure.provider)
            and not _came_earlier(snapshot, failure)
        ):
            yield Diagnosis(
                f"{failure.package or say.needer(failure)} gets the wrong {paths.basename(failure.provider)}",
                explains=[failure],
                about=failure.package,
                culprits=[say.file(failure.provider)],
                evidence=_contest(failure),
                fixes=[_prefer(snapshot, failure)],
            )
        elif not snapshot.examined:
            yield from _from_text(snapshot, failure)


def _by_variable(
    snapshot: Snapshot, drops: list[DropEntry], winners: list[Library], failures: list[Failure]
) -> Diagnosis:
    named = [each for each in winners if any(each.path in (failure.provider, failure.needer) for failure in failures)]
    shown = named or [each for each in winners if each.losers] or winners
    name = drops[0].variable
    modules = snapshot.variables.get("LOADEDMODULES", "").split(":")
    loaded = [each for each in modules if each and any(each.lower() in drop.entry.lower() for drop in drops)]
    return Diagnosis(
        f"{name} makes {failures[0].module or failures[0].package or 'the import'} "
        f"load the wrong {say.listed((each.name for each in shown), 2) or 'library'}",
        explains=failures,
        about=failures[0].package,
        culprits=[say.variable(name), *(say.file(each.path) for each in shown[:3])],
        evidence=[
            f"the entry {say.listed(drop.entry or '(empty: the current directory)' for drop in drops)} "
            "is searched first",
            *(f"{each.name} should come from {paths.short(each.losers[0])}" for each in shown[:1] if each.losers),
            say.quoted(failures),
        ],
        fixes=[drops],
        notes=[
            f"That entry comes from the module {each}: `module unload {each}` also removes it." for each in loaded[:1]
        ],
        details=[
            f"{each.name}: {each.path} wins over {say.listed(each.losers) or 'no other copy'}" for each in winners
        ],
    )


def _from_text(snapshot: Snapshot, failure: Failure) -> Iterator[Diagnosis]:
    """A wheel's own libraries agree with each other, so a gap between two of them means that a stranger stands in."""
    system = snapshot.host.system
    library = paths.basename(failure.provider) or libraries.library_of_symbol(failure.subject)
    is_gap = failure.kind in (kinds.SYMBOL_MISSING, kinds.VERSION_MISSING) and (library or failure.package == "torch")
    # These are more often the right package at the wrong version.
    is_skew = failure.provider_package or libraries.requirement_for_symbol(failure.subject) or library == "libnccl"
    fix: list[Change]
    if symbols.is_python(failure.subject):
        return
    if failure.kind == kinds.INIT_FAILED and system == "windows":
        what, fix = "an old Visual C++ runtime", [ProvideLibrary(libraries.VISUAL_CXX)]
    elif is_gap and not is_skew:
        search_path = {"windows": "PATH", "macos": "DYLD_LIBRARY_PATH"}.get(system, "LD_LIBRARY_PATH")
        folder = "" if paths.split_site(failure.provider)[0] else paths.parent(failure.provider)
        what = f"another copy of {library or 'one of its libraries'}"
        fix = [Advice(f"Remove {folder or 'other CUDA toolkits and environments'} from {search_path}.")]
    else:
        return
    if system == "windows":
        fix.append(Advice("If it still fails, import torch first: packages such as PyQt carry old DLLs of their own."))
    yield Diagnosis(
        f"{failure.package or say.needer(failure)} has picked up {what}",
        explains=[failure],
        about=failure.package,
        culprits=[say.file(failure.provider or failure.needer)],
        evidence=[say.quoted([failure])],
        fixes=[fix],
        others=["import-order", "library-missing"] if system == "windows" else ["version-conflict", "install-corrupt"],
    )


def import_order(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Each package works alone, but what one import has loaded, or has not, breaks the next.

    A process keeps the first library of each name. An extension finds torch's libraries only after `import torch`.
    """
    late = [each for each in snapshot.failures if each.spare and each.provider and _came_earlier(snapshot, each)]
    for provider, group in say.grouped(late, lambda each: each.provider).items():
        first, library = group[0], snapshot.library_at(provider)
        bringer = snapshot.library_at(library.needed_by) if library else None
        earlier = (
            first.provider_package
            or (bringer and bringer.owner)
            or paths.split_site(library.needed_by if library else "")[1]
        )
        fixes = [_prefer(snapshot, first), [ImportFirst(first.module or first.package, earlier or "the others")]]
        fixes = fixes[::-1] if snapshot.host.system == "windows" else fixes
        yield Diagnosis(
            f"{earlier or 'an earlier import'} loads a {paths.basename(provider).partition('.so')[0]} "
            f"that is too old for {first.package or say.needer(first)}, which comes later",
            explains=[*group, *cured_by(snapshot, fixes[0])],
            about=first.package,
            culprits=[say.file(provider), *[say.package(first.package)] * bool(first.package)],
            evidence=_contest(first),
            fixes=fixes,
            notes=["Do not put conda's whole lib folder on LD_LIBRARY_PATH: other libraries in it would win too."]
            * (snapshot.interpreter.conda and snapshot.host.system == "linux"),
        )
    for failure in snapshot.failures_of(kinds.LIBRARY_MISSING):
        is_torch_unloaded = libraries.is_torch(failure.subject) and (failure.spare or not snapshot.examined)
        is_bare_module = (
            not failure.subject and not failure.package and "extension" not in failure.details and not failure.needer
        )
        if (is_torch_unloaded and failure.package != "torch") or (is_bare_module and not snapshot.examined):
            name = failure.module or failure.package or "the extension"
            yield Diagnosis(
                f"{name} was imported before torch, whose libraries it needs",
                explains=[failure],
                about=failure.package,
                culprits=[say.package(failure.package or name)],
                evidence=[say.quoted([failure])],
                fixes=[[ImportFirst("torch", name)]],
                notes=["Do not add torch/lib to the library path, or copy its files: that breaks at the next upgrade."],
                others=["library-missing"],
            )
    for module in imports_that_failed_late(snapshot):
        fix = [ImportFirst(module, snapshot.modules[0])]
        if failures := cured_by(snapshot, fix):
            earlier = say.listed(snapshot.modules[: snapshot.modules.index(module)])
            yield Diagnosis(
                f"{module} fails when it is imported after {earlier}",
                explains=failures,
                about=failures[0].package,
                culprits=[say.package(name) for name in snapshot.modules],
                evidence=[say.quoted(failures)],
                fixes=[fix],
            )


def _came_earlier(snapshot: Snapshot, failure: Failure) -> bool:
    """Whether the provider was brought in for another package, and the failing one never got to search."""
    library = snapshot.library_at(failure.provider)
    if not library or entry_behind(snapshot, failure.provider):
        return False
    first_needer = snapshot.library_at(library.needed_by)
    bringer = (first_needer and first_needer.owner) or paths.split_site(library.needed_by)[1]
    is_own = library.needed_by == failure.needer or canonical(bringer) == canonical(failure.package)
    return library.via == ALREADY_LOADED or not is_own


def _contest(failure: Failure) -> list[str]:
    lack = (
        f"lacks {symbols.demangle(failure.subject)}"
        if failure.kind != kinds.INIT_FAILED
        else f"is only version {failure.nearest}"
    )
    return [f"{failure.provider} is loaded, and {lack}", f"{failure.spare} would do", say.quoted([failure])]


def _prefer(snapshot: Snapshot, failure: Failure) -> Fix:
    if snapshot.host.system == "linux" and " " not in failure.spare:  # LD_PRELOAD cannot hold a space
        return [AddEntry("LD_PRELOAD", failure.spare)]
    return [Advice(f"Update or remove what installed {failure.provider}, so that {failure.spare} is used.")]
