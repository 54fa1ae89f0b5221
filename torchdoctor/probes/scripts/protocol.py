"""What the probes are asked, and what the import probe answers. The scripts import this only for type checking."""

from __future__ import annotations

from typing import Literal, TypedDict, Union


class ImportRequest(TypedDict):
    first: list[str]  # modules to import in this order; a failure ends the probe
    names: dict[str, list[str]]  # for a module, the names to take from it
    path: list[str]  # sys.path; empty for the interpreter's own
    without: str  # a folder to leave off sys.path
    timeout: float  # for each step


class LaterSteps(TypedDict):
    """What the import probe is sent while it makes its first imports."""

    steps: list[str]  # to judge each on its own
    checks: dict[str, str]  # the steps that are not imports, each with its name in checks.py
    fork: bool


class Member(TypedDict):
    """What a rank tells the reporter about itself."""

    host: str
    facts: dict[str, str]
    problems: list[str]


class JobRequest(TypedDict):
    rank: int
    size: int
    address: str  # of the store
    port: int
    hosts_store: bool
    attempt: str
    is_ready: bool  # an all-reduce has passed on this machine alone
    member: Member


class TryRequest(TypedDict):
    name: str  # in tries/__init__.py
    step: str
    is_named: bool  # and not only one of `all`, so that a tool that it lacks is a failure
    has_gpu: bool  # a kernel has run on it
    replaced: dict[str, str]  # the user's values of the variables that the runner sets
    folder: str  # the name of the folder to use inside each cache
    stale_locks: list[str]  # of extension builds, which no process holds
    first: str  # a module to import before torch
    without: str  # a folder to leave off sys.path
    timeout: float
    job: JobRequest | None


class Card(TypedDict):
    """What a rank leaves in the store when it joins."""

    member: Member
    is_ready: bool
    gpu: str  # equal for ranks that share one; empty where NCCL has none
    address: tuple[str, int] | None  # where it listens


class Roster(TypedDict):
    ranks: list[int]  # those that joined in time, in order
    backend: str


class JobResult(TypedDict):
    unreachable: list[int]
    error: str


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


class Kernel(TypedDict):
    """The result of a kernel on one GPU. Its other keys are the fields of a KernelTest. A later one replaces it."""

    event: Literal["kernel"]


class End(TypedDict):
    event: Literal["end"]
    error: str  # a traceback; empty if the step passed
    loaded: list[str]  # the shared libraries in the process
    imported: list[str]  # the top-level modules in sys.modules


class Exit(TypedDict):
    """A process of the probe has ended, perhaps in the middle of a step."""

    event: Literal["exit"]
    status: int | None  # None where it was stopped for hanging


ImportEvent = Union[Begin, Opening, Opened, Refused, Kernel, End, Exit]
