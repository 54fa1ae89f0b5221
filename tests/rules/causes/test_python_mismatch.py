"""A package was built or written for another Python."""

import platform
from dataclasses import replace

import pytest
from kit import machines
from kit.environment import extension_files, torch_files
from kit.findings import Containing, alarms, importing, pasted, raising
from kit.libraries import EXTENSION_SUFFIX, library
from kit.machines import codes, machine, torch


def other_python(files):
    return {name.replace(EXTENSION_SUFFIX, ".cpython-37m-x86_64-linux-gnu.so"): data for name, data in files.items()}


def test_pythonpath_of_another_python(env):
    env.torch()
    env.variables["PYTHONPATH"] = (
        f"/kept:{env.add('torch', '1.13.0', other_python(torch_files('1.13.0')), into=env.root / 'other')}"
    )
    result = env.check()
    assert result.codes == ["python-mismatch"]
    assert result.plan == [{"kind": "setenv", "name": "PYTHONPATH", "value": "/kept"}]


def test_wheel_for_the_other_threading_mode(env):
    threaded = EXTENSION_SUFFIX.replace("-" + platform.machine(), "t-" + platform.machine(), 1)
    env.add("torch", "2.8.0", {name.replace(EXTENSION_SUFFIX, threaded): data for name, data in torch_files().items()})
    result = env.check()
    assert result.codes == ["python-mismatch"]
    assert "built for free-threaded Python" in result.said


def test_an_abi3_wheel_may_carry_a_file_for_one_other_python(env):
    env.torch()
    optional = {"ao/_extra.cpython-37m-x86_64-linux-gnu.so": library("_extra.so")}
    env.add("ao", "1.0", extension_files("ao") | optional, tag="cp37-abi3-linux_x86_64")
    assert env.check("--quick").findings == []


def test_a_release_with_no_wheel_for_this_python():
    text = "ERROR: No matching distribution found for torch==2.4.1"
    (finding,) = alarms(raising(machine(interpreter=replace(machines.PYTHON, version="3.14.0")), text))
    assert finding[:2] == ("python-mismatch", "torch 2.4.1 has wheels for Python 3.8 to 3.12, and this is Python 3.14")
    assert [finding.summary for finding in alarms(raising(machine(), text))] == [Containing("the index has no such")]


def test_a_package_that_requires_another_python():
    (finding,) = alarms(pasted("ERROR: Package 'kernels' requires a different Python: 3.13.1 not in '<3.13,>=3.9'"))
    assert finding.summary == "kernels needs Python <3.13,>=3.9, and this is Python 3.13.1"


NO_IMP_IMPORTER = "AttributeError: module 'pkgutil' has no attribute 'ImpImporter'"
NO_SELF = "ImportError: cannot import name 'Self' from 'typing' (/usr/lib/python3/typing.py)"
NO_UNION = "TypeError: unsupported operand type(s) for |: 'type' and 'NoneType'"


def on_python(version, error, file="speech/model.py"):
    return pasted(importing(error, f"/env/lib/python{version}/site-packages/{file}"))


@pytest.mark.parametrize(
    ("version", "error", "fix"),
    [
        ("3.10", NO_SELF, "Python 3.11 or newer"),
        ("3.10", "ModuleNotFoundError: No module named 'tomllib'", "Python 3.11 or newer"),
        ("3.9", NO_UNION, "Python 3.10 or newer"),
        ("3.8", "TypeError: 'type' object is not subscriptable", "Python 3.9 or newer"),
        ("3.13", "ModuleNotFoundError: No module named 'audioop'", "speech that supports Python 3.13"),
        ("3.11", "ValueError: mutable default <class 'speech.Config'> for field a", "speech that supports Python 3.11"),
    ],
)
def test_code_for_another_python(version, error, fix):
    (finding,) = alarms(on_python(version, error))
    assert (finding.code, finding.culprits, finding.fix) == ("python-mismatch", ["speech", "Python"], Containing(fix))


@pytest.mark.parametrize(
    "error", [NO_SELF, NO_UNION, "ValueError: mutable default <class 'list'> for field a is not allowed"]
)
def test_a_python_that_has_it_is_not_blamed(error):
    assert codes(on_python("3.12", error)) == ["unexplained"]


@pytest.mark.parametrize(
    ("file", "fix"),
    [("pkg_resources/__init__.py", "--upgrade setuptools"), ("pip/_vendor/resources.py", "ensurepip --upgrade")],
)
def test_the_package_that_needs_a_removed_name_is_upgraded(file, fix):
    assert [finding.fix for finding in alarms(on_python("3.12", NO_IMP_IMPORTER, file))] == [Containing(fix)]


def test_a_standard_module_is_never_a_package_to_install():
    error = "AttributeError: module 'inspect' has no attribute 'no_such_name'"
    assert codes(on_python("3.12", error)) == ["unexplained"]


def test_the_running_python_decides():
    snapshot = machine(torch())
    snapshot = replace(snapshot, interpreter=replace(snapshot.interpreter, version="3.10.4"))
    assert codes(raising(snapshot, importing(NO_SELF, "speech/model.py"))) == ["python-mismatch"]


def test_the_class_of_a_refused_default_names_its_library():
    error = "ValueError: mutable default <class '{}.configs.Common'> for field common is not allowed"
    assert [finding.code for finding in alarms(pasted(error.format("fairseq")))] == ["python-mismatch"]
    assert "python-mismatch" not in [finding.code for finding in alarms(pasted(error.format("mine")))]
