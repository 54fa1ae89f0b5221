"""Gather a Snapshot. A stage that fails is listed as unchecked, and the others go on."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from torchdoctor.collect import editable, hardware, nvidia
from torchdoctor.collect.distribution import Distribution
from torchdoctor.collect.host import examine_host
from torchdoctor.collect.imports import Prober
from torchdoctor.collect.integrity import find_damage
from torchdoctor.collect.kernel import unexamined_kernel
from torchdoctor.collect.leftovers import find_leftovers
from torchdoctor.collect.library_survey import Survey, loader_search
from torchdoctor.collect.predictions import predict
from torchdoctor.collect.probe_plan import plan_probe
from torchdoctor.collect.scope import Scope
from torchdoctor.collect.shadows import find_shadows
from torchdoctor.collect.site import Site
from torchdoctor.collect.step_records import CHECKS, StepRecord
from torchdoctor.collect.target import Target, examine_target, others_with_torch
from torchdoctor.collect.tools import examine_tools
from torchdoctor.knowledge import libraries
from torchdoctor.logs import parse
from torchdoctor.logs.clean import clean
from torchdoctor.model import failure as kinds
from torchdoctor.model import paths, variables
from torchdoctor.model.errors import InputError
from torchdoctor.model.failure import Failure
from torchdoctor.model.machine import Hardware, Tools
from torchdoctor.model.request import Request
from torchdoctor.model.snapshot import Experiment, Library, Snapshot, Trial, Unchecked
from torchdoctor.native import symbols
from torchdoctor.native.files import Files
from torchdoctor.native.loader import Lookup, Process


def open_site(target: Target, first: Iterable[Distribution] = ()) -> Site:
    interpreter = target.interpreter
    site = Site(interpreter.path, interpreter.prefix if interpreter.conda else "", first)
    if editables := [distribution for distribution in site.visible if distribution.editable]:
        editable.locate_modules(target, editables)
    return site


class Examination:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._unchecked: list[Unchecked] = []
        self._target = target = examine_target(request)
        self._files = Files()
        self._host = examine_host(target, self._files.binary(os.path.realpath(target.interpreter.executable)))
        self._site = open_site(target)
        self._scope = Scope(self._site, self._files, target.interpreter, self._host.system, request.modules)
        self._search = loader_search(self._scope, self._host, target.environ, target.cwd)
        self._reported, self._other_error, self._unknown_error = self._read_reports()
        self._driver_lookups: list[Lookup] = []
        self._hardware, self._tools = Hardware(), Tools()
        with self._stage("the GPUs and their drivers"):
            self._examine_devices()
        with self._stage("the installers and compilers"):
            self._tools = examine_tools(target, run=not request.quick)
        if not request.python and not request.incident:
            self._unchecked += unexamined_kernel(target)
        self._prober = Prober(target, self._scope, plan_probe(request, self._scope, self._hardware))
        self._include(self._reported)  # after the plan is made: text must not choose what is imported

    @contextmanager
    def _stage(self, what: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            self._unchecked.append(Unchecked(what, f"{type(error).__name__}: {error}", failed=True))

    def _read_reports(self) -> parse.Parsed:
        """The failures that the user's own process or command met."""
        incident, owner = self._request.incident, self._site.owner
        raised = parse.parse(clean(incident.traceback if incident else ""), "exception", owner)
        logged = parse.parse(self._request.log, "exception", owner)
        opened = incident.opened if incident else ""
        failures = [
            replace(each, opened=opened, package=each.package or owner(opened))
            if each.kind in kinds.LOADER_KINDS
            else each
            for each in raised.failures
        ]
        failures = parse.merge([*failures, *logged.failures])
        return parse.Parsed(
            failures, raised.other_error or logged.other_error, raised.unknown_error or logged.unknown_error
        )

    def _include(self, failures: Iterable[Failure]) -> None:
        self._scope.include(self._site.get(failure.package) for failure in failures)

    def _examine_devices(self) -> None:
        request, target = self._request, self._target
        libtpu, is_real = hardware.find_libtpu(self._site, target.environ, self._files)
        found = replace(hardware.examine_hardware(self._host), libtpu=libtpu, libtpu_real=is_real)
        self._driver_lookups = nvidia.driver_lookups(Process(self._search, self._files), self._host.system)
        self._hardware = nvidia.with_driver(found, self._driver_lookups, target, request.timeout, ask=not request.quick)

    def snapshot(self, *, probe: bool) -> Snapshot:
        steps: list[StepRecord] = []
        failures = self._reported
        # Where the user's failure is another package's, and there is no torch, its absence is no second fault.
        is_beside_the_point = (
            (self._reported or self._unknown_error) and not self._scope.torch and self._prober.plan.first == ("torch",)
        )
        if probe and not is_beside_the_point:
            with self._stage("the imports"):
                steps = self._prober.run()
                probed = self._prober.reader.failures(steps)
                failures = _combine(probed, self._reported, was_raised=self._request.has_traceback)
                self._include(failures)
        elif self._request.quick:
            with self._stage("whether the modules exist"):
                failures = [*failures, *self._absent_modules()]
        target = self._target
        snapshot = Snapshot(
            examined=True,
            quick=not steps,
            modules=self._request.modules,
            cwd=target.cwd,
            interpreter=target.interpreter,
            host=self._host,
            tools=self._tools,
            hardware=self._hardware,
            variables=variables.relevant(target.environ),
            packages=self._scope.packages(
                gpu_code=self._request.read_gpu_code or any(gpu.arch for gpu in self._hardware.gpus)
            ),
            attempts=tuple(step.attempt for step in steps if not self._prober.reader.needs_network(step)),
            failures=tuple(failures),
            other_error=self._other_error,
            unknown_error=self._unknown_error,
            openmp_runtimes=self._openmp_runtimes(steps),
        )
        with self._stage("the shared libraries"):
            snapshot = self._with_libraries(snapshot, steps)
        with self._stage("the installed files"):
            snapshot = self._with_damage(snapshot, steps)
            snapshot = replace(snapshot, leftovers=tuple(find_leftovers(self._site, snapshot.packages)))
        with self._stage("what hides a module"):
            snapshot = replace(snapshot, shadows=tuple(find_shadows(target, self._site, snapshot.packages)))
        if not self._scope.torch and not self._request.quick:
            with self._stage("the other Pythons"):
                snapshot = replace(snapshot, other_pythons=tuple(others_with_torch(target)))
        unchecked = (*self._unchecked, *self._prober.reader.unchecked(steps), *self._untried(steps))
        return replace(snapshot, unchecked=(*unchecked, *snapshot.unchecked))

    def _absent_modules(self) -> list[Failure]:
        """Of the named modules, those that an import would not find."""
        tops = {module.partition(".")[0]: module for module in self._request.modules}
        unowned = [top for top in tops if not self._site.providing(top)]
        located = self._target.locate(unowned, self._target.interpreter.path) if unowned else {}
        return [Failure(kinds.MODULE_MISSING, top, module=tops[top]) for top in unowned if top not in located]

    def _untried(self, steps: list[StepRecord]) -> Iterator[Unchecked]:
        plan, tried = self._prober.plan, [step.name for step in steps]
        if steps and (skipped := [name for name in (*plan.first, *plan.then) if name not in (*tried, *CHECKS)]):
            yield Unchecked(f"importing {', '.join(skipped)}", f"{tried[-1]} fails first; their files were checked")
        scripts = [subject.name for subject in self._scope.subjects if subject.modules and not subject.library]
        if steps and scripts and not self._request.modules:
            yield Unchecked(f"importing {', '.join(scripts)}", "only scripts are offered, and an import would run them")
        if self._request.quick:
            yield Unchecked("the imports and the driver", "--quick only reads files")

    def _loaded(self, steps: list[StepRecord], module: str) -> list[str]:
        incident = self._request.incident
        return next((step.loaded for step in steps if step.name == module), list(incident.loaded if incident else ()))

    def _with_libraries(self, snapshot: Snapshot, steps: list[StepRecord]) -> Snapshot:
        survey = Survey(self._scope, self._host, self._search, self._loaded(steps, "torch"))
        seen = [survey.explain(failure, self._loaded(steps, failure.module)) for failure in snapshot.failures]
        incident = self._request.incident
        torch_works = incident is not None and "torch" in incident.imported and "torch" not in incident.importing
        predicted = predict(survey, steps, seen, torch_works=torch_works)
        return replace(
            snapshot,
            failures=tuple(parse.merge([*seen, *predicted.failures])),
            libraries=survey.libraries(self._driver_lookups),
            unchecked=tuple(predicted.unchecked),
        )

    def _with_damage(self, snapshot: Snapshot, steps: list[StepRecord]) -> Snapshot:
        site, failures = self._site, snapshot.failures
        names = [name for failure in failures for name in (failure.package, failure.provider_package, *failure.stack)]
        names += [library.owner for library in (*snapshot.libraries, *snapshot.openmp_runtimes)]
        suspects = {path for failure in failures for path in (failure.needer, failure.provider, failure.opened) if path}
        # A symbol of another torch version is no reason to hash half a gigabyte.
        suspects -= {failure.provider for failure in failures if symbols.is_torch(failure.subject)}
        suspects |= {path for failure in failures for path in failure.frames[-1:]}
        if snapshot.failures_of(kinds.CRASH):  # nothing names the file that a crash is in
            suspects |= {library.path for library in snapshot.libraries if library.owner}
        missing = {paths.basename(failure.subject) for failure in snapshot.failures_of(kinds.LIBRARY_MISSING)}
        examined = [self._scope.torch, *self._scope.subjects, *map(site.get, names)]
        examined += [site.providing(failure.subject) for failure in snapshot.failures_of(kinds.MODULE_MISSING)]
        examined += [each for each in site.visible if missing.intersection(map(os.path.basename, each.binaries))]
        examined += [
            each
            for library in (*snapshot.libraries, *snapshot.openmp_runtimes)
            if library.owner
            for each in site.claimants(library.path)
        ]
        return replace(
            snapshot, damage=tuple(find_damage(site, filter(None, dict.fromkeys(examined)), suspects, self._files))
        )

    def _openmp_runtimes(self, steps: list[StepRecord]) -> tuple[Library, ...]:
        loaded = [*self._loaded([], ""), *(path for step in steps for path in step.loaded)]
        runtimes = dict.fromkeys(path for path in loaded if libraries.is_openmp(path))
        return tuple(Library(paths.basename(path), path, owner=self._site.owner(path)) for path in runtimes)

    def try_out(self, experiments: list[Experiment]) -> tuple[Trial, ...]:
        def run(experiment: Experiment) -> Trial:
            steps = self._prober.run(experiment)
            failed = {failure.module for failure in self._prober.reader.failures(steps)}
            return Trial(experiment, tuple(step.name for step in steps if step.error == "" and step.name not in failed))

        from concurrent.futures import ThreadPoolExecutor  # slow to import, and only for a broken machine

        pool = ThreadPoolExecutor(2)
        try:
            return tuple(pool.map(run, experiments))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _combine(probed: list[Failure], reported: list[Failure], *, was_raised: bool) -> list[Failure]:
    """Where the probe met the user's own failure, its fuller record stands for both."""
    keys = {failure.key for failure in reported}
    combined = [
        replace(failure, source="exception", swallowed=failure.swallowed and not was_raised)
        if failure.key in keys
        else failure
        for failure in probed
    ]
    return parse.merge([*combined, *reported])
