"""A shared library is missing."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import libraries
from torchdoctor.model import failure as kinds
from torchdoctor.model import paths
from torchdoctor.model.changes import (
    AddEntry,
    ChooseTorch,
    ProvideLibrary,
    Reinstall,
    Satisfy,
)
from torchdoctor.model.failure import Failure
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Need
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import diagnosis as say
from torchdoctor.rules.diagnosis import Diagnosis, Fix
from torchdoctor.rules.queries import unmet

_SEARCH_PATHS = {"macos": "DYLD_FALLBACK_LIBRARY_PATH", "windows": "PATH"}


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
        # Import tables spell a DLL in any case; on disk and in search results it is lower case.
        spell = str.lower if snapshot.host.system == "windows" else str
        names = say.listed(spell(paths.basename(each.subject)) for each in group)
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
        "libomp140" if "fbgemm" in failure.needer and not snapshot.examined else libraries.VISUAL_CXX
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
