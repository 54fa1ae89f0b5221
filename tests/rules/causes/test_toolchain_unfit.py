"""A compiler or a build tool is missing, cannot be used, or fails."""

import subprocess
from dataclasses import replace

import pytest
from kit import machines
from kit.commands import CTRL_C_AT_LOCK, watched
from kit.environment import write_files
from kit.findings import Containing, Finding, alarms, importing, pasted, raising, traceback
from kit.machines import SITE, codes, machine, report, torch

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


BATON = "import os, time\ndef wait(lock):\n    while os.path.exists(lock): time.sleep(0.1)"
WAITS = CTRL_C_AT_LOCK + "from torch.utils.file_baton import wait; wait(os.environ['LOCK'])"


@pytest.fixture
def locked(env):
    env.torch()
    write_files(env.site, {"torch/utils/file_baton.py": BATON})
    cache = env.folder("cache", {"py311_cpu/one/lock": ""})
    env.variables |= {"TORCH_EXTENSIONS_DIR": cache, "LOCK": cache / "py311_cpu/one/lock"}
    return env


def test_ctrl_c_at_a_stale_lock_under_run(locked):
    result = watched(locked, locked.python, "-c", WAITS)
    assert (result.codes, result.commands) == (["toolchain-unfit"], [f"rm -- {locked.variables['LOCK']}"])
    assert [entry["why"] for entry in result.json["unchecked"]] == [Containing("the program was interrupted")]


def test_the_hook_explains_that_ctrl_c_and_spares_a_lock_that_is_held(locked):
    locked.with_torchdoctor()
    with open(locked.variables["LOCK"]):
        done = locked.run("-c", f"import torchdoctor.auto\n{WAITS}")
    assert done.stderr == Containing("KeyboardInterrupt", "torch waits for the lock")
    assert "rm --" not in done.stderr


NINJA = "subprocess.CalledProcessError: Command '['ninja', '-v']' returned non-zero exit status 1."
NVCC = r"error: command 'C:\\CUDA\\bin\\nvcc.exe' failed with exit code 2"


@pytest.mark.parametrize(
    "text",
    [
        NINJA,
        NVCC,
        "ninja: build stopped: subcommand failed.",
        importing("RuntimeError: Error building extension 'a'", "a.py"),
    ],
)
def test_only_the_end_of_the_build_is_shown(text):
    summary = "code must be compiled, and its build has failed"
    assert alarms(pasted(text)) == [Finding("toolchain-unfit", summary, ["compiler"], Containing("first line"))]


@pytest.mark.parametrize("ending", [traceback(NINJA, "torch"), NVCC])
def test_the_compilers_own_line_is_quoted(ending):
    (finding,) = report(pasted(f"ops.cu(3): error: expected a ';'\n{ending}")).findings
    assert (finding.code, finding.evidence) == ("toolchain-unfit", (Containing("ops.cu(3): error: expected"),))


@pytest.mark.parametrize(
    ("line", "summary"),
    [
        ("cl : Command line error D8021 : invalid numeric argument '/Wno-cpp'", "an option"),
        ("CMake Error at /usr/Modules/FindCUDA.cmake:9 (message):\n  Specify CUDA_TOOLKIT_ROOT_DIR", "CMake finds no"),
        ('map.cuh(5): error: namespace "thrust" has no member "device"', "another version of the CUDA toolkit"),
        ("clang: error: unsupported option '-fopenmp'", "an option"),
        ("/env/torch/include/pybind11/cast.h:45:120: error: expected template-name", "a header"),
    ],
)
def test_a_line_that_is_about_the_compiler(line, summary):
    (finding,) = alarms(pasted(f"{line}\n{traceback(NINJA, 'torch')}"))
    assert (finding.code, finding.summary) == ("toolchain-unfit", Containing(summary))


def test_a_module_that_a_build_at_run_time_did_not_leave():
    text = "ImportError: /home/a/.cache/torch_extensions/py311_cu121/op/op.so: cannot open shared object file"
    (finding,) = alarms(pasted(text))
    assert (finding.code, finding.summary) == ("toolchain-unfit", Containing("has left no module"))


def test_a_known_reason_is_the_only_finding():
    text = "op.cpp:7:3: error: 'AT_CHECK' was not declared in this scope\n" + traceback(NINJA, "torch")
    assert [finding.code for finding in alarms(pasted(text))] == ["version-conflict"]


def test_another_command_is_no_compiler():
    assert [finding.code for finding in alarms(pasted("error: command 'git' failed"))] == ["unexplained"]


def test_it_is_silent_where_the_files_were_read():
    assert [finding.code for finding in alarms(raising(machine(torch()), NINJA))] == ["unexplained"]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("ERROR: Failed building wheel for flash-attn", "toolchain-unfit"),
        ("ERROR: Failed building wheel for anything", "unexplained"),
        ("error: subprocess-exited-with-error\nerror: command 'gcc' failed with exit status 1", "toolchain-unfit"),
    ],
)
def test_the_end_of_an_installers_output(text, code):
    assert [finding.code for finding in alarms(pasted(text))] == [code]


def test_what_torch_only_warns_of_in_an_isolated_build_is_not_the_cause():
    text = (
        "Getting requirements to build wheel did not run successfully.\n"
        "/tmp/pip-build-env-a/torch/a.py:9: UserWarning: Failed to initialize NumPy: No module named 'numpy'\n"
        "<string>:9: UserWarning: ops was requested, but nvcc was not found.\n"
        'Traceback (most recent call last):\n  File "/tmp/pip-build-env-a/build_meta.py", line 9, in run_setup\n'
        "NameError: name 'bare_metal_version' is not defined"
    )
    assert [finding.code for finding in alarms(pasted(text))] == ["toolchain-unfit"]


def test_a_compiler_that_subprocess_ran():
    error = "subprocess.CalledProcessError: Command '['/usr/bin/{}', 'main.c']' returned non-zero exit status 1."
    assert [finding.code for finding in alarms(pasted(error.format("gcc")))] == ["toolchain-unfit"]
    assert [finding.code for finding in alarms(pasted(error.format("git")))] == ["unexplained"]


BUILDER = "torch/utils/cpp_extension.py"
MISSING = importing("ImportError: No module named 'blur_plugin'", BUILDER, "/usr/lib/python3.7/imp.py")


def test_the_build_has_left_no_module():
    summary = "torch compiles blur_plugin on first use, and that build has left no module"
    assert alarms(pasted(MISSING)) == [Finding("toolchain-unfit", summary, [], Containing("torch_extensions"))]
    assert codes(raising(machine(torch()), MISSING)) == ["toolchain-unfit"]


def test_what_the_builder_itself_imports_is_not_built():
    assert "toolchain-unfit" not in codes(pasted(importing("ImportError: No module named 'setuptools'", BUILDER)))


TRY_EXTENSION = "python -m torchdoctor check --try extension"


@pytest.mark.parametrize(
    ("text", "command"),
    [
        (
            f"{NO_TOOLKIT}\nERROR: Failed building wheel for torch_scatter",
            "python -m torchdoctor fix torch torch_scatter",
        ),
        (f"Failed to build `torch-sparse==0.6.18`\n{NO_TOOLKIT}", "python -m torchdoctor fix torch torch_sparse"),
        (f"{NVCC}\nERROR: Failed building wheel for xformers", "python -m torchdoctor fix torch xformers"),
        ("ERROR: Failed building wheel for torch-cluster", "python -m torchdoctor fix torch torch_cluster"),
        (f"{NO_TOOLKIT}\nERROR: Failed building wheel for voxels", TRY_EXTENSION),
        (NINJA, TRY_EXTENSION),
        (traceback(NINJA, "torch/_inductor"), "python -m torchdoctor check --try compile"),
        ("error: can't find Rust compiler\nERROR: Failed building wheel for tokenizers", ""),
        ("op.cpp:7:3: error: 'AT_CHECK' was not declared in this scope", ""),
        ("ERROR: Failed building wheel for voxels", ""),
    ],
)
def test_a_failed_build_gets_no_plain_fix_which_would_not_see_it(text, command):
    (finding,) = report(pasted(text)).findings
    assert " ".join(finding.remedies[0].steps[-1].command) == command


TRITON = (
    "subprocess.CalledProcessError: Command '['/usr/bin/gcc', '/tmp/a/main.c', '-O3', '-o', "
    "'/tmp/a/cuda_utils.cpython-312-x86_64-linux-gnu.so', '-lcuda']' returned non-zero exit status 1."
)


@pytest.mark.parametrize(
    ("header", "code", "fix"),
    [
        ("cusparse.h", "toolchain-unfit", "CUDA_HOME"),
        ("libaio.h", "toolchain-unfit", "apt-get install libaio-dev"),
        ("THC/THC.h", "version-conflict", "a release or a fork"),
        ("my_cuda.h", "unexplained", "Search for"),
    ],
)
def test_only_a_known_header_is_the_machines_fault(linux, header, code, fix):
    command = ["cc", "-nostdinc", "-I.", "-fsyntax-only", "-x", "c", "-"]
    output = subprocess.run(command, input=f"#include <{header}>", capture_output=True, text=True).stderr
    (finding,) = alarms(raising(machine(torch()), output))
    assert (finding.code, finding.fix) == (code, Containing(fix))


def test_the_linkers_line_says_more_than_the_failed_command():
    assert alarms(pasted(f"/usr/bin/ld: cannot find -lcuda: No such file or directory\n{TRITON}")) == [
        Finding("toolchain-unfit", Containing("finds no libcuda.so"), ["libcuda.so"], Containing("LIBRARY_PATH"))
    ]


def test_the_machine_stands_in_for_the_compilers_lines():
    without = machine(torch(), interpreter=replace(machines.PYTHON, has_headers=False))
    assert alarms(raising(without, TRITON)) == [
        Finding("toolchain-unfit", Containing("has no Python.h"), ["Python.h"], Containing("python3-dev"))
    ]
    assert [finding.culprits for finding in alarms(raising(machine(torch()), TRITON))] == [["compiler"]]


def test_a_library_that_a_package_only_tests_for_is_not_a_cause():
    assert codes(pasted("/usr/bin/ld: cannot find -lcufile: No such file or directory")) == ["unexplained"]


def test_visual_cxx_outside_its_prompt_is_not_told_to_install_a_library():
    (finding,) = alarms(pasted("a.cpp(1): fatal error C1083: Cannot open include file: 'omp.h': No such file"))
    assert finding.fix == Containing("Native Tools Command Prompt")


def test_a_header_that_is_installed_and_comes_too_early_in_the_search():
    text = "/usr/include/c++/11/cstdlib:75:15: fatal error: stdlib.h: No such file or directory"
    assert [finding.culprits for finding in alarms(pasted(text))] == [["CPLUS_INCLUDE_PATH"]]
