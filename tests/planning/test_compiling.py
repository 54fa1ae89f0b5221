"""Building an extension from its source."""

from dataclasses import replace

import pytest
from kit import machines
from kit.gpu import ADA, PASCAL, nvidia
from kit.machines import extension, machine, report, torch

from torchdoctor.model.failure import MissingSymbol
from torchdoctor.model.machine import Tools
from torchdoctor.model.report import Manual, Run


def stale(name):
    return (MissingSymbol(symbol="_ZN2at3addEl", needed_by=f"/{name}/_C.so", package=name),)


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


@pytest.mark.parametrize(
    ("variant", "gpus", "variables"),
    [
        ("cu130", [], {"FORCE_CUDA": "1", "TORCH_CUDA_ARCH_LIST": "8.0;9.0"}),  # a login node
        ("cpu", [], {"FORCE_ONLY_CPU": "1"}),
        ("cpu", [ADA, PASCAL], {"FORCE_CUDA": "1", "TORCH_CUDA_ARCH_LIST": "8.9"}),  # torch cannot use the second
    ],
)
def test_a_gpu_build_stays_one_and_is_for_the_gpus_that_torch_can_use(variant, gpus, variables):
    packages = torch("2.14.1", "cu130", "sm_80 sm_90 compute_90"), extension("torch-scatter", "2.1.2", variant)
    snapshot = machine(*packages, hardware=nvidia(*gpus, cuda_status=None), failures=stale("torch-scatter"))
    assert report(snapshot).plan[-1].env == variables
