"""A file or folder that comes earlier on sys.path hides a module."""

import pytest
from kit.environment import write_files
from kit.findings import alarms, importing, pasted


@pytest.mark.parametrize(
    ("name", "code"), [("torch.py", "import torch\ntorch.ones(2)"), ("torch.py", ""), ("random.py", "")]
)
def test_users_file_hides_a_module(env, name, code):
    env.torch(imports="from random import Random")
    write_files(env.project, {name: code, "queue.py": ""})
    result = env.check()
    assert result.codes == ["module-shadowed"]
    assert result.alarms[0]["summary"].startswith(f"{name} hides")
    env.follow(result.plan)
    assert env.check().findings == []


def test_our_own_imports_are_not_hidden_by_the_users_files(env):
    env.torch()
    write_files(
        env.project,
        dict.fromkeys(
            ["json.py", "argparse.py", "dataclasses.py", "packaging.py", "channel.py"], "raise SystemExit(9)"
        ),
    )
    env.variables["PYTHONPATH"] = env.folder(
        "path", dict.fromkeys(["subprocess.py", "sysconfig.py", "distro.py"], "raise SystemExit(9)")
    )
    assert env.check().findings == []


def test_source_tree_hides_an_extension(env):
    env.torch()
    env.extension()
    write_files(env.project, {"torch_scatter/__init__.py": "from . import _compiled"})
    assert env.check().codes == ["module-shadowed"]


def test_a_submodule_of_a_hidden_package_is_not_also_missing(env):
    env.torch()
    write_files(env.project, {"torch.py": ""})
    (finding,) = env.check("torch._ops").alarms
    assert (finding["code"], finding["summary"]) == ("module-shadowed", "torch.py hides the installed torch")


def test_a_script_that_hides_a_well_known_library():
    text = importing("ImportError: cannot import name 'x' from 'torch.utils'", "torch/a.py", "/work/tensorboard.py")
    assert alarms(pasted(text))[0].summary == "tensorboard.py hides the installed tensorboard"
