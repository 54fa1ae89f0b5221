"""Installed as users install it, away from the checkout, it does its main job."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from kit import gpu
from kit.environment import ROOT, Environment
from kit.real import pip

pytestmark = pytest.mark.packaging

UV = shutil.which("uv", path=sysconfig.get_paths()["scripts"])
HEADLINE = "torch_scatter was built for ROCm, but this torch is CPU-only"


@pytest.fixture
def broken(env):
    env.torch()
    env.extension("torch-scatter-rocm", module="torch_scatter", needs=("libc10_hip.so",))
    env.variables["VIRTUAL_ENV"] = env.prefix
    return env


def output_of(env, *command, **variables):
    return subprocess.run(command, env=env.environ | variables, cwd=env.project, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run(
        [UV, "build", "--quiet", "--python", sys.executable, "--out-dir", folder, ROOT], check=True
    )  # the wheel, from the sdist
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_by_pip(broken, built, source):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("needs a checkout")
    pip("install", built if source == "wheel" else f"git+{ROOT.as_uri()}", python=broken.python)
    assert HEADLINE in output_of(broken, broken.prefix / "bin" / "torchdoctor")


def test_as_a_uv_tool_it_examines_the_active_environment(broken, built):
    places = {"UV_TOOL_DIR": str(broken.root / "tools"), "UV_TOOL_BIN_DIR": str(broken.root / "bin")}
    output_of(broken, UV, "tool", "install", "--python", sys.executable, built, **places)
    assert HEADLINE in output_of(broken, broken.root / "bin" / "torchdoctor")
    assert HEADLINE in output_of(
        broken, UV, "tool", "run", "--isolated", "--python", sys.executable, "--from", built, "torchdoctor"
    )


def test_under_uvx_the_commands_python_is_the_users(broken, built):
    uvx = [UV, "tool", "run", "--isolated", "--python", sys.executable, "--from", built, "torchdoctor"]
    path = f"{broken.prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"
    program = "import sys; print(sys.prefix)"
    assert output_of(broken, *uvx, "run", "--", "python", "-c", program, PATH=path).strip() == str(broken.prefix)
    said = output_of(broken, *uvx, "fix", "--yes", "--", "python", "-c", "import torch", PATH=path)
    assert "There is nothing to fix" in said


def test_as_one_file(broken):
    subprocess.run([sys.executable, ROOT / "scripts" / "build_pyz.py", broken.root / "torchdoctor.pyz"], check=True)
    driver = broken.folder("driver", {"libnvidia-ml.so.1": gpu.nvml(), "libcuda.so.1": gpu.libcuda()})
    output = output_of(broken, broken.python, broken.root / "torchdoctor.pyz", LD_LIBRARY_PATH=str(driver))
    assert HEADLINE in output
    assert "Test GPU (sm_89)" in output


def test_it_examines_python_3_8(tmp_path, conda):
    old = Environment(tmp_path / "old", conda("python", "python=3.8") / "bin" / "python")
    old.add("torch", "2.4.1", {"torch/__init__.py": "import ctypes; ctypes.CDLL('libnuma.so.99')"})
    result = old.check()
    assert (result.codes, result.json["examined"]["python_version"][:4]) == (["library-missing"], "3.8.")
