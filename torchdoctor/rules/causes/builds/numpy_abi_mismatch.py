"""A package and NumPy do not fit: it was compiled for another C interface, or uses a name that NumPy 2 removed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.knowledge import releases
from torchdoctor.model import steps
from torchdoctor.model.changes import Advice, Change, Fix, Reinstall, Satisfy, Upgrade
from torchdoctor.model.failure import Reported
from torchdoctor.model.names import is_version, numbers, public
from torchdoctor.model.packages import Package, Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Fallback, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import (
    BLAMED_PACKAGE,
    callers,
    found_on_disk,
    involves,
    is_absent,
    is_installed,
    reported,
)

NUMPY_ABI_MISMATCH = Cause(
    "numpy-abi-mismatch",
    Tier.VERSIONS,
    """A package that was compiled for NumPy 1 has met NumPy 2, or the other way round.

    torch before 2.3 (2.4.1 on Windows) still imports under NumPy 2, with a warning, and then fails with "Numpy is not
    available".
    """,
)

_NUMPY_1 = Satisfy(Requirement("numpy", "<2"))
_LAST_NUMPY_1 = "1.26"
_LAST_API_OF_NUMPY_1 = 0x11


def _user_of_numpy(snapshot: Snapshot, failure: Reported) -> str:
    """Return the package that was built for another NumPy.

    NumPy raises these errors in its own frames, about its caller.
    """
    if failure.package != "numpy":
        return failure.package
    return next(iter(callers(failure, besides="numpy")), "")


WANTS_NUMPY_1 = "numpy.wants-version-1"
BLAMED_PACKAGE[WANTS_NUMPY_1] = _user_of_numpy
REMOVED_NAME = "numpy.removed-name"
BLAMED_PACKAGE[REMOVED_NAME] = _user_of_numpy
WANTS_NEWER_NUMPY = "numpy.wants-newer"
BLAMED_PACKAGE[WANTS_NEWER_NUMPY] = _user_of_numpy
OTHER_NUMPY = "numpy.other-version"
BLAMED_PACKAGE[OTHER_NUMPY] = _user_of_numpy
TORCH_HAS_NO_NUMPY = "torch.numpy-unavailable"


def _version_is_unknown(snapshot: Snapshot) -> bool:
    numpy = snapshot.package("numpy")
    return not numpy.version if numpy else not is_absent(snapshot, "numpy")


_NUMPY_2_BY_MESSAGE = Fallback(
    WANTS_NUMPY_1,
    "{package} was built for NumPy 1, and NumPy 2 is installed",
    fix=_NUMPY_1,
    culprit=blame.package("numpy"),
    when=lambda snapshot: _version_is_unknown(snapshot) and not reported(snapshot, WANTS_NEWER_NUMPY),
)
NUMPY_ABI_MISMATCH.fallback(_NUMPY_2_BY_MESSAGE)
NUMPY_ABI_MISMATCH.fallback(replace(_NUMPY_2_BY_MESSAGE, message_id=OTHER_NUMPY))
NUMPY_ABI_MISMATCH.fallback(
    replace(_NUMPY_2_BY_MESSAGE, message_id=TORCH_HAS_NO_NUMPY, alternative_codes=["not-installed"])
)


@NUMPY_ABI_MISMATCH.rule
def numpy_is_too_old(snapshot: Snapshot) -> Iterator[Diagnosis]:
    numpy = snapshot.package("numpy")
    stated, undirected = reported(snapshot, WANTS_NEWER_NUMPY), reported(snapshot, OTHER_NUMPY)
    if not stated and not (undirected and is_installed(snapshot, "numpy", "<2")):
        return
    # "Numpy is not available" follows from these. By itself it has too many causes.
    failures = [*stated, *undirected, *reported(snapshot, TORCH_HAS_NO_NUMPY)]
    installed = f"numpy {numpy.version}" if numpy and numpy.version else "the one installed"
    yield Diagnosis(
        f"{failures[0].package or 'a package'} was built for a newer NumPy than {installed}",
        explains=failures,
        about=failures[0].package,
        culprits=[blame.package("numpy"), blame.package(failures[0].package)],
        evidence=[quote(*failures)],
        fixes=[[_newer_numpy(snapshot, failures)]],
        confidence="confirmed" if stated else "likely",
    )


def _newer_numpy(snapshot: Snapshot, failures: list[Reported]) -> Change:
    old_torch = _torch_for_numpy_1(snapshot)
    if not old_torch:
        return Upgrade("numpy")
    api_wanted = max(int(failure.values.get("api") or "0", 16) for failure in failures)
    if api_wanted > _LAST_API_OF_NUMPY_1 or is_installed(snapshot, "numpy", f">={_LAST_NUMPY_1}"):
        name = failures[0].package or "the package"
        return Advice(
            f"No NumPy suits both: {name} needs NumPy 2, and {old_torch} needs NumPy 1. "
            f"Install an older release of {name}, or upgrade torch and numpy together."
        )
    numpy = snapshot.package("numpy")
    newer = f">{public(numpy.version)}" if numpy and is_version(numpy.version) else f">={_LAST_NUMPY_1}"
    return Satisfy(Requirement("numpy", f"{newer},<2"))


@NUMPY_ABI_MISMATCH.rule
def built_for_numpy_1(snapshot: Snapshot) -> Iterator[Diagnosis]:
    numpy = snapshot.package("numpy")
    if not numpy or numbers(numpy.version) < (2,):
        return
    failures = reported(snapshot, WANTS_NUMPY_1, OTHER_NUMPY, TORCH_HAS_NO_NUMPY)
    old_torch = _torch_for_numpy_1(snapshot)
    is_untried = found_on_disk(snapshot, "torch") and not snapshot.passed(steps.importing("torch"))
    if not failures and not (old_torch and is_untried and not _imports_other_modules(snapshot)):
        return
    failing = (snapshot.package(failure.package) for failure in failures)
    victim = old_torch or next(filter(None, failing), None)
    name = victim.name if victim else ""
    fixes: list[Fix] = [[_NUMPY_1]]
    if victim and victim.role != "torch":
        fixes.append([Upgrade(name)])
    is_shown = bool(old_torch or reported(snapshot, WANTS_NUMPY_1, OTHER_NUMPY))
    if is_shown:
        summary = f"{victim or 'a package'} was built for NumPy 1, and numpy {numpy.version} is installed"
    else:  # a vendor's build of a recent torch may still be for NumPy 1
        summary = f"{victim or 'torch'} cannot use numpy {numpy.version}, as happens when it was built for NumPy 1"
    yield Diagnosis(
        summary,
        explains=failures,
        about=name,
        culprits=[blame.package("numpy"), blame.package(name)],
        evidence=[quote(*failures) or "its wheels were compiled before NumPy 2 was released"],
        fixes=fixes,
        confidence="confirmed" if is_shown else "likely",
    )


@NUMPY_ABI_MISMATCH.rule
def uses_removed_name(snapshot: Snapshot) -> Iterator[Diagnosis]:
    failures = reported(snapshot, REMOVED_NAME)
    if not failures or is_installed(snapshot, "numpy", "<2"):
        return
    name = failures[0].package
    move_on = Upgrade(name) if name else Advice("Change the program to use the name that the error suggests.")
    yield Diagnosis(
        f"{name or 'the program'} uses a name that NumPy 2 removed",
        explains=failures,
        about=name,
        culprits=[blame.package("numpy"), blame.package(name)],
        evidence=[quote(*failures)],
        fixes=[[_NUMPY_1], [move_on]],
    )


@NUMPY_ABI_MISMATCH.rule
def torch_could_not_load_numpy_1(snapshot: Snapshot) -> Iterator[Diagnosis]:
    failures = reported(snapshot, TORCH_HAS_NO_NUMPY)
    if not failures or not is_installed(snapshot, "numpy", "<2"):
        return
    summary = f"torch could not load {snapshot.package('numpy')}"
    fixes: list[Fix] = [[Reinstall("numpy")]]
    if not any(failure.source == "probe" for failure in failures):  # a probe is a fresh process
        summary += ", as happens when numpy is changed while Python is running"
        fixes.insert(0, [Advice("Restart Python, or the notebook's kernel.")])
    yield Diagnosis(
        summary,
        explains=failures,
        about="torch",
        culprits=[blame.package("numpy")],
        evidence=[quote(*failures)],
        fixes=fixes,
        confidence="possible",
    )


def _imports_other_modules(snapshot: Snapshot) -> bool:
    """Return whether the named modules were imported, and torch was not seen to fail in that."""
    return snapshot.collected.imports and not any(involves(failure, ["torch"]) for failure in snapshot.failures)


def _torch_for_numpy_1(snapshot: Snapshot) -> Package | None:
    torch = snapshot.torch
    if not torch or not torch.version or torch.conda_name:  # conda rebuilt old releases for NumPy 2
        return None
    return None if releases.supports_numpy2(torch.version, snapshot.host.system) else torch
