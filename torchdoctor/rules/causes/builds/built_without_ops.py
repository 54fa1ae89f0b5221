"""A package has its Python code, and not its compiled part."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, Change, Rebuild
from torchdoctor.model.failure import Failure, MissingModule, NotFound
from torchdoctor.model.grouping import grouped
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.causes.builds.wheels import NO_COMPILED_MODULE
from torchdoctor.rules.causes.packages.module_shadowed import MODULE_SHADOWED
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import is_absent, is_vague, reported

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
    for name, failures in grouped(_missing_compiled_parts(snapshot), _owner).items():
        if _checkout(failures[0]) or is_absent(snapshot, name):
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


@MODULE_SHADOWED.rule
def unbuilt_checkout_is_imported(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for folder, failures in grouped(_missing_compiled_parts(snapshot), _checkout).items():
        name = paths.basename(folder)
        if folder and not any(shadow.module == name for shadow in snapshot.shadows):
            elsewhere = f"If {name} is installed, start Python where it does not find {folder}, or rename that folder."
            build = f"Compile it in {paths.parent(folder)}, with `pip install --no-build-isolation -e .`."
            yield Diagnosis(
                f"{name} is imported from a source folder in which its compiled part was not built",
                explains=failures,
                about=_owner(failures[0]),
                culprits=[blame.file(folder), blame.package(name)],
                evidence=[quote(*failures)],
                fixes=[[Advice(build)]] if snapshot.collected.files else [[Advice(elsewhere)], [Advice(build)]],
                notes=["Changing torch does not help."],
                alternative_codes=["built-without-ops"],
            )


def _missing_compiled_parts(snapshot: Snapshot) -> list[Failure]:
    """Return the failures that miss a compiled module.

    torch always has its own, so there a missing one has other causes.
    """
    missing: list[Failure] = [failure for failure in snapshot.failures_of(NotFound) if _is_compiled_part(failure)]
    missing += reported(snapshot, NO_OPS, NO_COMPILED_MODULE)
    return [failure for failure in missing if _owner(failure) != "torch"]


def _is_compiled_part(failure: NotFound) -> bool:
    is_top_level = isinstance(failure, MissingModule) and bool(companions.owner_of_compiled(failure.module))
    return failure.is_compiled_part or is_top_level


def _owner(failure: Failure) -> str:
    if isinstance(failure, NotFound):
        return companions.owner_of_compiled(failure.module) or companions.distribution_for(failure.top_module)
    return failure.package


def _checkout(failure: Failure) -> str:
    """Return the folder outside site-packages from which the package was imported, if it was."""
    if not failure.frames or paths.split_site(failure.frames[-1])[0]:
        return ""
    folder = paths.parent(failure.provider or failure.frames[-1])
    while folder and companions.distribution_for(paths.basename(folder)) != _owner(failure):
        folder = paths.parent(folder)
    return folder
