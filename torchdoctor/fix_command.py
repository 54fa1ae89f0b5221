"""Whether `fix --prove` has anything to try, and the command that starts it for what failed."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import replace

from torchdoctor.logs.clean import clean
from torchdoctor.logs.credentials import remove_credentials
from torchdoctor.logs.failed_import import failed_import, script_of
from torchdoctor.model.changes import UseEnvironment
from torchdoctor.model.failure import Failure, LoadFailure, MissingName, NotFound
from torchdoctor.model.grouping import distinct
from torchdoctor.model.names import is_module, is_program
from torchdoctor.model.report import Edit, Report, Run, SetEnv
from torchdoctor.model.request import Policy, Request
from torchdoctor.planning import overlay, questions
from torchdoctor.planning.operations import Compile, Install, Move
from torchdoctor.planning.plan import Plan
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.verdict import Verdict

# The causes for which other versions of Python packages are worth a search.
_ABOUT_VERSIONS = ("version-conflict", "not-installed", "numpy-abi-mismatch", "unexplained")


def can_try(planned: Plan) -> bool:
    """Return whether the plan does something, and all of it can be done on a copy."""
    has_effect = any(isinstance(step, (Run, SetEnv, Edit)) for step in planned.steps)
    has_rename = any(isinstance(operation, Move) for operation in planned.operations)
    return has_effect and not has_rename and not planned.has_prerequisite


def may_need_other_versions(root: Diagnosis) -> bool:
    return root.code in _ABOUT_VERSIONS and any(failure.observed for failure in root.explains)


def is_worth_a_search(verdict: Verdict) -> bool:
    """Return whether `fix --prove` has anything to try.

    It has nothing where a file of the user's must be renamed first, or where another environment is the one to use.
    """
    changes = [change for root in verdict.to_fix if root.fixes for change in root.fixes[0]]
    if any(isinstance(change, UseEnvironment) for change in changes):
        return False
    operations = verdict.plan.operations
    if any(isinstance(operation, Move) for operation in operations):
        return False
    installs = any(isinstance(operation, (Install, Compile)) for operation in operations)
    is_overlay = installs and overlay.is_needed(verdict.snapshot)  # its steps are the user's, but a copy can take them
    return is_overlay or can_try(verdict.plan) or any(map(may_need_other_versions, verdict.to_fix))


def offering_proof(verdict: Verdict, request: Request, policy: Policy) -> Report:
    """Return the report, with the command that searches for a fix of the request's error, if there may be one."""
    snapshot = verdict.snapshot
    if verdict.report.ok or not is_worth_a_search(verdict):
        return verdict.report
    failures = [failure for root in verdict.to_fix for failure in root.explains if failure.observed]
    options = [f"--ignore={code}" for code in policy.ignore] + ([] if policy.extra_index else ["--no-extra-index"])
    python, script = snapshot.interpreter.executable or "python", script_of(_error_text(request))
    if command := _command_of(request):
        test = ["--", *command]
    elif targets := _targets(failures, request):
        options, test = ["--prove", *targets, *options], []
    elif script:
        test = ["--", python, script]
    else:
        return verdict.report
    if not snapshot.collected.files:
        return questions.with_target(verdict.report, (python, *questions.FIX, *options, *test))
    if python != sys.executable and python not in test:
        options += ["--python", python]
    return replace(verdict.report, prove=Run((*own_command(), "fix", *options, *test), _variables_to_repeat(verdict)))


def own_command() -> list[str]:
    """Return the words that run torchdoctor from any folder and with no environment active."""
    home = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    is_zipapp = os.path.isfile(home)
    return [sys.executable, home] if is_zipapp else [sys.executable, "-m", "torchdoctor"]


def _targets(failures: Sequence[Failure], request: Request) -> list[str]:
    """Return the imports that fail again in a new process. An error that no import raised has none."""
    targets = failed_import(_error_text(request))
    if not targets:
        targets = [_as_target(failure) for failure in failures if isinstance(failure, NotFound) and not failure.stack]
    if not targets:
        targets = [failure.imported for failure in failures if failure.imported]
    had_torch = request.incident is not None and "torch" in request.incident.imported
    if targets and had_torch and any(isinstance(failure, LoadFailure) for failure in failures):
        targets = ["torch", *targets]  # the libraries that it has loaded may be part of the fault
    return distinct(target for target in targets if is_module(target.replace(":", ".")) and not is_program(target))


def _command_of(request: Request) -> Sequence[str]:
    """Return the command that failed, unless it holds a secret: reports get posted."""
    command = request.command or (request.incident.argv if request.incident else ())
    return command if remove_credentials(" ".join(command)) == " ".join(command) else ()


def _variables_to_repeat(verdict: Verdict) -> dict[str, str]:
    """Return the variables that the search must be given to meet the same fault.

    A job script may have set them, so that the user's shell would not show the fault.
    """
    blamed = [culprit.name for root in verdict.to_fix for culprit in root.culprits if culprit.kind == "variable"]
    set_for_it = {name: value for name, value in verdict.snapshot.variables.items() if value != os.environ.get(name)}
    set_for_it.pop("PATH", None)
    return set_for_it | {name: value for name, value in verdict.snapshot.variables.items() if name in blamed}


def _error_text(request: Request) -> str:
    return clean(request.incident.traceback) if request.incident and request.has_traceback else request.log


def _as_target(failure: NotFound) -> str:
    return f"{failure.module}:{failure.name}" if isinstance(failure, MissingName) else failure.module
