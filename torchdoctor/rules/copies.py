"""What the rules share about a process that has loaded the wrong one of two copies of a library."""

from __future__ import annotations

from torchdoctor.model import paths
from torchdoctor.model.changes import AddEntry, Advice, Fix
from torchdoctor.model.failure import InitFailed, LoadFailure, MissingSymbolVersion
from torchdoctor.model.libraries import Library
from torchdoctor.model.names import canonical
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.native import symbols
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.trials import entry_behind


def with_better_copy(snapshot: Snapshot) -> list[LoadFailure]:
    """Return the failures in which one copy of a library was loaded, and another would have served."""
    failures = [failure for failure in snapshot.failures_of(LoadFailure) if failure.working_copy and failure.provider]
    return [failure for failure in failures if not is_cured_by_conda(snapshot, failure)]


def is_cured_by_conda(snapshot: Snapshot, failure: LoadFailure) -> bool:
    """Return whether the environment's own C++ runtime is too old. Upgrading it is better than preloading another."""
    owner = snapshot.package(failure.provider_package)
    is_too_old = isinstance(failure, MissingSymbolVersion) and failure.is_of_cxx_runtime
    return is_too_old and owner is not None and bool(owner.conda_name)


def was_loaded_earlier(snapshot: Snapshot, failure: LoadFailure) -> bool:
    """Return whether the provider was brought in for another package, so that the failing one never got to search."""
    library = snapshot.library_at(failure.provider)
    if not library or entry_behind(snapshot, failure.provider):
        return False
    was_for_this_file = library.needed_by == failure.needed_by
    was_for_this_package = canonical(loaded_for(snapshot, library)) == canonical(failure.package)
    return library.via == "loaded" or not (was_for_this_file or was_for_this_package)


def loaded_for(snapshot: Snapshot, library: Library) -> str:
    """Return the package whose binary first needed the library."""
    first_dependent = snapshot.library_at(library.needed_by)
    if first_dependent and first_dependent.owner:
        return first_dependent.owner
    return paths.split_site(library.needed_by)[1]


def both_copies(failure: LoadFailure) -> list[str]:
    if isinstance(failure, InitFailed):
        flaw = f"is only version {failure.old_runtime}"
    else:
        flaw = f"lacks {symbols.demangle(failure.subject)}"
    return [f"{failure.provider} is loaded, and {flaw}", f"{failure.working_copy} would do", quote(failure)]


def prefer_working_copy(snapshot: Snapshot, failure: LoadFailure) -> Fix:
    if snapshot.host.system == "linux" and " " not in failure.working_copy:  # LD_PRELOAD cannot hold a space
        return [AddEntry("LD_PRELOAD", failure.working_copy)]
    return [Advice(f"Update or remove what installed {failure.provider}, so that {failure.working_copy} is used.")]
