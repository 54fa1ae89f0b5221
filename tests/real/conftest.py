"""Real wheels and conda packages, installed once and then copied by hard links."""

import shutil
import subprocess
import sys

import pytest
from kit.real import CPU_TORCH, pip


@pytest.fixture(scope="session")
def cpu_site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cpu")
    pip("install", "--target", folder, *CPU_TORCH, "numpy")
    shutil.rmtree(folder / "bin")
    # A probe writes no bytecode, and torch takes several times as long to import without it.
    imports = "import numpy, torch.distributed.run, torch.utils.cpp_extension"
    subprocess.run([sys.executable, "-ES", "-c", imports], cwd=folder, check=True)
    return folder


@pytest.fixture
def cpu(env, cpu_site):
    """Its files are shared: replace them, and never change one in place."""
    subprocess.run(["cp", "-al", f"{cpu_site}/.", env.site], check=True)
    return env


@pytest.fixture
def conda(tmp_path):
    """Makes an environment from conda-forge's packages."""

    def create(name, *specs):
        if not shutil.which("micromamba"):
            pytest.skip("needs micromamba")
        subprocess.run(
            ["micromamba", "create", "-y", "-q", "-p", tmp_path / name, "-c", "conda-forge", *specs], check=True
        )
        return tmp_path / name

    return create
