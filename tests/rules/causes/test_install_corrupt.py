"""Installed files that are not what was installed."""

import os

import pytest
from kit.environment import torch_files
from kit.faults import BOTH_WAYS
from kit.findings import Containing, Finding, alarms, importing, pasted
from kit.libraries import library
from kit.machines import codes


def cut(path, keep=2):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // keep])


def flip(path):
    path.write_bytes(b"\0\0\0\0" + path.read_bytes()[4:])


@BOTH_WAYS
@pytest.mark.parametrize(
    ("name", "harm"),
    [("libtorch_cpu.so", cut), ("libtorch_global_deps.so", os.remove), ("libc10.so", os.remove), ("libc10.so", flip)],
)
def test_damaged_library(env, way, name, harm):
    env.torch()
    env.extension()
    harm(env.site / "torch" / "lib" / name)
    result = env.check(*way)
    assert (result.codes, result.status) == (["install-corrupt"], 1)
    assert name in result.said
    assert result.commands == [f"{env.python} -m pip install --force-reinstall --no-deps torch==2.8.0"]


@pytest.mark.parametrize(
    "harm", [os.remove, lambda path: path.write_text(""), lambda path: cut(path, 3)], ids=["gone", "empty", "cut"]
)
def test_damaged_python_file(env, harm):
    env.torch()
    harm(env.site / "torch" / "_ops.py")
    assert env.check().codes == ["install-corrupt"]


def test_slimmed_and_patched_installs_are_healthy(env):
    extra = {"torch/include/a.h": "x", "torch/test/b.py": "x", "torch/empty/__init__.py": ""}
    env.add("torch", "2.8.0", torch_files() | extra)
    for name in extra:
        (env.site / name).unlink()
    with open(env.site / "torch" / "_ops.py", "a") as file:
        file.write("# patched\n")
    assert env.check().findings == []


def test_a_wheel_that_shares_a_path_overwrites_the_other(env):
    path = "nvidia/lib/libnccl.so.2"
    env.torch(needs=("libnccl.so.2",), uses=("ncclNew",), requires=["nvidia-nccl-cu13==2.30"])
    env.add("nvidia-nccl-cu13", "2.30", {path: library("libnccl.so.2", defines=("ncclNew",))})
    env.add("nvidia-nccl-cu12", "2.21", {path: library("libnccl.so.2", defines=("ncclOld",))})
    result = env.check()
    assert result.codes == ["install-corrupt"]
    assert [command.split(" pip ")[1] for command in result.commands] == [
        "uninstall -y nvidia-nccl-cu12",
        "install --force-reinstall --no-deps nvidia-nccl-cu13==2.30",
    ]


def test_two_versions_overlaid(env):
    env.add("torch", "2.9.0", torch_files("2.9.0") | {"torch/newer.py": "from torch._ops import newer"})
    env.torch("2.8.0")
    result = env.check("torch.newer")
    assert result.codes == ["install-corrupt"]
    assert "2.8.0 and 2.9.0" in result.said
    assert sum("uninstall" in command for command in result.commands) == 2


def test_where_windows_names_only_the_module_that_is_the_bad_file():
    error = "ImportError: DLL load failed while importing _C: %1 is not a valid Win32 application."
    summary = "the installation is incomplete or damaged: _C is not a valid library"
    assert alarms(pasted(error)) == [Finding("install-corrupt", summary, ["_C"], Containing("Restore _C from where"))]


SITE = r"C:\app\venv\Lib\site-packages"


@pytest.mark.parametrize(
    "text",
    [
        importing("AttributeError: module 'cv2.gapi' has no attribute 'Pipeline'", "cv2/typing/__init__.py"),
        importing("AttributeError: module 'onnxruntime' has no attribute 'SessionOptions'"),
    ],
)
def test_a_module_that_lacks_its_own_names(text):
    (finding,) = alarms(pasted(text))
    assert (finding.code, finding.fix) == ("install-corrupt", Containing("Uninstall all of them"))


def test_a_typo_is_no_damage():
    assert codes(pasted(importing("AttributeError: module 'cv2' has no attribute 'imraed'"))) == ["unexplained"]


def test_onnxruntime_without_its_cuda_libraries():
    text = rf'LoadLibrary failed with error 126 "" when trying to load "{SITE}\onnxruntime_providers_cuda.dll"'
    (finding,) = alarms(pasted(text))
    assert (finding.code, finding.culprits) == ("library-missing", ["onnxruntime-gpu"])


@pytest.mark.parametrize("module", ["cv2", "onnxruntime", "pyarrow"])
def test_a_package_that_does_not_link_torch_was_not_built_for_another(module):
    text = (
        f'Traceback (most recent call last):\n  File "{SITE}\\{module}\\__init__.py", line 1, in <module>\n'
        "ImportError: DLL load failed while importing core: The specified module could not be found."
    )
    assert codes(pasted(text)) == ["library-missing"]
