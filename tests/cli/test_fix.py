"""`fix --apply` and `fix --undo`, with the real pip and the real uv over a local folder of wheels."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig

import pytest
from kit.environment import ADD_LONG, extension_files, write_files, write_wheel
from kit.plans import with_outdated_requirement
from kit.scenes import describe, state_of

from torchdoctor.repair.locks import locked

PLAN = "plan (proven on a copy):"
# The program, killed once the new files are in place and before that is recorded.
KILLED_HALF_WAY = """
import os, signal, sys
from torchdoctor.cli.program import main
from torchdoctor.repair.transaction.transaction import Transaction
Transaction.keep = lambda self: os.kill(os.getpid(), signal.SIGKILL)
main(sys.argv[1:])
"""


@pytest.fixture(params=["pip", "uv"])
def broken(env, request):
    return with_outdated_requirement(env, request.param)


@pytest.fixture
def broken_with_pip(env):
    return with_outdated_requirement(env, "pip")


def contents(env):
    return {path: value for path, value in state_of(env.prefix).items() if "__pycache__" not in path}


def commands_under(heading, output):
    """The words of each command that is printed under a heading."""
    blocks = [block.partition("\n\n")[0] for block in output.split(f"\n{heading}\n")[1:]]
    return [shlex.split(line) for block in blocks for line in block.splitlines()]


def undo_as_told(env, done):
    (command,) = commands_under("The plan is applied. To undo it:", done.stderr)
    subprocess.run(command, env=env.environ, cwd=env.root, stdin=subprocess.DEVNULL, check=True)


def killed_half_way(env, option):
    command = [sys.executable, "-c", KILLED_HALF_WAY, "fix", option, "--yes", "--python", env.python]
    assert subprocess.run(command, env=env.environ, cwd=env.project).returncode == -signal.SIGKILL


def test_it_fixes_checks_again_and_says_how_to_undo(broken):
    before = contents(broken)
    done = broken.doctor("fix", "--apply", "--yes")
    assert done.returncode == 0, done.stderr
    assert "No problem found" in done.stdout
    assert broken.imports("torch")
    undo_as_told(broken, done)
    assert contents(broken) == before
    assert broken.check().codes == ["version-conflict"]
    again = broken.doctor("fix", "--undo", "--yes")
    assert (again.returncode, "no fix to undo" in again.stderr) == (2, True)


def test_with_json_the_output_is_the_report_of_the_second_check(broken_with_pip):
    assert broken_with_pip.check(command="fix").codes == ["version-conflict"]
    result = broken_with_pip.check("--apply", "--yes", command="fix")
    assert (result.status, result.json["ok"], result.plan) == (0, True, [])


def test_with_nothing_to_fix_nothing_is_left_behind(env):
    env.torch()
    done = env.doctor("fix", "--apply", "--yes")
    assert (done.returncode, done.stdout) == (0, "There is nothing to fix.\n")
    assert not (env.prefix / ".torchdoctor").exists()


def record_installers(env):
    """Returns a file that gets a line for each start of pip or uv, with its words."""
    log = env.root / "installers.log"
    hook = f"""
import shlex
words = open("/proc/self/cmdline").read().split("\\0")[:-1]
if words[1:3] == ["-m", "pip"]:
    print(shlex.join(words), file=open({str(log)!r}, "a"))
"""
    write_files(env.site, {"record_pip.py": hook, "record_pip.pth": "import record_pip"})
    uv = shutil.which("uv", path=sysconfig.get_paths()["scripts"])
    put_first_on_path(env, "uv", f'echo "uv $*" >> "{log}"\nexec "{uv}" "$@"')
    return log


def put_first_on_path(env, name, script):
    (env.folder("tools", {name: f"#!/bin/sh\n{script}\n"}) / name).chmod(0o755)
    env.variables["PATH"] = f"{env.root / 'tools'}:{os.environ['PATH']}"


def test_the_steps_that_run_are_the_steps_that_are_shown(broken):
    broken.add("typing_extensions", "4.4.0", {"typing_extensions.py": ""})
    broken.add("typing_extensions", "4.5.0", {"typing_extensions.py": ""})
    broken.extension("torchvision", "0.22.0", uses=(ADD_LONG,))
    write_wheel(broken.root / "index", "torchvision", "0.23.0", {"torchvision/__init__.py": ""})
    log = record_installers(broken)
    in_json = [step["argv"] for step in broken.check("--prove", command="fix").plan]
    log.unlink()
    done = broken.doctor("fix", "--apply", "--yes")
    assert done.returncode == 0, done.stdout + done.stderr
    started = [list(map(outside_the_copy, shlex.split(line))) for line in log.read_text().splitlines()]
    started = [words for words in started if "--dry-run" not in words and "config" not in words]
    assert len(started) > 1
    assert started == commands_under(PLAN, done.stderr) == in_json


def outside_the_copy(word):
    return re.sub(r"^.*/torchdoctor-copy-[^/]+/[^/]+", "", word)


def test_with_no_installer_pip_is_set_up_first(broken_with_pip):
    env = broken_with_pip
    for path in env.site.glob("pip*"):
        path.unlink()
    env.variables["PATH"] = env.root / "nothing"
    env.variables["UV"] = ""
    before = contents(env)
    done = env.doctor("fix", "--apply", "--yes")
    assert done.returncode == 0, done.stderr
    assert [words[2] for words in commands_under(PLAN, done.stderr)] == ["ensurepip", "pip"]
    assert env.imports("torch, pip")
    undo_as_told(env, done)
    assert contents(env) == before


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="torch 2.8 has no wheel for this Python")
def test_a_plan_that_moves_torch_covers_an_extension_that_was_not_named(env):
    env.torch("2.8.0", "cpu")
    env.extension()
    stated = ("--quick", "--gpu", "sm_89", "--driver", "580.95.05")
    narrow = env.check("torch", *stated, command="fix")
    assert narrow.commands[-1].endswith("torch-2.8.0+cu128.html torch-scatter")
    assert narrow.plan == env.check(*stated, command="fix").plan


def test_a_change_that_keeps_every_version_can_be_undone(broken):
    broken.add("typing_extensions", "4.12.0", {"typing_extensions.py": "TypeIs = 1"})
    shutil.rmtree(broken.site / "typing_extensions-4.5.0.dist-info")
    (broken.site / "typing_extensions.py").unlink()
    before = contents(broken)
    done = broken.doctor("fix", "--apply", "--yes")
    assert done.returncode == 0, done.stderr
    assert commands_under(PLAN, done.stderr)[0][-1] == "typing_extensions==4.12.0"
    undo_as_told(broken, done)
    assert contents(broken) == before


def test_a_file_is_renamed_and_renamed_back(env):
    env.torch()
    write_files(env.project, {"torch.py": "mine = 1"})
    done = env.doctor("fix", "--apply", "--yes")
    assert (done.returncode, os.listdir(env.project)) == (0, ["my_torch.py"]), done.stderr
    undo_as_told(env, done)
    assert os.listdir(env.project) == ["torch.py"]


def test_a_rename_never_replaces_a_file(env):
    env.torch()
    write_files(env.project, {"torch.py": "mine = 1", "my_torch.py": "mine = 2"})
    before = state_of(env.project)
    done = env.doctor("fix", "--apply", "--yes")
    assert (done.returncode, state_of(env.project)) == (1, before)
    assert "my_torch.py exists already" in done.stderr


def test_a_variable_is_left_to_the_user_and_the_status_stays_1(broken_with_pip):
    env = broken_with_pip
    env.torch()
    env.extension("torchvision", "0.22.0", uses=(ADD_LONG,))
    write_wheel(env.root / "index", "torchvision", "0.23.0", {"torchvision/__init__.py": ""})
    env.variables["PYTHONPATH"] = env.folder("stray", {"torch/__init__.py": "raise ImportError"})
    done = env.doctor("fix", "--apply", "--yes")
    assert done.returncode == 1
    assert commands_under("These steps are left for you:", done.stderr) == [["unset", "PYTHONPATH"]], done.stderr
    assert "No problem found" in done.stdout


@pytest.mark.parametrize("option", ["--apply", "--undo"])
def test_it_refuses_while_another_run_has_the_lock(broken_with_pip, option):
    before = contents(broken_with_pip)
    with locked(describe(broken_with_pip.python)):
        done = broken_with_pip.doctor("fix", option, "--yes")
    assert (done.returncode, contents(broken_with_pip)) == (2, before)
    assert done.stderr.startswith("torchdoctor: another torchdoctor is changing")


def test_where_no_lock_can_be_made_the_plan_is_shown_and_nothing_changes(broken_with_pip):
    write_files(broken_with_pip.prefix, {".torchdoctor": "a file in the folder's place"})
    before = contents(broken_with_pip)
    done = broken_with_pip.doctor("fix", "--apply", "--yes")
    assert (done.returncode, contents(broken_with_pip)) == (1, before)
    assert PLAN in done.stderr
    assert "cannot lock" in done.stderr


def test_apply_first_rolls_back_a_killed_run(broken_with_pip):
    killed_half_way(broken_with_pip, "--apply")
    assert broken_with_pip.imports("torch")
    done = broken_with_pip.doctor("fix", "--apply", "--yes")
    assert done.returncode == 0, done.stderr
    assert done.stderr.index("It has been rolled back") < done.stderr.index("error[version-conflict]")


def test_check_rolls_back_a_killed_run_and_says_so(broken_with_pip):
    before = contents(broken_with_pip)
    killed_half_way(broken_with_pip, "--apply")
    done = broken_with_pip.doctor("check")
    assert (done.returncode, "interrupted" in done.stderr) == (1, True)
    assert contents(broken_with_pip) == before


def test_undo_rolls_back_a_killed_run(broken_with_pip):
    before = contents(broken_with_pip)
    killed_half_way(broken_with_pip, "--apply")
    done = broken_with_pip.doctor("fix", "--undo", "--yes")
    assert (done.returncode, contents(broken_with_pip)) == (0, before)
    assert "It has been rolled back" in done.stderr


def test_undo_after_a_killed_run_does_not_also_take_back_the_fix_before_it(broken_with_pip):
    env = broken_with_pip
    assert env.doctor("fix", "--apply", "--yes").returncode == 0
    write_files(env.project, {"torch.py": ""})
    fixed = contents(env)
    killed_half_way(env, "--apply")
    done = env.doctor("fix", "--undo", "--yes")
    assert (done.returncode, contents(env), os.listdir(env.project)) == (1, fixed, ["torch.py"])
    assert "run this command again" in done.stderr


def test_undo_refuses_for_a_clash_and_gives_the_command_for_the_old_versions(broken_with_pip):
    assert broken_with_pip.doctor("fix", "--apply", "--yes").returncode == 0
    broken_with_pip.add("later", "1.0", {"later.py": ""}, ["typing-extensions>=4.10"])
    before = contents(broken_with_pip)
    done = broken_with_pip.doctor("fix", "--undo", "--yes")
    assert (done.returncode, contents(broken_with_pip)) == (2, before)
    assert "later was installed after the fix, and requires typing-extensions>=4.10" in done.stderr
    assert commands_under("To install the old versions instead:", done.stderr)[0][-1] == "typing-extensions==4.5.0"


def test_undo_asks_on_a_terminal(broken_with_pip):
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"y\n\ny\n")
    (command,) = commands_under(
        "The plan is applied. To undo it:", broken_with_pip.doctor("fix", "--apply", stdin=terminal).stderr
    )
    assert "--yes" not in command
    assert "add --yes" in broken_with_pip.doctor("fix", "--undo").stderr
    declined = broken_with_pip.doctor("fix", "--undo", stdin=terminal)
    assert "install typing-extensions==4.12.0\n\nUndo it? [y/N]" in declined.stderr
    assert (declined.returncode, broken_with_pip.imports("torch")) == (1, True)
    agreed = broken_with_pip.doctor("fix", "--undo", stdin=terminal)
    assert (agreed.returncode, broken_with_pip.imports("torch")) == (0, False)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], "no fix to undo"),
        (["--yes", "--apply"], "no --apply"),
        (["--yes", "--from", "any.json"], "no --from"),
        (["--yes", "torch"], "no modules"),
        (["--yes", "--json"], "no --json"),
    ],
)
def test_undo_refuses_what_it_cannot_honour(env, arguments, expected):
    done = env.doctor("fix", "--undo", *arguments)
    assert (done.returncode, expected in done.stderr) == (2, True)


def test_a_download_that_fails_does_not_leave_the_package_removed(broken):
    """The plan removes a package before it installs another, which the index does not have."""
    broken.extension("torch-scatter-rocm", module="torch_scatter", needs=("libc10_hip.so",))
    assert "uninstall" in broken.check("--no-extra-index").commands[0]
    before = state_of(broken.site / "torch_scatter")
    done = broken.doctor("fix", "--apply", "--yes", "--no-extra-index")
    assert (done.returncode, state_of(broken.site / "torch_scatter")) == (1, before)
    assert "It does not fix this: " in done.stderr


@pytest.mark.parametrize("builds", [True, False])
def test_a_source_build_sees_the_earlier_steps_and_leaves_the_old_build_if_it_fails(broken, builds):
    broken.extension("torch-scatter-rocm", module="torch_scatter", needs=("libc10_hip.so",))
    index = broken.root / "index"
    for tool in ("setuptools", "wheel", "ninja"):
        write_wheel(index, tool, "1.0", {f"{tool}.py": ""})
    wheel = write_wheel(broken.root, "torch_scatter", "2.1.2", {"torch_scatter/__init__.py": "import torch"})
    backend = f"""
import shutil
def build_wheel(folder, config_settings=None, metadata_directory=None):
    import ninja, torch  # neither works in the environment itself
    assert {builds}
    shutil.copy({str(wheel)!r}, folder)
    return {wheel.name!r}
"""
    project = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    broken.folder("source/torch_scatter-2.1.2", {"pyproject.toml": project, "backend.py": backend})
    shutil.make_archive(index / "torch_scatter-2.1.2", "gztar", broken.root / "source", "torch_scatter-2.1.2")
    before = state_of(broken.site / "torch_scatter")
    done = broken.doctor("fix", "--apply", "--yes", "--no-extra-index")
    assert done.returncode == (0 if builds else 1), done.stdout + done.stderr[-500:]
    if builds:
        assert broken.imports("torch_scatter")
    else:
        assert state_of(broken.site / "torch_scatter") == before


@pytest.mark.parametrize(("answer", "is_fixed"), [("y\n", True), ("\n", False)])
def test_it_asks_on_a_terminal(broken, answer, is_fixed):
    keyboard, terminal = os.openpty()
    os.write(keyboard, answer.encode())
    assert "Apply this? [y/N]" in broken.doctor("fix", "--apply", stdin=terminal).stderr
    assert broken.imports("torch") == is_fixed


def test_it_refuses_without_a_terminal_and_from_a_snapshot(env):
    assert "--yes" in env.doctor("fix", "--apply").stderr
    refused = env.doctor("fix", "--apply", "--yes", "--from", "any.json")
    assert (refused.returncode, "never applied" in refused.stderr) == (2, True)


def test_it_never_runs_sudo(env):
    env.torch()
    env.extension(needs=("libnuma.so.99",))
    done = env.doctor("fix", "--apply", "--yes")
    assert done.returncode == 1
    assert "trying on a copy" not in done.stderr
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
    source = env.folder("source", {"trainer/__init__.py": "import torch._six"})
    origin = json.dumps({"url": source.as_uri(), "dir_info": {"editable": True}})
    env.add("trainer", "1.0", {"trainer.pth": str(source), "trainer-1.0.dist-info/direct_url.json": origin}, ["torch"])
    result = env.check()
    assert (result.codes, [step["kind"] for step in result.plan]) == (["version-conflict"], ["manual"])
    assert f"change {source}/trainer/__init__.py" in result.plan[0]["text"]


def test_a_step_that_fails_after_it_has_written_its_files_changes_nothing(env):
    with_outdated_requirement(env, "uv")
    uv = shutil.which("uv", path=sysconfig.get_paths()["scripts"])
    # As with a disk that fills up after the files that the import needs were written.
    put_first_on_path(env, "uv", f'"{uv}" "$@" && echo "the disk is full" && exit 2')
    before = contents(env)
    done = env.doctor("fix", "--apply", "--yes")
    assert (done.returncode, contents(env)) == (1, before)
    assert "cannot install" in done.stderr
    assert "the disk is full" in done.stderr
    assert "To undo" not in done.stderr


@pytest.mark.parametrize("was_built_there", [False, True])
def test_a_checkout_that_is_linked_into_site_packages_is_never_installed_over(offering_torchvision, was_built_there):
    env = offering_torchvision
    folder = checkout(env)
    files = extension_files("torchvision", uses=(ADD_LONG,))
    if was_built_there:
        files["torchvision-0.22.0.dist-info/direct_url.json"] = json.dumps({"url": folder.as_uri(), "dir_info": {}})
    env.add("torchvision", "0.22.0", files)
    shutil.rmtree(env.site / "torchvision")
    (env.site / "torchvision").symlink_to(folder / "torchvision")
    shutil.rmtree(folder / "torchvision.egg-info")
    before = contents(env), files_under(folder)
    done = env.doctor("fix", "--apply", "--yes")
    assert (done.returncode, contents(env), files_under(folder)) == (1, *before)
    assert f"is a link to {folder / 'torchvision'}" in " ".join(done.stderr.split())
    assert "trying on a copy" not in done.stderr


def test_recovery_needs_none_of_our_dependencies(broken_with_pip):
    env = broken_with_pip
    env.with_torchdoctor()
    before = contents(env)
    killed_half_way(env, "--apply")
    without_packaging = "import sys; sys.modules['packaging'] = None; import torchdoctor.__main__ as m; m.main()"
    done = env.run("-B", "-c", without_packaging, "check")
    assert (done.returncode, "Run the command again" in done.stderr, contents(env)) == (1, True, before)
    assert "torchdoctor itself needs packaging" in env.run("-B", "-c", without_packaging, "check").stderr


@pytest.mark.parametrize("command", ["python train.py", "--apply python3 train.py --epochs 3"])
def test_a_command_without_the_dashes_is_not_taken_for_a_missing_module(env, command):
    done = env.doctor("fix", *command.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert "put `--` before the command" in done.stderr
