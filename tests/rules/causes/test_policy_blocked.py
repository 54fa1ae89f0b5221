"""A security rule refuses a library, or the folder in which torch keeps the code that it compiles."""

import pytest
from kit.commands import watched
from kit.findings import Containing, Finding, alarms, pasted, traceback
from kit.libraries import library
from kit.machines import codes
from kit.mounts import with_tmpfs

from torchdoctor.collect.libraries.linking import Linker
from torchdoctor.model.machine import Host
from torchdoctor.native.files import Files
from torchdoctor.native.loader import Process
from torchdoctor.native.search import Glibc


@pytest.mark.parametrize(("glibc", "expected"), [("2.40", []), ("2.41", ["executable-stack"])])
def test_executable_stack_is_refused_from_glibc_2_41(env, glibc, expected):
    path = env.folder("lib", {"libold.so": library("libold.so", flags=("-Wl,-z,execstack",))}) / "libold.so"
    files = Files()
    process = Process(Glibc(files.binary(str(path)).machines[0]), files)
    problems = Linker(process, Host(libc="glibc", libc_version=glibc), lambda path: "").problems(
        process.open(str(path))
    )
    assert [problem.kind for problem in problems] == expected


def test_a_library_that_asks_for_an_executable_stack():
    error = "ImportError: libctranslate2.so: cannot enable executable stack as shared object requires: Invalid argument"
    assert alarms(pasted(traceback(error, "ctranslate2"))) == [
        Finding(
            "execstack-refused",
            "libctranslate2.so asks for an executable stack, which this system refuses",
            ["libctranslate2.so", "ctranslate2"],
            "GLIBC_TUNABLES=glibc.rtld.execstack=2",
        )
    ]


def test_a_dll_that_a_policy_blocks_is_not_also_missing():
    error = "ImportError: DLL load failed while importing _C: An Application Control policy has blocked this file."
    assert alarms(pasted(error)) == [
        Finding(
            "policy-blocked",
            "Windows application control (Smart App Control, or a company policy) blocked a DLL",
            ["Smart App Control"],
            Containing("Event Viewer"),
        )
    ]


def test_a_cache_that_is_mounted_noexec(env):
    env.torch()
    built, cache = env.folder("built", {"one.so": library("one.so")}), env.folder("cache", {"keep": ""})
    env.variables["TRITON_CACHE_DIR"] = cache
    program = f"import ctypes, shutil; ctypes.CDLL(shutil.copy('{built}/one.so', '{cache}'))"
    result = watched(env, env.python, "-c", program, before=with_tmpfs(cache, "noexec"))
    assert (result.codes, result.said) == (["policy-blocked"], Containing("TRITON_CACHE_DIR"))


def test_a_cache_that_is_unwritable_and_another_file_that_is():
    denied = "PermissionError: [Errno 13] Permission denied: '{}'"
    assert alarms(pasted(traceback(denied.format("/tmp/torchinductor_me"), "torch"))) == [
        Finding(
            "policy-blocked",
            "this user cannot write to /tmp/torchinductor_me, where compiled code is kept",
            ["TORCHINDUCTOR_CACHE_DIR"],
            Containing("Set TORCHINDUCTOR_CACHE_DIR"),
        )
    ]
    assert codes(pasted(traceback(denied.format("/data/model.pt"), "torch"))) == ["unexplained"]


def test_the_hook_reacts_to_an_error_that_only_its_stack_explains(env):
    env.torch(compute="raise PermissionError(13, 'Permission denied', '/tmp/torchinductor_me')")
    env.with_torchdoctor()
    assert "error[policy-blocked]" in env.run("-c", "import torchdoctor.auto, torch; torch.ones()").stderr


@pytest.mark.parametrize("path", ["/data/model.triton.json", "/runs/my_torch_extensions.txt"])
def test_a_name_that_only_resembles_a_caches(path):
    assert codes(pasted(traceback(f"PermissionError: [Errno 13] Permission denied: '{path}'", "torch"))) == [
        "unexplained"
    ]
