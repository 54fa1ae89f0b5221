"""Machines and listings, compared."""

import json
from pathlib import Path

import pytest
from kit.environment import Environment, doctor
from kit.libraries import library

from torchdoctor.model.machine import Driver, Hardware
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.snapshots import store

DATA = Path(__file__).parent.parent / "data"


def test_diff_ignores_the_prefix_and_leads_with_the_cause(linux, tmp_path):
    both = [Environment(tmp_path / name) for name in ("here", "there")]
    for env in both:
        env.torch(needs=("libnccl.so.2",), uses=("ncclNew",), requires=["sympy"])
        env.add("nccl", "1", {"nvidia/lib/libnccl.so.2": library("libnccl.so.2", defines=("ncclNew",))})
        env.add("unrelated", str(len(env.root.name)), {"unrelated.py": ""})
        env.doctor("snapshot", "-o", tmp_path / f"{env.root.name}.json")
    assert doctor("diff", tmp_path).returncode == 0
    both[1].add("sympy", "1.14", {"sympy.py": ""})
    both[1].variables["LD_LIBRARY_PATH"] = both[1].folder("stale", {"libnccl.so.2": library("libnccl.so.2")})
    both[1].doctor("snapshot", "-o", tmp_path / "there.json")
    done = doctor("diff", "--json", tmp_path)
    assert done.returncode == 1
    assert [difference["name"] for difference in json.loads(done.stdout)["groups"][1]["differences"]] == [
        "LD_LIBRARY_PATH",
        "libnccl.so.2",
        "sympy",
    ]


def test_many_nodes_are_grouped(tmp_path):
    for number in range(30):
        hardware = Hardware(driver=Driver("570.26" if number == 17 else "580.95.05"))
        (tmp_path / f"node{number:02}.json").write_text(store.dumps(Snapshot(hardware=hardware)))
    output = doctor("diff", ".", cwd=tmp_path).stdout
    assert output.startswith("- 29 alike")
    assert "node17.json\n  driver NVIDIA driver\n    - 580.95.05\n    + 570.26" in output


def listing(stamp, prefix, runpath="$ORIGIN", libm="/lib64"):
    lines = []
    for name in ("libone.so", "libtwo.so"):
        lines += [f"+ ldd {prefix}/site-packages/x/{name}", f"libm.so.6 => {libm}/libm.so.6 (0x00007f{stamp}000)"]
        lines += [
            f"libc10.so => {prefix}/site-packages/x/../torch/lib/libc10.so (0x00007e{stamp}000)",
            f"  RUNPATH   {runpath}",
        ]
        libm = "/lib64"
    return [f"2026-01-0{stamp}T00:00:00.1Z {line}\n" for line in lines]


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (listing(2, "/b"), "No difference"),
        (
            listing(2, "/b", libm="/opt/lib"),
            "library libm.so.6, for libone.so\n  - /lib64/libm.so.6\n  + /opt/lib/libm.so.6",
        ),
        (listing(2, "/b", runpath="/build"), "library RUNPATH"),
        (listing(2, "/b")[:5], "b.log is cut off"),
        (listing(2, "/b")[:4], "b.log ends early"),
    ],
)
def test_diff_of_listings_in_ci_logs(tmp_path, second, expected):
    (tmp_path / "a.log").write_text("".join(listing(1, "/a")))
    (tmp_path / "b.log").write_text("".join(second))
    done = doctor("diff", "a.log", "b.log", cwd=tmp_path)
    assert expected in done.stdout
    assert done.returncode == expected.startswith("library")


def test_a_machine_is_the_same_in_either_schema(tmp_path):
    first = DATA / "snapshot-v1.json"
    (tmp_path / "again.json").write_text(store.dumps(store.loads(first.read_bytes(), "it")))
    assert json.loads(doctor("diff", "--json", first, tmp_path / "again.json").stdout)["same"]


def test_machines_are_compared_across_schemas():
    done = doctor("diff", "--json", DATA / "snapshot-v1.json", DATA / "snapshot-v2.json")
    groups = json.loads(done.stdout)["groups"]
    assert done.returncode == 1
    assert "torch" in [difference["name"] for difference in groups[1]["differences"]]
