"""The system's C library, C++ runtime or macOS is older than a binary needs."""

from dataclasses import replace

from kit.faults import versioned
from kit.findings import Containing, Finding, alarms, pasted, raising
from kit.libraries import EXTENSION_SUFFIX, extension_module
from kit.machines import SITE, machine, torch

from torchdoctor.model.failure import MissingSymbol, MissingSymbolVersion
from torchdoctor.model.packages import Package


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


def test_a_wheel_for_a_newer_macos():
    error = f"Referenced from: {SITE}/fastops/_C.so (built for macOS 14.0 which is newer than running OS)"
    assert alarms(pasted(f"OS: macOS 12.7\n{error}")) == [
        Finding("os-too-old", "fastops needs macOS 14.0, and this is 12.7", ["fastops", "macOS"], Containing("fastops"))
    ]


def test_a_line_that_is_cut_before_the_file_that_needs_the_version():
    text = "ImportError: /usr/lib/libstdc++.so.6: version `GLIBCXX_3.4.26' not found"
    assert [finding.code for finding in alarms(pasted(text))] == ["libstdcxx-too-old"]


def test_a_function_that_an_old_glibc_lacks():
    error = f"ImportError: {SITE}/torch/lib/libc10.so: undefined symbol: aligned_alloc"
    summary = "torch needs glibc 2.16, and this system has an older one"
    assert alarms(pasted(error)) == [Finding("glibc-too-old", summary, ["torch", "glibc"], Containing("container"))]
    assert "glibc-too-old" not in [finding.code for finding in alarms(raising(machine(torch()), error))]


def test_the_torch_that_a_text_gets_is_not_the_one_that_has_failed():
    def fix(glibc):
        library = "/work/venv/lib/python3.11/site-packages/torch/lib/libc10.so"
        error = f"ImportError: /lib64/libc.so.6: version `GLIBC_{glibc}' not found (required by {library})"
        return alarms(pasted(f"torch 2.7.0+cu126\n{error}"))[0].fix

    assert "torch==2.6.0+" in fix("2.28")
    assert "pip install" not in fix("2.14")


def test_condas_own_old_libstdcxx_is_one_finding_and_is_upgraded():
    old = {"provider": "/env/lib/libstdc++.so.6", "provider_package": "libstdcxx-ng"}
    failures = (
        MissingSymbolVersion(
            source="probe", package="torch", version="GLIBCXX_3.4.30", working_copy="/lib/libstdc++.so.6", **old
        ),
        MissingSymbolVersion(package="torch", version="GLIBCXX_3.4.32", **old),
        MissingSymbol(package="torch", symbol="__cxa_call_terminate", **old),
    )
    runtime = Package("libstdcxx-ng", "11.2.0", conda_name="libstdcxx-ng")
    (finding,) = alarms(replace(machine(torch(), runtime), failures=failures))
    assert finding.code == "libstdcxx-too-old"
    assert "libstdcxx-ng>=14" in finding.fix
    assert "LD_PRELOAD" not in finding.fix
