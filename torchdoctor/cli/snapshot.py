"""`torchdoctor snapshot`"""

from __future__ import annotations

import os
import platform
import re
from argparse import Namespace
from dataclasses import replace

from torchdoctor.cli import inputs, results
from torchdoctor.model.errors import InputError
from torchdoctor.model.request import Policy
from torchdoctor.snapshots import store


def main(options: Namespace) -> int:
    if options.output and (options.output.endswith(("/", os.sep)) or os.path.isdir(options.output)):
        options.output = _file_for_this_host(options.output, "md" if options.format == "markdown" else "json")
    snapshot = inputs.examine(replace(inputs.request_of(options), read_gpu_code=True))
    if options.format == "markdown":
        results.report_on(snapshot, Policy(), options)
    else:
        results.emit(options, lambda paint: store.dumps(results.redacted(snapshot)).rstrip())
    return 0


def _file_for_this_host(folder: str, extension: str) -> str:
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}") from None
    host = re.sub(r"[^\w.-]", "_", platform.node()) or "host"
    return os.path.join(folder, f"{host}.{extension}")
