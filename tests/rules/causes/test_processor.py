"""The processor lacks instructions that a binary uses."""

from kit.libraries import EXTENSION_SUFFIX, on_load


def test_illegal_instruction(env):
    env.torch()
    env.extension(code=on_load("__builtin_trap()" if "x86" in EXTENSION_SUFFIX else "raise(SIGILL)"))
    result = env.check()
    assert result.codes == ["cpu-unsupported"]
    assert "_ops.so" in result.said
