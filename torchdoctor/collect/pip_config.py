"""The options that pip is configured with, as pip itself lists them."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from torchdoctor.collect.tools import output_of
from torchdoctor.probes.runner import scratch_folder

_KINDS_OF_FILE = ("global", "user", "site", "env")  # each overrides those before it
_KIND = re.compile(r"^(\w+):$", re.MULTILINE)
_OPTION = re.compile(r"^    (global|install)\.(\S+): ?(.*(?:\n    (?![\w-]+\.[\w-]+:\s).*)*)", re.MULTILINE)
_ALIASES = {"pypi-url": "index-url", "default-timeout": "timeout"}


def ask_pip(python: str) -> str:
    """Return the output of `pip config debug`, or what a Python without a working pip prints in its place."""
    with scratch_folder() as folder:  # `-m` would import the files of the current folder
        environ = {**os.environ, "PIP_QUIET": "0", "PIP_LOG": os.devnull, "TORCHDOCTOR": "0"}
        return output_of([python, "-B", "-m", "pip", "config", "debug"], environ, folder)


def pip_options(listing: str, environ: Mapping[str, str]) -> dict[str, str]:
    """Parse the output of `pip config debug`. Unlike that of `pip config list`, it shows which file wins."""
    parts = _KIND.split(listing.replace("\r\n", "\n"))
    by_kind = dict(zip(parts[1::2], parts[2::2]))
    in_files = [option for kind in _KINDS_OF_FILE for option in _OPTION.findall(by_kind.get(kind, ""))]
    options = [(name, value) for _, name, value in sorted(in_files, key=lambda option: option[0] == "install")]
    options += [(name[4:].lower().replace("_", "-"), environ[name]) for name in environ if name.startswith("PIP_")]
    return {_ALIASES.get(name, name): value.strip() for name, value in options if value.strip()}
