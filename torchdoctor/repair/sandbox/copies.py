"""A throwaway copy of an environment and of the user's project, on which installers and programs can be run."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import TypeVar

from torchdoctor.model.errors import InputError
from torchdoctor.model.machine import Interpreter
from torchdoctor.probes.children import supervised
from torchdoctor.repair import files
from torchdoctor.repair.sandbox import variables
from torchdoctor.repair.sandbox.layout import Layout, layout_of
from torchdoctor.repair.sandbox.original import Original
from torchdoctor.repair.sandbox.processes import Sandbox, can_watch_writes
from torchdoctor.repair.sandbox.surroundings import add_surroundings
from torchdoctor.repair.sandbox.tree import Saved, Tree
from torchdoctor.repair.sandbox.workspace import workspace

T = TypeVar("T")

_START_TIMEOUT = 60
_WHERE_IT_WRITES = """
import json, sys, sysconfig
print()
print(json.dumps([[sys.prefix, sysconfig.get_path("purelib"), sysconfig.get_path("scripts")], sys.path]))
"""


class Copy:
    def __init__(self, interpreter: Interpreter, tree: Tree, cwd: str, installers: Sandbox, programs: Sandbox) -> None:
        self.interpreter = interpreter  # the real one
        self.tree, self.installers, self.programs = tree, installers, programs
        self.python = tree.mirror.inside(interpreter.executable)
        self.prefix = tree.mirror.inside(interpreter.prefix)
        self.cwd = tree.mirror.inside(cwd)
        self._background = ThreadPoolExecutor(1)

    def meanwhile(self, work: Callable[[], T]) -> Future[T]:
        """Start work on the copy in the background. `save`, `restore` and the copy's removal wait for it."""
        return self._background.submit(work)

    def wait(self) -> None:
        self.meanwhile(lambda: None).result()

    def discard(self) -> None:
        """Start to remove its files, which takes seconds. Nothing may use the copy afterwards."""
        self.meanwhile(lambda: files.remove_large(self.tree.mirror.folder))

    def with_python(self, path: str) -> Copy:
        """Return this copy with another interpreter, whose path starts at the current folder."""
        other = Copy(self.interpreter, self.tree, self.untranslate(self.cwd), self.installers, self.programs)
        other.python = os.path.join(self.cwd, path)
        return other

    def translate(self, text: str) -> str:
        """Put the copy's paths for the real ones in a command's word or a variable's value. They must be absolute."""
        return self.tree.mirror.translate(text)

    def untranslate(self, text: str) -> str:
        return self.tree.mirror.outward(text)

    def installer_variables(self, environ: Mapping[str, str]) -> dict[str, str]:
        return variables.for_installers(self.tree, environ, self.installers.scratch) | {"PWD": self.cwd}

    def program_variables(self, environ: Mapping[str, str]) -> dict[str, str]:
        return variables.for_programs(self.tree, environ, self.programs.scratch) | {"PWD": self.cwd}

    def save(self) -> Saved:
        """Record the copy's present state. Call it after an install, and before any program runs."""
        self.wait()
        with _copying():
            return self.tree.save()

    def restore(self, saved: Saved) -> None:
        """Undo all that installers and programs have done since that state was saved."""
        self.wait()
        with _copying():
            self.tree.restore(saved)
            for path in files.children(self.programs.scratch):
                files.remove(path)
        self.programs.diverted.clear()


@contextmanager
def throwaway_copy(
    interpreter: Interpreter,
    folders: Iterable[str | os.PathLike[str]] = (),
    announce: Callable[[str], None] = print,
    *,
    cwd: str = "",
    writable: Iterable[str] = (),
) -> Iterator[Copy]:
    """Copy the environment, the folder `cwd` that commands run in, and any further `folders` that they may write to.

    Programs may change the real files in `writable`.
    """
    homes = list(variables.homes_in(os.environ).values())
    with _copying():
        layout = layout_of(interpreter, [os.fspath(folder) for folder in (*folders, cwd) if folder])
        caches = _apart_from(layout, variables.installer_caches(os.environ).values())
        models = _apart_from(layout, variables.model_caches(os.environ))
        layout.left_out.update(filter(layout.holds, [*caches, *models]))
        original = Original(layout)
    if not original.statuses:
        raise InputError(f"there is no environment at {layout.prefix}")
    cwd = os.path.realpath(cwd) if cwd else homes[0]
    with workspace(original) as parent, ExitStack() as stack:
        tree = Tree(original, os.path.join(parent, "0"), is_watched=can_watch_writes())
        scratch = [os.path.join(parent, name) for name in ("i", "t")]  # a socket's path has room for 107 bytes
        with _copying():
            tree.fill(announce)
            add_surroundings(tree, homes, cwd, caches)
            for folder in models:
                tree.make_folder(os.path.dirname(folder))
                tree.add_link(folder, folder)
            for folder in scratch:
                os.mkdir(folder)
        allowed = [*models, *map(os.path.realpath, writable)]
        installers = stack.enter_context(closing(Sandbox.for_installers(tree, scratch[0], caches)))
        programs = stack.enter_context(closing(Sandbox.for_programs(tree, scratch[1], allowed)))
        copy = Copy(interpreter, tree, cwd, installers, programs)
        _check_isolation(copy)
        yield copy
        copy.wait()


def _apart_from(layout: Layout, caches: Iterable[str]) -> list[str]:
    """Leave out a cache that is itself one of the folders to copy, as where a variable names the project's."""
    return [cache for cache in caches if cache not in layout.parts]


@contextmanager
def _copying() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot copy the environment: {error}") from None


def _check_isolation(copy: Copy) -> None:
    """Some builds of Python have their place compiled in. An installer run by one would change the original."""
    environ = copy.program_variables(os.environ)
    environ.pop("PYTHONPATH", None)  # it may hide the standard library
    folder, layout = copy.tree.mirror.folder, copy.tree.original.layout
    refusal = f"cannot use a copy of {copy.interpreter.executable}"
    argv, pipe = [copy.python, "-B", "-c", _WHERE_IT_WRITES], subprocess.PIPE
    try:
        with supervised(argv, sandbox=copy.programs, env=environ, cwd=folder, stdout=pipe, stderr=pipe) as child:
            output = child.communicate(timeout=_START_TIMEOUT)[0]
        written, searched = json.loads(next(line for line in output.splitlines() if line.startswith(b"[[")))
    except (OSError, subprocess.TimeoutExpired, StopIteration, ValueError):
        raise InputError(f"{refusal}: the copy does not start") from None
    leaks = [path for path in written if not files.is_under(os.path.abspath(path), folder)]
    leaks += [path for path in searched if path and os.path.realpath(path) in layout.sites and os.access(path, os.W_OK)]
    if leaks:
        raise InputError(f"{refusal}: the copy still uses {leaks[0]}; work in a virtual environment instead")
