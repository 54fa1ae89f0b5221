"""Everything about torch_xla and TPUs."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.model.changes import Advice, Change, Satisfy, SetVariable
from torchdoctor.model.packages import Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Fallback
from torchdoctor.rules.causes.gpu.driver_state import DRIVER_STUB
from torchdoctor.rules.causes.gpu.gpu_access import DEVICE_BUSY, held_by
from torchdoctor.rules.causes.gpu.gpu_unused import GPU_UNUSED
from torchdoctor.rules.causes.packages.not_installed import NOT_INSTALLED
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.queries import reported

_NO_PROOF = "A device named xla:0 is no proof that the TPU is in use."


def _with_libtpu(specifier: str = "") -> Satisfy:
    return Satisfy(Requirement("torch_xla", specifier, extras=("tpu",)))


NO_LIBTPU = "tpu.no-library"
NOT_INSTALLED.fallback(
    Fallback(
        NO_LIBTPU,
        "libtpu is not installed for this Python, and torch_xla needs it",
        fix=_with_libtpu(),
        culprit=blame.package("libtpu"),
        when=lambda snapshot: not snapshot.hardware.libtpu,
    )
)

OPENS_NO_DEVICE = "tpu.opens-no-device"
DRIVER_STUB.fallback(
    Fallback(
        OPENS_NO_DEVICE,
        "libtpu loads and claims devices, but opens none of them: it is a stand-in, and the program runs on the CPU",
        fix="Remove the stand-in from TPU_LIBRARY_PATH and the library path, and on a TPU host install the real "
        "libtpu.",
        culprit=blame.file("libtpu.so"),
        when=lambda snapshot: not snapshot.hardware.libtpu_real,
    )
)


@DRIVER_STUB.rule
def libtpu_is_not_real(snapshot: Snapshot) -> Iterator[Diagnosis]:
    hardware = snapshot.hardware
    if hardware.libtpu_real is not False or not snapshot.package("torch_xla"):
        return
    culprits = [blame.file(hardware.libtpu)]
    fix: Change = Advice("Reinstall torch_xla[tpu].")
    if snapshot.variables.get("TPU_LIBRARY_PATH") == hardware.libtpu:
        culprits.append(blame.variable("TPU_LIBRARY_PATH"))
        fix = SetVariable("TPU_LIBRARY_PATH", None)
    yield Diagnosis(
        "the libtpu that torch_xla picks is not a real one, so it cannot use a TPU",
        explains=reported(snapshot, OPENS_NO_DEVICE),
        culprits=culprits,
        evidence=[f"{hardware.libtpu} is missing, or far too small to be libtpu"],
        fixes=[[fix]],
        severity="error" if hardware.of("google") else "warning",
    )


DEVICE_FILE_BUSY = "tpu.device-file-busy"


@DEVICE_BUSY.rule
def tpu_is_held(snapshot: Snapshot) -> Iterator[Diagnosis]:
    nodes = [node for node in snapshot.hardware.nodes if node.path.startswith(("/dev/accel", "/dev/vfio"))]
    holders = [pid for node in nodes for pid in node.holders]
    if holders and snapshot.hardware.of("google") and snapshot.package("torch_xla"):
        yield held_by(holders, reported(snapshot, DEVICE_FILE_BUSY, "tpu.in-use"))


FELL_BACK_TO_CPU = "tpu.fell-back-to-cpu"


@GPU_UNUSED.rule
def tpu_is_idle(snapshot: Snapshot) -> Iterator[Diagnosis]:
    tpus, xla = snapshot.hardware.of("google"), snapshot.package("torch_xla")
    if not tpus or not xla:
        return
    fix: Change
    if not snapshot.hardware.libtpu:
        culprit, evidence, fix = blame.package("libtpu"), "no libtpu is installed", _with_libtpu(f"=={xla.version}")
    elif snapshot.variables.get("PJRT_DEVICE") == "CPU":
        culprit, evidence, fix = blame.variable("PJRT_DEVICE"), "PJRT_DEVICE is CPU", SetVariable("PJRT_DEVICE", "TPU")
    else:
        return
    yield Diagnosis(
        f"torch_xla falls back to the CPU, and leaves {tpus[0]} idle",
        explains=reported(snapshot, FELL_BACK_TO_CPU),
        culprits=[culprit],
        evidence=[evidence],
        fixes=[[fix]],
        notes=[_NO_PROOF],
        severity="warning",
    )
