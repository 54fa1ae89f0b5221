"""How time and memory grow with the size of logs, clusters and environments. Needs a C compiler."""

import gzip
import json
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
NOISE = "2026-01-02T03:04:05Z [rank1]: WARNING step {} of shard {:x} not found in cache, the driver will retry\n"
LINES_PER_MEGABYTE = 8500


def measure(label: str, *arguments: object) -> None:
    seconds = side_by_side({label: [*DOCTOR, *arguments]}, rounds=1)[label]
    print(f"{label:40}{seconds:6.2f} s {own_memory(*arguments):5.0f} MB", flush=True)


def measure_logs(log: Path) -> None:
    for megabytes in (10, 100):
        lines = [NOISE.format(number, random.getrandbits(64)) for number in range(megabytes * LINES_PER_MEGABYTE)]
        lines.insert(len(lines) // 2, ERROR)
        log.write_text("".join(lines))
        measure(f"explain, {megabytes} MB", "explain", "--text-only", log)
    log.write_bytes(gzip.compress(log.read_bytes(), compresslevel=1))
    measure("explain, 100 MB in gzip", "explain", "--text-only", log)
    log.write_text("".join(json.dumps({"log": line, "stream": "stderr"}) + "\n" for line in lines))
    measure("explain, 100 MB in JSON lines", "explain", "--text-only", log)
    records = (
        {"log": line, "stream": "stderr", "time": f"2026-01-02T03:04:05.{number:09}Z"}
        for number, line in enumerate(lines)
    )
    log.write_text("".join(json.dumps(record) + "\n" for record in records))
    measure("explain, the same with Docker's times", "explain", "--text-only", log)
    log.write_text("/a/b.so: undefined symbol " * 4_000_000)
    measure("explain, 100 MB on one line", "explain", "--text-only", log)


def measure_cluster(folder: Path, snapshot: Path) -> None:
    folder.mkdir()
    for number in range(1000):
        shutil.copy(snapshot, folder / f"{number}.json")
    measure("diff, 1,000 snapshots", "diff", folder)


def measure_environment(folder: Path, *, packages: int, extensions: int) -> None:
    env = Environment(folder)
    env.torch()
    for number in range(packages):
        name = f"package{number}"
        modules = {f"{name}/m{index}.py": "" for index in range(10)}
        env.add(name, "1.0", modules, ["other>1"])
    for number in range(extensions):
        env.extension(f"extension{number}")
    measure(f"check, {packages} packages, {extensions} extensions", "--python", env.python)


def main() -> None:
    snapshot = Path(sys.argv[1]) if len(sys.argv) > 1 else TESTS / "data" / "snapshot-v1.json"
    with tempfile.TemporaryDirectory() as scratch:
        measure_logs(Path(scratch, "log"))
        measure_cluster(Path(scratch, "nodes"), snapshot)
        measure_environment(Path(scratch, "small"), packages=200, extensions=3)
        measure_environment(Path(scratch, "large"), packages=2000, extensions=30)


if __name__ == "__main__":
    main()
