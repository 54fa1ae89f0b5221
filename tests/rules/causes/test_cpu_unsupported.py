"""The processor lacks instructions that a binary uses."""

import pytest
from kit.findings import alarms, pasted
from kit.libraries import EXTENSION_SUFFIX, on_load


def test_illegal_instruction(env):
    env.torch()
    env.extension(code=on_load("__builtin_trap()" if "x86" in EXTENSION_SUFFIX else "raise(SIGILL)"))
    result = env.check()
    assert result.codes == ["cpu-unsupported"]
    assert "_ops.so" in result.said


@pytest.mark.parametrize("text", ["exit code -1073741795 (0xC000001D)", "zsh: illegal hardware instruction  python"])
def test_other_words_for_an_illegal_instruction(text):
    assert [finding.code for finding in alarms(pasted(text))] == ["cpu-unsupported"]
