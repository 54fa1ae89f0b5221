"""A shared library is missing."""

import pytest
from kit.faults import BOTH_WAYS, torch_with_nccl
from kit.findings import Containing, Finding, alarms, importing, pasted, raising
from kit.machines import extension, machine, report, torch


@BOTH_WAYS
def test_missing_library_names_its_wheel(env, way):
    torch_with_nccl(env, version=None)
    result = env.check(*way)
    assert result.codes == ["library-missing"]
    assert result.commands == [f"{env.python} -m pip install nvidia-nccl-cu12==2.27.3"]
    torch_with_nccl(env)
    assert env.check(*way).findings == []


def test_requirements_are_followed_through_extras(env):
    env.torch(needs=("libcufft.so.12",), requires=["cuda-toolkit[cufft]==13.0"])
    env.add(
        "cuda-toolkit", "13.0", {}, ['nvidia-cufft==12.0.0.61; extra == "cufft"', 'nvidia-other==1; extra == "other"']
    )
    assert env.check().commands == [f"{env.python} -m pip install nvidia-cufft==12.0.0.61"]


def test_missing_system_library_is_left_to_the_user_and_its_trail_is_kept(env):
    env.torch()
    env.extension(needs=("libnuma.so.99",))
    result = env.check()
    assert result.codes == ["library-missing"]
    assert [step["kind"] for step in result.plan] == ["manual"]
    assert any("a system folder" in line for line in result.alarms[0]["details"])


def test_the_builtins_of_nvrtc_name_their_wheel():
    library, wheel = "libnvrtc-builtins.so.12.1", "nvidia-cuda-nvrtc-cu12"
    summary = f"the program needs {library}, which cannot be found"
    assert alarms(pasted(f"RuntimeError: nvrtc: error: failed to open {library}.")) == [
        Finding("library-missing", summary, [library], Containing(f"another version of {wheel}"))
    ]


@pytest.mark.parametrize(
    ("error", "library"),
    [
        ("Unable to load any of {libcudnn_ops.so.9.1.0, libcudnn_ops.so.9}", "libcudnn_ops.so.9.1.0"),
        ("Could not locate cudnn_ops64_9.dll. Please make sure it is in your library path!", "cudnn_ops64_9.dll"),
    ],
)
def test_with_no_cuda_version_the_form_of_the_wheels_name_is_given(error, library):
    summary = f"the program needs {library}, which cannot be found"
    assert alarms(pasted(error)) == [
        Finding("library-missing", summary, [library], Containing("Put the folder with", "-m torchdoctor fix"))
    ]


def missing(library, package):
    return importing(f"ImportError: {library}: cannot open shared object file", f"{package}/__init__.py")


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        (missing("libcudnn_adv.so.9", "asr") + "nvidia-cudnn-cu12 9.7.1.26", "on LD_LIBRARY_PATH"),
        (missing("libcublas.so.12", "asr") + "nvidia-cublas-cu12 12.8.3.14", "on LD_LIBRARY_PATH"),
        (missing("libcudnn.so.8", "asr") + "nvidia-cudnn-cu12 9.7.1.26", "a build of asr that is made for"),
        (missing("libcufft.so.10.0", "torch"), "JetPack"),
        (missing("libcublas.so.12", "torch"), "torchdoctor fix"),
    ],
)
def test_text_gives_no_command_to_install_one_of_nvidias_wheels(text, fix):
    (finding,) = alarms(pasted(text))
    assert (finding.code, finding.fix) == ("library-missing", Containing(fix))
    assert "pip install" not in finding.fix


@pytest.mark.parametrize(
    ("packages", "library", "fix"),
    [
        ([torch()], "libcudnn.so.8", "pip install nvidia-cudnn-cu12==8.*"),
        ([torch(), extension("nvidia-cudnn-cu12", "9.1", build=None)], "libcudnn.so.8", "a build of asr"),
        ([torch(conda_name="pytorch")], "libcudart.so.12", " cuda-cudart"),
        ([torch(conda_name="pytorch")], "libcublasLt.so.12", " libcublas"),
    ],
)
def test_the_package_that_is_named_has_that_version_of_the_library(packages, library, fix):
    (finding,) = alarms(raising(machine(*packages), missing(library, "asr")))
    assert finding.fix == Containing(fix)


def unnamed_dll(needer, python="", torch_version=""):
    """Return the finding for a pasted error in which Windows does not name the DLL that it misses."""
    text = (
        f"{python}\n{torch_version}\nOSError: [WinError 126] The specified module could not be found. Error loading "
        rf'"C:\venv\Lib\site-packages\torch\lib\{needer}" or one of its dependencies.'
    )
    (finding,) = report(pasted(text)).findings
    assert finding.code == "library-missing"
    return finding


@pytest.mark.parametrize(
    ("needer", "python", "torch_version", "guess"),
    [
        ("shm.dll", "Python 3.12.3", "", "with torch 2.3.0 it is most often mkl_intel_thread.1.dll"),
        ("shm.dll", "", "torch==2.3.0+cu121", "with torch 2.3.0 it is most often mkl_intel_thread.1.dll"),
        ("fbgemm.dll", "", "", "with torch 2.4.0 it is most often libomp140"),
    ],
)
def test_a_dll_that_one_release_lacks_is_named_where_that_release_is_possible(needer, python, torch_version, guess):
    assert unnamed_dll(needer, python, torch_version).evidence[0] == Containing(guess)


@pytest.mark.parametrize("needer", ["shm.dll", "fbgemm.dll"])
@pytest.mark.parametrize(("python", "torch_version"), [("Python 3.13.1", ""), ("Python 3.12.3", "torch==2.6.0")])
def test_no_dll_is_guessed_for_another_release(needer, python, torch_version):
    finding = unnamed_dll(needer, python, torch_version)
    assert finding.evidence[0] == "Windows does not say which DLL is missing"
    (step,) = finding.remedies[0].steps
    assert step.command[1:] == ("-m", "torchdoctor", "fix")
