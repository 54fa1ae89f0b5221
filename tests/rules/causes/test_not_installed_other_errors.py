"""A package is absent, and the error shows that in another way than by failing to find its top-level module."""

import pytest
from kit.findings import Containing, Finding, alarms, importing, pasted, raising, traceback
from kit.machines import codes, extension, machine, report, torch

NOT_FOUND = "pkg_resources.DistributionNotFound: The 'einops>=0.6' distribution was not found and is required by timm"


def test_the_requirer_is_the_one_that_the_error_names():
    summary = "timm needs einops>=0.6, and does not find it in this Python"
    assert alarms(pasted(importing(NOT_FOUND, "kornia/a.py", "pkg_resources/__init__.py"))) == [
        Finding("not-installed", summary, ["einops"], Containing("install einops>=0.6"))
    ]


def test_a_name_that_we_do_not_know_gets_no_command():
    (finding,) = alarms(pasted("PackageNotFoundError: No package metadata was found for odd-thing"))
    assert (finding.code, finding.fix) == ("not-installed", Containing("may be a stranger's"))


def test_a_package_that_misses_its_own_metadata():
    text = importing("PackageNotFoundError: No package metadata was found for timm", "timm/__init__.py")
    assert alarms(pasted(text))[0].summary == Containing("timm runs without its metadata")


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


def test_a_launcher_turns_xformers_off():
    (finding,) = alarms(pasted(missing("'xformers.ops'; 'xformers' is not a package")))
    assert (finding.code, finding.fix) == ("not-installed", Containing("--xformers"))


@pytest.mark.parametrize("files", [(), ("tensorboard/compat.py",)])
def test_a_member_of_a_namespace(files):
    assert alarms(pasted(missing("'google.protobuf'", *files))) == [
        Finding("not-installed", "protobuf is not installed for this Python", ["protobuf"], Containing("protobuf"))
    ]


def test_the_wording_of_python_2():
    (finding,) = alarms(pasted(importing("ImportError: No module named torch")))
    assert (finding.code, finding.summary) == ("not-installed", Containing("Python 2", "torch"))


def test_none_in_sys_modules():
    (finding,) = alarms(pasted(importing("ModuleNotFoundError: import of triton halted; None in sys.modules")))
    assert (finding.code, finding.summary) == ("not-installed", "the program seems to have turned triton off")


def test_a_stated_package():
    text = traceback("ImportError: This model needs it. Run `pip install einops`", "transformers")
    assert alarms(pasted(text)) == [
        Finding("not-installed", Containing("transformers needs einops"), ["einops"], Containing("install einops"))
    ]


@pytest.mark.parametrize(
    ("message", "name"),
    [
        ("ImportError: \nIt requires the SentencePiece library but it was not found here.", "sentencepiece"),
        ("ImportError: it cannot be used: the package flash_attn seems to be not installed.", "flash-attn"),
        ("importlib.metadata.PackageNotFoundError: No package metadata was found for peft", "peft"),
        ("ImportError: To read audio, please install 'librosa'.", "librosa"),
        ("ImportError: 'radius' requires 'torch-cluster'", "torch-cluster"),
        ("ValueError: Keras 3 is too new. Please install the old one with `pip install tf-keras`.", "tf-keras"),
    ],
)
def test_the_ways_to_say_that_a_package_is_absent(message, name):
    (finding,) = alarms(pasted(traceback(message, "transformers")))
    assert (finding.code, finding.culprits) == ("not-installed", [name])


def test_a_stated_package_that_we_do_not_know_gets_no_command():
    (finding,) = alarms(pasted(traceback("ImportError: Run `pip install odd-thing`.", "transformers")))
    assert (finding.code, finding.fix) == ("not-installed", Containing("may be a stranger's"))


@pytest.mark.parametrize("hint", ["pip install git+https://example.org/a.git", "pip install -r requirements.txt"])
def test_an_argument_that_is_no_name_is_no_package(hint):
    assert codes(pasted(traceback(f"ImportError: Run {hint}", "transformers"))) == ["unexplained"]


@pytest.mark.parametrize(
    ("message", "name"),
    [
        ("ImportError: 'einops' is required but not installed", "einops"),
        ("ImportError: It needs more. Run `pip install timm[all]` or `pip install odd-thing`.", "odd-thing"),
        ("ImportError: Missing optional dependency 'odd_thing'.", "odd-thing"),
        ("ValueError: xformers is not available. See that it is installed.", "xformers"),
    ],
)
def test_the_absent_package_is_never_the_speaker(message, name):
    (finding,) = alarms(pasted(traceback(message, "timm")))
    assert (finding.code, finding.culprits) == ("not-installed", [name])


def test_the_package_that_is_missed_comes_before_the_speakers_extra():
    (finding,) = alarms(pasted("ImportError: Please install the `accelerate` library: `pip install diffusers[torch]`"))
    assert (finding.code, finding.culprits) == ("not-installed", ["accelerate"])


def test_a_package_that_is_not_on_the_index_gets_no_command():
    (finding,) = alarms(pasted("ImportError: Apex was not found."))
    assert (finding.code, finding.fix) == ("not-installed", Containing("not on PyPI"))


def test_a_package_that_is_said_to_be_absent_may_only_fail_to_import():
    (finding,) = report(pasted("AssertionError: Please install mmdet to run the demo.")).findings
    assert finding.notes[0] == Containing("already installed")


def in_checkout(name, line):
    return (
        'Traceback (most recent call last):\n  File "/work/nerf/train.py", line 9, in <module>\n    main()\n'
        f"  File \"/work/nerf/fields/hash.py\", line 9, in build\n    {line}\nNameError: name '{name}' is not defined\n"
    )


def codes_of_text(snapshot):
    return [finding.code for finding in alarms(snapshot)]


@pytest.mark.parametrize(
    ("name", "provider"),
    [("tcnn", "tinycudann"), ("xformers", "xformers"), ("flash_attn_func", "flash-attn"), ("amp_C", "apex")],
)
def test_a_usual_name_of_an_optional_package(name, provider):
    summary = f"{name} is undefined, most likely because {provider} is not installed or does not load"
    expected = Finding("not-installed", summary, [provider], Containing(f"the import of {name}"))
    assert alarms(pasted(in_checkout(name, f"{name}.run(x)"))) == [expected]


@pytest.mark.parametrize(("name", "line"), [("voxel_cuda", "voxel_cuda.run(x)"), ("Grid", "layer = Grid(3)")])
def test_any_name_that_is_used_as_an_import_would_be_gets_no_all_clear(name, line):
    assert codes_of_text(pasted(in_checkout(name, line))) == ["unexplained"]


@pytest.mark.parametrize(("name", "line"), [("np", "np.ones(3)"), ("os", "os.getcwd()"), ("totl", "x = totl + 1")])
def test_a_forgotten_import_or_a_mistyped_variable_is_the_programs_own(name, line):
    assert codes_of_text(pasted(in_checkout(name, line))) == []


@pytest.mark.parametrize("name", ["file_ext", "blur_kernel", "dist_backend", "dr"])
def test_a_variable_is_not_taken_for_a_module(name):
    assert "not-installed" not in codes_of_text(pasted(in_checkout(name, f"y = f(x, {name})")))


def test_a_cell_that_was_not_run():
    text = "NameError Traceback (most recent call last)\nCell In[3], line 1\n----> 1 torchvision.io\n"
    assert codes_of_text(pasted(f"{text}NameError: name 'torchvision' is not defined")) == []


def test_it_is_silent_where_the_files_were_read():
    assert codes_of_text(raising(machine(torch()), in_checkout("tcnn", "tcnn.run(x)"))) == ["unexplained"]


def test_a_variable_that_is_named_like_an_alias():
    assert codes_of_text(pasted(in_checkout("te", "print(te - ts)"))) == []
    assert codes_of_text(pasted(in_checkout("te", "y = 2 * te.Linear(3)"))) == ["not-installed"]
