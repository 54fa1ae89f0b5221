"""What would stop a modelled process from loading a file, as Failures, with the facts that tell why."""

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
from torchdoctor.native import symbols
from torchdoctor.native.binary import Binary, Import
from torchdoctor.native.loader import Lookup, Process

_SYMBOLS_PER_FILE = 3
_EXECSTACK_REFUSED_FROM = (2, 41)


class Linker:
    def __init__(self, process: Process, host: Host, owner: Callable[[str], str], wanted: str = "") -> None:
        """`wanted` is a symbol that the real loader missed, which is then never left out of a sample."""
        self._process, self._files, self._host, self._owner, self._wanted = process, process.files, host, owner, wanted

    def problems(self, lookups: list[Lookup]) -> list[LoadFailure]:
        found = [failure for lookup in lookups for failure in self._of_lookup(lookup)]
        fresh = [each.binary for each in lookups if each.binary and each.found and each.found.via != "loaded"]
        for binary in dict.fromkeys(fresh):
            found += [*self._of_file(binary), *self._versions(binary), *self._symbols(binary)]
        opened = lookups[0].name if lookups else ""
        return [
            replace(
                failure,
                opened=opened,
                package=self._owner(failure.needer) or self._owner(opened),
                provider_package=self._owner(failure.provider),
            )
            for failure in found
        ]

    def _of_lookup(self, lookup: Lookup) -> Iterator[LoadFailure]:
        if lookup.misfits:
            misfit = lookup.misfits[0]
            yield WrongMachine(needer=misfit.path, machine=misfit.machines[0])
        elif not lookup.found:
            yield MissingLibrary(library=lookup.name, needer=lookup.needed_by)
        elif lookup.problem:
            spare = next((place.path for place in lookup.losers if self._files.binary(place.path)), "")
            path = lookup.found.path
            yield BadFile(needer=path, provider=path, words=lookup.problem, spare=spare)

    def _of_file(self, binary: Binary) -> Iterator[LoadFailure]:
        host = self._host
        is_refused = host.libc == "glibc" and numbers(host.libc_version) >= _EXECSTACK_REFUSED_FROM
        if (
            binary.execstack
            and is_refused
            and "execstack=2" not in self._process.search.environ.get("GLIBC_TUNABLES", "")
        ):
            yield ExecutableStack(needer=binary.path)
        if host.os_version and numbers(binary.min_os)[:1] > numbers(host.os_version)[:1]:
            yield NeedsNewerMacos(version=binary.min_os, needer=binary.path)

    def _versions(self, binary: Binary) -> Iterator[LoadFailure]:
        for name, versions in binary.versions_needed.items():
            provider = self._process.provider(name)
            if not provider or not provider.versions_defined:  # the loader only warns of a library with no versions
                continue
            if absent := [version for version in versions if version not in provider.versions_defined]:
                # The newest one says most, unless the real loader named another.
                version = (
                    self._wanted if self._wanted in absent else max(absent, key=lambda each: (each[:5], numbers(each)))
                )
                family = [
                    each
                    for each in provider.versions_defined
                    if each.rstrip("0123456789.") == version.rstrip("0123456789.")
                ]
                spares = (copy for copy in self._copies(name, binary) if set(absent) <= set(copy.versions_defined))
                yield MissingSymbolVersion(
                    version=version,
                    needer=binary.path,
                    provider=provider.path,
                    spare=next((copy.path for copy in spares), ""),
                    newest=max(family, key=numbers, default=""),
                )

    def _symbols(self, binary: Binary) -> Iterator[LoadFailure]:
        search = self._process.search
        is_complete = all(self._process.provider(name) or search.is_built_in(name) for name in binary.needed)
        if any(libraries.is_torch(name) and not self._process.provider(name) for name in binary.needed):
            return  # the library that is missing says more than its symbols could
        unresolved = self._unresolved(binary)
        # A name that has no std::string in it tells a wrong torch from a wrong C++ ABI.
        unresolved.sort(key=lambda each: (each.symbol != self._wanted, symbols.string_abi(each.symbol) is not None))
        reported = 0
        for each in unresolved:
            if is_complete or each.library or symbols.is_torch(each.symbol):
                failure = self._symbol_failure(binary, each)
                # Without a known provider, it may come from a library that the package opens by hand.
                if failure.provider or each.symbol == self._wanted:
                    yield replace(failure, count=len(unresolved))
                    reported += 1
            if reported == _SYMBOLS_PER_FILE:
                return

    def _unresolved(self, binary: Binary) -> list[Import]:
        process, exports = self._process, self._files.exports
        by_library: dict[str, set[str]] = {}
        for each in self._files.imports(binary.path):
            by_library.setdefault(each.library, set()).add(each.symbol)
        direct = list(filter(None, map(process.provider, binary.needed)))
        if self._is_whole_torch(binary, direct):
            by_library[""] = {name for name in by_library.get("", ()) if not symbols.is_torch(name)}
        # torch's come last: they are the largest, and need not be read once all is found.
        direct.sort(key=lambda each: libraries.is_torch(each.path))
        unresolved: list[Import] = []
        for library, names in by_library.items():
            provider = process.provider(library)
            if (library and (not provider or provider.reexports)) or (not library and binary.system != "linux"):
                continue
            # ELF takes a symbol from any library; the other formats only from the one that they name.
            for candidate in (
                *filter(None, [provider]),
                *((*direct, *process.loaded) if binary.system == "linux" else ()),
            ):
                if not names or not (names := names - exports(candidate.path)):
                    break
            unresolved += (Import(name, library) for name in sorted(names))
        return unresolved

    def _is_whole_torch(self, binary: Binary, direct: list[Binary]) -> bool:
        """torch's own libraries agree with each other, as long as they all come from one folder."""
        folders = {paths.parent(each.path) for each in (binary, *direct) if libraries.is_torch(each.path)}
        return libraries.is_torch(binary.path) and len(folders) == 1 and not self._wanted

    def _symbol_failure(self, binary: Binary, missing: Import) -> MissingSymbol:
        process, exports, symbol = self._process, self._files.exports, missing.symbol
        failure = MissingSymbol(symbol=symbol, needer=binary.path)
        for name in [missing.library] if missing.library else binary.needed:
            if provider := process.provider(name):
                for copy in self._copies(name, binary):
                    if symbol in exports(copy.path):
                        return replace(failure, provider=provider.path, spare=copy.path)
        if missing.library:
            providers = list(filter(None, [process.provider(missing.library)]))
        elif symbols.is_torch(symbol):
            providers = [each for each in process.loaded if libraries.is_torch(each.path)]
        else:
            stem = libraries.stem(libraries.library_of_symbol(symbol))
            providers = [each for each in process.loaded if libraries.stem(each.soname or each.path) == stem]
        for provider in providers:
            if nearest := symbols.nearest(symbol, exports(provider.path)):
                return replace(failure, provider=provider.path, nearest=nearest)
        largest = max(providers, key=lambda each: len(exports(each.path)), default=None)
        return replace(failure, provider=largest.path if largest else "")

    def _copies(self, name: str, needer: Binary) -> Iterator[Binary]:
        found = (self._files.binary(place.path) for place in self._process.other_copies(name, needer))
        return (copy for copy in found if copy and not copy.truncated)
