"""A library lacks an attribute or an argument that the table of names does not list.

The names that NumPy 2 removed are in builds/numpy_abi_mismatch.py.
"""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions, name_history, popular
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice
from torchdoctor.model.failure import Failure, Reported
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame, version_fixes
from torchdoctor.rules.cause import Fallback
from torchdoctor.rules.causes.packages.version_conflict import VERSION_CONFLICT
from torchdoctor.rules.causes.packages.version_conflict.checkpoints import NO_ATTRIBUTE
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.missing_names import UNEXPECTED_KEYWORD, is_forwarder, need_of
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import reported, with_message

TOO_MANY_ARGUMENTS = "python.too-many-arguments"
_NOT_KEPT = ("device", "dtype")  # arguments of which a layer makes no attribute
_OWN_LINE = "If you wrote the code, first check that it uses the class and the arguments which suit your model."


@VERSION_CONFLICT.text_rule
def attribute_was_dropped(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for error in with_message(snapshot, NO_ATTRIBUTE):
        class_name, name = error.values["type"], error.values["name"]
        if dropped := popular.dropped_attribute(class_name, name):
            provider, user = dropped.provider, _user(error, dropped.provider)
            change = f"Upgrade {user}." if user else f"Use {dropped.successor} in the place of {name}."
            yield Diagnosis(
                f"{user or 'the program'} needs {class_name}.{name}, which {provider} dropped in {dropped.release}",
                explains=[error],
                culprits=[blame.package(provider), blame.package(user)],
                evidence=[quote(error)],
                fixes=[[Advice(change)], [Advice(f"Use an environment with {provider}<{dropped.release}.")]],
            )


@VERSION_CONFLICT.text_rule
def layer_was_saved_by_older_torch(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report a model that an older torch saved whole.

    A layer that is unpickled has only the attributes of its own time.
    """
    for error in with_message(snapshot, NO_ATTRIBUTE):
        class_name, name = error.values["type"], error.values["name"]
        is_asked_by_torch = not error.frames or _last_owner(error) == "torch"
        if popular.is_later_in_layers(name) or (is_asked_by_torch and _is_later_argument(class_name, name)):
            advice = "Build the model from its code, and load only the saved model's state_dict() into it."
            yield Diagnosis(
                f"this {class_name} seems to have been saved whole by an older torch, which had no {name}",
                explains=[error],
                culprits=[blame.package("torch")],
                evidence=[quote(error)],
                fixes=[[Advice(advice)], [Advice("Use an environment with the torch that saved the model.")]],
            )


def _is_later_argument(class_name: str, name: str) -> bool:
    """Return whether a later torch added the layer's argument of this name.

    A layer keeps most of its arguments as attributes.
    """
    histories = name_history.of_argument(f"{class_name}.__init__", name)
    spans = [span for history in histories if history.provider == "torch" for span in history.spans]
    return any(span.first for span in spans) and name not in _NOT_KEPT


@VERSION_CONFLICT.text_rule
def function_refuses_arguments(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report a call whose arguments the installed library does not take.

    The function has no frame, so its package is known only where the calling line names it.
    """
    for error in with_message(snapshot, UNEXPECTED_KEYWORD, TOO_MANY_ARGUMENTS):
        function, keyword = error.values["function"], error.values.get("keyword")
        if need_of(snapshot, error) or function.endswith(("forward", "__call__")):  # a model gets the program's data
            continue
        what = f"the argument {keyword} of {function}()" if keyword else f"another form of {function}()"
        provider, caller = error.provider_package, _last_owner(error)
        if provider and provider != caller:
            summary = f"{caller or 'the program'} needs {what}, which this {provider} does not have"
            parties, fix = [provider, caller], version_fixes.either_way(caller, provider)
        elif keyword and caller and error.package and not popular.is_settled(caller):
            summary = f"{caller} passes {what}, which that function does not take"
            advice = (
                f"Install the versions of {caller} and of the packages that it uses which your project names, or which "
                "were released at the same time. `pip check` lists the declared requirements that are not met."
            )
            parties, fix = [caller], [Advice(advice)]
        else:
            continue
        yield Diagnosis(
            summary,
            explains=[error],
            culprits=list(map(blame.package, parties)),
            evidence=[quote(error)],
            fixes=[fix],
            notes=[] if provider and caller else [_OWN_LINE],
            confidence="possible",
        )


def _owners(error: Failure) -> list[str]:
    """Return the package of each file that takes part, innermost first. It is empty for the program's own."""
    files = [path for path in reversed(error.frames) if not is_forwarder(path) and not paths.looks_standard(path)]
    tops = [paths.split_site(path)[1] for path in files]
    return [companions.distribution_for(top) if top else "" for top in tops]


def _last_owner(error: Failure) -> str:
    return next(iter(_owners(error)), "")


def _user(error: Failure, provider: str) -> str:
    return next((owner for owner in _owners(error) if owner != provider), "")


OTHER_ARGUMENTS = "extension.other-arguments"
VERSION_CONFLICT.fallback(
    Fallback(
        OTHER_ARGUMENTS,
        "{package} calls the compiled {function} as another release of it expects to be called",
        fix="Install the release of the package with {function} that {package} names in its requirements. If it is "
        "one package, build it again, so that its binary fits its Python code.",
        culprit=blame.package("{package}"),
        note="Changing torch does not help.",
        when=lambda snapshot: all(map(_is_from_library, reported(snapshot, OTHER_ARGUMENTS))),
        confidence="possible",
    )
)


def _is_from_library(failure: Reported) -> bool:
    """Return whether a library other than torch made the call.

    In the user's own line, and in torch, it is more often a wrong argument.
    """
    return failure.package != "torch" and bool(failure.package or not failure.frames)
