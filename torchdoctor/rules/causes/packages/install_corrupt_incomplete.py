"""A bundle, an install, a folder or Python itself is incomplete. `install_corrupt` has the rules on damaged files."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import standard_modules
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, Change, Reinstall, Satisfy
from torchdoctor.model.failure import Failure, MissingModule, NotFound
from torchdoctor.model.grouping import grouped
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Leftover, Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.causes.packages.install_corrupt import INSTALL_CORRUPT
from torchdoctor.rules.causes.packages.module_shadowed import (
    empty_folder,
    is_projects_own,
    may_be_of_project,
    names_in_empty_folders,
)
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import listed, quote
from torchdoctor.rules.queries import reported, with_message

PROGRAM_MISSING = "torch.program-missing"

NO_SOURCE = "python.no-source"


@INSTALL_CORRUPT.rule
def bundle_lacks_module(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in filter(_is_in_bundle, snapshot.failures_of(MissingModule)):
        yield _bundle_lacks(
            failure, failure.module, f"--hidden-import {failure.module}, or --collect-all {failure.top_module}"
        )


@INSTALL_CORRUPT.rule
def bundle_lacks_file(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in filter(_is_in_bundle, reported(snapshot, PROGRAM_MISSING)):
        yield _bundle_lacks(failure, "torch_shm_manager", "--collect-all torch")
    for error in filter(_is_in_bundle, with_message(snapshot, NO_SOURCE)):
        yield _bundle_lacks(error, "the source of a function", "--collect-all for the package that holds that function")


def _is_in_bundle(failure: Failure) -> bool:
    """Return whether the stack has PyInstaller's importer, or the folder into which a bundle unpacks itself."""
    files = (*failure.frames, failure.values.get("path", ""))
    return any(part.startswith(("pyimod0", "_MEI")) for file in files for part in paths.parts(file))


def _bundle_lacks(failure: Failure, what: str, options: str) -> Diagnosis:
    return Diagnosis(
        f"this PyInstaller bundle lacks {what}",
        explains=[failure],
        culprits=[blame.system("PyInstaller"), blame.package(failure.package)],
        evidence=[quote(failure)],
        fixes=[[Advice(f"Build the bundle again with {options}.")]],
        notes=["Installing a package does not change a bundle that is already built."],
    )


@INSTALL_CORRUPT.rule
def interrupted_install(snapshot: Snapshot) -> Iterator[Diagnosis]:
    unused = []
    for name, leftovers in grouped(snapshot.leftovers, lambda leftover: canonical(leftover.package)).items():
        has_bare_folder = any(leftover.state == "no metadata" for leftover in leftovers)
        if has_bare_folder or (name and not snapshot.package(name)):
            yield _half_installed(snapshot, name, leftovers)
        else:
            unused += leftovers
    if unused:
        yield _unused_folders(snapshot, unused)


def _half_installed(snapshot: Snapshot, name: str, leftovers: list[Leftover]) -> Diagnosis:
    folder = next((leftover.path for leftover in leftovers if leftover.state == "no metadata"), "")
    old_copies = [leftover for leftover in leftovers if leftover.state == "moved aside"]
    failures = [failure for failure in snapshot.failures if _is_about(failure, name, folder)]
    summary = f"{name} has no metadata, so it may be incomplete"
    evidence = [f"{folder} is there, and no .dist-info folder lists it" if folder else f"{name} itself is gone"]
    fix = [_install_again(snapshot, name, old_copies)]
    if old_copies:
        summary = f"the install of {name} did not finish"
        evidence.append(f"pip had moved the earlier copy aside, to {_names(old_copies)}")
        fix.append(_delete(old_copies))
    # A package that is gone, and that nothing misses, may have been meant to go.
    is_broken = bool(failures) or bool(folder and old_copies)
    return Diagnosis(
        summary,
        explains=failures,
        about=name,
        culprits=[blame.package(name), blame.file(folder)],
        evidence=[*evidence, quote(*failures)],
        fixes=[fix],
        severity="error" if is_broken else "warning",
        confidence="confirmed" if old_copies else "likely",
    )


def _is_about(failure: Failure, name: str, folder: str) -> bool:
    if isinstance(failure, NotFound) and canonical(failure.top_module) in (name, canonical(paths.basename(folder))):
        return True
    files = (failure.needed_by, failure.provider, failure.opened, *failure.frames[-1:])
    return any(paths.is_within(path, folder) for path in files)


def _install_again(snapshot: Snapshot, name: str, old_copies: list[Leftover]) -> Change:
    if snapshot.package(name):  # torch is recognised without its metadata
        return Reinstall(name)
    version = next((leftover.version for leftover in old_copies if leftover.version), "")
    if version and "+" not in version:  # a local version came from another index, which we do not know
        return Satisfy(Requirement(name, f"=={version}"))
    declared = [needed for package in snapshot.packages for needed in package.requires if needed.key == name]
    if declared and not version:
        return Satisfy(declared[0])
    return Advice(f"Run the command that installed {f'{name} {version}'.strip()} again.")


def _unused_folders(snapshot: Snapshot, leftovers: list[Leftover]) -> Diagnosis:
    packages = [snapshot.package(leftover.package) for leftover in leftovers]
    may_concern_torch = any(package is None or package.modules for package in packages)
    return Diagnosis(
        f"an interrupted pip left {_names(leftovers)} behind",
        culprits=[blame.file(leftover.path) for leftover in leftovers],
        evidence=[f"in {paths.parent(leftovers[0].path)}: what pip moves aside during an install, and then deletes"],
        fixes=[[_delete(leftovers)]],
        details=[leftover.path for leftover in leftovers],
        severity="warning" if may_concern_torch else "note",
    )


def _delete(leftovers: list[Leftover]) -> Advice:
    return Advice(f"Delete {_names(leftovers)} from {paths.parent(leftovers[0].path)}, once no pip is running.")


def _names(leftovers: list[Leftover]) -> str:
    return listed((paths.basename(leftover.path) for leftover in leftovers), most=6)


@INSTALL_CORRUPT.text_rule
def package_is_an_empty_folder(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in names_in_empty_folders(snapshot):
        if not may_be_of_project(failure):
            yield empty_folder(failure, "as an uninstall can leave", "module-shadowed")


@INSTALL_CORRUPT.text_rule
def projects_folder_lacks_a_file(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in filter(is_projects_own, names_in_empty_folders(snapshot)):
        folder, name = failure.module, failure.name
        if name.islower():  # a class would need an __init__.py, which is the program's own matter
            advice = (
                f"If the project has {folder}/{name}.py, get a whole copy of it, and start it in the folder that "
                f"holds {folder}. If you wrote the import, name the file that defines {name}."
            )
            yield Diagnosis(
                f"the folder {folder} that Python finds has no {name}.py, and no __init__.py",
                explains=[failure],
                culprits=[blame.file(folder)],
                evidence=[quote(failure)],
                fixes=[[Advice(advice)]],
                confidence="possible",
            )


@INSTALL_CORRUPT.rule
def python_was_built_without_it(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(MissingModule):
        if library := standard_modules.built_on(failure.module):
            complete = Advice("Use a complete Python, such as uv's or conda's, and make the environment again with it.")
            rebuild = Advice(
                f"If you or pyenv compiled this Python, install the development files of {library}, and compile it "
                "again. A system's Python may have the module in a package of its own, such as python3-tk."
            )
            yield Diagnosis(
                f"this Python is incomplete: it lacks its own module {failure.module}, which is built on {library}",
                explains=[failure],
                about=failure.package,
                culprits=[blame.system("Python")],
                evidence=[quote(failure)],
                fixes=[[complete], [rebuild]],
                notes=["pip cannot install it."],
            )
