"""A bundle, an install, a folder or Python itself is incomplete."""

import shutil

import pytest
from kit.environment import write_files
from kit.findings import Containing, alarms, importing, pasted
from kit.machines import codes


@pytest.mark.parametrize(
    ("error", "option"),
    [
        ("ModuleNotFoundError: No module named 'torch._C'", "--hidden-import torch._C"),
        ("RuntimeError: Unable to find torch_shm_manager at /app/torch/bin/torch_shm_manager", "--collect-all torch"),
        ("OSError: could not get source code", "--collect-all"),
        ("OSError: Most likely this dynlib/dll was not found when the application was frozen.", "--collect-all"),
    ],
)
def test_a_bundle_is_not_fixed_by_an_install(error, option):
    (finding,) = alarms(pasted(importing(error, "/PyInstaller/pyimod02_importers.py", "/torch/a.py")))
    assert (finding.code, finding.summary, finding.fix) == ("install-corrupt", Containing("bundle"), Containing(option))


def test_source_is_also_missing_outside_a_bundle():
    (finding,) = alarms(pasted(importing("OSError: could not get source code", "torch/a.py")))
    assert finding.code == "unexplained"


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
    ("top", "files", "code"),
    [("oddity", ["timm/layers.py"], "install-corrupt"), ("vllm", [], "module-shadowed")],
)
def test_a_folder_with_no_code(top, files, code):
    (finding,) = alarms(
        pasted(importing(f"ImportError: cannot import name 'A' from '{top}' (unknown location)", *files))
    )
    assert (finding.code, finding.summary) == (code, Containing(f"only a folder named {top}"))


def test_a_lazy_library_has_no_location_either():
    text = importing("ImportError: cannot import name 'A' from 'transformers' (unknown location)", "peft/a.py")
    assert codes(pasted(text)) == ["version-conflict"]


def test_a_projects_folder_lacks_a_file():
    text = importing("ImportError: cannot import name 'hooks' from 'modules' (unknown location)", "/app/ui.py")
    (finding,) = alarms(pasted(text))
    assert (finding.code, finding.summary) == ("install-corrupt", Containing("no hooks.py"))
    assert "rename" not in finding.fix


def test_a_class_that_a_projects_folder_does_not_export():
    text = importing("ImportError: cannot import name 'Net' from 'models' (unknown location)", "/app/train.py")
    assert codes(pasted(text)) == ["unexplained"]


def on_python(version, error, file="speech/model.py"):
    return pasted(importing(error, f"/env/lib/python{version}/site-packages/{file}"))


def test_a_python_that_was_compiled_without_a_module():
    (finding,) = alarms(on_python("3.11", "ModuleNotFoundError: No module named '_bz2'"))
    assert (finding.code, finding.culprits) == ("install-corrupt", ["Python"])
