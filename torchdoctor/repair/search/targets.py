"""What must pass for a plan to be proven: some imports, or the user's command."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Union

from torchdoctor.logs.clean import clean, shorten
from torchdoctor.logs.credentials import remove_credentials
from torchdoctor.logs.parse import parse
from torchdoctor.model import codec, paths
from torchdoctor.model.errors import InputError
from torchdoctor.model.failure import Crash, LoadFailure, NotFound, UnknownError
from torchdoctor.model.request import Incident, Policy, Request
from torchdoctor.probes.children import describe_status
from torchdoctor.repair.sandbox.copies import Copy
from torchdoctor.repair.search.blame import connection_error, is_programs_own, machines_fault, refusal_in
from torchdoctor.repair.search.program import Failed, Frame, Ran, position_in, run_program
from torchdoctor.repair.search.results import Error, TargetResult, error_of
from torchdoctor.repair.trial import examine_copy
from torchdoctor.verdict import Verdict, verdict_on

_FRAME = re.compile(r'^[ \t]*File "(.{1,1000})", line (\d+)', re.MULTILINE)
_NEXT_IN_CHAIN = re.compile(
    r"\n(?:The above exception was the direct cause|During handling of the above exception).*\n"
)
_EXCEPTION = re.compile(r"^[A-Za-z_][\w.]*(?:: .*|Error)$", re.MULTILINE)
_NUMBER = re.compile(r"0x[0-9a-f]+|\d+")


@dataclass(frozen=True)
class Imports:
    request: Request
    policy: Policy
    warnings: frozenset[tuple[object, ...]] = frozenset()  # those that the user asks to have fixed

    def run(self, copy: Copy, environ: Mapping[str, str], furthest: TargetResult | None) -> TargetResult:
        return self.judge(verdict_on(examine_copy(self.request, copy, environ), self.policy))

    def judge(self, verdict: Verdict) -> TargetResult:
        errors = list(map(error_of, verdict.to_fix))
        if verdict.report.ok:
            errors = [error for error in errors if error.symptom in self.warnings]
        stopped = "" if errors or verdict.report.ok else "the copy could not be checked"
        return TargetResult(verdict, errors, stopped=stopped, imported=len(verdict.snapshot.passed_steps))


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    request: Request
    policy: Policy

    def run(self, copy: Copy, environ: Mapping[str, str], furthest: TargetResult | None) -> TargetResult:
        """`furthest` is the failure that a run must get past, if there has been one."""
        earlier = Failed(furthest.position, furthest.seconds) if furthest else None
        path = os.pathsep.join([os.path.dirname(copy.untranslate(copy.python)), environ.get("PATH", os.defpath)])
        ran = run_program(self.argv, copy, {**environ, "PATH": path}, self.request.timeout, earlier)
        self._check_uses_copy(ran, copy)
        if ran.ending == "exit" and ran.outcome.status:
            return self._failed(ran, copy, environ, furthest)
        result = TargetResult(verdict_on(examine_copy(replace(self.request, quick=True), copy, environ), self.policy))
        if ran.ending == "exit":
            return replace(result, claim="the command ran to its end, with exit status 0")
        if earlier and ran.ending == "past":
            claim = f"the command was still running after {ran.seconds:.0f} s, and was ended there"
            return replace(result, claim=f"{claim}; it used to fail after {earlier.seconds:.1f} s")
        if earlier:
            return replace(result, stopped=f"the command was not seen to get past the failure in {ran.seconds:.0f} s")
        advice = "Give a shorter command that fails in the same way, or raise --timeout"
        return replace(result, stopped=f"the command did not fail in {ran.seconds:.0f} s. {advice}")

    def _check_uses_copy(self, ran: Ran, copy: Copy) -> None:
        pythons = [process["executable"] for process in ran.outcome.processes if process.get("executable")]
        if pythons and not any(paths.is_within(python, copy.tree.mirror.folder) for python in pythons):
            raise InputError(f"the command runs {pythons[0]}, and not {copy.interpreter.executable}; add --python")

    def _failed(self, ran: Ran, copy: Copy, environ: Mapping[str, str], furthest: TargetResult | None) -> TargetResult:
        outcome = ran.outcome
        raised = next((process for process in outcome.processes if process.get("traceback")), {})
        output = clean(f"{outcome.stderr}\n{outcome.crashes}")
        request = (
            replace(self.request, incident=codec.decode(Incident, raised))
            if raised
            else replace(self.request, log=output)
        )
        snapshot = examine_copy(replace(request, quick=True), copy, environ)
        if any(isinstance(failure, (LoadFailure, Crash)) and failure.observed for failure in snapshot.failures):
            snapshot = examine_copy(request, copy, environ)  # the loader's errors are explained by probing
        verdict = verdict_on(snapshot, self.policy)
        text = copy.untranslate(clean(raised.get("traceback", "")) or output)
        *causes, last = _NEXT_IN_CHAIN.split(text)
        in_worker = causes[-1] if causes and "RemoteTraceback" in causes[-1] else ""  # of a pool
        first = [*causes, last][0]
        frames = _frames_in(f"{last}\n{in_worker}", snapshot.cwd)
        message = _message(last if frames else "", text, outcome.status)
        observed = [failure for failure in snapshot.failures if failure.observed and not failure.swallowed]
        explained = [(failure, root) for root in verdict.to_fix for failure in root.explains if failure.observed]
        explained.sort(key=lambda pair: pair[0] not in observed)
        failure, root = explained[0] if explained else (snapshot.unknown_error, None)
        if failure is None or isinstance(failure, UnknownError):
            # A diagnosis doubts what the user's own line misses, since it may be a typo. A trial can tell.
            failure = next((other for other in parse(last, "probe").failures if isinstance(other, NotFound)), failure)
        exits = [process["exit_stack"] for process in outcome.processes if process.get("exit_stack")]
        position = position_in(frames or [(copy.untranslate(file), line) for file, line in next(iter(exits), ())])
        files = [file for file, _ in frames] or (failure.frames if failure else ())
        symptom = (_NUMBER.sub("", message), position)
        error = Error(
            message, symptom, root, failure, files, raised.get("named", ()), frames, _frames_in(first, snapshot.cwd)
        )
        result = TargetResult(
            verdict,
            [error],
            modules=raised.get("imported", ()),
            position=position,
            seconds=ran.seconds,
            diverted=sorted(copy.programs.diverted),
        )
        if refusal := refusal_in(message, copy):
            return replace(result, stopped=refusal)
        if furthest and result.compared_with(furthest) <= 0:  # the trial's own change may have caused it
            return result
        if is_programs_own(error, snapshot, self.argv, text):
            if furthest is None:
                return replace(result, stopped=f"this is the program's own error: {message}")
            return replace(result, errors=(), claim=f"the command got further, and stopped at its own error: {message}")
        # At the start, a fault of the machine's is reported with its advice, as one for which no plan passes.
        fault = machines_fault(error, verdict) if furthest else ""
        return replace(result, stopped=fault or connection_error(error, first))


Target = Union[Imports, Command]


def _frames_in(traceback: str, cwd: str) -> list[Frame]:
    return [
        (file if file[0] == "<" else os.path.join(cwd, file), int(line)) for file, line in _FRAME.findall(traceback)
    ]


def _message(traceback: str, output: str, status: int) -> str:
    """Return the exception's first line, or else the last line that the command printed."""
    after_frames = traceback[max(traceback.rfind('  File "'), 0) :]
    if match := _EXCEPTION.search(after_frames):
        return shorten(remove_credentials(match[0]), 200)
    ending = f"the command ended with {describe_status(status) or f'exit status {status}'}"
    return shorten(remove_credentials(": ".join([ending, *output.strip().splitlines()[-1:]])), 200)
