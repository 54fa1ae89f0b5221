"""Work out, for `torchdoctor libs`, what a module, library, folder or wheel would load. Nothing of it is run."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import replace

from torchdoctor.collect.libraries.library_survey import Survey, loader_search
from torchdoctor.collect.machine import open_site
from torchdoctor.collect.packages import builds, wheelfile
from torchdoctor.collect.packages.distribution import Distribution, libraries_under
from torchdoctor.collect.packages.scope import Scope
from torchdoctor.collect.packages.site import Site
from torchdoctor.collect.system.hardware import examine_hardware
from torchdoctor.collect.system.host import examine_host
from torchdoctor.collect.target import Target, examine_target
from torchdoctor.collect.tools import examine_tools
from torchdoctor.knowledge import libraries
from torchdoctor.logs.merging import merge
from torchdoctor.model import paths, variables
from torchdoctor.model.errors import InputError
from torchdoctor.model.failure import Failure
from torchdoctor.model.libraries import ALREADY_LOADED, Node
from torchdoctor.model.machine import Host, Interpreter
from torchdoctor.model.packages import Package
from torchdoctor.model.request import Request
from torchdoctor.model.snapshot import Collected, Snapshot
from torchdoctor.native.binary import Binary
from torchdoctor.native.files import NEEDS_READERS, Files
from torchdoctor.native.loader import Lookup, Process
from torchdoctor.native.search import Place
from torchdoctor.probes.runner import scratch_folder

_MAX_DEPTH = 50


def take_inventory(name: str, request: Request) -> tuple[list[Node], Snapshot]:
    target = examine_target(request)
    if _is_meant_as_installed(name, target):
        site = open_site(target)
        installed = site.providing(name) or site.get(name)
        if not installed:
            raise InputError(f"{name} is no file or folder, and no module of {target.interpreter.executable}")
        return _Inventory(target, name, [installed], site=site).take()
    if name.endswith((".whl", ".zip")):
        return _take_from_wheel(name, target)
    place = os.path.abspath(name)
    found = Site([place]).all if os.path.isdir(place) else []
    return _Inventory(target, name, found or [_loose_files(place)]).take()


def _is_meant_as_installed(name: str, target: Target) -> bool:
    """Return whether the name means an installed module, which is preferred to a folder of that name."""
    if not os.path.exists(name):
        return True
    return name.isidentifier() and open_site(target).providing(name) is not None


def _take_from_wheel(wheel: str, target: Target) -> tuple[list[Node], Snapshot]:
    with scratch_folder() as scratch:
        place = os.path.join(scratch, "site-packages")
        os.mkdir(place)
        wheelfile.unpack(wheel, place)
        found = Site([place]).all
        for distribution in found:  # a wheel's RECORD could name any file on this machine
            distribution.binaries = [path for path in libraries_under(place) if path in distribution.binaries]
        overlay = place, target.interpreter.site
        return _Inventory(target, wheel, found or [_loose_files(place)], overlay=overlay).take()


def _loose_files(place: str) -> Distribution:
    loose = Distribution(os.path.dirname(place), name=os.path.basename(place))
    loose.tops = []
    loose.binaries = libraries_under(place) if os.path.isdir(place) else [place]
    return loose


class _Inventory:
    def __init__(
        self,
        target: Target,
        name: str,
        chosen: list[Distribution],
        *,
        site: Site | None = None,
        overlay: tuple[str, str] | None = None,
    ) -> None:
        """`site` is given where `chosen` is installed in it."""
        self._target = target
        self._name = name
        self._chosen = chosen
        self._files = Files()
        self._expanded: set[str] = set()  # the libraries whose needs are not to be shown again
        here = examine_host(target, self._files.binary(os.path.realpath(target.interpreter.executable)))
        torch_first = sorted(chosen, key=lambda package: package.key != "torch")
        binaries = [binary for package in torch_first for binary in self._binaries_of(package)]
        if not binaries and NEEDS_READERS in map(self._files.unreadable.get, chosen[0].binaries):
            raise InputError(NEEDS_READERS)
        system = Counter(binary.system for binary in binaries).most_common(1)[0][0] if binaries else here.system

        self._is_foreign = site is None and system != here.system
        if self._is_foreign:
            # Another system's files are judged among themselves, with torch, if it is there, as the standard.
            self._host = Host(system=system, description=f"{system}, judged from its files")
            interpreter = _interpreter_for(torch_first[0], binaries[0])
        else:
            self._host = here
            interpreter = target.interpreter

        self._scope = Scope(site or self._site_for_files(binaries), self._files, interpreter, system, ["torch"])
        self._scope.include(chosen)
        search = loader_search(self._scope, here, target.environ, target.cwd)
        self._survey = Survey(self._scope, self._host, search, overlay=overlay)

    def _binaries_of(self, package: Distribution) -> list[Binary]:
        return list(filter(None, map(self._files.binary, package.binaries)))

    def _site_for_files(self, binaries: list[Binary]) -> Site:
        """Return the packages among which to judge files that are not installed.

        Files that are not installed are judged beside the environment's packages, unless they stand alone.
        """
        are_loose = not self._chosen[0].info
        if are_loose and not binaries:
            problem = "holds no shared library" if os.path.isdir(self._name) else "is not a shared library"
            raise InputError(f"{self._name} {problem}")
        has_own_torch = are_loose and any(libraries.stem(binary.path) == "c10" for binary in binaries)
        if self._is_foreign or has_own_torch:
            return Site([], first=self._chosen)
        return open_site(self._target, self._chosen)

    def take(self) -> tuple[list[Node], Snapshot]:
        roots: list[Node] = []
        failures: list[Failure] = []
        for package in self._chosen:
            package_roots, file_failures = self._open_files(package)
            roots += package_roots
            failures += file_failures
            if package is self._scope.torch:
                failures += self._survey.torch_problems()
            elif package.tops:
                failures += self._survey.problems_of(package)
        return roots, self._snapshot(failures)

    def _open_files(self, package: Distribution) -> tuple[list[Node], list[Failure]]:
        """Return a tree for each file. Where no module says which files matter, also return the failures of all."""
        if self._scope.torch not in self._chosen:  # the needs of torch's libraries were not asked for
            self._expanded |= {binary.path for binary in self._survey.process.loaded} - set(package.binaries)
        roots: list[Node] = []
        failures: list[Failure] = []
        for path in self._in_order(package):
            if os.path.islink(path) and os.path.realpath(path) in package.binaries:
                continue
            process, lookups = self._survey.open(path)
            root = lookups[0]
            if root.binary is None or root.binary.path not in self._expanded:
                node = self._node(root, process, depth=0)
                roots.append(replace(node, name=os.path.relpath(path, package.location), via="", owner=""))
            if not package.tops:
                failures += self._survey.new_problems(process, lookups)
        return roots, failures

    def _snapshot(self, failures: list[Failure]) -> Snapshot:
        snapshot = Snapshot(
            collected=Collected(files=True, gpus=not self._is_foreign, drivers=not self._is_foreign),
            modules=(self._name,),
            interpreter=self._scope.interpreter,
            host=self._host,
            packages=tuple(map(self._as_judged, self._scope.packages(gpu_code=False))),
            libraries=self._survey.libraries(),
            failures=tuple(merge(failures)),
        )
        if self._is_foreign:
            return snapshot
        return replace(
            snapshot,
            variables=variables.relevant(self._target.environ),
            tools=examine_tools(self._target, run=False),
            hardware=examine_hardware(self._host),
        )

    def _as_judged(self, package: Package) -> Package:
        """Clear the platform of any package but torch and the chosen ones, so that no rule judges it."""
        if package.key == "torch" or self._is_chosen(package.name):
            return package
        return replace(package, python_abi="", machine="", tags=())

    def _is_chosen(self, name: str) -> bool:
        return any(package.name == name for package in self._chosen)

    def _in_order(self, package: Distribution) -> list[str]:
        """Return the package's binaries with entry points first, so that each is shown beneath what needs it."""
        needed = {paths.basename(name).lower() for binary in self._binaries_of(package) for name in binary.needed}
        entry_points = self._survey.torch_files()[::-1] if package is self._scope.torch else []
        files = dict.fromkeys([*entry_points, *package.binaries])
        return sorted(files, key=lambda path: os.path.basename(path).lower() in needed)

    def _node(self, lookup: Lookup, process: Process, depth: int) -> Node:
        if not lookup.found:
            return self._absent_node(lookup)
        # Wherever a library is first shown, it is with the search that first found it.
        earliest = _earliest_lookup(process, lookup.found.path) or lookup
        place = earliest.found or lookup.found
        path = place.path
        owner = self._scope.site.owner(path) if path else ""
        node = Node(
            lookup.name,
            path,
            place.how,
            owner,
            lookup.problem,
            is_system=not owner and place.via in ("cache", "system-folder", "built-in"),
            through_current_directory=_is_through_current_directory(place),
        )
        if lookup.binary is None:
            return node
        if path in self._expanded or depth > _MAX_DEPTH:
            return replace(node, via=ALREADY_LOADED)
        self._expanded.add(path)
        needs = [self._node(needed, process, depth + 1) for needed in process.lookups if needed.needed_by == path]
        node = replace(node, needs=tuple(needs), shadowed_copies=tuple(copy.path for copy in earliest.shadowed_copies))
        if self._is_chosen(owner):
            targets = builds.gpu_targets([path], self._files, main_only=libraries.is_torch(path))
            return replace(node, gpu_targets=targets)
        return node

    def _absent_node(self, lookup: Lookup) -> Node:
        if libraries.is_torch(lookup.name) and not self._scope.torch:
            return Node(lookup.name, via="comes with torch")
        problem = f"built for {lookup.misfits[0].machines[0]}" if lookup.misfits else "MISSING"
        looked = tuple(f"{paths.parent(place.path)} ({place.how})" for place in lookup.looked)
        return Node(lookup.name, problem=problem, looked=looked)


def _interpreter_for(package: Distribution, binary: Binary) -> Interpreter:
    """Return the Python that another system's files were built for."""
    abi = builds.python_abi(package, "")  # such as cp313t
    minor = abi.removeprefix("cp3").removesuffix("t")
    return Interpreter("python", f"3.{minor}" if abi else "", binary.machines[-1], free_threaded=abi.endswith("t"))


def _earliest_lookup(process: Process, path: str) -> Lookup | None:
    for lookup in process.lookups:
        if lookup.needed_by and lookup.found and lookup.found.path == path:
            return lookup
    return None


def _is_through_current_directory(place: Place) -> bool:
    is_from_search_path = place.via in ("rpath", "runpath") or place.variable in variables.LIBRARY_PATHS
    is_anchored = os.path.isabs(place.entry) or place.entry.startswith(("$", "@"))  # $ORIGIN, @loader_path
    return is_from_search_path and not is_anchored
