import pytest


@pytest.fixture
def broken(env):
    env.torch()
    env.extension("torch-scatter-rocm", module="torch_scatter", needs=("libc10_hip.so",))
    env.with_torchdoctor()
    return env


@pytest.fixture
def hooked(broken):
    assert broken.doctor("hook", "install").returncode == 0
    return broken
