"""Read the steps of the import probe as Failures."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.collect.importing.step_records import StepRecord
from torchdoctor.collect.packages.scope import Scope
from torchdoctor.knowledge import libraries
from torchdoctor.logs import parse
from torchdoctor.logs.clean import clean, shorten
from torchdoctor.logs.merging import merge
from torchdoctor.logs.tracebacks import Stacks
from torchdoctor.model import paths
from torchdoctor.model.failure import (
    Crash,
    Failure,
    Hang,
    InitFailed,
    LoadFailure,
    MissingModule,
    MissingName,
    NotFound,
    Reported,
    UnknownError,
)
from torchdoctor.model.snapshot import Unchecked
from torchdoctor.probes.children import describe_status
from torchdoctor.probes.scripts.network import REFUSAL


class FailureReader:
    def __init__(self, scope: Scope, timeout: float) -> None:
        self._scope, self._timeout = scope, timeout
        self._owner = scope.site.owner

    def failures(self, records: list[StepRecord]) -> list[Failure]:
        judged = [record for record in records if not self.needs_network(record)]
        found = [replace(failure, step=record.step) for record in judged for failure in self._failures(record)]
        return merge(found)

    def unchecked(self, records: list[StepRecord]) -> Iterator[Unchecked]:
        why = "it asked for the network, which a check does not use"
        for record in filter(self.needs_network, records):
            if record.step.kind == "check":
                yield Unchecked(str(record.step), why)
            else:
                module = record.step.name
                yield Unchecked(f"importing {module}", f'{why}; `python -c "import {module}"` will tell')

    def needs_network(self, record: StepRecord) -> bool:
        """Return whether the step was refused the network, and then failed in a way that this could explain."""
        if not record.was_refused or record.passed:
            return False
        if REFUSAL in (record.error or ""):
            return True
        return not any(map(_is_unrelated_to_network, self._failures(record)))

    def _failures(self, record: StepRecord) -> list[Failure]:
        raised = self._parse(record.error or "")
        failures = list(self._failed_loads(record, raised))
        if record.error is None:  # the step never ended
            failures.append(self._crash_or_hang(record))
        elif raised:
            failures += raised
        elif record.error:
            failures.append(self._unknown_exception(record.error))
        for failure in self._parse(record.output):
            if _counts_when_printed(failure, record):
                failures.append(replace(failure, swallowed=record.passed))
        return [_with_causes(self._with_package(failure, record), record) for failure in failures]

    def _parse(self, text: str) -> list[Failure]:
        return parse.parse(clean(text), "probe", self._owner).failures

    def _with_package(self, failure: Failure, record: StepRecord) -> Failure:
        """Attribute a failure that names no package and has no stack to the package of its step."""
        if failure.package or failure.frames or (record.step.kind == "import" and _is_asked_by_user(failure)):
            return failure
        provider = self._scope.site.providing("torch" if record.step.kind == "check" else record.step.name)
        return replace(failure, package=provider.name if provider else "")

    def _unknown_exception(self, traceback: str) -> Failure:
        text = clean(traceback)
        raised = Stacks(text).exceptions()
        # The last line of a long message is seldom the one that says what went wrong.
        words = raised[-1].words if raised else text.rpartition("\n")[2]
        return parse.on_last_stack(UnknownError(words=shorten(words, 300), source="probe"), text, self._owner)

    def _crash_or_hang(self, record: StepRecord) -> Failure:
        output = clean(record.output)
        if record.attempt.outcome == "hung":
            failure: Failure = Hang(words=f"no answer after {self._timeout:g} seconds", source="probe")
        else:
            failure = _crash(record.status, output)
        failure = parse.on_last_stack(failure, output, self._owner)
        being_loaded = next((path for path, error in record.loads.items() if error is None), "")
        return replace(failure, opened=being_loaded, package=self._owner(being_loaded) or failure.package)

    def _failed_loads(self, record: StepRecord, raised: list[Failure]) -> Iterator[Failure]:
        """Yield the loader's own words, for each binary whose failure matters."""
        succeeded = [path for path, error in record.loads.items() if error == ""]
        working_groups = set(map(variant_group, succeeded))
        for path, error in record.loads.items():
            if not error or variant_group(path) in working_groups:
                continue
            failure = self._load_failure(path, error)
            same = next((other for other in raised if _is_same(other, failure)), None)
            if same:
                yield replace(failure, frames=same.frames, stack=same.stack, package=failure.package or same.package)
            elif error in (record.error or ""):
                yield failure
            elif self._is_extension_file(path) and not self._is_optional_part(path, failure, succeeded):
                went_on = record.passed or self._failed_elsewhere(path, raised)
                yield replace(failure, swallowed=went_on and self._was_imported(path, record))

    def _failed_elsewhere(self, binary: str, raised: list[Failure]) -> bool:
        """Return whether the step ended on a module or a name that this binary could not have supplied."""
        owner = self._owner(binary)
        for failure in raised:
            is_owners_name = isinstance(failure, MissingName) and failure.provider_package == owner
            if not isinstance(failure, NotFound) or is_owners_name or owner in failure.stack:
                return False
        return bool(raised)

    def _is_optional_part(self, path: str, failure: Failure, succeeded: list[str]) -> bool:
        """Return whether the file lacks a library that is known to be optional, and another of its package did load."""
        return libraries.is_optional(failure.subject) and self._owner(path) in map(self._owner, succeeded)

    def _was_imported(self, binary: str, record: StepRecord) -> bool:
        """Return whether the binary's own package was imported.

        A step also passes if its module catches that failure.
        """
        package = self._scope.site.get(self._owner(binary))
        return package is not None and next(iter(package.modules), "") in record.imported

    def _load_failure(self, path: str, error: str) -> Failure:
        if known := self._parse(error):
            failure = known[0]
        else:
            failure = InitFailed(needed_by=path, words=shorten(clean(error), 300), source="probe")
        return replace(failure, opened=path, package=failure.package or self._owner(path))

    def _is_extension_file(self, path: str) -> bool:
        package = self._scope.site.get(self._owner(path))
        if package is None or package is self._scope.torch or not os.path.exists(path):
            return False
        binary = self._scope.files.binary(path)
        if binary and not binary.truncated:
            return any(map(libraries.is_torch, binary.needed))
        return package in self._scope.subjects


def _with_causes(failure: Failure, record: StepRecord) -> Failure:
    if not isinstance(failure, UnknownError):
        return failure
    raised = Stacks(clean(record.error or "")).exceptions()
    return replace(failure, causes=tuple(shorten(cause.words, 300) for last in raised for cause in last.earlier))


def _is_asked_by_user(failure: Failure) -> bool:
    """Whether, having no stack, it is the miss of a target such as `module:name` or `package.module`."""
    if isinstance(failure, MissingName):
        return failure.by_import
    return isinstance(failure, MissingModule) and "." in failure.module


def _crash(status: int | None, output: str) -> Crash:
    ending = describe_status(status or 0) or f"exit status {status}"
    words = f"the process ended with {ending}"
    before_dump = output.partition("Fatal Python error")[0]
    if last_line := before_dump.strip().rpartition("\n")[2]:
        words += f", after: {shorten(last_line, 200)}"
    return Crash(words=words, source="probe", ending=ending)


def _is_same(first: Failure, second: Failure) -> bool:
    return first.kind == second.kind and first.subject == second.subject


def _counts_when_printed(failure: Failure, record: StepRecord) -> bool:
    """Return whether a failure counts although it was only printed, and not raised.

    A printed traceback was handled by its package. A library's own message, or the loader's last words, count.
    """
    if isinstance(failure, LoadFailure):
        return record.attempt.outcome == "crashed"
    return isinstance(failure, Reported)


def _is_unrelated_to_network(failure: Failure) -> bool:
    """Return whether refusing the network cannot explain the failure.

    A package that gives up on a download raises an error of its own, exits, or retries without end.
    """
    if failure.opened:
        return True
    if isinstance(failure, Crash):
        return not failure.ending.startswith("exit status")
    return not isinstance(failure, (UnknownError, Hang))


def variant_group(path: str) -> str:
    """Return a key that is equal for files of which a package needs only one, such as a library for each FFmpeg."""
    return paths.short(path).translate(str.maketrans("", "", "0123456789"))
