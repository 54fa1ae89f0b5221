"""Packages whose versions do not go together."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.knowledge import companions, libraries, releases
from torchdoctor.model import failure as kinds
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, MatchTorch, Satisfy, Upgrade
from torchdoctor.model.failure import Failure
from torchdoctor.model.names import canonical, numbers, series
from torchdoctor.model.packages import Need, Package
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.native import symbols
from torchdoctor.rules import diagnosis as say
from torchdoctor.rules.diagnosis import Diagnosis, Fix
from torchdoctor.rules.queries import Unmet, is_vague, satisfies, suggesting, unmet


def numpy_abi_mismatch(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """A package that was compiled for NumPy 1 has met NumPy 2, or the other way round.

    torch before 2.3 (2.4.1 on Windows) still imports under NumPy 2, with a warning, and then fails with "Numpy is not
    available".
    """
    torch, numpy = snapshot.torch, snapshot.package("numpy")
    failures = suggesting(snapshot, "numpy-abi-mismatch")
    if not numpy or numbers(numpy.version) < (2,):
        return
    is_old_torch = bool(torch and torch.version and not torch.conda_name) and not releases.supports_numpy2(
        torch.version if torch else "", snapshot.host.system
    )
    if failures or (is_old_torch and snapshot.quick):
        victim = (
            torch if is_old_torch else next(filter(None, (snapshot.package(each.package) for each in failures)), None)
        )
        yield Diagnosis(
            f"{victim or 'a package'} was built for NumPy 1, and numpy {numpy.version} is installed",
            explains=failures,
            about=victim.name if victim else "",
            culprits=[say.package("numpy"), *([say.package(victim.name)] if victim else [])],
            evidence=[say.quoted(failures) or "its wheels were compiled before NumPy 2 was released"],
            fixes=[
                [Satisfy(Need("numpy", "<2"))],
                *([[Upgrade(victim.name)]] if victim and victim.key != "torch" else []),
            ],
        )


def version_conflict(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """A package needs a name, symbol or library that the installed version of another does not have.

    Sometimes a declared requirement is unmet, because a later install changed a shared dependency. Sometimes every
    requirement is met, and the provider has dropped the name. An unmet requirement that breaks nothing is a note.
    """
    conflicts = [each for each in unmet(snapshot) if each.installed]
    by_provider = say.grouped(snapshot.failures, lambda failure: _provider(snapshot, failure, conflicts))
    for provider, failures in by_provider.items():
        if provider:
            yield _conflict(snapshot, provider, failures, [each for each in conflicts if each.installed is provider])
    harmless = [each for each in conflicts if each.installed not in by_provider and each.requirer.build]
    if harmless and not snapshot.failures:
        yield Diagnosis(
            f"{harmless[0]}" + f" (and {len(harmless) - 1} more)" * (len(harmless) > 1),
            culprits=[say.package(each.need.name) for each in harmless],
            details=list(map(str, harmless)),
            severity="note",
        )


def _provider(snapshot: Snapshot, failure: Failure, conflicts: list[Unmet]) -> Package | None:
    """The other package whose version is at fault, if one is."""
    wrong = [each.installed for each in conflicts if each.installed]
    provider = None
    if failure.kind in (kinds.NAME_MISSING, kinds.MODULE_MISSING):
        module = failure.details.get("from", failure.subject).partition(".")[0]
        name = Need.parse(companions.last_with(failure.subject)).name or failure.provider_package or module
        provider = snapshot.package(name)
        if not provider and not snapshot.examined and not paths.looks_standard(failure.provider):
            provider = Package(companions.distribution_for(name))
    elif failure.kind in (kinds.SYMBOL_MISSING, kinds.VERSION_MISSING) and not failure.spare:
        provider = snapshot.package(failure.provider_package)
        if not provider and (name := Need.parse(libraries.requirement_for_symbol(failure.subject)).name):
            provider = snapshot.package(name) or Package(name)
        elif not provider and not snapshot.examined and libraries.library_of_symbol(failure.subject) == "libnccl":
            provider = Package(
                libraries.wheel_for("libnccl", series(snapshot.torch_build.runtime).partition(".")[0] or "12")
            )
    elif failure.kind == kinds.LIBRARY_MISSING:
        provider = next((each for each in wrong if libraries.is_wheel_of(each.key, failure.subject)), None)
    if provider and provider.key != canonical(failure.package):
        return provider
    if is_vague(failure) or failure.kind in kinds.PYTHON_KINDS:
        on_stack = {canonical(name) for name in (failure.package, *failure.stack)}
        related = (
            each.installed
            for each in conflicts
            if each.installed and {each.requirer.key, each.installed.key} <= on_stack
        )
        return next(related, None)
    return None


def _conflict(snapshot: Snapshot, provider: Package, failures: list[Failure], conflicts: list[Unmet]) -> Diagnosis:
    failure = min(failures, key=lambda each: (is_vague(each), not each.observed))
    involved = {canonical(name) for each in failures for name in (each.package, *each.stack)}
    declared = [each for each in conflicts if each.requirer.key in involved] or conflicts
    user = snapshot.package(failure.package) or (
        declared[0].requirer if declared else Package(failure.package or "the program")
    )
    if declared and user.key.startswith("nvidia-"):
        user = declared[0].requirer
    fixes, is_sure = _fixes(snapshot, user, provider, failure, declared)
    wanted = symbols.demangle(failure.subject)
    lack = f"needs {wanted}, which {provider} does not have" if wanted else f"does not work with {provider}"
    return Diagnosis(
        f"{user} {lack}",
        explains=failures,
        about=user.name,
        culprits=[say.package(provider.name), *[say.package(user.name)] * bool(failure.package)],
        evidence=[*map(str, declared[:2]), say.quoted([failure])],
        fixes=fixes,
        notes=["Editing the import inside site-packages only hides this until the next missing name."]
        * (not declared and failure.kind in kinds.PYTHON_KINDS),
        confidence="confirmed" if is_sure else "likely",
        others=["library-shadowed", "install-corrupt"] * (failure.kind in kinds.LOADER_KINDS),
    )


def _fixes(
    snapshot: Snapshot, user: Package, provider: Package, failure: Failure, declared: list[Unmet]
) -> tuple[list[Fix], bool]:
    """The alternatives, and whether a table or a requirement backs the first."""
    known = companions.companion(user.name)
    tabled = Need.parse(companions.last_with(failure.subject) or libraries.requirement_for_symbol(failure.subject))
    upgrade: list[Fix] = [[Upgrade(user.name)]] if failure.package and user.key != "torch" else []
    if (
        known
        and known.same_series_as == provider.key
        and user.version
        and series(user.version) != series(provider.version)
    ):
        return [[Satisfy(Need(provider.name, f"=={series(user.version)}.*"))]], True
    if provider.key == "torch" and (declared or (known and known.for_torch)):
        return [[MatchTorch(user.name)]], True
    if declared:
        specifier = ",".join(dict.fromkeys(part for each in declared for part in each.need.specifier.split(",")))
        return [[Satisfy(Need(declared[0].need.name, specifier, declared[0].need.conda))]], True
    if tabled.name and not (provider.version and satisfies(provider.version, tabled.specifier)):
        hold_back: list[Fix] = [
            [Satisfy(replace(tabled, conda=snapshot.interpreter.conda and failure.kind in kinds.LOADER_KINDS))]
        ]
        return upgrade + hold_back if provider.key in ("torch", "torchvision") else hold_back + upgrade, True
    if provider.key.startswith("nvidia-") and not snapshot.examined:
        text = (
            "Remove any NCCL wheel for another CUDA, which shares its "
            f"files, then install the {provider.name} that torch requires:"
        )
        return [[Advice(text, ("python", "-m", "pip", "install", "--force-reinstall", "torch"))]], False
    # With every requirement met, the provider has most likely moved on. torch's own needs are the other way round.
    if not upgrade or failure.kind in kinds.LOADER_KINDS or provider.key == "typing-extensions":
        return [[Upgrade(provider.name)]], False
    older = Advice(f"If {user.name} has no newer release, install the {provider.name} that was current with it.")
    return [*upgrade, [older]], False
