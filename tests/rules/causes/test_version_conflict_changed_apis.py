"""An attribute or an argument that the table of names does not list."""

import pytest
from kit.findings import Containing, Finding, alarms, pasted, raising, traceback
from kit.machines import codes, extension, machine, torch

NO_ATTRIBUTE = "AttributeError: 'DynamicCache' object has no attribute 'oldest'"
NO_KEYWORD = "TypeError: Session.__init__() got an unexpected keyword argument 'oldest'"


def own(error, line="run()"):
    return f'Traceback (most recent call last):\n  File "/app/train.py", line 9, in main\n    {line}\n{error}\n'


def test_the_name_of_a_class_does_not_show_its_library():
    (finding,) = alarms(pasted(traceback(NO_ATTRIBUTE, "peft")))
    assert (finding.code, finding.fix) == ("unexplained", Containing("python -m torchdoctor fix"))


def test_a_library_passes_a_keyword_to_a_function_of_unknown_origin():
    (finding,) = alarms(pasted(traceback(NO_KEYWORD, "gradio")))
    assert (finding.code, finding.culprits, finding.fix) == ("version-conflict", ["gradio"], Containing("pip check"))


@pytest.mark.parametrize(
    "error",
    [
        "TypeError: load() takes 1 positional argument but 2 were given",
        "TypeError: load() got an unexpected keyword argument 'oldest'",
    ],
)
def test_the_line_shows_whose_function_it_is(error):
    (finding,) = alarms(pasted(own(error, "wave = librosa.core.load(path, rate)")))
    assert (finding.code, finding.culprits) == ("version-conflict", ["librosa"])


def test_an_attribute_that_is_known_to_have_been_dropped():
    summary = "the program needs FreeTypeFont.getsize, which pillow dropped in 10.0"
    assert alarms(pasted(own("AttributeError: 'FreeTypeFont' object has no attribute 'getsize'"))) == [
        Finding("version-conflict", summary, ["pillow"], Containing("getbbox"))
    ]


@pytest.mark.parametrize(("layer", "name"), [("Upsample", "recompute_scale_factor"), ("Net", "_backward_pre_hooks")])
def test_a_layer_that_an_older_torch_saved(layer, name):
    (finding,) = alarms(pasted(traceback(f"AttributeError: '{layer}' object has no attribute '{name}'", "torch")))
    assert (finding.summary, finding.fix) == (Containing("saved whole", name), Containing("state_dict"))


@pytest.mark.parametrize(
    "text",
    [
        own(NO_KEYWORD),
        own("TypeError: load() takes 1 positional argument but 2 were given", "wave = self.load(path, rate)"),
        own("AttributeError: 'LlamaForCausalLM' object has no attribute 'fit'"),
        own("AttributeError: 'DynamicCache' object has no attribute 'udpate'. Did you mean: 'update'?"),
        "AttributeError: 'Linear' object has no attribute 'device'",
        traceback("AttributeError: 'Tensor' object has no attribute 'astype'", "peft"),
        traceback("AttributeError: 'BatchEncoding' object has no attribute 'shape'", "peft"),
        traceback("TypeError: Net.forward() got an unexpected keyword argument 'labels'", "transformers"),
    ],
    ids=lambda text: text[-50:],
)
def test_a_likely_slip_is_no_conflict(text):
    assert "version-conflict" not in codes(pasted(text))


def test_these_rules_are_only_for_text():
    snapshot = machine(torch(), extension("peft", "0.5.0"), extension("transformers", "4.50.0"))
    assert codes(raising(snapshot, traceback(NO_KEYWORD, "peft"))) == ["unexplained"]


def test_a_library_that_only_passes_keywords_on_is_not_blamed():
    assert codes(pasted(traceback(NO_KEYWORD, "hydra").replace("call()", "target(**options)"))) == ["unexplained"]


def test_the_line_uses_a_common_alias():
    (finding,) = alarms(pasted(own(NO_KEYWORD, "session = gr.Session(oldest=True)")))
    assert (finding.code, finding.culprits) == ("version-conflict", ["gradio"])


def test_what_the_program_asks_of_a_library_may_be_a_typo():
    (finding,) = alarms(pasted(own("AttributeError: module 'wandb' has no attribute 'logg'")))
    assert finding.fix == Containing("Check the spelling")


def test_another_projects_fork_of_the_rasterizer():
    error = "TypeError: GaussianRasterizationSettings.__new__() got an unexpected keyword argument 'kernel_size'"
    (finding,) = alarms(pasted(error))
    assert (finding.summary, finding.fix) == (Containing("fork"), Containing("submodules"))


def test_a_models_name_does_not_tell_its_library():
    error = "TypeError: WhisperModel.__init__() got an unexpected keyword argument 'download_root'"
    assert [finding.code for finding in alarms(pasted(error))] == ["unexplained"]
