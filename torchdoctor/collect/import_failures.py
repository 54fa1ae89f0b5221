"""Read the steps of the import probe as Failures."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.collect.scope import Scope
from torchdoctor.collect.step_records import CHECKS, StepRecord
from torchdoctor.knowledge import libraries
from torchdoctor.knowledge.messages import is_about_devices, messages
from torchdoctor.logs import parse
from torchdoctor.logs.clean import clean, shorten
from torchdoctor.model import failure as kinds
from torchdoctor.model import paths
from torchdoctor.model.failure import Failure
from torchdoctor.model.snapshot import Unchecked
from torchdoctor.probes.children import describe_status
from torchdoctor.probes.scripts.network import REFUSAL


class FailureReader:
    def __init__(self, scope: Scope, timeout: float) -> None:
        self._scope, self._timeout = scope, timeout
        self._owner = scope.site.owner

    def failures(self, steps: list[StepRecord]) -> list[Failure]:
        judged = [step for step in steps if not self.needs_network(step)]
        return parse.merge(replace(failure, module=step.name) for step in judged for failure in self._failures(step))

    def unchecked(self, steps: list[StepRecord]) -> Iterator[Unchecked]:
        why = "it asked for the network, which a check does not use"
        for step in filter(self.needs_network, steps):
            if step.name in CHECKS:
                yield Unchecked(step.name, why)
            else:
                yield Unchecked(f"importing {step.name}", f'{why}; `python -c "import {step.name}"` will tell')

    def needs_network(self, step: StepRecord) -> bool:
        """It was refused the network and then failed, in a way that the refusal could explain."""
        if not step.was_refused or step.passed:
            return False
        if REFUSAL in (step.error or ""):
            return True
        return not any(map(_is_unrelated_to_network, self._failures(step)))

    def _failures(self, step: StepRecord) -> list[Failure]:
        raised = self._parse(step.error or "")
        failures = list(self._failed_loads(step, raised))
        if step.error is None:
            failures.append(self._crash_or_hang(step))
        elif raised:
            failures += raised
        elif step.error:
            failures.append(self._unknown_exception(step.error))
        for failure in self._parse(step.output):
            if _counts_when_printed(failure, step):
                failures.append(replace(failure, swallowed=step.passed))
        return [self._with_package(failure, step) for failure in failures]

    def _parse(self, text: str) -> list[Failure]:
        return parse.parse(clean(text), "probe", self._owner).failures

    def _with_package(self, failure: Failure, step: StepRecord) -> Failure:
        """A failure that names no package and has no stack belongs to the package of its step."""
        if failure.package or failure.frames:
            return failure
        provider = self._scope.site.providing("torch" if step.name in CHECKS else step.name)
        return replace(failure, package=provider.name if provider else "")

    def _unknown_exception(self, traceback: str) -> Failure:
        text = clean(traceback)
        last_line = text.rpartition("\n")[2]
        return parse.unrecognised(kinds.EXCEPTION, "", shorten(last_line, 300), text, self._owner)

    def _crash_or_hang(self, step: StepRecord) -> Failure:
        output = clean(step.output)
        if step.attempt.outcome == "hung":
            words = f"no answer after {self._timeout:g} seconds"
            failure = parse.unrecognised(kinds.HANG, "", words, output, self._owner)
        else:
            ending = describe_status(step.status or 0) or f"exit status {step.status}"
            words = f"the process ended with {ending}"
            before_dump = output.partition("Fatal Python error")[0]
            if last_line := before_dump.strip().rpartition("\n")[2]:
                words += f", after: {shorten(last_line, 200)}"
            failure = parse.unrecognised(kinds.CRASH, ending, words, output, self._owner)
        opened = next((path for path, error in step.loads.items() if error is None), "")
        return replace(failure, opened=opened, package=self._owner(opened) or failure.package)

    def _failed_loads(self, step: StepRecord, raised: list[Failure]) -> Iterator[Failure]:
        """The loader's own words, for each binary whose failure matters."""
        succeeded = [path for path, error in step.loads.items() if error == ""]
        working_groups = set(map(variant_group, succeeded))
        for path, error in step.loads.items():
            if not error or variant_group(path) in working_groups:
                continue
            failure = self._load_failure(path, error)
            same = next((other for other in raised if _is_same(other, failure)), None)
            if same:
                yield replace(failure, frames=same.frames, stack=same.stack, package=failure.package or same.package)
            elif error in (step.error or ""):
                yield failure
            elif self._is_extension_file(path):
                loaded_another_file = self._owner(path) in map(self._owner, succeeded)
                if not (libraries.is_optional(failure.subject) and loaded_another_file):
                    yield replace(failure, swallowed=step.passed and self._was_imported(path, step))

    def _was_imported(self, binary: str, step: StepRecord) -> bool:
        """Whether the binary's own package got through its import. Another may have gone on without that."""
        package = self._scope.site.get(self._owner(binary))
        return package is not None and next(iter(package.modules), "") in step.imported

    def _load_failure(self, path: str, error: str) -> Failure:
        if known := self._parse(error):
            failure = known[0]
        else:
            failure = Failure(kinds.INIT_FAILED, needer=path, words=shorten(clean(error), 300), source="probe")
        return replace(failure, opened=path, package=failure.package or self._owner(path))

    def _is_extension_file(self, path: str) -> bool:
        package = self._scope.site.get(self._owner(path))
        if package is None or package is self._scope.torch or not os.path.exists(path):
            return False
        binary = self._scope.files.binary(path)
        if binary and not binary.truncated:
            return any(map(libraries.is_torch, binary.needed))
        return package in self._scope.subjects


def _is_same(first: Failure, second: Failure) -> bool:
    return (first.kind, first.subject) == (second.kind, second.subject)


def _counts_when_printed(failure: Failure, step: StepRecord) -> bool:
    """A printed traceback was handled by its package, and warnings about the GPU say less than our own look at it."""
    message = messages().get(failure.kind)
    if not message:
        return failure.kind in kinds.LOADER_KINDS and step.attempt.outcome == "crashed"
    return not (step.passed and is_about_devices(message.code))


def _is_unrelated_to_network(failure: Failure) -> bool:
    """A package that gives up on a download raises an error of its own, exits, or retries without end."""
    if failure.opened:
        return True
    if failure.kind == kinds.CRASH:
        return not failure.subject.startswith("exit status")
    return failure.kind not in (kinds.EXCEPTION, kinds.HANG)


def variant_group(path: str) -> str:
    """Equal for files of which a package needs only one, such as a library for each FFmpeg or each torch."""
    return paths.short(path).translate(str.maketrans("", "", "0123456789"))
