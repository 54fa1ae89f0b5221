"""`torchdoctor libs`"""

from __future__ import annotations

import json
from argparse import Namespace
from dataclasses import replace

from torchdoctor.causes import CAUSES
from torchdoctor.cli import common
from torchdoctor.examine.inventory import take_inventory
from torchdoctor.knowledge.messages import is_about_devices
from torchdoctor.model import codec
from torchdoctor.render import markdown, terminal, text, tree
from torchdoctor.verdict import judge


def main(options: Namespace) -> int:
    policy = common.policy_of(options)
    roots, snapshot = take_inventory(options.target, common.request_of(options))
    report = judge(snapshot, replace(policy, ignore=(*policy.ignore, *filter(is_about_devices, CAUSES))))[0]

    def make(paint: terminal.Paint) -> str:
        if options.format == "json":
            return json.dumps({**json.loads(report.to_json()), "libraries": codec.encode(tuple(roots))}, indent=2)
        trees = tree.render(roots, verbose=options.verbose, paint=paint) or terminal.safe(
            f"{options.target} has no shared libraries."
        )
        return (
            f"{trees}\n\n{text.render(replace(report, examined=None), verbose=options.verbose, paint=paint)}".rstrip()
        )

    common.emit(
        options,
        (lambda paint: markdown.fenced(make(terminal.plain).split("\n"))) if options.format == "markdown" else make,
    )
    return common.status_of(report, options)
