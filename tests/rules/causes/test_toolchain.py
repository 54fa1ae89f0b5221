"""An extension cannot be compiled here."""

from dataclasses import replace

import pytest
from kit import machines
from kit.commands import watched
from kit.findings import Containing, Finding, alarms, pasted, raising
from kit.machines import SITE, codes, machine, torch

from torchdoctor.model.machine import ResourceLimits
from torchdoctor.model.packages import Package

NO_TOOLKIT = "OSError: CUDA_HOME environment variable is not set. Please set it to your CUDA install root."


def test_no_toolkit_beside_a_cuda_torch():
    assert alarms(raising(machine(torch()), NO_TOOLKIT)) == [
        Finding(
            "toolchain-unfit",
            "building this extension needs a CUDA toolkit, and none was found",
            ["nvcc"],
            Containing("set CUDA_HOME"),
        )
    ]


def test_no_toolkit_beside_a_cpu_torch_blames_torch():
    assert alarms(raising(machine(torch(variant="cpu")), NO_TOOLKIT)) == [
        Finding(
            "toolchain-unfit",
            "this extension is built for CUDA, and a CPU-only torch uses no CUDA toolkit, whatever CUDA_HOME says",
            ["torch"],
            Containing("Install a CUDA build of torch first"),
        )
    ]


def test_nvcc_of_another_cuda():
    text = "The detected CUDA version (11.8) mismatches the version that was used to compile\nPyTorch (12.1)."
    assert alarms(pasted(text)) == [
        Finding(
            "toolchain-unfit",
            "nvcc is CUDA 11.8, and torch was built with CUDA 12.1",
            ["nvcc"],
            Containing("Point CUDA_HOME at a CUDA 12.1 toolkit"),
        )
    ]


def test_headers_that_are_there_are_not_called_missing():
    text = "main.c:1:10: fatal error: Python.h: No such file or directory"
    without = machine(torch(), interpreter=replace(machines.PYTHON, has_headers=False))
    assert alarms(raising(without, text)) == [
        Finding("toolchain-unfit", "Python's C headers are not installed", ["Python.h"], Containing("python3-dev"))
    ]
    assert codes(raising(machine(torch()), text)) == ["unexplained"]


def test_a_build_that_sees_no_gpu():
    frame = 'File "/env/site-packages/torch/utils/{}.py", line 1, in flags\nIndexError: list index out of range'
    (finding,) = alarms(pasted(frame.format("cpp_extension")))
    assert (finding.code, finding.culprits) == ("toolchain-unfit", ["TORCH_CUDA_ARCH_LIST"])
    assert codes(pasted(frame.format("data"))) == ["unexplained"]


def test_an_nvcc_that_is_too_old_for_the_package():
    (finding,) = alarms(pasted("RuntimeError: This kernel is only supported on CUDA 11.6 and above."))
    assert finding.summary == "the build needs the nvcc of CUDA 11.6 or later, and finds an older one"


NO_GXX = "InvalidCxxCompiler: No working C++ compiler found in torch._inductor.config.cpp.cxx: (None, 'g++')"
NO_NINJA = "RuntimeError: Ninja is required to load C++ extensions"
BUILD = "import subprocess; subprocess.run('$CXX --version', shell=True, check=True)"


def test_a_variable_names_a_compiler_that_is_gone(env):
    env.torch()
    env.variables["CXX"] = "/opt/gcc-9/bin/g++"
    result = watched(env, env.python, "-c", BUILD)
    assert [alarm["summary"] for alarm in result.alarms] == [
        "CXX names the compiler /opt/gcc-9/bin/g++, which is not there"
    ]
    assert [(step["name"], step["value"]) for step in result.plan] == [("CXX", None)]


def test_a_variable_that_the_build_does_not_read_is_not_blamed():
    snapshot = machine(torch(), variables={"CC": "/opt/gcc"}, limits=ResourceLimits(dangling=("CC",)))
    summary = "code must be compiled, and there is no g++ on PATH"
    assert alarms(raising(snapshot, NO_GXX)) == [
        Finding("toolchain-unfit", summary, ["compiler"], Containing("apt-get install build-essential"))
    ]


def test_cuda_home_points_nowhere():
    snapshot = machine(torch(), variables={"CUDA_HOME": "/opt/cuda"}, limits=ResourceLimits(dangling=("CUDA_HOME",)))
    assert alarms(raising(snapshot, "/bin/sh: 1: /opt/cuda/bin/nvcc: not found")) == [
        Finding(
            "toolchain-unfit",
            "CUDA_HOME is /opt/cuda, which holds no bin/nvcc",
            ["CUDA_HOME", "nvcc"],
            Containing("Install the CUDA 12.8 toolkit"),
        )
    ]


def test_ninja_is_installed_or_put_on_path():
    (absent,) = alarms(raising(machine(torch(), variables={"PATH": "/env/bin"}), NO_NINJA))
    assert absent.fix == "/env/bin/python -m pip install ninja"
    snapshot = machine(torch(), Package("ninja", "1.13.0", SITE), variables={"PATH": "/usr/bin"})
    (hidden,) = alarms(raising(snapshot, NO_NINJA))
    assert (hidden.summary, hidden.fix) == (Containing("although it is installed"), "PATH=/env/bin:/usr/bin")


def test_a_compiler_too_new_for_nvcc_comes_before_the_installers_errors():
    text = """host_config.h: error: #error -- unsupported GNU version! gcc versions later than 12 are not supported!
error: command '/usr/local/cuda/bin/nvcc' failed with exit code 1
ERROR: Failed building wheel for pytorch3d
Traceback (most recent call last):
  File "train.py", line 1, in <module>
ModuleNotFoundError: No module named 'pytorch3d'"""
    summary = "gcc is too new for this nvcc, which takes none after gcc 12"
    assert alarms(pasted(text)) == [Finding("toolchain-unfit", summary, ["gcc"], Containing("g++-12"))]


@pytest.mark.parametrize(
    "line", ["main.cpp:3:1: error: expected ';' before '}' token", "/bin/sh: 1: ./generate: not found"]
)
def test_a_mistake_in_the_users_source_is_not_the_toolchains(line):
    text = f"RuntimeError: Error building extension 'one': [1/2] c++ -c main.cpp\n{line}\nninja: build stopped"
    assert codes(pasted(text)) == ["unexplained"]
