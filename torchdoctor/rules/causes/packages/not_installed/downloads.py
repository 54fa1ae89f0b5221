"""An installer does not find a package on its index, or cannot reach the index."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.knowledge import companions, releases
from torchdoctor.model.changes import Advice
from torchdoctor.model.failure import Reported
from torchdoctor.model.names import canonical, numbers
from torchdoctor.model.packages import Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.causes.packages.not_installed import NOT_INSTALLED
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import reported
from torchdoctor.rules.wheels import NO_TORCH_ON_INDEX, NO_WHEEL_FOR_SYSTEM

NOT_ON_INDEX = "installer.not-on-index"
_INSTALL = ("python", "-m", "pip", "install")


@NOT_INSTALLED.rule
def index_lacks_package(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in reported(snapshot, NOT_ON_INDEX):
        wanted = failure.values["wanted"]
        name = Requirement.parse(wanted).name
        yield Diagnosis(
            f"the index has no {wanted} for this Python and platform",
            explains=[failure],
            about=name,
            culprits=[blame.package(name)],
            evidence=[quote(failure)],
            fixes=[[_what_to_ask_for(name, failure)]],
            confidence="likely",
            alternative_codes=["python-mismatch", "platform-mismatch"],
        )


def _what_to_ask_for(name: str, failure: Reported) -> Advice:
    """Return the advice. A name from a log may be a stranger's on the index, so a command holds one from our tables."""
    values, distribution = failure.values, companions.distribution_for(name)
    if source := companions.source_of(name):
        return Advice(source)
    if "none" in values and canonical(distribution) != canonical(name):
        return Advice(f"The module {name} comes with the distribution {distribution}.", (*_INSTALL, distribution))
    if "+" in values["wanted"]:
        return Advice("PyPI has no version with a +. Add the index or the page of wheels that its makers name.")
    if "none" in values:
        return Advice(
            "See in its instructions where it is published, and for which systems and Pythons. Many extensions are "
            "installed from their repository. If it is a folder of the project, write ./ before its name."
        )
    otherwise = "or use a Python and a system that this one has a wheel for."
    if "requirer" in values:
        return Advice(f"{values['requirer']} requires it. Ask for another release of {values['requirer']}, {otherwise}")
    nearest = _nearest_offered(Requirement.parse(values["wanted"]), values.get("offered", ""))
    if nearest is None:
        return Advice(f"Ask for another release, {otherwise}")
    # The release of a companion follows from the installed torch, which the text does not show.
    is_safe = companions.is_known_distribution(name) and not companions.goes_with_one_torch(name)
    text = f"Ask for another release, {otherwise} The nearest that pip lists is {nearest}."
    return Advice(text, (*_INSTALL, str(nearest)) if is_safe else ())


def _nearest_offered(wanted: Requirement, offered: str) -> Requirement | None:
    """Return the first final release in pip's list that is later than the wanted one, or else the last."""
    versions = sorted(filter(releases.is_final, map(str.strip, offered.split(","))), key=numbers)
    if not versions or not wanted.specifier:
        return None
    asked_for = numbers(wanted.specifier.lstrip("=<>~!"))
    nearest = next((version for version in versions if numbers(version) > asked_for), versions[-1])
    return replace(wanted, specifier=f"=={nearest}")


INDEX_UNREACHABLE = "installer.index-unreachable"


@NOT_INSTALLED.rule
def index_does_not_answer(snapshot: Snapshot) -> Iterator[Diagnosis]:
    if failures := reported(snapshot, INDEX_UNREACHABLE):
        advice = Advice("Check the network, the proxy and its certificate, and the index that `pip config list` shows.")
        yield Diagnosis(
            "pip cannot reach an index, and so finds no release",
            explains=[*failures, *reported(snapshot, NO_TORCH_ON_INDEX, NO_WHEEL_FOR_SYSTEM)],
            culprits=[blame.system("network")],
            evidence=[quote(*failures)],
            fixes=[[advice]],
            confidence="likely",
            alternative_codes=["python-mismatch", "platform-mismatch"],
        )
