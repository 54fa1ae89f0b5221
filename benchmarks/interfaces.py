"""How each interface grows with the number of packages. Usage: interfaces.py PYZ. Needs Linux and a C compiler."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from kit.environment import Environment

DIAGNOSE = "import torchdoctor; print(torchdoctor.diagnose())"
EXPLAIN = "import sys, torchdoctor\ntry: import torch_scatter\nexcept OSError: torchdoctor.explain(file=sys.stdout)"
MISSING_LIBRARY = "libabsent.so.1"


def make_environment(folder: Path, packages: int) -> Environment:
    """Make a torch, a broken extension, and packages that require each other. One in ten requires torch."""
    env = Environment(folder)
    env.with_torchdoctor()
    env.torch()
    env.extension(needs=[MISSING_LIBRARY])
    for number in range(packages):
        name = f"package{number}"
        requires = [f"package{other}>=0.{number}" for other in range(max(number - 3, 0), number)]
        files = {f"{name}/{module}.py": "" for module in ("__init__", "a", "b", "c", "d")}
        env.add(name, "1.0", files, requires if number % 10 else [*requires, "torch"])
    return env


def measure(label: str, env: Environment, *arguments: object) -> None:
    """Print the time, the CPU time of all the processes, and the peak memory of the largest."""
    command = [env.python, *map(str, arguments)]
    start = time.perf_counter()
    with subprocess.Popen(command, env=env.environ, cwd=env.project, stdout=subprocess.PIPE, text=True) as process:
        report = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    if MISSING_LIBRARY not in report:
        sys.exit(f"{label} did not find the fault: {report}")
    print(f"{label:32}{seconds:6.2f} s {cpu:6.2f} s of CPU {usage.ru_maxrss / 1024:5.0f} MB", flush=True)


def main(pyz: Path) -> None:
    for packages in (500, 5000):
        with tempfile.TemporaryDirectory() as scratch:
            env = make_environment(Path(scratch), packages)
            measure(f"{packages}: check --quick", env, "-m", "torchdoctor", "--quick")
            measure(f"{packages}: diagnose()", env, "-c", DIAGNOSE)
            measure(f"{packages}: explain(exc)", env, "-c", EXPLAIN)
            measure(f"{packages}: the .pyz, --quick", env, pyz, "--python", env.python, "--quick")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
