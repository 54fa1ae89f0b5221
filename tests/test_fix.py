"""`fix --apply`, with the real pip and the real uv over a local folder of wheels."""

import os
import shlex
import shutil
import subprocess
import sysconfig

import pytest
from kit.environment import write_wheel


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
