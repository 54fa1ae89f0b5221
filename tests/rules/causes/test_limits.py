"""A limit on the process or the system stops torch."""

import resource

import pytest
from kit.environment import Result
from kit.libraries import EXTENSION_SUFFIX


def test_address_space_limit(env):
    resource = pytest.importorskip("resource")
    env.torch()
    env.extension(code="char huge[3ul << 30];", flags=("-mcmodel=large",) if "x86" in EXTENSION_SUFFIX else ())
    limited = env.doctor(
        "check", "--json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    )
    assert Result(limited).codes == ["resource-limit"]
    assert env.check().findings == []


def test_an_ordinary_exit_is_not_blamed_on_a_limit(env):
    env.torch(imports="os._exit(0)")
    limit = (4 << 30, 4 << 30)
    done = env.doctor("check", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, limit))
    assert "error[import-crashed]" in done.stdout
