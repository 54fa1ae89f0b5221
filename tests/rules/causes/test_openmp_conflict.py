"""Two OpenMP runtimes meet in one process."""

import pytest
from kit.libraries import library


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
