"""Start a command, and turn however it ends into an exit status."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence

from torchdoctor.cli import arguments
from torchdoctor.collect.target import users_path
from torchdoctor.model.errors import InputError
from torchdoctor.probes import children
from torchdoctor.render import terminal

BAD_INPUT, OWN_FAULT, INTERRUPTED, BROKEN_PIPE = 2, 3, 130, 141


def main(argv: Sequence[str]) -> int:
    try:
        with children.ended_on_exit():
            options = arguments.parse(argv)
            if "PATH" in os.environ:
                os.environ["PATH"] = users_path()
            return int(importlib.import_module(f"torchdoctor.cli.{options.command}").main(options))
    except InputError as error:
        return _fail(str(error), BAD_INPUT)
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python complains again when it flushes at exit
        return BROKEN_PIPE
    except Exception as error:
        if isinstance(error, ImportError) and (recovery := _recover_own_environment()):
            return _fail(f"{recovery} Run the command again.", 1)
        if isinstance(error, ModuleNotFoundError) and (module := (error.name or "").partition(".")[0]):
            advice = "install torchdoctor again, or run it from another Python with --python"
            return _fail(f"torchdoctor itself needs {module}, which is missing or damaged; {advice}", OWN_FAULT)
        if "-v" in argv:
            import traceback

            traceback.print_exc()
        return _fail(
            f"internal error ({type(error).__name__}: {error}); please report it, with the output of -v", OWN_FAULT
        )


def _recover_own_environment() -> str:
    """A fix that was killed may have left one of our own dependencies half written. This needs none of them."""
    import sysconfig

    from torchdoctor.cli.recovery import recover
    from torchdoctor.model.machine import Interpreter

    site, is_conda = sysconfig.get_path("purelib"), os.path.isdir(os.path.join(sys.prefix, "conda-meta"))
    try:
        return recover(Interpreter(prefix=sys.prefix, base_prefix=sys.base_prefix, site=site, conda=is_conda))
    except InputError:
        return ""


def _fail(message: str, status: int) -> int:
    try:
        terminal.write(sys.stderr, f"torchdoctor: {terminal.safe(message)}\n")
    except (OSError, AttributeError, ValueError):  # there is nowhere left to say it
        pass
    return status
