"""The GPU's driver is too old, or is missing."""

from dataclasses import replace

import pytest
from kit import gpu, machines
from kit.gpu import ADA, WORKING, with_driver
from kit.machines import machine, report, torch

from torchdoctor.model.machine import Gpu, Hardware


def test_driver_too_old_and_forward_compatibility(cuda):
    old = gpu.nvml("550.54.14", 12040)
    with_driver(cuda, old, gpu.libcuda(12040))
    result = cuda.check()
    assert result.codes == ["driver-too-old"]
    assert "needs CUDA 13.0, and the NVIDIA driver 550.54.14 supports only 12.4" in result.said
    with_driver(cuda, old, gpu.libcuda(13000))
    assert cuda.check().findings == []


def test_an_older_minor_version_is_a_note():
    snapshot = machine(torch(), hardware=Hardware((ADA,), replace(WORKING, version="535.54.03", cuda="12.2")))
    assert [(finding.code, finding.severity) for finding in report(snapshot).findings] == [("driver-too-old", "note")]


@pytest.mark.parametrize(("flag", "word"), [("wsl", "on Windows"), ("jetson", "JetPack")])
def test_wsl_and_jetson_get_their_own_advice(flag, word):
    snapshot = machines.on(machine(torch(), gpus=[Gpu("nvidia")]), distros=("ubuntu",), **{flag: True})
    (step,) = report(snapshot).plan
    assert word in step.text
    assert not step.command
