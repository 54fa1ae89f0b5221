"""The indexes that uv uses in a project, as uv itself lists them."""

from __future__ import annotations

import os
import re
import sys

from torchdoctor.collect.tools import output_of
from torchdoctor.probes.runner import scratch_folder

_INDEX = re.compile(r"^--(?:extra-)?index-url (.{1,2000})", re.MULTILINE)


def ask_uv(uv: str, project: str) -> list[str]:
    """Return nothing if uv fails. Its variables and other files can overrule the project's indexes without a word."""
    command = [uv, "pip", "compile", "-", "--emit-index-url", "--project", project, "--python", sys.executable]
    command += ["--offline", "--no-cache", "--no-build", "--no-sources", "--color", "never"]
    with scratch_folder() as folder:  # its settings may name a file to write, and requirements to build
        command += ["--output-file", os.path.join(folder, "indexes.txt")]
        return _INDEX.findall(output_of(command, {**os.environ, "TORCHDOCTOR": "0"}))
