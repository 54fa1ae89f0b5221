"""No write on a copy reaches the original, whoever makes it and however."""

import os
import subprocess
import sys

import pytest
from kit.drift import with_dropped_name
from kit.environment import write_files
from kit.scenes import describe, run, state_of

from torchdoctor.repair.sandbox import copies, original
from torchdoctor.repair.sandbox.copies import throwaway_copy

WRITES = {
    "in place": "open(path, 'r+b').write(b'new')",
    "truncate": "os.truncate(path, 1)",
    "chmod": "os.chmod(path, 0o400)",
    "native code": "subprocess.run(['dd', 'if=/dev/urandom', f'of={path}', 'count=1', 'conv=notrunc'], check=True)",
    "replace": "os.replace(shutil.copy(sys.executable, path + '.new'), path)",
    "remove": "shutil.rmtree(os.path.dirname(path))",
}


@pytest.mark.parametrize("is_watched", [True, False])
@pytest.mark.parametrize("by", ["installers", "programs"])
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_to_an_installed_file_changes_only_the_copy(env, monkeypatch, write, by, is_watched):
    if not is_watched:  # as on macOS and Windows
        monkeypatch.setattr(copies, "can_watch_writes", lambda: False)
    write_files(env.site, {"dep/small.py": "old", "dep/large.so": "old" * 10**6})
    before = state_of(env.prefix)
    with throwaway_copy(describe(env.python)) as copy:
        for name in ("large.so", "small.py"):
            path, saved = copy.translate(str(env.site / "dep" / name)), copy.save()
            argv = [copy.python, "-Bc", f"import os, shutil, subprocess, sys; path = sys.argv[1]; {write}", path]
            assert getattr(copy, by).popen(argv).wait() == 0
            assert copy.save().changed != saved.changed or not os.path.exists(path)
            copy.restore(saved)
        assert (state_of(env.prefix), copy.tree.original.changed_since()) == (before, [])


@pytest.mark.skipif(not copies.can_watch_writes(), reason="needs seccomp")
def test_data_beside_the_code_is_copied_only_when_it_is_written(env, monkeypatch):
    monkeypatch.setattr(original, "_LARGEST_COPIED_DATA", 3000)
    write_files(env.project, {"train.py": "", "labels.csv": "old"} | {f"{n}.npy": "old" for n in range(1001)})
    before = state_of(env.project)
    with throwaway_copy(describe(env.python), cwd=str(env.project)) as copy:
        names = os.listdir(copy.cwd)
        assert {name for name in names if not os.path.islink(f"{copy.cwd}/{name}")} == {"train.py", "labels.csv"}
        program = "open('7.npy', 'a').write('er'); assert open('7.npy').read() == 'older'"
        assert copy.programs.popen([copy.python, "-c", program], cwd=copy.cwd).wait() == 0
    assert state_of(env.project) == before


def test_many_small_files_beside_the_code_resolve_inside_the_copy(env, monkeypatch):
    monkeypatch.setattr(original, "_MOST_PROJECT_ENTRIES", 1050)
    write_files(env.project, {f"{n}.txt": "old" for n in range(1100)} | {"src/model.py": ""})
    with throwaway_copy(describe(env.python), cwd=str(env.project)) as copy:
        for path in (f"{copy.cwd}/7.txt", f"{copy.cwd}/src/model.py"):
            assert os.path.realpath(path) == path


def test_a_preview_leaves_a_checkout_and_the_home_folder_alone(env):
    history = with_dropped_name(env)
    home = env.folder("home", {".config/tool/settings": "mine"})
    env.variables["HOME"] = home
    resets = "import os; open(os.path.expanduser('~/.config/tool/settings'), 'w').write('default'); import torch"
    history.release("tool", "1.0", "2025-01-01", resets, ["torch"])
    upstream = env.folder("upstream", {"lib.py": "old"})
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", "-C", upstream]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "start"]):
        run(*git, *words)
    run("git", "clone", "-q", upstream, env.prefix / "src/lib")
    (env.prefix / "src/lib/lib.py").write_text("work that exists nowhere else")
    (env.project / "next.txt").write_text(f"-e git+{upstream.as_uri()}@HEAD#egg=lib")
    before = state_of(env.prefix / "src", home / ".config")
    with history.served():
        assert "tool 1.0 is added" in env.doctor("check", "--with", "tool").stdout
        env.doctor("check", "--with-requirements", "next.txt")
    assert state_of(env.prefix / "src", home / ".config") == before


def test_a_change_outside_the_copy_is_reported(env):
    history = with_dropped_name(env)
    history.release(
        "cache", "1.0", "2025-01-01", "import torch; open(__file__ + '.log', 'a')", ["torch"], installed=True
    )
    with history.served():  # the check of the real environment imports it there
        said = env.doctor("check", "--with", "hub==1.2").stdout
    assert "Nothing was changed" not in said
    assert f"these changed outside it: {env.site}/cache/__init__.py.log" in said


def test_a_plan_for_a_read_only_environment_is_not_proven_if_its_own_commands_do_not_help(env):
    history = with_dropped_name(env)
    env.variables["PYTHONPATH"] = env.site  # it comes before any new environment's packages
    subprocess.run(["chmod", "-R", "a-w", env.prefix], check=True)
    without_rights = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else []
    command = [*without_rights, sys.executable, "-m", "torchdoctor", "fix", "--prove", "--python", env.python]
    with history.served():
        said = subprocess.run(command, env=env.environ, cwd=env.project, capture_output=True, text=True).stdout
    assert "proven" not in said
    assert "fail in a new one on top of it" in said
