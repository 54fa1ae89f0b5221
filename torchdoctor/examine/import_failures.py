"""Read the steps of the import probe as Failures."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.examine.scope import Scope
from torchdoctor.examine.step_records import CHECKS, StepRecord
from torchdoctor.knowledge import libraries
from torchdoctor.knowledge.messages import is_about_devices, messages
from torchdoctor.messages import parse
from torchdoctor.messages.clean import clean
from torchdoctor.model import failure as kinds
from torchdoctor.model import paths
from torchdoctor.model.failure import Failure
from torchdoctor.model.snapshot import Unchecked
from torchdoctor.probes.children import describe_status
from torchdoctor.probes.scripts.network import REFUSAL


class FailureReader:
    def __init__(self, scope: Scope, timeout: float) -> None:
        self.scope, self.timeout = scope, timeout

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
        if not step.was_refused or step.error == "":
            return False
        if REFUSAL in (step.error or ""):
            return True
        return not any(map(_is_unrelated_to_network, self._failures(step)))

    def _failures(self, step: StepRecord) -> list[Failure]:
        owner = self.scope.site.owner
        outcome = step.attempt.outcome
        raised = parse.parse(clean(step.error or ""), "probe", owner).failures
        printed = [
            replace(failure, swallowed=outcome == "passed")
            for failure in parse.parse(clean(step.output), "probe", owner).failures
            if _counts_when_printed(failure, step)
        ]
        hidden = list(self._failed_loads(step, raised))
        if outcome == "failed" and not raised:
            last_line = clean(step.error or "").rpartition("\n")[2][:300]
            raised = [parse.unrecognised(kinds.EXCEPTION, "", last_line, clean(step.error or ""), owner)]
        elif outcome in ("crashed", "hung"):
            raised = [self._ending(step)]
        by_step = self.scope.site.providing("torch" if step.name in CHECKS else step.name)
        default = by_step.name if by_step else ""
        return [
            failure if failure.package or failure.frames else replace(failure, package=default)
            for failure in (*hidden, *raised, *printed)
        ]

    def _ending(self, step: StepRecord) -> Failure:
        owner = self.scope.site.owner
        if step.attempt.outcome == "hung":
            kind, subject, words = kinds.HANG, "", f"no answer after {self.timeout:g} seconds"
        else:
            subject = describe_status(step.status or 0) or f"exit status {step.status}"
            said = [line for line in clean(step.output).partition("Fatal Python error")[0].splitlines() if line.strip()]
            kind, words = (
                kinds.CRASH,
                f"the process ended with {subject}" + "".join(f", after: {line[:200]}" for line in said[-1:]),
            )
        failure = parse.unrecognised(kind, subject, words, clean(step.output), owner)
        opened = next((path for path, error in step.loads.items() if error is None), "")
        return replace(failure, opened=opened, package=owner(opened) or failure.package)

    def _failed_loads(self, step: StepRecord, raised: list[Failure]) -> Iterator[Failure]:
        """The loader's own words, for each binary whose failure matters."""
        owner = self.scope.site.owner
        succeeded = [path for path, error in step.loads.items() if error == ""]
        for path, error in step.loads.items():
            if not error or variant_group(path) in map(variant_group, succeeded):
                continue
            package = owner(path)
            failures = parse.parse(clean(error), "probe", owner).failures or [
                Failure(kinds.INIT_FAILED, needer=path, words=clean(error)[:300], source="probe")
            ]
            failure = replace(failures[0], opened=path, package=failures[0].package or package)
            reported = [each for each in raised if (each.kind, each.subject) == (failure.kind, failure.subject)]
            if reported or error in (step.error or ""):
                known = reported[0] if reported else failure
                yield replace(failure, frames=known.frames, stack=known.stack, package=failure.package or known.package)
            elif self._is_extension_file(path):
                is_spare_part = libraries.is_optional(failure.subject) and package in map(owner, succeeded)
                if not is_spare_part:
                    yield replace(failure, swallowed=step.error == "")

    def _is_extension_file(self, path: str) -> bool:
        binary = self.scope.files.binary(path)
        owner = self.scope.site.get(self.scope.site.owner(path))
        if owner is None or owner is self.scope.torch or not os.path.exists(path):
            return False
        return (
            any(map(libraries.is_torch, binary.needed))
            if binary and not binary.truncated
            else owner in self.scope.subjects
        )


def _counts_when_printed(failure: Failure, step: StepRecord) -> bool:
    """A printed traceback was handled by its package, and warnings about the GPU say less than our own look at it."""
    message = messages().get(failure.kind)
    if not message:
        return failure.kind in kinds.LOADER_KINDS and step.attempt.outcome == "crashed"
    return step.error != "" or not is_about_devices(message.code)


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
