"""Compare installed files with what their distribution recorded. Sizes first; only suspects are hashed."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from torchdoctor.collect.packages.distribution import Distribution, Recorded, as_in_record
from torchdoctor.collect.packages.scope import Scope
from torchdoctor.collect.packages.site import Site
from torchdoctor.model import paths
from torchdoctor.model.failure import Crash, MissingLibrary, MissingModule, MissingSymbol
from torchdoctor.model.grouping import distinct
from torchdoctor.model.packages import Damage
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.native import symbols
from torchdoctor.native.files import Files, sha256_of

_MAX_PER_PACKAGE = 20
_CODE = re.compile(r"\.(?:py|so(?:\.\d+)*|pyd|dll|dylib)$|/bin/[\w-]{1,100}$")
# People strip these from images on purpose.
_DISPENSABLE = re.compile(r"[\\/](?:tests?|examples?|benchmarks?|include|share|docs?)[\\/]|_test\.so$")


def find_damage(
    site: Site, distributions: Iterable[Distribution], suspects: Collection[str], files: Files
) -> list[Damage]:
    """Return the files that differ from their RECORD. `suspects` are those that a failure names."""
    suspects = {os.path.normpath(path) for path in suspects}
    found: list[Damage] = []
    for distribution in distributions:
        damage = [*_compare(distribution, site, suspects, files), *_left_over(distribution, site)]
        damage.sort(key=lambda file: (file.path not in suspects, file.path.endswith(".py")))
        found += damage[:_MAX_PER_PACKAGE]
    return found


def edited_files(distribution: Distribution) -> list[str]:
    """Return its Python files that have other contents than it installed."""
    sources = {path: recorded for path, recorded in distribution.files().items() if path.endswith(".py")}
    return [path for path, recorded in sources.items() if _hash_differs(path, recorded)]


def _compare(distribution: Distribution, site: Site, suspects: Collection[str], files: Files) -> Iterator[Damage]:
    shared = {path for path in distribution.binaries if _other_claimant(site, distribution, path)}
    for path, recorded in distribution.files().items():
        if not _is_code(path) or _is_script_of_environment(path, distribution):
            continue
        try:
            size = os.stat(path).st_size
        except (FileNotFoundError, NotADirectoryError):
            if path in suspects or not _is_dispensable(path, recorded, distribution):
                yield Damage(distribution.name, path, "missing")
            continue
        except (OSError, ValueError):
            continue
        size_differs = recorded.size is not None and recorded.size != size
        if size_differs or path in suspects or path in shared:
            yield from _inspect(distribution, site, path, recorded, size, files)


def _is_code(path: str) -> bool:
    return _CODE.search(path, len(path) - 24) is not None  # searching only its end is much quicker


def _is_dispensable(path: str, recorded: Recorded, distribution: Distribution) -> bool:
    # NVIDIA's wheels share an empty __init__.py, which goes with the first of them to be removed.
    if recorded.size == 0:
        return True
    if path.endswith(".py") and os.path.exists(path + "c"):  # only its bytecode was kept
        return True
    return _DISPENSABLE.search(path, len(distribution.location)) is not None


def _is_script_of_environment(path: str, distribution: Distribution) -> bool:
    """Return whether the file is in the environment's bin folder, which no import needs."""
    folder = path.rpartition(os.sep)[0]
    if not folder.endswith(os.sep + "bin"):
        return False
    return not os.path.dirname(folder).startswith(distribution.location + os.sep)


def _inspect(
    distribution: Distribution, site: Site, path: str, recorded: Recorded, size: int, files: Files
) -> Iterator[Damage]:
    sizes = f"{size:,} bytes"
    if recorded.size is not None:
        sizes += f", recorded as {recorded.size:,}"
    if _is_truncated(path, recorded, size, files):
        yield Damage(distribution.name, path, "truncated", sizes)
        return
    other = _other_claimant(site, distribution, path)
    if recorded.size is None and other:  # conda's, and pip may have written over it
        if _matches_record(other, path, size):
            yield Damage(distribution.name, path, "overwritten", other=other.name)
        return
    if recorded.size not in (None, size):
        detail = sizes
    elif _hash_differs(path, recorded):
        detail = "its hash differs from the recorded one"
    else:
        return
    if other:
        yield Damage(distribution.name, path, "overwritten", detail, other.name)
    else:
        yield Damage(distribution.name, path, "changed", detail)


def _is_truncated(path: str, recorded: Recorded, size: int, files: Files) -> bool:
    if size == 0:
        may_be_empty = path.endswith(".py") and not recorded.size
        return not may_be_empty
    binary = files.binary(path)
    return binary is not None and binary.truncated


def _matches_record(distribution: Distribution, path: str, size: int) -> bool:
    recorded = distribution.files().get(path)
    is_conda_link = os.path.islink(path) and not os.path.isabs(os.readlink(path))
    return recorded is not None and recorded.size == size and not is_conda_link


def _hash_differs(path: str, recorded: Recorded) -> bool:
    if not recorded.sha256:
        return False
    actual = as_in_record(sha256_of(path))
    return bool(actual) and actual != recorded.sha256


def _other_claimant(site: Site, distribution: Distribution, path: str) -> Distribution | None:
    """Return the other distribution that wrote the path last."""
    return next((other for other in reversed(site.claimants(path)) if other.key != distribution.key), None)


def _left_over(distribution: Distribution, site: Site) -> Iterator[Damage]:
    """Yield the files of another version that was installed in the same place and never removed."""
    for other in site.copies_of(distribution):
        if other is distribution or other.location != distribution.location:
            continue
        only_in_other = other.files().keys() - distribution.files().keys()
        still_there = (path for path in sorted(only_in_other) if _CODE.search(path) and os.path.exists(path))
        for path in islice(still_there, _MAX_PER_PACKAGE):
            yield Damage(distribution.name, path, "left over", other.version, other.name)


def involved_distributions(snapshot: Snapshot, scope: Scope) -> list[Distribution]:
    site = scope.site
    owned = [library for library in (*snapshot.libraries, *snapshot.openmp_runtimes) if library.owner]
    names = [name for one in snapshot.failures for name in (one.package, one.provider_package, *one.stack)]
    involved = [scope.torch, *scope.subjects, *map(site.get, names), *(site.get(library.owner) for library in owned)]
    involved += [site.providing(failure.module) for failure in snapshot.failures_of(MissingModule)]
    if missing := {paths.basename(failure.library) for failure in snapshot.failures_of(MissingLibrary)}:
        involved += [
            package for package in site.visible if missing.intersection(map(os.path.basename, package.binaries))
        ]
    involved += [claimant for library in owned for claimant in site.claimants(library.path)]
    return distinct(filter(None, involved))


def suspect_files(snapshot: Snapshot, site: Site) -> set[str]:
    failures = snapshot.failures
    suspects = {path for failure in failures for path in (failure.needed_by, failure.provider, failure.opened) if path}
    # A symbol of another torch version is no reason to hash half a gigabyte.
    suspects -= {
        failure.provider for failure in snapshot.failures_of(MissingSymbol) if symbols.is_torch(failure.symbol)
    }
    suspects |= {failure.frames[-1] for failure in failures if failure.frames}
    for failure in snapshot.failures_of(MissingModule):
        if provider := site.providing(failure.module):
            path = os.path.join(provider.location, *failure.module.split("."))
            suspects |= {f"{path}.py", os.path.join(path, "__init__.py")}
    if snapshot.failures_of(Crash):  # nothing names the file that a crash is in
        suspects |= {library.path for library in snapshot.libraries if library.owner}
    return suspects
