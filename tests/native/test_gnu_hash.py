"""A lookup in the hash table finds what the list of exports has, and nothing else."""

import pytest
from kit.libraries import library

from torchdoctor.native.files import Files
from torchdoctor.native.gnu_hash import exported_among

pytestmark = pytest.mark.usefixtures("linux")

DEFINED = tuple(f"function_{number}" for number in range(200))


def write_library(folder, hash_style):
    path = folder / "libmany.so"
    flags = (f"-Wl,--hash-style={hash_style}",)
    path.write_bytes(library("libmany.so", defines=DEFINED, uses=("imported",), flags=flags))
    return path


def test_it_agrees_with_the_list_of_exports(tmp_path):
    path = str(write_library(tmp_path, "gnu"))
    exports = Files().exports(path)
    # The last has the same hash as function_10.
    others = ["imported", "function_", "function_200", "", "function_0Q"]
    assert exports >= set(DEFINED)
    assert exported_among(path, [*exports, *others]) == exports
    assert exported_among(path, others) == set()


def test_a_file_without_the_table_confirms_nothing(tmp_path):
    assert exported_among(str(write_library(tmp_path, "sysv")), DEFINED) == set()


@pytest.mark.parametrize("length", [0, 10, 64, 1000])
def test_a_file_that_is_cut_short_confirms_nothing(tmp_path, length):
    path = write_library(tmp_path, "gnu")
    path.write_bytes(path.read_bytes()[:length])
    assert exported_among(str(path), DEFINED) == set()
