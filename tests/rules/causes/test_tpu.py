"""Everything about torch_xla and TPUs."""

from dataclasses import replace

import pytest
from kit.findings import Containing, Finding, alarms, pasted, traceback
from kit.libraries import library
from kit.machines import codes, machine, torch

from torchdoctor.model.machine import DeviceNode, Gpu, Hardware
from torchdoctor.model.packages import Package


@pytest.mark.parametrize(("size", "expected"), [(0, ["driver-stub"]), (6 << 20, [])])
def test_libtpu_that_is_picked_must_be_real(env, size, expected):
    env.torch()
    env.add("torch_xla", "2.8.0", {"torch_xla/__init__.py": ""})
    env.variables["TPU_LIBRARY_PATH"] = (
        env.folder("tpu", {"libtpu.so": library("libtpu.so") + bytes(size)}) / "libtpu.so"
    )
    assert env.check().codes == expected


def test_tpu_that_is_idle_or_held():
    tpu = Hardware((Gpu("google", "TPU v5e"),))
    snapshot = machine(torch(variant="cpu"), Package("torch_xla", "2.8.0"), hardware=tpu)
    assert codes(snapshot) == ["gpu-unused"]
    ready = replace(tpu, libtpu="/libtpu.so", libtpu_real=True)
    assert codes(replace(snapshot, hardware=ready), require_gpu=True) == []
    assert codes(replace(snapshot, hardware=replace(ready, nodes=(DeviceNode("/dev/vfio/0", holders=(77,)),)))) == [
        "device-busy"
    ]


def test_torch_xla_without_libtpu():
    assert alarms(pasted(traceback("ModuleNotFoundError: No module named 'libtpu'", "torch_xla"))) == [
        Finding(
            "not-installed",
            "libtpu is not installed for this Python, and torch_xla needs it",
            ["libtpu"],
            Containing("pip install torch_xla[tpu]"),
        )
    ]
