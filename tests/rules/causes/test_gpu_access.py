"""The driver works, and this process may not have the GPU."""

import os
import shutil
import subprocess
from dataclasses import replace

import pytest
from kit import gpu, machines
from kit.findings import Containing, Finding, alarms, pasted, raising, traceback
from kit.gpu import ADA, AMD_ON_BUS, NVIDIA_ON_BUS, WORKING
from kit.machines import codes, machine, report, torch

from torchdoctor.collect.hardware import examine_hardware
from torchdoctor.model.machine import DeviceNode, Hardware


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


def test_a_gpu_that_is_busy():
    text = traceback("RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable", "torch")
    held = Hardware((replace(ADA, exclusive=True, holders=(77,)),), WORKING)
    assert alarms(raising(machine(torch(), hardware=held), text)) == [
        Finding(
            "device-busy", "process 77 holds the device, which admits only one", ["device"], Containing("ps -fp 77")
        )
    ]


def test_a_server_that_is_busy_is_not_a_gpu():
    assert codes(pasted(traceback("OSError: HTTP 503: the server is busy or unavailable", "requests"))) == [
        "unexplained"
    ]


def test_a_device_file_that_is_closed_to_this_user():
    hardware = Hardware((ADA,), WORKING, nodes=(DeviceNode("/dev/nvidiactl", accessible=False, group="video"),))
    assert alarms(machine(torch(), hardware=hardware)) == [
        Finding(
            "gpu-permission",
            "this user may not open /dev/nvidiactl, so torch cannot use the GPU",
            ["/dev/nvidiactl"],
            Containing("usermod -aG video"),
        )
    ]
