"""The build of torch and the hardware do not meet."""

import pytest
from kit import gpu, machines
from kit.gpu import AMD_ON_BUS, NVIDIA_ON_BUS, with_driver
from kit.machines import codes, machine, report, torch

from torchdoctor.collect.hardware import examine_hardware


def test_a_working_gpu_gets_a_kernel_and_no_finding(cuda):
    with_driver(cuda)
    result = cuda.check("--require-gpu")
    assert result.findings == []
    assert result.json["examined"]["devices"] == ["Test GPU (sm_89)", "driver 580.95.05"]
    assert "a kernel on the device" in result.json["examined"]["passed"]


def test_cuda_build_with_no_gpu_is_a_note_unless_one_is_required(cuda):
    assert [(finding["code"], finding["severity"]) for finding in cuda.check().findings] == [("gpu-unused", "note")]
    assert cuda.check("--require-gpu").status == 1


def test_cpu_build_beside_a_gpu(env):
    env.torch("2.9.0")
    with_driver(env)
    result = env.check()
    assert (result.codes, result.status) == (["gpu-unused"], 0)
    assert env.check("--strict").status == env.check("--require-gpu").status == 1
    assert env.check("--strict", "--ignore", "gpu-unused").status == 0


@pytest.mark.parametrize(
    ("variant", "kernel", "expected"),
    [
        ("cu128", {"pci": [NVIDIA_ON_BUS], "modules": ["nouveau"]}, ["driver-missing"]),
        ("cpu", {"pci": [NVIDIA_ON_BUS]}, ["gpu-unused"]),
        ("cpu", {"pci": [("10de", "22ba", "040300")]}, []),  # its sound card
        ("cu128", {"pci": [AMD_ON_BUS], "kfd": [110000], "modules": ["amdgpu"]}, ["gpu-unused"]),
        (
            "rocm6.4",
            {"pci": [AMD_ON_BUS], "kfd": [110000], "modules": ["amdgpu"], "nodes": ["kfd", "dri/renderD128"]},
            [],
        ),
        ("rocm6.4", {"pci": [AMD_ON_BUS]}, ["driver-missing"]),
        ("cpu", {"pci": [AMD_ON_BUS], "kfd": [90012], "modules": ["amdgpu"]}, []),  # integrated
        ("cpu", {"pci": [("8086", "3e92", "030000")]}, []),
        ("cpu", {"pci": [("8086", "56a0", "030000")]}, ["gpu-unused"]),
        ("xpu", {"pci": [("8086", "56a0", "030000")], "modules": ["i915"], "nodes": ["dri/renderD128"]}, []),
    ],
)
def test_hardware_from_the_kernels_files(linux, tmp_path, variant, kernel, expected):
    hardware = examine_hardware(machines.LINUX, gpu.kernel_files(tmp_path, **kernel))
    assert codes(machine(torch(variant=variant), hardware=hardware)) == expected


def test_a_gpu_that_we_could_not_have_seen_is_not_called_absent():
    assert report(machines.on(machine(torch(variant="xpu")), system="windows")).findings == ()
