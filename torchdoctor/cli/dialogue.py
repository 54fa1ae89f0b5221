"""What `fix` says and asks while it works. It goes to stderr, so that stdout holds only the result."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterable

from torchdoctor.model.report import PlanStep
from torchdoctor.render import terminal, text


def say(message: str) -> None:
    terminal.write(sys.stderr, "\n".join(map(terminal.safe, message.split("\n"))) + "\n")


def list_steps(heading: str, steps: Iterable[PlanStep], shell: str) -> None:
    if lines := list(text.steps(steps, shell)):
        say("\n".join([heading, *lines]))


def can_ask(options: Namespace) -> bool:
    """Return whether a question would get an answer, from --yes or from a terminal."""
    return bool(options.yes) or (sys.stdin is not None and sys.stdin.isatty())


def agrees(question: str, options: Namespace) -> bool:
    if options.yes:
        return True
    terminal.write(sys.stderr, f"\n{question} [y/N] ")
    return sys.stdin.readline().strip().lower() in ("y", "yes")
