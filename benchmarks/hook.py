"""What the hook costs. Usage: hook.py PYTHON, for a broken torch_scatter with torchdoctor installed. Needs valgrind."""

import os
import re
import subprocess
import sys

from common import DOCTOR, side_by_side

python = sys.argv[1]


def instructions(code: str) -> int:
    command = ["valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null", python, "-c", code]
    output = subprocess.run(
        command, env={**os.environ, "PYTHONHASHSEED": "0"}, cwd="/", capture_output=True, text=True
    ).stderr
    return int(re.findall(r"Collected : (\d+)", output)[0])


bare, imported = instructions("pass"), instructions("import torchdoctor")
subprocess.run([*DOCTOR, "hook", "install", "--python", python], check=True, stdout=subprocess.DEVNULL)
try:
    hooked = instructions("pass")
    fail = [python, "-c", "import torch_scatter"]
    healthy = [python, "-c", "import torch"]
    times = side_by_side({"explained": fail, "failed": ["env", "TORCHDOCTOR=0", *fail], "healthy": healthy})
finally:
    subprocess.run([*DOCTOR, "hook", "uninstall", "--python", python], check=True, stdout=subprocess.DEVNULL)
print(f"python -c pass: {bare:,} instructions; the hook adds {hooked / bare - 1:.1%}")
print(f"import torchdoctor adds {imported / bare - 1:.1%}")
print(f"failure to diagnosis: {times['explained'] - times['failed']:.2f} s; import torch: {times['healthy']:.2f} s")
