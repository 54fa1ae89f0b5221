"""Whatever stops a transaction, at whatever step, the environment ends up the old one or the new one."""

import errno
import itertools
import os
import shutil
import signal
import sys
import venv
from contextlib import contextmanager
from pathlib import Path

import pytest
from kit.environment import write_files
from kit.scenes import describe, run, state_of

from torchdoctor.cli.recovery import recover
from torchdoctor.model.errors import InputError
from torchdoctor.repair.locks import locked
from torchdoctor.repair.sandbox.copies import throwaway_copy
from torchdoctor.repair.transaction.transaction import begin
from torchdoctor.repair.transaction.undo import last_change, undo

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

_WRITES = ("os.rename", "os.link", "os.symlink", "os.remove", "os.rmdir", "os.mkdir", "os.chmod")
FINISHED, REFUSED = 0, 3


class Scene:
    """An environment with one undo record, and a copy with each kind of difference."""

    def __init__(self, folder):
        self.prefix, self.project = folder / "env", write_files(folder / "project", {"torch.py": "mine"})
        venv.create(self.prefix, symlinks=True)
        self.interpreter = describe(self.prefix / "bin/python")
        self.site = Path(self.interpreter.site)
        self.renames = [(str(self.project / "torch.py"), str(self.project / "my_torch.py"))]
        write_files(self.site, {"dep/__init__.py": "V = 1", "dep/part/old.py": "", "dep-1.dist-info/METADATA": ""})
        (self.site / "dep/lib.so").symlink_to("lib.so.1")
        run(self.interpreter.executable, "-c", "import dep.part.old")
        with throwaway_copy(self.interpreter) as copy:
            write_files(copy.translate(str(self.site)), {"earlier.py": ""})
            begin(copy, ["earlier"]).keep()
        self.old = self.state()

    @contextmanager
    def upgraded(self):
        with throwaway_copy(self.interpreter) as self.copy:
            site = Path(self.copy.translate(str(self.site)))
            shutil.rmtree(site / "dep/part")
            shutil.rmtree(site / "dep-1.dist-info")
            (site / "dep/lib.so").unlink()
            new = {"dep/__init__.py": "V = 2", "dep/part": "", "dep/lib.so/file": "", "dep-2.dist-info/METADATA": ""}
            write_files(site, new)
            with self.begin():
                self.new = self.state()
            yield self

    def begin(self):
        return begin(self.copy, ["upgrade"], self.renames)

    def state(self):
        return state_of(self.prefix, self.project)

    def outcome(self):
        """Old or new, with the undo record that belongs to it."""
        assert set(os.listdir(self.prefix / ".torchdoctor")) <= {"undo", "lock"}
        assert self.state() in (self.old, self.new)
        change = last_change(self.interpreter)
        return "old" if self.state() == self.old else "new", change and change.description[0]


@pytest.fixture
def scene(tmp_path):
    with Scene(tmp_path).upgraded() as scene:
        yield scene


def in_child(action, step=-1, fault=None):
    """Runs `action` in a process in which `fault` strikes before its file operation number `step`.

    Returns None if there were fewer operations, and otherwise the exit status.
    """
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status != 1
        return None if status == 99 else status
    steps, status = itertools.count(), 1

    def count(event, arguments):
        is_write = event in _WRITES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if is_write and next(steps) == step:
            fault()

    try:
        sys.addaudithook(count)
        action()
        status = FINISHED if next(steps) > step else 99
    except InputError:
        status = REFUSED
    except (KeyboardInterrupt, SystemExit):
        status = 4
    finally:
        os._exit(status)


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def fill_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


def at_each_step(action, fault):
    for step in itertools.count():
        status = in_child(action, step, fault)
        if status is None:
            assert step > 15
            return
        yield status


def recovered(scene):
    was_pending = (scene.prefix / ".torchdoctor/pending").exists()
    assert ("interrupted" in recover(scene.interpreter)) == was_pending
    assert recover(scene.interpreter) == ""
    return scene.outcome()


def test_a_file_with_the_old_size_time_and_inode_is_applied(tmp_path):
    scene = Scene(tmp_path)
    with throwaway_copy(scene.interpreter) as copy:
        file = Path(copy.translate(str(scene.site / "dep/__init__.py")))
        before = file.stat()
        file.write_text("V = 2")
        while file.stat().st_ctime_ns == before.st_ctime_ns:  # the kernel's clock is coarse
            file.write_text("V = 2")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        begin(copy, ["upgrade"]).keep()
    assert (scene.site / "dep/__init__.py").read_text() == "V = 2"


def test_killed_at_each_step_of_applying_and_keeping(scene):
    outcomes = set()
    for _ in at_each_step(lambda: scene.begin().keep(), kill):
        outcomes.add(outcome := recovered(scene))
        if outcome[0] == "new":
            undo(scene.interpreter)
            assert scene.outcome() == ("old", "earlier")
    assert outcomes == {("old", "earlier"), ("new", "upgrade")}


def test_killed_at_each_step_of_rolling_back(scene):
    outcomes = {recovered(scene) for _ in at_each_step(lambda: scene.begin().roll_back(), kill)}
    assert outcomes == {("old", "earlier")}


def test_killed_at_each_step_of_recovering(scene):
    def crash():
        assert in_child(lambda: (scene.begin(), kill())) == -signal.SIGKILL
        assert scene.state() == scene.new

    crash()
    for _ in at_each_step(lambda: recover(scene.interpreter), kill):
        assert recovered(scene) == ("old", "earlier")
        crash()


def test_killed_at_each_step_of_undoing(scene):
    outcomes = set()
    scene.begin().keep()
    for _ in at_each_step(lambda: undo(scene.interpreter), kill):
        recover(scene.interpreter)
        outcomes.add(outcome := scene.outcome())
        if outcome[0] == "old":
            scene.begin().keep()
    assert outcomes == {("new", "upgrade"), ("old", "earlier")}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_at_each_step_leaves_the_old_environment_at_once(scene, number):
    def apply_and_fail():
        with locked(scene.interpreter):
            scene.begin()

    for status in at_each_step(apply_and_fail, lambda: signal.raise_signal(number)):
        assert status != FINISHED
        assert scene.outcome() == ("old", "earlier")


def test_an_error_at_each_step_leaves_the_old_environment_at_once(scene):
    for status in at_each_step(lambda: scene.begin().keep(), fill_disk):
        if status == FINISHED:
            break
        assert scene.outcome() == ("old", "earlier")
    assert recovered(scene) == ("new", "upgrade")


# The disk fills while files are staged, or while they are swapped.
@pytest.mark.parametrize("mounted", ["env", f"env/lib/python3.{sys.version_info[1]}/site-packages"])
def test_a_full_disk(tmp_path, small_disk, mounted):
    small_disk(tmp_path / mounted, "2m")
    scene = Scene(tmp_path)
    write_files(scene.site, {"dep/a.so": "1" * 700_000, "dep/b.so": "1" * 700_000})
    scene.old = scene.state()
    with throwaway_copy(scene.interpreter, announce=len) as copy:
        new = {"dep/a.so": "2", "dep/b.so": "2" * 1_000_000, "dep/c.so": "2" * 1_500_000}
        write_files(copy.translate(str(scene.site)), new)
        with pytest.raises(InputError, match=r"stays as it was.*No space"):
            begin(copy, ["too large"])
    assert scene.state() == scene.old
    assert last_change(scene.interpreter).description == ("earlier",)
    assert recover(scene.interpreter) == ""


def test_a_process_that_ends_without_keeping_rolls_back(scene):
    script = """if 1:
        import sys
        sys.path += sys.argv[2:]
        from kit.scenes import describe
        from torchdoctor.repair.sandbox import copies
        from torchdoctor.repair.transaction import transaction
        with copies.throwaway_copy(describe(sys.argv[1])) as copy:
            open(copy.prefix + "/new", "w").close()
            print(len(transaction.begin(copy, []).paths))
    """
    assert run(sys.executable, "-c", script, scene.interpreter.executable, *sys.path) == "1"
    assert scene.outcome() == ("old", "earlier")


def test_a_second_holder_is_refused_and_a_live_transaction_is_left_alone(scene):
    script = """if 1:
        import sys
        sys.path += sys.argv[2:]
        from kit.scenes import describe
        from torchdoctor.cli import recovery
        from torchdoctor.repair.transaction import undo
        print(repr(recovery.recover(describe(sys.argv[1]))))
        try:
            undo.undo(describe(sys.argv[1]))
        except ValueError as error:
            print(error)
    """
    with locked(scene.interpreter), scene.begin():
        with pytest.raises(InputError, match="another torchdoctor"), locked(scene.interpreter):
            pass
        assert recover(scene.interpreter) == ""
        said = run(sys.executable, "-c", script, scene.interpreter.executable, *sys.path)
        assert said.startswith("''\nanother torchdoctor")
        assert scene.state() == scene.new


def test_a_check_loads_nothing_that_changes_a_machine(env):
    script = "import sys, torchdoctor.cli.program as p; p.main(sys.argv[1:]); print(*sys.modules)"
    loaded = run(sys.executable, "-c", script, "check", "--quick", "--python", env.python).split()
    assert "torchdoctor.cli.recovery" in loaded
    assert "torchdoctor.repair" not in loaded


@pytest.mark.parametrize("path", ["dep/__init__.py", "dep-2.dist-info/METADATA", "dep/part/mine.py"])
def test_a_file_that_changed_after_the_copy_stops_the_transaction(scene, path):
    write_files(scene.site, {path: "edited"})
    edited = scene.state()
    with pytest.raises(InputError, match=r"has changed since|would be lost"):
        scene.begin()
    assert scene.state() == edited


def test_a_rename_never_overwrites(scene):
    write_files(scene.project, {"my_torch.py": "unrelated"})
    before = scene.state()
    with pytest.raises(InputError, match="exists already"):
        scene.begin()
    assert scene.state() == before


def test_bytecode_is_never_stale_and_a_removed_package_does_not_import(scene):
    python = scene.interpreter.executable
    site = Path(scene.copy.translate(str(scene.site)))
    times = (scene.site / "dep/__init__.py").stat()
    os.replace(shutil.copy(site / "dep/__init__.py", site / "new"), site / "dep/__init__.py")
    os.utime(site / "dep/__init__.py", ns=(times.st_atime_ns, times.st_mtime_ns))  # and the size is the same too
    with scene.begin():
        assert run(python, "-c", "import dep; print(dep.V)") == "2"
    assert scene.state() == scene.old
    with throwaway_copy(scene.interpreter) as copy:
        for path in ("dep/__init__.py", "dep/part/old.py", "dep/lib.so"):
            os.unlink(copy.translate(str(scene.site / path)))
        begin(copy, []).keep()
    assert run(python, "-c", "import importlib.util as util; print(util.find_spec('dep'))") == "None"


def test_recovery_sets_aside_what_was_edited_after_the_crash(scene):
    in_child(lambda: (scene.begin(), kill()))
    write_files(scene.site, {"dep/__init__.py": "patched"})
    assert "set-aside-" in recover(scene.interpreter)
    assert scene.state() == scene.old
    assert [path.read_text() for path in scene.prefix.glob(".torchdoctor/set-aside-*/*")] == ["patched"]


def test_recovery_does_not_overwrite_a_later_install(scene):
    in_child(lambda: (scene.begin(), kill()))
    write_files(scene.site, {"dep/__init__.py": "V = 3", "dep-3.dist-info/METADATA": ""})
    installed = scene.state()
    assert "not rolled back" in recover(scene.interpreter)
    assert scene.state() == installed
    assert recover(scene.interpreter) == ""
