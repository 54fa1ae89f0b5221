"""A project's indexes on uv's command line, beside those in uv's own files."""

import os

import pytest
from kit.environment import write_files
from uv import find_uv_bin

from torchdoctor.collect.uv_options import with_uvs_form

OWN, OTHER = "https://own.example/simple", "https://other.example/simple"
WITH_LOGIN, PYTORCH = "https://me:secret@own.example/simple", "https://download.pytorch.org/whl/cpu"
NO_INDEX = '[project]\nname = "app"\nversion = "1"\n[tool.uv]\npackage = false'


@pytest.fixture
def options(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("UV_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("OWN_INDEX", WITH_LOGIN)

    def found(files, extra_indexes=(), cwd=""):
        write_files(tmp_path, {"else/requirements.txt": "", "app/requirements.txt": "", **files})
        words = [word for url in extra_indexes for word in ("--extra-index-url", url)]
        lists = [str(tmp_path / folder / "requirements.txt") for folder in ("else", "app")]
        return with_uvs_form(find_uv_bin(), words, lists, str(tmp_path / cwd))

    return found


def index(url, *lines):
    return "\n".join(["[[index]]", f'url = "{url}"', *lines, ""])


@pytest.mark.parametrize(
    ("settings", "projects", "named", "differs"),
    [
        (index(OWN), [OTHER], [OTHER], True),
        (index(OWN, 'format = "flat"'), [OTHER], [OTHER], True),
        (index(OWN), [OTHER, WITH_LOGIN], [OTHER, WITH_LOGIN], True),
        ("not TOML", [OTHER], [OTHER], True),
        (index(OWN), [PYTORCH], [PYTORCH], False),
        (index(PYTORCH), [OTHER], [OTHER], False),
        (index(OWN, "default = true"), [OTHER], [OTHER], False),
        (index(OWN, 'name = "own"', "explicit = true"), [OTHER], [OTHER], False),
        (index(WITH_LOGIN), [f"{OWN}/"], [], False),
        (index(WITH_LOGIN) + index(OTHER), [WITH_LOGIN, OTHER], [], False),
        (index(OWN), [WITH_LOGIN], [WITH_LOGIN], False),
        (index(OWN), ["${OWN_INDEX}"], ["${OWN_INDEX}"], False),
    ],
)
def test_which_are_named_and_whether_that_changes_the_order(options, settings, projects, named, differs):
    found = options({"uv.toml": settings}, projects)
    assert (list(found.for_uv[1::2]), found.uv_differs) == (named, differs)


def test_the_index_of_a_workspace_counts_in_its_member(options):
    root = f'[tool.uv.workspace]\nmembers = ["app"]\n[[tool.uv.index]]\nurl = "{OWN}"'
    assert options({"pyproject.toml": root, "app/pyproject.toml": NO_INDEX}, [OTHER], cwd="app").uv_differs


@pytest.mark.parametrize(
    ("files", "cwd", "folder", "differs"),
    [
        ({"app/uv.toml": index(OWN)}, "app", "", False),
        ({"app/uv.toml": index(OWN)}, "", "app", False),
        ({"app/uv.toml": index(OWN)}, "else", "app", False),
        ({"app/uv.toml": index(OWN), "app/part/pyproject.toml": NO_INDEX}, "app/part", "app", False),
        ({"app/uv.toml": f'index-url = "{OWN}"', "config/uv/uv.toml": f'index-url = "{OTHER}"'}, "", "app", False),
        ({"uv.toml": index(OWN), "app/pyproject.toml": NO_INDEX}, "", "", False),
        ({"uv.toml": index(OWN), "app/uv.toml": index(OTHER)}, "", "", True),
        ({"app/uv.toml": 'required-version = "<0.1"'}, "", "", True),
    ],
)
def test_the_folder_that_has_all_the_indexes_is_named(options, files, cwd, folder, differs):
    found = options(files, cwd=cwd)
    assert (os.path.basename(found.uv_folder), found.uv_differs) == (folder, differs)
