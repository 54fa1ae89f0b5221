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
for name, seconds in times.items():
    print(f"{name:28}{seconds:6.2f} s {seconds / times['import torch, torchvision']:6.2f} x")
print(f"own memory: {own_memory('--python', python):.0f} MB; quick {own_memory('--python', python, '--quick'):.0f} MB")
