"""Choose between an upgrade and a downgrade when one package lacks what another needs."""

from __future__ import annotations

from dataclasses import replace

from torchdoctor.knowledge import companions, name_history
from torchdoctor.knowledge.name_history import Bound
from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, Fix, MatchTorch, Satisfy, Upgrade
from torchdoctor.model.names import numbers, public, series
from torchdoctor.model.packages import Package
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules.missing_names import RequiredName
from torchdoctor.rules.queries import found_on_disk, is_distribution_name


def toward(snapshot: Snapshot, need: RequiredName, bound: Bound) -> list[Fix]:
    """Return the fixes, best first: move the provider if that disturbs nothing else, or else the code that uses it."""
    of_user = _move_user(snapshot, need, bound)
    if obstacle := _obstacle(snapshot, bound):
        return [*of_user, [Advice(f"{bound.requirement} has it, but {obstacle}.")]]
    if bound.requirement.name == "triton" and snapshot.host.system == "windows":  # there torch does not require it
        return [[Satisfy(replace(bound.requirement, name="triton-windows"))], *of_user]
    provider = snapshot.package(bound.requirement.name)
    if need.user and provider and ".dev" in provider.version:  # it was installed on purpose, from a repository
        return [*of_user, [Satisfy(bound.requirement)]]
    if _is_tied_to_torch(bound.requirement.name):
        is_user_known = bool(need.user or need.file)  # with no stack, it may be a library that the user cannot edit
        return (
            [*of_user, _move_with_torch(snapshot, bound)]
            if is_user_known
            else [_move_with_torch(snapshot, bound), *of_user]
        )
    if not snapshot.collected.files:  # packages that the text does not show may refuse the next major version
        return [[Satisfy(name_history.in_same_major(bound))], *of_user]
    return [[Satisfy(bound.requirement)], *of_user]


def either_way(user: str, provider: str) -> Fix:
    """Advise both an upgrade and a downgrade. `user` is empty for the program's own code."""
    if not user:
        install = f"Install the {provider} that your code was written for. It may be newer or older than yours."
        return [Advice(f"Check the spelling of the name. {install}")]
    return [
        Advice(
            f"If {user} is the more recent of the two, install a newer {provider} or an older {user}. "
            f"If {provider} is, install an older {provider} or a newer {user}."
        )
    ]


def outside_releases(provider: str) -> Fix:
    """Advise on a name that the table of names does not list, although it covers the provider."""
    first, last = name_history.covered_releases(provider)
    return [
        Advice(
            f"torchdoctor knows no release of {provider} from {first} to {last} that adds or drops it. Check its "
            f"spelling. Then install the {provider} that your project names: that may be the project's own modified "
            "copy, one from a git commit, or a release outside that range."
        )
    ]


def evidence(need: RequiredName, bound: Bound) -> list[str]:
    provider = need.history.provider
    change = f"dropped it in {bound.span.dropped_in}" if bound.is_older else f"added it in {bound.span.first}"
    lines = [f"{provider} {change}"]
    if bound.is_older and need.history.moved_to:
        lines[0] += f", and has {need.history.moved_to} in its place"
    if provider != "torch" and _is_tied_to_torch(provider):
        lines.append(f"{bound.requirement} goes with {_torch_for(bound)}")
    return lines


def _move_user(snapshot: Snapshot, need: RequiredName, bound: Bound) -> list[Fix]:
    provider, moved_to = need.history.provider, need.history.moved_to
    is_from_checkpoint = not need.user and bool(paths.split_site(need.file)[0])
    if need.user == "torch" or is_from_checkpoint:  # neither is changed to suit a provider
        return []
    if not bound.is_older:
        if not need.user:
            return []
        older = f"a release of {need.user} that is older than {provider} {bound.span.first}"
        return [[Advice(f"To keep your {provider}, install {older}.")]]
    place = paths.short(need.file) or "the code that needs it"
    edit = f"import from {moved_to} in {place}" if moved_to else f"change {place} to do without {need.what}"
    user = snapshot.package(need.user)
    if not need.user or _is_checkout(user, need.file):
        return [[Advice(f"To keep your {provider}, {edit}.")]]
    if is_distribution_name(snapshot, need.user):
        fixes: list[Fix] = [[Upgrade(need.user)]]
    else:
        fixes = [[Advice(f"Upgrade the distribution that provides {need.user}.")]]
    if moved_to and _is_tied_to_torch(provider):
        fixes.append([Advice(f"If {need.user} has no newer release, {edit}.")])
    return fixes


def _is_checkout(user: Package | None, file: str) -> bool:
    if user and user.editable:
        return True
    return bool(file) and not paths.split_site(file)[0]


def _obstacle(snapshot: Snapshot, bound: Bound) -> str:
    """Return why a command that installs the bound would fail, or break something else."""
    python = snapshot.interpreter.version
    if not name_history.has_wheel_for(bound, python):
        return f"has no wheel for Python {series(python)}"
    if _is_tied_to_torch(bound.requirement.name):  # what pins it moves together with it
        return ""
    releases = name_history.releases_within(bound)
    for package in snapshot.packages:
        for requirement in package.requires:
            is_on_provider = requirement.key == bound.requirement.key
            if is_on_provider and not any(satisfies(release, requirement.specifier) for release in releases):
                return f"{package} requires {requirement}"
    return ""


def _is_tied_to_torch(provider: str) -> bool:
    known = companions.companion(provider)
    return provider in ("torch", "triton") or (known is not None and bool(known.for_torch))


def _move_with_torch(snapshot: Snapshot, bound: Bound) -> Fix:
    """Return the fix for a package whose version is tied to torch's.

    A command is safe only where the plan can choose torch's build, and that of each companion.
    """
    provider = bound.requirement.name
    fitting = _fitting_torches(bound)
    if torch := found_on_disk(snapshot, "torch"):
        if public(torch.version) in fitting:
            return [MatchTorch(provider)]
        if provider == "torch" or fitting:
            return [Satisfy(bound.requirement)]
    companions_too = "torchvision and torchaudio to match" if provider == "torch" else _torch_for(bound)
    return [
        Advice(
            f"Install {bound.requirement}, with {companions_too}. "
            "Take them from the index that your torch came from, so that it keeps its GPU variant."
        )
    ]


def _fitting_torches(bound: Bound) -> list[str]:
    """Return the torch releases whose own release of a companion is within the bound."""
    known = companions.companion(bound.requirement.name)
    pins = known.for_torch if known else {}
    return [torch for torch, pin in pins.items() if bound.span.holds(pin)]


def _torch_for(bound: Bound) -> str:
    fitting = _fitting_torches(bound)
    if not fitting:
        return "the torch that it was released for"
    if bound.is_older:
        return f"torch {series(max(fitting, key=numbers))} or older"
    return f"torch {series(min(fitting, key=numbers))} or newer"
