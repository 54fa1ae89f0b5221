"""Find what would stop a modelled process from loading a file, and return it as Failures with their evidence."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Callable

from torchdoctor.knowledge import libraries
from torchdoctor.model import paths
from torchdoctor.model.failure import (
    BadFile,
    ExecutableStack,
    LoadFailure,
    MissingLibrary,
    MissingSymbol,
    MissingSymbolVersion,
    NeedsNewerMacos,
    WrongMachine,
)
from torchdoctor.model.machine import Host
from torchdoctor.model.names import numbers
from torchdoctor.native import gnu_hash, symbols
from torchdoctor.native.binary import Binary, Import
from torchdoctor.native.loader import Lookup, Process

_SYMBOLS_PER_FILE = 3
_EXECSTACK_REFUSED_FROM = (2, 41)


class Linker:
    def __init__(self, process: Process, host: Host, owner: Callable[[str], str], wanted: str = "") -> None:
        """`wanted` is a symbol that the real loader missed, which is then never left out of a sample."""
        self._process = process
        self._files = process.files
        self._host = host
        self._owner = owner
        self._wanted = wanted

    def problems(self, lookups: list[Lookup]) -> list[LoadFailure]:
        found = [failure for lookup in lookups for failure in self._of_lookup(lookup)]
        for binary in dict.fromkeys(_newly_loaded(lookups)):
            found += [*self._of_file(binary), *self._versions(binary), *self._symbols(binary)]
        opened = lookups[0].name if lookups else ""
        return [
            replace(
                failure,
                opened=opened,
                package=self._owner(failure.needed_by) or self._owner(opened),
                provider_package=self._owner(failure.provider),
            )
            for failure in found
        ]

    def _of_lookup(self, lookup: Lookup) -> Iterator[LoadFailure]:
        if lookup.misfits:
            misfit = lookup.misfits[0]
            yield WrongMachine(needed_by=misfit.path, machine=misfit.machines[0])
        elif not lookup.found:
            yield MissingLibrary(library=lookup.name, needed_by=lookup.needed_by)
        elif lookup.problem:
            working_copy = next((place.path for place in lookup.shadowed_copies if self._files.binary(place.path)), "")
            path = lookup.found.path
            yield BadFile(needed_by=path, provider=path, words=lookup.problem, working_copy=working_copy)

    def _of_file(self, binary: Binary) -> Iterator[LoadFailure]:
        if binary.execstack and self._refuses_executable_stack():
            yield ExecutableStack(needed_by=binary.path)
        os_version = self._host.os_version
        if os_version and _major(binary.min_os) > _major(os_version):
            yield NeedsNewerMacos(version=binary.min_os, needed_by=binary.path)

    def _refuses_executable_stack(self) -> bool:
        if "execstack=2" in self._process.search.environ.get("GLIBC_TUNABLES", ""):
            return False
        return self._host.libc == "glibc" and numbers(self._host.libc_version) >= _EXECSTACK_REFUSED_FROM

    def _versions(self, binary: Binary) -> Iterator[LoadFailure]:
        for name, versions in binary.versions_needed.items():
            provider = self._process.provider(name)
            if not provider or not provider.versions_defined:  # the loader only warns of a library with no versions
                continue
            absent = [version for version in versions if version not in provider.versions_defined]
            if not absent:
                continue
            # The newest one says most, unless the real loader named another.
            version = self._wanted if self._wanted in absent else max(absent, key=_version_order)
            same_family = [defined for defined in provider.versions_defined if _family(defined) == _family(version)]
            working_copies = (
                copy.path for copy in self._copies(name, binary) if set(absent) <= set(copy.versions_defined)
            )
            yield MissingSymbolVersion(
                version=version,
                needed_by=binary.path,
                provider=provider.path,
                working_copy=next(working_copies, ""),
                newest=max(same_family, key=numbers, default=""),
            )

    def _symbols(self, binary: Binary) -> Iterator[LoadFailure]:
        absent_libraries = [name for name in binary.needed if not self._process.provider(name)]
        if any(map(libraries.is_torch, absent_libraries)):
            return  # the library that is missing says more than its symbols could
        has_all_libraries = all(map(self._process.search.is_built_in, absent_libraries))
        unresolved = sorted(self._unresolved(binary), key=self._report_order)
        reported = 0
        for missing in unresolved:
            may_be_in_absent_library = not (has_all_libraries or missing.library or symbols.is_torch(missing.symbol))
            if may_be_in_absent_library:
                continue
            failure = self._symbol_failure(binary, missing)
            # Without a known provider, it may come from a library that the package opens by hand.
            if failure.provider or missing.symbol == self._wanted:
                yield replace(failure, count=len(unresolved))
                reported += 1
            if reported == _SYMBOLS_PER_FILE:
                return

    def _report_order(self, missing: Import) -> tuple[bool, bool]:
        """Return a sort key: the wanted symbol first, then those with no std::string in them.

        Those tell a wrong torch from a wrong C++ ABI.
        """
        return missing.symbol != self._wanted, symbols.string_abi(missing.symbol) is not None

    def _unresolved(self, binary: Binary) -> list[Import]:
        by_library: dict[str, set[str]] = {}
        for imported in self._files.imports(binary.path):
            by_library.setdefault(imported.library, set()).add(imported.symbol)
        direct = list(filter(None, map(self._process.provider, binary.needed)))
        if self._is_whole_torch(binary, direct):
            by_library[""] = {name for name in by_library.get("", ()) if not symbols.is_torch(name)}
        # torch's come last: they are the largest, and need not be read once all is found.
        direct.sort(key=lambda library: libraries.is_torch(library.path))
        unresolved: list[Import] = []
        for library, names in by_library.items():
            if sources := self._sources(binary, library, direct):
                unresolved += (Import(name, library) for name in sorted(self._not_exported(names, sources)))
        return unresolved

    def _sources(self, binary: Binary, library: str, direct: list[Binary]) -> list[Binary]:
        """Return the files that may supply what `binary` imports from `library`. Empty where that cannot be told."""
        sources = []
        if library:
            provider = self._process.provider(library)
            if not provider or provider.reexports:
                return []
            sources.append(provider)
        if binary.system == "linux":  # ELF takes a symbol from any library; the other formats only from the named one
            sources += [*direct, *self._process.loaded]
        return sources

    def _not_exported(self, names: set[str], sources: list[Binary]) -> set[str]:
        # Listing the exports of torch's libraries takes a tenth of a second. The hash tables nearly always avoid that.
        for source in sources:
            if not names:
                break
            if libraries.is_torch(source.path):
                names = names - gnu_hash.exported_among(source.path, names)
            else:
                names = names - self._files.exports(source.path)
        for source in sources:
            if not names:
                break
            names = names - self._files.exports(source.path)
        return names

    def _is_whole_torch(self, binary: Binary, direct: list[Binary]) -> bool:
        """Return whether a library of torch's needs no symbol check.

        torch's own libraries agree with each other, as long as they all come from one folder.
        """
        folders = {paths.parent(library.path) for library in (binary, *direct) if libraries.is_torch(library.path)}
        return libraries.is_torch(binary.path) and len(folders) == 1 and not self._wanted

    def _symbol_failure(self, binary: Binary, missing: Import) -> MissingSymbol:
        exports, symbol = self._files.exports, missing.symbol
        failure = MissingSymbol(symbol=symbol, needed_by=binary.path)
        names = [missing.library] if missing.library else binary.needed
        for name in names:
            if provider := self._process.provider(name):
                for copy in self._copies(name, binary):
                    if symbol in exports(copy.path):
                        return replace(failure, provider=provider.path, working_copy=copy.path)
        providers = self._expected_providers(missing)
        for provider in providers:
            if nearest := symbols.nearest(symbol, exports(provider.path)):
                return replace(failure, provider=provider.path, nearest=nearest)
        largest = max(providers, key=lambda library: len(exports(library.path)), default=None)
        return replace(failure, provider=largest.path if largest else "")

    def _expected_providers(self, missing: Import) -> list[Binary]:
        """Return the loaded libraries that should have had the symbol."""
        if missing.library:
            provider = self._process.provider(missing.library)
            return [provider] if provider else []
        loaded = self._process.loaded
        if symbols.is_torch(missing.symbol):
            return [library for library in loaded if libraries.is_torch(library.path)]
        stem = libraries.stem(libraries.library_of_symbol(missing.symbol))
        return [library for library in loaded if libraries.stem(library.soname or library.path) == stem]

    def _copies(self, name: str, needed_by: Binary) -> Iterator[Binary]:
        found = (self._files.binary(place.path) for place in self._process.other_copies(name, needed_by))
        copies = (copy for copy in found if copy and not copy.truncated)
        if libraries.is_torch(name):  # a library of another torch does not go with this one's others
            return (copy for copy in copies if self._owner(copy.path) == "torch" or not self._is_from_torch(name))
        return copies

    def _is_from_torch(self, name: str) -> bool:
        provider = self._process.provider(name)
        return provider is not None and self._owner(provider.path) == "torch"


def _newly_loaded(lookups: list[Lookup]) -> Iterator[Binary]:
    for lookup in lookups:
        if lookup.binary and lookup.found and lookup.found.via != "loaded":
            yield lookup.binary


def _major(version: str) -> int:
    return next(iter(numbers(version)), 0)


def _family(symbol_version: str) -> str:
    """Return the prefix of a symbol version: `GLIBCXX_` of `GLIBCXX_3.4.30`."""
    return symbol_version.rstrip("0123456789.")


def _version_order(symbol_version: str) -> tuple[str, tuple[int, ...]]:
    """Return a sort key in which GLIBC and GLIBCXX rank above CXXABI, and then the higher number."""
    return symbol_version[: len("GLIBC")], numbers(symbol_version)
