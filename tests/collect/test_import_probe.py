"""The first import runs while the installed packages are read."""

import os
import subprocess
import sys
import time

import pytest

from torchdoctor import doctor
from torchdoctor.collect import machine
from torchdoctor.model.request import Request


@pytest.fixture
def imports(env):
    """Return the file to which each import of torch adds its process id."""
    path = env.root / "importers"
    env.torch(imports=f"import os\nwith open({str(path)!r}, 'a') as file: print(os.getpid(), file=file)")
    return path


def wait_for(path):
    deadline = time.monotonic() + 60
    while not (path.exists() and path.read_text()):
        assert time.monotonic() < deadline, "torch was not imported"
        time.sleep(0.01)


@pytest.mark.parametrize("modules", [(), ("torch",)])
def test_torch_is_imported_once_and_before_the_packages_are_read(env, imports, monkeypatch, modules):
    open_site = machine.open_site
    monkeypatch.setattr(machine, "open_site", lambda target: wait_for(imports) or open_site(target))
    snapshot = doctor.examine(Request(modules, python=str(env.python), environ=env.environ))
    assert list(map(str, snapshot.passed_steps))[:2] == ["torch", "a small computation"]
    assert len(imports.read_text().split()) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="signal 0 is POSIX")
def test_the_probe_is_ended_if_no_plan_is_made(env, imports, monkeypatch):
    def interrupted(target):
        wait_for(imports)
        raise KeyboardInterrupt

    monkeypatch.setattr(machine, "open_site", interrupted)
    with pytest.raises(KeyboardInterrupt):
        doctor.examine(Request(python=str(env.python), environ=env.environ))
    with pytest.raises(ProcessLookupError):
        os.kill(int(imports.read_text()), 0)


def test_the_rules_and_planning_are_not_loaded_before_a_check_starts():
    code = "import sys, torchdoctor.cli.program, torchdoctor.cli.check; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"torchdoctor.rules", "torchdoctor.planning", "torchdoctor.model.snapshot"}.isdisjoint(loaded)


def test_a_quick_check_imports_nothing(env, imports):
    assert doctor.examine(Request(python=str(env.python), environ=env.environ, quick=True)).torch
    assert not imports.exists()
