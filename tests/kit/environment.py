"""A real virtual environment with a tiny torch in it, which loads and fails as the real one does."""

import atexit
import base64
import functools
import hashlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
import zipfile
from pathlib import Path

import torchdoctor
from kit import forked, gpu
from kit.libraries import EXTENSION_SUFFIX, extension_module, library, section

ROOT = Path(torchdoctor.__file__).parent.parent
PYTHON_TAG = f"cp{sys.version_info[0]}{sys.version_info[1]}"
TAG = f"{PYTHON_TAG}-{PYTHON_TAG}-{sysconfig.get_platform().replace('-', '_')}"

ADD = "_ZN2at3addEi"  # at::add(int)
ADD_LONG = "_ZN2at3addEl"  # at::add(long)
FAIL_NEW_ABI = "_ZN3c104failERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
FAIL_OLD_ABI = "_ZN3c104failERKSs"
STABLE = "aoti_torch_abi_version"

_TORCH = """
import ctypes, os
{imports}
ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib", "libtorch_global_deps.so"), ctypes.RTLD_GLOBAL)
from torch import _C, version
from torch._ops import load_library

class Tensor:
    def __getattr__(self, name): return self
    def __call__(self, *others): return self
    __matmul__ = __add__ = __call__

class cuda:
    init = lambda: None
    device_count = lambda: 1

def ones(*shape, device=None, requires_grad=False):
    {compute}
    return Tensor()
"""
_OPS = """
import ctypes
def load_library(path):
    try:
        ctypes.CDLL(path)
    except OSError as error:
        raise OSError(f"Could not load this library: {path}") from error
"""
LOADS = "import os, torch\ntorch.load_library(os.path.join(os.path.dirname(__file__), '_ops.so'))\n"
SWALLOWS = (
    "import os, torch\ntry:\n    torch.load_library(os.path.join(os.path.dirname(__file__), "
    "'_ops.so'))\nexcept OSError:\n    pass\n"
)
_AMBIENT = ("LD_", "PYTHON", "CONDA", "VIRTUAL_ENV", "TORCHDOCTOR", "NO_COLOR", "CUDA", "XDG_RUNTIME_DIR", "RANK")


def clean_environ():
    return {name: value for name, value in os.environ.items() if not name.startswith(_AMBIENT)}


def doctor(*arguments, env=None, **options):
    command = [sys.executable, "-m", "torchdoctor", *map(str, arguments)]
    options = {"capture_output": True, "text": True, "encoding": "utf-8", "timeout": 600, **options}
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run(command, env={"PYTHONIOENCODING": "utf-8", **(env or clean_environ())}, **options)


class Result:
    """A JSON report."""

    def __init__(self, done):
        assert done.returncode in (0, 1), done.stderr
        self.status, self.json = done.returncode, json.loads(done.stdout)
        self.findings = self.json["findings"]
        self.alarms = [finding for finding in self.findings if finding["severity"] != "note"]
        self.codes = [alarm["code"] for alarm in self.alarms]
        self.plan = self.json["plan"]
        statements = [(alarm["summary"], alarm["culprits"], alarm["evidence"]) for alarm in self.alarms]
        self.said = json.dumps(statements, ensure_ascii=False)
        self.commands = [" ".join(step.get("argv") or step.get("command") or ()) for step in self.plan]


def _digest(data):
    """As RECORD has it."""
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def wheel_files(name, version, files, requires=(), tag=None):
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    files = {path: data if isinstance(data, bytes) else data.encode() for path, data in files.items()}
    tag = tag or (TAG if any(".so" in path for path in files) else "py3-none-any")
    requirements = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requirements}".encode()
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    rows = [f"{path},sha256={_digest(data)},{len(data)}\n" for path, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"]).encode()
    return files


def write_files(folder, files):
    for name, data in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return Path(folder)


def write_wheel(folder, name, version, files, requires=(), tag="py3-none-any"):
    path = Path(folder, f"{name.replace('-', '_')}-{version}-{tag}.whl")
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, data in wheel_files(name, version, files, requires, tag).items():
            archive.writestr(member, data)
    return path


def torch_files(
    version="2.8.0", variant="cpu", *, cxx11=True, needs=(), uses=(), imports="", compute="pass", targets=()
):
    """`needs` and `uses` are libtorch_cpu's. Its search path takes in site-packages/nvidia/lib."""
    search = "$ORIGIN:$ORIGIN/../../nvidia/lib"
    cuda = f"{variant[2:-1]}.{variant[-1]}" if variant.startswith("cu") else None
    hip = variant[4:] if variant.startswith("rocm") else None
    libraries = {
        "libtorch_global_deps.so": {},
        "libc10.so": {"defines": (FAIL_NEW_ABI if cxx11 else FAIL_OLD_ABI,)},
        "libtorch_cpu.so": {"defines": (ADD, STABLE), "needs": ("libc10.so", *needs), "uses": uses, "runpath": search},
    }
    if cuda or hip:
        code = section(".nv_fatbin", gpu.fatbin(*targets)) if cuda else section(".hip_fatbin", gpu.bundle(*targets))
        backend = "cuda" if cuda else "hip"
        libraries |= {f"libc10_{backend}.so": {}, f"libtorch_{backend}.so": {"code": code}}
    return {
        "torch/__init__.py": _TORCH.format(imports=imports, compute=compute),
        "torch/_ops.py": _OPS,
        "torch/version.py": f"__version__ = '{version}+{variant}'\ncuda: 'str | None' = {cuda!r}\nhip = {hip!r}\n",
        f"torch/_C{EXTENSION_SUFFIX}": extension_module("_C", needs=tuple(libraries)[1:], runpath="$ORIGIN/lib"),
        **{f"torch/lib/{name}": library(name, **options) for name, options in libraries.items()},
    }


def extension_files(module, *, uses=(ADD,), needs=(), init=LOADS, **options):
    binary = library("_ops.so", uses=uses, needs=("libc10.so", "libtorch_cpu.so", *needs), **options)
    return {f"{module}/__init__.py": init, f"{module}/_ops.so": binary}


@functools.cache
def _folder_with_pip():
    folder = Path(tempfile.mkdtemp(prefix="pip-alone-"))
    atexit.register(shutil.rmtree, folder)
    for pattern in ("pip", "pip-*"):
        for path in Path(sysconfig.get_paths()["purelib"]).glob(pattern):
            (folder / path.name).symlink_to(path)
    return folder


class Environment:
    def __init__(self, folder, python=None):
        self.root = Path(folder)
        self.prefix, self.project = self.root / "env", self.root / "project"
        self.project.mkdir(parents=True)
        (self.root / "tmp").mkdir()
        if python:
            subprocess.run([python, "-m", "venv", "--without-pip", self.prefix], check=True)
        else:
            venv.create(self.prefix, symlinks=True)
        self.python = self.prefix / "bin" / "python"
        (self.site,) = self.prefix.glob("lib/python*/site-packages")
        self.variables = {"TMPDIR": str(self.root / "tmp")}

    @property
    def environ(self):
        return clean_environ() | {name: str(value) for name, value in self.variables.items()}

    def add(self, name, version, files, requires=(), *, tag=None, into=None, installer="pip"):
        files = {**files, f"{name.replace('-', '_')}-{version}.dist-info/INSTALLER": installer}
        return write_files(into or self.site, wheel_files(name, version, files, requires, tag))

    def torch(self, version="2.8.0", variant="cpu", *, requires=(), into=None, installer="pip", **options):
        self.add("torch", version, torch_files(version, variant, **options), requires, into=into, installer=installer)

    def extension(self, name="torch-scatter", version="2.1.2", *, module=None, requires=(), tag=None, **options):
        self.add(name, version, extension_files(module or name.replace("-", "_"), **options), requires, tag=tag)

    def folder(self, name, files):
        return write_files(self.root / name, files)

    def with_pip(self):
        """The test run's own pip, from a folder outside, so that no copy of the environment has to take its files."""
        (self.site / "pip.pth").write_text(f"{_folder_with_pip()}\n")

    def with_torchdoctor(self):
        (self.site / "dependencies.pth").write_text(f"{ROOT}\n{sysconfig.get_paths()['purelib']}\n")

    def doctor(self, command, *arguments, **options):
        run = doctor if options or self._bears_on_start_up() else forked.doctor
        return run(
            command, "--python", self.python, *arguments, **{"env": self.environ, "cwd": self.project, **options}
        )

    def _bears_on_start_up(self):
        """Return whether its variables or its folder could change how torchdoctor itself is loaded."""
        has_variables = any(name.startswith(("LD_", "PYTHON", "LC_", "LANG")) for name in self.variables)
        return has_variables or any(path.stem in sys.modules for path in Path(self.project).iterdir())

    def check(self, *arguments, command="check"):
        result = Result(self.doctor(command, "--json", *arguments))
        own_faults = [entry for entry in result.json["unchecked"] if "Error" in entry["why"]]
        assert not own_faults, own_faults
        return result

    def run(self, *arguments, **options):
        options = {
            "env": self.environ,
            "cwd": self.project,
            "capture_output": True,
            "text": True,
            "timeout": 300,
            **options,
        }
        return subprocess.run([self.python, *map(str, arguments)], **options)

    def imports(self, module):
        return self.run("-c", f"import {module}").returncode == 0

    def follow(self, plan):
        for step in plan:
            if step["kind"] == "run":
                subprocess.run(step["argv"], env=self.environ | step["env"], cwd=self.project, check=True)
                continue
            assert step["kind"] == "setenv", step
            if step["value"] is None:
                self.variables.pop(step["name"], None)
            else:
                self.variables[step["name"]] = step["value"]

    def tree(self):
        return {
            path: (path.lstat().st_size, path.lstat().st_mtime_ns)
            for path in self.root.rglob("*")
            if path.name != "tmp"
        }
