"""An install that did not finish."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, Change, Reinstall, Satisfy
from torchdoctor.model.failure import Failure
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Leftover, Need
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import diagnosis as say
from torchdoctor.rules.diagnosis import Diagnosis


def interrupted_installs(snapshot: Snapshot) -> Iterator[Diagnosis]:
    unused = []
    for name, leftovers in say.grouped(snapshot.leftovers, lambda leftover: canonical(leftover.package)).items():
        if any(leftover.state == "no metadata" for leftover in leftovers):
            yield _half_installed(snapshot, name, leftovers)
        else:
            unused += leftovers
    if unused:
        yield _unused_folders(snapshot, unused)


def _half_installed(snapshot: Snapshot, name: str, leftovers: list[Leftover]) -> Diagnosis:
    folder = next(leftover.path for leftover in leftovers if leftover.state == "no metadata")
    old_copies = [leftover for leftover in leftovers if leftover.state == "moved aside"]
    failures = [failure for failure in snapshot.failures if _is_inside(failure, folder)]
    evidence = [f"{folder} is there, and no .dist-info folder lists it"]
    fix = [_install_again(snapshot, name, old_copies)]
    if old_copies:
        evidence.append(f"pip had moved the earlier copy aside, to {_names(old_copies)}")
        fix.append(_delete(old_copies))
    return Diagnosis(
        f"the install of {name} did not finish" if old_copies else f"{name} has no metadata, so it may be incomplete",
        explains=failures,
        about=name,
        culprits=[say.package(name), say.file(folder)],
        evidence=[*evidence, say.quoted(failures)],
        fixes=[fix],
        severity="error" if failures or old_copies else "warning",
        confidence="confirmed" if old_copies else "likely",
    )


def _is_inside(failure: Failure, folder: str) -> bool:
    module = failure.details.get("from", failure.subject).partition(".")[0]
    files = (failure.needer, failure.provider, failure.opened, *failure.frames[-1:])
    return module == paths.basename(folder) or any(paths.is_within(path, folder) for path in files)


def _install_again(snapshot: Snapshot, name: str, old_copies: list[Leftover]) -> Change:
    if snapshot.package(name):  # torch is recognised without its metadata
        return Reinstall(name)
    versions = [leftover.version for leftover in old_copies if leftover.version]
    if versions:
        return Satisfy(Need(name, f"=={versions[0]}"))
    needs = (need for package in snapshot.packages for need in package.needs if canonical(need.name) == name)
    declared = next(needs, None)
    return Satisfy(declared) if declared else Advice(f"Run the command that installed {name} again.")


def _unused_folders(snapshot: Snapshot, leftovers: list[Leftover]) -> Diagnosis:
    packages = [snapshot.package(leftover.package) for leftover in leftovers]
    concerns_torch = any(package is None or package.modules for package in packages)
    return Diagnosis(
        f"an interrupted pip left {_names(leftovers)} behind",
        culprits=[say.file(leftover.path) for leftover in leftovers],
        evidence=[f"in {paths.parent(leftovers[0].path)}: what pip moves aside during an install, and then deletes"],
        fixes=[[_delete(leftovers)]],
        details=[leftover.path for leftover in leftovers],
        severity="warning" if concerns_torch else "note",
    )


def _delete(leftovers: list[Leftover]) -> Advice:
    return Advice(f"Delete {_names(leftovers)} from {paths.parent(leftovers[0].path)}, once no pip is running.")


def _names(leftovers: list[Leftover]) -> str:
    return say.listed((paths.basename(leftover.path) for leftover in leftovers), most=6)
