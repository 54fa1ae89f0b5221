"""A shared library is missing."""

from kit.faults import BOTH_WAYS, torch_with_nccl


@BOTH_WAYS
def test_missing_library_names_its_wheel(env, way):
    torch_with_nccl(env, version=None)
    result = env.check(*way)
    assert result.codes == ["library-missing"]
    assert result.commands == [f"{env.python} -m pip install nvidia-nccl-cu12==2.27.3"]
    torch_with_nccl(env)
    assert env.check(*way).findings == []


def test_requirements_are_followed_through_extras(env):
    env.torch(needs=("libcufft.so.12",), requires=["cuda-toolkit[cufft]==13.0"])
    env.add(
        "cuda-toolkit", "13.0", {}, ['nvidia-cufft==12.0.0.61; extra == "cufft"', 'nvidia-other==1; extra == "other"']
    )
    assert env.check().commands == [f"{env.python} -m pip install nvidia-cufft==12.0.0.61"]


def test_missing_system_library_is_left_to_the_user_and_its_trail_is_kept(env):
    env.torch()
    env.extension(needs=("libnuma.so.99",))
    result = env.check()
    assert result.codes == ["library-missing"]
    assert [step["kind"] for step in result.plan] == ["manual"]
    assert any("a system folder" in line for line in result.alarms[0]["details"])
