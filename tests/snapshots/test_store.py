"""Snapshots: stored, replayed, safe to post, and compared."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
from kit import machines
from kit.environment import ADD_LONG, Environment, Result, doctor
from kit.libraries import library

from torchdoctor.model import codec
from torchdoctor.model.machine import Driver, Hardware
from torchdoctor.snapshots import store

FIRST_RELEASE = Path(__file__).parent / "data" / "snapshot-v1.json"
SCHEMA = json.loads((Path(__file__).parent.parent / "docs" / "snapshot.schema.json").read_text())


def test_a_snapshot_replays_as_the_live_check_with_the_machine_gone(env):
    env.torch()
    env.extension(uses=(ADD_LONG,))
    live = env.check()
    env.doctor("snapshot", "-o", "saved.json")
    env.prefix.rename(env.root / "gone")
    replayed = Result(doctor("check", "--json", "--from", env.project / "saved.json"))
    assert (replayed.codes, replayed.said) == (["torch-abi-mismatch"], live.said)
    jsonschema.validate(json.loads((env.project / "saved.json").read_text()), SCHEMA)


def test_the_first_releases_snapshot_opens_whole():
    stored = json.loads(FIRST_RELEASE.read_text())["snapshot"]
    assert codec.encode(store.loads(FIRST_RELEASE.read_bytes(), "v1"), defaults=False) == stored
    assert Result(doctor("check", "--json", "--from", FIRST_RELEASE)).codes == ["backend-mismatch"]


@pytest.mark.parametrize("form", [(), ("--format", "markdown")])
def test_planted_secrets_do_not_leave_the_machine(linux, tmp_path, form):
    env = Environment(tmp_path / "scratch-wilhelmina" / "homes" / "w1234")
    env.torch(imports="raise KeyError('https://deploy:hunter2@mirror.example/simple?token=abcd1234 /home/someone/x')")
    env.variables |= {
        "HOME": env.root,
        "USER": "wilhelmina",
        "API_KEY": "sesame",
        "PIP_INDEX_URL": "https://u:swordfish@h/",
        "LD_LIBRARY_PATH": "/data/wilhelmina/lib",
    }
    output = env.doctor("snapshot", *form).stdout
    assert "/data/USER/lib" in output
    assert [
        word
        for word in ("wilhelmina", "w1234", "hunter2", "abcd1234", "sesame", "swordfish", "someone")
        if word in output
    ] == []


@pytest.mark.parametrize("command", [("snapshot",), ("check", "--format", "markdown"), ("check", "--json")])
def test_no_cut_hides_a_credential_from_redaction(env, command):
    message = "Authorization: Bearer opensesame".ljust(257, ".") + " https://bob:swordfish0123456789@mirror.example/"
    env.torch(imports=f"raise RuntimeError({message!r})")
    output = env.doctor(*command).stdout
    assert "Bearer" in output
    assert "opensesame" not in output
    assert "swordfish" not in output


def test_markdown_from_someone_elses_snapshot_is_redacted(tmp_path):
    variables = {"LD_LIBRARY_PATH": "/gpfs/home/wilhelmina/lib:/scratch/wilhelmina/lib:/mnt/token=sesame"}
    (tmp_path / "s.json").write_text(store.dumps(replace(machines.machine(machines.torch()), variables=variables)))
    output = doctor("check", "--from", tmp_path / "s.json", "--format", "markdown").stdout
    assert "LD_LIBRARY_PATH=/gpfs/home/USER/lib:/scratch/USER/lib:/mnt/token=***\n" in output


def test_markdown_from_diff_is_redacted(tmp_path):
    (tmp_path / "a.log").write_text("libm.so.6 => /home/wilhelmina/lib/libm.so.6 (0x7f00)")
    (tmp_path / "b.log").write_text("libm.so.6 => /data/wilhelmina/lib/libm.so.6 (0x7f00)")
    output = doctor("diff", "a.log", "b.log", "--format", "markdown", cwd=tmp_path).stdout
    assert "- /home/USER/lib/libm.so.6\n  + /data/USER/lib/libm.so.6" in output


@pytest.mark.parametrize(
    "data",
    [
        b"",
        FIRST_RELEASE.read_bytes()[:500],
        b"[" * 200_000,
        b" " * (store.MAX_BYTES + 1),
        b'{"format": "torchdoctor-snapshot", "schema": 2}',
        b'{"format": "torchdoctor-snapshot", "schema": 1, "snapshot": {"packages": [{"name": 5}]}}',
    ],
    ids=["empty", "cut", "nested", "huge", "newer", "mistyped"],
)
def test_a_bad_snapshot_gets_one_line(tmp_path, data):
    (tmp_path / "bad.json").write_bytes(data)
    for command in (("check", "--from"), ("diff", FIRST_RELEASE)):
        done = doctor(*command, tmp_path / "bad.json")
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_a_snapshots_text_stays_text(tmp_path):
    (tmp_path / "s.json").write_text(
        FIRST_RELEASE.read_text().replace("libc10_hip.so: cannot", r"\u001b]0;x\u0007 cannot")
    )
    assert "\\x1b]0;x\\x07 cannot" in doctor("check", "--from", tmp_path / "s.json").stdout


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
    assert [each["name"] for each in json.loads(done.stdout)["groups"][1]["differences"]] == [
        "LD_LIBRARY_PATH",
        "libnccl.so.2",
        "sympy",
    ]


def test_many_nodes_are_grouped(tmp_path):
    for number in range(30):
        hardware = Hardware(driver=Driver("570.26" if number == 17 else "580.95.05"))
        (tmp_path / f"node{number:02}.json").write_text(
            store.dumps(replace(machines.machine(machines.torch()), hardware=hardware))
        )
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


def test_many_ranks_write_to_one_folder(env):
    env.torch()
    command = [sys.executable, "-m", "torchdoctor", "snapshot", "--python", env.python, "-o", f"{env.root}/nodes/"]
    assert [rank.wait() for rank in [subprocess.Popen(command) for _ in range(4)]] == [0] * 4
    (file,) = (env.root / "nodes").iterdir()
    assert store.loads(file.read_bytes(), "it").torch.version == "2.8.0"
