"""Everything that the causes read."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Optional

from torchdoctor.model.failure import Failure
from torchdoctor.model.machine import Hardware, Host, Interpreter, Tools
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Build, Damage, Leftover, Package, Shadow

# Probe steps that are not imports. The space keeps them apart from module names.
COMPUTE_STEP = "a small computation"
OPENMP_STEP = "starting each OpenMP runtime"
DEVICE_STEP = "a kernel on the device"


@dataclass(frozen=True)
class Library:
    """How the loader settles one name."""

    name: str
    path: str = ""  # empty when it is not found
    via: str = ""  # RPATH, LD_LIBRARY_PATH, ...
    entry: str = ""  # of the variable, where `via` is one
    needed_by: str = ""
    owner: str = ""
    losers: tuple[str, ...] = ()
    looked: tuple[str, ...] = ()  # kept only when it is not found


@dataclass(frozen=True)
class Attempt:
    """An import or a computation that a probe tried."""

    step: str
    outcome: Literal["passed", "failed", "crashed", "hung"]


@dataclass(frozen=True)
class Experiment:
    """A change to try. A value of None unsets its variable."""

    variables: dict[str, Optional[str]] = field(default_factory=dict)
    first: str = ""  # a module to import before the others
    without: str = ""  # a folder to leave off sys.path


@dataclass(frozen=True)
class Trial:
    experiment: Experiment
    passed: tuple[str, ...] = ()  # the steps in which nothing failed


@dataclass(frozen=True)
class Unchecked:
    what: str
    why: str
    failed: bool = False  # we meant to check it and could not, so there is no all-clear


@dataclass(frozen=True)
class Snapshot:
    """Made from a machine, or sparsely from text. Only with `examined` does an absent thing mean that there is none."""

    examined: bool = False
    quick: bool = False
    modules: tuple[str, ...] = ()  # imported in this order; empty for a sweep over what is installed
    cwd: str = ""
    interpreter: Interpreter = field(default_factory=Interpreter)
    host: Host = field(default_factory=Host)
    tools: Tools = field(default_factory=Tools)
    hardware: Hardware = field(default_factory=Hardware)
    variables: dict[str, str] = field(default_factory=dict)
    packages: tuple[Package, ...] = ()
    damage: tuple[Damage, ...] = ()
    leftovers: tuple[Leftover, ...] = ()
    shadows: tuple[Shadow, ...] = ()
    libraries: tuple[Library, ...] = ()
    openmp_runtimes: tuple[Library, ...] = ()
    other_pythons: tuple[str, ...] = ()  # on the PATH, with the torch that this one lacks
    attempts: tuple[Attempt, ...] = ()
    failures: tuple[Failure, ...] = ()
    other_error: str = ""  # an error that was read, and is shown to be the program's own
    unknown_error: Optional[Failure] = None  # one, outside any import, that is neither known nor the program's own
    trials: tuple[Trial, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()

    @cached_property
    def _by_name(self) -> dict[str, Package]:
        visible = [package for package in reversed(self.packages) if not package.hidden]
        aliases = {canonical(name): package for package in visible for name in (*package.modules, package.conda_name)}
        aliases.pop("", None)
        return aliases | {package.key: package for package in visible}

    def package(self, name: str) -> Optional[Package]:
        """By the name of the distribution, of its conda package or of one of its modules."""
        return self._by_name.get(canonical(name))

    @property
    def torch(self) -> Optional[Package]:
        return self.package("torch")

    @property
    def torch_build(self) -> Build:
        return (self.torch and self.torch.build) or Build()

    @property
    def extensions(self) -> list[Package]:
        return [package for package in self.packages if package.build and package is not self.torch]

    def failures_of(self, *kinds: str) -> list[Failure]:
        return [failure for failure in self.failures if failure.kind in kinds]

    def library_at(self, path: str) -> Optional[Library]:
        return next((library for library in self.libraries if path and library.path == path), None)

    def passed(self, step: str) -> bool:
        return Attempt(step, "passed") in self.attempts
