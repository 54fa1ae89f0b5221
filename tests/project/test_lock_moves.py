"""Which packages a later uv.lock takes from another index."""

import pytest

from torchdoctor.project.lock_file import LockFile
from torchdoctor.project.owner import Owner


def lock(folder, *entries):
    entry = '[[package]]\nname = "vision"\nversion = "{}"\nsource = {{ registry = "https://{}.example.com" }}\n'
    folder.mkdir()
    (folder / "uv.lock").write_text("".join(entry.format(*one) for one in entries))
    return LockFile(Owner("uv", str(folder / "pyproject.toml")))


@pytest.mark.parametrize(
    ("later", "moved"),
    [
        ([("2.0", "public"), ("2.0+cpu", "builds")], []),
        ([("1.0", "mirror")], ["1.0+cpu"]),
        ([("1.0+cpu", "builds"), ("1.0+cpu", "public")], ["1.0+cpu"]),
    ],
)
def test_only_the_entry_that_is_installed_counts(tmp_path, later, moved):
    before = lock(tmp_path / "before", ("1.0", "mirror"), ("1.0+cpu", "builds"))
    moves = before.moved_in(lock(tmp_path / "after", *later), {"vision": "1.0+cpu"})
    assert [old.version for old, _ in moves] == moved
