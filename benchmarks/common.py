"""Timing of whole commands, side by side."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence

DOCTOR = [sys.executable, "-m", "torchdoctor"]


def side_by_side(commands: Mapping[str, Sequence[object]], rounds: int = 5) -> dict[str, float]:
    """Median seconds. The commands take turns, so that a busy moment hits them alike; the first round only warms up."""
    environ = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            start = time.perf_counter()
            done = subprocess.run(list(map(str, command)), env=environ, capture_output=True)
            times[name].append(time.perf_counter() - start)
            if done.returncode not in (0, 1):
                sys.exit(f"{name} ended with status {done.returncode}: {done.stderr.decode()[-300:]}")
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def own_memory(*arguments: object) -> float:
    """The peak in MB of torchdoctor's own process, apart from mapped files and children. Linux only."""
    peak = 0
    with subprocess.Popen([*DOCTOR, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, _anonymous_kilobytes(process.pid))
            time.sleep(0.005)
    return peak / 1024


def _anonymous_kilobytes(pid: int) -> int:
    with open(f"/proc/{pid}/status") as status:
        for line in status:
            if line.startswith("RssAnon"):
                return int(line.split()[1])
    return 0  # it has just ended
