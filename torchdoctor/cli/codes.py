"""`torchdoctor codes`"""

from __future__ import annotations

import json
import textwrap
from argparse import Namespace

from torchdoctor import causes
from torchdoctor.cli import common

_WIDTH = 100


def main(options: Namespace) -> int:
    if options.code:
        common.check_code(options.code)
    codes = [options.code] if options.code else sorted(causes.CAUSES)
    paragraphs = {code: [" ".join(each.split()) for each in causes.describe(code).split("\n\n")] for code in codes}
    if options.format == "json":
        output = json.dumps(
            {"schema": 1, "codes": {code: "\n\n".join(each) for code, each in paragraphs.items()}}, indent=2
        )
    elif options.code or options.format == "markdown":
        heading = "## {}" if options.format == "markdown" else "{}"
        blocks = [block for code, each in paragraphs.items() for block in (heading.format(code), *each)]
        output = "\n\n".join(textwrap.fill(block, _WIDTH, break_on_hyphens=False) for block in blocks)
    else:
        output = "\n".join(
            textwrap.fill(f"{code:23}{each[0]}", _WIDTH, subsequent_indent=" " * 23)
            for code, each in paragraphs.items()
        )
    common.emit(options, lambda paint: output)
    return 0
