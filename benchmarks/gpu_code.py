"""Reading GPU targets, against cuobjdump. Usage: gpu_code.py LIBTORCH_CUDA CUOBJDUMP"""

import sys

from common import side_by_side

library, cuobjdump = sys.argv[1:]
read = "import sys; from torchdoctor.native.files import Files; assert Files().gpu_targets(sys.argv[1])"
times = side_by_side({"ours": [sys.executable, "-c", read, library], "theirs": [cuobjdump, "-lelf", library]}, rounds=1)
print(f"{times['ours']:.2f} s against {times['theirs']:.1f} s: {times['theirs'] / times['ours']:.0f} times as fast")
