"""The build of torch and the hardware do not meet."""

from dataclasses import replace

import pytest
from kit import gpu, machines
from kit.findings import Containing, Finding, alarms, importing, pasted, raising, traceback
from kit.gpu import ADA, AMD_ON_BUS, NVIDIA_ON_BUS, amd, nvidia, with_driver
from kit.machines import after_kernel, codes, machine, report, severities, torch

from torchdoctor.collect.system.hardware import examine_hardware
from torchdoctor.model.machine import DeviceNode, Driver, Gpu, Hardware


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


@pytest.mark.parametrize(
    ("variant", "host", "imports"),
    [("xpu", {"system": "windows"}, True), ("rocm6.4", {"wsl": True}, True), ("cu128", {"system": "windows"}, False)],
)
def test_where_we_cannot_see_a_required_gpu_is_unchecked(variant, host, imports):
    collected = replace(machines.EXAMINED, imports=imports)
    snapshot = machines.on(machine(torch(variant=variant), collected=collected), **host)
    result = report(snapshot, require_gpu=True)
    assert (result.ok, result.findings, [entry.what for entry in result.unchecked]) == (True, (), ["the GPU"])
    result = report(after_kernel(snapshot), require_gpu=True)
    assert (result.findings, result.unchecked) == ((), ())


def test_where_we_cannot_see_torchs_own_answer_counts():
    snapshot = machines.on(machine(torch(variant="xpu")), system="windows")
    snapshot = after_kernel(snapshot, "RuntimeError: No XPU devices are available.")
    assert severities(snapshot) == [("gpu-unused", "warning")]
    assert severities(snapshot, require_gpu=True) == [("gpu-unused", "error")]


def test_a_torch_for_a_gpu_that_we_cannot_see_is_not_replaced_for_one_that_we_can():
    assert codes(machines.on(machine(torch(variant="xpu"), hardware=nvidia(ADA)), system="windows")) == []


@pytest.mark.parametrize("device", ["e223", "b080", "b08f", "56c1"])
def test_intels_gpus_are_known(linux, tmp_path, device):
    root = gpu.kernel_files(tmp_path, pci=[("8086", device, "030000")], modules=["xe"], nodes=["dri/renderD128"])
    assert report(machine(torch(variant="xpu"), hardware=examine_hardware(machines.LINUX, root))).findings == ()


def test_a_radeon_that_needs_an_override_gets_a_torch_and_the_override():
    (finding,) = alarms(machine(torch(variant="cpu"), hardware=amd("gfx1034")))
    assert finding.fix == Containing("torch==2.8.0+rocm6.4", "HSA_OVERRIDE_GFX_VERSION=10.3.0")


@pytest.mark.parametrize(("variant", "ending"), [("cpu", "is CPU-only"), ("cu121", "finds no GPU")])
def test_a_program_that_prints_that_cuda_is_not_available(variant, ending):
    text = "torch.cuda.is_available(): False\ntorch.cuda.device_count(): 0\nos.environ['CUDA_VISIBLE_DEVICES']: 0"
    (finding,) = alarms(pasted(f"torch-2.1.0+{variant}\n{text}"))
    assert finding.code == "gpu-unused"
    assert finding.summary.endswith(ending)


def test_device_files_without_a_pci_bus_are_not_called_no_gpu():
    result = report(machine(torch(), hardware=nvidia(), collected=replace(machines.EXAMINED, imports=False)))
    assert (result.findings, [entry.what for entry in result.unchecked]) == ((), ["the GPU"])


ARC, RADEON = Gpu("intel", "Intel Arc A"), Gpu("amd", "AMD GPU", "gfx1100")
WITHOUT_CUDA = traceback("AssertionError: Torch not compiled with CUDA enabled", "torch")


@pytest.mark.parametrize(
    ("hardware", "build"),
    [
        (Hardware((Gpu("nvidia", "GT 710"), RADEON), kernel_modules=("nouveau", "amdgpu")), "+rocm"),
        (nvidia(ARC, Gpu("nvidia", "RTX 4090")), "torch==2.8.0\n"),
    ],
)
def test_of_two_makers_gpus_the_one_that_is_readiest_decides(hardware, build):
    (finding,) = alarms(machine(torch(variant="cpu"), hardware=hardware))
    assert build in finding.fix + "\n"


@pytest.mark.parametrize("hardware", [nvidia(Gpu("nvidia", arch="sm_200")), amd("gfx1900")])
def test_a_gpu_that_is_newer_than_the_tables_is_not_passed_over(hardware):
    assert severities(machine(torch(variant="cpu"), hardware=hardware)) == [("gpu-unused", "warning")]


def jetson(package, hardware):
    interpreter = replace(machines.PYTHON, machine="aarch64")
    return machines.on(machine(package, hardware=hardware, interpreter=interpreter), jetson=True)


@pytest.mark.parametrize("package", [torch("2.9.1", "cpu"), torch("2.14.1", "cu130", "sm_80")])
def test_an_ordinary_torch_on_an_orin_is_one_finding_that_names_jetpack(package):
    hardware = nvidia(Gpu("nvidia", "Orin", "sm_87"), version="540.4.0", cuda="12.6")
    assert [finding.fix for finding in alarms(jetson(package, hardware))] == [Containing("JetPack")]


@pytest.mark.parametrize("cuda", ["11.4", "12.6"])
def test_a_cpu_torch_on_a_jetson_that_lists_no_gpu(cuda):
    snapshot = jetson(torch("2.9.1", "cpu"), Hardware(driver=Driver(cuda=cuda), kernel_modules=("nvgpu",)))
    assert [(finding.code, finding.fix) for finding in alarms(snapshot)] == [("gpu-unused", Containing("JetPack"))]


def test_a_thor_gets_the_ordinary_wheel_that_has_its_code():
    snapshot = jetson(torch("2.9.1", "cu126", "sm_80 sm_90"), nvidia(Gpu("nvidia", "Thor", "sm_110")))
    assert [finding.fix for finding in alarms(snapshot)] == [Containing("whl/cu130")]


@pytest.mark.parametrize(
    ("variant", "card", "nodes", "absent"),
    [
        ("rocm6.4", RADEON, ["/dev/dri/renderD128"], "/dev/kfd"),
        ("rocm6.4", RADEON, ["/dev/kfd"], "/dev/dri"),
        ("xpu", ARC, [], "/dev/dri"),
    ],
)
def test_a_gpu_without_its_device_file_does_not_meet_the_requirement(variant, card, nodes, absent):
    hardware = Hardware((card,), kernel_modules=("amdgpu", "xe"), nodes=tuple(map(DeviceNode, nodes)))
    snapshot = machine(torch(variant=variant), hardware=hardware)
    (finding,) = report(snapshot, require_gpu=True).findings
    assert (finding.severity, finding.summary) == ("error", Containing(absent))
    assert len(report(machines.on(snapshot, container=True), require_gpu=True).findings) == 1
    assert report(after_kernel(snapshot), require_gpu=True).findings == ()


@pytest.mark.parametrize("host", [{"system": "windows"}, {"wsl": True}])
def test_where_only_the_driver_lists_gpus_none_may_mean_no_driver(host):
    text = traceback("RuntimeError: Found no NVIDIA driver on your system.", "torch")
    (finding,) = alarms(raising(machines.on(machine(torch()), **host), text))
    assert "install NVIDIA's driver on Windows" in finding.fix


def test_a_cpu_torch_on_a_login_node_is_offered_the_build_that_its_jobs_need():
    (finding,) = report(raising(machine(torch(variant="cpu")), WITHOUT_CUDA)).findings
    assert "for CUDA" in finding.remedies[1].title


def test_one_who_names_an_amd_gpu_gets_no_cuda_build():
    (finding,) = alarms(pasted("I have an AMD GPU.\nAssertionError: Torch not compiled with CUDA enabled"))
    assert (finding.code, finding.fix) == ("gpu-unused", Containing("ROCm"))
    assert "whl/cu" not in finding.fix


@pytest.mark.parametrize("words", ["CPU: Ryzen 7 5800H with Radeon Graphics", "I went from an RX 6600 to an RTX 3090"])
def test_a_mention_of_amd_is_not_always_the_gpu(words):
    (finding,) = alarms(pasted(f"{words}\nAssertionError: Torch not compiled with CUDA enabled"))
    assert "whl/cu" in finding.fix


ASKED = ">>> torch.cuda.is_available()\nFalse\n"


def test_a_cpu_build_is_the_reason():
    fix = Containing("torch==2.5.1+cu124 torchvision==0.20.1+cu124")
    assert alarms(pasted(ASKED + ">>> torch.__version__\n'2.5.1+cpu'")) == [
        Finding("gpu-unused", Containing("is CPU-only"), ["torch"], fix)
    ]


def test_without_a_reason_it_says_what_to_look_at():
    assert alarms(pasted(ASKED)) == [Finding("gpu-unused", Containing("not show why"), ["torch"], Containing("+cpu"))]


@pytest.mark.parametrize("error", [traceback("RuntimeError: odd", "timm"), "zsh: abort python a.py"])
def test_beside_an_error_it_is_only_a_fact(error):
    assert codes(pasted(f"torch 2.5.1+cpu\nIs CUDA available: False\n{error}")) == ["unexplained"]


def test_on_a_mac_it_is_no_fault():
    assert codes(pasted("OS: macOS 14.1\nIs CUDA available: False")) == []


def test_a_function_of_every_gpu_build():
    text = traceback("AttributeError: module 'torch._C' has no attribute '_cuda_setDevice'", "torch")
    assert alarms(pasted(text)) == [
        Finding("gpu-unused", Containing("built without it"), ["torch"], Containing("for your GPU"))
    ]


def test_any_other_may_be_of_another_version():
    text = importing("AttributeError: module 'torch._C' has no attribute '_cuda_newest'", "vllm/a.py")
    assert codes(pasted(text)) == ["version-conflict"]
