"""A module is not installed for this Python."""

import os

import pytest
from kit.environment import Environment, write_files
from kit.findings import Containing, alarms, importing, pasted, raising
from kit.machines import machine, torch


def test_torch_is_in_another_python_on_the_path(env):
    other = Environment(env.root / "other")
    other.torch()
    env.variables["PATH"] = f"{other.python.parent}:{os.environ['PATH']}"
    result = env.check()
    assert result.codes == ["not-installed"]
    assert f"{other.python.parent}/python3 does have torch" in result.said


def test_missing_dependency_and_unknown_module(env):
    env.torch(imports="import sympy", requires=["sympy>=1.13"])
    assert env.check().commands == [f"{env.python} -m pip install sympy>=1.13"]
    result = env.check("nobody_knows")
    assert (result.codes, [step["kind"] for step in result.plan]) == (["not-installed"], ["manual"])


def test_quick_does_not_pass_a_module_that_is_not_installed(env):
    env.torch()
    write_files(env.project, {"mine.py": ""})
    result = env.check("--quick", "flash_attn")
    assert (result.status, result.codes) == (1, ["not-installed"])
    assert env.check("--quick", "torch", "json", "sys", "mine").findings == []


def test_the_folder_that_an_uninstall_left_is_no_torch():
    (finding,) = alarms(pasted("ImportError: cannot import name 'nn' from 'torch' (unknown location)"))
    assert (finding.code, finding.culprits) == ("not-installed", ["torch"])


@pytest.mark.parametrize(("module", "file"), [("tools", "/app/tools/run.py"), ("pool_cuda", "/app/pool.py")])
def test_a_part_of_the_project_is_not_looked_for_on_an_index(module, file):
    (finding,) = alarms(pasted(importing(f"ModuleNotFoundError: No module named '{module}'", file)))
    assert finding.fix == Containing("PYTHONPATH")
    assert "pip install" not in finding.fix


def test_a_package_whose_name_alone_gives_no_working_copy():
    text = importing("ModuleNotFoundError: No module named 'transformer_engine'")
    for snapshot in (pasted(text), raising(machine(torch()), text)):
        assert alarms(snapshot)[0].fix == Containing("transformer-engine[pytorch]")


def test_a_private_module_keeps_its_name():
    (finding,) = alarms(pasted("ModuleNotFoundError: No module named '_engine'"))
    assert finding.culprits == ["_engine"]


def test_an_import_that_the_traceback_cuts_off_does_not_name_the_module():
    text = (
        'Traceback (most recent call last):\n  File "/env/site-packages/a/b.py", line 1, in <module>\n'
        '    from a.c import (  # noqa\n  File "/env/site-packages/a/c.py", line 1, in <module>\n'
        "    from metrics.data import count\nImportError: cannot import name 'count'\n"
    )
    assert [failure.module for failure in pasted(text).failures] == ["metrics.data"]
