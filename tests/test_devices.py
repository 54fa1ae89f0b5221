"""GPUs and drivers: compiled stand-ins under the real nvidia-ml-py, made-up kernel files, and stated machines."""

import os
import shutil
import subprocess
from dataclasses import replace

import pytest
from kit import gpu, machines
from kit.libraries import library, section
from kit.machines import codes, machine, report, torch

from torchdoctor.collect.hardware import examine_hardware
from torchdoctor.knowledge import devices
from torchdoctor.model.machine import DeviceNode, Driver, Gpu, Hardware
from torchdoctor.model.packages import Package
from torchdoctor.model.report import SetEnv

CUDA_13 = ("sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120")
ADA = Gpu("nvidia", "RTX 4090", "sm_89", "GPU-1234")
WORKING = Driver("580.95.05", "580.95.05", "13.0", "/lib/libcuda.so.1", (), 0, 0)
NVIDIA_ON_BUS, AMD_ON_BUS = ("10de", "2684", "030000"), ("1002", "744c", "030000")


def with_driver(env, nvml=None, cuda=None, folder="driver"):
    files = {"libnvidia-ml.so.1": nvml or gpu.nvml(), "libcuda.so.1": cuda or gpu.libcuda()}
    env.variables["LD_LIBRARY_PATH"] = env.folder(folder, files)


@pytest.fixture
def cuda(env):
    env.torch("2.9.0", "cu130", targets=CUDA_13)
    return env


def test_a_working_gpu_gets_a_kernel_and_no_finding(cuda):
    with_driver(cuda)
    result = cuda.check("--require-gpu")
    assert result.findings == []
    assert result.json["examined"]["devices"] == ["Test GPU (sm_89)", "driver 580.95.05"]
    assert "a kernel on the device" in result.json["examined"]["passed"]


def test_a_kernel_that_fails_is_found_although_all_looks_well(env):
    env.torch(
        "2.9.0",
        "cu130",
        compute="if device: raise RuntimeError('CUDA error: no kernel image is available for execution on the device')",
    )
    with_driver(env)
    assert env.check().codes == ["gpu-arch-unsupported"]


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


def test_driver_too_old_and_forward_compatibility(cuda):
    old = gpu.nvml("550.54.14", 12040)
    with_driver(cuda, old, gpu.libcuda(12040))
    result = cuda.check()
    assert result.codes == ["driver-too-old"]
    assert "needs CUDA 13.0, and the NVIDIA driver 550.54.14 supports only 12.4" in result.said
    with_driver(cuda, old, gpu.libcuda(13000))
    assert cuda.check().findings == []


@pytest.mark.parametrize(
    ("nvml", "status", "expected"),
    [
        ("return 0", 802, "driver-not-ready"),
        ("return 0", 999, "driver-not-ready"),
        ("return 0", 803, "driver-mismatch"),
        ("return 18", 803, "driver-mismatch"),
        ("return 0", 46, "device-busy"),
    ],
)
def test_what_the_driver_answers(cuda, nvml, status, expected):
    with_driver(cuda, gpu.nvml(init=nvml), gpu.libcuda(init=status))
    assert cuda.check().codes == [expected]


def test_a_driver_that_hangs(cuda):
    with_driver(cuda, gpu.nvml(init="for (;;) pause()"))
    assert cuda.check("--timeout", "3").codes == ["driver-not-ready"]


@pytest.mark.parametrize(("folder", "way"), [("lib/stubs", ("--quick",)), ("anywhere", ())])
def test_stub_found_first(cuda, folder, way):
    with_driver(cuda, gpu.nvml(init="return 9"), gpu.libcuda(version_status=34), folder)
    result = cuda.check(*way)
    assert (result.codes, result.plan) == (
        ["driver-stub"],
        [{"kind": "setenv", "name": "LD_LIBRARY_PATH", "value": None}],
    )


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


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ("--gpu sm_61", ["gpu-arch-unsupported"]),
        ("--gpu sm_89 --gpu sm_61", ["gpu-arch-unsupported"]),
        ("--gpu sm_89 --driver 550.54.14", ["driver-too-old"]),
        ("--driver 550", ["driver-too-old"]),
        ("--gpu gfx1100", ["gpu-unused"]),
        ("--gpu sm_121 --driver 580.95.05 --require-gpu", []),
        ("--gpu sm_89 --driver 580", []),
    ],
)
def test_stated_machines(cuda, stated, expected):
    result = cuda.check("--quick", *stated.split())
    assert (result.codes, result.status) == (expected, len(expected))


@pytest.mark.parametrize(("size", "expected"), [(0, ["driver-stub"]), (6 << 20, [])])
def test_libtpu_that_is_picked_must_be_real(env, size, expected):
    env.torch()
    env.add("torch_xla", "2.8.0", {"torch_xla/__init__.py": ""})
    env.variables["TPU_LIBRARY_PATH"] = (
        env.folder("tpu", {"libtpu.so": library("libtpu.so") + bytes(size)}) / "libtpu.so"
    )
    assert env.check().codes == expected


@pytest.mark.parametrize(
    ("target", "arch", "cuda", "runs"),
    [
        ("sm_80", "sm_89", "", True),
        ("sm_86", "sm_80", "", False),
        ("sm_90", "sm_100", "", False),
        ("compute_75", "sm_120", "", True),
        ("compute_90", "sm_86", "", False),
        ("sm_90a", "sm_90", "", True),
        ("compute_90a", "sm_100", "", False),
        ("sm_100a", "sm_103", "", False),
        ("sm_100f", "sm_103", "", True),
        ("compute_100f", "sm_120", "", False),
        ("sm_101", "sm_110", "", True),
        ("sm_80", "sm_87", "12.6", False),
        ("sm_80", "sm_87", "13.2", True),
        ("gfx1100", "gfx1101", "", False),
        ("gfx11-generic", "gfx1151", "", True),
        ("gfx10-3-generic", "gfx1010", "", False),
    ],
)
def test_which_code_runs_where(target, arch, cuda, runs):
    assert devices.runs(target, arch, cuda) == runs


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


def test_container_that_was_not_given_the_hosts_gpu(linux, tmp_path):
    hardware = examine_hardware(
        machines.LINUX, gpu.kernel_files(tmp_path, pci=[NVIDIA_ON_BUS], modules=["nvidia"], nvidia_version="580.95.05")
    )
    assert codes(machines.on(machine(torch(), hardware=hardware), container=True)) == ["gpu-hidden"]
    assert codes(machines.on(machine(torch(variant="cpu"), hardware=hardware), container=True)) == []


def test_a_user_outside_the_group_of_the_device(env, tmp_path):
    """The whole program, in a private mount namespace with a made-up /sys and /dev."""
    if os.getuid() or not shutil.which("setpriv") or subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip("needs root, to mount and to drop its rights")
    env.torch(variant="rocm6.4", targets=("gfx1100",))
    root = gpu.kernel_files(
        tmp_path / "kernel", pci=[AMD_ON_BUS], kfd=[110000], modules=["amdgpu"], nodes=["kfd", "null", "urandom"]
    )
    script = f"""mount --bind {root}/sys /sys; for n in null urandom; do mount --bind /dev/$n {root}/dev/$n; done
    mount --rbind {root}/dev /dev; exec setpriv --bounding-set=-all --inh-caps=-all "$@" """
    env.with_torchdoctor()
    command = ["unshare", "-m", "sh", "-ec", script, "-", env.python, "-m", "torchdoctor"]
    for mode, expected in (
        (0o660, "No problem found"),
        (0o060, "error[gpu-permission]: this user may not open /dev/kfd"),
    ):
        os.chmod(f"{root}/dev/kfd", mode)
        assert expected in subprocess.run(command, env=env.environ, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("value", "expected"),
    [("0", []), ("GPU-12", []), ("0,7", []), ("1", ["error"]), ("GPU-ffff", ["error"]), ("", ["warning"])],
)
def test_visibility_variable(value, expected):
    snapshot = machine(torch(), hardware=Hardware((ADA,), WORKING), variables={"CUDA_VISIBLE_DEVICES": value})
    assert [(finding.code, finding.severity) for finding in report(snapshot).findings] == [
        ("gpu-hidden", severity) for severity in expected
    ]


def test_an_older_minor_version_is_a_note():
    snapshot = machine(torch(), hardware=Hardware((ADA,), replace(WORKING, version="535.54.03", cuda="12.2")))
    assert [(finding.code, finding.severity) for finding in report(snapshot).findings] == [("driver-too-old", "note")]


@pytest.mark.parametrize(("flag", "word"), [("wsl", "on Windows"), ("jetson", "JetPack")])
def test_wsl_and_jetson_get_their_own_advice(flag, word):
    snapshot = machines.on(machine(torch(), gpus=[Gpu("nvidia")]), distros=("ubuntu",), **{flag: True})
    (step,) = report(snapshot).plan
    assert word in step.text
    assert not step.command


@pytest.mark.parametrize(("arch", "value"), [("gfx1032", "10.3.0"), ("gfx1151", None), ("gfx1010", None)])
def test_override_is_offered_only_where_it_is_known_to_work(arch, value):
    hardware = Hardware((Gpu("amd", "", arch),), kernel_modules=("amdgpu",))
    snapshot = machine(torch("2.8.0", "rocm6.4", "gfx1030 gfx1100"), hardware=hardware)
    assert codes(snapshot) == ["gpu-arch-unsupported"]
    assert [step.value for step in report(snapshot).plan if isinstance(step, SetEnv)] == ([value] if value else [])
    if value:
        assert codes(replace(snapshot, variables={"HSA_OVERRIDE_GFX_VERSION": value})) == []


def test_tpu_that_is_idle_or_held():
    tpu = Hardware((Gpu("google", "TPU v5e"),))
    snapshot = machine(torch(variant="cpu"), Package("torch_xla", "2.8.0"), hardware=tpu)
    assert codes(snapshot) == ["gpu-unused"]
    ready = replace(tpu, libtpu="/libtpu.so", libtpu_real=True)
    assert codes(replace(snapshot, hardware=ready), require_gpu=True) == []
    assert codes(replace(snapshot, hardware=replace(ready, nodes=(DeviceNode("/dev/vfio/0", holders=(77,)),)))) == [
        "device-busy"
    ]


def test_a_gpu_that_we_could_not_have_seen_is_not_called_absent():
    assert report(machines.on(machine(torch(variant="xpu")), system="windows")).findings == ()
