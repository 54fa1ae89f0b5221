"""Run torchdoctor in a fork of a process that has already imported it. The imports take most of a short run."""

import functools
import multiprocessing.forkserver
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock


@functools.cache
def _context():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["kit.preloaded"])
    with mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parent.parent)):  # it ignores our sys.path
        multiprocessing.forkserver.ensure_running()
    return context


def doctor(*arguments, env, cwd):
    """Return a CompletedProcess, as `python -m torchdoctor` would give."""
    arguments = list(map(str, arguments))
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, "stdout"), Path(folder, "stderr")]
        child = _context().Process(target=_main, args=(arguments, env, cwd, outputs))
        child.start()
        try:
            child.join(600)
            assert child.exitcode is not None, "torchdoctor did not end"
        finally:
            child.terminate()
        return subprocess.CompletedProcess(arguments, child.exitcode, *(path.read_text("utf-8") for path in outputs))


def _main(arguments, env, cwd, outputs):
    from torchdoctor.__main__ import main

    assert "kit.preloaded" in sys.modules  # the server passes over an ImportError
    for descriptor, path in enumerate(outputs, start=1):
        with open(path, "wb") as file:
            os.dup2(file.fileno(), descriptor)
    sys.stdout.reconfigure(encoding="utf-8")
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    os.chdir(cwd)
    sys.argv[1:] = arguments
    main()
