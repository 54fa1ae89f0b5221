"""Words that several rules share."""

from __future__ import annotations

import re
from collections.abc import Iterable

from torchdoctor.model import paths, steps
from torchdoctor.model.failure import Failure, LoadFailure
from torchdoctor.model.grouping import distinct
from torchdoctor.model.snapshot import Snapshot

_SITE_PREFIX = re.compile(r"(?:[A-Za-z]:\\|(?<![0-9])/)[^:'\"`]{0,400}?[\\/](?:site|dist)-packages[\\/]")


def quote(*failures: Failure) -> str:
    """Return the first real error in its own words, so that it can be searched for.

    Empty if all were only predicted.
    """
    for failure in failures:
        if failure.step == steps.DRIVER:
            return failure.words
        if failure.observed and failure.words:
            speaker = "the loader says" if isinstance(failure, LoadFailure) else "the error"
            return f"{speaker}: {_SITE_PREFIX.sub('', failure.words)}"
    return ""


def failed_file(failure: Failure) -> str:
    """Return the file that failed, or the nearest that is known."""
    return paths.basename(failure.needed_by) or failure.package or "the program"


def failed_package(failure: Failure) -> str:
    """Return the package that failed, or the nearest that is known."""
    return failure.package or failed_file(failure)


def torch_evidence(snapshot: Snapshot) -> str:
    """Return where torch's backend was read, if it was."""
    evidence = snapshot.torch_build.evidence
    return f"{snapshot.torch}: {evidence}" if evidence else ""


def listed(names: Iterable[object], most: int = 3) -> str:
    """Join names, as in `a, b and c` or `a, b, c and 2 more`."""
    words = distinct(str(name) for name in names if name)
    if len(words) > most:
        words[most:] = [f"{len(words) - most} more"]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"
