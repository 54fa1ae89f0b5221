"""Repeats of one failure are merged, and different failures are not."""

from kit.environment import write_files


def test_two_bad_files_that_one_package_needs_are_both_named(linux, env):
    names = ("libfirst.so", "libsecond.so")
    env.torch()
    env.extension(needs=names)
    write_files(env.root / "libs", dict.fromkeys(names, b"no library" * 20))
    env.variables["LD_LIBRARY_PATH"] = env.root / "libs"
    said = env.check("--quick").said
    assert [name for name in names if name not in said] == []
