"""A saved model is for another release of the library that loads it."""

import pytest
from kit.findings import Containing, Finding, alarms, importing, pasted, raising, traceback
from kit.machines import codes, extension, machine, torch

ONLY_WEIGHTS = (
    "UnpicklingError: In PyTorch 2.6, we changed the default value of the `weights_only` argument in `torch.load`.\n"
    "WeightsUnpickler error: "
)


def unknown_model(name):
    error = f"ValueError: It has model type `{name}` but Transformers does not recognize this architecture."
    return traceback(error, "transformers")


def test_a_model_that_a_later_transformers_has():
    assert alarms(pasted(unknown_model("gemma3"))) == [
        Finding("version-conflict", Containing("gemma3"), ["transformers"], Containing("install transformers>=4.50,<5"))
    ]


def test_a_model_that_no_transformers_has_gets_no_command():
    (finding,) = alarms(pasted(unknown_model("home_made")))
    assert finding.fix == Containing("the model's page")


def test_an_installed_release_that_has_the_model_gets_no_bound():
    snapshot = raising(machine(torch(), extension("transformers", "4.57.0")), unknown_model("gemma3"))
    assert alarms(snapshot)[0].fix == Containing("the model's page")


def test_a_package_that_registers_a_model_which_transformers_took_in():
    error = "ValueError: 'qwen3' is already used by a Transformers config, pick another name."
    (finding,) = alarms(pasted(importing(error, "trl/models.py", "transformers/auto.py")))
    assert (finding.culprits, finding.fix) == (["transformers", "trl"], Containing("transformers<4.51"))


@pytest.mark.parametrize(("kind", "code"), [("DynamicCache", "version-conflict"), ("NoneType", "unexplained")])
def test_a_models_own_code_misses_an_attribute(kind, code):
    error = f"AttributeError: '{kind}' object has no attribute 'seen_tokens'"
    assert codes(pasted(importing(error, "/root/.cache/hf/transformers_modules/a/model.py"))) == [code]


def test_a_tokenizer_of_another_release():
    error = "Exception: data did not match any variant of untagged enum PyDecoderWrapper at line 1 column 3"
    assert alarms(pasted(traceback(error, "transformers")))[0].fix == Containing("config.json")


def test_a_loader_from_before_torch_took_only_weights():
    text = importing(f"{ONLY_WEIGHTS}Unsupported global: a.Net", "ultralytics/tasks.py", "torch/serialization.py")
    assert alarms(pasted(text))[0].fix == Containing("ultralytics that supports torch 2.6")


def test_a_file_that_is_no_checkpoint_is_not_one_to_trust():
    assert codes(pasted(traceback(f"{ONLY_WEIGHTS}Unsupported operand 60", "torch"))) == ["unexplained"]


def test_an_older_transformers_has_only_a_key_error_for_an_unknown_model():
    text = traceback("KeyError: 'mistral'", "transformers").replace("ops.py", "models/auto/configuration_auto.py")
    assert alarms(pasted(text))[0].fix == Containing("transformers>=4.34,<5")


def test_position_ids_alone_tell_of_another_transformers():
    error = "RuntimeError: Error(s) in loading state_dict for Net:\nUnexpected key(s) in state_dict: {}."
    (finding,) = alarms(pasted(error.format('"bert.embeddings.position_ids"')))
    assert (finding.code, finding.fix) == ("version-conflict", Containing("strict=False"))
    assert alarms(pasted(error.format('"bert.embeddings.position_ids", "head.weight"'))) == []


def test_a_checkpoint_names_a_module_of_the_library_that_loads_it():
    files = ("atoms/model.py", "torch/serialization.py")

    def loading(module):
        frames = (f'  File "/env/site-packages/{file}", line 9, in load\n    f()\n' for file in files)
        return f"Traceback (most recent call last):\n{''.join(frames)}ModuleNotFoundError: No module named '{module}'"

    (finding,) = alarms(pasted(loading("atoms.modules.new")))
    assert (finding.code, finding.culprits) == ("version-conflict", ["atoms"])
    assert alarms(pasted(loading("mine.net"))) == []
