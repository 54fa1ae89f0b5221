"""An extension and torch were built for different devices, or for different versions of CUDA."""

import pytest
from kit.environment import SWALLOWS
from kit.faults import BOTH_WAYS
from kit.findings import Containing, Finding, alarms, pasted, raising, traceback
from kit.gpu import ADA, WORKING
from kit.libraries import library
from kit.machines import SITE, machine, torch

from torchdoctor.model.machine import Hardware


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


NO_GPU_SUPPORT = traceback("RuntimeError: Not compiled with GPU support", "detectron2")


def test_an_extension_with_no_gpu_kernels():
    assert alarms(pasted(NO_GPU_SUPPORT)) == [
        Finding(
            "backend-mismatch",
            "detectron2 is a CPU-only build, but was given tensors on the GPU",
            ["detectron2"],
            Containing("detectron2"),
        )
    ]


def test_a_checkout_with_no_gpu_kernels_is_not_taken_for_torch():
    from_checkout = NO_GPU_SUPPORT.replace(f"{SITE}/detectron2", "/home/a/model/layers")
    assert alarms(raising(machine(torch(), hardware=Hardware((ADA,), WORKING)), from_checkout)) == [
        Finding(
            "backend-mismatch",
            "a package is a CPU-only build, but was given tensors on the GPU",
            [],
            Containing("the extension"),
        )
    ]


def test_a_call_that_another_nvcc_wrote():
    (finding,) = alarms(pasted("ImportError: /work/nms/_nms.so: undefined symbol: __cudaRegisterFatBinaryEnd"))
    assert (finding.code, finding.fix) == ("cuda-version-mismatch", Containing("nvcc"))
