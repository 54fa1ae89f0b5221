"""The Snapshot, which holds every fact that the rules read."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Optional

from torchdoctor.model.failure import F, Failure, UnknownError
from torchdoctor.model.libraries import Library
from torchdoctor.model.machine import Hardware, Host, Interpreter, OtherEnvironment, ResourceLimits, Tools
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Build, Damage, Leftover, Package, Shadow
from torchdoctor.model.project import Project
from torchdoctor.model.steps import DEVICE, OPENMP, Attempt, KernelTest, Step
from torchdoctor.model.tries import Tries


@dataclass(frozen=True)
class Collected:
    """The parts that are complete. In those, what is not listed is absent; in the others it is unknown."""

    files: bool = False  # the interpreter, host, variables, packages and their files
    imports: bool = False  # the attempts
    gpus: bool = False
    drivers: bool = False  # their state: kernel modules, device files, libcuda

    @property
    def only_files(self) -> bool:
        """Whether the files were read, and nothing was imported."""
        return self.files and not self.imports

    @property
    def gpus_are_stated(self) -> bool:
        """Whether the GPUs were given with --gpu or --driver, and so are another machine's."""
        return self.gpus and not self.drivers


@dataclass(frozen=True)
class Experiment:
    """A change that a probe can try without touching a file."""

    variables: dict[str, Optional[str]] = field(default_factory=dict)  # None unsets one
    first: str = ""  # a module to import before the others
    without: str = ""  # a folder to leave off sys.path


@dataclass(frozen=True)
class Trial:
    experiment: Experiment
    passed: tuple[Step, ...] = ()  # the steps in which nothing failed


@dataclass(frozen=True)
class Unchecked:
    what: str
    why: str
    failed: bool = False  # we meant to check it and could not, so there is no all-clear


@dataclass(frozen=True)
class Snapshot:
    """The facts about a machine. One that is made from pasted text has only those that the text shows."""

    collected: Collected = Collected()
    modules: tuple[str, ...] = ()  # imported in this order; empty for a sweep over what is installed
    cwd: str = ""
    interpreter: Interpreter = field(default_factory=Interpreter)
    host: Host = field(default_factory=Host)
    tools: Tools = field(default_factory=Tools)
    project: Project = field(default_factory=Project)
    limits: ResourceLimits = field(default_factory=ResourceLimits, metadata={"key": "workplace"})
    hardware: Hardware = field(default_factory=Hardware)
    variables: dict[str, str] = field(default_factory=dict)
    packages: tuple[Package, ...] = ()
    damage: tuple[Damage, ...] = ()
    leftovers: tuple[Leftover, ...] = ()
    shadows: tuple[Shadow, ...] = ()
    libraries: tuple[Library, ...] = ()
    openmp_runtimes: tuple[Library, ...] = ()
    other_environments: tuple[OtherEnvironment, ...] = ()  # the likeliest to be meant first
    attempts: tuple[Attempt, ...] = ()
    failures: tuple[Failure, ...] = ()
    own_error: str = ""  # an error that was read, and is shown to be the program's own
    unknown_error: Optional[UnknownError] = None  # one, outside any import, that is neither known nor the program's
    trials: tuple[Trial, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    tries: Tries = field(default_factory=Tries)

    @cached_property
    def _by_name(self) -> dict[str, Package]:
        visible = [package for package in reversed(self.packages) if not package.hidden]
        aliases = {canonical(name): package for package in visible for name in (*package.modules, package.conda_name)}
        aliases.pop("", None)
        return aliases | {package.key: package for package in visible}

    def package(self, name: str) -> Optional[Package]:
        """Find a package by the name of its distribution, of its conda package or of one of its modules."""
        return self._by_name.get(canonical(name))

    @property
    def torch(self) -> Optional[Package]:
        return self.package("torch")

    @property
    def torch_build(self) -> Build:
        return self.torch.build if self.torch and self.torch.build else Build()

    @property
    def extensions(self) -> list[Package]:
        return [package for package in self.packages if package.role == "extension"]

    def failures_of(self, variant: type[F]) -> list[F]:
        return [failure for failure in self.failures if isinstance(failure, variant)]

    def library_at(self, path: str) -> Optional[Library]:
        return next((library for library in self.libraries if path and library.path == path), None)

    @property
    def passed_steps(self) -> list[Step]:
        """The steps to show as passed. The OpenMP check is left out, since it does nothing on most machines."""
        return [attempt.step for attempt in self.attempts if attempt.outcome == "passed" and attempt.step != OPENMP]

    def passed(self, step: Step) -> bool:
        return any(attempt.step == step and attempt.outcome == "passed" for attempt in self.attempts)

    @property
    def kernel_tests(self) -> list[KernelTest]:
        return [test for attempt in self.attempts for test in attempt.kernel_tests]

    @property
    def kernel_ran(self) -> bool:
        """Whether torch was seen to use a GPU. That outranks whatever the files say of the driver and of access."""
        return self.passed(DEVICE) or any(test.outcome == "passed" for test in self.kernel_tests)
