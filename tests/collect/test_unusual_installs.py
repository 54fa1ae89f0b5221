"""A fault is found however its package was installed, and however many others there are."""

import json

import pytest
from kit.environment import ADD_LONG, extension_files, write_files


def test_torch_is_imported_once_however_many_extensions_there_are(env):
    env.torch(imports=f"open({str(env.root / 'imports')!r}, 'a').write('x')")
    for number in range(6):
        env.extension(f"extension-{number}", uses=(ADD_LONG,) if number == 2 else ())
    result = env.check()
    assert result.codes == ["torch-abi-mismatch"]
    assert {"torch", *(f"extension_{number}" for number in (0, 1, 3, 4, 5))} <= set(result.json["examined"]["passed"])
    assert (env.root / "imports").read_text() == "x"


def test_editable_install_whose_folder_has_moved(env):
    env.torch()
    origin = json.dumps({"url": (env.root / "gone").as_uri(), "dir_info": {"editable": True}})
    env.add("mine", "1.0", {"mine.pth": str(env.root / "gone"), "mine-1.0.dist-info/direct_url.json": origin})
    done = env.doctor("check", "mine")
    assert "mine 1.0 is an editable install, and its folder has been moved" in " ".join(done.stdout.split())
    assert "pip install -e" in done.stdout and str(env.site) not in done.stdout


def test_editable_install_behind_a_finder(env):
    env.torch()
    source = env.folder("source", extension_files("mine", uses=(ADD_LONG,)))
    finder = f"""import sys, importlib.machinery as m
class Finder:
    def find_spec(name, path=None, target=None):
        return m.PathFinder.find_spec(name, [{str(source)!r}]) if name == "mine" else None
sys.meta_path.append(Finder)"""
    origin = json.dumps({"url": source.as_uri(), "dir_info": {"editable": True}})
    env.add(
        "mine", "1.0", {"finder.py": finder, "mine.pth": "import finder", "mine-1.0.dist-info/direct_url.json": origin}
    )
    result = env.check()
    assert result.codes == ["torch-abi-mismatch"]
    assert result.commands[-1].endswith(f"--no-build-isolation --no-cache-dir -e {source}")


def test_target_folder_and_symlinked_environment(env):
    env.torch(into=env.root / "vendored")
    env.extension(uses=(ADD_LONG,))
    env.variables["PYTHONPATH"] = env.root / "vendored"
    (env.root / "link").symlink_to(env.prefix)
    env.python = env.root / "link"
    assert env.check().codes == ["torch-abi-mismatch"]


@pytest.mark.parametrize(
    "junk", [b"", b"\xff\xfe\0junk", b'Name: \nRequires-Dist: ((\n"a,b\n,,,\nx,y,z\n../../x.so,,\n']
)
@pytest.mark.parametrize("name", ["METADATA", "RECORD", "WHEEL", "direct_url.json"])
def test_damaged_metadata_is_ordinary_input(env, name, junk):
    env.torch()
    env.extension(uses=(ADD_LONG,))
    for info in env.site.glob("torch*.dist-info"):
        (info / name).write_bytes(junk)
    (env.site / "~orch-1.0.dist-info").mkdir()
    assert "torch-abi-mismatch" in env.check().codes


def test_requirements_of_an_egg_info(env):
    env.torch()
    write_files(
        env.site,
        {
            "old.py": "import torch.gone",
            "old-1.0.egg-info/PKG-INFO": "Name: old\nVersion: 1.0\n",
            "old-1.0.egg-info/requires.txt": "torch<2\n",
        },
    )
    assert "old 1.0 requires torch<2" in env.check().said


def test_an_install_from_git_is_built_again_from_its_commit(env):
    env.torch()
    origin = json.dumps({"url": "https://example.org/mine.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}})
    env.add("mine", "0.6", {**extension_files("mine", uses=(ADD_LONG,)), "mine-0.6.dist-info/direct_url.json": origin})
    assert env.check().commands[-1].endswith("--no-cache-dir git+https://example.org/mine.git@abc")


def test_an_extension_in_an_egg_folder_is_found_and_not_installed_over(env):
    env.torch()
    metadata = {"EGG-INFO/PKG-INFO": "Name: roi\nVersion: 1.0\n", "EGG-INFO/requires.txt": "torch\n"}
    egg = write_files(env.site / "roi-1.0-py3.11.egg", {**extension_files("roi", uses=(ADD_LONG,)), **metadata})
    (env.site / "easy-install.pth").write_text(f"./{egg.name}\n")
    result = env.check()
    assert result.codes == ["torch-abi-mismatch"]
    assert "roi 1.0" in result.said
    assert not any(result.commands)
