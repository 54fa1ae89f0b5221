"""`fix --prove` and `fix --apply` on projects that time has broken, with real pip and uv and a local index."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig

import pytest
from kit.drift import History, with_dropped_name
from kit.environment import LOADS, TAG, doctor, extension_files, torch_files, write_wheel
from kit.scenes import state_of


@pytest.fixture(autouse=True)
def with_uv(monkeypatch):
    """It is several times faster. The tests that are about pip name it."""
    monkeypatch.setattr(History, "installer", "uv")


@pytest.fixture
def history(env):
    env.torch()
    return History(env)


@pytest.fixture
def dropped(env):
    return with_dropped_name(env)


def fixed(history, *arguments, **options):
    with history.served(**options):
        done = history.fix("--apply", "--yes", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_newest_release_with_the_name_is_installed(dropped, installer):
    said = fixed(dropped, installer=installer)
    assert dropped.versions() == {"model": "1.0", "hub": "1.2"}
    assert "hub 2.1 -> 1.2: hub 2.1 lacks hub.download, which model uses" in said
    assert ("uv pip install" in said) == (installer == "uv")
    assert dropped.env.imports("model")


def test_prove_changes_nothing_and_its_plan_works(dropped):
    before = state_of(dropped.env.prefix)
    with dropped.served():
        report = json.loads(dropped.fix("--prove", "--json").stdout)
        assert state_of(dropped.env.prefix) == before
        assert [remedy["proven"] for remedy in report["findings"][0]["remedies"]] == [True]
        assert report["plan"][0]["argv"][-1] == "hub==1.2"
        dropped.env.follow(report["plan"])
    assert dropped.env.imports("model")


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_package_that_refuses_the_move_follows_it(dropped, installer):
    dropped.installer = installer
    dropped.release("data", "1.0", "2023-01-01", requires=["hub"])
    dropped.release("data", "1.5", "2024-01-01", requires=["hub>=1.1", "helper"])
    dropped.release("data", "2.0", "2025-01-01", requires=["hub>=2", "backend"], installed=True)
    dropped.release("helper", "3.0", "2023-01-01")
    dropped.release("backend", "1.0", "2025-01-01", requires=["hub>=2"], installed=True)  # it is judged before data
    said = fixed(dropped)
    assert dropped.versions() == {"model": "1.0", "hub": "1.2", "data": "1.5", "helper": "3.0"}
    assert "data 2.0 -> 1.5: 2.0 requires hub>=2" in said
    assert "helper 3.0 is added: required by data" in said
    assert "backend 1.0 is removed" in said


def test_a_package_that_is_only_named_like_a_gpu_runtime_moves(history):
    history.release("model", "1.0", "2023-01-01", "from opt import old", installed=True)
    history.release("nvidia-opt", "1.0", "2022-01-01", files={"opt/__init__.py": "old = 1"})
    history.release("nvidia-opt", "2.0", "2025-01-01", files={"opt/__init__.py": ""}, installed=True)
    fixed(history, "model")
    assert history.versions()["nvidia_opt"] == "1.0"


def test_a_second_fault_that_the_first_one_hid(history):
    history.release("model", "1.0", "2023-01-01", "from hub import old\nfrom tok import older", installed=True)
    for name, code in (("hub", "old = 1"), ("tok", "older = 1")):
        history.release(name, "1.0", "2022-01-01", code)
        history.release(name, "2.0", "2025-01-01", installed=True)
    fixed(history, "model")
    assert history.versions() == {"model": "1.0", "hub": "1.0", "tok": "1.0"}


@pytest.mark.parametrize("dates", [True, False])
def test_an_error_that_names_no_package_is_traced_to_what_the_file_imports(history, dates):
    history.release("model", "1.0", "2023-01-01", "from base import *\nOptional", ["base"], installed=True)
    history.release("base", "1.0", "2022-12-01", "from typing import Optional")
    history.release("base", "2.0", "2024-01-01")
    history.release("base", "3.0", "2025-01-01", installed=True)
    fixed(history, "model", dates=history.dates if dates else {})
    assert history.versions() == {"model": "1.0", "base": "1.0"}


def test_after_a_move_by_date_the_newest_series_that_works_is_taken(history):
    history.release("model", "1.0", "2023-01-01", "from base import *\nOptional", ["base"], installed=True)
    for version, date in (("1.0", "2022-12-01"), ("1.1", "2023-06-01"), ("1.1.1", "2023-07-01")):
        history.release("base", version, date, "from typing import Optional")
    history.release("base", "2.0", "2024-01-01")
    history.release("base", "3.0", "2025-01-01", installed=True)
    fixed(history, "model")
    assert history.versions()["base"] == "1.1.1"


def test_uv_is_used_where_it_is_at_hand_and_has_pips_index(dropped):
    dropped.env.variables["PATH"] = f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"
    with dropped.served("pip"):
        assert "uv pip install" in dropped.fix("--prove").stdout
        dropped.env.variables["UV_DEFAULT_INDEX"] += "/other"
        assert "-m pip install" in dropped.fix("--prove").stdout


@pytest.mark.parametrize(("version", "moves"), [("2.0", True), ("2.0+pt28cpu", False)])
def test_an_extension_moves_unless_it_has_a_build_for_each_torch(history, version, moves):
    history.release("model", "1.0", "2023-01-01", "from quant import old", ["quant", "torch"], installed=True)
    history.release("quant", "1.0", "2022-12-01", "old = 1")
    history.release("quant", "2.0", "2025-01-01", files=extension_files("quant"))
    history.env.extension("quant", version)
    with history.served():
        done = history.fix("--apply", "--yes")
    assert done.returncode == (0 if moves else 1), done.stderr
    assert history.versions()["quant"] == ("1.0" if moves else version)


def test_an_extensions_gpu_build_does_not_give_way_to_a_cpu_build(env):
    env.torch(variant="cu128")
    history = History(env)
    history.release("model", "1.0", "2023-01-01", "from quant import old", ["quant", "torch"], installed=True)
    write_wheel(history.folder, "quant", "1.0", extension_files("quant", init=f"{LOADS}\nold = 1"))
    history.release("quant", "2.0", "2025-01-01", files=extension_files("quant"))
    env.extension("quant", "2.0", needs=("libc10_cuda.so",))
    assert "--trust quant" in refused(history, "model")
    assert "replaces quant 2.0 by a CPU build" in refused(history, "model", "--trust", "quant")


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_small_requirement_that_never_had_a_wheel_is_built(dropped, installer):
    dropped.release("data", "0.9", "2022-01-01", requires=["hub", "usage>=0.5"])  # with two, pip reports a conflict
    dropped.release("data", "1.0", "2023-01-01", requires=["hub", "usage"])
    dropped.release("data", "2.0", "2025-01-01", requires=["hub>=2"], installed=True)
    dropped.source_release("usage", "0.6")
    assert "usage has no wheel, so it is built" in fixed(dropped, installer=installer)
    assert dropped.versions() == {"model": "1.0", "hub": "1.2", "data": "1.0", "usage": "0.6"}


def test_a_module_that_another_distribution_has_dropped(history):
    history.release("model", "1.0", "2023-01-01", "import old_resources", installed=True)
    history.release("tools", "1.0", "2022-01-01", files={"tools/__init__.py": "", "old_resources/__init__.py": ""})
    history.release("tools", "2.0", "2025-01-01", installed=True)
    fixed(history, "model")
    assert history.versions() == {"model": "1.0", "tools": "1.0"}


@pytest.mark.parametrize("was_required", [True, False])
def test_a_missing_module_is_installed_only_if_metadata_names_it(history, was_required):
    history.release("model", "1.0", "2023-01-01", "import fetcher", ["hub"], installed=True)
    history.release("hub", "1.0", "2022-01-01", requires=["fetcher"] if was_required else [])
    history.release("hub", "2.0", "2025-01-01", installed=True)
    history.release("fetcher", "1.0", "2022-01-01")
    with history.served():
        done = history.fix("model", "--apply", "--yes")
    assert ("fetcher" in history.versions()) == was_required
    assert done.returncode == (0 if was_required else 1)


def test_a_reinstall_is_listed_among_the_changes(history):
    files = {"model/__init__.py": "import torch, model.part", "model/part.py": "part = 1"}
    history.release("model", "1.0", "2023-01-01", requires=["torch"], installed=True, files=files)
    (history.env.site / "model/part.py").unlink()
    assert "it changes:\n  model 1.0 is installed again" in fixed(history, "model")


def test_a_move_that_breaks_another_package_is_not_made(dropped):
    dropped.release("other", "1.0", "2025-01-01", "from hub import fetch", ["hub"], installed=True)
    before = state_of(dropped.env.prefix)
    with dropped.served():
        done = dropped.fix("model", "--apply", "--yes")
    assert done.returncode == 1
    assert "it breaks another package: other 1.0" in done.stderr
    assert "No plan passed on a copy" in done.stderr
    assert state_of(dropped.env.prefix) == before


def test_a_pin_gives_only_with_may_change(dropped):
    dropped.pin("model==1.0", "hub==2.1")
    with dropped.served():
        done = dropped.fix("--apply", "--yes")
    assert done.returncode == 1
    assert "This gives up the pin hub==2.1. To apply it, add `--may-change hub`" in done.stderr
    assert dropped.versions()["hub"] == "2.1"
    fixed(dropped, "--may-change", "hub")
    assert dropped.versions()["hub"] == "1.2"


def test_the_constraints_that_pip_is_set_up_with_never_give(dropped):
    constraints = dropped.env.root / "constraint.txt"
    with dropped.served("pip"):
        dropped.env.variables["PIP_CONSTRAINT"] = constraints
        constraints.write_text("hub!=1.2")
        assert "hub==1.1" in dropped.fix("--prove").stdout
        constraints.write_text("hub>=2")
        done = dropped.fix("--prove", "--may-change", "hub")
    assert "The search asked for (constraint) hub>=2" in done.stderr
    assert "No plan passed" in done.stdout


def test_a_printed_plan_keeps_to_the_constraints_of_pip_conf(dropped):
    dropped.release("model", "1.0", "2023-01-01", "from hub import cached", ["hub<2", "torch"], installed=True)
    folder = dropped.env.folder("settings", {"constraint.txt": "hub>=2"})
    (folder / "pip.conf").write_text(f"[install]\nconstraint = {folder / 'constraint.txt'}")
    (dropped.env.project / "pip.py").write_text("open('ran', 'w')")
    with dropped.served("pip"):
        assert "pip install 'hub<2'" in dropped.fix().stdout
        dropped.env.variables["PIP_CONFIG_FILE"] = folder / "pip.conf"
        printed = dropped.fix().stdout
    assert "your installer keeps to hub>=2" in printed and "pip install" not in printed
    assert not (dropped.env.project / "ran").exists()


def test_with_keep_the_other_party_moves(dropped):
    dropped.release("model", "2.0", "2025-01-01", "from hub import fetch", ["hub", "torch"])
    fixed(dropped, "--keep", "hub")
    assert dropped.versions() == {"model": "2.0", "hub": "2.1"}


def refused(history, *arguments):
    before = history.versions()
    with history.served():
        done = history.fix("--apply", "--yes", *arguments)
    assert (done.returncode, history.versions()) == (1, before), done.stderr
    return done.stderr


def test_a_requirement_with_a_url_is_not_met_from_the_index(history):
    requires = ["torch", "fetcher @ git+https://example.org/fetcher.git"]
    history.release("model", "1.0", "2023-01-01", "import fetcher", requires, installed=True)
    history.release("fetcher", "9.0", "2022-01-01")
    assert "trial 1" not in refused(history)


def test_a_release_that_drops_torch_must_still_import(history):
    history.release("model", "1.0", "2023-01-01", "1 / 0", ["torch"], installed=True)
    history.release("model", "2.0", "2024-01-01", "1 / 0")
    assert "install model==2.0: the same error" in refused(history)


def test_a_requirement_that_only_the_newer_release_had_is_removed_before_pip_backtracks(dropped):
    dropped.release("data", "1.0", "2023-01-01", requires=["hub"])
    dropped.release("data", "2.0", "2025-01-01", requires=["hub>=2", "kernels"], installed=True)
    dropped.release("kernels", "1.0", "2025-01-01", requires=["hub>=2"], installed=True)
    dropped.pin("model==1.0")
    log = dropped.env.variables["PIP_LOG"] = dropped.env.folder("cache", {"log": ""}) / "log"
    dropped.env.variables["PIP_CACHE_DIR"] = log.parent
    assert "take out" not in fixed(dropped, installer="pip")
    assert dropped.versions() == {"model": "1.0", "hub": "1.2", "data": "1.0"}
    assert "Would install" in log.read_text() and "ResolutionImpossible" not in log.read_text()


@pytest.fixture
def left_over(dropped):
    """The fix replaces data 2.0, after which nothing requires kernels, and no release of kernels fits."""
    dropped.release("data", "1.0", "2023-01-01", requires=["hub"])
    dropped.release("data", "2.0", "2025-01-01", requires=["hub>=2", "kernels"], installed=True)
    dropped.release("kernels", "1.0", "2025-01-01", requires=["hub>=2"], installed=True)
    dropped.pin("model==1.0")
    return dropped


@pytest.mark.parametrize("answer", ["y", "n"])
def test_a_package_is_removed_only_if_the_user_agrees_to_that(left_over, answer):
    env, (keyboard, terminal) = left_over.env, os.openpty()
    os.write(keyboard, f"{answer}\ny\n".encode())
    with left_over.served():
        done = env.doctor("fix", "--apply", stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert done.stderr.count("May the plan remove it? [y/N]") == 1
    assert (done.returncode, "kernels" in left_over.versions()) == ((0, False) if answer == "y" else (1, True))
    assert ("Plans that remove kernels were not tried" in done.stderr) == (answer == "n")


def test_a_readme_keeps_a_package_also_where_no_script_is_named(left_over):
    (left_over.env.project / "README.md").write_text("pip install kernels")
    assert "uninstall" not in refused(left_over)


def test_a_requirement_that_an_earlier_step_has_left_over_is_removed(history):
    history.release("model", "1.0", "2023-01-01", "from hub import new\nfrom hub import old", ["torch"], installed=True)
    for major, code in enumerate(["old = new = 1", "new = 1", ""], start=1):
        date, is_last, hub = f"202{major}-01-01", major == 3, f"hub>={major}"
        history.release("hub", f"{major}.0", date, code, installed=is_last)
        history.release("data", f"{major}.0", date, requires=[hub, "kernels"][: 1 + is_last], installed=is_last)
        if major > 1:
            history.release("kernels", f"{major}.0", date, requires=[hub], installed=is_last)
    fixed(history, "model", installer="pip")
    assert history.versions() == {"model": "1.0", "hub": "1.0", "data": "1.0"}


def test_a_removal_is_dropped_with_the_pin_that_needed_it(history):
    history.release("hub", "1.0", "2021-01-01")
    history.release("hub", "2.0", "2025-01-01", installed=True)
    history.release("data", "2.0", "2025-01-01", requires=["hub>=2", "kernels"], installed=True)
    history.release("kernels", "1.0", "2025-01-01", requires=["hub>=2"], installed=True)
    history.release("old", "1.0", "2021-01-01", requires=["hub<2"])
    history.release("old", "2.0", "2025-01-01", requires=["hub"])
    history.release("model", "1.0", "2021-01-01", "import torch, old", ["torch"], installed=True)
    history.pin("old==1.0", "model", "torch", "data", "hub")
    fixed(history, "model")
    assert history.versions() == {"model": "1.0", "hub": "2.0", "data": "2.0", "kernels": "1.0", "old": "2.0"}


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "model==1.0\nkernels"},
        {"tools/export.py": "def export():\n    from kernels.fast import add"},
        {"plots.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": ["import os, kernels"]}]})},
    ],
    ids=["listed", "script", "notebook"],
)
def test_a_package_that_the_project_lists_or_imports_is_not_removed(dropped, files):
    dropped.release("data", "1.0", "2023-01-01", requires=["hub"])
    dropped.release("data", "2.0", "2025-01-01", requires=["hub>=2", "kernels"], installed=True)
    dropped.release("kernels", "1.0", "2025-01-01", requires=["hub>=2"], installed=True)
    dropped.pin("model==1.0")
    dropped.env.folder("project", files)
    refused(dropped)


def test_pip_with_a_folder_of_its_own_is_not_run(dropped):
    dropped.env.variables["PIP_TARGET"] = dropped.env.root / "libs"
    dropped.installer = "pip"
    assert "pip is set up to install into" in refused(dropped)
    assert not (dropped.env.root / "libs").exists()


def test_uv_with_a_folder_of_its_own_is_not_run(dropped):
    settings = dropped.env.folder("settings", {"uv.toml": '[pip]\ntarget = "libs"'})
    with dropped.served("uv"):
        dropped.env.variables |= {"UV_CONFIG_FILE": settings / "uv.toml"}
        assert "uv is set up to install into libs" in dropped.fix("--prove").stdout


@pytest.mark.parametrize("how", ["run", "explain", "function", "hook"])
def test_a_failure_ends_with_the_command_that_proves_its_fix(dropped, how):
    env = dropped.env
    env.with_torchdoctor()
    dropped.release("model", "1.0", "2023-01-01", "import torch\nfrom hub import download", ["torch"], installed=True)
    programs = {
        "function": "import torchdoctor\ntry:\n    import model\nexcept Exception:\n    torchdoctor.explain()",
        "hook": "import torchdoctor\ntorchdoctor.install_hook()\nimport model",
    }
    (env.project / "train.py").write_text(programs.get(how, "import model"))
    argv = ["train.py", "--name", "my run"]
    if how == "run":
        said = doctor("run", "--", env.python, *argv, env=env.environ, cwd=env.project).stderr
    elif how == "explain":
        said = env.doctor("explain", input=env.run("train.py").stderr).stdout
    else:
        said = env.run(*argv).stderr
    command = shlex.split(said.splitlines()[-1])
    test = ["--prove", "model", "--python", str(env.python)] if how == "explain" else ["--", str(env.python), *argv]
    assert command[1:] == ["-m", "torchdoctor", "fix", *test]


def test_a_name_that_the_users_own_import_lacks_gets_the_command_too(history):
    history.release("zoo", "1.0", "2023-01-01", "import torch\nNet = 1", ["torch"])
    history.release("zoo", "2.0", "2024-01-01", "import torch", ["torch"], installed=True)
    history.env.with_torchdoctor()
    program = "import torchdoctor\ntorchdoctor.install_hook()\nfrom zoo import Net"
    (history.env.project / "train.py").write_text(program)
    command = shlex.split(history.env.run("train.py").stderr.splitlines()[-1])
    with history.served():
        assert "zoo==1.0" in history.fix("--yes", *command[4:]).stdout


def test_a_targets_missing_name_is_the_programs_need(history):
    history.release("transformers", "4.50.0", "2025-03-01", "import torch", ["torch"], installed=True)
    said = history.env.doctor("check", "transformers:AdamW").stdout
    assert "the program needs AdamW, which transformers 4.50.0 does not have" in said
    assert "'transformers<4.50'" in said


def test_the_command_repeats_the_variable_that_a_job_script_set(dropped):
    env = dropped.env
    command = "env", "LD_LIBRARY_PATH=/opt/lib", env.python, "-c", "import model"
    said = doctor("run", "--", *command, env=env.environ).stderr
    assert said.splitlines()[-1].startswith("  LD_LIBRARY_PATH=/opt/lib "), said


def test_a_cpu_torch_under_the_same_version_is_not_taken(env):
    env.torch(variant="cu128")
    history = History(env)
    write_wheel(history.folder, "torch", "2.8.0", torch_files(), tag=TAG)
    (env.site / "torch/lib/libc10.so").unlink()
    assert "replaces torch 2.8.0+cu128 by a CPU build" in refused(history, "--no-extra-index")


@pytest.mark.parametrize("pins", [("hub==2.1", "tok==2.0"), ("tok==2.0",)])
@pytest.mark.parametrize("targets", [[], ["model", "viz"]])
def test_every_pin_that_must_give_is_named(dropped, pins, targets):
    dropped.release("viz", "1.0", "2023-01-01", "from tok import older", ["tok", "torch"], installed=True)
    dropped.release("tok", "1.0", "2022-01-01", "older = 1")
    dropped.release("tok", "2.0", "2025-01-01", installed=True)
    dropped.pin(*pins)
    said = refused(dropped, *targets)
    assert re.findall(r"gives up the pin (\S+)\. ", said) == list(pins)


def test_a_package_that_requires_the_moved_one_indirectly_must_still_import(dropped):
    dropped.release("middle", "1.0", "2025-01-01", requires=["hub"], installed=True)
    dropped.release("top", "1.0", "2025-01-01", "from hub import fetch", ["middle"], installed=True)
    assert "it breaks another package: top 1.0" in refused(dropped, "model")


def test_keep_is_named_where_it_leaves_nothing_to_try(dropped):
    assert "Other versions of hub were not tried, because of --keep" in refused(dropped, "--keep", "hub")


def test_a_read_only_environment_gets_an_overlay_with_the_proven_versions(dropped):
    env = dropped.env
    subprocess.run(["chmod", "-R", "a-w", env.prefix], check=True)
    without_rights = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else []
    command = [*without_rights, sys.executable, "-m", "torchdoctor", "fix", "--prove", "--json", "--python", env.python]
    with dropped.served("pip"):
        report = json.loads(subprocess.run(command, env=env.environ, cwd=env.project, capture_output=True).stdout)
        for step in report["plan"][:-1]:
            subprocess.run(step["command"], env=env.environ, cwd=env.project, check=True)
    subprocess.run(["torch-env/bin/python", "-c", "import torch, model"], cwd=env.project, check=True)


def test_quick_proves_nothing_without_importing(history):
    history.release("model", "1.0", "2023-01-01", "1 / 0", ["torch"], installed=True)
    shutil.rmtree(history.env.site / "model")
    assert "trial 1" in refused(history, "model", "--quick")


def test_with_a_rename_no_package_moves(history):
    history.release("model", "1.0", "2023-01-01", "from hub import old", ["torch", "hub<2"], installed=True)
    history.release("hub", "1.0", "2022-01-01", "old = 1")
    history.release("hub", "2.0", "2025-01-01", installed=True)
    history.release("other", "1.0", "2023-01-01", "from util import name", ["torch", "util"], installed=True)
    history.release("util", "1.0", "2023-01-01", "name = 1", installed=True)
    (history.env.project / "util.py").write_text("")
    assert "This only renames" in refused(history, "--keep", "hub")
    assert (history.env.project / "my_util.py").exists()


@pytest.mark.parametrize(
    "origin",
    [
        {"url": "https://example.org/hub.git", "vcs_info": {"vcs": "git", "commit_id": "a" * 40}},
        {"url": "file:///private/hub-2.1-py3-none-any.whl", "archive_info": {}},
    ],
)
def test_a_package_from_elsewhere_stays(dropped, origin):
    (dropped.env.site / "hub-2.1.dist-info" / "direct_url.json").write_text(json.dumps(origin))
    with dropped.served():
        assert dropped.fix("--apply", "--yes").returncode == 1
    assert dropped.versions()["hub"] == "2.1"


def test_an_index_that_is_down_is_named_and_no_fix_is_offered(dropped):
    with dropped.served("pip"):
        dropped.env.variables["PIP_RETRIES"] = "0"
    done = dropped.fix("--prove", "--json")
    report = json.loads(done.stdout)
    assert (report["plan"], report["findings"][0]["remedies"]) == ([], [])
    assert "127.0.0.1" in report["remark"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--keep", "hub"], "guide the search"),
        (["--prove", "--keep", "hub", "--may-change", "Hub"], "to both"),
        (["--prove", "--keep", "absent"], "not installed"),
        (["--prove", "--format", "markdown"], "no Markdown"),
    ],
)
def test_bad_usage(dropped, arguments, expected):
    done = dropped.fix(*arguments)
    assert (done.returncode, expected in done.stderr) == (2, True)


def test_a_patch_that_the_failure_does_not_touch_is_not_blamed_and_its_loss_is_named(history):
    history.release("model", "1.0", "2023-01-01", "from hub import old", ["hub", "torch"], installed=True)
    history.release("hub", "1.0", "2022-01-01", "old = 1")
    history.release("hub", "2.0", "2025-01-01", files={"hub/__init__.py": "", "hub/tuned.py": "a = 1"}, installed=True)
    (history.env.site / "hub/tuned.py").write_text("a = 'patched'")
    said = fixed(history)
    assert said.startswith("error[version-conflict]")
    assert f"edited after their install, which --undo puts back: {history.env.site}/hub/tuned.py" in said


def test_no_plan_is_applied_while_a_project_file_cannot_be_read(dropped):
    dropped.pin("model==1.0", "-r missing.txt")
    assert "it may break a pin in" in refused(dropped)
