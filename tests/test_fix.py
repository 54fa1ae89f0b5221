"""`fix --apply`, with the real pip and the real uv over a local folder of wheels."""

import json
import os
import shlex
import shutil
import subprocess
import sysconfig

import pytest
from kit.environment import ADD_LONG, extension_files, write_files, write_wheel


@pytest.fixture(params=["pip", "uv"])
def broken(env, request):
    """torch needs a newer typing-extensions, and an extension's files are damaged."""
    if request.param == "uv":
        env.variables["PATH"] = f"{sysconfig.get_paths()['scripts']}:{os.environ['PATH']}"
        for path in env.site.glob("pip*"):
            path.unlink()
    index = env.root / "index"
    (env.root / "uv.toml").write_text(f"no-index = true\nfind-links = ['{index}']\ncache-dir = '{env.root}/tmp/uv'\n")
    env.variables |= {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": index,
        "PIP_CONFIG_FILE": os.devnull,
        "UV_CONFIG_FILE": env.root / "uv.toml",
    }
    env.torch(
        imports="from typing_extensions import TypeIs", requires=["typing-extensions>=4.10"], installer=request.param
    )
    env.add("typing_extensions", "4.5.0", {"typing_extensions.py": ""})
    for version, code in (("4.5.0", ""), ("4.12.0", "TypeIs = 1")):
        write_wheel(index, "typing_extensions", version, {"typing_extensions.py": code})
    return env


def contents(env):
    return {
        path: path.read_bytes() for path in env.site.rglob("*") if path.is_file() and "__pycache__" not in path.parts
    }


def test_it_mends_checks_again_and_says_how_to_undo(broken):
    done = broken.doctor("fix", "--apply", "--yes")
    assert done.returncode == 0, done.stderr
    assert "No problem found" in done.stdout
    assert broken.imports("torch")
    undo = done.stderr.partition("To undo this:\n")[2].partition("\n\n")[0]
    for line in undo.splitlines():
        subprocess.run(shlex.split(line), env=broken.environ, check=True)
    assert broken.check().codes == ["version-conflict"]


def test_a_download_that_fails_leaves_everything_as_it_was(broken):
    """The plan removes a package before it installs another, which the index does not have."""
    broken.extension("torch-scatter-rocm", module="torch_scatter", needs=("libc10_hip.so",))
    assert "uninstall" in broken.check("--no-extra-index").commands[0]
    before = contents(broken)
    done = broken.doctor("fix", "--apply", "--yes", "--no-extra-index")
    assert (done.returncode, contents(broken)) == (1, before)
    assert "Nothing was changed" in done.stderr


@pytest.mark.parametrize("builds", [True, False])
def test_a_source_build_runs_before_anything_is_removed(broken, builds):
    broken.extension("torch-scatter-rocm", module="torch_scatter", needs=("libc10_hip.so",))
    index = broken.root / "index"
    for tool in ("setuptools", "wheel", "ninja"):
        write_wheel(index, tool, "1.0", {f"{tool}.py": ""})
    wheel = write_wheel(broken.root, "torch_scatter", "2.1.2", {"torch_scatter/__init__.py": "import torch"})
    backend = f"""
import shutil
def build_wheel(folder, config_settings=None, metadata_directory=None):
    import ninja, torch  # neither works yet in the environment itself
    assert {builds}
    shutil.copy({str(wheel)!r}, folder)
    return {wheel.name!r}
"""
    project = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    broken.folder("source/torch_scatter-2.1.2", {"pyproject.toml": project, "backend.py": backend})
    shutil.make_archive(index / "torch_scatter-2.1.2", "gztar", broken.root / "source", "torch_scatter-2.1.2")
    before = contents(broken)
    done = broken.doctor("fix", "--apply", "--yes", "--no-extra-index")
    assert done.returncode == (not builds), done.stdout + done.stderr[-500:]
    assert broken.imports("torch_scatter") if builds else contents(broken) == before


@pytest.mark.parametrize(("answer", "is_mended"), [("y\n", True), ("\n", False)])
def test_it_asks_on_a_terminal(broken, answer, is_mended):
    keyboard, terminal = os.openpty()
    os.write(keyboard, answer.encode())
    assert "Carry this out? [y/N]" in broken.doctor("fix", "--apply", stdin=terminal).stderr
    assert broken.imports("torch") == is_mended


def test_it_refuses_without_a_terminal_and_from_a_snapshot(env):
    assert "--yes" in env.doctor("fix", "--apply").stderr
    refused = env.doctor("fix", "--apply", "--yes", "--from", "any.json")
    assert (refused.returncode, "never applied" in refused.stderr) == (2, True)


def test_it_never_runs_sudo(env):
    env.torch()
    env.extension(needs=("libnuma.so.99",))
    done = env.doctor("fix", "--apply", "--yes")
    assert done.returncode == 1
    assert "running:" not in done.stderr
    assert "Install libnuma" in done.stderr


def checkout(env, name="torchvision"):
    """A source tree with a stale binary, an .egg-info, and work that exists nowhere else."""
    files = extension_files(name, uses=(ADD_LONG,)) | {
        f"{name}/uncommitted.py": "WORK = 1",
        f"{name}.egg-info/PKG-INFO": f"Metadata-Version: 2.1\nName: {name}\nVersion: 0.22.0\n",
        f"{name}.egg-info/top_level.txt": name,
        "setup.py": "raise SystemExit('this test builds nothing')",
    }
    return write_files(env.project, files)


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def offering_torchvision(broken):
    write_wheel(broken.root / "index", "torchvision", "0.23.0", {"torchvision/__init__.py": ""})
    write_wheel(broken.root / "index", "torch", "2.8.0", {"torch/__init__.py": ""})
    broken.torch("2.8.0", "cu128")
    return broken


@pytest.mark.parametrize("reached_by", ["the current folder", "PYTHONPATH", "an egg-link"])
def test_a_checkout_is_never_taken_for_a_target_folder(offering_torchvision, reached_by):
    env = offering_torchvision
    folder = checkout(env)
    if reached_by == "PYTHONPATH":
        env.variables["PYTHONPATH"] = folder
    elif reached_by == "an egg-link":
        write_files(env.site, {"torchvision.egg-link": f"{folder}\n.", "easy-install.pth": f"{folder}\n"})
    before = files_under(folder)
    result = env.check()
    assert result.codes == ["torch-abi-mismatch"]
    assert not any("--target" in command for command in result.commands)
    assert result.commands[-1].endswith(f"-e {folder}") == (reached_by == "an egg-link")
    assert env.doctor("fix", "--apply", "--yes").returncode == 1
    assert files_under(folder) == before


@pytest.mark.parametrize("own_file", [None, "torchvision/mine.py", "bin/deploy.sh", "train.py"])
def test_a_target_folder_is_written_only_if_it_holds_nothing_of_the_users(offering_torchvision, own_file):
    env = offering_torchvision
    folder = env.add("torchvision", "0.22.0", extension_files("torchvision", uses=(ADD_LONG,)), into=env.root / "libs")
    env.variables["PYTHONPATH"] = folder
    if own_file:
        write_files(folder, {own_file: "mine"})
    before = files_under(folder)
    done = env.doctor("fix", "--apply", "--yes")
    if own_file:
        assert (done.returncode, files_under(folder)) == (1, before)
        assert "could delete files of yours" in " ".join(done.stderr.split())
    else:
        assert (done.returncode, env.imports("torchvision")) == (0, True), done.stderr


def test_an_editable_install_is_not_replaced_from_the_index(env):
    env.torch()
    source = env.folder("source", {"trainer/__init__.py": "from torch._ops import gone"})
    origin = json.dumps({"url": source.as_uri(), "dir_info": {"editable": True}})
    env.add("trainer", "1.0", {"trainer.pth": str(source), "trainer-1.0.dist-info/direct_url.json": origin}, ["torch"])
    result = env.check()
    assert (result.codes, [step["kind"] for step in result.plan]) == (["version-conflict"], ["manual"])
    assert f"your editable install of {source}" in result.plan[0]["text"]


def test_a_failed_step_is_never_a_success_even_if_the_check_then_passes(broken):
    broken.torch(imports="from typing_extensions import TypeIs", requires=["typing-extensions>=4.10"], installer="uv")
    real = shutil.which("uv", path=sysconfig.get_paths()["scripts"])
    # As with a disk that fills up after the files that the import needs were written.
    script = f'#!/bin/sh\n"{real}" "$@" || exit\ncase "$*" in *--offline*) exit 2;; esac\n'
    (broken.folder("tools", {"uv": script}) / "uv").chmod(0o755)
    broken.variables["PATH"] = f"{broken.root / 'tools'}:{os.environ['PATH']}"
    done = broken.doctor("fix", "--apply", "--yes")
    assert (broken.imports("torch"), done.returncode) == (True, 1)
    assert "may be half changed" in done.stderr
