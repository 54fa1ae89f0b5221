"""Walk the libraries of torch and its extensions without loading them, and explain the failures that were seen."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from torchdoctor.collect import builds
from torchdoctor.collect.distribution import Distribution
from torchdoctor.collect.fs import list_folder
from torchdoctor.collect.import_failures import variant_group
from torchdoctor.collect.linking import Linker
from torchdoctor.collect.scope import Scope
from torchdoctor.knowledge import libraries
from torchdoctor.model import paths
from torchdoctor.model.failure import Failure, InitFailed, LoadFailure, MissingLibrary, MissingSymbol
from torchdoctor.model.grouping import distinct
from torchdoctor.model.libraries import Library
from torchdoctor.model.machine import Host
from torchdoctor.model.names import is_gpu_runtime, numbers
from torchdoctor.model.steps import importing
from torchdoctor.native import symbols
from torchdoctor.native.loader import Lookup, Process
from torchdoctor.native.search import Search, search_class

_FILES_PER_PACKAGE = 4
_NEW_MUTEX_RUNTIME = (14, 40)  # code built since Visual Studio 17.10 crashes in an older msvcp140.dll


def loader_search(scope: Scope, host: Host, environ: Mapping[str, str], cwd: str) -> Search:
    interpreter = scope.interpreter
    is_foreign = scope.system != host.system
    # A Windows venv's python.exe only starts the real one.
    executable = (
        os.path.join(interpreter.base_prefix, "python.exe") if host.system == "windows" else interpreter.executable
    )
    user_base = os.path.dirname(os.path.dirname(interpreter.user_site))
    folders = [os.path.join(scope.torch.folder("torch"), "lib")] if scope.torch else []
    if not is_foreign:
        folders += [
            os.path.join(top, "Library", "bin")
            for top in (interpreter.prefix, interpreter.base_prefix, user_base)
            if top
        ]
    return search_class(scope.system, host.libc)(
        machine=interpreter.machine,
        environ={} if is_foreign else environ,
        cwd=cwd,
        program=None if is_foreign else scope.files.binary(os.path.realpath(executable)),
        dll_folders=tuple(folders),
        foreign=is_foreign,
    )


class Survey:
    """`loaded` is what a real process had mapped once it had imported torch."""

    def __init__(
        self,
        scope: Scope,
        host: Host,
        search: Search,
        loaded: Sequence[str] = (),
        overlay: tuple[str, str] | None = None,
    ) -> None:
        self.scope, self._host, self._search, self._overlay = scope, host, search, overlay
        self._owner = scope.site.owner
        self._preloadable = self._find_preloadable()
        self.process = self._start(loaded)
        self._torch_lookups = [self.process.open(path) for path in self.torch_files()]
        self._lookups = list(self.process.lookups)

    def _start(self, loaded: Sequence[str]) -> Process:
        files = self.scope.files
        return Process(self._search, files, really_loaded=loaded, preloadable=self._preloadable, overlay=self._overlay)

    def _find_preloadable(self) -> dict[str, str]:
        """torch opens the libraries of NVIDIA's and AMD's wheels by hand, and many extensions do so with their own."""
        scope = self.scope
        runtimes = [each for each in scope.site.visible if is_gpu_runtime(each.key) and each.info]
        sources = [*(each for each in scope.subjects if each.tops), *runtimes, *filter(None, [scope.torch])]
        return {self._search.key(os.path.basename(path)): path for each in sources for path in each.binaries}

    def torch_files(self) -> list[str]:
        """What `import torch` opens. Some of the other libraries of a healthy install never load."""
        if not self.scope.torch:
            return []
        folder = self.scope.torch.folder("torch")
        modules = [name for name in list_folder(folder) if name.startswith("_C.") and paths.is_shared_library(name)]
        listed = [path for path in self.scope.torch.binaries if paths.is_within(path, folder)]
        modules = [os.path.join(folder, name) for name in modules] or [
            p for p in listed if paths.basename(p).startswith("_C.")
        ]
        if self.scope.system == "windows":
            first = [path for path in listed if path.endswith(".dll") and paths.basename(paths.parent(path)) == "lib"]
            first = list(filter(os.path.exists, first))
        else:
            first = [path for path in listed if libraries.stem(path) == "torch_global_deps"][:1]
        return [*first, *modules[:1]]

    def torch_problems(self) -> list[Failure]:
        linker = Linker(self.process, self._host, self._owner)
        return [
            replace(each, step=importing("torch"))
            for lookups in self._torch_lookups
            for each in linker.problems(lookups)
        ]

    def open(self, path: str) -> tuple[Process, list[Lookup]]:
        """Load a file into a process that has imported torch."""
        process = self.process.fork()
        lookups = process.open(path)
        self._lookups += lookups
        return process, lookups

    def problems_of(self, package: Distribution, *, judge: bool = True) -> list[Failure]:
        """Only what is sure to matter: only the package knows which of its files it can do without."""
        groups: dict[str, list[list[LoadFailure]]] = {}
        for path in self._files_of(package):
            process, lookups = self.open(path)
            if judge:
                groups.setdefault(variant_group(path), []).append(self.new_problems(process, lookups))
        broken = [variants[-1] for variants in groups.values() if all(variants)]
        if len(broken) < len(groups):
            broken = [[failure for failure in each if _concerns_torch(failure)] for each in broken]
        step = importing(package.modules[0]) if package.modules else None
        return [
            replace(failure, step=step) for each in [*filter(None, broken)][:_FILES_PER_PACKAGE] for failure in each
        ]

    def _files_of(self, package: Distribution) -> list[str]:
        build = self.scope.build_of(package)
        if not build:
            return [path for path in package.binaries if ".cp" in paths.basename(path) or ".abi3." in path][:50]
        return [
            each.path for each in self.scope.extensions[package] if builds.backend_of(each)[0] in ("cpu", build.backend)
        ]

    def new_problems(self, process: Process, lookups: list[Lookup]) -> list[LoadFailure]:
        """Those that torch does not have by itself. Without its own libraries, every extension would look broken."""
        torch_lacks = {lookup.name for lookup in self.process.lookups if not lookup.binary}
        has_torch = {"c10", "torch_cpu"} <= {libraries.stem(binary.path) for binary in process.loaded}
        return [
            each
            for each in Linker(process, self._host, self._owner).problems(lookups)
            if each.subject not in torch_lacks
            and not (self.scope.torch and each.package == self.scope.torch.name)
            and (has_torch or not _concerns_torch(each))
        ]

    def explain(self, failure: Failure, loaded: Sequence[str]) -> Failure:
        """A failure that the real loader reported, with what the files add: needer, provider and any spare."""
        opened = failure.opened or failure.needer
        if not isinstance(failure, LoadFailure) or not opened:
            return failure
        process, lookups = self._replay(opened, loaded)
        for found in Linker(process, self._host, self._owner, failure.subject).problems(lookups):
            is_same_subject = paths.basename(failure.subject) in ("", paths.basename(found.subject))
            if found.kind == failure.kind and is_same_subject:
                return _as_seen(found, failure, opened)
        if isinstance(failure, InitFailed):
            return self._with_old_runtime(failure, process)
        for lookup in lookups:
            # The model took it that a package opens this library by hand, and none did.
            if lookup.name == failure.subject and lookup.binary and lookup.found and lookup.found.via == "package":
                return replace(failure, needer=lookup.needed_by, spare=lookup.binary.path)
        return failure

    def _replay(self, opened: str, loaded: Sequence[str]) -> tuple[Process, list[Lookup]]:
        """Load a file as the real process did: after torch, if that had loaded."""
        process, lookups = self._start(loaded), []
        is_torch_file = self.scope.torch is not None and self._owner(opened) == self.scope.torch.name
        if is_torch_file or any(map(libraries.is_torch, loaded)):
            for_torch = [lookup for path in self.torch_files() for lookup in process.open(path)]
            lookups = for_torch if is_torch_file else []
        lookups += process.open(opened)
        self._lookups += lookups
        return process, lookups

    def _with_old_runtime(self, failure: InitFailed, process: Process) -> InitFailed:
        runtime = process.provider(libraries.VISUAL_CXX)
        if not runtime or not () < numbers(runtime.file_version) < _NEW_MUTEX_RUNTIME:
            return failure
        needer = self.scope.files.binary(failure.needer) or runtime
        copies = (self.scope.files.binary(place.path) for place in process.other_copies(libraries.VISUAL_CXX, needer))
        spare = next((copy.path for copy in copies if copy and numbers(copy.file_version) >= _NEW_MUTEX_RUNTIME), "")
        owner = self._owner(runtime.path)
        return replace(
            failure, provider=runtime.path, provider_package=owner, old_runtime=runtime.file_version, spare=spare
        )

    def libraries(self, more: Iterable[Lookup] = ()) -> tuple[Library, ...]:
        """Each way in which a name was settled, once."""
        records: dict[tuple[str, str], Library] = {}
        for lookup in filter(_is_worth_recording, (*self._lookups, *more)):
            key = paths.basename(lookup.name), lookup.found.path if lookup.found else ""
            # "Already loaded" says less than the search that first found the file.
            if key not in records or records[key].via == "loaded":
                library = self._library(lookup)
                if key not in records or library.via != "loaded":
                    records[key] = library
        return tuple(records.values())

    def _library(self, lookup: Lookup) -> Library:
        name, place = paths.basename(lookup.name), lookup.found
        losers = tuple(loser.path for loser in lookup.losers)
        if place:
            owner = self._owner(place.path)
            return Library(name, place.path, place.via, place.variable, place.entry, lookup.needed_by, owner, losers)
        looked = distinct(f"{paths.parent(tried.path)} ({tried.how})" for tried in lookup.looked)
        return Library(name, needed_by=lookup.needed_by, losers=losers, looked=tuple(looked[:30]))


def _is_worth_recording(lookup: Lookup) -> bool:
    """Not a file that was opened by its own path, nor a part of the system that has no file."""
    place = lookup.found
    is_opened_directly = not lookup.needed_by and os.path.isabs(lookup.name) and not (place and place.entry)
    return not is_opened_directly and (place is None or bool(place.path))


def _as_seen(predicted: LoadFailure, seen: LoadFailure, opened: str) -> LoadFailure:
    return replace(
        predicted,
        words=seen.words,
        source=seen.source,
        step=seen.step,
        swallowed=seen.swallowed,
        frames=seen.frames,
        stack=seen.stack,
        opened=opened,
        package=predicted.package or seen.package,
    )


def _concerns_torch(failure: Failure) -> bool:
    if isinstance(failure, MissingLibrary):
        return libraries.is_torch(failure.library) or bool(libraries.backend_of(failure.library))
    return isinstance(failure, MissingSymbol) and symbols.is_torch(failure.symbol)
