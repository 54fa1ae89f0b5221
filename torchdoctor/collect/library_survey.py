"""Walk the libraries of torch and its extensions without loading them, and explain the failures that were seen."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from torchdoctor.collect import builds
from torchdoctor.collect.distribution import Distribution
from torchdoctor.collect.host import list_folder
from torchdoctor.collect.import_failures import variant_group
from torchdoctor.collect.linking import Linker
from torchdoctor.collect.scope import Scope
from torchdoctor.knowledge import libraries
from torchdoctor.model import failure as kinds
from torchdoctor.model import paths
from torchdoctor.model.failure import Failure
from torchdoctor.model.machine import Host
from torchdoctor.model.names import numbers
from torchdoctor.model.snapshot import Library
from torchdoctor.model.tree import ALREADY_LOADED
from torchdoctor.native import symbols
from torchdoctor.native.loader import PRELOADED, Lookup, Process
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
        runtimes = [
            each for each in scope.site.visible if each.key.startswith(("nvidia-", "rocm", "intel-")) and each.info
        ]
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
        return [replace(each, module="torch") for lookups in self._torch_lookups for each in linker.problems(lookups)]

    def open(self, path: str) -> tuple[Process, list[Lookup]]:
        """Load a file into a process that has imported torch."""
        process = self.process.fork()
        lookups = process.open(path)
        self._lookups += lookups
        return process, lookups

    def problems_of(self, package: Distribution, *, judge: bool = True) -> list[Failure]:
        """Only what is sure to matter: only the package knows which of its files it can do without."""
        groups: dict[str, list[list[Failure]]] = {}
        for path in self._files_of(package):
            process, lookups = self.open(path)
            if judge:
                groups.setdefault(variant_group(path), []).append(self.new_problems(process, lookups))
        broken = [variants[-1] for variants in groups.values() if all(variants)]
        if len(broken) < len(groups):
            broken = [[failure for failure in each if _concerns_torch(failure)] for each in broken]
        module = next(iter(package.modules), "")
        return [
            replace(failure, module=module) for each in [*filter(None, broken)][:_FILES_PER_PACKAGE] for failure in each
        ]

    def _files_of(self, package: Distribution) -> list[str]:
        build = self.scope.build_of(package)
        if not build:
            return [path for path in package.binaries if ".cp" in paths.basename(path) or ".abi3." in path][:50]
        return [
            each.path for each in self.scope.extensions[package] if builds.backend_of(each)[0] in ("cpu", build.backend)
        ]

    def new_problems(self, process: Process, lookups: list[Lookup]) -> list[Failure]:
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
        if failure.kind not in kinds.LOADER_KINDS or not opened:
            return failure
        process = self._start(loaded)
        torch_files = self.torch_files()
        is_torch_file = self.scope.torch is not None and self._owner(opened) == self.scope.torch.name
        earlier = torch_files if is_torch_file or any(map(libraries.is_torch, loaded)) else []
        lookups = [each for path in earlier for each in process.open(path)]
        lookups = [*(lookups if is_torch_file else ()), *process.open(opened)]
        self._lookups += lookups
        for found in Linker(process, self._host, self._owner, failure.subject).problems(lookups):
            if found.kind == failure.kind and (
                not failure.subject or paths.basename(failure.subject) == paths.basename(found.subject)
            ):
                seen = {
                    name: getattr(failure, name)
                    for name in ("words", "source", "module", "swallowed", "frames", "stack")
                }
                return replace(found, opened=opened, package=found.package or failure.package, **seen)
        if failure.kind == kinds.INIT_FAILED:
            return self._with_old_runtime(failure, process)
        unreached = [
            each for each in lookups if each.name == failure.subject and each.found and each.found.via == PRELOADED
        ]
        return next(
            (replace(failure, needer=each.needed_by, spare=each.binary.path) for each in unreached if each.binary),
            failure,
        )

    def _with_old_runtime(self, failure: Failure, process: Process) -> Failure:
        runtime = process.provider(libraries.VISUAL_CXX)
        if not runtime or not () < numbers(runtime.file_version) < _NEW_MUTEX_RUNTIME:
            return failure
        needer = self.scope.files.binary(failure.needer) or runtime
        copies = (self.scope.files.binary(place.path) for place in process.other_copies(libraries.VISUAL_CXX, needer))
        spare = next((copy.path for copy in copies if copy and numbers(copy.file_version) >= _NEW_MUTEX_RUNTIME), "")
        owner = self._owner(runtime.path)
        return replace(
            failure, provider=runtime.path, provider_package=owner, nearest=runtime.file_version, spare=spare
        )

    def libraries(self, more: Iterable[Lookup] = ()) -> tuple[Library, ...]:
        """Each way in which a name was settled, once."""
        records: dict[tuple[str, str], Library] = {}
        for lookup in (*self._lookups, *more):
            place = lookup.found
            path, via, entry = place if place else ("", "", "")
            key = (paths.basename(lookup.name), path)
            is_root = not lookup.needed_by and os.path.isabs(lookup.name) and not entry
            if (
                (path or not place)
                and not is_root
                and (key not in records or records[key].via == ALREADY_LOADED != via)
            ):
                looked = (
                    ()
                    if place
                    else tuple(dict.fromkeys(f"{paths.parent(each.path)} ({each.via})" for each in lookup.looked))
                )
                losers = tuple(each.path for each in lookup.losers)
                records[key] = Library(
                    key[0], path, via, entry, lookup.needed_by, self._owner(path), losers, looked[:30]
                )
        return tuple(records.values())


def _concerns_torch(failure: Failure) -> bool:
    if failure.kind == kinds.LIBRARY_MISSING:
        return libraries.is_torch(failure.subject) or bool(libraries.backend_of(failure.subject))
    return failure.kind == kinds.SYMBOL_MISSING and symbols.is_torch(failure.subject)
