"""An extension was compiled against another torch."""

import pytest
from kit.environment import ADD_LONG, FAIL_NEW_ABI, FAIL_OLD_ABI, LOADS, STABLE, extension_files
from kit.faults import BOTH_WAYS
from kit.findings import Containing, Finding, alarms, pasted, raising, traceback
from kit.libraries import EXTENSION_SUFFIX, extension_module, library
from kit.machines import SITE, extension, machine, torch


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


def test_a_missing_operator_blames_the_package_of_its_namespace():
    snapshot = machine(torch(variant="cpu"), extension("torchvision", "0.23.0"))
    assert alarms(raising(snapshot, traceback("RuntimeError: No such operator torchvision::nms", "detector"))) == [
        Finding(
            "torch-abi-mismatch",
            "the compiled part of torchvision did not load, most likely because it was built for another torch",
            ["torchvision"],
            Containing("torchvision==0.23"),
        )
    ]


@pytest.mark.parametrize("error", ["No such operator aten::foo", "operator prims::foo does not exist"])
def test_a_namespace_of_torchs_own_is_not_a_package_to_replace(error):
    (finding,) = alarms(pasted(traceback(f"RuntimeError: {error}", "torch")))
    assert (finding.code, finding.culprits) == ("unexplained", [])


@pytest.mark.parametrize("namespace", ["_C", "_moe_C", "fused_ops"])
def test_a_namespace_that_is_no_package_belongs_to_the_caller_of_torch(namespace):
    in_torch = f'  File "{SITE}/torch/_ops.py", line 9, in register\n    call()\n'
    text = traceback(f"{in_torch}RuntimeError: operator {namespace}::rms_norm does not exist", "vllm")
    summary = "the compiled part of vllm did not load, most likely because it was built for another torch"
    finding = Finding("torch-abi-mismatch", summary, ["vllm"], Containing("vllm"))
    assert alarms(pasted(text)) == [finding]
    assert alarms(raising(machine(torch(), extension("vllm", "0.6.0", "cu128")), text)) == [finding]


@pytest.mark.parametrize("namespace", ["mkldnn", "onednn", "inductor", "_quantized"])
def test_a_namespace_of_torchs_backends_is_not_blamed_on_its_caller(namespace):
    (finding,) = alarms(pasted(traceback(f"RuntimeError: No such operator {namespace}::linear", "transformers")))
    assert (finding.code, finding.culprits) == ("unexplained", [])


def test_a_private_module_belongs_to_the_package_that_imports_it():
    text = (
        f'Traceback (most recent call last):\n  File "{SITE}/torchaudio/__init__.py", line 2, in <module>\n'
        f"    import _sound\nImportError: {SITE}/_sound.abi3.so: undefined symbol: _ZN2at6Tensor4sizeEl"
    )
    (finding,) = alarms(pasted(text))
    assert finding.summary.startswith("torchaudio was built for another version of torch")


def undefined_in_python(minor, symbol):
    return pasted(f"ImportError: /work/ops/_C.cpython-3{minor}-x86_64-linux-gnu.so: undefined symbol: {symbol}")


@pytest.mark.parametrize(
    ("minor", "symbol", "code"),
    [
        (7, FAIL_OLD_ABI, "torch-abi-mismatch"),
        (7, FAIL_NEW_ABI, "cxx11-abi-mismatch"),
        (11, FAIL_OLD_ABI, "cxx11-abi-mismatch"),
        (14, FAIL_NEW_ABI, "torch-abi-mismatch"),
    ],
)
def test_the_python_tells_the_string_abi_where_all_its_torch_wheels_have_one(minor, symbol, code):
    assert [finding.code for finding in alarms(undefined_in_python(minor, symbol))] == [code]


@pytest.mark.parametrize(
    "dialog",
    [
        r"The procedure entry point ?warn@c10@@YAXXZ could not be located in the dynamic link library {}_C.pyd.",
        "The procedure entry point\n?warn@c1[...] could not be located in dynamic link library\n{}_Cpyd",
        "无法定位程序输入点 ?warn@c10@@YAXXZ于动态链接库 {}_C.pyd上。",
    ],
    ids=["whole", "typed off the screen", "Chinese"],
)
def test_the_dialog_of_windows_about_an_entry_point(dialog):
    (finding,) = alarms(pasted(dialog.format("C:\\env\\Lib\\site-packages\\xformers\\")))
    assert (finding.code, finding.culprits) == ("torch-abi-mismatch", ["xformers"])


def test_an_entry_point_of_cudnn_is_not_torchs():
    symbol = "?destroy@ops@cudnn@@YA\n@Z"
    text = f"The procedure entry point {symbol} could not be located in the dynamic link library cudnn_adv64_8.dll"
    assert [finding.code for finding in alarms(pasted(text))] == ["library-shadowed"]


def test_windows_names_only_a_compiled_module_that_we_know():
    text = "ImportError: DLL load failed while importing flash_attn_2_cuda: The specified procedure could not be found."
    (finding,) = alarms(pasted(text))
    assert (finding.code, finding.culprits) == ("torch-abi-mismatch", ["flash-attn"])


@pytest.mark.parametrize(
    ("text", "subject"),
    [
        ("OSError: Could not load this library: /env/site-packages/torchaudio/lib/_torchaudio.abi3.so", "torchaudio"),
        ("RuntimeError: We should not register a meta kernel directly to the operator 'torchvision::nms'", "vision"),
        ("UserWarning: Failed to load image Python extension: \n  warn(", "torchvision"),
        (
            'File "C:\\env\\site-packages\\torch\\_ops.py", line 9, in load_library\nOSError: [WinError 127] Not there',
            "an extension",
        ),
    ],
)
def test_a_library_of_operators_that_does_not_load(text, subject):
    (finding,) = alarms(pasted(text))
    assert finding.code == "torch-abi-mismatch"
    assert subject in finding.summary


@pytest.mark.parametrize("module", ["raster_cuda", "QtCore"])
def test_the_name_of_a_module_does_not_show_that_it_links_torch(module):
    error = f"ImportError: DLL load failed while importing {module}: The specified procedure could not be found."
    assert [finding.code for finding in alarms(pasted(error))] == ["unexplained"]
