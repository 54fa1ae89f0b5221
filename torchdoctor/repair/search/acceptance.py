"""What a plan must not have done on the copy."""

from __future__ import annotations

from dataclasses import replace

from torchdoctor import doctor
from torchdoctor.model.grouping import distinct
from torchdoctor.model.request import Request
from torchdoctor.model.steps import Step
from torchdoctor.planning.operations import CondaInstall, CondaRemove, Install, names_of
from torchdoctor.repair.search.context import SearchContext
from torchdoctor.repair.search.results import Error, error_of
from torchdoctor.repair.search.state import State
from torchdoctor.repair.trial import examine_copy
from torchdoctor.rules.cause import CAUSES
from torchdoctor.verdict import Verdict, verdict_on


def harm_done(state: State) -> str:
    """Say how the state is worse than the start, if it is."""
    start = state.path[0]
    if name := _replaced_in_passing(start, state):
        return f"replaces {start.packages[name]}, which must stay"
    if _loses_backend(start, state):
        return f"replaces {start.snapshot.torch} by a {state.snapshot.torch_build.label} build"
    if name := _losing_gpu_code(start, state):
        return f"replaces {name} by a CPU build"
    for wanted, required_by in state.packages.newly_unmet(start.packages):
        return f"leaves {required_by} without {wanted}, which it requires"
    return ""


class OtherPackages:
    """Checks that torch, all that uses it, and all that a plan could affect still import."""

    def __init__(self, request: Request, context: SearchContext) -> None:
        self._request, self._context = request, context
        self._passed_before: dict[Step, bool] = {}

    def request_for(self, state: State) -> Request:
        also = distinct([*self._request.also, *state.packages.affected_since(state.path[0].packages)])
        return replace(self._request, modules=(), names={}, also=tuple(also), quick=False)

    def examine(self, state: State) -> Verdict:
        """Return the verdict on the copy."""
        snapshot = examine_copy(self.request_for(state), self._context.copy, state.environ)
        return verdict_on(snapshot, self._context.policy)

    def errors_in(self, verdict: Verdict, state: State) -> list[Error]:
        """Return the errors of the steps that fail on the copy, and pass in the real environment."""
        failed = [attempt.step for attempt in verdict.snapshot.attempts if attempt.outcome != "passed"]
        if any(step not in self._passed_before for step in failed):
            before = doctor.examine(self.request_for(state))
            self._passed_before |= {step: before.passed(step) for step in failed}
        broken = [step for step in failed if self._passed_before[step]]
        roots = [root for root in verdict.to_fix if any(failure.step in broken for failure in root.explains)]
        return list(map(error_of, roots)) or [Error(f"{step} fails", (step,)) for step in broken]


def _replaced_in_passing(start: State, state: State) -> str:
    """An installer that resolves for itself can replace torch, or a package from git, although no step names it."""
    if any(isinstance(operation, (CondaInstall, CondaRemove)) for operation in state.operations):
        return ""  # conda's names are its own, and its solver keeps torch's family together
    named = {name for operation in state.operations for name in names_of(operation)}
    for name, before in start.packages.items():
        after = state.packages.get(name)
        is_same = after is not None and (after.version, after.is_direct) == (before.version, before.is_direct)
        if (name == "torch" or before.is_direct) and not is_same and name not in named:
            return name
    return ""


def _loses_backend(start: State, state: State) -> bool:
    """An index can serve another build under the same version. Only a fault with the GPU is a reason to take it."""
    old, new = start.snapshot.torch_build.backend, state.snapshot.torch_build.backend
    if old in ("", "cpu") or new in ("", old):
        return False
    installs = [operation for operation in state.operations if isinstance(operation, Install)]
    is_by_name = any(install.has_torch and install.index for install in installs)
    is_about_gpu = any(CAUSES[root.code].about_devices for root in start.result.verdict.to_fix)
    return not is_by_name and (new == "cpu" or not is_about_gpu)


def _losing_gpu_code(start: State, state: State) -> str:
    """An index may hold the CPU build of an extension that was compiled here for torch's GPU."""
    backend = start.snapshot.torch_build.backend
    if backend in ("", "cpu") or state.snapshot.torch_build.backend != backend:
        return ""
    for old in start.snapshot.extensions:
        new = state.snapshot.package(old.name)
        if old.build and old.build.backend == backend and new and new.build and new.build.backend != backend:
            return str(old)
    return ""
