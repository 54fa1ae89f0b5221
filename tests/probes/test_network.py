"""An import gets no network. One that cannot do without is not checked, and is not called broken."""

import socket

import pytest
from kit.environment import ADD_LONG, LOADS, SWALLOWS

# Only raises the event that a look-up would, so nothing is sent even where the guard fails.
DOWNLOAD = "import sys, time\ndef download(): sys.audit('socket.getaddrinfo', 'updates.invalid', 443, 0, 0, 0)\n"
UPDATE_CHECK = f"{DOWNLOAD}try: download()\nexcept OSError: pass\n"
NEEDS = {
    "plainly": "download()",
    "wrapped": "try: download()\nexcept OSError as error: raise ImportError('no weights') from error",
    "retried": "for _ in range(3):\n    try: download(); break\n    except OSError: pass\nelse: raise KeyError('no')",
    "for ever": "while True:\n    try: download(); break\n    except OSError: time.sleep(0.05)",
    "exits": "try: download()\nexcept OSError: os._exit(1)",
    "as a fallback": "try: import fetched_later\nexcept ImportError: download()",
}


def is_refused(result, module="torch"):
    return f"importing {module}" in [entry["what"] for entry in result.json["unchecked"] if "network" in entry["why"]]


def server(kind):
    listener = socket.socket(type=kind)
    listener.bind(("127.0.0.1", 0))
    listener.setblocking(False)
    return listener


@pytest.mark.parametrize("modules", [(), ("online", "plain")], ids=["sweep", "named"])
@pytest.mark.parametrize("need", NEEDS)
def test_a_package_that_needs_the_network_is_not_checked(env, need, modules):
    env.torch()
    env.extension("online", init=LOADS + DOWNLOAD + NEEDS[need])
    env.extension("plain")
    assert env.imports("online")
    result = env.check(*modules, "--timeout", "4" if need == "for ever" else "60")
    assert (result.status, result.findings) == (0, [])
    (unchecked,) = result.json["unchecked"]
    assert is_refused(result, "online")
    assert 'python -c "import online"' in unchecked["why"]
    assert {"plain", "a small computation"} <= set(result.json["examined"]["passed"])
    assert "online" not in result.json["examined"]["passed"]


def test_a_torch_that_needs_the_network_raises_no_alarm(env):
    env.torch(imports=DOWNLOAD + "download()")
    env.extension()
    result = env.check()
    assert (result.status, result.findings) == (0, [])
    assert [entry["what"] for entry in result.json["unchecked"]][:2] == ["importing torch", "importing torch_scatter"]


def test_a_package_that_does_without_the_network_passes(env):
    env.torch(imports=UPDATE_CHECK)
    result = env.check()
    assert (result.findings, result.json["unchecked"]) == ([], [])


@pytest.mark.parametrize("init", [LOADS, SWALLOWS + "raise KeyError('no operators')"], ids=["raised", "disguised"])
def test_a_refused_update_check_excuses_no_real_fault(env, init):
    env.torch()
    env.extension(uses=(ADD_LONG,), init=UPDATE_CHECK + init)
    result = env.check()
    assert (result.codes, result.json["unchecked"]) == (["torch-abi-mismatch"], [])


@pytest.mark.parametrize(
    "event",
    [
        "'socket.getaddrinfo', b'updates.invalid', 443, 0, 0, 0",
        "'socket.gethostbyname', 'updates.invalid'",
        "'socket.gethostbyname', '127.updates.invalid'",
        "'socket.gethostbyaddr', '192.0.2.1'",
        "'socket.getnameinfo', ('192.0.2.1', 443)",
        "'socket.connect', None, ('192.0.2.1', 443)",
        "'socket.sendto', None, ('192.0.2.1', 53)",
        "'socket.sendmsg', None, ('2001:db8::1', 53, 0, 0)",
    ],
)
def test_each_way_out_is_refused(env, event):
    env.torch(imports=f"import sys; sys.audit({event})")
    assert is_refused(env.check())


@pytest.mark.parametrize("call", ["sendto(b'x', address)", "sendmsg([b'x'], [], 0, address)"])
def test_no_datagram_arrives(env, call):
    with server(socket.SOCK_DGRAM) as listener:
        env.torch(
            imports=f"import socket; address = {listener.getsockname()}; socket.socket(type=socket.SOCK_DGRAM).{call}"
        )
        result = env.check()
        with pytest.raises(BlockingIOError):
            listener.recv(1)
    assert is_refused(result)


def test_a_proxy_on_loopback_gets_no_request(env):
    with server(socket.SOCK_STREAM) as proxy, server(socket.SOCK_STREAM) as origin:
        proxy.listen()
        env.variables |= {"http_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}", "no_proxy": ""}
        url = f"http://127.0.0.1:{origin.getsockname()[1]}/"
        env.torch(imports=f"import urllib.request; urllib.request.urlopen({url!r}, timeout=1)")
        result = env.check()
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert is_refused(result)


def test_an_import_may_talk_to_itself(env):
    """As asyncio does on Windows, where a pair of sockets goes through loopback."""
    env.torch(
        imports="import socket\n"
        "listener = socket.create_server(('127.0.0.1', 0))\n"
        "socket.create_connection(listener.getsockname()).sendmsg([b'x'])\n"
        "assert listener.accept()[0].recv(1) == b'x'"
    )
    result = env.check()
    assert (result.findings, result.json["unchecked"]) == ([], [])
