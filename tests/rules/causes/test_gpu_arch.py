"""A build holds no code for this GPU."""

from dataclasses import replace

import pytest
from kit import gpu
from kit.findings import Containing, Finding, alarms, pasted, raising
from kit.gpu import with_driver
from kit.libraries import section
from kit.machines import codes, extension, machine, report, torch

from torchdoctor.model.machine import Gpu, Hardware
from torchdoctor.model.report import SetEnv


def test_a_kernel_that_fails_is_found_although_all_looks_well(env):
    env.torch(
        "2.9.0",
        "cu130",
        compute="if device: raise RuntimeError('CUDA error: no kernel image is available for execution on the device')",
    )
    with_driver(env)
    assert env.check().codes == ["gpu-arch-unsupported"]


def test_each_of_mixed_gpus_and_each_extension_is_judged(cuda):
    with_driver(cuda, gpu.nvml(capabilities=(89, 61)))
    result = cuda.check()
    assert [(finding["code"], finding["severity"]) for finding in result.alarms] == [
        ("gpu-arch-unsupported", "warning")
    ]
    assert result.alarms[0]["summary"].endswith("Test GPU (sm_61)")
    with_driver(cuda, gpu.nvml(capabilities=(120,)))
    cuda.extension(needs=("libc10_cuda.so",), code=section(".nv_fatbin", gpu.fatbin("sm_80")))
    assert cuda.check().alarms[0]["culprits"] == [{"kind": "package", "name": "torch-scatter"}]
    cuda.extension(needs=("libc10_cuda.so",), code=section(".nv_fatbin", gpu.fatbin("sm_80", "compute_80")))
    assert cuda.check().findings == []


def test_one_stray_kernel_is_not_support(env):
    env.torch("2.9.0", "cu130", targets=("sm_90",) * 9 + ("sm_61",))
    assert env.check("--quick", "--gpu", "6.1").codes == ["gpu-arch-unsupported"]


@pytest.mark.parametrize(("arch", "value"), [("gfx1032", "10.3.0"), ("gfx1151", None), ("gfx1010", None)])
def test_override_is_offered_only_where_it_is_known_to_work(arch, value):
    hardware = Hardware((Gpu("amd", "", arch),), kernel_modules=("amdgpu",))
    snapshot = machine(torch("2.8.0", "rocm6.4", "gfx1030 gfx1100"), hardware=hardware)
    assert codes(snapshot) == ["gpu-arch-unsupported"]
    assert [step.value for step in report(snapshot).plan if isinstance(step, SetEnv)] == ([value] if value else [])
    if value:
        assert codes(replace(snapshot, variables={"HSA_OVERRIDE_GFX_VERSION": value})) == []


def test_a_bare_missing_kernel_is_torchs_where_there_is_no_extension():
    error = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
    fix = Containing("Install a build that has this GPU's architecture")
    assert alarms(pasted(error)) == [
        Finding("gpu-arch-unsupported", "torch holds no code for this GPU", ["torch"], fix)
    ]
    assert alarms(raising(machine(torch(), extension("xformers", "0.0.32", "cu128")), error)) == [
        Finding("gpu-arch-unsupported", "a package holds no code for this GPU", [], fix)
    ]
