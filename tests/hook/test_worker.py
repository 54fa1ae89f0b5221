"""The child that diagnoses does not outlive the program."""

import contextlib
import os
import signal
import subprocess

import pytest
from kit.processes import children_of, has_ended, wait_until


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL", "exit"])
def test_worker_and_probe_end_with_the_program(env, ending):
    pids = env.root / "pids"
    in_probe = f"""import os, sys, time
if 'TORCHDOCTOR' in os.environ:
    with open('{pids}.part', 'w') as file: print(os.getpid(), file=file)
    os.rename(file.name, '{pids}'); time.sleep(600)
raise ImportError('something new')"""
    env.torch(imports=in_probe)
    env.with_torchdoctor()
    program = "import threading, torchdoctor.auto\n"
    program += "threading.Thread(target=__import__, args=['torch'], daemon=True).start(); input()"
    with subprocess.Popen([env.python, "-c", program], env=env.environ, cwd=env.project, stdin=subprocess.PIPE) as main:
        wait_until(pids.exists)
        ours = [*children_of(main.pid), int(pids.read_text())]
        assert len(ours) == 2
        if ending == "exit":
            main.communicate(b"\n", timeout=30)
        else:
            main.send_signal(getattr(signal, ending))
    try:
        wait_until(lambda: all(map(has_ended, ours)))
    except AssertionError:
        with contextlib.suppress(ProcessLookupError):
            os.kill(ours[0], signal.SIGTERM)
        raise
