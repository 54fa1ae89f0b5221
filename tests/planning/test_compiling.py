"""Building an extension from its source."""

from dataclasses import replace

import pytest
from kit import machines
from kit.machines import extension, machine, report, torch

from torchdoctor.model.failure import MissingSymbol
from torchdoctor.model.machine import Tools
from torchdoctor.model.report import Manual, Run


def stale(name):
    return (MissingSymbol(symbol="_ZN2at3addEl", needer=f"/{name}/_C.so", package=name),)


@pytest.mark.parametrize(
    ("tools", "headers", "unfit"),
    [
        (Tools({"c++": "c++", "nvcc": "nvcc"}, {"nvcc": "13.2"}), True, []),
        (Tools({"c++": "c++", "nvcc": "nvcc"}, {"nvcc": "12.4"}), True, ["nvcc"]),
        (Tools(), False, ["c++", "Python.h", "nvcc"]),
    ],
)
def test_a_source_build_is_checked_first_and_gets_its_architectures(tools, headers, unfit):
    snapshot = machine(
        torch("2.14.1", "cu130"),
        extension("torch-scatter", "2.1.2"),
        tools=tools,
        interpreter=replace(machines.PYTHON, has_headers=headers),
        failures=stale("torch-scatter"),
    )
    result = report(snapshot, gpus=("sm_86", "sm_120"))
    assert [
        culprit.name for finding in result.findings if finding.code == "toolchain-unfit" for culprit in finding.culprits
    ] == unfit
    assert [type(step) for step in result.plan] == [Manual] * len(unfit) + [Run, Run]
    assert result.plan[-1].env == {"FORCE_CUDA": "1", "TORCH_CUDA_ARCH_LIST": "12.0;8.6"}
