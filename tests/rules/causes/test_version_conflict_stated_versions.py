"""An error states the version that it needs."""

import pytest
from kit.findings import Containing, Finding, alarms, importing, pasted, raising, traceback
from kit.machines import codes, extension, machine, torch

from torchdoctor.logs import stated_requirements

NEEDS_ACCELERATE = traceback("ImportError: The Trainer requires `accelerate>=0.26.0`: run pip", "transformers")


@pytest.mark.parametrize(
    ("message", "wanted"),
    [
        (
            "AssertionError: MMCV==1.3.1 is used but incompatible. Please install mmcv>=1.2.4, <=1.3.",
            "mmcv>=1.2.4,<=1.3",
        ),
        ("ValueError: we now require users to upgrade torch to at least v2.6 to load it", "torch>=2.6"),
        ("RuntimeError: this needs PyTorch 2.1 or later", "torch>=2.1"),
        (
            "ImportError: wrong version of peft. Found version 0.1, but only versions above 0.6 are supported",
            "peft>=0.6",
        ),
        ("ImportError: 4-bit needs the latest one: `pip install -U bitsandbytes`", "a newer bitsandbytes"),
    ],
)
def test_a_stated_version(message, wanted):
    (finding,) = alarms(pasted(traceback(message, "mmdet")))
    assert (finding.code, finding.summary) == ("version-conflict", Containing(f"mmdet needs {wanted}"))


def test_a_word_that_is_no_package_is_not_installed():
    assert codes(pasted(traceback("ValueError: this requires stride>=2", "timm"))) == ["unexplained"]


@pytest.mark.parametrize(("version", "code"), [("0.20.0", "version-conflict"), ("1.0.0", "unexplained")])
def test_the_installed_version_can_disprove_it(version, code):
    assert codes(raising(machine(torch(), extension("accelerate", version)), NEEDS_ACCELERATE)) == [code]


@pytest.mark.parametrize(
    ("message", "wanted"),
    [
        ("AssertionError: FlashAttention maximum version 2.5.8 is supported.", "flash-attn<=2.5.8"),
        ("ImportError: It needs NumPy 1.26 or less.", "numpy<1.27"),
        ("ImportError: you need flash_attn package version to be greater or equal than 2.1.0.", "flash-attn>=2.1.0"),
        ("ValueError: infer_schema(func): Parameter a has unsupported type list[bool].", "torch>=2.7"),
    ],
)
def test_a_demand_is_not_taken_for_what_is_installed(message, wanted):
    assert [finding.summary for finding in alarms(pasted(traceback(message, "timm")))] == [f"timm needs {wanted}"]


def test_a_stated_removal():
    (finding,) = alarms(pasted(traceback("ImportError: `Old` has been removed in V2.", "pydantic")))
    assert (finding.code, finding.summary) == ("version-conflict", Containing("Old", "pydantic"))


@pytest.mark.parametrize(
    "message",
    [
        "This is not compatible with transformers>=4.27, install another",
        "This does not support transformers 4.27 or later",
        "We do not currently support transformers>=5.0",
        "transformers>=4.50 is currently not supported. Please downgrade.",
        "This API was removed in transformers>=4.45. Please install an earlier version.",
        "torch<2.0 detected. Please upgrade your torch.",
        "Support for torch<2.0 has been dropped. Please upgrade.",
        "This needs a function that is not available in torch<2.0.",
        "Unsupported torch version < 2.0",
        "torch 1.13 or earlier will not be supported. Upgrade.",
        "PyTorch 2.6+ isn't supported yet",
        "Do not install numpy>=2",
        "Please upgrade from numpy<1.20",
    ],
)
def test_versions_that_nothing_asks_for_are_no_need(message):
    assert stated_requirements.needed_version(message) is None


@pytest.mark.parametrize(
    ("message", "wanted"),
    [
        ("You are using torch<2.0, but torch>=2.0 is required", "torch>=2.0"),
        ("Found numpy>=2.0 installed, please downgrade to numpy<2", "numpy<2"),
        ("Not compatible with transformers>=4.50, run pip install -U transformers==4.49.0", "transformers==4.49.0"),
        ("Your numpy is too new. Please run pip install --upgrade numpy~=1.26", "numpy~=1.26"),
        ("You must have peft>=0.5", "peft>=0.5"),
    ],
)
def test_the_versions_that_are_asked_for(message, wanted):
    assert str(stated_requirements.needed_version(message)) == wanted


def test_the_version_in_a_suggested_command_is_not_the_installed_one():
    (finding,) = alarms(pasted("AssertionError: not for transformers>=4.27, run pip install transformers==4.25"))
    assert (finding.summary, finding.fix) == ("the program needs transformers==4.25", Containing("transformers==4.25"))


def test_an_argument_of_torchs_attention_is_not_the_callers():
    error = "TypeError: scaled_dot_product_attention() got an unexpected keyword argument 'scale'"
    (finding,) = alarms(pasted(traceback(error, "transformers")))
    assert finding.summary == "transformers needs torch>=2.1"


def test_nvidias_apex_without_amp_is_not_uninstalled():
    error = "ImportError: cannot import name 'amp' from 'apex' (/env/site-packages/apex/__init__.py)"
    (finding,) = alarms(pasted(error))
    assert (finding.code, finding.fix) == ("version-conflict", Containing("torch.amp"))
    assert "uninstall" not in finding.fix


NOT_FOUND = "pkg_resources.DistributionNotFound: The 'einops>=0.6' distribution was not found and is required by timm"
CONFLICT = (
    "pkg_resources.ContextualVersionConflict: (scipy 1.9.0 (/env/lib), Requirement.parse('scipy<1.8'), {'librosa'})"
)


def test_another_version():
    summary = "librosa requires scipy<1.8, and scipy 1.9.0 is installed"
    assert alarms(pasted(importing(CONFLICT, "pkg_resources/__init__.py"))) == [
        Finding("version-conflict", summary, ["scipy", "librosa"], Containing("install scipy<1.8"))
    ]


def test_torch_stays_where_its_requirer_can_move():
    text = CONFLICT.replace("scipy", "torch").replace("librosa", "torchvision")
    assert alarms(pasted(text))[0].fix == Containing("To keep your torch, install a release of torchvision")


@pytest.mark.parametrize(("text", "name", "version"), [(NOT_FOUND, "einops", "0.7"), (CONFLICT, "scipy", "1.7")])
def test_the_files_can_disprove_it(text, name, version):
    assert codes(raising(machine(torch(), extension(name, version)), text)) == ["unexplained"]
