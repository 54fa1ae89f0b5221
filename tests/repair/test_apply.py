"""Plans that no offline diagnosis gives, carried out by the real installers."""

import os
import shutil
import tempfile
from dataclasses import replace

import pytest
from kit.environment import torch_files, write_files, write_wheel
from kit.machines import LINUX, machine
from kit.plans import with_outdated_requirement
from kit.scenes import as_conda_environment, describe, run, state_of

from torchdoctor import doctor
from torchdoctor.model.packages import Requirement
from torchdoctor.model.request import Request
from torchdoctor.planning.goal import Goal
from torchdoctor.planning.operations import CondaInstall, CondaRemove, Install, Move
from torchdoctor.planning.plan import plan_for
from torchdoctor.repair.apply import apply_renames
from torchdoctor.repair.installers import InstallerOnCopy
from torchdoctor.repair.sandbox.copies import throwaway_copy
from torchdoctor.repair.transaction.transaction import begin
from torchdoctor.repair.transaction.undo import undo


def carry_out(env, monkeypatch, *operations):
    for name, value in env.variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.chdir(env.project)
    snapshot = doctor.examine(Request(python=str(env.python), quick=True))
    plan = plan_for(snapshot, Goal("a fix", list(operations), [], []))
    with throwaway_copy(snapshot.interpreter, cwd=snapshot.cwd) as copy:
        InstallerOnCopy(snapshot, copy, os.environ).run(plan.steps, os.environ)
        begin(copy, [plan.title]).keep()
    return snapshot


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_later_step_keeps_the_torch_that_an_earlier_one_chose(env, monkeypatch, installer):
    with_outdated_requirement(env, installer)
    index, page = env.root / "index", env.root / "page"
    write_wheel(page, "torch", "2.9.0+cpu", torch_files("2.9.0", "cpu"))
    write_wheel(index, "torch", "2.9.0", torch_files("2.9.0", "cu128"))
    write_wheel(index, "trainer", "1.0", {"trainer.py": ""}, ["torch"])
    carry_out(
        env,
        monkeypatch,
        Install((Requirement("torch", "==2.9.0+cpu"),), page=str(page)),
        Install((Requirement("trainer"),), holds=(Requirement("torch", "==2.9.0"),)),
    )
    assert env.run("-c", "import torch, trainer; print(torch.version.__version__)").stdout == "2.9.0+cpu\n"


def test_condas_swap_of_two_builds_of_one_version_can_be_undone(env, monkeypatch):
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba")
    builds = {(f"pytorch-{backend}", "2.8.0"): {"share/backend": backend.encode()} for backend in ("cpu", "gpu")}
    as_conda_environment(env, builds)
    run("micromamba", "install", "-y", "-p", env.prefix, "pytorch-cpu", env=env.environ)
    before = state_of(env.prefix)
    swap = CondaRemove("pytorch-cpu"), CondaInstall((Requirement("pytorch-gpu"),), ("local-builds",))
    snapshot = carry_out(env, monkeypatch, *swap)
    assert (env.prefix / "share/backend").read_text() == "gpu"
    undo(snapshot.interpreter)
    assert state_of(env.prefix) == before


@pytest.mark.parametrize(("system", "expected"), [("linux", "my_torch.py"), ("windows", "torch.py")])
def test_a_rename_needs_no_copy_and_is_made_only_if_it_is_shown_as_a_command(env, system, expected):
    write_files(env.project, {"torch.py": ""})
    interpreter = replace(describe(env.python), executable="/no/python")  # so that no copy would start
    snapshot = machine(interpreter=interpreter, host=replace(LINUX, system=system))
    move = Move(str(env.project / "torch.py"), str(env.project / "my_torch.py"))
    apply_renames(snapshot, plan_for(snapshot, Goal("a fix", [move], [], [])))
    assert [path.name for path in env.project.iterdir()] == [expected]
