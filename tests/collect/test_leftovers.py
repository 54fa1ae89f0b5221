"""What an interrupted pip leaves behind is one fault, and gets one finding."""

import pytest


@pytest.mark.parametrize("arguments", [(), ("--quick",), ("torch",)], ids=["sweep", "quick", "named"])
@pytest.mark.parametrize("has_old_metadata", [True, False])
def test_a_torch_that_was_moved_aside_and_never_replaced(env, has_old_metadata, arguments):
    env.torch()
    env.add("filelock", "3.0", {"filelock.py": ""})
    (env.site / "torch").rename(env.site / "~orch")
    if has_old_metadata:
        (env.site / "torch-2.8.0.dist-info").rename(env.site / "~orch-2.8.0.dist-info")
    else:
        (env.site / "torch-2.8.0.dist-info").rename(env.root / "torch-2.8.0.dist-info")
    result = env.check(*arguments)
    assert (result.status, result.codes) == (1, ["install-corrupt"])
    assert result.alarms[0]["summary"] == "the install of torch did not finish"
    assert "~orch" in result.said
