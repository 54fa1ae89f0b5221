"""`torchdoctor check`"""

from __future__ import annotations

from argparse import Namespace

from torchdoctor.cli import inputs, results


def main(options: Namespace) -> int:
    policy = inputs.policy_of(options)
    return results.report_on(inputs.snapshot_for(options), policy, options)
