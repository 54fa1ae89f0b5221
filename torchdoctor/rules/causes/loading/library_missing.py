"""A shared library is missing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from torchdoctor.knowledge import libraries, releases
from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model import paths, variables
from torchdoctor.model.changes import (
    AddEntry,
    Advice,
    Change,
    ChooseTorch,
    Fix,
    ProvideLibrary,
    ProvideLibraryByConda,
    Reinstall,
    Satisfy,
    UseHeadless,
)
from torchdoctor.model.failure import InitFailed, LoadFailure, MissingLibrary
from torchdoctor.model.grouping import grouped
from torchdoctor.model.names import canonical, public
from torchdoctor.model.packages import Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import failed_file, failed_package, listed, quote
from torchdoctor.rules.queries import UnmetRequirement, found_on_disk, is_absent, unmet_requirements

LIBRARY_MISSING = Cause(
    "library-missing",
    Tier.ABSENT,
    """A shared library that a binary needs is nowhere on the loader's search path.

    It may belong to one of NVIDIA's wheels, to a conda package, to the system, or on Windows to the Visual C++ runtime.
    """,
)

_NO_LOOSE_DLLS = "Do not copy single DLLs from download sites."


class _LibrarySource(NamedTuple):
    """Where a library comes from, in words, and how to get it."""

    source: str
    fix: tuple[Change, ...]


@LIBRARY_MISSING.rule
def not_on_search_path(snapshot: Snapshot) -> Iterator[Diagnosis]:
    failures = [failure for failure in snapshot.failures_of(MissingLibrary) if not libraries.is_driver(failure.library)]
    failures = [failure for failure in failures if not is_built_at_run_time(snapshot, failure)]
    failures = [failure for failure in failures if not _is_part_of_torch(failure)]
    if not failures:
        return
    absent = [unmet for unmet in unmet_requirements(snapshot) if not unmet.installed]
    for supply, group in grouped(failures, lambda failure: _supply(snapshot, failure, absent)).items():
        yield _missing(snapshot, group, supply)


def is_built_at_run_time(snapshot: Snapshot, failure: MissingLibrary) -> bool:
    """Return whether a text shows that torch was to compile the library, so that no package supplies it."""
    return not snapshot.collected.files and "torch_extensions" in paths.parts(failure.library)


def _is_part_of_torch(failure: MissingLibrary) -> bool:
    """Return whether a text shows torch missing a library of its own, which is damage."""
    return failure.source == "text" and failure.package == "torch" and libraries.is_torch(failure.library)


def _missing(snapshot: Snapshot, failures: list[MissingLibrary], supply: _LibrarySource) -> Diagnosis:
    first, is_windows = failures[0], snapshot.host.system == "windows"
    names = listed(paths.basename(failure.library) for failure in failures)
    if is_windows:  # import tables spell a DLL in any case; on disk and in search results it is lower case
        names = names.lower()
    evidence = [supply.source, quote(*failures)]
    if names and first.needed_by:
        evidence.insert(0, f"{failed_file(first)} links it")
    suppliers = [blame.package(change.requirement.name) for change in supply.fix if isinstance(change, Satisfy)]
    files = [blame.file(failure.library or failure.provider or failure.needed_by) for failure in failures]
    lack = f"{names}, which cannot be found" if names else "a DLL that cannot be found"
    return Diagnosis(
        f"{failed_package(first)} needs {lack}",
        explains=failures,
        about=first.package,
        culprits=[*suppliers, *files],
        evidence=evidence,
        fixes=_with_ways_around(snapshot, first, supply.fix),
        notes=[_NO_LOOSE_DLLS] if is_windows else [],
        details=[f"looked in {place}" for place in _places_searched(snapshot, first)],
        confidence="confirmed" if names else "likely",
        alternative_codes=[] if names else ["install-corrupt"],
    )


def _with_ways_around(snapshot: Snapshot, failure: MissingLibrary, fix: Fix) -> list[Fix]:
    """Add the fixes that need no root. They come first for a user who has none."""
    known = libraries.system_library(failure.library)
    if known is None or not isinstance(fix[0], ProvideLibrary):
        return [fix]
    ways: list[Fix] = []
    if known.desktop and _is_from_opencv_wheel(snapshot, failure):
        ways.append([UseHeadless()])
    if "conda" in known.packages:
        if snapshot.interpreter.conda:
            return [fix, *ways]  # it is conda's own package, which needs no root either
        if not ways and _can_borrow_from_conda(snapshot):
            ways.append(_from_conda_forge(snapshot, fix[0].name, known.packages["conda"]))
    return [*ways, fix] if snapshot.host.lacks_root else [fix, *ways]


def _is_from_opencv_wheel(snapshot: Snapshot, failure: MissingLibrary) -> bool:
    package = snapshot.package(failure.package)
    if package and (package.conda_name or package.origin):
        return False
    return canonical(failure.package) in libraries.headless_twins()


def _can_borrow_from_conda(snapshot: Snapshot) -> bool:
    """Return whether to take the library from conda-forge.

    conda-forge builds for glibc. One who has root and no conda is better served by the system's package.
    """
    has_conda = any(name in snapshot.tools.programs for name in ("conda", "mamba", "micromamba"))
    return snapshot.host.libc == "glibc" and (has_conda or snapshot.host.lacks_root)


def _from_conda_forge(snapshot: Snapshot, name: str, package: str) -> Fix:
    interpreter = snapshot.interpreter
    is_own_venv = interpreter.writable and interpreter.prefix != interpreter.base_prefix
    folder = f"{interpreter.prefix if is_own_venv else snapshot.cwd}/.{package}"
    path = ":".join(filter(None, [f"{folder}/lib", snapshot.variables.get("LD_LIBRARY_PATH")]))
    start = Advice(
        "Start Python like this, with your program after it. Do not export the variable: that folder's OpenSSL "
        "would break ssh and git.",
        ("env", f"LD_LIBRARY_PATH={path}", interpreter.executable),
    )
    return [ProvideLibraryByConda(name, folder), start]


def _places_searched(snapshot: Snapshot, failure: MissingLibrary) -> tuple[str, ...]:
    name = paths.basename(failure.library)
    return next((library.looked for library in snapshot.libraries if library.name == name and not library.path), ())


def _supply(snapshot: Snapshot, failure: LoadFailure, absent: list[UnmetRequirement]) -> _LibrarySource:
    name = paths.basename(failure.subject) or _likeliest_dll(snapshot, failure)
    if not name:
        return _LibrarySource("Windows does not say which DLL is missing", ())
    for unmet in absent:
        if libraries.is_wheel_of(canonical(unmet.requirement.name), name):
            return _LibrarySource(str(unmet), (Satisfy(unmet.requirement),))
    if failure.working_copy:
        add = AddEntry(variables.last_search_path(snapshot.host.system), paths.parent(failure.working_copy))
        return _LibrarySource(f"{failure.working_copy} is installed, but is not on its search path", (add,))
    if known := libraries.system_library(name):
        if known.torch_from and failure.package == "torch":
            lead = f"{name} is" if failure.subject else f"with torch {known.needed_by_torch} it is most often {name},"
            source = f"{lead} {known.what}; later torch releases do without it"
            return _LibrarySource(source, (ChooseTorch(at_least=known.torch_from),))
        return _LibrarySource(
            f"it is {'part of' if failure.subject else 'most often'} {known.what}", (ProvideLibrary(name),)
        )
    if libraries.nvidia_component(name):
        return _from_nvidia(snapshot, failure, name)
    if own := [unmet for unmet in absent if unmet.requirer.name == failure.package]:
        return _LibrarySource(str(own[0]), tuple(Satisfy(unmet.requirement) for unmet in own))
    return _LibrarySource("", (ProvideLibrary(name),))


def _likeliest_dll(snapshot: Snapshot, failure: LoadFailure) -> str:
    """Return the DLL that is most often the missing one, since Windows does not name it.

    Return nothing if that DLL is needed only by a release of torch that this one cannot be.
    """
    usual = "" if snapshot.collected.files else libraries.usually_missed_by(failure.needed_by)
    known = libraries.system_library(usual)
    if known and known.needed_by_torch and not _may_be_torch(snapshot, failure, known.needed_by_torch):
        return ""
    return usual or libraries.VISUAL_CXX


def _may_be_torch(snapshot: Snapshot, failure: LoadFailure, release: str) -> bool:
    """Return whether the failing package may be this release of torch, by its version or else by the Python's."""
    if failure.package != "torch":
        return False
    if snapshot.torch and snapshot.torch.version:
        return public(snapshot.torch.version) == release
    return not snapshot.interpreter.version or releases.supports_python(release, snapshot.interpreter.version)


def _from_nvidia(snapshot: Snapshot, failure: LoadFailure, name: str) -> _LibrarySource:
    """Return where a library of NVIDIA comes from.

    A wheel is named for installing only where it is known to be absent, and to disturb nothing.
    """
    specifier = libraries.wheel_specifier(name)
    installed = [
        package for package in snapshot.packages if libraries.is_wheel_of(package.key, name) and package.version
    ]
    if installed and not any(satisfies(package.version, specifier) for package in installed):
        advice = Advice(
            f"Take a build of {failed_package(failure)} that is made for {installed[0]}, which torch needs."
        )
        return _LibrarySource(f"{installed[0]} is installed, and has another version of it", (advice,))
    if snapshot.torch and snapshot.torch.conda_name:
        package = libraries.conda_package(name)
        return _LibrarySource(f"it comes with {package}", (Satisfy(Requirement(package, specifier, conda=True)),))
    wheel = libraries.nvidia_wheel(name, snapshot.torch_build.runtime)
    if wheel and found_on_disk(snapshot, wheel):
        return _LibrarySource(f"it comes with {wheel}", (Reinstall(wheel),))
    if wheel and is_absent(snapshot, wheel):
        return _LibrarySource(f"it comes with {wheel}", (Satisfy(Requirement(wheel, specifier)),))
    if _is_from_toolkit(snapshot, name):
        advice = Advice(
            f"Take a build of {failed_package(failure)} for the CUDA toolkit that this machine has (on a Jetson, "
            f"for its JetPack). If the toolkit has {name}, put its folder on {_search_path(snapshot)}."
        )
        if snapshot.host.jetson:
            advice = Advice(
                f"Start a container with `--runtime nvidia`, which mounts JetPack's libraries. {advice.text}"
            )
        return _LibrarySource("this build takes it from the CUDA toolkit, and no wheel supplies it", (advice,))
    fitting = [package for package in installed if package.key == wheel or not wheel]
    if fitting:
        return _LibrarySource(f"{fitting[0]} has it, off the loader's path", (_expose(snapshot, name),))
    return _from_unknown_wheel(snapshot, failure, name, wheel or f"NVIDIA's {libraries.nvidia_component(name)} wheel")


def _from_unknown_wheel(snapshot: Snapshot, failure: LoadFailure, name: str, wheel: str) -> _LibrarySource:
    """Advise on a wheel whose version is not known. The newest may not be the one that torch requires."""
    source = f"it comes with {wheel}"
    if failure.package == "torch":
        advice = Advice("Install the release of that wheel which torch requires. The newest may not fit.")
        return _LibrarySource(source, (advice,))
    otherwise = Advice(
        f"If torch has brought another version of {wheel}, take a build of {failed_package(failure)} for it."
    )
    return _LibrarySource(source, (_expose(snapshot, name), otherwise))


def _is_from_toolkit(snapshot: Snapshot, name: str) -> bool:
    """Return whether the library comes from the CUDA toolkit.

    NVIDIA's wheels begin with CUDA 11. Until then, a library's name held the toolkit's minor version.
    """
    is_before_wheels = name.endswith((".so.8.0", ".so.9.0", ".so.9.1", ".so.9.2", ".so.10.0", ".so.10.1", ".so.10.2"))
    return is_before_wheels or snapshot.host.jetson


def _expose(snapshot: Snapshot, name: str) -> Advice:
    site = snapshot.interpreter.site or "site-packages"
    where = "torch\\lib or nvidia" if snapshot.host.system == "windows" else "nvidia"
    return Advice(
        f"Put the folder with {name}, under {where} in {site}, on {_search_path(snapshot)} before Python starts. "
        "Importing torch first may be enough."
    )


def _search_path(snapshot: Snapshot) -> str:
    return variables.last_search_path(snapshot.host.system)


@LIBRARY_MISSING.rule
def visual_cxx_runtime_too_old(snapshot: Snapshot) -> Iterator[Diagnosis]:
    failures = [
        failure for failure in snapshot.failures_of(InitFailed) if failure.old_runtime and not failure.working_copy
    ]
    if failures:
        first = failures[0]
        yield Diagnosis(
            f"{failed_package(first)} needs a newer Visual C++ runtime "
            f"than the {first.old_runtime} in {first.provider}",
            explains=failures,
            about=first.package,
            culprits=[blame.file(first.provider)],
            evidence=[quote(*failures)],
            fixes=[[ProvideLibrary(libraries.VISUAL_CXX)]],
            notes=[_NO_LOOSE_DLLS],
        )
