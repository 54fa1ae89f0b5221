"""The hook changes neither a program's own output nor how it ends."""

import pytest
from kit.environment import write_files
from kit.hook import CONSOLE, COUNT_CHILDREN, USE_ALL_FILES, with_and_without

THREAD = "import os, signal, sys, threading\nthread = threading.Thread(target=__import__, args=['torch_scatter'])\n"
ON_CHILD_EXIT = "import os, signal; signal.signal(signal.SIGCHLD, lambda *_: os._exit(5))\n"


@pytest.mark.parametrize(
    "program",
    [
        "print('fine')",
        "raise SystemExit(5)",
        "raise KeyboardInterrupt",
        "import torch; 1 / 0",
        "import torch; import not_there",
        "from torch import Typo",
        "import torch; raise RuntimeError('CUDA out of memory')",
        "import torch, unrelated",
        "try: import torch_scatter\nexcept OSError as error: print(error)",
        "try: import torch_sparse\nexcept ImportError: print('absent')",
        "import threading; threading.Thread(target=lambda: 1 / 0, name='t').start()",
        "import torch, warns",
        "import torch, importlib.util as u; print(type(torch.__spec__), type(torch.__loader__), "
        "type(u.find_spec('torch_scatter')), vars(torch.__spec__).keys())",
    ],
)
def test_a_program_with_no_torch_failure_is_not_affected_and_starts_no_child(hooked, program):
    hooked.add(
        "unrelated",
        "1",
        {
            "unrelated.py": "import its_own_missing_part",
            "warns.py": "import warnings; warnings.warn('w', stacklevel=2)",
        },
    )
    on, off = with_and_without(hooked, "-c", COUNT_CHILDREN + program)
    assert (on.returncode, on.stdout, on.stderr) == (off.returncode, off.stdout, off.stderr)


def test_it_imports_no_module_but_our_own(hooked):
    write_files(hooked.site, {"other.start": "sys:getrecursionlimit"})  # Python's own cost of reading any such file
    count = "import sys; print(*sys.modules)"
    added = set(hooked.run("-c", count).stdout.split())
    hooked.doctor("hook", "uninstall")
    assert added - set(hooked.run("-c", count).stdout.split()) <= {
        "torchdoctor",
        "torchdoctor.auto",
        "zz_torchdoctor_hook",
    }


@pytest.mark.parametrize(
    "program",
    [
        CONSOLE.format("1 / 0"),
        CONSOLE.format("1 +* 2"),
        "import sys; sys.excepthook = lambda *raised: print('own')\n" + CONSOLE.format("1 / 0"),
        USE_ALL_FILES + "use_all_files()",
        USE_ALL_FILES + "import torch; use_all_files()",
        USE_ALL_FILES + "import threading; threading.Thread(target=use_all_files, name='t').start()",
        USE_ALL_FILES + "try: use_all_files()\nexcept OSError: pass\ntry: import torch\n"
        "except OSError as error: print(error.errno, 'torchdoctor' in error.filename)",
        "import torch\nclass Odd(Exception):\n def __bool__(self): raise TypeError\n"
        "try: raise ValueError from Odd()\nexcept ValueError as error: error.__suppress_context__ = True; raise",
        "import sys, torch; sys.stderr = None\n"
        "class Odd(Exception):\n def __getattr__(self, name): sys.exit(3)\nraise Odd",
    ],
    ids=["console", "syntax", "own hook", "files", "files, torch", "files, thread", "files, import", "bool", "getattr"],
)
def test_output_and_status_stay(hooked, program):
    on, off = with_and_without(hooked, "-c", program)
    assert (on.returncode, on.stdout) == (off.returncode, off.stdout)
    if "lost sys.stderr" not in off.stderr:  # that report holds addresses
        assert on.stderr == off.stderr


@pytest.mark.parametrize(
    "program",
    [
        ON_CHILD_EXIT + "import torch_scatter",
        ON_CHILD_EXIT + THREAD + "thread.start(); thread.join()",
        "import signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN); import torch_scatter",
        THREAD + "sys.addaudithook(lambda event, _: event == 'subprocess.Popen' and thread.join())\n"
        "thread.start(); thread.join(20); sys.exit(thread.is_alive() + threading.active_count())",
        THREAD + "threading.Thread(target=lambda: threading.main_thread().join() or thread.run()).start()",
        THREAD + "import multiprocessing\nchild = multiprocessing.get_context('fork').Process(target=thread.start)\n"
        "child.start(); child.join(); sys.exit(child.exitcode)",
    ],
    ids=["SIGCHLD", "SIGCHLD, thread", "SIGCHLD ignored", "thread", "after the main thread", "thread of a child"],
)
def test_the_status_stays_and_the_diagnosis_is_printed(hooked, program):
    on, off = with_and_without(hooked, "-c", program)
    assert on.returncode == off.returncode
    assert on.stderr.count("error[backend-mismatch]") == 1


def test_a_child_of_the_programs_own_that_ends_meanwhile_is_still_reported(hooked):
    program = """import os, signal, subprocess, sys
child = subprocess.Popen(['cat'], stdin=subprocess.PIPE)
def end_child(event, _):
    if event == 'subprocess.Popen': child.stdin.close(); os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
signal.signal(signal.SIGCHLD, lambda *_: print('reported'))
sys.addaudithook(end_child)
import torch_scatter"""
    assert hooked.run("-c", program).stdout == "reported\n"


@pytest.mark.parametrize("quiet", ["", "sys.stderr.reconfigure(line_buffering=False); "])
@pytest.mark.parametrize("spoil", ["os.close(2)", "os.dup2(os.open('/dev/full', os.O_WRONLY), 2)"])
def test_the_status_stays_when_stderr_is_unwritable(hooked, spoil, quiet):
    on, off = with_and_without(hooked, "-c", f"import os, sys; {quiet}{spoil}; import torch_scatter")
    assert on.returncode == off.returncode


@pytest.mark.parametrize("spoil", ["os.close(2)", "os.dup2(os.open('/dev/full', os.O_WRONLY), 2)"])
def test_a_diagnosis_that_is_the_first_write_to_fail_leaves_the_status(broken, spoil):
    program = (
        f"import os, sys; sys.excepthook = lambda *_: None; import torchdoctor.auto; {spoil}; import torch_scatter"
    )
    assert broken.run("-c", program).returncode == 1
