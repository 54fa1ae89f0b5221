"""Work in a child process, under caps on processor time and memory. A busy machine uses up neither."""

import importlib.util
import inspect
import json
import math
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

SECONDS = 5
MEMORY = 1 << 30


class OverCap(BaseException):
    """Not an Exception, so that the code under test does not catch it."""


def over_cap(jobs, seconds=SECONDS):
    """The names of the jobs that broke a cap. `jobs` is a test module's function that gives names and callables."""
    command = [sys.executable, "-m", "kit.caps", inspect.getfile(jobs), jobs.__name__, str(seconds)]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _interrupt(number, frame):
    raise OverCap


def _fits(job, seconds):
    _, hard = resource.getrlimit(resource.RLIMIT_CPU)
    resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(time.process_time()) + seconds, hard))
    try:
        job()
    except (OverCap, MemoryError):
        return False
    return True


def _load(path):
    """By its path, since test modules are not importable by name."""
    spec = importlib.util.spec_from_file_location(Path(path).stem, path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _main(path, function, seconds):
    jobs = list(getattr(_load(path), function)())
    signal.signal(signal.SIGXCPU, _interrupt)
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    print(json.dumps([name for name, job in jobs if not _fits(job, int(seconds))]))


if __name__ == "__main__":
    _main(*sys.argv[1:])
