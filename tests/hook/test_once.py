"""Processes and threads that fail alike print one diagnosis."""

import subprocess

from kit.hook import COUNT_CHILDREN, DIAGNOSIS


def test_64_workers_print_one_diagnosis_and_a_later_run_prints_again(hooked):
    options = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "text": True,
        "env": hooked.environ,
    }
    workers = [
        subprocess.Popen([hooked.python, "-c", "print(flush=True); input(); import torch_scatter"], **options)
        for _ in range(64)
    ]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        print(file=worker.stdin, flush=True)
    assert sum(DIAGNOSIS in worker.communicate(timeout=300)[1] for worker in workers) == 1
    assert {worker.returncode for worker in workers} == {1}
    assert DIAGNOSIS in hooked.run("-c", "import torch_scatter").stderr
    (folder,) = (hooked.root / "tmp").iterdir()
    assert folder.stat().st_mode & 0o777 == 0o700
    next(folder.iterdir()).write_bytes(b"\xff stale")
    assert DIAGNOSIS in hooked.run("-c", "import torch_scatter").stderr


def test_threads_that_fail_alike_print_one_diagnosis(hooked):
    program = """import threading
for _ in range(4):
    thread = threading.Thread(target=__import__, args=['torch_scatter']); thread.start(); thread.join()"""
    stderr = hooked.run("-c", COUNT_CHILDREN + program).stderr
    assert (stderr.count(DIAGNOSIS), stderr.count("CHILD")) == (1, 1)
