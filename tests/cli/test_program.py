"""The command line, and hostile surroundings: each ends in a result or in one clear line."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from kit.environment import ADD_LONG, ROOT, doctor, write_files

from torchdoctor.rules.cause import CAUSES


@pytest.fixture
def broken(env):
    env.torch()
    env.extension(uses=(ADD_LONG,))
    return env


def is_one_line(done):
    return (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


@pytest.mark.parametrize(
    "arguments",
    [
        "--python /no/such",
        "--gpu rtx",
        "--driver new",
        "--timeout 0",
        "--ignore nope",
        "check a;b",
        "codes nope",
        "nonsense",
        "--wrong",
        "diff one",
    ],
)
def test_bad_usage(arguments):
    assert is_one_line(doctor(*arguments.split()))


@pytest.mark.parametrize("script", ["exit 0", "echo hello; exit 3", "exec sleep 600", None])
def test_a_python_that_is_none(env, script):
    path = write_files(env.root, {"fake": f"#!/bin/sh\n{script}"}) / "fake"
    path.chmod(0o755 if script else 0o644)
    assert is_one_line(doctor("--python", path, "--timeout", "1"))


def test_the_json_interface(broken):
    assert broken.doctor("check", "--json", "-o", "out.json").stdout == ""
    report = json.loads((broken.project / "out.json").read_text())
    assert (report["schema"], report["ok"], report["examined"]["python"], report["unchecked"]) == (
        1,
        False,
        str(broken.python),
        [],
    )
    (finding,) = report["findings"]
    assert finding.keys() >= {"code", "severity", "confidence", "summary", "culprits", "evidence", "remedies"}
    assert finding["remedies"][0]["steps"] == report["plan"]
    assert is_one_line(broken.doctor("check", "-o", "/no/such/folder/out"))


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colour_and_progress_on_a_terminal_only(broken, no_color):
    screen, terminal = os.openpty()
    broken.doctor(
        "check",
        capture_output=False,
        stdout=terminal,
        stderr=terminal,
        env=broken.environ | {"NO_COLOR": no_color, "TERM": "xterm"},
    )
    os.close(terminal)
    shown = b""
    while b"python: " not in shown:
        shown += os.read(screen, 1 << 16)
    assert b"torchdoctor: importing..." in shown
    assert (b"\x1b[1;31merror" in shown) != bool(no_color)
    piped = broken.doctor("check")
    assert ("\x1b" in piped.stdout, piped.stderr) == (False, "")
    assert piped.stdout.count("\n") < 24


def test_the_documented_causes_and_schema_are_those_of_the_code():
    assert all(cause.description for cause in CAUSES.values())
    assert doctor("codes", "gpu-unused").stdout.startswith("gpu-unused\n\nThe machine has")
    assert subprocess.run([sys.executable, ROOT / "scripts" / "write_docs.py", "--check"]).returncode == 0


def test_no_home_the_c_locale_and_traps_on_the_library_path(broken):
    traps = broken.folder("träps", {"keep": ""})
    os.mkfifo(traps / "libcuda.so.1")
    (traps / "libnvidia-ml.so.1").symlink_to("libnvidia-ml.so.1")
    (traps / "loop").symlink_to("loop")
    environ = {
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "PYTHONCOERCECLOCALE": "0",
        "PYTHONIOENCODING": "ascii",
        "LD_LIBRARY_PATH": f"{traps}:{traps}/loop",
    }
    for command in ("check", "libs", "snapshot"):
        done = broken.doctor(command, "--timeout", "3", env=environ)
        assert (done.returncode, done.stderr) == (command == "check", "")


def test_a_deleted_current_directory(broken):
    done = broken.doctor("check", preexec_fn=broken.project.rmdir)
    assert "torch-abi-mismatch" in done.stdout


def test_a_closed_pipe_and_a_full_disk(broken):
    reader, writer = os.pipe()
    os.close(reader)
    closed = broken.doctor("check", capture_output=False, stdout=writer, stderr=subprocess.PIPE)
    assert (closed.returncode, closed.stderr) == (141, "")
    with open("/dev/full", "w") as full:
        done = broken.doctor("check", capture_output=False, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def test_no_rights_a_read_only_environment_and_a_full_tmpdir(broken):
    if os.getuid() or not shutil.which("setpriv") or subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip("needs root, to mount and to drop its rights")
    script = f"""mount -t tmpfs -o size=8k none $TMPDIR; head -c 8192 /dev/zero > $TMPDIR/full
    mount --bind -o ro {broken.prefix} {broken.prefix}; exec setpriv --bounding-set=-all --inh-caps=-all "$@" """
    command = [
        "unshare",
        "-m",
        "sh",
        "-ec",
        script,
        "-",
        sys.executable,
        "-m",
        "torchdoctor",
        "--python",
        broken.python,
    ]
    output = subprocess.run(command, env=broken.environ, capture_output=True, text=True).stdout
    assert "torch-abi-mismatch" in output
    assert "This environment is read-only" in output
