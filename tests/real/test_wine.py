"""A real Windows Python runs torchdoctor on real Windows wheels, under Wine."""

import os
import subprocess

import pytest
from kit.environment import ROOT, Result, clean_environ, doctor, wheel_files, write_files
from kit.real import download, for_platform, pip, unzip

pytestmark = pytest.mark.wine

_RUNTIME = "msvcp140,msvcp140_1,msvcp140_2,msvcp140_atomic_wait,vcruntime140,vcruntime140_1,vcomp140,concrt140"
_NEEDED = "numpy<2 pillow filelock typing-extensions sympy networkx jinja2 fsspec setuptools"
_OURS = "distro importlib-metadata itanium-demangler nvidia-ml-py packaging pefile urllib3"


class Windows:
    def __init__(self, folder):
        self.folder, self.home = folder, folder / "python"
        # Without `=n`, Wine would quietly use its own Visual C++ runtime.
        wine = {
            "WINEPREFIX": str(folder / "prefix"),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": f"mscoree=;mshtml=;{_RUNTIME}=n",
        }
        self.environ = (
            clean_environ() | wine | {"KMP_AFFINITY": "disabled", "PYTHONPYCACHEPREFIX": f"Z:{folder}/compiled"}
        )
        subprocess.run(
            [
                "micromamba",
                "create",
                "-y",
                "-q",
                "-p",
                self.home,
                "--platform",
                "win-64",
                "-c",
                "conda-forge",
                "python=3.11",
            ],
            check=True,
        )
        subprocess.run(["wine", "winecfg", "-v", "win10"], env=self.environ, stdin=subprocess.DEVNULL, check=True)
        pip("install", "--target", folder / "site", *for_platform("win_amd64"), *_NEEDED.split(), *_OURS.split())

    def wheel(self, requirement):
        return download(self.folder, "win_amd64", requirement)

    def python(self, requirements, *arguments):
        places = [self.folder / requirement / "site-packages" for requirement in requirements]
        for requirement, place in zip(requirements, places):
            if not place.exists():
                unzip(self.wheel(requirement), place)
                if requirement.startswith("torch=="):  # a probe writes no bytecode, so each would compile it again
                    self.python([requirement], "-c", "import torch")
        path = ";".join(f"Z:{place}" for place in (*places, self.folder / "site", ROOT))
        command = ["wine", self.home / "python.exe", *arguments]
        options = {
            "cwd": self.folder,
            "input": "",
            "capture_output": True,
            "text": True,
            "errors": "replace",
            "timeout": 600,
        }
        return subprocess.run(command, env=self.environ | {"PYTHONPATH": path}, **options)

    def check(self, *requirements):
        # Under Wine on a busy machine, a check with torchvision can take over a minute.
        return Result(self.python(requirements, "-m", "torchdoctor", "check", "--json", "--timeout", "400"))


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    machine = Windows(tmp_path_factory.mktemp("windows"))
    yield machine
    subprocess.run(["wineserver", "-k"], env=machine.environ)


def test_torch_2_4_0_lacks_libomp140(windows):
    for result in (windows.check("torch==2.4.0"), Result(doctor("libs", "--json", windows.wheel("torch==2.4.0")))):
        assert result.codes == ["library-missing"]
        assert "libomp140.x86_64.dll" in result.alarms[0]["summary"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["-c", "import torchdoctor.auto, torch"],
        ["-m", "torchdoctor", "run", "--", "python/python.exe", "-c", "import torch"],
    ],
    ids=["hook", "run"],
)
def test_the_hook_and_run(windows, arguments):
    done = windows.python(["torch==2.4.0"], *arguments)
    assert done.returncode == 1
    assert done.stderr.index("WinError 126") < done.stderr.index("torch needs libomp140.x86_64.dll")


@pytest.mark.parametrize(("is_condas", "expected"), [(True, "install-corrupt"), (False, "library-missing")])
def test_a_partial_visual_cxx_runtime(windows, is_condas, expected):
    copies = list(windows.home.rglob("vcruntime140_threads.dll"))
    if not is_condas:
        copies.append(windows.home / "conda-meta")
    for path in copies:
        os.rename(path, f"{path}.away")
    try:
        result = windows.check("torch==2.14.1")
    finally:
        for path in copies:
            os.rename(f"{path}.away", path)
    assert result.codes == [expected]
    assert "vcruntime140_threads.dll" in result.said
    assert "Visual C++ runtime" in result.said


@pytest.mark.parametrize(("version", "expected"), [("0.19.0", ["torch-abi-mismatch"]), ("0.29.1", [])])
def test_torchvision(windows, version, expected):
    result = windows.check("torch==2.14.1", f"torchvision=={version}")
    assert result.codes == expected
    assert ("torchvision" in result.json["examined"]["passed"]) == (not expected), result.json


def test_an_old_runtime_that_another_package_loads_first(windows, conda):
    old = conda("old", "--platform", "win-64", "--no-deps", "vc14_runtime=14.29") / "msvcp140.dll"
    loads = "import ctypes; ctypes.CDLL(__path__[0] + '/msvcp140.dll')"
    files = wheel_files("gui", "1.0", {"gui/__init__.py": loads, "gui/msvcp140.dll": old.read_bytes()})
    write_files(windows.folder / "gui" / "site-packages", files)
    result = Result(windows.python(["gui", "torch==2.14.1"], "-m", "torchdoctor", "check", "--json", "gui", "torch"))
    assert result.codes == ["import-order"]
    assert "is only version 14.29" in result.said
