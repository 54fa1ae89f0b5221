"""A security rule refuses a library."""

import pytest
from kit.libraries import library

from torchdoctor.collect.linking import Linker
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
