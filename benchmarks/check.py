"""A check against the imports that it makes. Usage: check.py PYTHON, for a healthy CUDA torch with torchvision."""

import sys

from common import DOCTOR, own_memory, side_by_side

python = sys.argv[1]
times = side_by_side(
    {
        "import torch, torchvision": [python, "-c", "import torch, torchvision"],
        "check": [*DOCTOR, "--python", python],
        "check --quick": [*DOCTOR, "--python", python, "--quick"],
    }
)
baseline = times["import torch, torchvision"]
for name, seconds in times.items():
    print(f"{name:28}{seconds:6.2f} s {seconds / baseline:6.2f} x")
full_memory = own_memory("--python", python)
quick_memory = own_memory("--python", python, "--quick")
print(f"own memory: {full_memory:.0f} MB; quick {quick_memory:.0f} MB")
