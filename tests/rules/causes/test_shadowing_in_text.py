"""A text misses a module for a reason other than a version."""

import pytest
from kit.findings import Containing, Finding, alarms, importing, pasted, raising
from kit.machines import codes, extension, machine, torch


def missing(words, *files):
    return importing(f"ModuleNotFoundError: No module named {words}", *files)


@pytest.mark.parametrize("files", [(), ("timm/layers.py",)])
@pytest.mark.parametrize("module", ["xformers.ops", "torch.nn", "torchvision.transforms"])
def test_a_module_that_every_release_has(module, files):
    top = module.partition(".")[0]
    summary = f"{top} is not installed for this Python, or a folder of its name stands in for it"
    (finding,) = alarms(pasted(missing(f"'{module}'", *files)))
    assert finding == Finding("not-installed", summary, [top], Containing(f"{top}.__path__"))
    assert "pip install" not in finding.fix


def test_a_package_that_misses_its_own_module_is_installed():
    assert "not-installed" not in codes(pasted(missing("'torch.nn'", "torch/__init__.py")))


def test_the_files_say_whether_it_is_installed():
    assert "not-installed" not in codes(
        raising(machine(torch(), extension("xformers", "0.0.28")), missing("'xformers.ops'"))
    )


@pytest.mark.parametrize("top", ["utils", "transformers"])
def test_a_file_in_the_place_of_a_package(top):
    summary = f"a file named {top}.py seems to hide the package {top}"
    assert alarms(pasted(missing(f"'{top}.models'; '{top}' is not a package"))) == [
        Finding("module-shadowed", summary, [f"{top}.py"], Containing(f"{top}.__file__"))
    ]


def test_a_launcher_turns_xformers_off():
    (finding,) = alarms(pasted(missing("'xformers.ops'; 'xformers' is not a package")))
    assert (finding.code, finding.fix) == ("not-installed", Containing("--xformers"))


def test_a_module_of_a_package_that_became_a_file_is_no_shadow():
    assert "module-shadowed" not in codes(pasted(missing("'timm.utils.misc'; 'timm.utils' is not a package")))


@pytest.mark.parametrize("files", [(), ("tensorboard/compat.py",)])
def test_a_member_of_a_namespace(files):
    assert alarms(pasted(missing("'google.protobuf'", *files))) == [
        Finding("not-installed", "protobuf is not installed for this Python", ["protobuf"], Containing("protobuf"))
    ]


def test_the_wording_of_python_2():
    (finding,) = alarms(pasted(importing("ImportError: No module named torch")))
    assert (finding.code, finding.summary) == ("not-installed", Containing("Python 2", "torch"))


@pytest.mark.parametrize(("module", "name"), [("whisper", "load_model"), ("ffmpeg", "input"), ("timm", "list_models")])
def test_a_script_with_the_name_of_the_library_that_it_uses(module, name):
    script = f"/app/{module}.py"
    text = importing(f"AttributeError: partially initialized module '{module}' has no attribute '{name}'", script)
    (finding,) = alarms(pasted(text))
    assert (finding.code, finding.summary) == ("module-shadowed", f"{module}.py hides the installed {module}")


def test_a_circle_of_the_programs_own_modules_hides_nothing():
    text = importing("AttributeError: partially initialized module 'plots' has no attribute 'draw'", "/app/plots.py")
    assert "module-shadowed" not in codes(pasted(text))


def test_none_in_sys_modules():
    (finding,) = alarms(pasted(importing("ModuleNotFoundError: import of triton halted; None in sys.modules")))
    assert (finding.code, finding.summary) == ("not-installed", "the program seems to have turned triton off")


def test_a_retyped_error_about_a_file_in_the_place_of_a_package():
    assert codes(pasted("""It says `No module named "timm.data", 'timm' is not a package`.""")) == ["module-shadowed"]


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


def test_the_error_names_the_file_that_stands_in():
    text = importing("ImportError: cannot import name 'load_dataset' from 'datasets' (/app/datasets.py)")
    (finding,) = alarms(pasted(text))
    assert (finding.code, finding.culprits) == ("module-shadowed", ["/app/datasets.py"])


def test_a_name_that_every_release_has():
    (finding,) = alarms(pasted(importing("AttributeError: module 'torch' has no attribute 'Tensor'", "timm/a.py")))
    assert (finding.code, finding.fix) == ("module-shadowed", Containing("torch.__spec__"))


def test_a_projects_folder_lacks_a_file():
    text = importing("ImportError: cannot import name 'hooks' from 'modules' (unknown location)", "/app/ui.py")
    (finding,) = alarms(pasted(text))
    assert (finding.code, finding.summary) == ("install-corrupt", Containing("no hooks.py"))
    assert "rename" not in finding.fix


def test_a_class_that_a_projects_folder_does_not_export():
    text = importing("ImportError: cannot import name 'Net' from 'models' (unknown location)", "/app/train.py")
    assert codes(pasted(text)) == ["unexplained"]
