"""An extension against torch. Each fault really happens in the real loader, beside a twin that works."""

import pytest
from kit.environment import ADD_LONG, FAIL_NEW_ABI, FAIL_OLD_ABI, LOADS, STABLE, SWALLOWS, extension_files
from kit.libraries import EXTENSION_SUFFIX, extension_module, library

BOTH_WAYS = pytest.mark.parametrize("way", [(), ("--quick",)], ids=["probed", "quick"])


@BOTH_WAYS
@pytest.mark.parametrize(
    ("variant", "expected"), [("cpu", ["backend-mismatch"]), ("cu128", ["backend-mismatch"]), ("rocm6.4", [])]
)
def test_rocm_extension_needs_rocm_torch(env, way, variant, expected):
    env.torch(variant=variant)
    env.extension("torch-scatter-rocm", module="torch_scatter", needs=("libc10_hip.so",))
    assert env.imports("torch_scatter") == (not expected)
    result = env.check(*way)
    assert result.codes == expected
    assert result.status == len(expected)


def test_backend_mismatch_has_evidence_and_removes_the_rocm_build_first(env):
    env.torch()
    env.extension("torch-scatter-rocm", module="torch_scatter", needs=("libc10_hip.so",))
    result = env.check()
    assert result.alarms[0]["summary"] == "torch_scatter was built for ROCm, but this torch is CPU-only"
    assert result.alarms[0]["culprits"] == [{"kind": "package", "name": "torch-scatter-rocm"}]
    assert "libc10_hip.so: cannot open shared object file" in result.said
    assert result.commands[0] == f"{env.python} -m pip uninstall -y torch-scatter-rocm"
    assert "--find-links https://data.pyg.org/whl/torch-2.8.0+cpu.html torch-scatter" in result.commands[1]


def test_a_second_flaw_of_a_package_that_must_be_replaced_is_no_second_finding(env):
    env.torch()
    newer = ("libstdc++.so.6", library("libstdc++.so.6", defines=("modern",), versions=(("CXXABI_1.3.99", "modern"),)))
    env.extension(needs=(newer, "libc10_hip.so"), uses=("modern",))
    assert env.check().codes == ["backend-mismatch"]


@BOTH_WAYS
def test_missing_torch_symbol_is_demangled_beside_the_nearest(env, way):
    env.torch()
    env.extension("any-name", uses=(ADD_LONG,))
    result = env.check(*way)
    assert result.codes == ["torch-abi-mismatch"]
    assert "needs at::add(long)" in result.said
    assert "the nearest that torch has: at::add(int)" in result.said


@BOTH_WAYS
@pytest.mark.parametrize(("symbol", "cxx11"), [(FAIL_OLD_ABI, True), (FAIL_NEW_ABI, False)])
def test_string_abi(env, way, symbol, cxx11):
    env.torch(cxx11=cxx11)
    env.extension(uses=(symbol,))
    assert env.check(*way).codes == ["cxx11-abi-mismatch"]
    env.torch(cxx11=not cxx11)
    assert env.check(*way).codes == []


@BOTH_WAYS
def test_stable_abi_extension_on_a_newer_torch_is_healthy(env, way):
    env.torch("2.99.0")
    env.extension("torchaudio", "2.11.1", uses=(STABLE,), requires=["torch>=2.11"])
    assert env.check(*way).findings == []


@BOTH_WAYS
@pytest.mark.parametrize(("major", "expected"), [(12, ["cuda-version-mismatch"]), (13, [])])
def test_cuda_major(env, way, major, expected):
    env.torch("2.9.0", "cu130", needs=("libcudart.so.13",))
    env.add("nvidia-cuda-runtime", "13.0", {"nvidia/lib/libcudart.so.13": library("libcudart.so.13")})
    env.extension(needs=("libc10_cuda.so", f"libcudart.so.{major}"))
    assert env.check(*way).codes == expected


@pytest.mark.parametrize(
    ("init", "severity"),
    [(SWALLOWS, "warning"), (SWALLOWS + "raise RuntimeError('operator torchvision::nms does not exist')", "error")],
    ids=["swallowed", "disguised"],
)
def test_the_loaders_words_are_found_where_the_package_hides_them(env, init, severity):
    env.torch()
    env.extension("torchvision", "0.23.0", needs=("libc10_cuda.so",), init=init)
    result = env.check()
    assert (result.codes, result.alarms[0]["severity"]) == (["backend-mismatch"], severity)
    assert "libc10_cuda.so: cannot open shared object file" in result.said


@BOTH_WAYS
@pytest.mark.parametrize(("options", "severity"), [((), "note"), (("--gpu", "sm_89"), "warning")])
def test_gpu_kernels_that_a_package_does_without(env, way, options, severity):
    env.torch()
    env.extension("kernels", needs=("libc10_cuda.so",), init=SWALLOWS)
    (finding,) = [found for found in env.check(*way, *options).findings if found["code"] == "backend-mismatch"]
    assert finding["severity"] == severity


def test_an_extension_that_another_package_does_without_is_still_an_error(env):
    env.torch()
    env.extension(uses=(ADD_LONG,))
    env.add("graphs", "1.0", {"graphs/__init__.py": "try: import torch_scatter\nexcept OSError: pass"})
    result = env.check("graphs")
    assert (result.status, result.codes) == (1, ["torch-abi-mismatch"])


def test_a_binary_that_is_never_loaded_is_no_finding(env):
    env.torch()
    env.extension("idle", uses=(ADD_LONG,), init="import torch")
    result = env.check()
    assert (result.status, result.findings) == (0, [])
    assert [entry["what"] for entry in result.json["unchecked"]] == ["idle/_ops.so"]


def test_a_binary_that_a_submodule_always_imports_is_judged(env):
    env.torch()
    binary = extension_module("_C", needs=("libtorch_cpu.so",), uses=(ADD_LONG,))
    files = {"seg/__init__.py": "import torch", "seg/ops.py": "from . import _C", f"seg/_C{EXTENSION_SUFFIX}": binary}
    env.add("seg", "1.0", files)
    assert (env.imports("seg"), env.imports("seg.ops")) == (True, False)
    assert env.check().codes == ["torch-abi-mismatch"]


@BOTH_WAYS
def test_files_that_an_import_does_without_raise_nothing(env, way):
    env.torch()
    init = LOADS + (
        "for n in (7, 6):\n    try: torch.load_library(os.path.dirname(__file__) "
        "+ f'/video{n}.so')\n    except OSError: pass\n"
    )
    optional = {
        f"player/video{n}.so": library(f"video{n}.so", needs=("libc10.so", f"libavutil.so.9{n}")) for n in (6, 7)
    }
    env.add("player", "1.0", extension_files("player", init=init) | optional)
    assert env.check(*way).findings == []


def test_many_failing_files_are_one_finding_and_two_packages_are_two(env):
    env.torch()
    more = {f"first/more_{name}.so": library(f"more_{name}.so", needs=("libc10_hip.so",)) for name in "abc"}
    env.add("first", "1.0", extension_files("first", needs=("libc10_hip.so",)) | more)
    env.extension("second", uses=(ADD_LONG,))
    assert env.check().codes == ["backend-mismatch", "torch-abi-mismatch"]


def test_a_fault_behind_a_broken_torch_is_found_in_the_same_run(env):
    env.torch(imports="from typing_extensions import TypeIs", requires=["typing-extensions>=4.10"])
    env.add("typing_extensions", "4.5.0", {"typing_extensions.py": ""})
    env.extension(needs=("libc10_hip.so",))
    result = env.check()
    assert result.codes == ["version-conflict", "backend-mismatch"]
    assert "typing-extensions>=4.10" in result.commands[0]


def test_extension_imported_before_torch(env):
    env.torch()
    env.add("fast", "1.0", {f"fast{EXTENSION_SUFFIX}": extension_module("fast", needs=("libc10.so",))})
    result = env.check("fast")
    assert result.codes == ["import-order"]
    assert result.alarms[0]["remedies"][0]["proven"]
    assert env.check("torch", "fast").findings == []


def test_torch_is_imported_once_however_many_extensions_there_are(env):
    env.torch(imports=f"open({str(env.root / 'imports')!r}, 'a').write('x')")
    for number in range(6):
        env.extension(f"extension-{number}", uses=(ADD_LONG,) if number == 2 else ())
    result = env.check()
    assert result.codes == ["torch-abi-mismatch"]
    assert len(result.json["examined"]["passed"]) == 7
    assert (env.root / "imports").read_text() == "x"
