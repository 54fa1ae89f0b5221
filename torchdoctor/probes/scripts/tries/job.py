"""Join the job that a launcher has started, and do one all-reduce.

The ranks meet in the job's store. Each leaves a card there, and one of them closes the roster when all have come or
the time is up. The lowest rank on the roster gathers the results, and makes the report.
"""

from __future__ import annotations

import json
import os
import socket
import struct
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from faulthandler import dump_traceback_later
from functools import partial

from .. import channel
from .common import expect, gpu_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from ..protocol import Card, JobRequest, JobResult, Roster, TryRequest

IS_PROBE = True  # keeps these frames out of the tracebacks that we record

# The shares of the time limit. The last one runs alongside the two before it.
_TO_JOIN, _TO_CONNECT, _TO_REDUCE, _TO_GATHER = 1 / 2, 1 / 16, 1 / 4, 3 / 8
_POLL = 0.1
_CONNECTIONS_AT_ONCE = 256
_SIOCGIFADDR = 0x8915


class _Store:
    """Wraps torch's store. Only `add` asks about a key without waiting for it, in every release of torch."""

    def __init__(self, job: JobRequest, seconds: float) -> None:
        import torch.distributed

        store = torch.distributed.TCPStore(
            job["address"], job["port"], job["size"], job["hosts_store"], timedelta(seconds=seconds), False
        )
        self.shared = torch.distributed.PrefixStore(f"torchdoctor/{job['attempt']}", store)

    def put(self, key: str, value: object) -> None:
        self.shared.set(key, json.dumps(value))
        self.shared.add(f"has {key}", 1)

    def has(self, key: str) -> bool:
        return bool(self.shared.add(f"has {key}", 0))

    def get(self, key: str) -> Any:
        return json.loads(self.shared.get(key))


def join(request: TryRequest) -> None:
    import torch.distributed  # noqa: F401

    job, limit = request["job"], request["timeout"]
    assert job is not None
    dump_traceback_later(limit, exit=True, file=2)  # the import has had its own time
    channel.record(event="joining")
    deadline = time.monotonic() + limit * _TO_JOIN
    store = _within(limit * _TO_JOIN, lambda: _Store(job, limit * _TO_JOIN))

    gpu, listener = gpu_of(request), _listen()
    card: Card = {
        "member": job["member"],
        "is_ready": job["is_ready"],
        "gpu": _identity(gpu),
        "address": listener.getsockname()[:2] if listener else None,
    }
    store.put(f"card {job['rank']}", card)
    store.shared.add("joined", 1)
    roster = _agree_on_roster(store, job["size"], deadline)
    is_reporter = job["rank"] == roster["ranks"][0]
    channel.record(event="joined", is_reporter=is_reporter)

    gather_by = time.monotonic() + limit * _TO_GATHER
    outcome: JobResult = {"unreachable": [], "error": ""}
    if roster["backend"] == "gloo":
        peers = roster["ranks"][1:] if is_reporter else [roster["ranks"][0]]
        outcome["unreachable"] = _unreachable(store, peers, limit * _TO_CONNECT)
    try:
        if roster["backend"]:
            _within(limit * _TO_REDUCE, lambda: _all_reduce(store, job, gpu, roster["backend"], limit))
    except Exception as error:
        outcome["error"] = f"{type(error).__name__}: {error}"
        raise
    finally:
        store.put(f"outcome {job['rank']}", outcome)
        if is_reporter:
            _gather(store, roster, gather_by)
        else:  # the reporter may still be connecting to this rank
            _wait_until(lambda: store.has(f"outcome {roster['ranks'][0]}"), gather_by)


def _agree_on_roster(store: _Store, size: int, deadline: float) -> Roster:
    _wait_until(lambda: store.shared.add("joined", 0) >= size or store.has("roster"), deadline)
    if store.shared.add("closing", 1) == 1:
        cards = {rank: store.get(f"card {rank}") for rank in range(size) if store.has(f"card {rank}")}
        store.put("roster", {"ranks": list(cards), "backend": _backend(list(cards.values()), size)})
    roster: Roster = store.get("roster")
    return roster


def _backend(cards: list[Card], size: int) -> str:
    """Return the backend for the all-reduce. Empty where it could only hang."""
    if len(cards) < size or not all(card["is_ready"] for card in cards):
        return ""
    gpus = {card["gpu"] for card in cards if card["gpu"]}
    return "nccl" if len(gpus) == size else "gloo"


def _identity(gpu: Any) -> str:
    """Return an id for a GPU that NCCL can use. NCCL refuses two ranks on one GPU."""
    import torch.distributed

    if gpu is None or not torch.distributed.is_nccl_available():
        return ""
    place = f"{socket.gethostname()} {os.environ.get('CUDA_VISIBLE_DEVICES')} {gpu}"
    return f"{socket.gethostname()} {getattr(torch.cuda.get_device_properties(gpu), 'uuid', place)}"


def _all_reduce(store: _Store, job: JobRequest, gpu: Any, backend: str, limit: float) -> None:
    import torch.distributed

    if backend == "nccl":
        torch.cuda.set_device(gpu)
    # Longer than we wait, since NCCL answers its own time-out by ending the process.
    timeout = timedelta(seconds=limit)
    torch.distributed.init_process_group(
        backend, store=store.shared, rank=job["rank"], world_size=job["size"], timeout=timeout
    )
    total = torch.ones(8, device=gpu if backend == "nccl" else "cpu")
    torch.distributed.all_reduce(total)
    expect("the all-reduce", total, torch.full((8,), job["size"]))


def _gather(store: _Store, roster: Roster, deadline: float) -> None:
    for rank in roster["ranks"]:
        key = f"outcome {rank}"
        has_answered = _wait_until(partial(store.has, key), deadline)
        outcome = store.get(key) if has_answered else None
        channel.record(event="rank", rank=rank, card=store.get(f"card {rank}"), outcome=outcome)
    channel.record(event="gathered", backend=roster["backend"])


def _listen() -> socket.socket | None:
    """Listen at the address that gloo will give to the other ranks. Its errors do not say which is unreachable."""
    try:
        address = _gloo_address()
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        return socket.create_server((address, 0), family=family, backlog=socket.SOMAXCONN)
    except OSError:
        return None


def _gloo_address() -> str:
    interface = os.environ.get("GLOO_SOCKET_IFNAME", "").partition(",")[0]
    if not interface:
        try:
            return str(socket.getaddrinfo(socket.gethostname(), None, type=socket.SOCK_STREAM)[0][4][0])
        except OSError:
            return "127.0.0.1"
    if sys.platform != "linux":
        raise OSError("the address of an interface is not known here")
    import fcntl

    with socket.socket() as any_socket:
        reply = fcntl.ioctl(any_socket, _SIOCGIFADDR, struct.pack("256s", os.fsencode(interface)))
    return socket.inet_ntoa(reply[20:24])  # in a struct ifreq


def _unreachable(store: _Store, ranks: list[int], seconds: float) -> list[int]:
    def answers(address: tuple[str, int] | None) -> bool:
        try:
            if address:
                socket.create_connection((address[0], address[1]), seconds).close()
        except OSError:
            return False
        return True

    addresses = [store.get(f"card {rank}")["address"] for rank in ranks]
    with ThreadPoolExecutor(_CONNECTIONS_AT_ONCE) as pool:
        return [rank for rank, is_reached in zip(ranks, pool.map(answers, addresses)) if not is_reached]


def _wait_until(is_done: Callable[[], bool], deadline: float) -> bool:
    while not is_done():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL)
    return True


def _within(seconds: float, call: Callable[[], Any]) -> Any:
    """Call a function with a time limit of our own.

    torch retries, and so takes several times as long as the time-out that it is given.
    """
    results: list[Any] = []
    errors: list[Exception] = []

    def work() -> None:
        try:
            results.append(call())
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(seconds)
    if errors:
        raise errors[0]
    if not results:
        raise TimeoutError(f"no answer after {seconds:g} seconds")
    return results[0]
