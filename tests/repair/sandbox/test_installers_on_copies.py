"""Real installers change a copy and nothing else, and what they did can be applied and undone."""

import base64
import csv
import hashlib
import json
import os
import shutil
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from kit.environment import Environment, clean_environ, write_files, write_wheel
from kit.scenes import PLACEHOLDER, UV, conda_channel, describe, naming_a_copy, run, run_on, state_of, tool_wheel

from torchdoctor.repair.sandbox.copies import throwaway_copy
from torchdoctor.repair.transaction.transaction import begin
from torchdoctor.repair.transaction.undo import undo

PIP = Path(sysconfig.get_path("purelib"), "pip")


def pip(python, *arguments):
    return [python, PIP, *arguments]


def uv(python, *arguments):
    return [UV, "pip", *(word for word in arguments if word != "-y"), "--python", python]


def assert_records_hold(site):
    records = list(Path(site).glob("tool-*/RECORD"))
    assert records
    for record in records:
        for path, digest, size in csv.reader(record.read_text(encoding="utf-8").splitlines()):
            if digest:
                data = Path(site, path).read_bytes()
                actual = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
                assert (digest, size) == (f"sha256={actual}", str(len(data))), path


def make_venv(folder, kind):
    prefix = folder / ("my énv 环境" if kind == "odd name" else "env")
    if kind == "uv":
        run(UV, "venv", "--python", sys.executable, prefix)
    else:
        venv.create(prefix, symlinks=True, system_site_packages=kind == "system site")
    if kind == "link":
        (folder / "link").symlink_to(prefix)
        return folder / "link"
    return prefix


@pytest.mark.parametrize(
    ("installer", "kind"),
    [
        (pip, "plain"),
        (pip, "odd name"),
        (pip, "link"),
        (pip, "system site"),
        (uv, "uv"),
        (uv, "odd name"),
        (uv, "link"),
    ],
)
def test_an_upgrade_is_tried_applied_and_undone(tmp_path, scratch, installer, kind):
    prefix = make_venv(tmp_path, kind)
    python, script = prefix / "bin/python", prefix / "bin/tool"
    old, new = tool_wheel(tmp_path, "1"), tool_wheel(tmp_path, "2")
    run(*installer(python, "install", old))
    run(python, "-c", "import tool.only1")
    interpreter, before = describe(python), state_of(prefix)

    with throwaway_copy(interpreter) as copy:
        assert copy.untranslate(run_on(copy, script)) == run(script) != run_on(copy, script)
        assert_records_hold(copy.translate(interpreter.site))
        run_on(copy, *installer(python, "install", "--force-reinstall", old))
        run_on(copy, *installer(python, "uninstall", "-y", "tool"))
        run_on(copy, *installer(python, "install", old))
        run_on(copy, *installer(python, "install", "--upgrade", new))
        assert state_of(prefix) == before
        begin(copy, ["tool 1 -> 2"]).keep()

    assert not list(scratch.glob("torchdoctor*"))
    assert not naming_a_copy(prefix)
    assert run(script).startswith("2 ")
    assert_records_hold(interpreter.site)
    assert not Path(interpreter.site, "tool/only1").exists()
    assert [path.name for path in (prefix / "share/tool").iterdir()] == ["2.txt"]
    run(python, "-c", "import tool.only2")
    undo(interpreter)
    assert state_of(prefix) == before


@pytest.mark.parametrize("installer", [pip, uv])
def test_a_package_that_overwrites_anothers_file_leaves_the_original(env, installer):
    shared = {"cv/__init__.py": "", "cv/deep/big.bin": "1" * 400_000}
    env.add("cv", "1", shared)
    data = {"headless-1.data/data/share/cv/model": "new"}
    write_files(env.prefix, {"share/cv/model": "old"})
    wheel = write_wheel(env.root, "headless", "1", dict.fromkeys(shared, "# other") | data)
    before = state_of(env.prefix)
    with throwaway_copy(describe(env.python)) as copy:
        run_on(copy, *installer(env.python, "install", wheel), env=clean_environ() | {"UV_LINK_MODE": "copy"})
        assert Path(copy.translate(str(env.site / "cv/deep/big.bin"))).read_text() == "# other"
        assert state_of(env.prefix) == before


def test_uv_does_not_link_the_copys_files_into_its_cache(env):
    wheel = tool_wheel(env.root, "1")
    with throwaway_copy(describe(env.python)) as copy:
        run_on(copy, *uv(env.python, "install", wheel), env=clean_environ() | {"UV_LINK_MODE": "hardlink"})
        assert os.stat(copy.translate(str(env.site / "tool/__init__.py"))).st_nlink == 1


@pytest.mark.parametrize("installer", [pip, uv])
def test_a_linked_package_is_replaced_and_its_target_is_left_alone(env, installer):
    other = Environment(env.root / "other")
    other.add("tool", "1", {"tool/__init__.py": "", "tool/old.py": ""})
    other.add("other", "1", {"other/__init__.py": ""})
    for path in other.site.iterdir():
        (env.site / path.name).symlink_to(path)
    interpreter, before, outside = describe(env.python), state_of(env.prefix), state_of(other.prefix)
    with throwaway_copy(interpreter) as copy:
        run_on(copy, *installer(env.python, "install", tool_wheel(env.root, "2")))
        begin(copy, []).keep()
    assert run(env.prefix / "bin/tool").startswith("2 ")
    assert not env.imports("tool.old")
    assert (env.site / "other").is_symlink()
    assert state_of(other.prefix) == outside
    undo(interpreter)
    assert (state_of(env.prefix), state_of(other.prefix)) == (before, outside)


@pytest.mark.parametrize(
    ("python", "has_user_site"),
    [("/usr/bin/python3", True), ("/usr/bin/python3", False), (os.path.realpath(sys.executable), True)],
)
def test_a_plain_python_with_a_user_site(tmp_path, python, has_user_site):
    if not os.path.exists(python):
        pytest.skip(f"needs {python}")
    home = tmp_path / "HOME" / ".local"
    install = [python, "-B", PIP, "install", "--user"]
    environ = clean_environ() | {"PIP_BREAK_SYSTEM_PACKAGES": "1"}
    if has_user_site:
        run(*install, tool_wheel(tmp_path, "1"), env=environ)
        write_files(home, {"share/other/data": "not Python's"})
    interpreter, before = describe(python), state_of(home)
    with throwaway_copy(interpreter) as copy:
        assert copy.translate("/usr/bin/gcc") == "/usr/bin/gcc"
        assert not {"/usr/bin/env", str(home / "share/other")} & copy.tree.original.statuses.keys()
        run_on(copy, *install, tool_wheel(tmp_path, "2"), env=environ)
        assert state_of(home) == before
        transaction = begin(copy, [])
        assert all(path.startswith(str(home)) for path in transaction.paths)
        transaction.keep()
    assert run(home / "bin/tool") == f"2 {interpreter.prefix}"
    assert os.listdir(home / "share/tool") == ["2.txt"]
    assert not naming_a_copy(home)
    undo(interpreter)
    assert state_of(home) == before


def test_a_python_in_a_shared_prefix(tmp_path):
    """Debian's Python, moved to a prefix of the test's own, installs into `local` there."""
    if not os.path.exists("/etc/debian_version") or not os.path.exists("/usr/bin/python3"):
        pytest.skip("needs Debian's Python")
    prefix, stdlib = tmp_path / "usr", Path(describe("/usr/bin/python3").stdlib)
    shutil.copytree(stdlib, prefix / "lib" / stdlib.name, ignore=shutil.ignore_patterns("config-*", "test"))
    write_files(prefix, {"bin/other": "", "local/cuda/version": "12"})
    python = shutil.copy("/usr/bin/python3", prefix / "bin/python3")
    environ = clean_environ() | {"PIP_BREAK_SYSTEM_PACKAGES": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    run(*pip(python, "install", tool_wheel(tmp_path, "1")), env=environ)
    interpreter, before = describe(python), state_of(prefix)
    with throwaway_copy(interpreter) as copy:
        assert copy.translate(f"{prefix}/local/cuda") == f"{prefix}/local/cuda"
        run_on(copy, *pip(python, "install", tool_wheel(tmp_path, "2")), env=environ)
        path = {"PATH": f"{prefix}/local/bin:{prefix}/bin"}
        assert run("/usr/bin/env", "tool", env=copy.installer_variables(environ | path)) == f"2 {copy.prefix}"
        assert state_of(prefix) == before
        begin(copy, []).keep()
    assert run(prefix / "local/bin/tool", env=environ) == f"2 {prefix}"
    assert os.listdir(prefix / "local/share/tool") == ["2.txt"]
    undo(interpreter)
    assert state_of(prefix) == before


@pytest.mark.parametrize("exists", [True, False])
def test_a_target_folder(env, exists):
    target = env.root / "vendor" / "libs"
    install = [env.python, "-m", "pip", "install", "--upgrade", "--target", target]
    if exists:
        run(*install, tool_wheel(env.root, "1"))
    interpreter, before = describe(env.python), state_of(env.root / "vendor")
    with throwaway_copy(interpreter, [target]) as copy:
        run_on(copy, *install, tool_wheel(env.root, "2"))
        run_on(copy, env.python, "-c", "import tool.only2", env=env.environ | {"PYTHONPATH": str(target)})
        assert state_of(env.root / "vendor") == before
        begin(copy, []).keep()
    assert (target / "tool/only2").exists()
    assert not (target / "tool/only1").exists()
    assert not naming_a_copy(target)
    undo(interpreter)
    assert state_of(env.root / "vendor") == before


@pytest.mark.parametrize("is_base", [False, True])
def test_micromamba_on_a_branch_gives_what_it_would_in_the_real_place(tmp_path, is_base):
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba")
    packages = {}
    for version in "12":
        source = f'#include <stdio.h>\nint main(void) {{ return puts("{version} {PLACEHOLDER}/lib") < 0; }}'
        write_files(tmp_path, {"where.c": source})
        run("gcc", "-o", tmp_path / "where", tmp_path / "where.c", f"-Wl,-rpath,{PLACEHOLDER}/lib")
        packages["where", version] = {
            "libexec/where": (tmp_path / "where").read_bytes(),
            "bin/where": f"#!{PLACEHOLDER}/bin/python\nprint({version})\n".encode(),
            "share/where/version": version.encode(),
        }
    prefix = tmp_path / "conda"
    venv.create(prefix, symlinks=True)  # a stand-in for conda's python, which would need the network
    write_files(prefix, {"conda-meta/history": "", "envs/other/file": ""})
    environ = clean_environ() | {"MAMBA_ROOT_PREFIX": str(prefix if is_base else tmp_path / "root")}
    options = ["-y", "--no-rc", "-p", prefix]
    channel = conda_channel(tmp_path / "channel", packages)
    install = ["micromamba", "install", *options, "--override-channels", "-c", channel]
    run(*install, "where=1", env=environ)
    interpreter = describe(prefix / "bin/python")

    def state():
        return {path: value for path, value in state_of(prefix).items() if not path.startswith(f"{prefix}/pkgs")}

    def hashes():
        paths = json.loads((prefix / "conda-meta/where-2-h0_0.json").read_text())["paths_data"]["paths"]
        return {entry["_path"]: entry["sha256_in_prefix"] for entry in paths}

    before = state()
    with throwaway_copy(interpreter) as copy:
        assert not {"pkgs", "envs"} & set(os.listdir(copy.prefix))
        assert copy.translate(f"{prefix}/envs/other") == f"{prefix}/envs/other"
        # A reinstall. With --force-reinstall, micromamba does not find the package in this channel.
        run_on(copy, *install, f"{channel}/noarch/where-1-h0_0.tar.bz2", env=environ)
        run_on(copy, "micromamba", "remove", *options, "where", env=environ)
        run_on(copy, *install, "where=1", env=environ)
        run_on(copy, *install, "where=2", env=environ)
        assert run_on(copy, prefix / "libexec/where") == f"2 {copy.prefix}/lib"
        assert state() == before
        begin(copy, []).keep()
    assert run(prefix / "libexec/where") == f"2 {prefix}/lib"
    assert not naming_a_copy(prefix)
    applied = {path: hashlib.sha256((prefix / path).read_bytes()).hexdigest() for path in hashes()}
    assert applied == hashes()
    undo(interpreter)
    assert state() == before
    run(*install, "where=2", env=environ)
    assert applied == hashes()
