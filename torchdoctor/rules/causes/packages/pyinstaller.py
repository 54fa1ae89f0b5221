"""A program that was frozen with PyInstaller lacks a file that it had before."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.model import paths
from torchdoctor.model.changes import Advice
from torchdoctor.model.failure import Failure, MissingModule
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.causes.packages.install_corrupt import INSTALL_CORRUPT, PROGRAM_MISSING
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import reported, with_message

NO_SOURCE = "python.no-source"


@INSTALL_CORRUPT.rule
def bundle_lacks_module(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in filter(_is_in_bundle, snapshot.failures_of(MissingModule)):
        yield _lacks(
            failure, failure.module, f"--hidden-import {failure.module}, or --collect-all {failure.top_module}"
        )


@INSTALL_CORRUPT.rule
def bundle_lacks_file(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in filter(_is_in_bundle, reported(snapshot, PROGRAM_MISSING)):
        yield _lacks(failure, "torch_shm_manager", "--collect-all torch")
    for error in filter(_is_in_bundle, with_message(snapshot, NO_SOURCE)):
        yield _lacks(error, "the source of a function", "--collect-all for the package that holds that function")


def _is_in_bundle(failure: Failure) -> bool:
    """Return whether the stack has PyInstaller's importer, or the folder into which a bundle unpacks itself."""
    files = (*failure.frames, failure.values.get("path", ""))
    return any(part.startswith(("pyimod0", "_MEI")) for file in files for part in paths.parts(file))


def _lacks(failure: Failure, what: str, options: str) -> Diagnosis:
    return Diagnosis(
        f"this PyInstaller bundle lacks {what}",
        explains=[failure],
        culprits=[blame.system("PyInstaller"), blame.package(failure.package)],
        evidence=[quote(failure)],
        fixes=[[Advice(f"Build the bundle again with {options}.")]],
        notes=["Installing a package does not change a bundle that is already built."],
    )
