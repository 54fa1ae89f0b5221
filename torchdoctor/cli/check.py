"""`torchdoctor check`"""

from __future__ import annotations

from argparse import Namespace

from torchdoctor.cli import inputs


def main(options: Namespace) -> int:
    policy = inputs.policy_of(options)
    if options.with_packages or options.with_files:
        from torchdoctor.cli.check_with import check_with  # slow to import

        return check_with(policy, options)
    snapshot = inputs.snapshot_for(options)
    if snapshot.tries.job and not snapshot.tries.job.is_reporter:
        return 0  # a launcher would answer any other status by ending the rank that reports
    from torchdoctor.cli import results  # not at the top, where it would hold up the probes

    return results.report_on(snapshot, policy, options)
