"""The installed version of a package, a checkout or an application lacks what other code needs from it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from torchdoctor.knowledge import companions, constraints, libraries, name_history, standard_modules
from torchdoctor.knowledge.layouts import (
    inner_checkout,
    is_meant_for_own_folder,
    is_missed_in_checkout,
    is_of_application,
    is_usual_folder,
    plugin_of,
)
from torchdoctor.knowledge.name_history import Bound
from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, Fix, MatchTorch, Satisfy, Upgrade
from torchdoctor.model.failure import (
    Failure,
    LoadFailure,
    MissingLibrary,
    MissingModule,
    MissingName,
    MissingSymbol,
    MissingSymbolVersion,
    NotFound,
    PythonFailure,
    Reported,
    UnknownError,
)
from torchdoctor.model.grouping import distinct, grouped
from torchdoctor.model.names import canonical, series
from torchdoctor.model.packages import Package, Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.native import symbols
from torchdoctor.rules import blame, version_fixes
from torchdoctor.rules.causes.packages.module_shadowed import not_found_in_text
from torchdoctor.rules.causes.packages.version_conflict import VERSION_CONFLICT
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.missing_names import RequiredName, is_of_gpu_builds, need_of
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import (
    UnmetRequirement,
    found_on_disk,
    is_absent,
    is_built_on_first_use,
    is_vague,
    unmet_requirements,
)

_CUDA_MAJORS = ("11", "12", "13")  # those for which torch requires NVIDIA's wheels


@dataclass(frozen=True)
class _Conflict:
    user: Package | None  # None for the program's own code
    provider: Package
    failure: Failure  # the most telling one
    declared: list[UnmetRequirement]  # the requirements that the provider does not meet
    need: RequiredName | None  # what the table of names knows of it

    @property
    def bound(self) -> Bound | None:
        return self.need.history.bound(self.provider.version) if self.need else None


@VERSION_CONFLICT.rule
def provider_lacks_what_is_needed(snapshot: Snapshot) -> Iterator[Diagnosis]:
    suspects = list(snapshot.failures)
    if snapshot.unknown_error and need_of(snapshot, snapshot.unknown_error):
        suspects.append(snapshot.unknown_error)
    if not suspects:
        return
    wrong = _wrong_versions(snapshot)
    for provider, failures in grouped(suspects, lambda failure: _provider(snapshot, failure, wrong)).items():
        if provider:
            by_provider = [unmet for unmet in wrong if unmet.installed is provider]
            yield _diagnosis(snapshot, _conflict(snapshot, provider, failures, by_provider), failures)


@VERSION_CONFLICT.rule
def unmet_and_harmless(snapshot: Snapshot) -> Iterator[Diagnosis]:
    if snapshot.failures:
        return
    if wrong := [unmet for unmet in _wrong_versions(snapshot) if unmet.requirer.build]:
        summary = str(wrong[0])
        if len(wrong) > 1:
            summary += f" (and {len(wrong) - 1} more)"
        culprits = [blame.package(unmet.requirement.name) for unmet in wrong]
        yield Diagnosis(summary, culprits=culprits, details=list(map(str, wrong)), severity="note")


def _wrong_versions(snapshot: Snapshot) -> list[UnmetRequirement]:
    return [unmet for unmet in unmet_requirements(snapshot) if unmet.installed]


def _provider(snapshot: Snapshot, failure: Failure, wrong: list[UnmetRequirement]) -> Package | None:
    """Return the other package whose version is at fault, if one is."""
    if isinstance(failure, MissingName) and is_of_gpu_builds(failure):
        return None
    if isinstance(failure, MissingSymbolVersion) and failure.is_of_cxx_runtime:  # that has a cause of its own
        return None
    need = need_of(snapshot, failure)
    if need and canonical(need.user) != need.history.provider:
        return snapshot.package(need.history.provider) or Package(need.history.provider)
    provider = _named_provider(snapshot, failure, wrong)
    if provider and provider.key != canonical(failure.package):
        return provider
    if is_vague(failure) or isinstance(failure, PythonFailure):
        on_stack = {canonical(name) for name in (failure.package, *failure.stack)}
        for requirer, _, installed in wrong:
            if installed and requirer.key in on_stack and (installed.key in on_stack or _names(failure, installed)):
                return installed
    return None


def _names(failure: Failure, package: Package) -> bool:
    """Return whether an unknown error, or one that it was raised from, names the package."""
    errors = (failure.words, *failure.causes) if isinstance(failure, UnknownError) else ()
    return package.key in (canonical(word.strip(".,:;'\"`()")) for error in errors for word in error.split())


def _named_provider(snapshot: Snapshot, failure: Failure, wrong: list[UnmetRequirement]) -> Package | None:
    if isinstance(failure, NotFound) and _is_of_no_distribution(failure):
        return None
    if isinstance(failure, NotFound):
        name = failure.provider_package or failure.top_module
        is_standard = paths.looks_standard(failure.provider) or standard_modules.is_standard(name)
        is_unlisted = not is_absent(snapshot, name) and not is_standard
        return snapshot.package(name) or (Package(companions.distribution_for(name)) if is_unlisted else None)
    if isinstance(failure, (MissingSymbol, MissingSymbolVersion)) and not failure.working_copy:
        if provider := snapshot.package(failure.provider_package):
            return provider
        if tabled := constraints.last_with_symbol(failure.subject):
            return snapshot.package(tabled.name) or Package(tabled.name)
        library = libraries.library_of_symbol(failure.subject)
        if not snapshot.collected.files and libraries.is_often_too_old(library):
            wheel = libraries.nvidia_wheel(library, snapshot.torch_build.runtime)
            return Package(wheel or f"nvidia-{libraries.nvidia_component(library)}")
    if isinstance(failure, MissingLibrary):
        wheels = (unmet.installed for unmet in wrong if unmet.installed)
        return next((wheel for wheel in wheels if libraries.is_wheel_of(wheel.key, failure.library)), None)
    return None


def _is_of_no_distribution(failure: NotFound) -> bool:
    """Return whether the module is the project's own, a checkout, or compiled at first use, and so has no releases."""
    is_own_folder = is_usual_folder(failure.top_module) and not failure.provider_package
    is_built = isinstance(failure, MissingModule) and is_built_on_first_use(failure)
    is_checkout = isinstance(failure, MissingName) and is_missed_in_checkout(failure)
    return is_own_folder or is_built or is_checkout or is_meant_for_own_folder(failure)


def _conflict(
    snapshot: Snapshot, provider: Package, failures: list[Failure], wrong: list[UnmetRequirement]
) -> _Conflict:
    failure = min(failures, key=lambda failure: (is_vague(failure), not failure.observed))
    involved = {canonical(name) for other in failures for name in (other.package, *other.stack)}
    declared = [unmet for unmet in wrong if unmet.requirer.key in involved]
    if not declared and isinstance(failure, LoadFailure):  # no stack shows who asked for a library
        declared = wrong
    need = need_of(snapshot, failure)
    if need and need.history.provider != provider.key:
        need = None
    name = need.user if need else failure.package
    user = snapshot.package(name)
    if declared and (user is None or user.role == "runtime"):  # a runtime wheel is only there for torch
        user = declared[0].requirer
    if user is None and name:
        user = Package(name)
    return _Conflict(user, provider, failure, declared, need)


def _diagnosis(snapshot: Snapshot, conflict: _Conflict, failures: list[Failure]) -> Diagnosis:
    user, provider, failure = conflict.user, conflict.provider, conflict.failure
    culprits = [blame.package(provider.name)]
    if user:
        culprits.append(blame.package(user.name))
    known_fixes = _known_fixes(snapshot, conflict)
    is_told_by_name_alone = isinstance(failure, UnknownError) and not conflict.declared  # a function has no frame
    return Diagnosis(
        f"{user or 'the program'} {_lack(conflict)}",
        explains=failures,
        about=user.name if user else "",
        culprits=culprits,
        evidence=[*map(str, conflict.declared[:2]), *_history(conflict), quote(failure)],
        fixes=known_fixes or _fixes_without_a_bound(snapshot, conflict),
        notes=_traps(conflict),
        confidence="confirmed" if known_fixes and not is_told_by_name_alone else "likely",
        alternative_codes=["library-shadowed", "install-corrupt"] if isinstance(failure, LoadFailure) else [],
    )


def _lack(conflict: _Conflict) -> str:
    if conflict.need:
        wanted = conflict.need.what
    elif isinstance(conflict.failure, Reported):
        wanted = ""
    else:
        wanted = symbols.demangle(conflict.failure.subject)
    if not wanted:
        return f"does not work with {conflict.provider}"
    return f"needs {wanted}, which {conflict.provider} does not have"


def _history(conflict: _Conflict) -> list[str]:
    if conflict.need and conflict.bound:
        return version_fixes.evidence(conflict.need, conflict.bound)
    return []


def _traps(conflict: _Conflict) -> list[str]:
    has_new_place = conflict.need is not None and bool(conflict.need.history.moved_to)
    if isinstance(conflict.failure, NotFound) and conflict.user and not (conflict.declared or has_new_place):
        return ["Editing the import inside site-packages only hides this until the next missing name."]
    return []


def _known_fixes(snapshot: Snapshot, conflict: _Conflict) -> list[Fix]:
    """Return the fixes that a table or a declared requirement backs."""
    user, provider, declared = conflict.user, conflict.provider, conflict.declared
    if user:
        is_other_series = bool(user.version) and series(user.version) != series(provider.version)
        if is_other_series and constraints.are_released_together(user.name, provider.name):
            return [[Satisfy(Requirement(provider.name, f"=={series(user.version)}.*"))]]
        known = companions.companion(user.name)
        if provider.role == "torch" and (declared or (known and known.for_torch)):
            return [[MatchTorch(user.name)]]
    if declared:
        clauses = distinct(clause for unmet in declared for clause in unmet.requirement.specifier.split(","))
        return [[Satisfy(replace(declared[0].requirement, specifier=",".join(clauses)))]]
    if conflict.need and conflict.bound:
        return version_fixes.toward(snapshot, conflict.need, conflict.bound)
    return _hold_back_library(snapshot, conflict) if isinstance(conflict.failure, LoadFailure) else []


def _hold_back_library(snapshot: Snapshot, conflict: _Conflict) -> list[Fix]:
    user, version = conflict.user, conflict.provider.version
    tabled = constraints.last_with_symbol(conflict.failure.subject)
    if not tabled or (version and satisfies(version, tabled.specifier)):
        return []
    fixes: list[Fix] = [[Satisfy(replace(tabled, conda=snapshot.interpreter.conda))]]
    if user and user.role != "torch":
        fixes.append([Upgrade(user.name)])
    return fixes


def _fixes_without_a_bound(snapshot: Snapshot, conflict: _Conflict) -> list[Fix]:
    user, provider = conflict.user, conflict.provider
    if provider.role == "runtime" and not found_on_disk(snapshot, provider.name):
        return [_restore_runtime_wheel(conflict)]
    # A library keeps its symbols for as long as it keeps its file name.
    if isinstance(conflict.failure, LoadFailure) or constraints.only_adds_names(provider.name):
        return [[Upgrade(provider.name)]]
    failure = conflict.failure
    if not user and not conflict.need and isinstance(failure, NotFound) and name_history.covers(failure.module):
        return [version_fixes.outside_releases(provider.name)]
    return [version_fixes.either_way(user.name if user else "", provider.name)]


def _restore_runtime_wheel(conflict: _Conflict) -> Fix:
    """Return the steps that reinstall the NVIDIA wheel which torch requires.

    A text does not say which version torch requires, but pip knows.
    """
    library = paths.basename(conflict.failure.provider) or libraries.library_of_symbol(conflict.failure.subject)
    wheels = distinct(filter(None, (libraries.nvidia_wheel(library, major) for major in _CUDA_MAJORS)))
    return [
        Advice(
            "Remove every wheel of that library, since one for another CUDA may have overwritten torch's.",
            ("python", "-m", "pip", "uninstall", *(wheels or [conflict.provider.name])),
        ),
        Advice(
            "Install the one that torch requires. torch itself stays as it is.",
            ("python", "-m", "pip", "install", "torch"),
        ),
    ]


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


@VERSION_CONFLICT.rule
def application_lacks_what_plugin_needs(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in filter(is_of_application, not_found_in_text(snapshot)):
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
