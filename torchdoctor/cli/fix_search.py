"""Start the search that the options of `fix` ask for."""

from __future__ import annotations

import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace

from torchdoctor.cli import inputs
from torchdoctor.cli.dialogue import agrees, can_ask, say
from torchdoctor.collect.state_folder import pending_folder
from torchdoctor.model.errors import InputError
from torchdoctor.model.names import is_program
from torchdoctor.model.request import Policy, Request
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.render import terminal
from torchdoctor.repair.sandbox.copies import Copy
from torchdoctor.repair.sandbox.processes import can_confine_programs
from torchdoctor.repair.search.pins import Options
from torchdoctor.repair.search.proof import Searched, prove
from torchdoctor.repair.search.results import error_of
from torchdoctor.repair.search.targets import Command, Imports, Target
from torchdoctor.repair.trial import as_writable, copy_for
from torchdoctor.verdict import Verdict, verdict_on

_PROTECTED = (
    "It cannot change your files. It can use the network, the GPU, and the caches of Hugging Face and torch.hub."
)
_EXPOSED = (
    "This system cannot stop it from writing to your data folders, or to files that it names by an absolute path."
)


@dataclass(frozen=True)
class Start:
    verdict: Verdict  # on the real environment
    copy: Copy | None = None


@contextmanager
def started(policy: Policy, options: Namespace) -> Iterator[Start | None]:
    """Examine the real environment. Yields None if the user does not let the command run."""
    options.with_packages = list(map(inputs.requirement_of, options.with_packages))
    request = inputs.request_of(options)
    snapshot = inputs.examine(replace(request, quick=True))
    if options.argv:
        yield Start(verdict_on(snapshot, policy)) if _may_run(snapshot, options) else None
        return
    # A copy takes about as long as the check, and will most likely be needed.
    with ExitStack() as stack:
        thread = ThreadPoolExecutor(1)
        stack.callback(thread.shutdown, wait=False)
        check, copy = thread.submit(inputs.snapshot_for, options), None
        with suppress(InputError):  # the search says why, if there is one
            if not os.path.exists(pending_folder(snapshot.interpreter)):
                copy = stack.enter_context(copy_for(as_writable(snapshot), (), say, request.programs))
        yield Start(verdict_on(check.result(), policy), copy)


def _may_run(snapshot: Snapshot, options: Namespace) -> bool:
    command, prefix = shlex.join(options.argv), snapshot.interpreter.prefix
    say(f"`{command}` will run several times, in a copy of this folder and of {prefix}.")
    say(_PROTECTED if can_confine_programs() else _EXPOSED)
    if options.allow_write:
        say(f"As you asked, it may write to {', '.join(options.allow_write)}.")
    return agrees("Go on?", options)


@contextmanager
def search(start: Start, policy: Policy, options: Namespace) -> Iterator[Searched]:
    request, verdict = inputs.request_of(options), start.verdict
    target: Target
    if options.argv:
        target = Command(options.argv, request, policy)
        scripts = [word for word in options.argv if is_program(word) and os.path.isfile(word)]
        programs = [*scripts[:1], "__main__.py"]  # the current folder's project counts too
    else:
        for root in verdict.to_fix:
            say(f"{root.severity}[{root.code}]: {root.summary}")
        warnings = frozenset(error_of(root).symptom for root in verdict.to_fix)
        target, programs = Imports(_for_trials(request, verdict.snapshot), policy, warnings), list(request.programs)
    say("")
    with_packages = [wanted for wanted in options.with_packages if "@" not in wanted.specifier]
    with_urls = [wanted for wanted in options.with_packages if wanted not in with_packages]
    wishes = Options(
        options.keep, options.may_change, with_packages, with_urls, options.allow_write, programs, options.trust
    )
    with (
        terminal.progress(sys.stderr) as show,
        prove(target, verdict, wishes, _Terminal(show, options), start.copy) as searched,
    ):
        show("")
        if searched.first and not searched.first.stopped and searched.first.errors:
            say("")
        yield searched


def _for_trials(request: Request, snapshot: Snapshot) -> Request:
    """Only an import proves anything. A package that fails stays a target, even in a release that drops torch."""
    failed = [attempt.step for attempt in snapshot.attempts if attempt.outcome != "passed"]
    packages = (snapshot.package(step.name.partition(".")[0]) for step in failed if step.kind == "import")
    return replace(request, quick=False, also=tuple(package.key for package in packages if package))


@dataclass
class _Terminal:
    show: Callable[[str], None]
    options: Namespace

    def say(self, message: str) -> None:
        self.show("")
        say(message)

    def show_progress(self, message: str) -> None:
        self.show(f"{message}...")

    def agrees(self, question: str) -> bool:
        self.show("")
        if can_ask(self.options):
            return agrees(question, self.options)
        say(f"{question} There is no terminal to ask on, so it is not tried; add --yes to allow it.")
        return False
