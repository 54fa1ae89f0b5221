"""How time and memory grow with the size of logs, clusters and environments. Needs a C compiler."""

import random
import shutil
import sys
import tempfile
from pathlib import Path

from common import DOCTOR, own_memory, side_by_side

TESTS = Path(__file__).resolve().parent.parent / "tests"
sys.path.append(str(TESTS))
from kit.environment import Environment  # noqa: E402

ERROR = "OSError: /a/site-packages/torch_scatter/_C.so: undefined symbol: _ZN2at3addEl\n"


def measure(label: str, *arguments: object) -> None:
    seconds = side_by_side({label: [*DOCTOR, *arguments]}, rounds=1)[label]
    print(f"{label:40}{seconds:6.2f} s {own_memory(*arguments):5.0f} MB", flush=True)


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    noise = "2026-01-02T03:04:05Z [rank1]: WARNING step {} of shard {:x} not found in cache, the driver will retry\n"
    for megabytes in (10, 100):
        lines = [noise.format(number, random.getrandbits(64)) for number in range(megabytes * 8500)]
        lines.insert(len(lines) // 2, ERROR)
        (folder / "log").write_text("".join(lines))
        measure(f"explain, {megabytes} MB", "explain", "--text-only", folder / "log")
    (folder / "log").write_text("/a/b.so: undefined symbol " * 4_000_000)
    measure("explain, 100 MB on one line", "explain", "--text-only", folder / "log")

    (folder / "nodes").mkdir()
    snapshot = Path(sys.argv[1]) if len(sys.argv) > 1 else TESTS / "data" / "snapshot-v1.json"
    for number in range(1000):
        shutil.copy(snapshot, folder / "nodes" / f"{number}.json")
    measure("diff, 1,000 snapshots", "diff", folder / "nodes")

    for times in (1, 10):
        env = Environment(folder / f"env{times}")
        env.torch()
        for number in range(200 * times):
            env.add(f"package{number}", "1.0", {f"package{number}/m{each}.py": "" for each in range(10)}, ["other>1"])
        for number in range(3 * times):
            env.extension(f"extension{number}")
        measure(f"check, {200 * times} packages, {3 * times} extensions", "--python", env.python)
