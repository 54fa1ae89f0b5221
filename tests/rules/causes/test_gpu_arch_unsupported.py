"""A build holds no code for this GPU."""

from dataclasses import replace

import pytest
from kit import gpu
from kit.findings import Containing, Finding, alarms, pasted, raising
from kit.gpu import ADA, NO_KERNEL_IMAGE, PASCAL, amd, nvidia, show_to_torch, with_driver
from kit.libraries import section
from kit.machines import after_kernel, codes, extension, machine, on, report, severities, torch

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


def test_an_old_card_beside_one_that_works_is_a_warning_and_hiding_it_fixes_that(cuda):
    with_driver(cuda, gpu.nvml(capabilities=(61, 89)))
    show_to_torch(cuda, ("New", "sm_89", "pass"), ("Old", "sm_61", NO_KERNEL_IMAGE))  # CUDA's order is not NVML's
    result = cuda.check("--require-gpu")
    assert (result.codes, result.status) == (["gpu-arch-unsupported"], 0)
    assert result.alarms[0]["summary"].endswith("Old (sm_61)")
    assert result.plan == [{"kind": "setenv", "name": "CUDA_VISIBLE_DEVICES", "value": "0"}]
    cuda.follow(result.plan)
    assert cuda.check().findings == []


def test_each_extension_is_judged(cuda):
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


NO_IMAGE = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
NO_FUNCTION = "RuntimeError: HIP error: invalid device function"
FOR_RDNA = torch("2.8.0", "rocm6.4", "gfx1030 gfx1100")


def test_a_ryzens_graphics_beside_a_radeon():
    snapshot = machine(FOR_RDNA, hardware=amd("gfx1036", "gfx1100"))
    assert codes(snapshot) == []
    failed = after_kernel(snapshot, NO_FUNCTION)
    summary = "torch 2.8.0+rocm6.4 holds no code for AMD GPU (gfx1036)"
    assert alarms(failed) == [Finding("gpu-arch-unsupported", summary, ["torch"], "HIP_VISIBLE_DEVICES=1")]
    assert report(failed, require_gpu=True).ok
    assert not report(raising(snapshot, NO_FUNCTION)).ok


def test_a_ryzens_graphics_are_no_substitute_for_a_card():
    snapshot = machine(torch("2.8.0", "rocm6.4", "gfx1036"), hardware=amd("gfx1201", "gfx1036"))
    assert severities(snapshot) == [("gpu-arch-unsupported", "error")]


@pytest.mark.parametrize(
    ("value", "expected"), [("GPU-1234", []), ("GPU-5678", ["error"]), ("0", []), ("0,1", ["warning"])]
)
def test_only_visible_gpus_are_judged(value, expected):
    snapshot = machine(
        torch("2.9.0", "cu130", "sm_80"), hardware=nvidia(PASCAL, ADA), variables={"CUDA_VISIBLE_DEVICES": value}
    )
    assert [finding.severity for finding in report(snapshot).findings] == expected


def test_the_better_card_gets_another_build_and_is_not_hidden():
    hardware = nvidia(ADA, Gpu("nvidia", "RTX 5090", "sm_120"))
    snapshot = after_kernel(machine(torch("2.8.0", "cu126", "sm_80"), hardware=hardware), NO_IMAGE)
    assert [finding.fix for finding in alarms(snapshot)] == [Containing("pip install --force-reinstall torch==2.8.0")]


def test_an_extension_is_judged_although_torch_lacks_another_gpu():
    packages = torch("2.9.0", "cu130", "sm_80"), extension("xformers", "0.0.32", "cu130", "sm_90")
    findings = alarms(machine(*packages, hardware=nvidia(ADA, PASCAL)))
    assert [finding.summary for finding in findings if finding.code == "gpu-arch-unsupported"] == [
        "xformers 0.0.32 holds no code for RTX 4090 (sm_89)",
        "torch 2.9.0+cu130 holds no code for GT 1030 (sm_61)",
    ]


@pytest.mark.parametrize(("value", "expected"), [("10.3.0", []), ("11.0.0", ["gpu-arch-unsupported"])])
def test_an_override_for_one_gpu(value, expected):
    variables = {"HSA_OVERRIDE_GFX_VERSION_2": value}
    assert codes(machine(FOR_RDNA, hardware=amd("gfx1100", "gfx1032"), variables=variables)) == expected


def test_an_extension_on_the_stack_is_compiled_again():
    text = f'{NO_IMAGE}\n  File "/home/sam/mmcv/mmcv/ops/focal_loss.py", line 60, in forward\n'
    fix = Containing("TORCH_CUDA_ARCH_LIST")
    assert alarms(pasted(text)) == [Finding("gpu-arch-unsupported", "mmcv holds no code for this GPU", ["mmcv"], fix)]


def test_a_rocm_torch_beside_a_geforce_is_not_fitted_to_the_processors_graphics():
    hardware = replace(amd("gfx1036"), gpus=(ADA, *amd("gfx1036").gpus), driver=gpu.WORKING)
    (finding,) = report(machine(FOR_RDNA, hardware=hardware)).findings
    assert finding.remedies[0].title == "install torch 2.8.0 for CUDA 12.8"


def test_a_radeon_890m_is_the_processors_graphics():
    snapshot = machine(FOR_RDNA, hardware=amd("gfx1150", "gfx1100"))
    assert codes(snapshot) == []
    assert [finding.fix for finding in alarms(after_kernel(snapshot, NO_FUNCTION))] == ["HIP_VISIBLE_DEVICES=1"]


def test_a_uuid_that_cannot_be_matched_is_taken_for_a_card():
    variables = {"ROCR_VISIBLE_DEVICES": "GPU-f980f88ef31631a2"}
    assert codes(machine(FOR_RDNA, hardware=amd("gfx1036", "gfx1100"), variables=variables)) == []


def test_an_extension_on_a_jetson_is_compiled_again():
    packages = torch("2.8.0", "cu126", "sm_87"), extension("flash-attn", "2.8.3", "cu126", "sm_80")
    snapshot = on(machine(*packages, hardware=nvidia(Gpu("nvidia", "Orin", "sm_87"))), jetson=True)
    assert "--no-binary flash-attn" in alarms(snapshot)[0].fix
