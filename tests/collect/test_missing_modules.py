"""A package whose files are gone, while its metadata stays, is damaged."""

import shutil

import pytest


def delete(folder):
    shutil.rmtree(folder)


def empty(folder):
    shutil.rmtree(folder)
    folder.mkdir()


def leave_only_bytecode(folder):
    empty(folder)
    (folder / "__pycache__").mkdir()
    (folder / "__pycache__" / "__init__.cpython-311.pyc").write_bytes(b"")


@pytest.mark.parametrize("options", [(), ("--quick",)], ids=["imported", "quick"])
@pytest.mark.parametrize("is_named", [False, True], ids=["sweep", "named"])
@pytest.mark.parametrize("ruin", [delete, empty, leave_only_bytecode])
@pytest.mark.parametrize("module", ["torch", "torch_scatter"])
def test_metadata_without_files_is_damage(env, module, ruin, is_named, options):
    env.torch()
    env.extension()
    ruin(env.site / module)
    modules = [module] if is_named else []
    result = env.check(*modules, *options)
    assert (result.status, result.codes) == (1, ["install-corrupt"])
    assert result.alarms[0]["summary"].startswith(f"{module.replace('_', '-')} 2.")
    assert "is damaged" in result.alarms[0]["summary"]


def test_an_empty_folder_without_metadata_is_not_an_install(env):
    env.torch()
    (env.site / "torch_scatter" / "__pycache__").mkdir(parents=True)
    assert env.imports("torch_scatter")
    assert env.check("torch_scatter").codes == ["not-installed"]


@pytest.mark.parametrize("arguments", [(), ("lion",)], ids=["sweep", "named"])
def test_a_package_that_keeps_only_importable_bytecode_is_healthy(env, arguments):
    env.torch()
    env.add("lion", "1.0", {"lion/__init__.py": "RATE = 1"}, ["torch"])
    env.run("-m", "compileall", "-b", env.site / "lion")
    (env.site / "lion" / "__init__.py").unlink()
    assert env.run("-c", "from lion import RATE").returncode == 0
    assert env.check(*arguments).findings == []


def test_a_user_without_torch_is_told_how_to_fix_another_program(env):
    assert "If your program does not use torch" in env.doctor("check").stdout
    assert "If your program does not use torch" not in env.doctor("check", "torch").stdout
