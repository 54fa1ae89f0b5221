"""One thing that went wrong, in the same form whether a probe, an exception, a log or the files showed it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar, Literal, Optional, TypeVar

from torchdoctor.model import paths
from torchdoctor.model.steps import Step

Source = Literal["probe", "exception", "text", "files"]


def is_unpickler(path: str) -> bool:
    return paths.parts(path)[-2:] == ["torch", "serialization.py"] or paths.basename(path) == "pickle.py"


@dataclass(frozen=True)
class Failure:
    """Where it happened and who took part. Its class says what happened. An empty string is unknown."""

    kind: ClassVar[str]  # the id of a variant, which snapshots store

    words: str = ""  # as the loader or the library put it
    source: Source = "files"  # "exception" is the user's own process; "files" is predicted, not seen
    step: Optional[Step] = None  # what the probe was trying
    swallowed: bool = False  # the package went on regardless
    frames: tuple[str, ...] = ()  # the Python files on the stack, outermost first
    stack: tuple[str, ...] = ()  # their distributions
    opened: str = ""  # the binary that was being loaded, of which `needed_by` may be a dependency
    needed_by: str = field(default="", metadata={"key": "needer"})  # the file that needed something
    package: str = ""  # its distribution
    provider: str = ""  # the file that should have had it
    provider_package: str = ""
    causes: tuple[str, ...] = ()  # the errors that it was raised from, where a probe met an unknown one
    # The id of the row in knowledge/messages that its words match, such as cuda.ptx-too-new.
    message_id: str = field(default="", metadata={"key": "meaning"})
    values: dict[str, str] = field(default_factory=dict, hash=False)  # the named groups of that row's pattern

    @property
    def subject(self) -> str:
        """What was missed, in one word. It tells two failures of a kind apart."""
        return ""

    @property
    def key(self) -> tuple[str, str, str]:
        """Equal for repeats of one failure."""
        return self.kind, self.subject, self.package

    @property
    def observed(self) -> bool:
        return self.source != "files"

    @property
    def imported(self) -> str:
        """The module that the probe was importing, if it was."""
        return self.step.name if self.step and self.step.kind == "import" else ""


@dataclass(frozen=True)
class LoadFailure(Failure):
    """The loader refused a binary."""

    working_copy: str = field(default="", metadata={"key": "spare"})  # of the library; it would load, and was not used
    extension: str = ""  # the module that Windows names, where it names no file


@dataclass(frozen=True)
class MissingLibrary(LoadFailure):
    kind = "missing-library"
    library: str = ""  # Windows does not name it
    by_import: bool = False  # Windows said "DLL load failed", which ctypes does not

    @property
    def subject(self) -> str:
        return self.library


@dataclass(frozen=True)
class MissingSymbol(LoadFailure):
    kind = "missing-symbol"
    symbol: str = ""  # mangled; Windows does not name it
    nearest: str = ""  # the closest symbol that the provider does have
    count: int = 1  # how many symbols the file misses in all

    @property
    def subject(self) -> str:
        return self.symbol


@dataclass(frozen=True)
class MissingSymbolVersion(LoadFailure):
    kind = "missing-symbol-version"
    version: str = ""  # such as GLIBC_2.28
    newest: str = ""  # of that family, in the provider

    @property
    def is_of_cxx_runtime(self) -> bool:
        return self.version.startswith(("GLIBCXX_", "CXXABI_", "GCC_"))

    @property
    def subject(self) -> str:
        return self.version


@dataclass(frozen=True)
class BadFile(LoadFailure):
    """The file in `needed_by` is not a valid library."""

    kind = "bad-file"

    @property
    def subject(self) -> str:
        return paths.basename(self.provider)


@dataclass(frozen=True)
class WrongMachine(LoadFailure):
    kind = "wrong-machine"
    machine: str = ""  # the processor that the file was built for


@dataclass(frozen=True)
class InitFailed(LoadFailure):
    """A library was found, and its start-up code failed."""

    kind = "init-failed"
    old_runtime: str = ""  # the provider's version, where it is a Visual C++ runtime that is too old


@dataclass(frozen=True)
class ExecutableStack(LoadFailure):
    kind = "executable-stack"


@dataclass(frozen=True)
class NeedsNewerMacos(LoadFailure):
    kind = "needs-newer-macos"
    version: str = ""

    @property
    def subject(self) -> str:
        return self.version


@dataclass(frozen=True)
class PythonFailure(Failure):
    """Python code raised an exception."""


@dataclass(frozen=True)
class NotFound(PythonFailure):
    """A module, or a name in one, is not there."""

    module: str = ""
    is_circular: bool = False  # Python said "partially initialized module"
    in_empty_folder: bool = False  # Python said "(unknown location)" of the top module
    top_is_file: bool = False  # Python said that the top module "is not a package"

    @property
    def top_module(self) -> str:
        return self.module.partition(".")[0]

    @property
    def is_compiled_part(self) -> bool:
        """Whether it has a name that packages give to a compiled module inside them."""
        return False

    @property
    def is_from_unpickling(self) -> bool:
        """Whether a saved object named it, and no code."""
        return bool(self.frames) and is_unpickler(self.frames[-1])

    @property
    def is_of_loading_library(self) -> bool:
        """Whether a saved object named a part of an installed library that is on the stack."""
        return self.is_from_unpickling and any(paths.split_site(path)[1] == self.top_module for path in self.frames)


@dataclass(frozen=True)
class MissingModule(NotFound):
    kind = "missing-module"

    @property
    def subject(self) -> str:
        return self.module

    @property
    def is_compiled_part(self) -> bool:
        return "." in self.module and self.module.endswith(("_C", "._ext", "_cuda"))


@dataclass(frozen=True)
class MissingName(NotFound):
    kind = "missing-name"
    name: str = ""
    by_import: bool = False  # `from module import name`, and not `module.name`

    @property
    def subject(self) -> str:
        return self.name

    @property
    def is_compiled_part(self) -> bool:
        return self.by_import and self.name in ("_C", "_ext")


@dataclass(frozen=True)
class UnknownError(PythonFailure):
    """An error that no row explains. A weak row may have given it a `message_id`."""

    kind = "unknown-error"


@dataclass(frozen=True)
class Crash(Failure):
    kind = "crash"
    ending: str = ""  # a signal's name, or "exit status N"

    @property
    def subject(self) -> str:
        return self.ending


@dataclass(frozen=True)
class Hang(Failure):
    kind = "hang"


@dataclass(frozen=True)
class Reported(Failure):
    """A library's own message, which a row describes."""

    kind = "reported"

    @property
    def subject(self) -> str:
        return next(iter(self.values.values()), "")

    @property
    def key(self) -> tuple[str, str, str]:
        return self.message_id, self.subject, self.package


F = TypeVar("F", bound=Failure)
