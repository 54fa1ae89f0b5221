"""A compiled package and NumPy were built for different versions of NumPy's C interface."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.knowledge import releases
from torchdoctor.knowledge.signature import Signature
from torchdoctor.model.changes import Fix, Satisfy, Upgrade
from torchdoctor.model.names import numbers
from torchdoctor.model.packages import Package, Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Fallback, Tier
from torchdoctor.rules.causes.modules import NOT_INSTALLED
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.meaning import Meaning, reported
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import is_installed

NUMPY_ABI_MISMATCH = Cause(
    "numpy-abi-mismatch",
    Tier.VERSIONS,
    """A package that was compiled for NumPy 1 has met NumPy 2, or the other way round.

    torch before 2.3 (2.4.1 on Windows) still imports under NumPy 2, with a warning, and then fails with "Numpy is not
    available".
    """,
)

_NUMPY_1 = Satisfy(Requirement("numpy", "<2"))

WANTS_NUMPY_1 = Meaning(
    "numpy.wants-version-1",
    [
        Signature(
            "compiled using NumPy 1.x cannot be run in",
            "A module that was compiled using NumPy 1.x cannot be run in NumPy 2.0.2 as it may crash.",
            r"compiled using NumPy 1\.x cannot be run in (?:NumPy (?P<numpy>\d[\w.]*))?",
        ),
        Signature("_ARRAY_API not found", "AttributeError: _ARRAY_API not found"),
        Signature(
            "was removed in the NumPy 2.0 release", "AttributeError: `np.float_` was removed in the NumPy 2.0 release."
        ),
    ],
)
WANTS_NEWER_NUMPY = Meaning(
    "numpy.wants-newer",
    [
        Signature(
            "module compiled against API version",
            "RuntimeError: module compiled against API version 0x14 but this version of numpy is 0x12",
        )
    ],
)
# These two do not say which side is the older.
OTHER_NUMPY = Meaning(
    "numpy.other-version",
    [
        Signature("multiarray failed to import", "ImportError: numpy.core.multiarray failed to import"),
        Signature(
            "numpy.dtype size changed", "ValueError: numpy.dtype size changed, may indicate binary incompatibility."
        ),
    ],
)
TORCH_HAS_NO_NUMPY = Meaning(
    "torch.numpy-unavailable",
    [Signature("Numpy is not available", "RuntimeError: Numpy is not available", implies={"package": "torch"})],
)


def _version_is_unknown(snapshot: Snapshot) -> bool:
    numpy = snapshot.package("numpy")
    return not numpy.version if numpy else not snapshot.collected.files


_NUMPY_2_BY_MESSAGE = Fallback(
    WANTS_NUMPY_1,
    "{package} was built for NumPy 1, and NumPy 2 is installed",
    fix=_NUMPY_1,
    culprit=blame.package("numpy"),
    when=lambda snapshot: _version_is_unknown(snapshot) and not reported(snapshot, WANTS_NEWER_NUMPY),
)
NUMPY_ABI_MISMATCH.fallback(_NUMPY_2_BY_MESSAGE)
NUMPY_ABI_MISMATCH.fallback(replace(_NUMPY_2_BY_MESSAGE, meaning=OTHER_NUMPY))
NUMPY_ABI_MISMATCH.fallback(replace(_NUMPY_2_BY_MESSAGE, meaning=TORCH_HAS_NO_NUMPY, others=["not-installed"]))
NOT_INSTALLED.fallback(
    Fallback(
        TORCH_HAS_NO_NUMPY,
        "numpy is not installed for this Python, and the program asks torch for an array",
        fix=Satisfy(Requirement("numpy")),
        culprit=blame.package("numpy"),
        when=lambda snapshot: snapshot.collected.files and not snapshot.package("numpy"),
    )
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
        fixes=[[Upgrade("numpy")]],
        confidence="confirmed" if stated else "likely",
    )


@NUMPY_ABI_MISMATCH.rule
def built_for_numpy_1(snapshot: Snapshot) -> Iterator[Diagnosis]:
    numpy = snapshot.package("numpy")
    if not numpy or numbers(numpy.version) < (2,):
        return
    failures = reported(snapshot, WANTS_NUMPY_1, OTHER_NUMPY, TORCH_HAS_NO_NUMPY)
    old_torch = _torch_for_numpy_1(snapshot)
    if not failures and not (old_torch and snapshot.collected.only_files):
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


def _torch_for_numpy_1(snapshot: Snapshot) -> Package | None:
    torch = snapshot.torch
    if not torch or not torch.version or torch.conda_name:  # conda rebuilt old releases for NumPy 2
        return None
    return None if releases.supports_numpy2(torch.version, snapshot.host.system) else torch
