"""The command line's grammar."""

from __future__ import annotations

import argparse
import math
from collections.abc import Sequence
from typing import Any, NoReturn

from torchdoctor import __version__
from torchdoctor.model.errors import InputError
from torchdoctor.model.names import is_module
from torchdoctor.model.request import DEFAULT_TIMEOUT


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def _module(text: str) -> str:
    name = text.replace("-", "_")
    if not is_module(name):
        raise argparse.ArgumentTypeError(f"{text!r} is not a module's name, such as torch_scatter")
    return name


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < 1e6:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds, such as 60")
    return seconds


_OPTIONS: dict[str, dict[str, Any]] = {
    "modules": {
        "nargs": "*",
        "type": _module,
        "metavar": "MODULE",
        "help": "import these, in this order (default: torch and all that uses it)",
    },
    "--python": {"metavar": "PATH", "help": "examine this interpreter or environment folder"},
    "--from": {"dest": "snapshot", "metavar": "FILE", "help": "judge a saved snapshot, and touch nothing here"},
    "--quick": {"action": "store_true", "help": "read files only; import and load nothing"},
    "--timeout": {
        "type": _seconds,
        "default": DEFAULT_TIMEOUT,
        "metavar": "SECONDS",
        "help": "for each import (default: %(default)g)",
    },
    "--require-gpu": {"action": "store_true", "help": "having no usable accelerator is an error"},
    "--gpu": {
        "action": "append",
        "default": [],
        "metavar": "ARCH",
        "help": "judge for this GPU (sm_89, gfx1100); may be repeated",
    },
    "--driver": {"default": "", "metavar": "VERSION", "help": "judge for this NVIDIA driver (550.54.14)"},
    "--no-extra-index": {"action": "store_true", "help": "plan with the installer's configured index alone"},
    "--strict": {"action": "store_true", "help": "a warning also gives exit status 1"},
    "--ignore": {
        "action": "append",
        "default": [],
        "metavar": "CODE",
        "help": "leave out findings with this code; may be repeated",
    },
    "--text-only": {"action": "store_true", "help": "never look at this machine"},
    "--apply": {"action": "store_true", "help": "carry the plan out, after asking"},
    "--yes": {"action": "store_true", "help": "do not ask"},
    "--user": {"action": "store_true", "help": "in the user's site-packages"},
    "--sitecustomize": {"action": "store_true", "help": "as a block in sitecustomize.py, not a .pth file"},
    "--format": {
        "choices": ("text", "json", "markdown"),
        "default": "text",
        "help": "markdown is a bug report that is safe to post",
    },
    "--json": {
        "dest": "format",
        "action": "store_const",
        "const": "json",
        "default": "text",
        "help": "short for --format json",
    },
    "-v": {"dest": "verbose", "action": "store_true", "help": "show everything"},
    "-o": {"dest": "output", "metavar": "PATH", "help": "write the result there"},
    "file": {"nargs": "?", "default": "-", "metavar": "FILE", "help": "a traceback or log (default: standard input)"},
    "argv": {"nargs": argparse.REMAINDER, "metavar": "-- COMMAND ..."},
    "target": {
        "nargs": "?",
        "default": "torch",
        "metavar": "TARGET",
        "help": "a module, library, folder or wheel (default: torch)",
    },
    "files": {"nargs": "+", "metavar": "FILE", "help": "snapshots, a folder of them, or logs that hold ldd output"},
    "code": {"nargs": "?", "metavar": "CODE"},
    "action": {"choices": ("install", "uninstall", "status")},
}
_LONG_NAMES = {"-v": "--verbose", "-o": "--output"}
_OUTPUT = "--format --json -v -o"
_JUDGING = "--require-gpu --gpu --driver --no-extra-index --strict --ignore"
COMMANDS = {
    "check": (
        "check torch and its extensions (the default)",
        f"modules --python --from --quick --timeout {_JUDGING} {_OUTPUT}",
    ),
    "explain": (
        "explain a pasted traceback or a log",
        f"file --text-only --python --quick --timeout {_JUDGING} {_OUTPUT}",
    ),
    "run": (
        "run a command, and explain it if torch makes it fail",
        f"--quick --timeout --no-extra-index --ignore {_OUTPUT} argv",
    ),
    "fix": (
        "print the plan that mends every error, or carry it out",
        f"modules --apply --yes --python --from --quick --timeout {_JUDGING} {_OUTPUT}",
    ),
    "libs": (
        "show what something loads, from where, and why",
        f"target --python --timeout --no-extra-index --strict --ignore {_OUTPUT}",
    ),
    "snapshot": (
        "save the facts, to judge or compare elsewhere",
        "modules --python --quick --timeout --format --json -o",
    ),
    "diff": ("compare snapshots or ldd listings", f"files {_OUTPUT}"),
    "codes": ("list the causes, or describe one", "code --format --json -o"),
    "hook": ("explain every torch failure of an environment as it happens", "action --python --user --sitecustomize"),
}


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="torchdoctor",
        description="Find out why torch or a torch extension fails, and how to fix it.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"torchdoctor {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    parsers = {
        name: commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        for name, (purpose, _) in COMMANDS.items()
    }
    argv = list(argv)
    if not argv or (argv[0].startswith("-") and argv[0] not in ("-h", "--help", "--version")):
        named = next(
            (
                word
                for before, word in zip(["", *argv], argv)
                if word in COMMANDS and "metavar" not in _OPTIONS.get(before, {})
            ),
            None,
        )
        argv = [argv.pop(argv.index(named)) if named else "check", *argv]
    if argv[0] not in COMMANDS:
        return parser.parse_args(argv)
    command, accepted = parsers[argv[0]], COMMANDS[argv[0]][1].split()
    for name in accepted:
        command.add_argument(name, *filter(None, [_LONG_NAMES.get(name)]), **_OPTIONS[name])
    # Every command can then read every option.
    defaults = {
        settings.get("dest", name.lstrip("-").replace("-", "_")): settings.get("default")
        for name, settings in _OPTIONS.items()
    }
    given = command.parse_args(argv[1:]) if "argv" in accepted else command.parse_intermixed_args(argv[1:])
    return argparse.Namespace(**{**defaults, **vars(given), "command": argv[0]})
