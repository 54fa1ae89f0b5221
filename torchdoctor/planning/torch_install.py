"""Upgrade, downgrade or replace torch: decide whether to, choose the wheel, and find the extensions that it breaks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from torchdoctor.knowledge import companions, constraints, devices, releases
from torchdoctor.knowledge.companions import Companion
from torchdoctor.knowledge.releases import TorchWheel
from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model.changes import Change, ChooseTorch, MatchTorch, Reinstall, Satisfy, Upgrade
from torchdoctor.model.grouping import distinct
from torchdoctor.model.machine import Driver
from torchdoctor.model.names import numbers, public
from torchdoctor.model.packages import Package, Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning import questions, variants
from torchdoctor.planning.context import Context, knows_host, knows_packages, platform_of
from torchdoctor.planning.operations import CondaRemove, Install, Operation, Recipe, Uninstall
from torchdoctor.planning.requirements import pins_of, requirements_of, without_contradictions
from torchdoctor.planning.torch_choice import choose, natural_backend

REFIT_TORCH = Reinstall("torch", refit=True)
CONDA_BACKENDS = ("", "cpu", "cuda")
COMPANIONS_MUST_MOVE = "torchvision and torchaudio must move with it."
_ON_COMPANIONS = "Leave out torchvision or torchaudio if you do not have it. Install any other torch extension again."
_PIPS_THAT_MISREAD_NAMES = ">=22.3,<23.2"  # in metadata beside a wheel, they take typing_extensions for another name


def new_torch(context: Context, changes: list[Change]) -> TorchWheel | None:
    """Return the wheel to install. None if the installed torch can stay, or no wheel suits."""
    snapshot = context.snapshot
    wishes = [change for change in changes if isinstance(change, ChooseTorch)]
    if REFIT_TORCH in changes:
        wishes.append(ChooseTorch())
    wanted_backend = next((wish.backend for wish in wishes if wish.backend), "")
    if context.torch_is_from_conda and wanted_backend in CONDA_BACKENDS:
        return None
    to_match = [change.package for change in changes if isinstance(change, MatchTorch)]
    matched = list(filter(None, map(companions.companion, to_match)))
    ended = [known for known in matched if known.ended_before(context.torch_version)]
    bounds = without_contradictions([bound for change in changes for bound in _bounds_of(context, change)])
    unmet = [bound for bound in bounds if not goes_with(bound, context.torch_version)]
    discontinued = [known for bound in unmet if (known := companions.companion(bound.name)) and known.ended]
    is_upgrade = Upgrade("torch") in changes
    # The installer could upgrade torch by itself, but it knows nothing of the extensions or of the GPU.
    has_more_to_fit = bool(snapshot.extensions) or context.torch_may_lose_gpu or not context.knows_packages
    upgrade_affects_others = is_upgrade and has_more_to_fit
    if not (wishes or ended or unmet or upgrade_affects_others or _needs_pypis_torch(context, matched)):
        return None

    def suits_wishes(version: str) -> bool:
        if is_upgrade and numbers(version)[:2] <= numbers(context.torch_version)[:2]:
            return False
        is_new_enough = all(numbers(version) >= numbers(wish.at_least) for wish in wishes)
        return is_new_enough and all(known.specifier_for(version) for known in ended)

    def suits_all(version: str) -> bool:
        has_releases = all(known.specifier_for(version) for known in discontinued)
        return suits_wishes(version) and has_releases and all(goes_with(bound, version) for bound in bounds)

    backend, pypi_only = wanted_backend or natural_backend(snapshot), not context.extra_index

    def best(pins: list[str]) -> TorchWheel | None:
        def accept(version: str) -> bool:
            return suits_all(version) and all(satisfies(version, pin) for pin in pins)

        cautious = choose(_with_least_driver(snapshot), backend, pypi_only=pypi_only, accept=accept)
        return cautious or choose(snapshot, backend, pypi_only=pypi_only, accept=accept)

    wheel = _keeping_pins(best, [] if is_upgrade else _pins_that_hold(context))
    if wheel is None and wishes:
        return choose(snapshot, backend, pypi_only=pypi_only, accept=suits_wishes)
    return wheel


def _keeping_pins(best: Callable[[list[str]], TorchWheel | None], pins: list[str]) -> TorchWheel | None:
    """Return the best wheel that meets the pins. A pin is dropped only if no wheel meets it and the earlier ones."""
    wheel = best([])
    kept: list[str] = []
    for pin in pins:
        meeting = wheel if wheel is None or satisfies(wheel.version, pin) else best([*kept, pin])
        if meeting:
            wheel = meeting
            kept.append(pin)
    return wheel


def _pins_that_hold(context: Context) -> list[str]:
    """Return the project's specifiers for torch, and then those of the packages that stay."""
    snapshot = context.snapshot
    pins = [pin.specifier for pin in pins_of(snapshot) if pin.name == "torch"]
    pins += [pin.specifier for _, pin in _pins_of_packages(snapshot)]
    return distinct(pin for pin in pins if satisfies(context.package("torch").version, pin))


def _pins_of_packages(snapshot: Snapshot) -> list[tuple[Package, Requirement]]:
    """Return the installed packages' requirements on torch, apart from extensions', which follow torch."""
    staying = [package for package in snapshot.packages if package.role == "other" and not package.hidden]
    return [(package, pin) for package in staying for pin in requirements_of(package) if pin.key == "torch"]


def _with_least_driver(snapshot: Snapshot) -> Snapshot:
    """Where the driver is unknown, assume that it runs no newer CUDA than that of the installed torch."""
    build, hardware = snapshot.torch_build, snapshot.hardware
    if knows_host(snapshot) or build.backend != "cuda" or devices.newest_cuda(hardware.driver):
        return snapshot
    return replace(snapshot, hardware=replace(hardware, driver=Driver(cuda=build.runtime)))


def _bounds_of(context: Context, change: Change) -> list[Requirement]:
    if isinstance(change, Satisfy):
        return [change.requirement]
    if isinstance(change, MatchTorch):
        return unmet_pins(context, context.package(change.package))
    return []


def unmet_pins(context: Context, package: Package) -> list[Requirement]:
    """Return the requirements on torch that are unmet, for a package such as vllm that torch must follow."""
    if package.origin or not constraints.pins_its_torch(package.name):
        return []
    installed = context.package("torch").version
    return [pin for pin in package.requires if pin.key == "torch" and not satisfies(installed, pin.specifier)]


def goes_with(requirement: Requirement, torch_version: str) -> bool:
    """Return whether a requirement on torch or on a companion can hold beside this torch, as far as the tables tell."""
    if requirement.key == "torch":
        return satisfies(torch_version, requirement.specifier)
    known = companions.companion(requirement.name)
    tabled = known.specifier_for(torch_version) if known else ""
    return not tabled.startswith("==") or satisfies(tabled.strip("=.*"), requirement.specifier)


def _needs_pypis_torch(context: Context, matched: list[Companion]) -> bool:
    """Return whether torch must be replaced by PyPI's for its companions to fit.

    With one index, the only builds of torchvision and its like are those for PyPI's own torch.
    """
    if context.extra_index or context.torch_is_from_pypi or not context.torch_index:
        return False
    for known in matched:
        if context.package(known.name).origin:  # it is compiled from there
            continue
        specifier = known.specifier_for(context.torch_version)
        if known.on_torch_index and not (specifier and variants.offer_for(context, known, specifier)):
            return True
    return False


def is_backend_unknown(context: Context, changes: list[Change]) -> bool:
    """Return whether the backend of the new torch would be a guess, which could cost the user their GPU."""
    host = context.snapshot.host
    if context.knows_packages:
        return False
    if host.jetson or not (context.extra_index or host.system):
        return True
    is_asked_for = any(isinstance(change, ChooseTorch) and change.backend for change in changes)
    return not (is_asked_for or natural_backend(context.snapshot) or host.system == "macos")


def ask_for_backend(context: Context, changes: list[Change], later: list[Requirement]) -> Recipe:
    """Describe the new torch without a command. `later` has what must be installed after it."""
    has_run = any("torch" in (failure.package, *failure.stack) for failure in context.snapshot.failures)
    if ChooseTorch() in changes and not has_run:  # there is no torch to ask about
        return questions.ask(context, "install the torch for your GPU", "which GPU the machine has")
    release = context.torch_version
    fitting = " ".join(map(str, possible_companions(context, release)))
    title, aim = f"install torch {release}", f"It goes with {fitting}." if fitting else ""
    newest = next(wheel for wheel in releases.published(*platform_of(context.snapshot)) if wheel.on_index)
    if numbers(release) >= numbers(newest.version):
        # The user's index may end at an earlier release, which does as well.
        title, aim = "install the newest torch of its kind", COMPANIONS_MUST_MOVE
    if later:
        aim += f" After that comes {' '.join(map(str, later))}."
    return questions.torch_build(context, title, aim)


def possible_companions(context: Context, version: str) -> list[Requirement]:
    """Return the companions to install with a torch release, where it is unknown which are installed.

    They are those that most people have, and those that the text shows.
    """
    if context.knows_packages:
        return []
    shown = [package.key for package in context.snapshot.packages if companions.moves_with_torch(package.name)]
    tabled = filter(None, map(companions.companion, distinct([*companions.USUAL, *shown])))
    fitting = [Requirement(known.name, known.specifier_for(version)) for known in tabled]
    return [requirement for requirement in fitting if requirement.specifier]


def install_wheel(context: Context, wheel: TorchWheel, *, refit: bool) -> Recipe:
    snapshot, installed = context.snapshot, context.snapshot.torch
    if _will_any_release_do(snapshot, wheel):
        return Recipe("install torch", [Install((Requirement("torch", f"<={wheel.version}"),))])
    index = context.explicit_index("torch") if wheel.on_pypi else wheel.index
    requirements = _requirements_for(context, wheel, index)
    operations: list[Operation] = []
    if installed and installed.conda_name:
        operations.append(CondaRemove(installed.conda_name))
    elif installed and _would_stay(installed, wheel, requirements[0], refit=refit):
        operations.append(Uninstall("torch"))
    operations.append(Install(tuple(requirements), index=index, location=installed.location if installed else ""))
    for constraint in constraints.of_torch(wheel.version, snapshot.host.system):
        if not context.knows_packages or not satisfies(context.package(constraint.name).version, constraint.specifier):
            operations.append(Install((constraint,)))
    notes = _notes_on_new_torch(snapshot, wheel) + ([] if context.knows_packages else [_ON_COMPANIONS])
    return Recipe(f"install torch {wheel.version} for {wheel.build.label}", operations, notes)


def _notes_on_new_torch(snapshot: Snapshot, wheel: TorchWheel) -> list[str]:
    """Return notes on what the new torch replaces or breaks, and on why its install may fail."""
    notes = []
    installed = snapshot.torch.full_version if snapshot.torch else ""
    release, _, tag = installed.partition("+")
    if tag and not (releases.is_final(release) and tag == releases.variant_of(snapshot.torch_build)):
        notes.append(
            f"That replaces torch {installed}, which is no release of PyTorch's. "
            f"To keep to such builds, get one for {wheel.build.label} from the same place."
        )
    for package, pin in _pins_of_packages(snapshot):
        if not satisfies(wheel.version, pin.specifier):
            notes.append(f"{package} requires {pin}, so it needs another release too.")
    if wheel.on_pypi:
        return notes
    return [*notes, *_on_old_pip(snapshot)]


def _will_any_release_do(snapshot: Snapshot, wheel: TorchWheel) -> bool:
    """Return whether torch can be installed without an exact version.

    With nothing to fit, an exact version would only fail under a constraints file or on a mirror that lags.
    """
    has_nothing_to_fit = not snapshot.torch and not snapshot.extensions and not snapshot.hardware.gpus
    return has_nothing_to_fit and knows_packages(snapshot) and wheel.on_pypi


def _on_old_pip(snapshot: Snapshot) -> list[str]:
    pip = snapshot.package("pip")
    if pip is None or not pip.version or not satisfies(pip.version, _PIPS_THAT_MISREAD_NAMES):
        return []
    return [f'{pip} can refuse what torch needs from this index, with "inconsistent Name". If so, upgrade pip first.']


def _requirements_for(context: Context, wheel: TorchWheel, index: str) -> list[Requirement]:
    """Return the requirement for the new torch, and then those for its possible companions."""
    exact = [Requirement("torch", f"=={wheel.version}"), *possible_companions(context, wheel.version)]
    if index:  # without the local tag, the installer would leave another variant of the same release in place
        return [releases.with_local_tag(wanted, wheel.variant, platform_of(context.snapshot)[1]) for wanted in exact]
    installed = context.package("torch").version
    if "+" in installed and public(installed) == wheel.version:
        exact[0] = Requirement("torch", f"==={wheel.version}")  # `==2.4.0` also admits 2.4.0+cpu
    return exact


def _would_stay(installed: Package, wheel: TorchWheel, requirement: Requirement, *, refit: bool) -> bool:
    """Return whether the installer could take the installed torch for the one that is wanted."""
    may_be_same_release = public(installed.version) in ("", wheel.version)
    return may_be_same_release and (refit or requirement.specifier == f"=={wheel.version}")


def broken_extensions(context: Context) -> list[Package]:
    """Return the extensions that the new torch would break."""
    snapshot, new = context.snapshot, context.new_torch
    if not snapshot.torch or not new:
        return []
    if public(snapshot.torch.version) != new.version or snapshot.torch.conda_name:
        return snapshot.extensions
    old = snapshot.torch_build
    if releases.variant_of(old) == new.variant:
        return []
    if old.backend == new.build.backend:
        return snapshot.extensions
    # An extension that was built for the new backend is the reason for changing torch.
    return [package for package in snapshot.extensions if package.build and package.build.backend != new.build.backend]
