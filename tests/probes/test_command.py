"""A command does under `torchdoctor run` what it does without it."""

import contextlib
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from kit.environment import write_files
from kit.processes import children_of, has_ended, wait_until

if sys.platform != "linux":
    pytest.skip("reads /proc", allow_module_level=True)

import fcntl
import termios

RUN = [sys.executable, "-m", "torchdoctor", "run", "--"]
PRINTS_SIGNALS = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print(os.getpid(), flush=True)
while True: print(int(signal.sigwait(signal.valid_signals())), flush=True)
"""


@pytest.fixture
def start(env):
    """Starts `run` in a process group of its own, which ends with the test."""
    started = []

    def start(*command, **options):
        options = {"env": env.environ, "cwd": env.project, "stdout": subprocess.PIPE, "bufsize": 0, **options}
        started.append(subprocess.Popen([*RUN, *command], start_new_session=True, **options))
        return started[-1]

    yield start
    for process in started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def next_number(process):
    assert select.select([process.stdout], [], [], 30)[0]
    return int(process.stdout.readline())


def assert_no_signal_is_on_its_way(process):
    """Signals are passed on in the order of their numbers, and this one has the highest of those in use."""
    process.send_signal(signal.SIGPWR)
    assert next_number(process) == signal.SIGPWR


def bare_and_under_run(env, line):
    """`line` is for the shell, with "$@" before the command."""
    options = {"env": env.environ, "cwd": env.project, "capture_output": True, "text": True, "timeout": 60}
    results = [subprocess.run(["sh", "-c", line, "sh", *prefix], **options) for prefix in (["env"], RUN)]
    return [(done.returncode, done.stdout, done.stderr) for done in results]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once(env, start, send):
    process = start(env.python, "-c", PRINTS_SIGNALS)
    next_number(process)
    assert_no_signal_is_on_its_way(process)
    for name in ("TERM", "TERM", "INT", "HUP", "QUIT", "USR1", "ALRM", "XCPU", "VTALRM", "ABRT"):
        number = getattr(signal, f"SIG{name}")
        send(process.pid, number)
        assert next_number(process) == number
        assert_no_signal_is_on_its_way(process)


def test_a_command_that_makes_its_own_group_still_gets_the_jobs_signals(env, start):
    process = start(env.python, "-c", "import os; os.setpgid(0, 0)" + PRINTS_SIGNALS)
    next_number(process)
    os.killpg(process.pid, signal.SIGINT)
    assert next_number(process) == signal.SIGINT


@pytest.mark.parametrize("word", [b"-m\0torchdoctor", b"sigwait(signal.valid"], ids=["ours", "the command's"])
def test_a_signal_to_each_process_that_has_a_word_in_its_arguments_arrives_once(env, start, word):
    process = start(env.python, "-c", PRINTS_SIGNALS)
    next_number(process)
    assert_no_signal_is_on_its_way(process)
    for pid in (process.pid, *children_of(process.pid)):
        if word in Path(f"/proc/{pid}/cmdline").read_bytes():
            os.kill(pid, signal.SIGTERM)
    assert next_number(process) == signal.SIGTERM
    assert_no_signal_is_on_its_way(process)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_sigkill_leaves_neither_the_command_nor_the_folder(env, start, send):
    process = start(env.python, "-c", PRINTS_SIGNALS)
    command = next_number(process)
    send(process.pid, signal.SIGKILL)
    wait_until(lambda: has_ended(command))
    wait_until(lambda: not list((env.root / "tmp").iterdir()))


def test_a_signal_ends_run_although_nobody_reads_its_stderr(env, start):
    program = "import os; os.write(2, bytes(100_000)); print(0, flush=True); os.write(2, bytes(10_000_000))"
    process = start(env.python, "-c", program, stderr=subprocess.PIPE)
    next_number(process)
    process.terminate()
    assert process.wait(30) == -signal.SIGTERM


def test_a_background_worker_keeps_its_life_and_its_output(env, start):
    worker = "(until [ -e go ]; do sleep 0.05; done; echo late; echo later >&2; echo alive) &"
    process = start("sh", "-c", worker, stderr=subprocess.STDOUT)
    assert process.wait(30) == 0
    (env.project / "go").touch()
    assert process.communicate(timeout=30)[0] == b"late\nlater\nalive\n"


def test_a_background_worker_does_not_keep_open_a_stream_that_it_has_closed(start):
    process = start("sh", "-c", "sleep 600 >/dev/null & echo 1", stderr=subprocess.DEVNULL)
    assert process.communicate(timeout=30)[0] == b"1\n"


@pytest.mark.parametrize(
    "line",
    [
        "\"$@\" sh -c 'echo a >&2; sleep .3; echo b >&2; echo finished' 2>/dev/full",
        "\"$@\" sh -c 'echo a >&2; echo finished; exit 5' 2>&-",
        "\"$@\" sh -c 'echo a >&2; exit 5' <&- >&-",
        '"$@" yes 2>&1 | head -1',
        "\"$@\" sh -c 'echo three >&3' 3>&1",
        'echo \'echo "$@"; exit 6\' >script; chmod +x script; "$@" ./script a b',
        'unset LANG LC_ALL LC_CTYPE; "$@" printenv LC_CTYPE',
        'unset LANG LC_ALL; LC_CTYPE=C "$@" printenv LC_CTYPE',
        "env --ignore-signal=CHLD,HUP \"$@\" grep -E 'Sig(Ign|Blk)' /proc/self/status no-file -s",
    ],
)
def test_the_outcome_is_that_of_the_bare_command(env, line):
    bare, ours = bare_and_under_run(env, line)
    assert ours == bare


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
def test_a_diagnosis_that_cannot_be_written_leaves_the_status(env, redirection):
    env.torch(needs=("libgone.so",))
    bare, ours = bare_and_under_run(env, f'"$@" sh -c \'{env.python} -c "import torch"; exit 9\' {redirection}')
    assert ours == bare == (9, "", "")


def test_a_binary_of_an_unknown_kind_is_not_given_to_the_shell(env, start):
    write_files(env.project, {"program": b"\x7fELF\0\0\necho ran"})
    (env.project / "program").chmod(0o755)
    process = start("./program")
    assert (process.communicate(timeout=30)[0], process.returncode) == (b"", 126)


def test_an_interactive_console_gets_its_tracebacks(env):
    write_files(env.project, {"c.py": "import code\nc = code.InteractiveConsole(); c.write = print; c.push('1 / 0')"})
    bare, ours = bare_and_under_run(env, f'"$@" {env.python} c.py')
    assert ours == bare


def test_a_python_that_starts_while_our_folder_is_being_removed(env):
    own = env.folder("own", {"sitecustomize.py": "print('own')"})
    remove = 'find "$TMPDIR" -name "*.py" ! -name sitecustomize.py -delete'
    bare, ours = bare_and_under_run(env, f"\"$@\" sh -c '{remove}; PYTHONPATH=$PYTHONPATH:{own} {env.python} -c pass'")
    assert ours == bare == (0, "own\n", "")


@pytest.mark.parametrize("script", ["{fail}; {noise}", "{noise}; {fail}"])
def test_a_long_stderr_passes_whole_and_is_searched_at_both_ends(env, start, script):
    env.torch(needs=("libgone.so",))
    fail, noise = f"{env.python} -I -c 'import torch'", "yes 'a line of noise' | head -n 1000000 >&2"
    process = start("sh", "-c", script.format(fail=fail, noise=noise) + "; exit 1", stderr=subprocess.PIPE)
    printed = process.communicate(timeout=120)[1]
    assert printed.count(b"a line of noise\n") == 1_000_000
    assert b"error[library-missing]" in printed


@pytest.fixture
def on_terminal(env, start):
    """Starts a Python program in the foreground of a terminal. Returns the process and the terminal's other side."""
    screen, terminal = os.openpty()

    def on_terminal(program):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        env.variables["TERM"] = "vt100"
        return start(env.python, "-c", program, **streams, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY)), screen

    yield on_terminal
    os.close(screen)
    os.close(terminal)


def read_until(screen, end):
    shown = b""
    while end not in shown:
        assert select.select([screen], [], [], 30)[0], shown
        shown += os.read(screen, 4096)
    return shown


def test_on_a_terminal_stdout_and_stderr_keep_their_order(on_terminal):
    _, screen = on_terminal("import os\nfor n in range(200): os.write(1 + n % 2, b'%d\\n' % n)")
    assert read_until(screen, b"199\r\n") == b"".join(b"%d\r\n" % n for n in range(200))


def test_on_a_terminal_a_full_screen_program_gets_single_keys(on_terminal):
    program = "import curses, sys; sys.exit(curses.wrapper(lambda w: w.addstr('ready') or w.getch()))"
    process, screen = on_terminal(program)
    read_until(screen, b"ready")
    wait_until(lambda: not termios.tcgetattr(screen)[3] & termios.ICANON)
    os.write(screen, b"q")
    assert process.wait(30) == ord("q")
    assert termios.tcgetattr(screen)[3] & termios.ICANON


def test_on_a_terminal_the_size_follows_and_ctrl_c_interrupts(on_terminal):
    program = """import os, signal, time
signal.signal(signal.SIGINT, signal.SIG_DFL)  # a test run in the background ignores it
signal.signal(signal.SIGWINCH, lambda *_: os.write(1, b'%d wide' % os.get_terminal_size(2).columns))
print('ready')
while True: time.sleep(0.1)"""
    process, screen = on_terminal(program)
    read_until(screen, b"ready")
    fcntl.ioctl(screen, termios.TIOCSWINSZ, bytes([40, 0, 123, 0, 0, 0, 0, 0]))
    read_until(screen, b"123 wide")
    os.write(screen, b"\x03")
    assert process.wait(30) == -signal.SIGINT
