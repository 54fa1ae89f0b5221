"""Which diagnoses become findings, and in what order."""

import pytest
from kit.environment import ADD_LONG, SWALLOWS, extension_files
from kit.faults import BOTH_WAYS
from kit.libraries import library


def test_a_second_flaw_of_a_package_that_must_be_replaced_is_no_second_finding(env):
    env.torch()
    newer = ("libstdc++.so.6", library("libstdc++.so.6", defines=("modern",), versions=(("CXXABI_1.3.99", "modern"),)))
    env.extension(needs=(newer, "libc10_hip.so"), uses=("modern",))
    assert env.check().codes == ["backend-mismatch"]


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
