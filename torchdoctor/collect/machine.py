"""Gather a Snapshot. A stage that fails is listed as unchecked, and the others go on."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from torchdoctor.collect.importing.import_probe import ImportProbe
from torchdoctor.collect.importing.imports import Prober
from torchdoctor.collect.importing.probe_plan import plan_probe
from torchdoctor.collect.importing.reported import combine, read_reported
from torchdoctor.collect.importing.step_records import StepRecord
from torchdoctor.collect.libraries.late_libraries import late_libraries
from torchdoctor.collect.libraries.library_survey import Survey, loader_search
from torchdoctor.collect.libraries.predictions import predict
from torchdoctor.collect.packages import editable
from torchdoctor.collect.packages.distribution import Distribution
from torchdoctor.collect.packages.integrity import find_damage, involved_distributions, suspect_files
from torchdoctor.collect.packages.leftovers import find_leftovers
from torchdoctor.collect.packages.missing_modules import absent_modules, lost_modules
from torchdoctor.collect.packages.other_environments import other_environments
from torchdoctor.collect.packages.scope import Scope
from torchdoctor.collect.packages.shadows import find_shadows
from torchdoctor.collect.packages.site import Site
from torchdoctor.collect.runtime_checks.job import with_job
from torchdoctor.collect.runtime_checks.launchers import find_launch
from torchdoctor.collect.runtime_checks.tries import Tried, Trier
from torchdoctor.collect.system import hardware, nvidia
from torchdoctor.collect.system.host import examine_host
from torchdoctor.collect.system.notebook_kernel import unexamined_kernel
from torchdoctor.collect.system.resource_limits import examine_resource_limits
from torchdoctor.collect.target import Target, examine_target
from torchdoctor.collect.tools import examine_tools
from torchdoctor.knowledge import libraries
from torchdoctor.logs.merging import merge
from torchdoctor.model import paths, tries, variables
from torchdoctor.model.errors import InputError
from torchdoctor.model.failure import Failure
from torchdoctor.model.grouping import distinct, grouped
from torchdoctor.model.libraries import Library
from torchdoctor.model.machine import Hardware, Tools
from torchdoctor.model.packages import Package
from torchdoctor.model.request import Request
from torchdoctor.model.snapshot import Collected, Experiment, Snapshot, Trial, Unchecked
from torchdoctor.model.steps import COMPUTE, Step, importing
from torchdoctor.native.files import Files
from torchdoctor.native.loader import Lookup, Process

_TORCH = importing("torch")


def open_site(target: Target, first: Iterable[Distribution] = ()) -> Site:
    interpreter = target.interpreter
    site = Site(interpreter.path, interpreter.prefix if interpreter.conda else "", first)
    if editables := [distribution for distribution in site.visible if distribution.editable]:
        editable.locate_modules(target, editables)
    return site


class Examination:
    def __init__(self, request: Request, target: Target | None = None, early: ImportProbe | None = None) -> None:
        self._request = request
        self._unchecked: list[Unchecked] = []
        self._target = target = target or examine_target(request)
        self._files = Files()
        self._host = examine_host(target, self._files.binary(os.path.realpath(target.interpreter.executable)))
        self._site = open_site(target)
        self._scope = Scope(self._site, self._files, target.interpreter, self._host.system, request.modules)
        self._scope.include(map(self._site.get, request.also))
        self._search = loader_search(self._scope, self._host, target.environ, target.cwd)
        self._reported = read_reported(request, self._site)
        self._driver_lookups: list[Lookup] = []
        self._hardware: Hardware | None = None
        self._tools = Tools()
        with self._stage("the GPUs and their drivers"):
            self._hardware = self._examine_devices()
        with self._stage("the installers and compilers"):
            self._tools = examine_tools(target, run=not request.quick)
        if not request.python and not request.incident:
            self._unchecked += unexamined_kernel(target)
        plan = plan_probe(request, self._scope, self._hardware or Hardware())
        self._prober = Prober(target, self._scope, plan, early)
        self._include(self._reported.failures)  # after the plan is made: text must not choose what is imported
        self._trier = Trier(request, target, self._scope)
        self._tried: list[Tried] = []
        wants_job = request.may_join_job and any(entry.step == tries.DISTRIBUTED for entry in self._trier.wanted)
        self.launch = find_launch(target.environ) if wants_job else None
        if early:
            self._packages()  # while the probe imports; the scope keeps them

    def snapshot(self, *, probe: bool) -> Snapshot:
        records: list[StepRecord] = []
        failures = self._reported.failures
        if probe and self._is_worth_probing():
            with self._stage("the imports"):
                records = self._prober.run()
                probed = self._prober.reader.failures(records)
                probed = self._claim_unknown_error(probed, records)
                failures = combine(probed, failures, was_raised=self._request.has_traceback)
                self._include(failures)
            with self._stage("what --try names"):
                self._tried = self._trier.run_all(self._trier.wanted, records)
                failures = merge([*failures, *(failure for tried in self._tried for failure in tried.failures)])
                self._include(failures)
        with self._stage("whether the modules exist"):
            modules = self._request.modules or lost_modules(self._scope)
            failures = merge([*failures, *absent_modules(modules, self._site, self._target)])
        snapshot = self._outline(records, failures)
        with self._stage("the shared libraries"):
            snapshot = self._with_libraries(snapshot, records)
        with self._stage("what --try names"):
            snapshot = self._with_tries(snapshot)
        with self._stage("the installed files"):
            involved = involved_distributions(snapshot, self._scope)
            damage = find_damage(self._site, involved, suspect_files(snapshot, self._site), self._files)
            leftovers = find_leftovers(self._site, snapshot.packages)
            snapshot = replace(snapshot, damage=tuple(damage), leftovers=tuple(leftovers))
        with self._stage("what hides a module"):
            snapshot = replace(snapshot, shadows=tuple(find_shadows(self._target, self._site, snapshot.packages)))
        if snapshot.failures or snapshot.unknown_error:
            with self._stage("the limits and the build settings"):
                snapshot = replace(snapshot, limits=examine_resource_limits(self._target.environ))
        with self._stage("the other Pythons"):
            others = tuple(other_environments(snapshot, self._target, self._request.programs))
            snapshot = replace(snapshot, other_environments=others)
        unchecked = (*self._unchecked, *self._prober.reader.unchecked(records), *self._untried(records))
        unchecked += (*self._unread(), *self._programs_not_run())
        return replace(snapshot, unchecked=(*unchecked, *snapshot.unchecked))

    def try_out(self, experiments: list[Experiment]) -> tuple[Trial, ...]:
        from concurrent.futures import ThreadPoolExecutor  # slow to import, and only for a broken machine

        pool = ThreadPoolExecutor(1 if self._tried else 2)  # two tries would make and remove one cache
        try:
            return tuple(pool.map(self._trial, experiments))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _trial(self, experiment: Experiment) -> Trial:
        records = self._prober.run(experiment)
        troubled = {failure.step for failure in self._prober.reader.failures(records)}
        passed = [record.step for record in records if record.passed and record.step not in troubled]
        # A try is slow, so one that has passed is not made again.
        sound = [tried.record.step for tried in self._tried if not tried.failures]
        again = [entry for entry in self._trier.wanted if entry.step not in sound]
        for tried in self._trier.run_all(again, records, experiment):
            if tried.was_made and tried.record.passed and not tried.failures:
                passed.append(tried.record.step)
        return Trial(experiment, tuple(passed))

    def join_job(self, snapshot: Snapshot, facts: Mapping[str, str]) -> Snapshot:
        assert self.launch is not None
        return with_job(snapshot, self.launch, facts, self._trier)

    @contextmanager
    def _stage(self, what: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            self._unchecked.append(Unchecked(what, f"{type(error).__name__}: {error}", failed=True))

    def _include(self, failures: Iterable[Failure]) -> None:
        self._scope.include(self._site.get(failure.package) for failure in failures)

    def _claim_unknown_error(self, probed: list[Failure], records: list[StepRecord]) -> list[Failure]:
        """Mark the probe's failures as the user's, where a failed import gave the same error as their command."""
        error = self._reported.unknown_error
        if not error or not error.words:
            return probed
        failed = [record for record in records if not record.passed]
        steps = {record.step for record in failed if error.words in record.output + (record.error or "")}
        if not any(failure.step in steps for failure in probed):
            return probed
        self._reported = self._reported._replace(unknown_error=None)
        return [replace(failure, source="exception") if failure.step in steps else failure for failure in probed]

    def _examine_devices(self) -> Hardware:
        request, target = self._request, self._target
        libtpu, is_real = hardware.find_libtpu(self._site, target.environ, self._files)
        found = replace(hardware.examine_hardware(self._host), libtpu=libtpu, libtpu_real=is_real)
        self._driver_lookups = nvidia.driver_lookups(Process(self._search, self._files), self._host.system)
        return nvidia.with_driver(found, self._driver_lookups, target, request.timeout, ask=not request.quick)

    def _is_worth_probing(self) -> bool:
        """Return whether to run the import probe.

        Where the user's failure is another package's, and there is no torch, its absence is no second fault.
        """
        has_users_error = bool(self._reported.failures or self._reported.unknown_error)
        return bool(self._scope.torch) or not has_users_error or self._prober.plan.first != (_TORCH,)

    def _packages(self) -> tuple[Package, ...]:
        gpus = self._hardware.gpus if self._hardware else ()
        return self._scope.packages(gpu_code=self._request.read_gpu_code or any(gpu.arch for gpu in gpus))

    def _outline(self, records: list[StepRecord], failures: list[Failure]) -> Snapshot:
        target, devices = self._target, self._hardware or Hardware()
        has_devices = self._hardware is not None
        return Snapshot(
            collected=Collected(files=True, imports=bool(records), gpus=has_devices, drivers=has_devices),
            modules=self._request.modules,
            cwd=target.cwd,
            interpreter=target.interpreter,
            host=self._host,
            tools=self._tools,
            hardware=devices,
            variables=variables.relevant(target.environ),
            packages=self._packages(),
            attempts=tuple(record.attempt for record in records if not self._prober.reader.needs_network(record)),
            failures=tuple(failures),
            own_error=self._reported.own_error,
            unknown_error=self._reported.unknown_error,
            openmp_runtimes=self._openmp_runtimes(records),
        )

    def _with_libraries(self, snapshot: Snapshot, records: list[StepRecord]) -> Snapshot:
        survey = Survey(self._scope, self._host, self._search, self._loaded(records, _TORCH))
        seen = [survey.explain(failure, self._loaded(records, failure.step)) for failure in snapshot.failures]
        incident = self._request.incident
        torch_works = incident is not None and "torch" in incident.imported and "torch" not in incident.importing
        predicted = predict(survey, records, seen, torch_works=torch_works)
        return replace(
            snapshot,
            failures=tuple(merge([*seen, *predicted.failures])),
            libraries=survey.libraries(self._driver_lookups),
            unchecked=tuple(predicted.unchecked),
        )

    def _with_tries(self, snapshot: Snapshot) -> Snapshot:
        made = [tried for tried in self._tried if tried.was_made]
        late = tuple(library for tried in made for library in late_libraries(tried, self._scope, self._search))
        unchecked = [entry for tried in self._tried for entry in tried.unchecked]
        unchecked += [Unchecked(str(step), "this torch has none") for step in self._trier.unsuitable]
        if self._trier.wanted and not self._tried:
            steps = ", ".join(str(entry.step) for entry in self._trier.wanted)
            unchecked.append(Unchecked(steps, "the imports fail first"))
        # Two unknown errors of torch count as one elsewhere, but those of two tries are two faults.
        said = {failure.words for failure in snapshot.failures}
        steps_with_failure = {failure.step for failure in snapshot.failures}
        merged_away = [
            failure
            for tried in made
            for failure in tried.failures
            if failure.step not in steps_with_failure and failure.words not in said
        ]
        is_plain_check = not self._request.incident and not self._request.log and snapshot.passed(COMPUTE)
        return replace(
            snapshot,
            failures=(*snapshot.failures, *merged_away),
            attempts=(*snapshot.attempts, *(tried.record.attempt for tried in made)),
            libraries=(*snapshot.libraries, *(library for library in late if not snapshot.library_at(library.path))),
            unchecked=(*snapshot.unchecked, *unchecked),
            tries=tries.Tries(self._trier.untried if is_plain_check else (), late),
        )

    def _loaded(self, records: list[StepRecord], step: Step | None) -> list[str]:
        """Return the libraries in the probe after that step, or else in the user's process."""
        for record in (*records, *(tried.record for tried in self._tried)):
            if record.step == step:
                return record.loaded
        return list(self._request.incident.loaded) if self._request.incident else []

    def _openmp_runtimes(self, records: list[StepRecord]) -> tuple[Library, ...]:
        loaded = distinct([*self._loaded([], None), *(path for record in records for path in record.loaded)])
        runtimes = filter(libraries.is_openmp, loaded)
        return tuple(Library(paths.basename(path), path, owner=self._site.owner(path)) for path in runtimes)

    def _unread(self) -> Iterator[Unchecked]:
        unreadable = self._files.unreadable
        for why, files in grouped(unreadable, lambda path: unreadable[path]).items():
            more = f" and {len(files) - 1} more" if len(files) > 1 else ""
            yield Unchecked(paths.short(files[0]) + more, why)

    def _programs_not_run(self) -> Iterator[Unchecked]:
        if programs := ", ".join(self._request.programs):
            why = "only the imports were checked; to check the rest, use `torchdoctor run -- COMMAND`"
            yield Unchecked(f"running {programs}", why)

    def _untried(self, records: list[StepRecord]) -> Iterator[Unchecked]:
        incident = self._request.incident
        if self._request.quick and incident and incident.was_interrupted:
            yield Unchecked("the imports and the driver", "the program was interrupted, so only files were read")
        elif self._request.quick:
            yield Unchecked("the imports and the driver", "--quick only reads files")
        if not records:
            return
        plan, tried = self._prober.plan, [record.step for record in records]
        if skipped := [step.name for step in (*plan.first, *plan.then) if step.kind == "import" and step not in tried]:
            yield Unchecked(f"importing {', '.join(skipped)}", f"{tried[-1]} fails first; their files were checked")
        unclear = [subject.name for subject in self._scope.subjects if subject.modules and not subject.library]
        if unclear and not self._request.modules:
            why = "no library was found in it, and a script would run; name a module to import it"
            yield Unchecked(f"importing {', '.join(unclear)}", why)
