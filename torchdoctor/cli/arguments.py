"""The command line's grammar."""

from __future__ import annotations

import argparse
import math
from collections.abc import Sequence
from typing import Any, NoReturn

from torchdoctor import __version__
from torchdoctor.model import tries
from torchdoctor.model.errors import InputError
from torchdoctor.model.names import is_module, is_program
from torchdoctor.model.request import DEFAULT_TIMEOUT


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def _target(text: str) -> str:
    if is_program(text):
        return text
    target = text.replace("-", "_")
    module, colon, name = target.partition(":")
    if not is_module(module) or (colon and not name.isidentifier()):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a module's name, such as torch_scatter, nor module:name, a script or a notebook"
        )
    return target


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < 1e6:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds, such as 60")
    return seconds


def _tries(text: str) -> list[str]:
    names = text.split(",")
    for name in names:
        if name not in (*tries.NAMES, tries.ALL):
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(tries.NAMES)} or {tries.ALL}")
    return names


def _parent(*names: str, **settings: Any) -> _Parser:
    """One argument, which a command takes by listing this parser among its parents."""
    parser = _Parser(add_help=False)
    parser.add_argument(*names, **settings)
    return parser


_MODULES = _parent(
    "modules",
    nargs="*",
    type=_target,
    metavar="TARGET",
    help="a module, module:name, script or notebook to import, in this order (default: torch and all that uses it)",
)
_LOG = _parent("file", nargs="?", default="-", metavar="FILE", help="a traceback or log (default: standard input)")
_COMMAND_LINE = _parent("argv", nargs=argparse.REMAINDER, metavar="-- COMMAND ...")
_TARGET = _parent(
    "target", nargs="?", default="torch", metavar="TARGET", help="a module, library, folder or wheel (default: torch)"
)
_FILES = _parent("files", nargs="+", metavar="FILE", help="snapshots, a folder of them, or logs that hold ldd output")
_CODE = _parent("code", nargs="?", metavar="CODE")
_ACTION = _parent("action", choices=("install", "uninstall", "status"))

_PYTHON = _parent("--python", metavar="PATH", help="examine this interpreter or environment folder")
_FROM = _parent("--from", dest="snapshot", metavar="FILE", help="judge a saved snapshot, and touch nothing here")
_QUICK = _parent("--quick", action="store_true", help="read files only; import and load nothing")
_TIMEOUT = _parent(
    "--timeout",
    type=_seconds,
    default=DEFAULT_TIMEOUT,
    metavar="SECONDS",
    help="for each import, try or run of a command (default: %(default)g)",
)
_TRY = _parent(
    "--try",
    dest="tries",
    action="extend",
    type=_tries,
    default=[],
    metavar="WHAT",
    help=f"also try {', '.join(tries.NAMES)} or {tries.ALL}; may be repeated",
)
_REQUIRE_GPU = _parent("--require-gpu", action="store_true", help="having no usable accelerator is an error")
_GPU = _parent(
    "--gpu", action="append", default=[], metavar="ARCH", help="judge for this GPU (sm_89, gfx1100); may be repeated"
)
_DRIVER = _parent("--driver", default="", metavar="VERSION", help="judge for this NVIDIA driver (550.54.14)")
_NO_EXTRA_INDEX = _parent(
    "--no-extra-index", action="store_true", help="plan with the installer's configured index alone"
)
_STRICT = _parent("--strict", action="store_true", help="a warning also gives exit status 1")
_IGNORE = _parent(
    "--ignore", action="append", default=[], metavar="CODE", help="leave out findings with this code; may be repeated"
)
_TEXT_ONLY = _parent("--text-only", action="store_true", help="never look at this machine")
_APPLY = _parent("--apply", action="store_true", help="carry the plan out, after asking")
_UNDO = _parent("--undo", action="store_true", help="take back the last --apply, after asking")
_PROVE = _parent("--prove", action="store_true", help="search for a plan that passes on a copy; change nothing")
_KEEP = _parent(
    "--keep", action="append", default=[], metavar="NAME", help="do not change this package; may be repeated"
)
_MAY_CHANGE = _parent(
    "--may-change", action="append", default=[], metavar="NAME", help="give up its pin, if need be; may be repeated"
)
_TRUST = _parent(
    "--trust", action="append", default=[], metavar="NAME", help="allow any index's build of it; may be repeated"
)
_WITH = _parent(
    "--with",
    dest="with_packages",
    action="append",
    default=[],
    metavar="REQUIREMENT",
    help="install this on a copy, and check the copy; may be repeated",
)
_WITH_REQUIREMENTS = _parent(
    "--with-requirements",
    dest="with_files",
    action="append",
    default=[],
    metavar="FILE",
    help="the same for a requirements file",
)
_FIX_WITH = _parent(
    "--with",
    dest="with_packages",
    action="append",
    default=[],
    metavar="REQUIREMENT",
    help="the plan may install this too; may be repeated",
)
_ALLOW_WRITE = _parent(
    "--allow-write",
    action="append",
    default=[],
    metavar="PATH",
    help="let trials of the command write to this real file or folder; may be repeated",
)
_YES = _parent("--yes", action="store_true", help="answer yes to every question")
_USER = _parent("--user", action="store_true", help="in the user's site-packages")
_SITECUSTOMIZE = _parent("--sitecustomize", action="store_true", help="as a block in sitecustomize.py, not a .pth file")
_FORMAT = _parent(
    "--format",
    choices=("text", "json", "markdown"),
    default="text",
    help="markdown is a bug report, without credentials, home folders and user names",
)
_JSON = _parent(
    "--json", dest="format", action="store_const", const="json", default="text", help="short for --format json"
)
_VERBOSE = _parent("-v", "--verbose", action="store_true", help="show everything")
_OUTPUT = _parent("-o", "--output", metavar="PATH", help="write the result there")

_JUDGING = [_REQUIRE_GPU, _GPU, _DRIVER, _NO_EXTRA_INDEX, _STRICT, _IGNORE]
_REPORTING = [_FORMAT, _JSON, _VERBOSE, _OUTPUT]
_CHECKING = [_MODULES, _PYTHON, _FROM, _QUICK, _TRY, _TIMEOUT, *_JUDGING, *_REPORTING]

# Each command's purpose and parents.
COMMANDS = {
    "check": ("check torch and its extensions (the default)", [*_CHECKING, _WITH, _WITH_REQUIREMENTS]),
    "explain": (
        "explain a pasted traceback or a log",
        [_LOG, _TEXT_ONLY, _PYTHON, _QUICK, _TIMEOUT, *_JUDGING, *_REPORTING],
    ),
    "run": (
        "run a command, and explain it if torch makes it fail",
        [_QUICK, _TIMEOUT, _NO_EXTRA_INDEX, _IGNORE, *_REPORTING, _COMMAND_LINE],
    ),
    "fix": (
        "print a fix, or find one by trying. `fix -- python train.py` makes that command run",
        [_PROVE, _APPLY, _KEEP, _MAY_CHANGE, _TRUST, _FIX_WITH, _ALLOW_WRITE, _UNDO, _YES, *_CHECKING],
    ),
    "libs": (
        "show what something loads, from where, and why",
        [_TARGET, _PYTHON, _TIMEOUT, _NO_EXTRA_INDEX, _STRICT, _IGNORE, *_REPORTING],
    ),
    "snapshot": (
        "save the facts, to judge or compare elsewhere",
        [_MODULES, _PYTHON, _QUICK, _TRY, _TIMEOUT, _FORMAT, _JSON, _OUTPUT],
    ),
    "diff": ("compare snapshots or ldd listings", [_FILES, *_REPORTING]),
    "codes": ("list the causes, or describe one", [_CODE, _FORMAT, _JSON, _OUTPUT]),
    "hook": ("explain every torch failure of an environment as it happens", [_ACTION, _PYTHON, _USER, _SITECUSTOMIZE]),
}
# The word after one of these is its value, even if it is also a command's name.
_TAKE_A_VALUE = (
    "--python",
    "--from",
    "--try",
    "--timeout",
    "--gpu",
    "--driver",
    "--ignore",
    "--keep",
    "--may-change",
    "--trust",
    "--allow-write",
    "--with",
    "--with-requirements",
    "-o",
    "--output",
)


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="torchdoctor",
        description="Find out why torch or a torch extension fails, and how to fix it.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"torchdoctor {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")
    commands = {
        name: subparsers.add_parser(name, help=purpose, description=purpose, parents=parents, allow_abbrev=False)
        for name, (purpose, parents) in COMMANDS.items()
    }
    name, *rest = _with_command_first(list(argv))
    if name not in commands:
        return parser.parse_args(argv)  # which prints the help, the version or an error
    argv_of_fix = None
    commands["fix"].usage = "torchdoctor fix [OPTIONS] [TARGET ...]\n       torchdoctor fix [OPTIONS] -- COMMAND ..."
    if name == "fix" and "--" in rest:
        rest, argv_of_fix = rest[: rest.index("--")], rest[rest.index("--") + 1 :]
    elif name == "fix" and _has_launcher(rest):
        raise InputError("put `--` before the command; under `poetry run`, put another before `torchdoctor`")
    # What follows the options of `run` is another program's command line.
    given = commands[name].parse_args(rest) if name == "run" else commands[name].parse_intermixed_args(rest)
    # inputs.py and results.py read the options of `check` for every command.
    defaults = commands["check"].parse_args([])
    return argparse.Namespace(**{"argv": argv_of_fix, **vars(defaults), **vars(given), "command": name})


def _has_launcher(words: list[str]) -> bool:
    """Return whether a target is a program that starts a command, and so is no module."""
    targets = (word for before, word in zip(["", *words], words) if before not in _TAKE_A_VALUE)
    return not {"python", "python3", "torchrun", "bash"}.isdisjoint(targets)


def _with_command_first(argv: list[str]) -> list[str]:
    """The command may come after options, and is `check` where there is none."""
    if not argv:
        return ["check"]
    if not argv[0].startswith("-") or argv[0] in ("-h", "--help", "--version"):
        return argv
    for index, word in enumerate(argv):
        if word in COMMANDS and argv[index - 1] not in _TAKE_A_VALUE:
            return [word, *argv[:index], *argv[index + 1 :]]
    return ["check", *argv]
