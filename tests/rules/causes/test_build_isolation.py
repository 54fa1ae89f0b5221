"""An installer builds a package where it cannot see torch."""

import io
import shutil
import sys
import tarfile
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest
from kit.commands import watched
from kit.environment import write_files
from kit.findings import Containing, Finding, alarms, pasted, raising, traceback
from kit.machines import codes, machine, torch

SOURCE = {
    "pyproject.toml": "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']",
    "backend.py": "def get_requires_for_build_wheel(config_settings=None):\n    import torch",
}
PIP = """{}
  Installing build dependencies ... done
  Getting requirements to build wheel ... error
      Traceback (most recent call last):
        File "<string>", line 21, in <module>
      ModuleNotFoundError: No module named '{}'
      [end of output]
"""
UNSEEN = "builds torch-scatter in an empty environment, where torch is not seen"


@pytest.fixture
def uv():
    return shutil.which("uv", path=Path(sys.executable).parent) or pytest.skip("needs uv")


@pytest.fixture
def install(env):
    """The arguments that install an extension from its source."""
    env.torch()
    with tarfile.open(env.project / "torch_scatter-2.1.2.tar.gz", "w:gz") as archive:
        for name, text in SOURCE.items():
            member = tarfile.TarInfo(f"torch_scatter-2.1.2/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return ["install", "--no-index", "--no-cache-dir", "--find-links", ".", "torch-scatter"]


def test_pip_under_run(env, install):
    result = watched(env, env.python, "-m", "pip", *install)
    assert [(alarm["code"], alarm["summary"]) for alarm in result.alarms] == [("build-isolation", f"pip {UNSEEN}")]
    assert result.commands == [
        f"{env.python} -m pip install setuptools wheel",
        f"{env.python} -m pip install --no-build-isolation torch-scatter torch==2.8.0",
    ]


def test_under_run_any_other_package_is_installed_by_the_users_own_command(env):
    env.torch()
    write_files(env.project / "ops", SOURCE)
    result = watched(env, env.python, "-m", "pip", "install", "--no-index", "./ops")
    assert result.commands[-1] == f"{env.python} -m pip install --no-index ./ops --no-build-isolation"


def test_a_command_with_a_credential_is_not_repeated(env):
    env.torch()
    write_files(env.project / "ops", SOURCE)
    index = "--index-url=https://me:swordfish@index.invalid"
    result = watched(env, env.python, "-m", "pip", "install", index, "--no-index", "./ops")
    assert result.codes == ["build-isolation"]
    assert "./ops" not in " ".join(result.commands)


def test_uv_under_run_has_the_environment_examined_that_it_installs_into(env, install, uv):
    result = watched(env, uv, "pip", *install, "--python", env.python)
    assert [alarm["summary"] for alarm in result.alarms] == [f"uv {UNSEEN}"]
    assert f"torch 2.8.0+cpu is installed for {env.python}" in result.said
    assert result.commands[-1].endswith("--no-build-isolation torch-scatter==2.1.2 torch==2.8.0")


def test_a_builds_python_is_gone_and_a_script_hides_what_uv_was_told(env, install, uv):
    script = ["sh", "-c", '"$@"', "-", uv, "pip", *install, "--python", env.python]
    assert watched(env, *script).commands == ["uv pip install --no-build-isolation torch-scatter==2.1.2"]


@pytest.mark.parametrize(("heading", "margin"), [("ChefBuildError", "  "), ("PEP517 build of a dependency", "    | ")])
def test_poetry_isolates_every_build(heading, margin):
    text = f"""  - Installing torch-scatter (2.1.2): Failed
  {heading}
  Backend subprocess exited when trying to invoke get_requires_for_build_wheel
{textwrap.indent(traceback("ModuleNotFoundError: No module named 'torch'", "setuptools"), margin)}
Note: This error originates from the build backend, and is likely not a problem with poetry
"""
    (finding,) = alarms(pasted(text))
    assert finding.summary == f"poetry {UNSEEN}"
    assert finding.fix == Containing("poetry run python -m pip install --no-build-isolation torch-scatter")


def test_the_hook_inside_the_build_looks_outside_it(env, install):
    env.with_torchdoctor()
    for spec in filter(None, map(find_spec, ["torchdoctor", "tomli"])):  # side by side, as pip installs them
        (env.site / spec.name).symlink_to(Path(spec.origin).parent)
    (env.site / "zz_hook.pth").write_text("import torchdoctor.auto\n")
    assert env.run("-m", "pip", *install).stderr == Containing(f"pip {UNSEEN}", "torch 2.8.0+cpu is installed for")


@pytest.mark.parametrize(
    "text",
    [
        "Failed to build `torch-scatter==2.1.2`\n...\nModuleNotFoundError: No module named 'torch'",
        "Failed to download and build: `torch-scatter==2.1.2`\nModuleNotFoundError: No module named 'torch'",
        "No module named 'torch'\nhint: This error likely indicates that `torch-scatter@2.1.2` depends\non `torch`",
    ],
)
def test_a_part_of_uvs_output_is_enough(text):
    assert [finding.summary for finding in alarms(pasted(text))] == [f"uv {UNSEEN}"]


def test_conda_cannot_pass_the_option_on():
    text = "Pip subprocess error:\n" + PIP.format("Processing ./submodules/simple-knn", "torch")
    assert alarms(pasted(text)) == [
        Finding("build-isolation", Containing("pip builds simple-knn"), ["simple-knn"], Containing("environment file"))
    ]


@pytest.mark.parametrize("line", ["Collecting stranger", "Collecting flash-attn @ git+https://example.com/fork.git"])
def test_only_a_known_package_from_the_index_reaches_a_command(line):
    (finding,) = alarms(pasted(PIP.format(line, "torch")))
    assert (finding.code, "pip install" in finding.fix) == ("build-isolation", False)


def test_a_module_that_newer_releases_dropped_is_asked_for_by_version():
    (finding,) = alarms(raising(machine(torch()), PIP.format("Collecting torch-sparse", "pkg_resources")))
    assert finding.fix == Containing("setuptools<82", "--no-build-isolation torch-sparse")


def test_torch_is_offered_only_where_the_machine_has_none():
    (finding,) = alarms(raising(machine(), PIP.format("Collecting flash-attn", "torch")))
    assert (finding.code, finding.fix) == ("build-isolation", Containing("torch==", "--no-build-isolation flash-attn"))


@pytest.mark.parametrize(
    "text",
    [
        PIP.format("Collecting mine", "mine"),
        "  Installing build dependencies ... done\nSuccessfully installed a-1\n"
        "ModuleNotFoundError: No module named 'torch'",
        "  Installing build dependencies ... done\nCollecting b\n  Preparing metadata (setup.py) ... error\n"
        "ModuleNotFoundError: No module named 'torch'",
    ],
)
def test_a_module_that_is_missed_for_another_reason(text):
    assert codes(pasted(text)) == ["not-installed"]


def test_a_setup_script_that_says_itself_that_torch_is_missing():
    text = (
        "Collecting voxels\n  Getting requirements to build wheel ... error\n"
        "ImportError: torch is not installed. Please install PyTorch first.\n[end of output]\n"
    )
    (finding,) = alarms(pasted(text))
    assert (finding.code, finding.culprits) == ("build-isolation", ["voxels"])
