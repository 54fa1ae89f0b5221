import pytest
from kit.gpu import CUDA_13


@pytest.fixture
def cuda(env):
    env.torch("2.9.0", "cu130", targets=CUDA_13)
    return env
