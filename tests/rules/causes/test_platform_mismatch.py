"""A package was built for another processor or system, or has no build for this one."""

import pytest
from kit import machines
from kit.environment import torch_files
from kit.faults import BOTH_WAYS
from kit.findings import Containing, Finding, alarms, importing, pasted, raising
from kit.libraries import for_machine
from kit.machines import codes, machine


@BOTH_WAYS
def test_wheel_for_another_processor(env, way):
    env.add(
        "torch",
        "2.8.0",
        {name: for_machine(data, 22) if ".so" in name else data for name, data in torch_files().items()},
    )
    env.extension()
    result = env.check(*way)
    assert result.codes == ["platform-mismatch"]
    assert "built for s390x" in result.said


def test_wheel_for_another_libc(env):
    env.torch()
    env.extension(needs=("libc.musl-x86_64.so.1",), tag="py3-none-musllinux_1_2_x86_64")
    assert env.check().codes == ["platform-mismatch"]


def test_the_new_torch_is_for_the_processor_that_dyld_needs():
    library = "/Users/a/.venv/lib/python3.12/site-packages/torch/lib/libtorch_global_deps.dylib"
    reason = "mach-o file, but is an incompatible architecture (have 'x86_64', need 'arm64')"
    snapshot = pasted(f"OSError: dlopen({library}, 0x000A): tried: '{library}' ({reason})")
    assert snapshot.host.machine == "aarch64"
    assert "2.2.2" not in alarms(snapshot)[0].fix


def test_a_platform_with_no_wheels():
    snapshot = raising(machines.on(machine(), libc="musl"), "ERROR: No matching distribution found for torch")
    assert alarms(snapshot) == [Finding("platform-mismatch", Containing("musl"), ["torch"], Containing("glibc"))]


@pytest.mark.parametrize(
    ("wanted", "versions", "code", "summary"),
    [
        ("2.4.1", "2.2.0, 2.2.1, 2.2.2", "platform-mismatch", "x86_64 Python on a Mac"),
        ("2.1.0+cu121", "2.0.1, 2.1.0, 2.1.1", "platform-mismatch", "not its +cu121 build"),
        ("2.0.1", "2.2.0, 2.2.1, 2.2.2", "python-mismatch", "3.8 to 3.11, and this is a later one"),
        ("2.1.0+cu121", "2.5.0, 2.5.1", "python-mismatch", "a later one"),
        ("2.6.0", "2.4.0, 2.4.1", "python-mismatch", "no such torch"),
    ],
)
def test_the_versions_that_pip_lists_tell_what_is_amiss(wanted, versions, code, summary):
    text = (
        f"ERROR: Could not find a version that satisfies the requirement torch=={wanted} (from versions: {versions})\n"
        f"ERROR: No matching distribution found for torch=={wanted}\n"
    )
    (finding,) = alarms(pasted(text))
    assert (finding.code, finding.summary) == (code, Containing(summary))


def test_a_module_that_windows_lacks():
    text = importing("ModuleNotFoundError: No module named 'fcntl'").replace("train.py", r"C:\work\train.py")
    assert codes(pasted(text)) == ["platform-mismatch"]
