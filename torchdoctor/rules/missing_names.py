"""Look up a missing module, name or argument in the table of names, and find which package needs it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from torchdoctor.knowledge import companions, name_history
from torchdoctor.knowledge.name_history import History
from torchdoctor.model import paths
from torchdoctor.model.failure import Failure, MissingModule, MissingName
from torchdoctor.model.names import canonical
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules.queries import is_absent

UNEXPECTED_KEYWORD = "python.unexpected-keyword"
# These pass on whatever arguments they are given.
_FORWARDER = re.compile(
    r"[\\/](?:torch[\\/](?:nn[\\/](?:modules[\\/]module|parallel[\\/]\w{1,30})|utils[\\/](?:_contextlib|checkpoint)"
    r"|autograd[\\/]grad_mode|amp[\\/]autocast_mode|_dynamo[\\/]eval_frame)"
    r"|accelerate[\\/](?:hooks|utils[\\/]operations))\.py$"
)
_CUDA_FUNCTIONS = ("_cuda_getDevice", "_cuda_getDeviceCount", "_cuda_resetPeakMemoryStats", "_cuda_setDevice")
_MOST_WRAPPERS = 2  # files of the provider's own decorators, between the caller and the function


@dataclass(frozen=True)
class RequiredName:
    what: str
    history: History
    user: str  # the distribution that needs it; empty for the program's own code
    file: str  # of that user


def need_of(snapshot: Snapshot, failure: Failure) -> RequiredName | None:
    if isinstance(failure, MissingModule) and (history := name_history.of_module(failure.module)):
        return RequiredName(failure.module, history, failure.package, failure.needed_by)
    if isinstance(failure, MissingName):
        return _name(snapshot, failure)
    if failure.message_id == UNEXPECTED_KEYWORD:
        return _argument(snapshot, failure, failure.values["function"], failure.values["keyword"])
    return None


def is_of_gpu_builds(failure: MissingName) -> bool:
    """Return whether every build of torch for CUDA has it, so that no version is at fault."""
    return failure.module == "torch._C" and failure.name in _CUDA_FUNCTIONS


def is_forwarder(path: str) -> bool:
    return _FORWARDER.search(path) is not None


def _name(snapshot: Snapshot, failure: MissingName) -> RequiredName | None:
    if failure.is_circular:
        return None
    history = name_history.of_name(failure.module, failure.name)
    provider = history.provider if history else canonical(companions.distribution_for(failure.top_module))
    what = failure.name if failure.by_import else f"{failure.module}.{failure.name}"
    if failure.by_import or canonical(failure.package) != provider:
        return RequiredName(what, history, failure.package, failure.needed_by) if history else None
    # The module's own `__getattr__` raises on behalf of whoever asked it.
    asker = _caller(snapshot, failure, provider)
    user = _owner(snapshot, asker)
    if history:
        return RequiredName(what, history, user, asker) if asker and not _is_in_installed(snapshot, history) else None
    is_from_top = paths.parts(failure.needed_by)[-2:] == [failure.module, "__init__.py"]
    return RequiredName(what, History(provider, spans=()), user, asker) if user and is_from_top else None


def _argument(snapshot: Snapshot, failure: Failure, function: str, keyword: str) -> RequiredName | None:
    """Look up an unexpected keyword argument.

    The function has no frame of its own, so the table alone tells whose it is.
    """
    histories = name_history.of_argument(function, keyword)
    histories = [history for history in histories if not is_absent(snapshot, history.provider)]
    is_bare_method = function.startswith("__") or function == "forward"
    if is_bare_method:
        histories = [history for history in histories if snapshot.package(history.provider)]
    if len(set(histories)) != 1 or _is_in_installed(snapshot, histories[0]):
        return None
    caller = _caller(snapshot, failure, histories[0].provider)
    user = _owner(snapshot, caller)
    is_common_word = function.isalpha() or is_bare_method  # so the program may have a function of that name itself
    is_raised_in_provider = bool(failure.frames) and not caller
    if not user and (is_common_word or is_raised_in_provider):
        return None
    return RequiredName(f"the argument {keyword} of {function}()", histories[0], user, caller)


def _is_in_installed(snapshot: Snapshot, history: History) -> bool:
    provider = snapshot.package(history.provider)
    return provider is not None and history.is_in(provider.version)


def _caller(snapshot: Snapshot, failure: Failure, provider: str) -> str:
    """Return the file that turned to the provider, unless the error arose deep inside that."""
    files = [path for path in (*failure.frames, failure.needed_by) if not paths.looks_standard(path)]
    wrappers: set[str] = set()
    for path in reversed(files):
        if is_forwarder(path):
            continue
        if canonical(_owner(snapshot, path)) != provider:
            return path if len(wrappers) <= _MOST_WRAPPERS else ""
        wrappers.add(path)
    return ""


def _owner(snapshot: Snapshot, path: str) -> str:
    site, top = paths.split_site(path)
    if not site:
        return ""
    package = snapshot.package(top)
    return package.name if package else companions.distribution_for(top)
