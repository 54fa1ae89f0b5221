"""Where a project takes its packages from, in words for pip, with no login in the snapshot."""

from dataclasses import replace

import pytest
from kit.environment import write_files
from kit.machines import PYTHON, machine

from torchdoctor.collect.project import examine_project
from torchdoctor.model.machine import Tools

PRIVATE = "https://example.org/simple"
WITH_LOGIN = "https://me:hunter2@example.org/simple"


def examined(folder, files, manager=""):
    write_files(folder, {".git": "", **files})
    tools = Tools({}, {}, manager, str(folder / "pyproject.toml") if manager else "")
    snapshot = machine(interpreter=replace(PYTHON, prefix=str(folder / ".venv")), tools=tools)
    return examine_project(replace(snapshot, cwd=str(folder)))


def locked(**sources):
    return "".join(f'[[package]]\nname = "{name}"\nversion = "1"\n{source}\n' for name, source in sources.items())


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": f"-i {WITH_LOGIN}\nhub @ https://me:hunter2@example.org/hub.whl"},
        {"pyproject.toml": f'[[tool.uv.index]]\nname = "own"\nurl = "{WITH_LOGIN}"'},
        {"pyproject.toml": f'[[tool.poetry.source]]\nname = "own"\nurl = "{WITH_LOGIN}"'},
    ],
)
def test_the_projects_index_is_used_and_its_login_stays_out_of_the_snapshot(tmp_path, files):
    found = examined(tmp_path, files)
    assert found.project.index_options == ("--index-url", PRIVATE)
    assert found.index_options.for_pip == ("--index-url", WITH_LOGIN)
    assert found.project.has_login
    assert "hunter2" not in repr(found.project)


def test_a_url_in_an_extra_is_not_the_source_of_a_package_that_the_main_list_has(tmp_path):
    extra = '["lib @ git+https://git.example/lib", "tool @ git+https://git.example/tool", "own[other]"]'
    manifest = f'[project]\nname = "own"\ndependencies = ["lib"]\noptional-dependencies.nightly = {extra}'
    found = examined(tmp_path, {"pyproject.toml": manifest})
    assert list(found.project.sources) == ["tool"]
    assert "own" in [entry.name for entry in found.project.dependencies]  # which tells whether the extra is in use
    assert [one.names for one in found.lists] == [{"lib", "tool"}]


def test_a_token_in_a_query_stays_out_too(tmp_path):
    assert "hunter2" not in repr(examined(tmp_path, {"requirements.txt": f"-f {PRIVATE}?t=hunter2"}).project)


def test_the_lock_file_tells_a_private_package_that_is_required_indirectly(tmp_path):
    lock = locked(a="", b="", corplib=f'[package.source]\ntype = "legacy"\nurl = "{PRIVATE}"')
    project = examined(tmp_path, {"pyproject.toml": "", "poetry.lock": lock}, "poetry").project
    assert (project.index_options, project.sources) == ((), {"corplib": PRIVATE})


def test_the_index_of_most_locked_packages_is_the_projects(tmp_path):
    own, pypi = (f'source = {{ registry = "{url}" }}' for url in (PRIVATE, "https://pypi.org/simple"))
    project = examined(tmp_path, {"pyproject.toml": "", "uv.lock": locked(a=own, b=own, c=pypi)}, "uv").project
    assert (project.index_options, list(project.sources)) == (("--index-url", PRIVATE), ["c"])
