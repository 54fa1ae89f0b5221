"""`fix -- COMMAND`, with the real sandbox, real pip and a local index."""

import json
import os
import time

import pytest
from kit.drift import History
from kit.environment import doctor, write_files
from kit.scenes import state_of

from torchdoctor.repair.sandbox.processes import can_confine_programs

confined = pytest.mark.skipif(not can_confine_programs(), reason="needs Landlock")


@pytest.fixture(autouse=True)
def with_uv(monkeypatch):
    """It is several times faster. The tests that are about pip name it."""
    monkeypatch.setattr(History, "installer", "uv")


@pytest.fixture
def history(env):
    """mel 2.0 made an argument keyword-only."""
    env.torch()
    history = History(env)
    history.release("mel", "1.0", "2021-01-01", "def filters(rate, size): pass")
    history.release("mel", "2.0", "2025-01-01", "def filters(*, rate, size): pass", installed=True)
    return history


def fix(history, program, *options, status=0, arguments=()):
    env = history.env
    write_files(env.project, {"train.py": program})
    with history.served():
        command = ["--", env.python, "train.py", *arguments]
        done = doctor("fix", "--yes", *options, *command, env=env.environ, cwd=env.project)
    assert done.returncode == status, done.stderr + done.stdout
    return done.stderr + done.stdout


def test_a_call_that_fails_is_fixed(history):
    program = "import sys, mel\nassert sys.argv[1:] == ['--epochs', '1']\nmel.filters(1, 2)"
    said = fix(history, program, "--apply", arguments=["--epochs", "1"])
    assert history.versions() == {"mel": "1.0"}
    assert "trial 1: install mel==1.0: the command ran" in said
    assert "the command ran to its end" in said


def test_the_lines_that_make_a_fix_last_name_the_projects_files(history):
    write_files(history.env.project, {"Dockerfile": "FROM python\nRUN pip install mel\n"})
    assert "Dockerfile" in fix(history, "import mel\nmel.filters(1, 2)", status=1)


def test_without_apply_nothing_changes_and_json_has_the_plan(history):
    before = state_of(history.env.prefix)
    said = fix(history, "import mel\nmel.filters(1, 2)", "--json", status=1)
    assert json.loads(said[said.index("{\n") :])["plan"][0]["argv"][-1] == "mel==1.0"
    assert state_of(history.env.prefix) == before


@confined
def test_a_program_that_overwrites_its_files_and_runs_for_an_hour_harms_nothing(history):
    env = history.env
    home = env.folder("home", {".settings": "mine", "notes/today.txt": "mine"})
    env.variables["HOME"] = home
    write_files(env.project, {"best.pt": "weights"})
    os.truncate(env.project / "best.pt", 300 * 10**6)
    program = f"""if 1:
        import os, subprocess, time, mel
        assert open("best.pt").read(7) == "weights"
        open("best.pt", "w").write("new")
        open(os.path.expanduser("~/.settings"), "w").write("new")
        try:
            open(bytes.fromhex("{os.fsencode(home / "notes/today.txt").hex()}"), "w").write("new")
        except PermissionError:
            pass
        child = subprocess.Popen(["sleep", "3599.5"], start_new_session=True)
        mel.filters(1, 2)
        time.sleep(3600)
    """
    before = (env.project / "best.pt").stat()
    said = fix(history, program, "--apply")
    assert history.versions() == {"mel": "1.0"}
    assert "was still running after" in said
    after = (env.project / "best.pt").stat()
    assert (after.st_size, after.st_mtime_ns) == (before.st_size, before.st_mtime_ns)
    assert {(home / name).read_text() for name in (".settings", "notes/today.txt")} == {"mine"}
    time.sleep(0.2)
    assert os.system("grep -qs 'sleep.3599[.]5' /proc/[0-9]*/cmdline") != 0


def test_the_programs_own_error_ends_the_search_after_one_run(history):
    said = fix(history, "import mel\nopen('data/train.csv')", "--apply", status=1)
    assert "this is the program's own error" in said
    assert "trial 1" not in said


def test_getting_as_far_as_the_programs_own_error_passes(history):
    said = fix(history, "import mel\nmel.filters(1, 2)\nopen('data/train.csv')", "--apply")
    assert "stopped at its own error: FileNotFoundError" in said


def test_the_plan_that_got_furthest_is_kept(history):
    said = fix(history, "import mel\nmel.filters(1, 2)\nimport absent", "--apply", status=1)
    assert history.versions() == {"mel": "1.0"}
    assert "add `--with absent`" in said


WRAPPED = """try:
    if os.path.isfile("coco.txt"): pass
    else: raise Exception("\\x1b[1mno list")
except Exception as error: raise Exception(f"cannot load: {error}")"""


@pytest.mark.parametrize("line", [WRAPPED, "assert os.path.exists('data'), 'download it first'"])
def test_the_programs_own_test_for_a_file_is_its_own_error(history, line):
    said = fix(history, f"import mel, os\nmel.filters(1, 2)\n{line}", "--apply")
    assert "stopped at its own error" in said and "x1b" not in said


@pytest.mark.parametrize(
    "lines",
    [
        "assert not mel.filters.__code__.co_kwonlyargcount, 'mel 2 is not supported, see docs/INSTALL.md'",
        "try: mel.filters(1, 2)\nexcept Exception as error: raise RuntimeError(f'cannot save out/model.pt: {error}')",
        "try: socket.getaddrinfo('weights', 80, flags=socket.AI_NUMERICHOST)\nexcept OSError: mel.filters(1, 2)",
    ],
    ids=["version", "wrapped", "offline"],
)
def test_an_error_that_only_mentions_a_file_or_follows_a_failed_download_is_fixed(history, lines):
    fix(history, f"import mel, socket\n{lines}", "--apply")
    assert history.versions() == {"mel": "1.0"}


NO_GPU = "raise RuntimeError('Found no NVIDIA driver on your system.')"
NO_SERVER = "from socket import *; idle = socket(); idle.bind(('127.0.0.1', 0)); socket().connect(idle.getsockname())"
NO_HOST = """import socket
try: socket.getaddrinfo("weights", 80, flags=socket.AI_NUMERICHOST)
except OSError: raise RuntimeError("download failed")"""


@pytest.mark.parametrize(("line", "remaining"), [(NO_GPU, "GPU"), (NO_SERVER, "connect"), (NO_HOST, "connect")])
def test_an_error_that_no_version_can_fix_ends_the_search_with_its_progress(history, line, remaining):
    history.release("mel", "0.5", "2019-01-01", "def filters(rate, size): pass")
    history.release("mel", "3.0", "2026-01-01", "def filters(*, rate, size): pass")
    said = fix(history, f"import mel\nmel.filters(1, 2)\n{line}", "--apply", status=1)
    assert history.versions() == {"mel": "1.0"}
    assert "trial 2" not in said
    assert remaining in said.partition("It does not fix this")[2]


def test_the_pyproject_beside_the_script_counts_wherever_the_environment_is(history):
    history.release("audio", "1.0", "2021-01-01")
    write_files(history.env.project, {"pyproject.toml": '[tool.poetry.dependencies]\nmel = "^2"\naudio = "^1"'})
    said = fix(history, "import audio, mel\nmel.filters(1, 2)", "--prove", status=1)
    assert "audio 1.0 is added: the project lists it" in said
    assert "This gives up the pin mel>=2,<3" in said
    assert "conflicts" not in said


@pytest.mark.parametrize("files", [{"requirements.txt": "audio==0.7"}, {"README.md": "pip install audio==0.7"}])
def test_a_pin_that_cannot_be_installed_is_not_replaced_by_an_older_release(history, files):
    history.release("audio", "0.4", "2016-01-01")
    history.release("audio", "0.7", "2020-01-01", requires=["absent"])
    history.release("audio", "0.8", "2021-01-01", requires=["absent"])
    history.release("audio", "0.9", "2022-01-01")
    write_files(history.env.project, files)
    fix(history, "import audio", "--apply")
    assert history.versions()["audio"] == "0.9"


def test_no_release_is_tried_that_the_index_shows_to_lack_the_name(history):
    history.release("mel", "1.0", "2021-01-01", "unwrap = 1", ["absent"])
    history.release("mel", "3.0", "2026-01-01")
    assert "trial 1" not in fix(history, "from mel import unwrap", status=1)


@pytest.mark.parametrize(
    "files",
    [
        {"README.md": "pip install -f https://download.pytorch.org/\n- `pip install -U py-fetcher==1.0 other`"},
        {"get_started.md": "```bash\npip install other \\\n  'py-fetcher<2'  # it is needed\n```"},
        {"conda_env.yml": "dependencies:\n  - python=3.8\n  - pip:\n    - other\n    - py-fetcher==1.0"},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_missing_module_comes_from_the_package_that_the_instructions_name(history, files):
    for version in ("1.0", "2.0"):
        history.release("py_fetcher", version, "2022-01-01", files={"fetcher.py": ""})
    history.release("other", "1.0", "2022-01-01")
    write_files(history.env.project, files)
    assert f"it provides fetcher, and {next(iter(files))} lists py-fetcher" in fix(history, "import fetcher", "--apply")
    assert history.versions() == {"mel": "2.0", "py_fetcher": "1.0"}


@pytest.mark.parametrize(
    "files",
    [
        {"README.md": "pip install fetcher==1.0"},
        {"requirements.txt": "fetcher==1.0"},
        {
            "pyproject.toml": 'project.dependencies = ["fetcher"]\ntool.pdm.source = [{name = "own", url = "file:///own"}]'
        },
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_public_package_does_not_take_the_place_of_a_private_one(history, files):
    history.release("fetcher", "9.0", "2022-01-01")
    write_files(history.env.project, files)
    said = fix(history, "import fetcher", status=1)
    assert "trial 1" not in said and "--with" not in said
    assert f"{next(iter(files))} lists fetcher" in said


def test_a_guess_that_went_back_too_far_takes_its_later_steps_with_it(history):
    history.release("base", "1.0", "2020-01-01", "old = 1")
    history.release("base", "2.0", "2025-01-01", installed=True)
    history.release("fit", "1.0", "2021-01-01", "from base import old\ndef run(): pass", ["base"])
    history.release("fit", "1.5", "2024-01-01", "def run(): pass", ["base"])
    history.release("fit", "2.0", "2025-01-01", "def run(): raise RuntimeError('no tags')", ["base"], installed=True)
    history.release("anchor", "1.0", "2021-01-01", installed=True)
    history.pin("anchor==1.0")
    said = fix(history, "import fit\nfit.run()", "--apply")
    assert "trial 1: install fit==1.0" in said
    assert "looking for a newer fit that passes too" in said
    assert "fit 2.0 -> 1.5: with fit 2.0: RuntimeError: no tags (that release is much newer than the project)" in said
    assert history.versions()["base"] == "2.0"


def test_a_newer_version_is_not_taken_if_the_command_stops_sooner_with_it(history):
    history.release("base", "1.0", "2020-01-01", "old = 1")
    history.release("base", "2.0", "2025-01-01", installed=True)
    history.release("fit", "1.0", "2021-01-01", "def run(): open('out.pt', 'w').close()")
    history.release("fit", "1.5", "2024-01-01", "def run(): pass")
    history.release("fit", "2.0", "2025-01-01", "def run(): raise RuntimeError('no tags')", installed=True)
    history.release("anchor", "1.0", "2021-01-01", installed=True)
    history.pin("anchor==1.0")
    fix(history, "import fit\nfit.run()\nopen('out.pt')\nfrom base import old", "--apply")
    assert history.env.run("train.py").returncode == 0


def test_what_an_earlier_step_has_added_does_not_count_as_requested(history):
    history.installer = "pip"
    history.release("data", "1.0", "2021-01-01", requires=["mel"])
    history.release("data", "2.0", "2025-01-01", requires=["mel>=2", "kernels"])
    history.release("kernels", "1.0", "2025-01-01", requires=["mel>=2"])
    history.pin("data")
    fix(history, "import data, mel\nmel.filters(1, 2)", "--apply")
    assert history.versions() == {"mel": "1.0", "data": "1.0"}


@pytest.mark.parametrize("text", ['tool.poetry.dependencies.mel = "*"', 'project.dynamic = ["dependencies"]'])
def test_a_pyproject_with_no_standard_list_gets_no_line_to_add(history, text):
    write_files(history.env.project, {"pyproject.toml": f'{text}\ndependency-groups.dev = ["mel"]'})
    assert "To make the fix last" not in fix(history, "import mel\nmel.filters(1, 2)", "--apply")


def test_a_pyproject_with_no_manager_gets_the_line_to_add(history):
    write_files(history.env.project, {"pyproject.toml": 'project.dependencies = ["mel"]'})
    assert "pyproject.toml, under `dependencies`:\n  mel<" in fix(history, "import mel\nmel.filters(1, 2)", "--apply")


def test_a_listed_release_that_does_not_build_is_replaced(history):
    history.source_release("arcade", "1.0", backend="raise SystemExit('it needs an older setuptools')")
    history.release("arcade", "4.0", "2024-01-01")
    history.release("agents", "1.0", "2021-01-01", requires=["arcade==1.0"])
    history.pin("arcade>=1,<2", "agents")
    said = fix(history, "import arcade", "--apply")
    assert "This replaces the project's arcade" in said and said.count("To make the fix last") == 1
    assert history.versions()["arcade"] == "4.0"


def test_a_replaced_pin_gives_way_to_an_older_release_last(history):
    history.release("audio", "1.0", "2021-01-01", "def load(path): pass")
    history.release("audio", "2.0", "2025-01-01", "def load(): pass")
    history.pin("audio==2.0")
    assert "This replaces the project's audio==2.0" in fix(history, "import audio\naudio.load(1)", "--apply")


@pytest.mark.parametrize(
    "files",
    [
        {"README.md": "pip install kernels"},
        {"README.md": "pip install --extra-index-url https://example.org/simple kernels"},
        {"requirements-dev.txt": "kernels\npytest\nruff"},
        {"setup.py": "setup(install_requires=['kernels'])"},
        {"pyproject.toml": 'project.optional-dependencies.a = ["kernels"]'},
    ],
)
def test_a_left_over_package_that_the_project_names_is_not_removed(history, files):
    history.release("data", "1.0", "2021-01-01", requires=["mel"])
    history.release("data", "2.0", "2025-01-01", requires=["mel>=2", "kernels"], installed=True)
    history.release("kernels", "1.0", "2025-01-01", requires=["mel>=2"], installed=True)
    write_files(history.env.project, files)
    assert "uninstall" not in fix(history, "import mel\nmel.filters(1, 2)", "--apply", status=1)


def test_the_first_of_two_imports_on_one_line_is_progress(history):
    history.release("fetcher", "1.0", "2022-01-01")
    write_files(history.env.project, {"README.md": "pip install fetcher"})
    assert "add `--with absent`" in fix(history, "import fetcher, absent", "--apply", status=1)
    assert "fetcher" in history.versions()


def test_a_module_of_the_project_is_put_on_the_path_and_not_taken_from_the_index(history):
    history.release("fetcher", "1.0", "2022-01-01")
    write_files(history.env.project, {"src/fetcher/util.py": "", "README.md": "pip install fetcher"})
    said = fix(history, "import fetcher.util", status=1)
    assert f"export PYTHONPATH={history.env.project / 'src'}" in said and "ran to its end" in said
    assert "--with" not in said and "install fetcher" not in said


def test_a_module_that_only_the_error_names_needs_with(history):
    history.release("fetcher", "1.0", "2022-01-01")
    fix(history, "import fetcher", "--apply", status=1)
    assert "fetcher" not in history.versions()
    fix(history, "import fetcher", "--apply", "--with", "fetcher")
    assert history.versions()["fetcher"] == "1.0"


def test_a_fresh_clone_gets_what_it_lists_as_of_its_date(history):
    history.release("audio", "1.0", "2021-01-01", requires=["codec"])
    history.release("codec", "1.0", "2020-06-01")
    history.release("codec", "9.0", "2026-01-01", "raise TypeError")
    history.release("image", "3.0", "2018-06-01")
    history.source_release("image", "4.1")
    history.release("image", "4.2", "2021-06-01")
    history.release("image", "5.0", "2026-01-01")
    history.pin("audio==1.0", "image==4.1")
    said = fix(history, "import audio, codec, image", "--apply")
    assert history.versions() == {"mel": "2.0", "audio": "1.0", "codec": "1.0", "image": "4.2"}
    assert "This replaces the project's image==4.1" in said


def test_an_import_that_moved_is_edited_and_the_edit_is_undone(history):
    env = history.env
    write_files(env.site, {"torch/_tensor_ops.py": "def gray(): pass"})
    write_files(env.project, {"util.py": b"# \xc3\xa9\r\nfrom torch.tensor_ops import gray  # old\r\n"})
    said = fix(history, "import util\nfrom torch.tensor_ops import gray as g", "--apply")
    assert "+from torch._tensor_ops import gray as g" in said
    assert (env.project / "util.py").read_bytes() == b"# \xc3\xa9\r\nfrom torch._tensor_ops import gray  # old\r\n"
    as_fixed = (env.project / "util.py").read_bytes()
    write_files(env.project, {"util.py": as_fixed + b"later = 1"})
    assert "Keep a copy of that later change" in history.fix("--undo", "--yes").stderr
    write_files(env.project, {"util.py": as_fixed})
    assert history.fix("--undo", "--yes").returncode == 0
    assert "torch.tensor_ops" in (env.project / "train.py").read_text()


def test_two_fixes_are_undone_one_after_the_other(history):
    history.release("mel", "1.5", "2023-01-01", "newer = 1")
    history.release("mel", "0.5", "2019-01-01", "older = 1")
    for name in ("newer", "older"):
        fix(history, f"from mel import {name}", "--apply")
    assert "An earlier fix is on record" in history.fix("--undo", "--yes").stderr
    assert history.versions() == {"mel": "1.5"}
    assert "An earlier fix" not in history.fix("--undo", "--yes").stderr
    assert history.versions() == {"mel": "2.0"}


def test_a_command_that_passes_needs_no_fix(history):
    assert "There is nothing to fix" in fix(history, "import mel")


def test_a_command_that_does_not_fail_in_time_is_ended(history):
    assert "Give a shorter command" in fix(history, "import time\ntime.sleep(99)", "--timeout", "2", status=1)


def test_the_command_does_not_run_without_consent(history):
    done = doctor("fix", "--", history.env.python, "-c", "pass", env=history.env.environ)
    assert (done.returncode, "add --yes" in done.stderr) == (2, True)


@confined
def test_a_folder_that_is_only_called_a_cache_is_not_shared(history):
    env = history.env
    home = env.folder("home", {".cache/mine/features.pt": "mine", ".cache/huggingface/hub/old": ""})
    write_files(env.project, {"data/features.pt": "mine"})
    env.variables |= {"HOME": home, "XDG_CACHE_HOME": home / ".cache", "CACHE_DIR": env.project / "data"}
    paths = "'$CACHE_DIR/features.pt', '$HOME/.cache/mine/features.pt', '$HOME/.cache/huggingface/hub/model'"
    fix(history, f"import os\nfor path in {paths}:\n    open(os.path.expandvars(path), 'w').write('new')")
    assert {(folder / "features.pt").read_text() for folder in (env.project / "data", home / ".cache/mine")} == {"mine"}
    assert (home / ".cache/huggingface/hub/model").read_text() == "new"


@pytest.mark.parametrize(
    "old",
    [
        "def filters(*_): open('/usr/share/mel/table.npz')",
        "def filters(*_): import argparse; argparse.ArgumentParser().error('no')",
        "def filters(*_): open('table.npz')",
    ],
)
def test_another_error_in_the_same_line_proves_nothing(history, old):
    history.release("mel", "1.0", "2021-01-01", old)
    assert "No plan passed" in fix(history, "import mel\nmel.filters(1, 2)", "--apply", status=1)


def test_a_run_that_is_slow_before_the_failing_line_proves_nothing(history):
    slow = "import time\ndef load():\n    for _ in range(70):\n        time.sleep(0.1)\n        time.sleep(0.1)\n"
    history.release("mel", "1.0", "2021-01-01", slow)
    history.release("mel", "2.0", "2025-01-01", "def load(): pass", installed=True)
    assert "No plan passed" in fix(history, "import mel\nmel.load()\nmel.absent", status=1)


@pytest.mark.parametrize(
    "program",
    [
        "import mel\ninfo = mel.info()\ninfo['rate']",
        "import multiprocessing as mp, mel\ndef work(_): mel.info(1)\nmp.get_context('fork').Pool(1).map(work, [0])",
        "import argparse, mel\nmel.info(1)\nargparse.ArgumentParser().error('--data is required')",
    ],
)
def test_a_changed_value_an_error_in_a_pool_and_a_later_usage_error(history, program):
    history.release("mel", "1.0", "2021-01-01", "def info(*_): return {'rate': 1}")
    history.release("mel", "2.0", "2025-01-01", "def info(): return {'sr': 1}", installed=True)
    fix(history, program, "--apply")
    assert history.versions() == {"mel": "1.0"}


def test_a_job_script_uses_the_active_environment_and_so_does_undo(history):
    env = history.env
    write_files(env.project, {"train.py": "import mel, time\nmel.filters(1, 2)\ntime.sleep(99)"})
    write_files(env.project, {"job.sh": "export PYTHONPATH=.\npython train.py"})
    with history.served():
        environ = env.environ | {"PATH": f"{env.prefix}/bin:{os.environ['PATH']}", "VIRTUAL_ENV": str(env.prefix)}
        done = doctor("fix", "--apply", "--yes", "--", "sh", "job.sh", env=environ, cwd=env.project)
    assert (done.returncode, history.versions()) == (0, {"mel": "1.0"}), done.stderr
    assert [path.name for path in env.site.glob("*.pth")] == ["pip.pth"]
    doctor("fix", "--undo", "--yes", env=environ, cwd=env.project)
    assert history.versions() == {"mel": "2.0"}


@confined
def test_the_option_that_is_advised_allows_the_write(history):
    out = history.env.folder("out", {"old": ""})
    program = f"path = bytes.fromhex('{os.fsencode(out).hex()}').decode() + '/last.pt'\nopen(path, 'w')\nopen(path)"
    assert f"add --allow-write {out}\n" in fix(history, program, status=1)
    fix(history, program, "--allow-write", out)
