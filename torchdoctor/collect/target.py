"""The interpreter under examination, with the variables and folder that the user would start it in."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Callable

from torchdoctor.model import codec
from torchdoctor.model.errors import InputError
from torchdoctor.model.machine import Interpreter, machine_name
from torchdoctor.model.request import Incident, Request, Sandbox
from torchdoctor.probes import runner
from torchdoctor.probes.children import describe_status

_START_TIMEOUT = 20.0
_IN_ENVIRONMENT = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")


@dataclass(frozen=True)
class Target:
    interpreter: Interpreter
    environ: Mapping[str, str]
    cwd: str
    glibc: str = ""
    sitecustomize: str = ""
    has_hook: bool = False
    sandbox: Sandbox | None = None

    def run(self, script: str, request: Mapping[str, Any], timeout: float) -> runner.Result:
        with self.running(script, request) as probe:
            return probe.finish(timeout)

    def running(self, script: str, request: Mapping[str, Any]) -> AbstractContextManager[runner.Running]:
        python = [self.interpreter.executable]
        return runner.running(python, script, request, environ=self.environ, cwd=self.cwd, sandbox=self.sandbox)

    def locate(self, modules: Sequence[str], path: Sequence[str] = ()) -> dict[str, str]:
        """Find each top-level module with the interpreter's own finders, on `path` or on its sys.path."""
        records = self.run("interpreter", {"locate": list(modules), "path": list(path)}, _START_TIMEOUT).records
        return dict(records[0]["located"]) if records else {}


def examine_target(request: Request, meanwhile: Callable[[], None] = lambda: None) -> Target:
    """Ask the interpreter to describe itself. `meanwhile` is work to do while it starts and answers."""
    incident = request.incident
    environ = dict(request.environ) if request.environ else _environment(incident)
    cwd = incident.cwd if incident and os.path.isdir(incident.cwd) else request.cwd or _current_directory()
    python = find_python(request.python or (incident.executable if incident else None))
    facts = _ask(python, environ, cwd, min(request.timeout, _START_TIMEOUT), request.sandbox, meanwhile)
    if incident and incident.path:
        path = list(incident.path)
    elif environ.get("PYTHONSAFEPATH"):
        path = facts["path"]
    else:
        path = ["", *facts["path"]]  # the current folder comes first
    is_virtual = facts["prefix"] != facts["base_prefix"]
    interpreter = replace(
        codec.decode(Interpreter, facts),
        machine=machine_name(facts["machine"]),
        path=tuple(dict.fromkeys(os.path.normpath(os.path.join(cwd, entry)) for entry in path if entry or cwd)),
        conda=os.path.isdir(os.path.join(facts["prefix"], "conda-meta")),
        externally_managed=not is_virtual and os.path.exists(os.path.join(facts["stdlib"], "EXTERNALLY-MANAGED")),
        writable=os.access(facts["site"], os.W_OK) or not os.path.exists(facts["site"]),
        notebook=bool(incident and incident.notebook),
    )
    glibc = facts["libc"].partition(" ")[2]  # of "glibc 2.36"
    return Target(interpreter, environ, cwd, glibc, facts["sitecustomize"], facts["has_hook"], request.sandbox)


def _environment(incident: Incident | None) -> dict[str, str]:
    """Return our variables, overridden by those of the failed process."""
    environ = dict(os.environ)
    if incident:
        for name, value in incident.variables.items():
            if value or name.endswith("_VISIBLE_DEVICES"):  # only for these does empty differ from unset
                environ[name] = value
            else:
                environ.pop(name, None)
    return environ


def find_python(given: str | None) -> str:
    """Find an interpreter by its path, its name or its environment's folder. Links are kept: they make a venv."""
    if given is None:
        return next(_active_pythons(), sys.executable) if _is_isolated_tool() else sys.executable
    if os.path.isdir(given):
        if found := python_in(given):
            return found
        raise InputError(f"{given} is a folder with no Python in it")
    if os.path.exists(given):
        return os.path.abspath(given)
    if found := shutil.which(given):
        return os.path.abspath(found)
    raise InputError(f"there is no Python at {given}")


def _ask(
    python: str,
    environ: Mapping[str, str],
    cwd: str,
    timeout: float,
    sandbox: Sandbox | None,
    meanwhile: Callable[[], None],
) -> dict[str, Any]:
    request: dict[str, list[str]] = {"locate": [], "path": []}
    try:
        result = runner.run(
            [python],
            "interpreter",
            request,
            environ=environ,
            cwd=cwd,
            timeout=timeout,
            sandbox=sandbox,
            meanwhile=meanwhile,
        )
    except OSError as error:
        raise InputError(f"cannot run {python}: {error.strerror}") from None
    if result.records:
        return result.records[0]
    if result.status is None:
        raise InputError(f"{python} did not answer within {timeout:g} seconds")
    from torchdoctor.logs.clean import shorten  # slow to import

    lines = result.output.decode(errors="replace").strip().splitlines()
    last_line = lines[-1] if lines else ""
    message = next((line for line in lines if line.startswith("Fatal")), last_line)
    reason = shorten(message, 200) or describe_status(result.status) or f"exit status {result.status}"
    raise InputError(f"{python} is not a working Python 3.8 or later ({reason})")


def python_in(folder: str) -> str | None:
    candidates = (os.path.abspath(os.path.join(folder, name)) for name in _IN_ENVIRONMENT)
    return next(filter(os.path.isfile, candidates), None)


def _active_pythons() -> Iterator[str]:
    folders = [os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX"), ".venv"]
    yield from filter(None, (python_in(folder) for folder in folders if folder))
    if not _is_zipapp():
        yield from filter(None, (shutil.which(name, path=users_path()) for name in ("python", "python3")))


def users_path() -> str:
    """Return PATH as the user's shell has it. uvx puts our own environment first, with its own `python`."""
    entries = os.environ.get("PATH", os.defpath).split(os.pathsep)
    is_own_added = _is_isolated_tool() and not _is_zipapp()
    return os.pathsep.join(entry for entry in entries if not (is_own_added and os.path.dirname(entry) == sys.prefix))


def _is_isolated_tool() -> bool:
    """Return whether we run under uvx, `uv tool` or pipx, whose environment is not the one that the user means."""
    has_receipt = any(
        os.path.exists(os.path.join(sys.prefix, name)) for name in ("uv-receipt.toml", "pipx_metadata.json")
    )
    is_in_uv_cache = os.path.basename(os.path.dirname(sys.prefix)).startswith("archive-v")
    return has_receipt or is_in_uv_cache or _is_zipapp()


def _is_zipapp() -> bool:
    return not os.path.isfile(__file__)


def _current_directory() -> str:
    try:
        return os.getcwd()
    except OSError:  # it has been deleted
        return ""
