"""torch.distributed is told to use an interface, an address or a port that this machine cannot."""

import pytest
from kit.findings import Containing, Finding, alarms, pasted, raising, traceback
from kit.machines import codes, machine, torch

from torchdoctor.model.machine import ResourceLimits

NO_ADDRESS = traceback("RuntimeError: ifa != nullptr. Unable to find address for: ib0", "torch")
TIMED_OUT = "The client socket has timed out after 1000ms while trying to connect to (node1, 29612)."


def with_interfaces(*interfaces):
    return machine(torch(), variables={"GLOO_SOCKET_IFNAME": "ib0"}, limits=ResourceLimits(interfaces=interfaces))


def test_an_interface_that_the_machine_lacks():
    summary = "GLOO_SOCKET_IFNAME names the interface ib0, which this machine does not have"
    assert alarms(raising(with_interfaces("lo", "eth0"), NO_ADDRESS)) == [
        Finding("network-setting", summary, ["GLOO_SOCKET_IFNAME"], "unset GLOO_SOCKET_IFNAME")
    ]


def test_an_interface_that_is_there_is_not_called_absent():
    (finding,) = alarms(raising(with_interfaces("lo", "ib0"), NO_ADDRESS))
    assert finding.summary == "GLOO_SOCKET_IFNAME names the interface ib0, which has no address"


def test_rank_0_cannot_be_reached():
    summary = "this rank cannot reach rank 0 at node1, port 29612"
    assert alarms(pasted(traceback(f"torch.distributed.DistNetworkError: {TIMED_OUT}", "torch"))) == [
        Finding("network-setting", summary, ["MASTER_ADDR"], Containing("let port 29612 through"))
    ]


def test_a_try_that_torch_goes_on_to_repeat_is_no_finding():
    assert "network-setting" not in codes(pasted(f"[W1225 socket.cpp:1028] [c10d] {TIMED_OUT}"))


def test_a_rank_that_failed_first_is_the_cause():
    first = traceback("RuntimeError: Ninja is required to load C++ extensions", "torch")
    assert codes(pasted(first + traceback("RuntimeError: Gloo connectFullMesh failed", "torch"))) == ["toolchain-unfit"]


@pytest.mark.parametrize(
    "words",
    [
        "socketPollConnect: connect returned No route to host, exceeded error retry count (35)",
        "socketPollConnect: connect to 10.0.0.4<56849> returned Connection refused, exceeded error retry count",
    ],
)
def test_newer_releases_of_nccl_cannot_connect_in_other_words(words):
    assert codes(pasted(traceback(f"DistBackendError: NCCL error\nLast error:\n{words}", "torch"))) == [
        "network-setting"
    ]


def test_a_connection_that_nccl_tries_again_has_not_failed():
    retry = "NCCL INFO socketPollConnect: connect returned No route to host, retrying (1/34) after sleep for 100 msec"
    assert "network-setting" not in codes(pasted(retry))
