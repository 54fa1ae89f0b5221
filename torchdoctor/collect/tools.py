"""The installers and compilers that a fix could use, and the project that manages the environment."""

from __future__ import annotations

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from torchdoctor.collect.fs import read_text
from torchdoctor.collect.target import Target
from torchdoctor.model.machine import Tools
from torchdoctor.probes.children import supervised
from torchdoctor.project.owner import Owner, find_owner

_PROGRAMS = ("uv", "poetry", "pixi", "conda", "mamba", "micromamba", "c++", "g++", "clang++", "cl", "ninja")
_TOOLKITS = {"nvcc": ("CUDA_HOME", "CUDA_PATH", "/usr/local/cuda"), "hipcc": ("ROCM_HOME", "ROCM_PATH", "/opt/rocm")}


def examine_tools(target: Target, *, run: bool) -> Tools:
    environ = target.environ
    programs = {name: name for name in _PROGRAMS if shutil.which(name, path=environ.get("PATH"))}
    for variable in ("UV", "PIXI_EXE", "CONDA_EXE", "MAMBA_EXE"):  # conda and mamba are often shell functions
        if os.path.isfile(path := environ.get(variable, "")):
            programs.setdefault(Path(path).stem, path)
    if compiler := _cxx_from_variable(environ):
        programs["c++"] = compiler
    versions = {}
    for name in _TOOLKITS:
        if compiler := _gpu_compiler(name, environ):
            programs[name] = compiler
            versions[name] = version_of(compiler, r"(?:release|HIP version:) (\d+\.\d+)", environ) if run else ""
    has_uv_index = bool(environ.get("UV_INDEX") or environ.get("UV_DEFAULT_INDEX"))
    return Tools(programs, versions, *_project(target), uv_index_from_variable=has_uv_index)


def _cxx_from_variable(environ: Mapping[str, str]) -> str | None:
    command = environ.get("CXX", "").split()
    return shutil.which(command[0], path=environ.get("PATH")) if command else None


def _gpu_compiler(name: str, environ: Mapping[str, str]) -> str | None:
    """Find nvcc or hipcc, in the order in which torch's own build helper looks."""
    *variables, default = _TOOLKITS[name]
    for variable in variables:
        if home := environ.get(variable):
            return shutil.which(name, path=os.path.join(home, "bin"))
    return shutil.which(name, path=os.pathsep.join([environ.get("PATH", ""), f"{default}/bin"]))


def version_of(program: str, pattern: str = r"(?<!\d)(\d+\.\d+\.\d+)", environ: Mapping[str, str] = os.environ) -> str:
    """Return an empty string if it does not run."""
    match = re.search(pattern, output_of([program, "--version"], environ))
    return match[1] if match else ""


def output_of(command: list[str], environ: Mapping[str, str], cwd: str | None = None) -> str:
    """Return an empty string if it does not run."""
    try:
        with supervised(command, env=environ, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as child:
            return child.communicate(timeout=10)[0].decode(errors="replace")
    except (OSError, subprocess.TimeoutExpired):
        return ""


def _project(target: Target) -> Owner:
    interpreter = target.interpreter
    installers = glob.glob(os.path.join(glob.escape(interpreter.site), "torch-*.dist-info", "INSTALLER"))
    is_poetrys = any(read_text(path).startswith("Poetry") for path in installers)
    return find_owner(interpreter.prefix, target.cwd, target.environ, is_poetrys=is_poetrys)
