"""Packages whose versions do not go together."""

import json

import pytest
from kit.faults import torch_with_nccl
from kit.findings import Containing, Finding, alarms, importing, pasted, traceback
from kit.machines import SITE, codes


def test_too_old_a_wheel_of_a_library(env):
    torch_with_nccl(env, "2.18.1", symbols=("ncclOld",))
    result = env.check()
    assert result.codes == ["version-conflict"]
    assert result.commands == [f"{env.python} -m pip install nvidia-nccl-cu12==2.27.3"]


def test_conda_package_that_was_forced_past_its_bound(env):
    env.torch(needs=("libmkl_core.so.2",), installer="conda")
    site = env.site.relative_to(env.prefix)
    owned = [str(path.relative_to(env.prefix)) for path in env.site.glob("torch*/**/*") if path.is_file()]
    assert f"{site}/torch-2.8.0.dist-info/METADATA" in owned
    records = [
        {
            "name": "pytorch",
            "version": "2.8.0",
            "files": owned,
            "depends": ["mkl >=2025.3,<2026.0a0"],
            "channel": "https://u:p@host/conda-forge/linux-64",
        },
        {"name": "mkl", "version": "2026.0.0", "files": [], "channel": "conda-forge"},
    ]
    env.folder(
        "env/conda-meta", {f"{record['name']}.json": json.dumps(record) for record in records} | {"broken.json": "{"}
    )
    result = env.check()
    assert result.codes == ["version-conflict"]
    assert result.commands[0].endswith(f"install -y -p {env.prefix} -c conda-forge mkl>=2025.3,<2026.0a0")


@pytest.mark.parametrize(("contents", "expected"), [("", ["version-conflict"]), ("MemmapTensor = 1", [])])
def test_a_name_that_its_provider_dropped_blames_the_pair(env, contents, expected):
    env.torch()
    env.add(
        "torchrl", "0.3.1", {"torchrl/__init__.py": "from tensordict import MemmapTensor"}, ["torch", "tensordict>=0.3"]
    )
    env.add("tensordict", "0.8.3", {"tensordict/__init__.py": contents}, ["torch"])
    result = env.check()
    assert result.codes == expected
    assert result.commands == ([f"{env.python} -m pip install tensordict==0.3.* torch==2.8.0"] if expected else [])


def test_any_package_that_requires_torch_is_imported(env):
    env.torch()
    env.add(
        "trainer", "1.0", {"trainer/__init__.py": "from torch._ops import gone", "tests/__init__.py": "1/0"}, ["torch"]
    )
    result = env.check()
    assert result.codes == ["version-conflict"]
    assert result.findings[0]["summary"] == Containing("trainer 1.0 needs gone, which torch 2.8.0")


def test_unmet_requirement_that_breaks_nothing_is_a_note(env):
    env.torch(requires=["sympy==1.13", 'absent; python_version < "3"'])
    env.add("sympy", "1.14", {"sympy.py": ""})
    result = env.check("--strict")
    assert (result.status, [(finding["code"], finding["severity"]) for finding in result.findings]) == (
        0,
        [("version-conflict", "note")],
    )


@pytest.mark.parametrize("known", ["", "PyTorch version: 2.2.0+cu121\n"])
def test_a_pasted_symbol_of_nccl_gets_commands_that_restore_its_wheel(known):
    error = f"ImportError: {SITE}/torch/lib/libtorch_cuda.so: undefined symbol: ncclCommRegister"
    (finding,) = alarms(pasted(known + traceback(error, "torch")))
    remove, install = finding.fix.splitlines()
    assert finding.code == "version-conflict"
    assert finding.summary == Containing("needs ncclCommRegister, which nvidia-nccl")
    assert finding.culprits == [Containing("nvidia-nccl"), "torch"]
    assert remove == Containing("python -m pip uninstall nvidia-nccl-cu11 nvidia-nccl-cu12 nvidia-nccl-cu13")
    assert install.endswith("python -m pip install torch")


def test_a_dropped_argument_in_a_real_process(env):
    env.torch()
    env.add("accelerate", "1.1.1", {"accelerate/__init__.py": "class Accelerator:\n    def __init__(self): ..."})
    trainer = "import torch, accelerate\naccelerate.Accelerator(dispatch_batches=None)"
    env.add("trainer", "1.0", {"trainer/__init__.py": trainer}, ["torch", "accelerate"])
    result = env.check()
    assert result.codes == ["version-conflict"]
    assert result.commands == [Containing("pip install accelerate<1.0")]


INNER = "ImportError: cannot import name 'fit' from 'tuner.loop' (/app/third_party/Tuner/tuner/loop.py)"


def test_a_checkout_inside_the_project():
    summary = "the program needs fit, which its checkout of Tuner does not have"
    assert alarms(pasted(importing(INNER, "/app/run.py"))) == [
        Finding("version-conflict", summary, ["/app/third_party/Tuner"], Containing("git submodule update"))
    ]


def test_a_checkout_that_misses_its_own_name():
    assert "version-conflict" not in codes(pasted(importing(INNER, "/app/third_party/Tuner/run.py")))


NODE = "/app/custom_nodes/sharpen/nodes.py"


@pytest.mark.parametrize(
    ("error", "what"),
    [
        ("ModuleNotFoundError: No module named 'comfy.ldm.newest'", "comfy.ldm.newest"),
        ("ImportError: cannot import name 'Newest' from 'comfy.model_base' (/app/comfy/model_base.py)", "Newest"),
    ],
)
def test_the_application_lacks_it(error, what):
    summary = f"sharpen needs {what}, which this version of the application does not have"
    assert alarms(pasted(importing(error, NODE))) == [
        Finding("version-conflict", summary, ["sharpen"], Containing("Update both"))
    ]
