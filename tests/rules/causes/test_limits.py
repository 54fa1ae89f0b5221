"""A limit on the process or the system stops torch."""

import resource

import pytest
from kit import machines
from kit.environment import Result
from kit.findings import Containing, Finding, alarms, pasted, raising, traceback
from kit.libraries import EXTENSION_SUFFIX
from kit.machines import machine, report, torch


def test_address_space_limit(env):
    resource = pytest.importorskip("resource")
    env.torch()
    env.extension(code="char huge[3ul << 30];", flags=("-mcmodel=large",) if "x86" in EXTENSION_SUFFIX else ())
    limited = env.doctor(
        "check", "--json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    )
    assert Result(limited).codes == ["resource-limit"]
    assert env.check().findings == []


def test_an_ordinary_exit_is_not_blamed_on_a_limit(env):
    env.torch(imports="os._exit(0)")
    limit = (4 << 30, 4 << 30)
    done = env.doctor("check", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, limit))
    assert "error[import-crashed]" in done.stdout


CANNOT_MAP = traceback("ImportError: libtorch_cpu.so: failed to map segment from shared object", "torch")


def test_a_tight_limit_is_why_a_library_cannot_be_mapped():
    snapshot = machines.on(machine(torch()), address_limit=2 << 30)
    assert alarms(raising(snapshot, CANNOT_MAP)) == [
        Finding(
            "resource-limit",
            "the address space is limited to 2.0 GB, which is too little for torch",
            ["ulimit -v"],
            Containing("ulimit -v unlimited"),
        )
    ]


@pytest.mark.parametrize("limit", [512 << 30, None])
def test_a_generous_limit_is_not_why_a_library_cannot_be_mapped(limit):
    snapshot = machines.on(machine(torch()), address_limit=limit)
    assert alarms(raising(snapshot, CANNOT_MAP)) == [
        Finding(
            "policy-blocked",
            "the system refused to map libtorch_cpu.so as code, as it does in a folder that is mounted noexec",
            ["libtorch_cpu.so"],
            Containing("findmnt -T"),
        )
    ]


def test_a_small_paging_file_is_not_also_a_missing_dll():
    assert alarms(pasted("ImportError: DLL load failed while importing _C: The paging file is too small for this")) == [
        Finding(
            "resource-limit",
            "the paging file is too small for torch's DLLs, of which each process reserves its own copy",
            ["paging file"],
            Containing("num_workers"),
        )
    ]


CUDA_OUT_OF_MEMORY = "RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 2: out of memory"


@pytest.mark.parametrize("limit", [None, 4096 << 30])
@pytest.mark.parametrize(
    ("error", "summary", "fix"),
    [
        (CUDA_OUT_OF_MEMORY, "CUDA ran out of memory when it started", "Name fewer GPUs"),
        (
            "ImportError: libtorch_cuda.so: cannot map zero-fill pages",
            "libtorch_cuda.so could not reserve the memory that it needs to load",
            "Free some memory",
        ),
    ],
)
def test_ample_address_space_is_not_blamed(limit, error, summary, fix):
    snapshot = raising(machines.on(machine(torch()), address_limit=limit), error)
    assert alarms(snapshot) == [Finding("resource-limit", summary, ["memory"], Containing(fix))]


def test_a_limit_that_only_cuda_may_find_tight_is_not_confirmed():
    snapshot = raising(machines.on(machine(torch()), address_limit=32 << 30), CUDA_OUT_OF_MEMORY)
    summary = "the address space is limited to 32.0 GB, which is too little for torch"
    assert alarms(snapshot) == [Finding("resource-limit", summary, ["ulimit -v"], Containing("ulimit -v unlimited"))]
    assert report(snapshot).findings[0].confidence == "likely"
