"""What the probes are asked, and what the import probe answers. The scripts import this only for type checking."""

from __future__ import annotations

from typing import Literal, TypedDict, Union


class ImportRequest(TypedDict):
    first: list[str]  # steps to try in this order; a failure ends the probe
    then: list[str]  # steps to judge each on its own
    checks: dict[str, str]  # the steps that are not imports, each with its name in checks.py
    names: dict[str, list[str]]  # for a module, the names to take from it
    path: list[str]  # sys.path; empty for the interpreter's own
    without: str  # a folder to leave off sys.path
    fork: bool
    timeout: float  # for each step


class NvidiaRequest(TypedDict):
    pynvml: str  # the path of nvidia-ml-py's module
    hardware_seen: bool


class Begin(TypedDict):
    event: Literal["begin"]
    step: str


class Opening(TypedDict):
    event: Literal["opening"]
    path: str


class Opened(TypedDict):
    event: Literal["opened"]
    path: str
    error: str  # empty if it loaded


class Refused(TypedDict):
    """The step asked for the network."""

    event: Literal["refused"]


class End(TypedDict):
    event: Literal["end"]
    error: str  # a traceback; empty if the step passed
    loaded: list[str]  # the shared libraries in the process
    imported: list[str]  # the top-level modules in sys.modules


class Exit(TypedDict):
    """A process of the probe has ended, perhaps in the middle of a step."""

    event: Literal["exit"]
    status: int | None  # None where it was stopped for hanging


ImportEvent = Union[Begin, Opening, Opened, Refused, End, Exit]
