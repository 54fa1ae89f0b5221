"""A build has failed, or has left no module."""

import subprocess
from dataclasses import replace

import pytest
from kit import machines
from kit.findings import Containing, Finding, alarms, importing, pasted, raising, traceback
from kit.machines import codes, machine, report, torch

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


NO_TOOLKIT = "OSError: CUDA_HOME environment variable is not set. Please set it to your CUDA install root."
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
