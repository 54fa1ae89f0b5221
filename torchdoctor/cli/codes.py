"""`torchdoctor codes`"""

from __future__ import annotations

import json
import textwrap
from argparse import Namespace

from torchdoctor.cli import inputs, results
from torchdoctor.rules.cause import CAUSES

_WIDTH = 100
_CODE_WIDTH = 23


def main(options: Namespace) -> int:
    if options.code:
        inputs.check_code(options.code)
    codes = [options.code] if options.code else sorted(CAUSES)
    descriptions = {code: _paragraphs(code) for code in codes}
    if options.format == "json":
        texts = {code: "\n\n".join(paragraphs) for code, paragraphs in descriptions.items()}
        output = json.dumps({"schema": 1, "codes": texts}, indent=2)
    elif options.format == "markdown":
        output = "\n\n".join(_section(f"## {code}", paragraphs) for code, paragraphs in descriptions.items())
    elif options.code:
        output = _section(options.code, descriptions[options.code])
    else:
        output = "\n".join(_row(code, paragraphs[0]) for code, paragraphs in descriptions.items())
    results.emit(options, lambda paint: output)
    return 0


def _paragraphs(code: str) -> list[str]:
    return [" ".join(paragraph.split()) for paragraph in CAUSES[code].description.split("\n\n")]


def _section(heading: str, paragraphs: list[str]) -> str:
    return "\n\n".join(textwrap.fill(block, _WIDTH, break_on_hyphens=False) for block in (heading, *paragraphs))


def _row(code: str, summary: str) -> str:
    return textwrap.fill(code.ljust(_CODE_WIDTH) + summary, _WIDTH, subsequent_indent=" " * _CODE_WIDTH)
