"""What a module, library, folder or wheel would load, and whether it could. Nothing of it is run."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

from torchdoctor.collect import builds, wheelfile
from torchdoctor.collect.distribution import Distribution, libraries_under
from torchdoctor.collect.hardware import examine_hardware
from torchdoctor.collect.host import examine_host
from torchdoctor.collect.library_survey import Survey, loader_search
from torchdoctor.collect.machine import open_site
from torchdoctor.collect.scope import Scope
from torchdoctor.collect.site import Site
from torchdoctor.collect.target import Target, examine_target
from torchdoctor.collect.tools import examine_tools
from torchdoctor.knowledge import libraries
from torchdoctor.logs.merging import merge
from torchdoctor.model import paths, variables
from torchdoctor.model.errors import InputError
from torchdoctor.model.failure import Failure
from torchdoctor.model.machine import Host, Interpreter
from torchdoctor.model.request import Request
from torchdoctor.model.snapshot import Collected, Snapshot
from torchdoctor.model.tree import ALREADY_LOADED, Node
from torchdoctor.native.files import Files
from torchdoctor.native.loader import Lookup, Process
from torchdoctor.probes.runner import scratch_folder

_MAX_DEPTH = 50


def take_inventory(name: str, request: Request) -> tuple[list[Node], Snapshot]:
    target = examine_target(request)
    with ExitStack() as stack:
        if not os.path.exists(name) or (name.isidentifier() and open_site(target).providing(name)):
            site = open_site(target)
            if not (installed := site.providing(name) or site.get(name)):
                raise InputError(f"{name} is no file or folder, and no module of {target.interpreter.executable}")
            return _Inventory(target, name, [installed], site).take()
        place, overlay = os.path.abspath(name), None
        if name.endswith((".whl", ".zip")):
            place = os.path.join(stack.enter_context(scratch_folder()), "site-packages")
            os.mkdir(place)
            wheelfile.unpack(name, place)
            overlay = place, target.interpreter.site
        found = Site([place]).all if os.path.isdir(place) else []
        for each in found if overlay else ():  # its RECORD is no more to be trusted than its names
            each.binaries = [path for path in libraries_under(place) if path in each.binaries]
        return _Inventory(target, name, found or [_loose_files(place)], None, overlay).take()


def _loose_files(place: str) -> Distribution:
    loose = Distribution(os.path.dirname(place), name=os.path.basename(place))
    loose.tops, loose.binaries = [], libraries_under(place) if os.path.isdir(place) else [place]
    return loose


class _Inventory:
    def __init__(
        self,
        target: Target,
        name: str,
        chosen: list[Distribution],
        site: Site | None,
        overlay: tuple[str, str] | None = None,
    ) -> None:
        self._target, self._name, self._files = target, name, Files()
        self._host = here = examine_host(target, self._files.binary(os.path.realpath(target.interpreter.executable)))
        torch_first = sorted(chosen, key=lambda each: each.key != "torch")
        binaries = [binary for each in torch_first for binary in map(self._files.binary, each.binaries) if binary]
        if not binaries and not site and not chosen[0].info:
            raise InputError(
                f"{name} {'holds no shared library' if os.path.isdir(name) else 'is not a shared library'}"
            )
        system = Counter(binary.system for binary in binaries).most_common(1)[0][0] if binaries else here.system
        interpreter = target.interpreter
        if system != here.system and not site:
            # Another system's files are judged among themselves, with torch, if it is there, as the standard.
            abi = builds.python_abi(torch_first[0], "")
            interpreter = Interpreter(
                "python", f"3.{abi[3:].rstrip('t')}" if abi else "", binaries[0].machines[-1], abi.endswith("t")
            )
            self._host = Host(system=system, description=f"{system}, judged from its files")
        has_own_torch = not chosen[0].info and any(libraries.stem(binary.path) == "c10" for binary in binaries)
        if not site:
            site = open_site(target, chosen) if self._host is here and not has_own_torch else Site([], first=chosen)
        self._chosen = chosen
        self._scope = Scope(site, self._files, interpreter, system, ["torch"])
        self._scope.include(chosen)
        searching = loader_search(self._scope, here, target.environ, target.cwd)
        self._survey = Survey(self._scope, self._host, searching, overlay=overlay)
        self._expanded: set[str] = set()

    def take(self) -> tuple[list[Node], Snapshot]:
        survey, scope = self._survey, self._scope
        roots, failures = [], list[Failure]()
        for each in self._chosen:
            if each is not scope.torch and scope.torch not in self._chosen:
                self._expanded |= {binary.path for binary in survey.process.loaded} - set(each.binaries)
            for path in self._in_order(each):
                if os.path.islink(path) and os.path.realpath(path) in each.binaries:
                    continue
                process, lookups = survey.open(path)
                if lookups[0].binary is None or lookups[0].binary.path not in self._expanded:
                    node = self._node(lookups[0], process, 0)
                    roots.append(replace(node, name=os.path.relpath(path, each.location), via="", owner=""))
                failures += survey.new_problems(process, lookups) if not each.tops else []
            failures += (
                survey.torch_problems() if each is scope.torch else survey.problems_of(each) if each.tops else []
            )
        names = {each.name for each in self._chosen}
        packages = [
            each if each.name in names or each.key == "torch" else replace(each, python_abi="", machine="", tags=())
            for each in scope.packages(gpu_code=False)
        ]
        is_here = scope.interpreter is self._target.interpreter
        snapshot = Snapshot(
            collected=Collected(files=True, gpus=is_here, drivers=is_here),
            modules=(self._name,),
            interpreter=scope.interpreter,
            host=self._host,
            variables=variables.relevant(self._target.environ) if is_here else {},
            packages=tuple(packages),
            libraries=survey.libraries(),
            failures=tuple(merge(failures)),
        )
        return roots, replace(
            snapshot, tools=examine_tools(self._target, run=False), hardware=examine_hardware(self._host)
        ) if is_here else snapshot

    def _in_order(self, package: Distribution) -> list[str]:
        """Entry points first, so that each library is shown beneath what needs it."""
        needed = {
            paths.basename(name).lower()
            for binary in filter(None, map(self._files.binary, package.binaries))
            for name in binary.needed
        }
        first = self._survey.torch_files()[::-1] if package is self._scope.torch else []
        return sorted(
            dict.fromkeys([*first, *package.binaries]), key=lambda path: os.path.basename(path).lower() in needed
        )

    def _node(self, lookup: Lookup, process: Process, depth: int) -> Node:
        if not lookup.found:
            if libraries.is_torch(lookup.name) and not self._scope.torch:
                return Node(lookup.name, via="comes with torch")
            problem = f"built for {lookup.misfits[0].machines[0]}" if lookup.misfits else "MISSING"
            return Node(
                lookup.name,
                problem=problem,
                looked=tuple(f"{paths.parent(each.path)} ({each.how})" for each in lookup.looked),
            )
        # Wherever a library is first shown, it is with the search that first found it.
        earliest = next(
            (
                each
                for each in process.lookups
                if each.needed_by and each.found and each.found.path == lookup.found.path
            ),
            lookup,
        )
        place = earliest.found or lookup.found
        path, via, entry = place.path, place.via, place.entry
        owner = self._scope.site.owner(path) if path else ""
        is_new = lookup.binary is not None and path not in self._expanded and depth <= _MAX_DEPTH
        node = Node(
            lookup.name,
            path,
            place.how,
            owner,
            lookup.problem,
            is_system=not owner and via in ("cache", "system-folder", "built-in"),
            through_current_directory=(via in ("rpath", "runpath") or place.variable in variables.LIBRARY_PATHS)
            and not os.path.isabs(entry)
            and not entry.startswith(("$", "@")),
            losers=tuple(each.path for each in earliest.losers),
        )
        if not is_new:
            return replace(node, via=ALREADY_LOADED if lookup.binary else place.how, losers=())
        self._expanded.add(path)
        needs = tuple(self._node(each, process, depth + 1) for each in process.lookups if each.needed_by == path)
        is_chosen = any(each.name == owner for each in self._chosen)
        targets = builds.gpu_targets([path], self._files, main_only=libraries.is_torch(path)) if is_chosen else ()
        return replace(node, needs=needs, gpu_targets=targets)
