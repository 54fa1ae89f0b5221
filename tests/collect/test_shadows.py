"""Only a file that Python would import can hide a package."""

from kit.environment import write_files


def test_a_file_with_dots_in_its_name_hides_nothing(env):
    env.torch()
    # torch_geometric leaves such files in the temporary folder.
    write_files(env.project, {"torch_geometric.nn.conv.propagate_1.py": "", "torch.old.py": ""})
    assert env.check("--quick").codes == []
    write_files(env.project, {"torch.py": ""})
    assert env.check("--quick").codes == ["module-shadowed"]
