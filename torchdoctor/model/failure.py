"""One thing that went wrong, in the same form wherever it was read."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

LIBRARY_MISSING = "library-missing"
SYMBOL_MISSING = "symbol-missing"
VERSION_MISSING = "version-missing"
BAD_FILE = "bad-file"
WRONG_MACHINE = "wrong-machine"
INIT_FAILED = "init-failed"
EXECSTACK = "execstack"
OS_TOO_OLD = "os-too-old"
MODULE_MISSING = "module-missing"
NAME_MISSING = "name-missing"
CRASH = "crash"
HANG = "hang"
EXCEPTION = "exception"
# Any other kind is the name of a row in knowledge/messages.ini.

LOADER_KINDS = frozenset(
    {LIBRARY_MISSING, SYMBOL_MISSING, VERSION_MISSING, BAD_FILE, WRONG_MACHINE, INIT_FAILED, EXECSTACK, OS_TOO_OLD}
)
PYTHON_KINDS = frozenset({MODULE_MISSING, NAME_MISSING, EXCEPTION})

Source = Literal["probe", "exception", "text", "files"]


@dataclass(frozen=True)
class Failure:
    """`needer` needed `subject` from `provider`. An empty string is unknown."""

    kind: str
    subject: str = ""
    needer: str = ""
    provider: str = ""
    words: str = ""  # as the loader or the library put it
    source: Source = "files"
    module: str = ""  # the import or probe step that was under way
    swallowed: bool = False  # the import went on regardless
    frames: tuple[str, ...] = ()  # the Python files on the stack, outermost first
    opened: str = ""  # the binary whose loading failed, of which `needer` may be a dependency
    package: str = ""  # the distribution that needed it
    provider_package: str = ""
    stack: tuple[str, ...] = ()  # the distributions on the stack, outermost first
    spare: str = ""  # a copy of the library that would have served, and was not used
    nearest: str = ""  # the closest symbol or symbol version that the provider does have
    details: dict[str, str] = field(default_factory=dict, hash=False)

    @property
    def key(self) -> tuple[str, str, str]:
        """Equal for repeats of one failure."""
        return self.kind, self.subject, self.package

    @property
    def observed(self) -> bool:
        """It really happened, and was not only predicted from files."""
        return self.source != "files"
