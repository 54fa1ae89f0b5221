"""A file or folder that comes earlier on sys.path hides a module."""

import pytest
from kit.environment import write_files
from kit.findings import Containing, Finding, alarms, importing, pasted
from kit.machines import codes


@pytest.mark.parametrize(
    ("name", "code"), [("torch.py", "import torch\ntorch.ones(2)"), ("torch.py", ""), ("random.py", "")]
)
def test_users_file_hides_a_module(env, name, code):
    env.torch(imports="from random import Random")
    write_files(env.project, {name: code, "queue.py": ""})
    result = env.check()
    assert result.codes == ["module-shadowed"]
    assert result.alarms[0]["summary"].startswith(f"{name} hides")
    env.follow(result.plan)
    assert env.check().findings == []


def test_our_own_imports_are_not_hidden_by_the_users_files(env):
    env.torch()
    write_files(
        env.project,
        dict.fromkeys(
            ["json.py", "argparse.py", "dataclasses.py", "packaging.py", "channel.py"], "raise SystemExit(9)"
        ),
    )
    env.variables["PYTHONPATH"] = env.folder(
        "path", dict.fromkeys(["subprocess.py", "sysconfig.py", "distro.py"], "raise SystemExit(9)")
    )
    assert env.check().findings == []


def test_source_tree_hides_an_extension(env):
    env.torch()
    env.extension()
    write_files(env.project, {"torch_scatter/__init__.py": "from . import _compiled"})
    assert env.check().codes == ["module-shadowed"]


def test_a_submodule_of_a_hidden_package_is_not_also_missing(env):
    env.torch()
    write_files(env.project, {"torch.py": ""})
    (finding,) = env.check("torch._ops").alarms
    assert (finding["code"], finding["summary"]) == ("module-shadowed", "torch.py hides the installed torch")


def test_a_script_that_hides_a_well_known_library():
    text = importing("ImportError: cannot import name 'x' from 'torch.utils'", "torch/a.py", "/work/tensorboard.py")
    assert alarms(pasted(text))[0].summary == "tensorboard.py hides the installed tensorboard"


FROM_OTHER_CHECKOUT = "ImportError: cannot import name 'fit' from 'tuner.loop' (/old/Tuner/src/tuner/loop.py)"


def test_two_checkouts():
    summary = "the program is in /new/Tuner, and imports tuner from another copy, /old/Tuner"
    assert alarms(pasted(importing(FROM_OTHER_CHECKOUT, "/new/Tuner/scripts/run.py"))) == [
        Finding("module-shadowed", summary, ["/old/Tuner"], Containing("/new/Tuner/src", "PYTHONPATH"))
    ]


def test_one_checkout():
    assert "module-shadowed" not in codes(pasted(importing(FROM_OTHER_CHECKOUT, "/old/Tuner/scripts/run.py")))


NODE = "/app/custom_nodes/sharpen/nodes.py"


def test_another_plugins_module_is_found_first():
    error = "ImportError: cannot import name 'blur' from 'helpers' (/app/custom_nodes/upscale/helpers.py)"
    (finding,) = alarms(pasted(importing(error, NODE)))
    assert (finding.code, finding.summary) == ("module-shadowed", Containing("sharpen", "upscale"))


def test_a_plugins_own_module_is_neither():
    error = "ImportError: cannot import name 'blur' from 'helpers' (/app/custom_nodes/sharpen/helpers.py)"
    assert {"module-shadowed", "version-conflict"}.isdisjoint(codes(pasted(importing(error, NODE))))


@pytest.mark.parametrize(
    ("error", "code"),
    [
        ("ModuleNotFoundError: No module named 'datasets.voc'", "module-shadowed"),
        ("ImportError: cannot import name 'plot' from 'utils' (/e/site-packages/utils/__init__.py)", "module-shadowed"),
        ("ModuleNotFoundError: No module named 'datasets'", "not-installed"),
    ],
)
def test_an_installed_package_with_the_name_of_the_projects_folder(error, code):
    assert [finding.code for finding in alarms(pasted(importing(error)))] == [code]


@pytest.mark.parametrize(
    ("file", "code"), [("/hub/net/hubconf.py", "module-shadowed"), ("/app/models/a.py", "unexplained")]
)
def test_a_folder_that_many_projects_have(file, code):
    (finding,) = alarms(pasted(importing("ModuleNotFoundError: No module named 'models.net'", file)))
    assert finding.code == code


def missing(words, *files):
    return importing(f"ModuleNotFoundError: No module named {words}", *files)


@pytest.mark.parametrize("top", ["utils", "transformers"])
def test_a_file_in_the_place_of_a_package(top):
    summary = f"a file named {top}.py seems to hide the package {top}"
    assert alarms(pasted(missing(f"'{top}.models'; '{top}' is not a package"))) == [
        Finding("module-shadowed", summary, [f"{top}.py"], Containing(f"{top}.__file__"))
    ]


def test_a_module_of_a_package_that_became_a_file_is_no_shadow():
    assert "module-shadowed" not in codes(pasted(missing("'timm.utils.misc'; 'timm.utils' is not a package")))


@pytest.mark.parametrize(("module", "name"), [("whisper", "load_model"), ("ffmpeg", "input"), ("timm", "list_models")])
def test_a_script_with_the_name_of_the_library_that_it_uses(module, name):
    script = f"/app/{module}.py"
    text = importing(f"AttributeError: partially initialized module '{module}' has no attribute '{name}'", script)
    (finding,) = alarms(pasted(text))
    assert (finding.code, finding.summary) == ("module-shadowed", f"{module}.py hides the installed {module}")


def test_a_circle_of_the_programs_own_modules_hides_nothing():
    text = importing("AttributeError: partially initialized module 'plots' has no attribute 'draw'", "/app/plots.py")
    assert "module-shadowed" not in codes(pasted(text))


def test_a_retyped_error_about_a_file_in_the_place_of_a_package():
    assert codes(pasted("""It says `No module named "timm.data", 'timm' is not a package`.""")) == ["module-shadowed"]


def test_the_error_names_the_file_that_stands_in():
    text = importing("ImportError: cannot import name 'load_dataset' from 'datasets' (/app/datasets.py)")
    (finding,) = alarms(pasted(text))
    assert (finding.code, finding.culprits) == ("module-shadowed", ["/app/datasets.py"])


def test_a_name_that_every_release_has():
    (finding,) = alarms(pasted(importing("AttributeError: module 'torch' has no attribute 'Tensor'", "timm/a.py")))
    assert (finding.code, finding.fix) == ("module-shadowed", Containing("torch.__spec__"))
