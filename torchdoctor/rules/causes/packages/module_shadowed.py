"""A file or folder that comes earlier on sys.path hides a module."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions
from torchdoctor.model import paths
from torchdoctor.model.changes import DropEntry, Fix, RenameFile
from torchdoctor.model.failure import Failure, NotFound, Reported
from torchdoctor.model.grouping import grouped
from torchdoctor.model.packages import Shadow
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.trials import cured_by

MODULE_SHADOWED = Cause(
    "module-shadowed",
    Tier.HIDDEN_MODULE,
    """A file or folder that comes earlier on sys.path hides torch, a package that it needs, or a standard module.

    The usual ones are a script saved as torch.py or random.py, a source checkout in the current directory, and another
    environment on PYTHONPATH.
    """,
)

_FRAMES_THAT_COUNT = 6


@MODULE_SHADOWED.rule
def earlier_on_path(snapshot: Snapshot) -> Iterator[Diagnosis]:
    # The installed copies that one PYTHONPATH entry brings are one fault.
    for shadows in grouped(snapshot.shadows, lambda shadow: shadow.entry if shadow.usable else shadow.path).values():
        shadow = min(shadows, key=lambda shadow: (not _naming(snapshot, shadow), shadow.module != "torch"))
        is_script = shadow.path.endswith(".py") and not shadow.usable
        fix: Fix = [RenameFile(shadow.path)]
        if shadow.variable and not is_script:
            fix = [DropEntry(shadow.variable, shadow.entry)]
        failures = _caused_by(snapshot, shadow, fix)
        hides_torch = not shadow.usable and not shadow.standard and companions.is_torch_related(shadow.module)
        if failures or (hides_torch and (is_script or snapshot.collected.only_files)):
            yield _shadowed(snapshot, shadow, failures, fix, paths.basename(shadow.path) if is_script else shadow.path)


def _caused_by(snapshot: Snapshot, shadow: Shadow, fix: Fix) -> list[Failure]:
    named = [] if shadow.usable else _naming(snapshot, shadow)
    # A trial leaves out a whole folder, so it cannot tell its files apart. If the error names one, the rest are clear.
    if not named and any(_naming(snapshot, other) for other in snapshot.shadows if not other.usable):
        return []
    return [*named, *cured_by(snapshot, fix)]


def _naming(snapshot: Snapshot, shadow: Shadow) -> list[Failure]:
    """Return the failures that name the shadow's file or its module."""
    named = []
    for failure in snapshot.failures:
        files = (*failure.frames[-_FRAMES_THAT_COUNT:], failure.provider, failure.needed_by)
        if _module_named_by(failure) == shadow.module or any(paths.is_within(path, shadow.path) for path in files):
            named.append(failure)
    return named


def _module_named_by(failure: Failure) -> str:
    if isinstance(failure, Reported):
        return failure.values.get("module", "")
    return failure.top_module if isinstance(failure, NotFound) else ""


def _shadowed(snapshot: Snapshot, shadow: Shadow, failures: list[Failure], fix: Fix, name: str) -> Diagnosis:
    if snapshot.collected.files and not shadow.hidden:
        hidden = shadow.module
    elif shadow.standard:
        hidden = f"Python's own {shadow.module} module"
    else:
        hidden = f"the installed {shadow.module}"
    evidence = [f"`import {shadow.module}` finds {shadow.path}"]
    if shadow.variable:
        evidence[0] += f", through {shadow.variable}"
    if shadow.hidden:
        evidence.append(f"the real one is {shadow.hidden}")
    return Diagnosis(
        f"{name} hides {hidden}",
        explains=failures,
        about=shadow.module,
        culprits=[blame.file(shadow.path), blame.variable(shadow.variable)],
        evidence=[*evidence, quote(*failures)],
        fixes=[fix],
        notes=["Reinstalling does not help: the installed files are not the ones being read."],
    )
