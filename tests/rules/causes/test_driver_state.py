"""NVIDIA's driver is installed, and is not working."""

import pytest
from kit import gpu
from kit.gpu import with_driver


@pytest.mark.parametrize(
    ("nvml", "status", "expected"),
    [
        ("return 0", 802, "driver-not-ready"),
        ("return 0", 999, "driver-not-ready"),
        ("return 0", 803, "driver-mismatch"),
        ("return 18", 803, "driver-mismatch"),
        ("return 0", 46, "device-busy"),
    ],
)
def test_what_the_driver_answers(cuda, nvml, status, expected):
    with_driver(cuda, gpu.nvml(init=nvml), gpu.libcuda(init=status))
    assert cuda.check().codes == [expected]


def test_a_driver_that_hangs(cuda):
    with_driver(cuda, gpu.nvml(init="for (;;) pause()"))
    assert cuda.check("--timeout", "3").codes == ["driver-not-ready"]


@pytest.mark.parametrize(("folder", "way"), [("lib/stubs", ("--quick",)), ("anywhere", ())])
def test_stub_found_first(cuda, folder, way):
    with_driver(cuda, gpu.nvml(init="return 9"), gpu.libcuda(version_status=34), folder)
    result = cuda.check(*way)
    assert (result.codes, result.plan) == (
        ["driver-stub"],
        [{"kind": "setenv", "name": "LD_LIBRARY_PATH", "value": None}],
    )
