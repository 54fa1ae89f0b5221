import gc
import multiprocessing.util
import os
import signal
import sys

import pytest
from hypothesis import HealthCheck, settings
from kit.environment import Environment

# Seeded, so that a run can be repeated. HYPOTHESIS_PROFILE=long searches afresh, and for much longer.
settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), derandomize=False, max_examples=2000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

# A run under nohup or in the background ignores these, and so would every child that a test sends one to.
# A handler is not inherited.
for name in ("SIGINT", "SIGHUP"):
    if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_IGN:
        signal.signal(getattr(signal, name), lambda number, frame: None)


def pytest_collection_finish():
    gc.freeze()  # pefile collects garbage after each file, which would go through all the tests' modules
    # The fork server's socket goes there, and a test's own temporary folder can be too long for one.
    multiprocessing.util.get_temp_dir()


@pytest.fixture
def linux():
    if sys.platform != "linux":
        pytest.skip("compiles ELF libraries")


@pytest.fixture
def env(linux, tmp_path):
    environment = Environment(tmp_path)
    environment.with_pip()
    return environment
