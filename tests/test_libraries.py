"""Shared libraries that are missing, shadowed or too old, and the host's own limits."""

import json

import pytest
from kit.environment import Result
from kit.libraries import EXTENSION_SUFFIX, extension_module, library, on_load

from torchdoctor.collect.linking import Linker
from torchdoctor.model.machine import Host
from torchdoctor.native.files import Files
from torchdoctor.native.loader import Process
from torchdoctor.native.search import Glibc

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


@pytest.mark.parametrize("way", [(), ("--quick",)])
def test_missing_library_names_its_wheel(env, way):
    torch_with_nccl(env, version=None)
    result = env.check(*way)
    assert result.codes == ["library-missing"]
    assert result.commands == [f"{env.python} -m pip install nvidia-nccl-cu12==2.27.3"]
    torch_with_nccl(env)
    assert env.check(*way).findings == []


def test_requirements_are_followed_through_extras(env):
    env.torch(needs=("libcufft.so.12",), requires=["cuda-toolkit[cufft]==13.0"])
    env.add(
        "cuda-toolkit", "13.0", {}, ['nvidia-cufft==12.0.0.61; extra == "cufft"', 'nvidia-other==1; extra == "other"']
    )
    assert env.check().commands == [f"{env.python} -m pip install nvidia-cufft==12.0.0.61"]


def test_missing_system_library_is_left_to_the_user_and_its_trail_is_kept(env):
    env.torch()
    env.extension(needs=("libnuma.so.99",))
    result = env.check()
    assert result.codes == ["library-missing"]
    assert [step["kind"] for step in result.plan] == ["manual"]
    assert any("a system folder" in line for line in result.alarms[0]["details"])


def test_too_old_a_wheel_of_a_library(env):
    torch_with_nccl(env, "2.18.1", symbols=("ncclOld",))
    result = env.check()
    assert result.codes == ["version-conflict"]
    assert result.commands == [f"{env.python} -m pip install nvidia-nccl-cu12==2.27.3"]


def test_only_the_guilty_entry_leaves_the_variable(env):
    torch_with_nccl(env)
    innocent, guilty = (
        env.folder("innocent", {"libother.so": library("libother.so")}),
        env.folder("toolkit", nccl("ncclOld")),
    )
    env.variables["LD_LIBRARY_PATH"] = f"{innocent}:{guilty}:/gone"
    result = env.check()
    assert result.codes == ["library-shadowed"]
    assert result.alarms[0]["remedies"][0]["proven"]
    assert result.plan == [{"kind": "setenv", "name": "LD_LIBRARY_PATH", "value": f"{innocent}:/gone"}]
    assert env.check("--quick").plan == result.plan
    env.follow(result.plan)
    assert env.check().findings == []


def test_another_copy_that_works_raises_nothing(env):
    torch_with_nccl(env)
    env.variables["LD_LIBRARY_PATH"] = env.folder("toolkit", nccl("ncclNew", "ncclNewer"))
    assert env.check().findings == []


def test_two_guilty_entries_go_together(env):
    torch_with_nccl(env)
    env.variables["LD_LIBRARY_PATH"] = f"{env.folder('one', nccl('a'))}:{env.folder('two', nccl('b'))}"
    result = env.check()
    assert result.codes == ["library-shadowed"]
    env.follow(result.plan)
    assert env.imports("torch")


@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "LD_PRELOAD"])
def test_a_wrong_copy_that_links_and_then_misbehaves_is_proven_by_a_trial(env, variable):
    torch_with_nccl(env)
    env.torch(needs=(NCCL,), imports="", compute="assert ctypes.CDLL('libnccl.so.2').ncclNew() == 1")
    folder = env.folder("module", {NCCL: library(NCCL, code="int ncclNew(void) { return 7; }")})
    env.variables[variable] = folder / NCCL if variable == "LD_PRELOAD" else folder
    result = env.check()
    assert (result.codes, result.plan) == (["library-shadowed"], [{"kind": "setenv", "name": variable, "value": None}])


def test_old_libstdcxx_through_a_variable(env):
    name, new = "libstdc++.so.99", ("GLIBCXX_3.4.21", "GLIBCXX_3.4.30")
    env.torch(needs=((name, versioned(name, *new)),), uses=("since_1",))
    env.add("runtime", "1", {f"nvidia/lib/{name}": versioned(name, *new)})
    assert env.check().findings == []
    env.variables["LD_LIBRARY_PATH"] = env.folder("anaconda", {name: versioned(name, new[0])})
    result = env.check()
    assert result.codes == ["libstdcxx-too-old"]
    assert "goes up to GLIBCXX_3.4.21" in result.said
    assert result.plan[0]["name"] == "LD_LIBRARY_PATH"


def test_a_library_that_an_earlier_import_loaded(env):
    name = "libshared.so.1"
    old, new = versioned(name, "V_1"), versioned(name, "V_1", "V_2")
    env.torch(needs=(name,))
    env.add("runtime", "1", {f"nvidia/lib/{name}": old})
    module = extension_module("_fast", needs=((name, new),), uses=("since_1",), runpath="$ORIGIN")
    env.add(
        "later",
        "1",
        {"later/__init__.py": "from . import _fast", f"later/_fast{EXTENSION_SUFFIX}": module, f"later/{name}": new},
    )
    assert env.check("later", "torch").findings == []
    result = env.check("torch", "later")
    assert result.codes == ["import-order"]
    assert [remedy["proven"] for remedy in result.alarms[0]["remedies"]] == [True, True]


def test_an_order_that_no_file_explains_is_found_by_trying_the_other(env):
    env.torch()
    env.add("first", "1", {"first.py": ""})
    env.add("second", "1", {"second.py": "import sys\nassert 'first' not in sys.modules"})
    assert env.check("first", "second").codes == ["import-order"]


def test_binary_from_a_newer_glibc(env):
    env.torch()
    future = ("libm.so.6", versioned("libm.so.6", "GLIBC_2.99"))
    module = extension_module("_C", needs=(future,), uses=("since_0",))
    env.add(
        "fastops",
        "1.0",
        {"fastops/__init__.py": "from . import _C", f"fastops/_C{EXTENSION_SUFFIX}": module},
        ["torch"],
    )
    for way in ((), ("--quick",)):
        result = env.check(*way)
        assert result.codes == ["glibc-too-old"]
        assert "fastops needs glibc 2.99" in result.said


@pytest.mark.parametrize(("copies", "expected"), [(1, []), (2, ["openmp-conflict"])])
def test_two_openmp_runtimes(env, copies, expected):
    code = """
    #include <stdio.h>
    #include <stdlib.h>
    int omp_get_max_threads(void) {
        if (getenv("STARTED")) {
            fputs("OMP: Error #15: Initializing libomp.so, but found libiomp5.so already initialized.", stderr);
            abort();
        }
        return setenv("STARTED", "1", 1);
    }"""
    names = ("libiomp5.so", "libomp.so")[:copies]
    env.torch(needs=names)
    env.add("runtimes", "1", {f"nvidia/lib/{name}": library(name, code=code) for name in names})
    assert env.check().codes == expected


def test_illegal_instruction(env):
    env.torch()
    env.extension(code=on_load("__builtin_trap()" if "x86" in EXTENSION_SUFFIX else "raise(SIGILL)"))
    result = env.check()
    assert result.codes == ["cpu-unsupported"]
    assert "_ops.so" in result.said


def test_address_space_limit(env):
    resource = pytest.importorskip("resource")
    env.torch()
    env.extension(code="char huge[3ul << 30];", flags=("-mcmodel=large",) if "x86" in EXTENSION_SUFFIX else ())
    limited = env.doctor(
        "check", "--json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    )
    assert Result(limited).codes == ["resource-limit"]
    assert env.check().findings == []


@pytest.mark.parametrize(("glibc", "expected"), [("2.40", []), ("2.41", ["executable-stack"])])
def test_executable_stack_is_refused_from_glibc_2_41(env, glibc, expected):
    path = env.folder("lib", {"libold.so": library("libold.so", flags=("-Wl,-z,execstack",))}) / "libold.so"
    files = Files()
    process = Process(Glibc(files.binary(str(path)).machines[0]), files)
    problems = Linker(process, Host(libc="glibc", libc_version=glibc), lambda path: "").problems(
        process.open(str(path))
    )
    assert [problem.kind for problem in problems] == expected


def test_conda_package_that_was_forced_past_its_bound(env):
    env.torch(needs=("libmkl_core.so.2",), installer="conda")
    site = env.site.relative_to(env.prefix)
    owned = [str(path.relative_to(env.prefix)) for path in env.site.glob("torch*/**/*") if path.is_file()]
    assert f"{site}/torch-2.8.0.dist-info/METADATA" in owned
    records = [
        {
            "name": "pytorch",
            "version": "2.8.0",
            "files": owned,
            "depends": ["mkl >=2025.3,<2026.0a0"],
            "channel": "https://u:p@host/conda-forge/linux-64",
        },
        {"name": "mkl", "version": "2026.0.0", "files": [], "channel": "conda-forge"},
    ]
    env.folder(
        "env/conda-meta", {f"{record['name']}.json": json.dumps(record) for record in records} | {"broken.json": "{"}
    )
    result = env.check()
    assert result.codes == ["version-conflict"]
    assert result.commands[0].endswith(f"install -y -p {env.prefix} -c conda-forge mkl>=2025.3,<2026.0a0")
