"""The hook and explain(), in real processes."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from kit.environment import write_files
from kit.libraries import EXTENSION_SUFFIX, extension_module, library
from kit.processes import children_of, has_ended, wait_until

DIAGNOSIS = "error[backend-mismatch]: torch_scatter was built for ROCm, but this torch is CPU-only"
NOTE = "-m torchdoctor check torch_scatter"
HAS_NOTES = pytest.mark.skipif(sys.version_info < (3, 11), reason="exceptions have notes from Python 3.11")
COUNT_CHILDREN = (
    "import sys; sys.addaudithook(lambda event, _: event == 'subprocess.Popen' and print('CHILD', file=sys.stderr))\n"
)


@pytest.fixture
def broken(env):
    env.torch()
    env.extension("torch-scatter-rocm", module="torch_scatter", needs=("libc10_hip.so",))
    env.with_torchdoctor()
    return env


@pytest.fixture
def hooked(broken):
    assert broken.doctor("hook", "install").returncode == 0
    return broken


def with_and_without(env, *arguments, **options):
    return env.run(*arguments, **options), env.run(*arguments, env=env.environ | {"TORCHDOCTOR": "0"}, **options)


@pytest.mark.parametrize("how", [["-c", "import torch_scatter"], ["main.py"], ["-m", "main"]])
def test_the_usual_traceback_comes_first_and_unchanged(hooked, how):
    write_files(hooked.project, {"main.py": "print('out')\nimport torch_scatter"})
    on, off = with_and_without(hooked, *how)
    assert (on.returncode, on.stdout) == (off.returncode, off.stdout)
    assert on.stderr.startswith(f"{off.stderr}\ntorchdoctor: {DIAGNOSIS}")


def test_by_sitecustomize_and_with_an_earlier_hook(broken):
    write_files(
        broken.site,
        {
            "sitecustomize.py": (
                "import sys\nsys.excepthook = lambda *a: print('earlier', file=sys.stderr)\nimport torchdoctor.auto\n"
            )
        },
    )
    assert broken.run("-c", "import torch_scatter").stderr.startswith(f"earlier\n\ntorchdoctor: {DIAGNOSIS}")


def test_in_a_thread_and_at_the_prompt(hooked):
    assert (
        DIAGNOSIS
        in hooked.run(
            "-c", "import threading; threading.Thread(target=__import__, args=['torch_scatter']).start()"
        ).stderr
    )
    assert hooked.run("-i", input="import torch_scatter\nimport torch_scatter\n").stderr.count(DIAGNOSIS) == 2


def test_install_hook_and_uninstall_hook(broken):
    assert DIAGNOSIS in broken.run("-c", "import torchdoctor; torchdoctor.install_hook(); import torch_scatter").stderr
    program = """import sys, threading, torchdoctor
state = lambda: (sys.excepthook, threading.excepthook, list(sys.meta_path))
before = state(); torchdoctor.install_hook(); torchdoctor.install_hook(); torchdoctor.uninstall_hook()
print(before == state()); import torch_scatter"""
    done = broken.run("-c", program)
    assert (done.stdout, "torchdoctor" in done.stderr) == ("True\n", False)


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


@HAS_NOTES
@pytest.mark.parametrize(
    "program",
    [
        "import logging\ntry: import torch_scatter\nexcept OSError: logging.exception('failed')",
        "import rich.traceback; rich.traceback.install(width=400); import torch_scatter",
        "import multiprocessing as m; p = m.get_context('fork').Process(target=__import__, "
        "args=['torch_scatter']); p.start(); p.join()",
        "import pytest; pytest.main(['-q', '-p', 'no:cacheprovider', 'test_it.py'])",
    ],
    ids=["logging", "rich", "multiprocessing", "pytest"],
)
def test_where_the_program_prints_the_error_a_note_names_the_command(hooked, program):
    write_files(hooked.project, {"test_it.py": "import torch_scatter"})
    done = hooked.run("-c", COUNT_CHILDREN + program, env=hooked.environ | {"COLUMNS": "400"})
    assert NOTE in done.stdout + done.stderr
    assert "CHILD" not in done.stderr


def test_one_line_beside_torch_geometrics_warning(hooked):
    code = "import warnings\ntry: import torch_scatter\nexcept OSError as e: warnings.warn(f'Disabling its usage: {e}')"
    hooked.add(
        "torch_geometric",
        "2.7.0",
        {"torch_geometric/__init__.py": "from . import typing", "torch_geometric/typing.py": code},
    )
    on, off = with_and_without(hooked, "-c", COUNT_CHILDREN + "import torch_geometric")
    (added,) = [line for line in on.stderr.splitlines() if line not in off.stderr]
    assert added.endswith(NOTE)
    assert hooked.run("-W", "ignore", "-c", "import torch_geometric").stderr == ""


@pytest.mark.parametrize("by_extension", [False, True])
def test_in_ipython(broken, by_extension):
    if not by_extension:
        broken.doctor("hook", "install")
    cells = "%load_ext torchdoctor\n" * by_extension + "import torch_scatter\n1 / 0\n"
    done = broken.run("-m", "IPython", "--simple-prompt", "--no-banner", f"--ipython-dir={broken.root}", input=cells)
    assert done.stderr.count(DIAGNOSIS) == 1
    assert NOTE not in done.stdout


def test_in_a_jupyter_kernel(env):
    from jupyter_client import KernelManager
    from kit.environment import Environment

    other = Environment(env.root / "other")
    other.torch()
    env.with_torchdoctor()
    manager = KernelManager(transport="ipc", ip=str(env.root / "k"), connection_file=str(env.root / "kernel.json"))
    manager.kernel_spec.argv = [str(env.python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    manager.start_kernel(
        env=env.environ | {"PATH": str(other.python.parent), "IPYTHONDIR": str(env.root / "ipython")},
        cwd=str(env.project),
    )
    client, messages = manager.client(), []
    try:
        client.start_channels()
        client.wait_for_ready(120)
        for cell in ("%load_ext torchdoctor", "import torch", "import torchdoctor; torchdoctor.diagnose(quick=True)"):
            client.execute_interactive(
                cell, output_hook=lambda message: messages.append(message["content"]), timeout=120
            )
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    printed = " ".join("".join(each.get("text", "") for each in messages).split())
    assert "torch is not installed for this notebook's kernel" in printed
    assert f"Choose the kernel of {other.python}" in printed
    assert any("### error `not-installed`" in each.get("data", {}).get("text/markdown", "") for each in messages)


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


EXPLAIN = """
import json, sys, torchdoctor
def state():
    installed = {{n for n, m in sys.modules.items() if "-packages" in str(getattr(m, "__file__", ""))}}
    return [repr(sys.meta_path), list(sys.path), installed]
try:
{}
except BaseException as error:
    before = state()
    report = torchdoctor.explain(error)
    assert [str(each) for each in before[:2]] == [str(each) for each in state()[:2]]
    assert all(name.startswith("torchdoctor") for name in state()[2] - before[2])
    print(report.to_json())
"""


def explained(env, *lines):
    done = env.run("-c", EXPLAIN.format("\n".join(f"    {line}" for line in lines)))
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    return [each["code"] for each in report["findings"]], report, done.stderr


@pytest.mark.parametrize(
    "lines",
    [
        ["import torch_scatter"],
        ["try: import torch_scatter", "except OSError: raise ValueError('wrapped') from None"],
        pytest.param(
            [
                "try: import torch_scatter",
                "except OSError as e: first = e",
                "raise ExceptionGroup('many', [KeyError(1), first])",
            ],
            marks=HAS_NOTES,
        ),
    ],
    ids=["plain", "context", "group"],
)
def test_explain_follows_the_chain_and_leaves_the_process_as_it_was(broken, lines):
    broken.torch(imports=f"open({str(broken.root / 'imports')!r}, 'a').write('x')")
    found, report, printed = explained(broken, *lines)
    assert (found, report["ok"], report["examined"]["python"]) == (["backend-mismatch"], False, str(broken.python))
    assert printed.startswith(DIAGNOSIS)
    assert (broken.root / "imports").read_text() == "x"  # the files were enough


def test_explain_uses_the_processes_own_path_and_libraries(env):
    env.with_torchdoctor()
    env.torch(into=env.root / "vendored")
    old, new = (library("libshared.so", defines=names) for names in (("a",), ("a", "b")))
    module = extension_module("_fast", needs=("libshared.so",), uses=("b",), runpath="$ORIGIN")
    env.add(
        "later",
        "1",
        {
            "later/__init__.py": "import torch\nfrom . import _fast",
            f"later/_fast{EXTENSION_SUFFIX}": module,
            "later/libshared.so": new,
        },
    )
    early = env.folder("early", {"libshared.so": old}) / "libshared.so"
    found, report, _ = explained(
        env,
        f"sys.path.append({str(env.root / 'vendored')!r})",
        f"import ctypes; ctypes.CDLL({str(early)!r})",
        "import later",
    )
    assert found == ["import-order"]
    assert str(early) in report["findings"][0]["evidence"][0]


def test_explain_when_the_user_hides_a_module_that_we_need_too(env):
    env.with_torchdoctor()
    env.torch(imports="from dis import opname")
    write_files(env.project, {"dis.py": "MINE = 1"})
    program = (
        "import sys, torchdoctor\ntry: import torch\nexcept ImportError: "
        "torchdoctor.explain()\nprint(sys.modules['dis'].MINE)"
    )
    done = env.run("-c", program)
    assert (done.stdout, done.stderr.partition("\n")[0]) == (
        "1\n",
        "error[module-shadowed]: dis.py hides Python's own dis module",
    )


def test_explain_in_a_frozen_application_falls_back_to_the_text(broken):
    _, report, printed = explained(broken, "sys.frozen = True", "import torch_scatter")
    assert (report["examined"], report["findings"][0]["confidence"]) == (None, "likely")
    assert "backend-mismatch" in printed


def test_explain_never_raises(broken):
    program = """
import io, sys, threading, torchdoctor
class Unprintable(Exception):
    def __str__(self): raise TypeError
looped = ValueError("\\ud800 é"); looped.__context__ = looped
closed = io.StringIO(); closed.close()
ascii_only = io.TextIOWrapper(io.BytesIO(), "ascii")
for given in (None, 5, "text", ValueError, Unprintable(), looped, KeyboardInterrupt()):
    for file in (None, closed, ascii_only, object()):
        assert not torchdoctor.explain(given, file=file).ok
sys.stderr = None
try: import torch_scatter
except OSError as error:
    thread = threading.Thread(target=lambda: print(repr(torchdoctor.explain(error)))); thread.start(); thread.join()
"""
    assert broken.run("-c", program).stdout == "<Report ok=False findings=['backend-mismatch']>\n"


def test_diagnose_prints_nothing(broken, capfd):
    import torchdoctor

    report = torchdoctor.diagnose("torch_scatter", python=broken.prefix)
    assert isinstance(report, torchdoctor.Report)
    assert str(report).startswith(DIAGNOSIS)
    assert torchdoctor.diagnose("torch", python=broken.python, quick=True).ok
    assert not torchdoctor.diagnose(python="/no/such/python").ok
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("existing", [None, b"", b"x = 1", b"# \xe9\r\nx = 1\r\n".decode("latin-1").encode()])
@pytest.mark.parametrize("way", [(), ("--sitecustomize",)])
def test_install_is_idempotent_and_uninstall_restores_exactly(broken, way, existing):
    write_files(broken.site, {"sitecustomize.py": existing} if existing is not None else {})

    def files():
        return {path.name: path.read_bytes() for path in broken.site.iterdir() if path.is_file()}

    before = files()
    assert broken.doctor("hook", "status").returncode == 1
    if "hides that sitecustomize.py" in broken.doctor("hook", "install", *way).stdout:
        pytest.skip("this Python has a sitecustomize of its own")
    installed = files()
    assert "wrote" not in broken.doctor("hook", "install", *way).stdout
    assert (files(), broken.doctor("hook", "status").returncode) == (installed, 0)
    for _ in range(2):
        assert broken.doctor("hook", "uninstall").returncode == 0
        assert files() == before


def test_a_sitecustomize_that_another_hides(broken):
    broken.variables["PYTHONPATH"] = broken.folder("first", {"sitecustomize.py": ""})
    done = broken.doctor("hook", "install", "--sitecustomize")
    assert (done.returncode, "first/sitecustomize.py hides" in done.stdout) == (1, True)


def test_in_the_users_site(broken):
    config = broken.prefix / "pyvenv.cfg"
    assert broken.doctor("hook", "install", "--user").returncode == 2
    config.write_text(config.read_text().replace("= false", "= true"))
    broken.variables["PYTHONUSERBASE"] = broken.root / "home"
    assert broken.doctor("hook", "install", "--user").returncode == 0
    assert list((broken.root / "home").rglob("*.pth"))


def test_hooks_of_the_first_release_work_are_silent_once_we_are_gone_and_can_be_removed(broken):
    shutil.copytree(Path(__file__).parent / "data" / "hooks-v1", broken.site, dirs_exist_ok=True)
    assert broken.run("-c", "import torch_scatter").stderr.count(DIAGNOSIS) == 1
    (broken.site / "dependencies.pth").unlink()
    assert broken.run("-c", "pass").stderr == ""
    broken.doctor("hook", "uninstall")
    assert not [*broken.site.glob("zz_*"), *broken.site.glob("sitecustomize.py")]


THREAD = "import os, signal, sys, threading\nthread = threading.Thread(target=__import__, args=['torch_scatter'])\n"
USE_ALL_FILES = """import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40)); files = []
def use_all_files():
    while True: files.append(open('/dev/null'))
"""
CONSOLE = """import code
class Console(code.InteractiveConsole):
    def write(self, text): print('written:', text)
    def showtraceback(self): print('shown'); super().showtraceback()
Console().push({!r})"""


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


def test_a_console_gets_its_traceback_and_the_diagnosis_follows(hooked):
    on, off = with_and_without(hooked, "-c", CONSOLE.format("import torch_scatter"))
    assert on.stdout == off.stdout
    assert on.stderr.startswith(f"\ntorchdoctor: {DIAGNOSIS}")


def test_explain_with_no_file_to_spare(broken):
    program = """import torchdoctor
try: use_all_files()
except OSError: report = torchdoctor.explain()
print(report.ok, report.findings)"""
    done = broken.run("-c", USE_ALL_FILES + program)
    assert (done.returncode, done.stdout) == (0, "False ()\n")
    assert "Too many open files" in done.stderr


ON_CHILD_EXIT = "import os, signal; signal.signal(signal.SIGCHLD, lambda *_: os._exit(5))\n"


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


def test_threads_that_fail_alike_print_one_diagnosis(hooked):
    program = """import threading
for _ in range(4):
    thread = threading.Thread(target=__import__, args=['torch_scatter']); thread.start(); thread.join()"""
    stderr = hooked.run("-c", COUNT_CHILDREN + program).stderr
    assert (stderr.count(DIAGNOSIS), stderr.count("CHILD")) == (1, 1)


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


SELF_EXPLAINING = """import os, torch, torchdoctor
try:
    torch.load_library(os.path.join(os.path.dirname(__file__), '_ops.so'))
except OSError as error:
    {}
"""


@pytest.mark.parametrize(
    ("handler", "status"),
    [
        ("torchdoctor.explain(error)", 0),
        ("torchdoctor.explain(error); raise", 1),
        ("torchdoctor.explain(); raise ImportError('torch_scatter is broken') from error", 1),
        ("print(torchdoctor.diagnose('torch_scatter'), file=__import__('sys').stderr)", 0),
    ],
)
def test_a_package_that_explains_its_own_failure_gives_one_diagnosis(hooked, handler, status):
    depth = "import os; depth = os.environ['DEPTH'] = os.environ.get('DEPTH', '') + '+'; assert len(depth) < 4\n"
    hooked.extension(
        "torch-scatter-rocm",
        module="torch_scatter",
        needs=("libc10_hip.so",),
        init=depth + SELF_EXPLAINING.format(handler),
    )
    done = hooked.run("-c", "import torch_scatter")
    assert (done.returncode, done.stderr.count("[backend-mismatch]")) == (status, 1)
    assert DIAGNOSIS.removeprefix("error") in done.stderr


def test_a_healthy_package_that_checks_itself_is_imported_by_one_probe(env):
    env.torch()
    env.with_torchdoctor()
    log = env.root / "log"
    init = f"""import torch, torchdoctor
with open('{log}', 'a') as file: file.write('x')
assert len(open('{log}').read()) > 3 or torchdoctor.diagnose('careful').ok"""
    env.add("careful", "1", {"careful/__init__.py": init})
    assert (env.imports("careful"), log.read_text()) == (True, "xx")


def test_inside_a_probe_nothing_is_started_or_printed(broken):
    program = "import torchdoctor\ntry: import torch_scatter\nexcept OSError: print(torchdoctor.explain())\n"
    write_files(broken.project, {"main.py": COUNT_CHILDREN + program + "print(torchdoctor.diagnose())"})
    done = broken.run("main.py", env=broken.environ | {"TORCHDOCTOR_PROBE": "1"})
    assert (done.stdout.count("not checked: anything"), done.stderr) == (2, "")


def test_the_first_release_and_this_one_each_see_the_others_hook(env):
    write_files(env.site, {"torchdoctor.py": "class _Snares: since = 1.0", "old.pth": "import torchdoctor"})
    assert "The hook is on" in env.doctor("hook", "status").stdout
    for name in ("torchdoctor.py", "old.pth"):
        (env.site / name).unlink()
    env.with_torchdoctor()
    assert env.run("-c", "import torchdoctor.auto; assert torchdoctor._Snares.since").returncode == 0


def test_every_companion_is_watched_even_as_the_first_import():
    import torchdoctor
    from torchdoctor.knowledge import table

    modules = {name.replace("-", "_") for name in table("companions")["packages"] if "torch" not in name}
    assert set(torchdoctor._WATCHED_BEFORE_TORCH) == {"exceptiongroup", *modules}


@HAS_NOTES
def test_a_companion_without_torch_in_its_name_gets_the_note(hooked):
    hooked.extension("pyg-lib", needs=("libc10_hip.so",))
    done = hooked.run("-c", "try: import pyg_lib\nexcept OSError as error: print(error.__notes__)")
    assert "-m torchdoctor check pyg_lib" in done.stdout
