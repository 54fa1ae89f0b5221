"""Under uv, Poetry and pixi a plan is that tool's own command, and elsewhere it comes with lines to add."""

from dataclasses import replace

import pytest
from kit.findings import pasted
from kit.machines import PYTHON, machine, torch

from torchdoctor.model.changes import Satisfy
from torchdoctor.model.machine import Tools
from torchdoctor.model.packages import Package, Requirement
from torchdoctor.model.project import Dependency, Project
from torchdoctor.model.report import Addition, Manual, SetEnv
from torchdoctor.planning.goal import Goal
from torchdoctor.planning.operations import Compile, CondaInstall, Install, Uninstall
from torchdoctor.planning.plan import plan, plan_for

MANIFEST = "/p/pyproject.toml"
CUDA = "https://download.pytorch.org/whl/cu128"
OLD_NUMPY = Install((Requirement("numpy", "<2"),))
CUDA_TORCH = Install((Requirement("torch", "==2.8.0"),), index=CUDA, force=True)
SCATTER = Compile(Requirement("torch-scatter", "==2.1.2"))
PACKAGES = (torch(variant="cpu"), Package("numpy", "2.1"), Package("torch-scatter", "2.1.2"))


def listed(name, specifier="", **fields):
    return Dependency(name, specifier, MANIFEST, **fields)


def managed(manager, *dependencies, **project):
    tools = Tools({manager: manager}, {}, manager, MANIFEST)
    return replace(machine(*PACKAGES, tools=tools), project=Project(dependencies, **project))


def planned(snapshot, *operations):
    return plan_for(snapshot, Goal("a fix", list(operations), [], []))


def words(snapshot, *operations):
    steps = planned(snapshot, *operations).steps
    return [list(step.lines) if isinstance(step, Manual) else without_python(step.argv) for step in steps]


def without_python(argv):
    return " ".join(argv).replace(f" --python {PYTHON.executable}", "")


@pytest.mark.parametrize(
    ("manager", "expected"),
    [
        ("uv", "uv add --project /p --group dev numpy[x]>=1.2,<2"),
        ("poetry", "poetry add --group dev numpy[x]>=1.2,<2 --directory /p"),
        ("pixi", "pixi add --manifest-path /p/pyproject.toml --pypi --feature dev numpy[x]>=1.2,<2"),
    ],
)
def test_a_bound_joins_the_entry_where_it_stands(manager, expected):
    assert words(managed(manager, listed("numpy", ">=1.2,<3", group="dev", extras=("x",))), OLD_NUMPY)[0] == expected


def test_replacing_a_pin_is_said():
    replacing = planned(managed("uv", listed("numpy", "==2.1")), OLD_NUMPY)
    assert replacing.steps[0].argv[-1] == "numpy<2"
    assert replacing.notes == ["This replaces your pin numpy==2.1 in /p/pyproject.toml."]


@pytest.mark.parametrize(
    ("manager", "expected"),
    [
        (
            "uv",
            [
                [
                    "[tool.uv.sources]",
                    """torch = { index = "pytorch-cu128", marker = "sys_platform == 'linux'" }""",
                    "[[tool.uv.index]]",
                    'name = "pytorch-cu128"',
                    f'url = "{CUDA}"',
                    "explicit = true",
                ],
                "uv add --project /p torch==2.8.0",
            ],
        ),
        (
            "poetry",
            [
                f"poetry source add --priority supplemental pytorch-cu128 {CUDA} --directory /p",
                "poetry add --source pytorch-cu128 torch==2.8.0 --directory /p",
            ],
        ),
        (
            "pixi",
            [
                ["[tool.pixi.pypi-dependencies]", f'torch = {{ version = "==2.8.0", index = "{CUDA}" }}'],
                f"pixi install --manifest-path {MANIFEST}",
            ],
        ),
    ],
)
def test_a_gpu_variant_comes_with_its_index(manager, expected):
    snapshot = managed(manager, listed("torch", ">=2"))
    assert words(snapshot, CUDA_TORCH) == expected
    assert planned(snapshot, CUDA_TORCH).has_prerequisite == (manager != "poetry")


def test_uv_syncs_the_extra_whose_torch_is_installed():
    indexes = {"cpu": "https://download.pytorch.org/whl/cpu", "cuda": CUDA}
    extras = listed("torch", extra="gpu", index="cuda"), listed("torch", extra="slim", index="cpu")
    expected = ["uv add --project /p --no-sync numpy<2", "uv sync --project /p --inexact --extra slim"]
    assert words(managed("uv", listed("numpy"), *extras, indexes=indexes), OLD_NUMPY) == expected


GPU_BUILD = replace(torch(), version="2.8.0+cu128")
CHOICES = listed("torch", extra="cpu", index="pytorch-cpu"), listed("torch", extra="gpu", index="pytorch-cu128")


@pytest.mark.parametrize("others", [[listed("torch")], [listed("absent", extra="gpu")]])
def test_the_installed_build_tells_the_extra_whatever_else_is_listed(others):
    snapshot = replace(managed("uv", *others, *CHOICES), packages=(GPU_BUILD,))
    assert words(snapshot, OLD_NUMPY)[-1] == "uv sync --project /p --inexact --extra gpu"


def test_uv_syncs_the_members_of_a_workspace_that_have_a_part():
    member = "/p/lab/pyproject.toml"
    snapshot = managed("uv", *(replace(entry, file=member) for entry in CHOICES), members=(member,))
    expected = "uv sync --project /p --inexact --all-packages --extra gpu"
    assert words(replace(snapshot, packages=(GPU_BUILD,)), OLD_NUMPY)[-1] == expected
    snapshot = managed("uv", Dependency("timm", file=member), members=(member,))
    assert words(snapshot, Install((Requirement("timm"),))) == ["uv sync --project /p --inexact --all-packages"]


def test_uv_leaves_out_a_default_group_with_another_torch():
    groups = [replace(entry, extra="", group=entry.extra) for entry in CHOICES]
    snapshot = replace(managed("uv", *groups), packages=(GPU_BUILD,))
    assert words(snapshot, OLD_NUMPY)[-1] == "uv sync --project /p --inexact --group gpu --no-group cpu"


def test_an_extra_that_names_the_project_itself_is_not_taken_for_installed():
    snapshot = managed("uv", listed("lab", extra="all", extras=("viz",)))
    snapshot = replace(snapshot, packages=(*PACKAGES, Package("lab", "1", source="/p")))
    assert words(snapshot, OLD_NUMPY) == ["uv add --project /p numpy<2"]


def test_uv_is_told_the_python_so_that_it_keeps_the_environment():
    for step in planned(managed("uv", *CHOICES), OLD_NUMPY).steps:
        assert step.argv[step.argv.index("--python") + 1] == PYTHON.executable


def test_a_later_sync_keeps_the_torch_that_an_earlier_one_chose():
    steps = words(managed("uv", *CHOICES), CUDA_TORCH, OLD_NUMPY)
    assert steps[0] == steps[-1] == "uv sync --project /p --inexact --extra gpu"


def test_a_group_that_includes_another_is_not_taken_for_installed():
    snapshot = managed("uv", listed("torch-scatter", group="ci", is_in_composite=True))
    assert words(snapshot, OLD_NUMPY) == ["uv add --project /p numpy<2"]


def test_a_new_package_could_bring_a_torch_that_the_lock_lacks():
    snapshot = managed("uv", unlocked=("torch",))
    assert words(snapshot, OLD_NUMPY) == ["uv add --project /p numpy<2"]
    assert plan(snapshot, [Satisfy(Requirement("timm"))]).steps[0].argv[-2:] == ("timm", "torch==2.8.0")


def test_poetry_is_not_run_over_the_torch_of_an_extra():
    snapshot = replace(managed("poetry", listed("torch", has_alternatives=True)), packages=(GPU_BUILD,))
    assert "pip install" in words(snapshot, OLD_NUMPY)[-1]


def test_poetry_gets_a_bare_name_only_for_a_new_package():
    newest = Install((Requirement("numpy"),), upgrade=True)
    assert words(managed("poetry"), newest) == ["poetry add numpy --directory /p"]
    assert words(managed("poetry", listed("numpy")), newest) == ["poetry add numpy>=0 --directory /p"]


def test_pixi_add_would_drop_an_entrys_index_or_build():
    edit, install = planned(managed("pixi", listed("numpy", has_options=True)), OLD_NUMPY).steps
    assert edit.text == f"In {MANIFEST}, require numpy<2. Keep each entry's index, build and channel."
    assert install.argv[:2] == ("pixi", "install")


def test_pixi_must_be_told_of_the_gpu():
    gpu = CondaInstall((Requirement("pytorch-gpu"), Requirement("cuda-version", "<13")), ("conda-forge",))
    assert words(managed("pixi"), gpu)[0] == ["[tool.pixi.system-requirements]", 'cuda = "12"']


def test_around_a_manager_only_what_fits_its_torch_too_is_for_the_manifest():
    snapshot = managed("uv", listed("torchvision", "==0.22.0"), off_lock=("torch",))
    vision = Install((Requirement("torchvision", "==0.23.0"),), force=True)
    assert planned(snapshot, vision, OLD_NUMPY).additions == [Addition(MANIFEST, ("numpy<2",), "dependencies")]


def test_a_requirements_file_with_hashes_takes_no_bare_line():
    snapshot = replace(machine(*PACKAGES), project=Project(requirements_file="r.txt", has_hashes=True))
    assert planned(snapshot, OLD_NUMPY).notes == [
        "r.txt has hashes, so pip refuses a bare line. Compile it again with these."
    ]


def test_the_projects_own_torch_for_that_gpu_is_chosen():
    extras = listed("torch", extra="cpu", index="pytorch-cpu"), listed("torch", extra="gpu", index="pytorch-cu126")
    assert words(managed("uv", *extras), CUDA_TORCH) == ["uv sync --project /p --inexact --extra gpu"]


def test_uv_installs_no_group_that_is_not_in_use():
    groups = listed("pytest", group="dev"), listed("numpy", group="docs")
    assert words(managed("uv", listed("numpy"), *groups), OLD_NUMPY)[1] == "uv sync --project /p --inexact --no-dev"


@pytest.mark.parametrize(
    ("manager", "expected"),
    [("uv", "uv sync --project /p --inexact"), ("poetry", "poetry install --no-root --directory /p")],
)
def test_what_the_project_has_right_only_needs_a_sync(manager, expected):
    absent = Install((Requirement("timm"),))
    assert words(managed(manager, listed("timm")), absent) == [expected]
    assert words(managed(manager, locked={"numpy": "1.26.4"}), OLD_NUMPY) == [expected]
    assert " add " in words(managed(manager, locked={"numpy": "2.0"}), OLD_NUMPY)[0]


FORK = Package("model", "1.0", repository="git+https://example.org/model@abc", is_direct=True)


@pytest.mark.parametrize("manager", ["uv", "poetry", "pixi"])
@pytest.mark.parametrize("name", ["torch", "torch-scatter", "model"])
def test_a_manager_is_not_run_over_a_torch_or_a_fork_that_its_lock_lacks(manager, name):
    snapshot = replace(managed(manager, off_lock=(name,)), packages=(*PACKAGES, FORK))
    assert "pip install" in words(snapshot, OLD_NUMPY)[-1]
    assert f"in the place of {snapshot.package(name)}." in planned(snapshot, OLD_NUMPY).notes[-1]


def test_torchdoctor_from_a_clone_does_not_keep_the_manager_from_running():
    clone = Package("torchdoctor", "0.2.0", is_direct=True)
    snapshot = replace(managed("poetry", unlocked=("torchdoctor",)), packages=(*PACKAGES, clone))
    assert words(snapshot, Install((Requirement("timm"),))) == ["poetry add timm --directory /p"]


def test_a_manager_may_replace_an_ordinary_package_or_what_the_plan_replaces_anyway():
    assert words(managed("uv", off_lock=("numpy",)), Install((Requirement("timm"),))) == ["uv add --project /p timm"]
    back = Install((Requirement("torch", "==2.7.1"),), force=True)
    snapshot = managed("uv", listed("torch"), locked={"torch": "2.7.1"}, off_lock=("torch",))
    assert words(snapshot, back) == ["uv sync --project /p --inexact"]


def test_installing_the_users_torch_again_does_not_hand_it_to_the_manager():
    again = Install((Requirement("torch", f"=={PACKAGES[0].version}"),), force=True)
    assert not any(" add " in line for line in words(managed("uv", off_lock=("torch",)), again, OLD_NUMPY))


def test_a_sync_is_no_way_to_another_variant_than_the_locks():
    wanted = Install((Requirement("torch", "==2.7.1"),), index=CUDA, force=True)
    assert words(managed("poetry", locked={"torch": "2.7.1+cu128"}), wanted)[0].startswith("poetry install")
    assert "--source pytorch-cu128" in words(managed("poetry", locked={"torch": "2.7.1+cpu"}), wanted)[-1]


def test_a_torch_for_another_backend_than_the_projects_index_is_kept():
    snapshot = managed("uv", listed("torch", index="pytorch-cpu"))
    assert words(snapshot, OLD_NUMPY) == ["uv add --project /p numpy<2"]
    assert "pip install" in words(replace(snapshot, packages=(torch(variant="cu128"),)), OLD_NUMPY)[0]


def test_under_poetry_companions_leave_a_source_with_torch():
    snapshot = managed("poetry", listed("torch", index="gpu"), listed("torch-scatter", index="gpu"))
    pair = Install((Requirement("torch", "==2.7.1"), Requirement("torch-scatter", "==2.1.1")))
    assert words(snapshot, pair) == ["poetry add torch==2.7.1 torch-scatter==2.1.1 --directory /p"]
    assert "from PyPI on every system" in planned(snapshot, pair).notes[-1]
    assert "--source gpu" in words(snapshot, Install(pair.requirements[1:]))[0]


def test_poetry_add_replaces_the_url_only_of_a_package_that_goes_with_torch():
    snapshot = managed("poetry", listed("numpy", has_url=True), listed("torchvision", "==0.1", has_url=True))
    edit, update = planned(snapshot, OLD_NUMPY).steps
    assert ("change the URL" in edit.text, update.argv[:3]) == (True, ("poetry", "update", "numpy"))
    snapshot = replace(snapshot, packages=(*PACKAGES, Package("torchvision", "0.1")))
    vision = Install((Requirement("torchvision", "==0.23.0"),))
    assert words(snapshot, vision) == ["poetry add torchvision==0.23.0 --directory /p"]


def test_poetry_keeps_an_entrys_marker():
    (command,) = words(managed("poetry", listed("numpy", condition='sys_platform == "linux"')), OLD_NUMPY)
    assert command == 'poetry add numpy<2; sys_platform == "linux" --directory /p'


def test_away_from_its_project_poetry_is_named():
    snapshot = machine(*PACKAGES, interpreter=replace(PYTHON, site="/a/pypoetry/virtualenvs/lab/site-packages"))
    assert "poetry would undo this" in planned(snapshot, OLD_NUMPY).notes[0]


def test_a_pin_that_must_give_is_replaced_and_not_added_to():
    project = Project((Dependency("numpy", "==2.1", "base.txt"),), requirements_file="r.txt")
    additions = planned(replace(machine(*PACKAGES), project=project), OLD_NUMPY).additions
    assert additions == [Addition("base.txt", ("numpy<2",), replaces="numpy==2.1")]


def test_a_replaced_pin_keeps_its_extras():
    project = Project((Dependency("numpy", "==2.1", "r.txt", extras=("x",)),), requirements_file="r.txt")
    additions = planned(replace(machine(*PACKAGES), project=project), OLD_NUMPY).additions
    assert additions == [Addition("r.txt", ("numpy[x]<2",), replaces="numpy[x]==2.1")]


def test_an_environment_file_gets_no_second_list_for_pip():
    snapshot = replace(machine(*PACKAGES), project=Project(environment_file="e.yml", has_pip_list=True))
    assert planned(snapshot, OLD_NUMPY).additions == [Addition("e.yml", ("- numpy<2",), "- pip:")]


def test_what_the_plan_removes_must_leave_the_files_too():
    snapshot = replace(machine(*PACKAGES), project=Project(requirements_file="r.txt"))
    headless = Uninstall("opencv-python"), Install((Requirement("opencv-python-headless"),))
    assert planned(snapshot, *headless).notes == ["Also take out of r.txt whatever asks for opencv-python."]


def warns_of_other_torch(project):
    result = planned(replace(machine(*PACKAGES), project=project), CUDA_TORCH)
    assert result.additions
    return any("another build of torch" in note for note in result.notes)


@pytest.mark.parametrize(
    ("entry", "index", "expected"),
    [
        (Dependency("numpy"), "", False),
        (Dependency("torch", ">=2"), "", False),
        (Dependency("torch", "==2.8.0+cu128"), CUDA, False),
        (Dependency("torch"), "https://mirror.example/simple", False),
        (Dependency("torch", "==2.8.0+cpu"), "", True),
        (Dependency("torch", index="its own"), "", True),
        (Dependency("cpuonly", conda=True), "", True),
        (Dependency("torch"), "https://download.pytorch.org/whl/torch_stable.html", True),
        (Dependency("torch"), "https://mirror.example/whl/cpu/", True),
        (Dependency("torch"), "https://example.org/pytorch-team/simple", False),
        (Dependency("torchvision", "==0.23.0+cpu"), "", True),
    ],
)
def test_another_build_of_torch_must_leave_only_a_file_that_names_one(entry, index, expected):
    options = ("--extra-index-url", index) if index else ()
    project = Project((replace(entry, file="r.txt"),), index_options=options, requirements_file="r.txt")
    assert warns_of_other_torch(project) == expected


def test_lines_that_were_not_read_may_name_another_build_of_torch():
    assert warns_of_other_torch(Project(dockerfile="Dockerfile"))
    assert warns_of_other_torch(Project(requirements_file="r.txt", unreadable={"r.txt": "line 2 is no requirement"}))


def test_a_build_against_torch_comes_with_the_managers_setting():
    setting = Addition(MANIFEST, ('no-build-isolation-package = ["torch-scatter"]',), "[tool.uv]")
    assert planned(managed("uv"), SCATTER).additions == [setting]
    absent = planned(managed("uv"), Install((Requirement("flash-attn"),)))
    assert (absent.steps[0].argv[-3:], len(absent.additions)) == (
        ("--no-build-isolation-package", *["flash-attn"] * 2),
        1,
    )
    assert "cannot build against the installed torch" in planned(managed("poetry"), SCATTER).notes[0]


def test_what_changes_no_version_is_left_to_the_plain_installer():
    again = Install((Requirement("numpy", "==2.1"),), force=True)
    assert all("-m pip" in line for line in words(managed("poetry"), again, Uninstall("torch-scatter")))


def test_conda_is_never_run_behind_pixis_back():
    snapshot = replace(managed("pixi", environment="gpu"), tools=Tools({"micromamba": "micromamba"}, {}, "pixi", "/m"))
    steps = planned(snapshot, CondaInstall((Requirement("mkl", "<2026"),), ("conda-forge",))).steps
    assert [step.command for step in steps] == [
        ("pixi", "add", "--manifest-path", "/m", "--no-install", "mkl<2026"),
        ("pixi", "install", "--manifest-path", "/m", "--environment", "gpu"),
    ]


def test_pasted_paths_show_poetry():
    site = "/home/a/.cache/pypoetry/virtualenvs/lab-AbCd-py3.11/lib/python3.11/site-packages"
    snapshot = pasted(f'Traceback (most recent call last):\n  File "{site}/torch/__init__.py", line 1\nValueError: x')
    assert words(snapshot, OLD_NUMPY) == ["poetry add numpy<2"]
    assert "would put the lock file's torch back" in planned(snapshot, OLD_NUMPY).notes[0]


@pytest.mark.parametrize(
    ("project", "expected"),
    [
        (
            Project(requirements_file="r.txt", dockerfile="Dockerfile"),
            [
                Addition("r.txt", ("numpy<2", f"--find-links {CUDA}/torch/", "torch==2.8.0+cu128")),
                Addition("Dockerfile", ('ENV PLACE="/a\\$b"',)),
            ],
        ),
        (
            Project(environment_file="e.yml"),
            [
                Addition(
                    "e.yml",
                    (
                        "- mkl<2026",
                        "- pip:",
                        "  - numpy<2",
                        f"  - --find-links {CUDA}/torch/",
                        "  - torch==2.8.0+cu128",
                    ),
                    "dependencies:",
                ),
            ],
        ),
        (
            Project(dockerfile="Dockerfile"),
            [
                Addition(
                    "Dockerfile",
                    (
                        f"RUN python -m pip install 'numpy<2' --find-links {CUDA}/torch/ torch==2.8.0+cu128",
                        'ENV PLACE="/a\\$b"',
                    ),
                )
            ],
        ),
        (Project(), []),
    ],
)
def test_lines_for_files_that_no_tool_edits(project, expected):
    operations = OLD_NUMPY, CUDA_TORCH, CondaInstall((Requirement("mkl", "<2026"),), ()), SetEnv("PLACE", "/a$b")
    assert planned(replace(machine(*PACKAGES), project=project), *operations).additions == expected


def test_rocms_triton_is_sent_to_an_index_that_serves_nothing_else():
    rocm = replace(CUDA_TORCH, index=CUDA.replace("cu128", "rocm6.4"))
    lines, command = words(managed("uv", listed("torch")), rocm)
    assert (lines[2].startswith("pytorch-triton-rocm = { index"), lines[-1]) == (True, "explicit = true")
    assert command.endswith("torch==2.8.0 pytorch-triton-rocm; sys_platform == 'linux'")


@pytest.mark.parametrize(("version", "option"), [("1.8.5", "--optional"), ("2.5.4", "--optional=viz")])
def test_an_extra_is_named_as_this_poetry_takes_it(version, option):
    snapshot = managed("poetry", listed("numpy", extra="viz"), manager_version=version)
    assert words(snapshot, OLD_NUMPY) == [f"poetry add {option} numpy<2 --directory /p"]


def test_uv_may_change_a_lock_file_that_a_variable_freezes():
    snapshot = replace(managed("uv"), variables={"UV_FROZEN": "1"})
    assert planned(snapshot, OLD_NUMPY).steps[0].env == {"UV_FROZEN": "0"}


def test_a_managers_upgrade_names_only_the_installed_release():
    newer = Install((Requirement("numpy", ">2.1"),), upgrade=True)
    expected = "uv add --project /p --upgrade-package numpy numpy>=2.1"
    assert words(managed("uv", listed("numpy", "==2.1")), newer) == [expected]


def test_a_newer_pixi_has_the_gpu_in_its_platforms():
    gpu = CondaInstall((Requirement("pytorch-gpu"),), ("conda-forge",))
    assert words(managed("pixi", manager_version="0.71.0"), gpu)[0] == ['{ platform = "linux-64", cuda = "12" }']
