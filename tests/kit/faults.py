"""Pieces from which the tests of several rules build their faults."""

import pytest

from kit.libraries import library

BOTH_WAYS = pytest.mark.parametrize("way", [(), ("--quick",)], ids=["probed", "quick"])
NCCL = "libnccl.so.2"


def nccl(*symbols):
    return {NCCL: library(NCCL, defines=symbols)}


def torch_with_nccl(env, version="2.27.3", symbols=("ncclNew",)):
    env.torch(needs=(NCCL,), uses=("ncclNew",), requires=["nvidia-nccl-cu12==2.27.3"])
    if version:
        env.add("nvidia-nccl-cu12", version, {f"nvidia/lib/{NCCL}": nccl(*symbols)[NCCL]})


def versioned(name, *versions):
    symbols = [f"since_{number}" for number in range(len(versions))]
    return library(name, defines=tuple(symbols), versions=tuple(zip(versions, symbols)))
