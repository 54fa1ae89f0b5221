"""A compiled package and NumPy were built for different versions of NumPy's C interface."""

import pytest
from kit.findings import Containing, Finding, alarms, pasted, raising, traceback
from kit.machines import SITE, machine, report, torch

from torchdoctor.model.packages import Package


@pytest.mark.parametrize(("numpy", "expected"), [("2.2.6", ["numpy-abi-mismatch"]), ("1.26.4", [])])
def test_it_imports_but_numpy_2_breaks_the_computation(env, numpy, expected):
    env.torch(
        "2.2.2",
        imports="import numpy",
        compute="if numpy.version[0] == '2': raise RuntimeError('Numpy is not available')",
    )
    env.add("numpy", numpy, {"numpy/__init__.py": f"version = '{numpy}'"})
    assert env.imports("torch")
    assert env.check().codes == env.check("--quick").codes == expected


WANTS_NEWER = "RuntimeError: module compiled against API version 0x14 but this version of numpy is 0x12"
NOT_AVAILABLE = traceback("RuntimeError: Numpy is not available", "torch")


def test_a_package_that_wants_a_newer_numpy_2_is_not_sent_back_to_numpy_1():
    snapshot = machine(torch(), Package("numpy", "2.0.2"), Package("scipy", "1.16.0"))
    text = traceback(WANTS_NEWER, "scipy") + traceback("ImportError: numpy.core.multiarray failed to import", "scipy")
    assert alarms(raising(snapshot, text)) == [
        Finding(
            "numpy-abi-mismatch",
            "scipy was built for a newer NumPy than numpy 2.0.2",
            ["numpy", "scipy"],
            Containing("pip install", "--upgrade numpy"),
        )
    ]


def test_a_message_that_names_no_side_is_read_by_the_installed_numpy():
    text = traceback("ValueError: numpy.dtype size changed, may indicate binary incompatibility.", "scipy")
    scipy = Package("scipy", "1.11.0")
    assert alarms(raising(machine(torch(), scipy, Package("numpy", "1.19.5")), text)) == [
        Finding(
            "numpy-abi-mismatch",
            "scipy was built for a newer NumPy than numpy 1.19.5",
            ["numpy", "scipy"],
            Containing("--upgrade numpy"),
        )
    ]
    assert alarms(raising(machine(torch(), scipy, Package("numpy", "2.2.6")), text)) == [
        Finding(
            "numpy-abi-mismatch",
            "scipy 1.11.0 was built for NumPy 1, and numpy 2.2.6 is installed",
            ["numpy", "scipy"],
            Containing("numpy<2"),
        )
    ]


def test_numpy_is_not_available_beside_numpy_2():
    assert alarms(raising(machine(torch("2.2.2", "cpu"), Package("numpy", "2.2.6")), NOT_AVAILABLE)) == [
        Finding(
            "numpy-abi-mismatch",
            "torch 2.2.2+cpu was built for NumPy 1, and numpy 2.2.6 is installed",
            ["numpy", "torch"],
            Containing("numpy<2"),
        )
    ]


def test_numpy_is_not_available_beside_a_torch_that_fits_numpy_2():
    snapshot = raising(machine(torch("2.8.0", "cpu"), Package("numpy", "2.2.6")), NOT_AVAILABLE)
    assert alarms(snapshot) == [
        Finding(
            "numpy-abi-mismatch",
            "torch 2.8.0+cpu cannot use numpy 2.2.6, as happens when it was built for NumPy 1",
            ["numpy", "torch"],
            Containing("numpy<2"),
        )
    ]
    assert report(snapshot).findings[0].confidence == "likely"


def test_numpy_is_not_available_beside_numpy_1():
    snapshot = raising(machine(torch("2.2.2", "cpu"), Package("numpy", "1.26.4")), NOT_AVAILABLE)
    summary = "torch could not load numpy 1.26.4, as happens when numpy is changed while Python is running"
    assert alarms(snapshot) == [Finding("numpy-abi-mismatch", summary, ["numpy"], Containing("Restart Python"))]
    assert report(snapshot).findings[0].remedies[1].steps[0].argv[-1] == "numpy==1.26.4"


def test_numpy_is_not_available_with_no_numpy():
    assert alarms(raising(machine(torch("2.2.2", "cpu")), NOT_AVAILABLE)) == [
        Finding(
            "not-installed",
            "numpy is not installed for this Python, and the program asks torch for an array",
            ["numpy"],
            Containing("pip install numpy"),
        )
    ]


@pytest.mark.parametrize(
    ("numpy", "api", "fix"),
    [
        ("1.21.0", "0x10", Containing("pip install numpy>1.21.0,<2")),
        ("1.21.0", "0x12", Containing("No NumPy suits both: scipy needs NumPy 2, and torch 2.1.0+cpu needs NumPy 1")),
        ("2.0.2", "0x14", Containing("No NumPy suits both")),
    ],
)
def test_a_newer_numpy_stays_one_that_torch_can_use(numpy, api, fix):
    snapshot = machine(torch("2.1.0", "cpu"), Package("numpy", numpy), Package("scipy", "1.16.0"))
    text = traceback(f"RuntimeError: module compiled against API version {api} but this version is 0xe", "scipy")
    summary = f"scipy was built for a newer NumPy than numpy {numpy}"
    assert alarms(raising(snapshot, text)) == [Finding("numpy-abi-mismatch", summary, ["numpy", "scipy"], fix)]


REMOVED = "AttributeError: `np.float_` was removed in the NumPy 2.0 release. Use `np.float64` instead."
IN_NUMPY = f'  File "{SITE}/numpy/__init__.py", line 9, in __getattr__\n    raise\n'


@pytest.mark.parametrize(
    ("text", "user", "culprits"),
    [
        (traceback(REMOVED, "numpy"), "the program", ["numpy"]),
        (traceback(IN_NUMPY + REMOVED, "scipy"), "scipy", ["numpy", "scipy"]),
    ],
)
def test_a_removed_name_is_blamed_on_the_caller_of_numpy(text, user, culprits):
    finding = Finding("numpy-abi-mismatch", f"{user} uses a name that NumPy 2 removed", culprits, Containing("numpy<2"))
    assert alarms(pasted(text)) == [finding]
    assert alarms(raising(machine(torch(), Package("numpy", "2.1.0"), Package("scipy", "1.9")), text)) == [finding]


def test_numpy_is_not_said_to_be_built_for_itself():
    text = traceback(IN_NUMPY + "AttributeError: _ARRAY_API not found", "scipy")
    summary = "scipy was built for NumPy 1, and NumPy 2 is installed"
    assert alarms(pasted(text)) == [Finding("numpy-abi-mismatch", summary, ["numpy"], Containing("numpy<2"))]
