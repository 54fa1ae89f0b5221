"""A limit on the process or the system stops torch."""

import os
import resource

import pytest
from kit import machines
from kit.commands import watched
from kit.environment import Result, write_wheel
from kit.findings import Containing, Finding, alarms, pasted, raising, traceback
from kit.libraries import EXTENSION_SUFFIX
from kit.machines import codes, machine, report, torch
from kit.mounts import with_tmpfs

from torchdoctor.model.machine import ResourceLimits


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


NO_ANCDATA = traceback("RuntimeError: received 0 items of ancdata", "torch")


def test_a_small_dev_shm(env):
    env.torch()
    program = (
        "import pathlib; pathlib.Path('/dev/shm/a').write_bytes(bytes(1 << 20)); import multiprocessing as m; m.Lock()"
    )
    result = watched(env, env.python, "-c", program, before=with_tmpfs("/dev/shm", "size=1m"))
    assert [(alarm["code"], alarm["summary"]) for alarm in result.alarms] == [
        ("resource-limit", "/dev/shm is too small for the tensors that the processes share: it holds 1 MB")
    ]


def test_a_workers_bus_error_is_one_finding():
    text = (
        "ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared memory (shm).\n"
    )
    text += traceback("RuntimeError: DataLoader worker (pid 47) is killed by signal: Bus error.", "torch")
    assert alarms(pasted(text)) == [
        Finding("resource-limit", Containing("/dev/shm is too small"), ["/dev/shm"], Containing("--shm-size"))
    ]


def test_pip_fills_a_small_temporary_folder(env):
    env.torch()
    wheel = write_wheel(env.root, "big", "1", {"big.bin": os.urandom(3 << 20)})
    install = [env.python, "-m", "pip", "install", "--no-index", "--target", "here", wheel]
    result = watched(env, *install, before=with_tmpfs(env.variables["TMPDIR"], "size=2m"))
    assert result.codes == ["resource-limit"]
    assert result.said == Containing('"TMPDIR"', "has 2 MB free")


def test_a_temporary_folder_with_room_is_not_blamed():
    text = "ERROR: Could not install packages due to an OSError: [Errno 28] No space left on device"
    snapshot = machine(torch(), limits=ResourceLimits(temp_folder="/tmp", temp_free=50 << 30))
    assert [finding.culprits for finding in alarms(raising(snapshot, text))] == [["disk"]]


def test_the_limit_on_open_files_is_raised_only_as_far_as_it_can_be():
    low = machine(torch(), limits=ResourceLimits(open_files=1024, most_open_files=4096))
    assert [finding.fix for finding in alarms(raising(low, NO_ANCDATA))] == [Containing("ulimit -n 4096")]
    at_most = machine(torch(), limits=ResourceLimits(open_files=4096, most_open_files=4096))
    assert [finding.fix for finding in alarms(raising(at_most, NO_ANCDATA))] == [Containing("set_sharing_strategy")]


def test_open_files_are_the_workers_only_if_the_stack_says_so():
    error = "OSError: [Errno 24] Too many open files"
    between_processes = f'  File "/usr/lib/python3.11/multiprocessing/reduction.py", line 1, in DupFd\n{error}'
    assert codes(pasted(traceback(between_processes, "torch"))) == ["resource-limit"]
    assert codes(pasted(traceback(error, "other"))) == ["unexplained"]


def test_a_library_in_rust_that_fills_the_disk_is_no_installer():
    words = "No space left on device (os error 28)"
    saving = traceback(f"SafetensorError: Error while serializing: I/O error: {words}", "safetensors")
    assert [finding.summary for finding in alarms(pasted(saving))] == [Containing("a file that the program writes")]
    assert [finding.summary for finding in alarms(pasted(f"Caused by: {words}"))] == [Containing("the install")]


def test_a_socket_path_that_is_too_long_is_the_workers_only_if_the_stack_says_so():
    error = "OSError: AF_UNIX path too long"
    between_processes = f'  File "/usr/lib/python3.11/multiprocessing/connection.py", line 1, in __init__\n{error}'
    assert alarms(pasted(traceback(between_processes, "torch"))) == [
        Finding("resource-limit", Containing("too long"), ["TMPDIR"], Containing("Set TMPDIR"))
    ]
    assert codes(pasted(traceback(error, "other"))) == ["unexplained"]
