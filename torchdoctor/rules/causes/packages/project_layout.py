"""A project imports from the wrong checkout, or a plug-in does not fit its application."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge.layouts import (
    inner_checkout,
    is_of_application,
    is_of_other_plugin,
    path_entry,
    plugin_of,
    twin_checkouts,
)
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice
from torchdoctor.model.failure import MissingName, NotFound
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.causes.packages.module_shadowed import MODULE_SHADOWED
from torchdoctor.rules.causes.packages.version_conflict import VERSION_CONFLICT
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote


@MODULE_SHADOWED.rule
def package_is_of_another_checkout(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(MissingName):
        if twins := twin_checkouts(failure):
            own, other = twins
            entry = own + path_entry(failure).removeprefix(other)
            advice = f"Put {entry} first on PYTHONPATH, or run `pip install --no-deps -e .` in {own}."
            yield Diagnosis(
                f"the program is in {own}, and imports {failure.top_module} from another copy, {other}",
                explains=[failure],
                culprits=[blame.file(other)],
                evidence=[quote(failure)],
                fixes=[[Advice(advice)]],
                confidence="likely",
                alternative_codes=["version-conflict"],
            )


@VERSION_CONFLICT.rule
def inner_checkout_is_at_another_commit(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(MissingName):
        if folder := inner_checkout(failure):
            advice = (
                f"Put {folder} at the commit that the project names. If it is a submodule, "
                "`git submodule update --init --recursive` does that."
            )
            yield Diagnosis(
                f"the program needs {failure.name}, which its checkout of {paths.basename(folder)} does not have",
                explains=[failure],
                culprits=[blame.file(folder)],
                evidence=[quote(failure)],
                fixes=[[Advice(advice)]],
                confidence="likely",
            )


def _failures(snapshot: Snapshot) -> list[NotFound]:
    return [failure for failure in snapshot.failures_of(NotFound) if failure.source == "text"]


@VERSION_CONFLICT.rule
def application_lacks_what_plugin_needs(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in filter(is_of_application, _failures(snapshot)):
        plugin = plugin_of(failure.needed_by)[1]
        advice = "Update both the application and the plug-in. If the plug-in has no update, disable it."
        yield Diagnosis(
            f"{plugin or 'a plug-in'} needs {failure.subject}, which this version of the application does not have",
            explains=[failure],
            culprits=[blame.file(plugin)],
            evidence=[quote(failure)],
            fixes=[[Advice(advice)]],
            notes=[f"pip does not help: {failure.top_module} is a part of the application."],
        )


@MODULE_SHADOWED.rule
def plugins_share_a_module_name(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in filter(is_of_other_plugin, _failures(snapshot)):
        plugin, other = plugin_of(failure.needed_by)[1], plugin_of(failure.provider)[1]
        yield Diagnosis(
            f"{plugin} gets the module {failure.top_module} of another plug-in, {other}",
            explains=[failure],
            culprits=[blame.file(failure.provider)],
            evidence=[quote(failure)],
            fixes=[[Advice("Update both plug-ins. If it still fails, disable one of them.")]],
            alternative_codes=["version-conflict"],
        )
