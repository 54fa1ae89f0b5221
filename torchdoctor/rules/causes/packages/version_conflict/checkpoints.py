"""A saved model, or the code that comes with it, is for another release of the library that loads it."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions, name_history
from torchdoctor.model.changes import Advice, Fix
from torchdoctor.model.failure import Failure, MissingModule
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame, version_fixes
from torchdoctor.rules.causes.packages.version_conflict import VERSION_CONFLICT
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.missing_names import RequiredName
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import BLAMED_PACKAGE, callers, raised_in, reported, with_message

NO_ATTRIBUTE = "python.no-attribute"
MISSING_KEY = "python.missing-key"
UNKNOWN_MODEL_TYPE = "transformers.unknown-model-type"
MODEL_TYPE_TAKEN = "transformers.model-type-taken"
BLAMED_PACKAGE[MODEL_TYPE_TAKEN] = lambda snapshot, failure: next(iter(callers(failure, besides="transformers")), "")


def _history_of_model(model: str) -> name_history.History | None:
    """Return the releases of transformers that have a type of model. Each type of model has a module of its name."""
    return name_history.of_module(f"transformers.models.{model.replace('-', '_')}")


def _unknown_models(snapshot: Snapshot) -> Iterator[tuple[Failure, str]]:
    for failure in reported(snapshot, UNKNOWN_MODEL_TYPE):
        yield failure, failure.values["model"]
    for error in with_message(snapshot, MISSING_KEY):  # an older transformers has no words for it
        key = error.values.get("key")
        if key and raised_in(error).endswith("/transformers/models/auto/configuration_auto.py"):
            yield error, key


@VERSION_CONFLICT.rule
def transformers_lacks_the_model(snapshot: Snapshot) -> Iterator[Diagnosis]:
    installed = snapshot.package("transformers")
    for failure, model in _unknown_models(snapshot):
        history = _history_of_model(model)
        bound = history.bound(installed.version if installed else "") if history else None
        evidence = []
        if history and bound:
            need = RequiredName(model, history, user="", file="")
            evidence = version_fixes.evidence(need, bound)
            fixes = version_fixes.toward(snapshot, need, bound)
        else:
            advice = "Install the transformers that the model's page names, or the package of its own that it names."
            fixes = [[Advice(advice)]]
        yield Diagnosis(
            f"the checkpoint needs the model type {model}, which {installed or 'transformers'} does not have",
            explains=[failure],
            culprits=[blame.package("transformers")],
            evidence=[*evidence, quote(failure)],
            fixes=fixes,
            confidence="confirmed" if bound else "possible",
        )


@VERSION_CONFLICT.rule
def transformers_has_taken_the_model_in(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in reported(snapshot, MODEL_TYPE_TAKEN):
        user, history = failure.package or "the program", _history_of_model(failure.values["model"])
        fixes: list[Fix] = [[Advice(f"Install an older transformers, or a newer release of {user}.")]]
        if history and history.spans[-1].first:
            older = history.before_last_span()
            fixes = version_fixes.toward(snapshot, RequiredName("", history, failure.package, file=""), older)
        yield Diagnosis(
            f"{user} registers the model type {failure.values['model']}, which this newer transformers has itself",
            explains=[failure],
            about=failure.package,
            culprits=[blame.package("transformers"), blame.package(failure.package)],
            evidence=[quote(failure)],
            fixes=fixes if failure.package else fixes[:1],
            confidence="likely",
        )


@VERSION_CONFLICT.rule
def models_code_is_for_other_transformers(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for error in with_message(snapshot, NO_ATTRIBUTE):
        lack = error.values
        is_in_models_code = "/transformers_modules/" in raised_in(error)
        if is_in_models_code and name_history.of_name("transformers", lack["type"]):
            yield Diagnosis(
                f"the model's own code needs {lack['type']}.{lack['name']}, which this transformers does not have",
                explains=[error],
                culprits=[blame.package("transformers")],
                evidence=[quote(error)],
                fixes=[
                    [Advice("Install the transformers that the model's page or its config.json names.")],
                    [Advice("If transformers has this type of model itself, load it without trust_remote_code.")],
                ],
                confidence="likely",
            )


@VERSION_CONFLICT.rule
def library_lacks_pickled_module(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for error in snapshot.failures_of(MissingModule):
        if error.is_of_loading_library and not name_history.of_module(error.module):
            name = companions.distribution_for(error.top_module)
            advice = Advice(f"Install the release of {name} that saved the checkpoint, or the fork that did.")
            yield Diagnosis(
                f"the checkpoint needs {error.module}, which the installed {name} does not have",
                explains=[error],
                culprits=[blame.package(name)],
                evidence=[quote(error)],
                fixes=[[advice]],
                confidence="likely",
            )


ONLY_WEIGHTS = "torch.loads-only-weights"
BLAMED_PACKAGE[ONLY_WEIGHTS] = lambda snapshot, failure: next(iter(callers(failure, besides="torch")), "")


@VERSION_CONFLICT.rule
def loader_predates_weights_only(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in reported(snapshot, ONLY_WEIGHTS):
        if_trusted = Advice(
            "Only if you trust the file, which can run any code: pass weights_only=False to torch.load, or set "
            "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1 for that one run."
        )
        fixes: list[Fix] = [[if_trusted]]
        if failure.package:
            fixes.insert(0, [Advice(f"Get a release of {failure.package} that supports torch 2.6.")])
        yield Diagnosis(
            f"{failure.package or 'the program'} loads a checkpoint that holds more than weights, "
            "which torch refuses by default from 2.6",
            explains=[failure],
            about=failure.package,
            culprits=[blame.package("torch"), blame.package(failure.package)],
            evidence=[quote(failure)],
            fixes=fixes,
            notes=["Nothing is damaged, so reinstalling does not help."],
            confidence="likely",
        )
