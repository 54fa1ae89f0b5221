"""The processor lacks instructions that a binary uses."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.model import variables
from torchdoctor.model.changes import Advice, Fix, SetVariable
from torchdoctor.model.failure import Crash
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote

CPU_UNSUPPORTED = Cause(
    "cpu-unsupported",
    Tier.HOST,
    'A binary uses instructions, such as AVX2, that this processor or virtual machine lacks: "Illegal instruction".',
)


@CPU_UNSUPPORTED.rule
def illegal_instruction(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for crash in snapshot.failures_of(Crash):
        if crash.ending != "SIGILL":
            continue
        name = crash.package
        if not name and snapshot.torch and not snapshot.collected.files:  # the text speaks of torch alone
            name = "torch"
        evidence = [quote(crash)]
        if crash.opened:
            evidence.append(f"it happened while loading {crash.opened}")
        if snapshot.host.processor:
            evidence.append(f"the processor is {snapshot.host.processor}")
        other_build = Advice(
            f"Use another release of {name or 'the package'}, or compile it on this machine. "
            "In a virtual machine, pass the host's processor type through."
        )
        forcing = [variable for variable in variables.FORCE_INSTRUCTIONS if variable in snapshot.variables]
        fixes: list[Fix] = [[SetVariable(variable, None)] for variable in forcing]
        yield Diagnosis(
            f"{name or 'a library'} uses instructions that this processor does not have",
            explains=[crash],
            about=name,
            culprits=[blame.package(name), blame.system("processor")],
            evidence=evidence,
            fixes=[*fixes, [other_build]],
            alternative_codes=["import-crashed"],
        )
