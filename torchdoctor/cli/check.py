"""`torchdoctor check`"""

from __future__ import annotations

from argparse import Namespace

from torchdoctor.cli import common


def main(options: Namespace) -> int:
    policy = common.policy_of(options)
    return common.report_on(common.snapshot_for(options), policy, options)
