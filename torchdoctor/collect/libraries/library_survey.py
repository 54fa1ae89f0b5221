"""Walk the libraries of torch and its extensions without loading them, and explain the failures that were seen."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from torchdoctor.collect.fs import list_folder
from torchdoctor.collect.importing.import_failures import variant_group
from torchdoctor.collect.libraries.linking import Linker
from torchdoctor.collect.packages import builds
from torchdoctor.collect.packages.distribution import Distribution
from torchdoctor.collect.packages.scope import Scope
from torchdoctor.knowledge import libraries, releases
from torchdoctor.model import paths
from torchdoctor.model.failure import Failure, InitFailed, LoadFailure, MissingLibrary, MissingSymbol
from torchdoctor.model.grouping import distinct
from torchdoctor.model.libraries import Library
from torchdoctor.model.machine import Host
from torchdoctor.model.names import is_gpu_runtime, numbers
from torchdoctor.model.packages import Build
from torchdoctor.model.steps import importing
from torchdoctor.native import symbols
from torchdoctor.native.loader import Lookup, Process
from torchdoctor.native.search import LoaderSearch, search_class

_FILES_PER_PACKAGE = 4
_MAX_EXTENSION_MODULES = 50
_NEW_MUTEX_RUNTIME = (14, 40)  # code built since Visual Studio 17.10 crashes in an older msvcp140.dll


def loader_search(scope: Scope, host: Host, environ: Mapping[str, str], cwd: str) -> LoaderSearch:
    interpreter = scope.interpreter
    is_foreign = scope.system != host.system
    executable = interpreter.executable
    if host.system == "windows":  # a venv's python.exe only starts the real one
        executable = os.path.join(interpreter.base_prefix, "python.exe")
    folders = [os.path.join(scope.torch.folder("torch"), "lib")] if scope.torch else []
    if not is_foreign:
        user_base = os.path.dirname(os.path.dirname(interpreter.user_site))
        prefixes = (interpreter.prefix, interpreter.base_prefix, user_base)
        folders += [os.path.join(prefix, "Library", "bin") for prefix in prefixes if prefix]
        if interpreter.prefix:
            folders.append(os.path.join(interpreter.prefix, "bin"))
        if host.system == "windows":
            folders += _cuda_toolkit_folders(scope.torch_build, environ)
    return search_class(scope.system, host.libc)(
        machine=interpreter.machine,
        environ={} if is_foreign else environ,
        cwd=cwd,
        program=None if is_foreign else scope.files.binary(os.path.realpath(executable)),
        dll_folders=tuple(folders),
        retries_with_path=_opens_every_dll(scope),
        foreign=is_foreign,
    )


def _cuda_toolkit_folders(torch: Build, environ: Mapping[str, str]) -> list[str]:
    """Return the folders in which torch on Windows looks for the DLLs of its own CUDA version."""
    if torch.backend != "cuda":
        return []
    programs = environ.get("PROGRAMFILES", r"C:\Program Files")
    usual = os.path.join(programs, "NVIDIA GPU Computing Toolkit", "CUDA", f"v{torch.runtime}")
    return [os.path.join(environ.get("CUDA_PATH_V" + torch.runtime.replace(".", "_"), usual), "bin")]


def _opens_every_dll(scope: Scope) -> bool:
    return scope.torch is None or releases.opens_every_dll(scope.torch.version)


class Survey:
    """Models the loading of torch and its extensions, and finds what would fail.

    `loaded` is what a real process had mapped once it had imported torch.
    """

    def __init__(
        self,
        scope: Scope,
        host: Host,
        search: LoaderSearch,
        loaded: Sequence[str] = (),
        overlay: tuple[str, str] | None = None,
    ) -> None:
        self.scope = scope
        self._host = host
        self._search = search
        self._overlay = overlay
        self._owner = scope.site.owner
        self._preloadable = self._find_preloadable()
        self.process = self._start(loaded)
        self._torch_lookups = [self.process.open(path) for path in self.torch_files()]
        self._lookups = list(self.process.lookups)

    def _start(self, loaded: Sequence[str]) -> Process:
        files = self.scope.files
        return Process(self._search, files, really_loaded=loaded, preloadable=self._preloadable, overlay=self._overlay)

    def _find_preloadable(self) -> dict[str, str]:
        """Return the libraries that a package may open itself, by name.

        torch opens the libraries of NVIDIA's and AMD's wheels by hand, and many extensions do so with their own.
        """
        scope = self.scope
        packages = [subject for subject in scope.subjects if subject.tops]
        packages += [package for package in scope.site.visible if is_gpu_runtime(package.key) and package.info]
        if scope.torch:
            packages.append(scope.torch)  # last, so that its own copy of a library is the one kept
        return {self._search.key(os.path.basename(path)): path for package in packages for path in package.binaries}

    def torch_files(self) -> list[str]:
        """Return what `import torch` opens. Some of the other libraries of a healthy install never load."""
        if not self.scope.torch:
            return []
        folder = self.scope.torch.folder("torch")
        recorded = [path for path in self.scope.torch.binaries if paths.is_within(path, folder)]
        opened = _opened_before_c_module(recorded, self.scope)
        if c_module := _c_module(folder, recorded):
            opened.append(c_module)
        return opened

    def torch_problems(self) -> list[Failure]:
        linker = Linker(self.process, self._host, self._owner)
        failures = [failure for lookups in self._torch_lookups for failure in linker.problems(lookups)]
        return [replace(failure, step=importing("torch")) for failure in failures]

    def open(self, path: str) -> tuple[Process, list[Lookup]]:
        """Load a file into a process that has imported torch."""
        process = self.process.fork()
        lookups = process.open(path)
        self._lookups += lookups
        return process, lookups

    def problems_of(self, package: Distribution, *, judge: bool = True) -> list[Failure]:
        """Return the failures that are sure to stop the package from loading.

        Only what is sure to matter: only the package knows which of its files it can do without.
        """
        groups: dict[str, list[list[LoadFailure]]] = {}  # the failures of each file, by its group of variants
        for path in self._files_of(package):
            process, lookups = self.open(path)
            if judge:
                groups.setdefault(variant_group(path), []).append(self.new_problems(process, lookups))
        # A group is broken if all of its variants fail, and its last one stands for it.
        by_file = [variants[-1] for variants in groups.values() if all(variants)]
        if len(by_file) < len(groups):  # some files load, so the others may be optional
            by_file = [list(filter(_concerns_torch, failures)) for failures in by_file]
        reported = [failures for failures in by_file if failures][:_FILES_PER_PACKAGE]
        step = importing(package.modules[0]) if package.modules else None
        return [replace(failure, step=step) for failures in reported for failure in failures]

    def _files_of(self, package: Distribution) -> list[str]:
        build = self.scope.build_of(package)
        if not build:
            return list(filter(_is_extension_module, package.binaries))[:_MAX_EXTENSION_MODULES]
        usable_backends = ("cpu", build.backend)
        binaries = self.scope.extensions[package]
        return [binary.path for binary in binaries if builds.backend_of(binary)[0] in usable_backends]

    def new_problems(self, process: Process, lookups: list[Lookup]) -> list[LoadFailure]:
        """Return the failures that torch does not have by itself.

        A broken torch would make every extension look broken.
        """
        torch = self.scope.torch
        torch_lacks = {lookup.name for lookup in self.process.lookups if not lookup.binary}
        is_torch_loaded = {"c10", "torch_cpu"} <= {libraries.stem(binary.path) for binary in process.loaded}
        problems = []
        for failure in Linker(process, self._host, self._owner).problems(lookups):
            is_torchs_own = failure.subject in torch_lacks or (torch and failure.package == torch.name)
            follows_from_broken_torch = not is_torch_loaded and _concerns_torch(failure)
            if not is_torchs_own and not follows_from_broken_torch:
                problems.append(failure)
        return problems

    def explain(self, failure: Failure, loaded: Sequence[str]) -> Failure:
        """Add to a failure that the real loader reported what the files show: who needs it, and any working copy."""
        opened = failure.opened or failure.needed_by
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
            # The model assumed that a package opens this library by hand. The failure shows that none did.
            if lookup.name == failure.subject and lookup.binary and lookup.found and lookup.found.via == "package":
                return replace(failure, needed_by=lookup.needed_by, working_copy=lookup.binary.path)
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
        if not runtime:
            return failure
        version = numbers(runtime.file_version)
        if not version or version >= _NEW_MUTEX_RUNTIME:
            return failure
        needed_by = self.scope.files.binary(failure.needed_by) or runtime
        copies = (
            self.scope.files.binary(place.path) for place in process.other_copies(libraries.VISUAL_CXX, needed_by)
        )
        working_copy = next(
            (copy.path for copy in copies if copy and numbers(copy.file_version) >= _NEW_MUTEX_RUNTIME), ""
        )
        owner = self._owner(runtime.path)
        return replace(
            failure,
            provider=runtime.path,
            provider_package=owner,
            old_runtime=runtime.file_version,
            working_copy=working_copy,
        )

    def libraries(self, more: Iterable[Lookup] = ()) -> tuple[Library, ...]:
        """Return a record for each distinct result of looking up a library."""
        records: dict[tuple[str, str], Library] = {}
        for lookup in filter(_is_worth_recording, (*self._lookups, *more)):
            key = paths.basename(lookup.name), lookup.found.path if lookup.found else ""
            # "Already loaded" says less than the search that first found the file.
            is_searched = lookup.found is None or lookup.found.via != "loaded"
            if key not in records or (records[key].via == "loaded" and is_searched):
                records[key] = self._library(lookup)
        return tuple(records.values())

    def _library(self, lookup: Lookup) -> Library:
        name, place = paths.basename(lookup.name), lookup.found
        shadowed = tuple(copy.path for copy in lookup.shadowed_copies)
        if place:
            owner = self._owner(place.path)
            return Library(name, place.path, place.via, place.variable, place.entry, lookup.needed_by, owner, shadowed)
        looked = distinct(f"{paths.parent(tried.path)} ({tried.how})" for tried in lookup.looked)
        return Library(name, needed_by=lookup.needed_by, shadowed_copies=shadowed, looked=tuple(looked[:30]))


def _opened_before_c_module(recorded: list[str], scope: Scope) -> list[str]:
    if scope.system == "windows":
        if not _opens_every_dll(scope):
            return []
        in_lib = [path for path in recorded if paths.basename(paths.parent(path)) == "lib"]
        return [path for path in in_lib if path.endswith(".dll") and os.path.exists(path)]
    for path in recorded:
        if libraries.stem(path) == "torch_global_deps":
            return [path]
    return []


def _c_module(folder: str, recorded: list[str]) -> str:
    """Return the file of torch._C, or where it should be if it is gone."""
    for name in list_folder(folder):
        if name.startswith("_C.") and paths.is_shared_library(name):
            return os.path.join(folder, name)
    return next((path for path in recorded if paths.basename(path).startswith("_C.")), "")


def _is_extension_module(path: str) -> bool:
    return ".cp" in paths.basename(path) or ".abi3." in path


def _is_worth_recording(lookup: Lookup) -> bool:
    """Return false for a file that was opened by its own path, and for a part of the system that has no file."""
    place = lookup.found
    if place and not place.path:
        return False
    if place and place.entry:
        return True
    return bool(lookup.needed_by) or not os.path.isabs(lookup.name)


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
