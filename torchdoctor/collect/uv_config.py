"""The indexes that uv uses in a project, as uv itself lists them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping, Sequence

from torchdoctor.collect.tools import output_of
from torchdoctor.probes.runner import scratch_folder

_INDEX = re.compile(r"^--(?:extra-)?index-url (.{1,2000})", re.MULTILINE)


def overruled_variables(options: Sequence[str], environ: Mapping[str, str]) -> tuple[str, ...]:
    """Return, as options, the sources that uv would drop for these. It keeps them beside a requirements file's."""
    sources = {
        "--extra-index-url": environ.get("UV_EXTRA_INDEX_URL", "").split(),
        "--find-links": list(filter(None, environ.get("UV_FIND_LINKS", "").split(","))),
    }
    return tuple(word for name in sources if name in options for url in sources[name] for word in (name, url))


def ask_uv(uv: str, project: str) -> list[str]:
    """Return nothing if uv fails. Its variables and other files can overrule the project's indexes without a word."""
    command = [uv, "pip", "compile", "-", "--emit-index-url", "--project", project, "--python", sys.executable]
    command += ["--offline", "--no-cache", "--no-build", "--no-sources", "--color", "never"]
    with scratch_folder() as folder:  # its settings may name a file to write, and requirements to build
        command += ["--output-file", os.path.join(folder, "indexes.txt")]
        return _INDEX.findall(output_of(command, {**os.environ, "TORCHDOCTOR": "0"}))
