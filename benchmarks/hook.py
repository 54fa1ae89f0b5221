"""What the hook costs. Usage: hook.py PYTHON, for a broken torch_scatter with torchdoctor installed. Needs valgrind."""

import os
import re
import subprocess
import sys

from common import DOCTOR, side_by_side


def instructions(python: str, code: str) -> int:
    command = ["valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null", python, "-c", code]
    environ = {**os.environ, "PYTHONHASHSEED": "0"}
    done = subprocess.run(command, env=environ, cwd="/", capture_output=True, text=True)
    return int(re.findall(r"Collected : (\d+)", done.stderr)[0])


def change_hook(python: str, action: str) -> None:
    subprocess.run([*DOCTOR, "hook", action, "--python", python], check=True, stdout=subprocess.DEVNULL)


def main(python: str) -> None:
    bare = instructions(python, "pass")
    imported = instructions(python, "import torchdoctor")
    failing = [python, "-c", "import torch_scatter"]
    healthy = [python, "-c", "import torch"]
    change_hook(python, "install")
    try:
        hooked = instructions(python, "pass")
        times = side_by_side({"explained": failing, "failed": ["env", "TORCHDOCTOR=0", *failing], "healthy": healthy})
    finally:
        change_hook(python, "uninstall")
    print(f"python -c pass: {bare:,} instructions; the hook adds {hooked / bare - 1:.1%}")
    print(f"import torchdoctor adds {imported / bare - 1:.1%}")
    print(f"failure to diagnosis: {times['explained'] - times['failed']:.2f} s; import torch: {times['healthy']:.2f} s")


if __name__ == "__main__":
    main(sys.argv[1])
