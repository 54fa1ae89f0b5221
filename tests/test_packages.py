"""Installed packages that are damaged, hidden, absent or of the wrong version or kind."""

import json
import os
import platform
import shutil

import pytest
from kit.environment import ADD_LONG, Environment, extension_files, torch_files, write_files
from kit.libraries import EXTENSION_SUFFIX, for_machine, library


def cut(path, keep=2):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // keep])


def flip(path):
    path.write_bytes(b"\0\0\0\0" + path.read_bytes()[4:])


@pytest.mark.parametrize("way", [(), ("--quick",)])
@pytest.mark.parametrize(
    ("name", "harm"),
    [("libtorch_cpu.so", cut), ("libtorch_global_deps.so", os.remove), ("libc10.so", os.remove), ("libc10.so", flip)],
)
def test_damaged_library(env, way, name, harm):
    env.torch()
    env.extension()
    harm(env.site / "torch" / "lib" / name)
    result = env.check(*way)
    assert (result.codes, result.status) == (["install-corrupt"], 1)
    assert name in result.said
    assert result.commands == [f"{env.python} -m pip install --force-reinstall --no-deps torch==2.8.0"]


@pytest.mark.parametrize(
    "harm", [os.remove, lambda path: path.write_text(""), lambda path: cut(path, 3)], ids=["gone", "empty", "cut"]
)
def test_damaged_python_file(env, harm):
    env.torch()
    harm(env.site / "torch" / "_ops.py")
    assert env.check().codes == ["install-corrupt"]


def test_slimmed_and_patched_installs_are_healthy(env):
    extra = {"torch/include/a.h": "x", "torch/test/b.py": "x", "torch/empty/__init__.py": ""}
    env.add("torch", "2.8.0", torch_files() | extra)
    for name in extra:
        (env.site / name).unlink()
    with open(env.site / "torch" / "_ops.py", "a") as file:
        file.write("# patched\n")
    assert env.check().findings == []


def test_a_wheel_that_shares_a_path_overwrites_the_other(env):
    path = "nvidia/lib/libnccl.so.2"
    env.torch(needs=("libnccl.so.2",), uses=("ncclNew",), requires=["nvidia-nccl-cu13==2.30"])
    env.add("nvidia-nccl-cu13", "2.30", {path: library("libnccl.so.2", defines=("ncclNew",))})
    env.add("nvidia-nccl-cu12", "2.21", {path: library("libnccl.so.2", defines=("ncclOld",))})
    result = env.check()
    assert result.codes == ["install-corrupt"]
    assert [command.split(" pip ")[1] for command in result.commands] == [
        "uninstall -y nvidia-nccl-cu12",
        "install --force-reinstall --no-deps nvidia-nccl-cu13==2.30",
    ]


def test_two_versions_overlaid(env):
    env.add("torch", "2.9.0", torch_files("2.9.0") | {"torch/newer.py": "from torch._ops import newer"})
    env.torch("2.8.0")
    result = env.check("torch.newer")
    assert result.codes == ["install-corrupt"]
    assert "2.8.0 and 2.9.0" in result.said
    assert sum("uninstall" in command for command in result.commands) == 2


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


@pytest.mark.parametrize("way", [(), ("--quick",)])
def test_wheel_for_another_processor(env, way):
    env.add(
        "torch",
        "2.8.0",
        {name: for_machine(data, 22) if ".so" in name else data for name, data in torch_files().items()},
    )
    env.extension()
    result = env.check(*way)
    assert result.codes == ["platform-mismatch"]
    assert "built for s390x" in result.said


def test_wheel_for_another_libc(env):
    env.torch()
    env.extension(needs=("libc.musl-x86_64.so.1",), tag="py3-none-musllinux_1_2_x86_64")
    assert env.check().codes == ["platform-mismatch"]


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


@pytest.mark.parametrize(("contents", "expected"), [("", ["version-conflict"]), ("MemmapTensor = 1", [])])
def test_a_name_that_its_provider_dropped_blames_the_pair(env, contents, expected):
    env.torch()
    env.add(
        "torchrl", "0.3.1", {"torchrl/__init__.py": "from tensordict import MemmapTensor"}, ["torch", "tensordict>=0.3"]
    )
    env.add("tensordict", "0.8.3", {"tensordict/__init__.py": contents}, ["torch"])
    result = env.check()
    assert result.codes == expected
    assert result.commands == [f"{env.python} -m pip install tensordict==0.3.* torch==2.8.0"] * len(expected)


def test_any_package_that_requires_torch_is_imported(env):
    env.torch()
    env.add(
        "trainer", "1.0", {"trainer/__init__.py": "from torch._ops import gone", "tests/__init__.py": "1/0"}, ["torch"]
    )
    result = env.check()
    assert (result.codes, result.commands) == (
        ["version-conflict"],
        [f"{env.python} -m pip install trainer>1.0 torch==2.8.0"],
    )


def test_unmet_requirement_that_breaks_nothing_is_a_note(env):
    env.torch(requires=["sympy==1.13", 'absent; python_version < "3"'])
    env.add("sympy", "1.14", {"sympy.py": ""})
    result = env.check("--strict")
    assert (result.status, [(each["code"], each["severity"]) for each in result.findings]) == (
        0,
        [("version-conflict", "note")],
    )


@pytest.mark.parametrize(("numpy", "expected"), [("2.2.6", ["numpy-abi-mismatch"]), ("1.26.4", [])])
def test_it_imports_but_numpy_2_breaks_the_computation(env, numpy, expected):
    env.torch(
        "2.2.2",
        imports="import numpy",
        compute="if numpy.version[0] == '2': raise RuntimeError('Numpy is not available')",
    )
    env.add("numpy", numpy, {"numpy/__init__.py": f"version = '{numpy}'"})
    assert env.imports("torch")
    assert env.check().codes == env.check("--quick").codes == expected


def test_editable_install_behind_a_finder(env):
    env.torch()
    source = env.folder("source", extension_files("mine", uses=(ADD_LONG,)))
    finder = f"""import sys, importlib.machinery as m
class Finder:
    def find_spec(name, path=None, target=None):
        return m.PathFinder.find_spec(name, [{str(source)!r}]) if name == "mine" else None
sys.meta_path.append(Finder)"""
    origin = json.dumps({"url": source.as_uri(), "dir_info": {"editable": True}})
    env.add(
        "mine", "1.0", {"finder.py": finder, "mine.pth": "import finder", "mine-1.0.dist-info/direct_url.json": origin}
    )
    result = env.check()
    assert result.codes == ["torch-abi-mismatch"]
    assert result.commands[-1].endswith(f"--no-build-isolation --no-cache-dir -e {source}")


def test_target_folder_and_symlinked_environment(env):
    env.torch(into=env.root / "vendored")
    env.extension(uses=(ADD_LONG,))
    env.variables["PYTHONPATH"] = env.root / "vendored"
    (env.root / "link").symlink_to(env.prefix)
    env.python = env.root / "link"
    assert env.check().codes == ["torch-abi-mismatch"]


def test_torch_with_no_metadata_is_still_recognised(env):
    env.torch(variant="cu128")
    shutil.rmtree(env.site / "torch-2.8.0.dist-info")
    env.extension(needs=("libc10_hip.so",))
    result = env.check()
    assert result.codes == ["backend-mismatch", "install-corrupt"]
    assert result.json["examined"]["torch"] == "2.8.0+cu128 (CUDA 12.8)"
    assert result.alarms[1]["remedies"][0]["steps"][0]["argv"][-1] == "torch==2.8.0+cu128"


def test_an_install_that_was_interrupted_half_way(env):
    env.torch(imports="import dep", requires=["dep"])
    env.add("dep", "4.5.0", {"dep/__init__.py": "", "dep/more.py": ""})
    (env.site / "dep").rename(env.site / "~ep")
    (env.site / "dep-4.5.0.dist-info").rename(env.site / "~ep-4.5.0.dist-info")
    write_files(env.site, {"dep/__init__.py": ""})
    result = env.check()
    assert (result.status, result.codes) == (1, ["install-corrupt"])
    assert result.alarms[0]["summary"] == "the install of dep did not finish"
    assert result.commands[0] == f"{env.python} -m pip install dep==4.5.0"


@pytest.mark.parametrize(("folder", "severity"), [("~orch", "warning"), ("~-rch", "warning"), ("~ther", "note")])
def test_a_folder_that_pip_moved_aside_beside_a_whole_package(env, folder, severity):
    env.torch()
    env.add("other", "1.0", {"other/__init__.py": ""})
    write_files(env.site, {f"{folder}/old.py": "", "copied_by_hand/__init__.py": ""})
    result = env.check()
    (finding,) = result.findings
    assert (result.status, finding["code"], finding["severity"]) == (0, "install-corrupt", severity)
    assert finding["summary"] == f"an interrupted pip left {folder} behind"


@pytest.mark.parametrize(
    "junk", [b"", b"\xff\xfe\0junk", b'Name: \nRequires-Dist: ((\n"a,b\n,,,\nx,y,z\n../../x.so,,\n']
)
@pytest.mark.parametrize("name", ["METADATA", "RECORD", "WHEEL", "direct_url.json"])
def test_damaged_metadata_is_ordinary_input(env, name, junk):
    env.torch()
    env.extension(uses=(ADD_LONG,))
    for info in env.site.glob("torch*.dist-info"):
        (info / name).write_bytes(junk)
    (env.site / "~orch-1.0.dist-info").mkdir()
    assert "torch-abi-mismatch" in env.check().codes


def test_requirements_of_an_egg_info(env):
    env.torch()
    write_files(
        env.site,
        {
            "old.py": "import torch.gone",
            "old-1.0.egg-info/PKG-INFO": "Name: old\nVersion: 1.0\n",
            "old-1.0.egg-info/requires.txt": "torch<2\n",
        },
    )
    assert "old 1.0 requires torch<2" in env.check().said


def test_an_abi3_wheel_may_carry_a_file_for_one_other_python(env):
    env.torch()
    optional = {"ao/_extra.cpython-37m-x86_64-linux-gnu.so": library("_extra.so")}
    env.add("ao", "1.0", extension_files("ao") | optional, tag="cp37-abi3-linux_x86_64")
    assert env.check("--quick").findings == []
