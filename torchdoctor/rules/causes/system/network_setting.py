"""torch.distributed is told to use an interface, an address or a port that this machine cannot."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.model.changes import Advice, SetVariable
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import listed, quote
from torchdoctor.rules.queries import reported

NETWORK_SETTING = Cause(
    "network-setting",
    Tier.HOST,
    """torch.distributed is told to use an interface, an address or a port that this machine cannot.

    A job script from another cluster often brings GLOO_SOCKET_IFNAME, NCCL_SOCKET_IFNAME or MASTER_ADDR with it.
    """,
)

_NOT_THE_PACKAGES = "Reinstalling torch or NCCL does not help."


def _choose_interface(variable: str) -> str:
    return (
        f"Set {variable} to the interface that joins the nodes, which `ip -brief address` lists. "
        "For a job on one machine, that is lo (lo0 on macOS)."
    )


GLOO_NO_ADDRESS = "gloo.no-address"

NCCL_NO_INTERFACE = "nccl.no-interface"


@NETWORK_SETTING.rule
def variable_names_absent_interface(snapshot: Snapshot) -> Iterator[Diagnosis]:
    interfaces = snapshot.limits.interfaces
    for message_id, variable in ((GLOO_NO_ADDRESS, "GLOO_SOCKET_IFNAME"), (NCCL_NO_INTERFACE, "NCCL_SOCKET_IFNAME")):
        failures, value = reported(snapshot, message_id), snapshot.variables.get(variable)
        if not failures or not value or not interfaces:
            continue
        problem = "has no address" if value in interfaces else "this machine does not have"
        yield Diagnosis(
            f"{variable} names the interface {value}, which {problem}",
            explains=failures,
            about="torch",
            culprits=[blame.variable(variable)],
            evidence=[f"its interfaces are {listed(interfaces, most=8)}", quote(*failures)],
            fixes=[[SetVariable(variable, None)], [Advice(_choose_interface(variable))]],
            notes=[_NOT_THE_PACKAGES],
        )
