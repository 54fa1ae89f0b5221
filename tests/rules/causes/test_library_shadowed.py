"""A good copy of a library is installed, and the process gets another."""

import pytest
from kit.environment import write_files
from kit.faults import NCCL, nccl, torch_with_nccl
from kit.findings import Containing, Finding, alarms, pasted, raising, traceback
from kit.gpu import show_to_torch, with_driver
from kit.libraries import library
from kit.machines import machine, torch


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


def test_another_cudnn_is_blamed_on_the_variable_only_if_it_is_set():
    text = traceback("RuntimeError: cuDNN version incompatibility: PyTorch was compiled against (9, 1, 0)", "torch")
    assert alarms(raising(machine(torch(), variables={"LD_LIBRARY_PATH": "/opt/cudnn"}), text)) == [
        Finding(
            "library-shadowed",
            "another cuDNN is found before the one that came with torch",
            ["LD_LIBRARY_PATH"],
            Containing("from LD_LIBRARY_PATH"),
        )
    ]
    assert alarms(raising(machine(torch()), text)) == [
        Finding(
            "library-shadowed",
            "the cuDNN that gets loaded is not the one that torch was built with",
            ["libcudnn"],
            Containing("torchdoctor libs -v"),
        )
    ]


def test_macos_has_no_other_copy_of_its_own_libraries():
    text = "Symbol not found: _add Referenced from: /usr/local/lib/libq.dylib Expected in: /usr/lib/libSystem.B.dylib"
    assert [finding.code for finding in alarms(pasted(text))] == ["unexplained"]


CONDA_LIB = "/opt/miniforge3/envs/lab/lib"


def lacking_in_conda(needer):
    return pasted(
        f"ImportError: dlopen({CONDA_LIB}/python3.12/site-packages/torch/_C.cpython-312-darwin.so, 0x0002): "
        f"Symbol not found: _open_table\n  Referenced from: {CONDA_LIB}/{needer}\n"
        f"  Expected in: {CONDA_LIB}/libtable.2.dylib"
    )


def test_two_libraries_of_one_conda_environment_disagree():
    (finding,) = alarms(lacking_in_conda("libreader.1.dylib"))
    assert finding.code == "version-conflict"
    assert finding.summary == "libreader.1.dylib and libtable.2.dylib of this conda environment do not fit each other"
    assert "LIBRARY_PATH" not in finding.fix


def test_the_environments_own_folder_is_not_dropped():
    (finding,) = alarms(lacking_in_conda("python3.12/site-packages/torch/lib/libtorch_cpu.dylib"))
    assert finding.fix == Containing("conda package that holds libtable.2.dylib")
    assert "LIBRARY_PATH" not in finding.fix


PARTS = ("graph", "ops", "cnn", "adv", "heuristic", "engines_runtime_compiled", "engines_precompiled")
BACKENDS = "class backends:\n    class cudnn:\n        version = lambda: 90100"
OPS = "libcudnn_ops.so.9"


@pytest.fixture
def cudnn(env):
    files = {f"nvidia/lib/libcudnn_{part}.so.9": library("part") for part in PARTS}
    files["nvidia/lib/libcudnn.so.9"] = library("libcudnn.so.9", runpath="$ORIGIN")
    env.add("nvidia-cudnn-cu12", "9.1.0.70", files)
    env.torch(variant="cu128", needs=("libcudnn.so.9",), imports=BACKENDS, requires=["nvidia-cudnn-cu12"])
    return env


def test_without_a_gpu_each_part_is_loaded_and_its_place_is_given(cudnn):
    result = cudnn.check("--try", "gpu-libraries")
    assert result.codes == []
    assert result.json["examined"]["late_libraries"] == ["libcudnn_graph.so.9 and 6 more from nvidia/lib"]


def test_a_part_from_elsewhere_that_loads_is_a_warning(cudnn):
    toolkit = cudnn.variables["LD_LIBRARY_PATH"] = cudnn.folder("toolkit", {OPS: library(OPS)})
    (alarm,) = cudnn.check("--try", "gpu-libraries").alarms
    assert (alarm["code"], alarm["severity"]) == ("library-shadowed", "warning")
    assert alarm["summary"].startswith(f"LD_LIBRARY_PATH makes libcudnn.so.9 take {OPS} from {toolkit},")


def test_a_part_from_elsewhere_that_does_not_load_is_found_only_by_the_try(cudnn):
    cudnn.variables["LD_LIBRARY_PATH"] = cudnn.folder("toolkit", {OPS: library(OPS, uses=("_ZN5cudnn3oldEv",))})
    assert cudnn.check().codes == []
    (alarm,) = cudnn.check("--try", "gpu-libraries").alarms
    assert alarm["summary"] == f"LD_LIBRARY_PATH makes the GPU libraries load the wrong {OPS}"
    assert alarm["remedies"][0]["proven"]


def test_a_part_that_is_gone(cudnn):
    (cudnn.site / "nvidia" / "lib" / OPS).unlink()
    result = cudnn.check("--try", "gpu-libraries")
    assert len(result.alarms) == 1
    assert OPS in result.said
    assert "nvidia-cudnn-cu12" in result.commands[0]


def test_a_part_that_needs_the_driver_is_no_fault_without_one(cudnn):
    write_files(cudnn.site / "nvidia" / "lib", {"libcudnn_cnn.so.9": library("part", needs=("libcuda.so.1",))})
    assert "libcuda" not in cudnn.check("--try", "gpu-libraries").said


def test_a_part_that_a_newer_release_adds_is_loaded_too(cudnn):
    write_files(cudnn.site / "nvidia" / "lib", {"libcudnn_ext.so.9": library("part", needs=("libgone.so.1",))})
    assert "libgone.so.1" in cudnn.check("--try", "gpu-libraries").said


@pytest.mark.parametrize(
    ("error", "is_full"),
    [("CUDA out of memory", True), ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED", True), ("no convolution", False)],
)
def test_a_gpu_that_is_full_is_not_a_broken_one(env, error, is_full):
    uses_gpu = f"device = lambda *place: 'cuda:0'\ndef rand(*sizes): raise RuntimeError({error!r})"
    env.torch(variant="cu128", imports=uses_gpu)
    show_to_torch(env, ("Test GPU", "sm_89", "pass"))
    with open(env.site / "torch" / "__init__.py", "a") as source:
        source.write("cuda.is_available, cuda.set_device = lambda: True, id\n")
    with_driver(env)
    result = env.check("--try", "gpu-libraries")
    assert ("its memory is full" in str(result.json["unchecked"])) == is_full
    assert (error in result.said) == (not is_full)
