"""A shared library is missing, or the wrong copy of it is loaded."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.causes import diagnosis as say
from torchdoctor.causes.diagnosis import Diagnosis, Fix
from torchdoctor.causes.experiments import cured_by, entry_behind, imports_that_failed_late, suspect_entries
from torchdoctor.causes.queries import suggesting, unmet
from torchdoctor.knowledge import libraries
from torchdoctor.model import failure as kinds
from torchdoctor.model import paths
from torchdoctor.model.changes import (
    AddEntry,
    Advice,
    ChooseTorch,
    DropEntry,
    ImportFirst,
    ProvideLibrary,
    Reinstall,
    Remove,
    Satisfy,
)
from torchdoctor.model.failure import Failure
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Need
from torchdoctor.model.snapshot import OPENMP_STEP, Library, Snapshot
from torchdoctor.native import symbols
from torchdoctor.model.tree import ALREADY_LOADED

_SEARCH_PATHS = {"macos": "DYLD_FALLBACK_LIBRARY_PATH", "windows": "PATH"}
_VISUAL_CXX = "msvcp140.dll"


def library_shadowed(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """A good copy of a library is installed, and another one is found first.

    LD_LIBRARY_PATH outranks the search path of most wheels, so a CUDA toolkit, an HPC module or another environment on it
    replaces the libraries that torch was built with.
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
        f"{name} makes {failures[0].module or failures[0].package or 'the import'} load the wrong {say.listed((each.name for each in shown), 2) or 'library'}",
        explains=failures,
        about=failures[0].package,
        culprits=[say.variable(name), *(say.file(each.path) for each in shown[:3])],
        evidence=[
            f"the entry {say.listed(drop.entry or '(empty: the current directory)' for drop in drops)} is searched first",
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
    is_windows = snapshot.host.system == "windows"
    if failure.kind == kinds.INIT_FAILED and is_windows:
        what, advice = (
            "an old Visual C++ runtime",
            [
                ProvideLibrary(_VISUAL_CXX),
                Advice(
                    "If it still fails, import torch before any other package: some, such as PyQt, carry an old msvcp140.dll."
                ),
            ],
        )
    elif failure.kind in (kinds.SYMBOL_MISSING, kinds.VERSION_MISSING):
        library = paths.basename(failure.provider) or libraries.library_of_symbol(failure.subject)
        what = f"another copy of {library or 'one of its libraries'}"
        search_path = {"windows": "PATH", "macos": "DYLD_LIBRARY_PATH"}.get(snapshot.host.system, "LD_LIBRARY_PATH")
        folder = paths.parent(failure.provider) if not paths.split_site(failure.provider)[0] else ""
        advice = [
            Advice(
                f"Remove {folder or 'the folders of other CUDA toolkits and environments'} from {search_path}"
                + ", and import torch before other packages." * is_windows
                + "." * (not is_windows)
            )
        ]
        if failure.provider_package or libraries.requirement_for_symbol(failure.subject) or library == "libnccl":
            return
        if not (library or failure.package == "torch"):
            return
    else:
        return
    yield Diagnosis(
        f"{failure.package or say.needer(failure)} has picked up {what}",
        explains=[failure],
        about=failure.package,
        culprits=[say.file(failure.provider or failure.needer)],
        evidence=[say.quoted([failure])],
        fixes=[advice],
        others=["import-order", "library-missing"] if is_windows else ["version-conflict", "install-corrupt"],
    )


def import_order(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Each package works alone, but what one import has loaded, or has not, breaks the next.

    A process keeps the first library of each name. And an extension finds torch's libraries only once torch is imported.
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
            f"{earlier or 'an earlier import'} loads a {paths.basename(provider).partition('.so')[0]} that is too old for {first.package or say.needer(first)}, which comes later",
            explains=[*group, *cured_by(snapshot, fixes[0])],
            about=first.package,
            culprits=[say.file(provider), *[say.package(first.package)] * bool(first.package)],
            evidence=_contest(first),
            fixes=fixes,
            notes=["Do not put conda's whole lib folder on LD_LIBRARY_PATH: other libraries in it would win too."]
            * snapshot.interpreter.conda,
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


def library_missing(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """A shared library that a binary needs is nowhere on the loader's search path.

    It may belong to one of NVIDIA's wheels, to a conda package, to the system, or on Windows to the Visual C++ runtime.
    """
    failures = [
        each
        for each in snapshot.failures_of(kinds.LIBRARY_MISSING)
        if libraries.stem(each.subject) not in libraries.DRIVER_LIBRARIES
    ]
    failures += [each for each in snapshot.failures_of(kinds.INIT_FAILED) if each.nearest and not each.spare]
    supplies = {failure: _supply(snapshot, failure) for failure in failures}
    for (source, fix), group in say.grouped(
        failures, lambda each: (supplies[each][0], tuple(supplies[each][1]))
    ).items():
        first = group[0]
        names = say.listed(paths.basename(each.subject) for each in group)
        lack = f"needs {names}, which cannot be found" if names else "needs a DLL that cannot be found"
        if first.kind == kinds.INIT_FAILED:
            lack = f"needs a newer Visual C++ runtime than the {first.nearest} in {first.provider}"
        suppliers = [change.need.name for change in fix if isinstance(change, Satisfy)]
        looked = next(
            (
                each.looked
                for each in snapshot.libraries
                if not each.path and each.name == paths.basename(first.subject)
            ),
            (),
        )
        yield Diagnosis(
            f"{first.package or say.needer(first)} {lack}",
            explains=group,
            about=first.package,
            culprits=[
                *map(say.package, suppliers),
                *(say.file(each.subject or each.provider or each.needer) for each in group),
            ],
            evidence=[f"{say.needer(first)} links it" * bool(first.needer and names), source, say.quoted(group)],
            fixes=[fix],
            notes=["Do not copy single DLLs from download sites."] * (snapshot.host.system == "windows"),
            details=[f"looked in {place}" for place in looked],
            confidence="confirmed" if names or first.nearest else "likely",
            others=["install-corrupt"] * (not names),
        )


def _supply(snapshot: Snapshot, failure: Failure) -> tuple[str, Fix]:
    """Where the library comes from, in words, and how to get it."""
    name = paths.basename(failure.subject) or (
        "libomp140" if "fbgemm" in failure.needer and not snapshot.examined else _VISUAL_CXX
    )
    for each in unmet(snapshot):
        if not each.installed and libraries.is_wheel_of(canonical(each.need.name), name):
            return str(each), [Satisfy(each.need)]
    if failure.spare:
        search_path = _SEARCH_PATHS.get(snapshot.host.system, "LD_LIBRARY_PATH")
        return f"{failure.spare} is installed, but is not on its search path", [
            AddEntry(search_path, paths.parent(failure.spare))
        ]
    known = libraries.system_library(name)
    if known and known.torch_from and failure.package == "torch":
        return f"{name} is {known.what}; later torch releases do without it", [ChooseTorch(at_least=known.torch_from)]
    if known:
        return f"it is {'part of' if failure.subject else 'most often'} {known.what}", [ProvideLibrary(name)]
    if wheel := libraries.wheel_for(name, snapshot.torch_build.runtime.partition(".")[0] or "12"):
        is_conda = snapshot.torch is not None and bool(snapshot.torch.conda_name)
        need = Need("lib" + libraries.stem(name), conda=True) if is_conda else Need(wheel)
        return f"it comes with {need.name}", [Reinstall(wheel) if snapshot.package(wheel) else Satisfy(need)]
    absent = [each for each in unmet(snapshot) if not each.installed and each.requirer.name == failure.package]
    if absent:
        return str(absent[0]), [Satisfy(each.need) for each in absent]
    return "", [ProvideLibrary(name)]


def openmp_conflict(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Two copies of Intel's or LLVM's OpenMP runtime are in one process, and the second to start aborts it (OMP error 15).

    Mixing pip and conda packages does this, as do wheels that each bundle their own copy.
    """
    failures = suggesting(snapshot, "openmp-conflict")
    overwritten = [each for each in snapshot.damage if each.other and libraries.is_openmp(each.path)]
    linked = [each for each in snapshot.libraries if each.path and libraries.is_openmp(each.name)]
    # conda's libiomp5 is a link to its libomp. Once pip has replaced it, which one loads depends on what is imported.
    runtimes = {each.path: each.owner for each in snapshot.openmp_runtimes or linked} | {
        each.path: each.other for each in overwritten
    }
    if len(runtimes) < 2 or not (failures or overwritten):
        return
    fix: Fix = [
        Advice(
            f"Install {say.listed(runtimes.values()) or 'these packages'} from one source, all from conda-forge or all by pip, so that they share one runtime."
        )
    ]
    if overwritten:
        fix = [Remove(overwritten[0].other), Reinstall(overwritten[0].package)]
    yield Diagnosis(
        f"two OpenMP runtimes end up in one process: {say.listed(map(paths.short, runtimes) if len(set(map(paths.basename, runtimes))) < 2 else map(paths.basename, runtimes))}",
        explains=[
            *failures,
            *(
                each
                for each in snapshot.failures_of(kinds.CRASH)
                if each.module in {other.module for other in failures}
            ),
        ],
        about=overwritten[0].package if overwritten else "",
        culprits=[say.file(path) for path in runtimes],
        evidence=[
            *(f"{paths.short(path)}" + f", from {owner}" * bool(owner) for path, owner in runtimes.items()),
            *(
                f"{each.other} wrote its {paths.basename(each.path)} over that of {each.package}"
                for each in overwritten[:1]
            ),
            say.quoted(failures),
        ],
        fixes=[fix],
        notes=["KMP_DUPLICATE_LIB_OK=TRUE only hides the message, and can turn it into a crash or wrong results."],
        # Where only our probe started the second runtime, the user's program may never do so.
        severity="error"
        if any(each.module != OPENMP_STEP or each.source != "probe" for each in failures)
        else "warning",
    )
