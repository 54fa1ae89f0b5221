"""Run one of a plan's commands on a copy of the environment."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Mapping

from torchdoctor.execution.copies import Copy
from torchdoctor.model.report import Run
from torchdoctor.probes.children import supervised

_LINES_KEPT = 25


class CommandFailed(Exception):
    def __init__(self, summary: str, output: str = "") -> None:
        super().__init__(summary)
        self.output = "\n".join(output.strip().splitlines()[-_LINES_KEPT:])


def run_on(copy: Copy, step: Run, environ: Mapping[str, str], cwd: str, timeout: float) -> str:
    """The command as it was shown, with the copy's paths for the real ones. Returns what it printed."""
    argv = [copy.translate(word) for word in step.argv]
    # Beside the copy: an installer then links its files in, and whatever it leaves goes with the copy.
    with tempfile.TemporaryDirectory(dir=os.path.dirname(copy.tree.mirror.folder)) as scratch:
        variables = copy.environ({**environ, **step.env}) | {"TMPDIR": scratch, "TORCHDOCTOR": "0"}
        try:
            with supervised(
                argv, env=variables, cwd=copy.translate(cwd) or None, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            ) as child:
                output = child.communicate(timeout=timeout)[0]
        except OSError as error:
            raise CommandFailed(f"cannot run {step.argv[0]}: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise CommandFailed(f"it did not finish in {timeout:.0f} seconds") from None
    printed = copy.untranslate(output.decode(errors="replace"))
    if child.returncode:
        raise CommandFailed(f"it ended with status {child.returncode}", printed)
    return printed
