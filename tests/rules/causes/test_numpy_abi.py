"""A compiled package and NumPy were built for different versions of NumPy's C interface."""

import pytest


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
