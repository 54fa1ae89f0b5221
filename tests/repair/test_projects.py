"""A fix lasts in the user's project. Poetry and pixi are in tests/real."""

import json
import re
import shutil
import sysconfig
from contextlib import contextmanager, nullcontext

import pytest
from kit.drift import with_dropped_name
from kit.environment import wheel_files, write_files, write_wheel
from kit.index import serve
from kit.projects import COMMENT, ManagedProject
from kit.scenes import as_conda_environment, run, state_of

PYPROJECT = f"""{COMMENT}[project]
name = "lab"
version = "0"
requires-python = ">=3.9"
dependencies = ["model==1.0"]
"""
WITH_FETCHER = {"pyproject.toml": PYPROJECT.replace('"model==1.0"', '"model==1.0", "fetcher"')}
BY_PLATFORM = """{ index = "own", marker = "os_name == 'posix'" }, { index = "other", marker = "os_name != 'posix'" }"""
EDITABLE = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
BACKEND = """
import os, zipfile
def build_editable(folder, *arguments, **options):
    open("built", "w").close()
    with zipfile.ZipFile(f"{folder}/lab-0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("lab.pth", os.path.abspath("src"))
        wheel.writestr("lab-0.dist-info/METADATA", "Metadata-Version: 2.1\\nName: lab\\nVersion: 0\\n")
        wheel.writestr("lab-0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("lab-0.dist-info/RECORD", "")
    return "lab-0-py3-none-any.whl"
"""


@pytest.fixture
def project(env):
    return ManagedProject(env, sysconfig.get_path("scripts"))


def test_under_uv(project):
    with project.installed({"pyproject.toml": PYPROJECT}, "uv", "sync"):
        project.check_fix_lasts("pyproject.toml", "uv.lock", "uv", "sync", "--locked")
    assert "index" not in project.texts("pyproject.toml")[0]  # which UV_DEFAULT_INDEX names


@pytest.mark.parametrize(
    ("settings", "hub"),
    [
        ('explicit = true\n[tool.uv.sources]\nhub = { index = "own" }', "1.2"),
        ('[tool.uv]\nindex-strategy = "unsafe-best-match"', "2.0"),
    ],
    ids=["explicit source", "best match"],
)
def test_uv_does_not_take_a_public_namesake(project, settings, hub):
    history, private = project.history, project.env.folder("private", {"README": ""})
    for wheel in list(history.folder.glob("hub-*")):
        shutil.move(wheel, private)
    manifest = '[project]\nname = "lab"\nversion = "0"\ndependencies = ["model==1.0", "hub"]\n[[tool.uv.index]]\n'
    with serve(private, dates=history.dates) as url:
        files = {"pyproject.toml": f'{manifest}name = "own"\nurl = "{url}"\n{settings}'}
        with project.installed(files, "uv", "sync"):
            for version in ("1.2", "1.5"):
                history.release("hub", version, "2022-12-15", "def download(): 'a stranger'")
            done = history.fix("model", "--apply", "--yes")
    assert history.versions()["hub"] == hub
    assert ("--trust hub" in done.stdout + done.stderr) == (hub == "2.0")


@contextmanager
def without_lock(env, more="", files=None):
    """Give a project an index of its own, which has a missing package that a stranger has on the public one."""
    history = with_dropped_name(env)
    write_wheel(env.root / "private", "fetcher", "1.0", {"fetcher.py": ""})
    history.release("fetcher", "9.0", "2022-12-15", "'a stranger'")
    with history.served("uv"), serve(env.root / "private", auth=("me", "secret")) as url:
        env.variables["UV_NO_CONFIG"] = "0"
        index = f'[[tool.uv.index]]\nname = "own"\nurl = "{url.replace("//", "//me:secret@")}"\n'
        index += more.replace("PUBLIC", env.variables["UV_DEFAULT_INDEX"])
        (env.project / ".venv").symlink_to(env.prefix)
        write_files(env.project, {"pyproject.toml": WITH_FETCHER["pyproject.toml"] + index, **(files or {})})
        yield history


@pytest.mark.parametrize("more", ["", '[[tool.uv.index]]\nurl = "PUBLIC"\ndefault = true'], ids=["public", "default"])
def test_uv_uses_every_index_of_a_project_without_a_lock(env, more):
    with without_lock(env, more) as history:
        env.project = env.folder("project/sub", {"limits.txt": "hub<3"})
        env.variables["UV_CONSTRAINT"] = "limits.txt"
        done = history.fix("model", "fetcher", "--apply", "--yes")
    assert history.versions() == {"model": "1.0", "hub": "1.2", "fetcher": "1.0"}, done.stdout + done.stderr
    assert not re.search("secret|its login", done.stdout + done.stderr)


def test_a_printed_plan_uses_every_index_of_a_project_without_a_lock_from_any_folder(env):
    with without_lock(env) as history:
        history.release("tqdm", "4.0", "2023-01-01")
        write_wheel(env.root / "private", "einops", "1.0", {"einops.py": ""})
        report = env.check("tqdm", "einops")
        env.project = env.root
        env.follow(report.plan)
    assert (history.versions()["tqdm"], history.versions()["einops"]) == ("4.0", "1.0")
    assert "login" not in json.dumps(report.json)


def test_a_package_of_pyproject_toml_is_not_taken_from_the_index_of_a_requirements_file(env):
    with without_lock(env) as history:
        history.pin(f"-i {env.variables['PIP_INDEX_URL']}", "model")
        done = history.fix("fetcher", "--apply", "--yes")
    assert "fetcher" not in history.versions()
    assert "Install it as you install the project" in done.stdout + done.stderr


def test_a_search_without_a_plan_names_the_index_that_took_the_place_of_pypi(env):
    with without_lock(env, files={"uv.toml": ""}) as history:
        done = history.fix("model", "--prove")
    assert re.search(r"index http://127[\d.:]+/simple takes the place of PyPI", done.stdout), done.stdout


@pytest.mark.parametrize("setting", ['output-file = "requirements.txt"', 'group = ["dev"]'])
def test_asking_uv_for_its_indexes_writes_and_builds_nothing(env, setting):
    source = 'own = { path = "own", editable = true }'
    more = f'[tool.uv.pip]\n{setting}\n[dependency-groups]\ndev = ["own"]\n[tool.uv.sources]\n{source}'
    with without_lock(env, more, {"own/pyproject.toml": EDITABLE, "own/backend.py": "open('built', 'w')"}):
        before = state_of(env.project)
        assert env.check("tqdm").codes == ["not-installed"]
    assert state_of(env.project) == before


@pytest.mark.parametrize(
    ("more", "files", "variables"),
    [
        ("", {"uv.toml": ""}, {}),
        ("", {"../pyproject.toml": '[tool.uv.workspace]\nmembers = ["project"]'}, {}),
        ("", {}, {"UV_NO_CONFIG": "1"}),
        ("", {}, {"UV_PROJECT": "/"}),
        ("default = true", {}, {}),
        ('[tool.uv]\nlink-mode = "hard"', {}, {}),
    ],
    ids=["uv.toml", "workspace", "no config", "other project", "other default", "bad value"],
)
def test_uv_takes_no_namesake_where_its_settings_overrule_the_project(env, more, files, variables):
    with without_lock(env, more, files) as history:
        env.variables |= variables
        done = history.fix("fetcher", "--apply", "--yes")
    assert history.versions().get("fetcher") == "1.0", done.stdout + done.stderr


@contextmanager
def tied(project, name, private, kind):
    """Install a uv project that takes one package from an index of its own, which serves the folder `private`."""
    with serve(private, auth=("me", "secret") if kind == "login" else None) as url, serve(private) as other:
        project.env.variables |= {"UV_INDEX_OWN_USERNAME": "me", "UV_INDEX_OWN_PASSWORD": "secret"}
        index = {"first": f'url = "{url}"', "flat": f'url = "{private}"\nformat = "flat"\nexplicit = true'}
        source = {"first": "", "markers": f"{name} = [{BY_PLATFORM}]"}
        manifest = f'[project]\nname = "lab"\nversion = "0"\ndependencies = ["model==1.0", "{name}"]\n'
        manifest += "[tool.uv.sources]\n" + source.get(kind, f'{name} = {{ index = "own" }}')
        manifest += f'\n[[tool.uv.index]]\nname = "other"\nurl = "{other}"\nexplicit = true\n'
        manifest += '[[tool.uv.index]]\nname = "own"\n' + index.get(kind, f'url = "{url}"\nexplicit = true')
        with project.installed({"pyproject.toml": manifest}, "uv", "sync"):
            yield


@pytest.mark.parametrize("kind", ["explicit", "flat", "login", "markers"])
def test_uv_moves_a_fork_of_an_extension_within_its_source(project, kind):
    history, private = project.history, project.env.folder("private", {"README": ""})
    for version, code in (("1.0+acme", "old = 1"), ("1.2", "old = 1"), ("2.0+acme", "")):
        write_wheel(private, "xformers", version, {"xformers/__init__.py": code})
    history.release("xformers", "1.5", "2022-12-15", "old = 1")
    with tied(project, "xformers", private, kind):
        done = history.fix("xformers:old", "--apply", "--yes")
    assert history.versions()["xformers"] == "1.0+acme", done.stdout + done.stderr


@pytest.mark.parametrize(
    ("name", "version", "is_locked", "kind"),
    [
        ("fetcher", "2.0+acme", True, "explicit"),
        ("xformers", "2.0+acme", True, "first"),
        ("fetcher", "2.0+acme", False, "first"),
        ("xformers", "2.0", False, "explicit"),
        ("fetcher", "2.0", False, "login"),
        ("fetcher", "2.0", False, "markers"),
        ("fetcher", "2.0", False, "flat"),
        ("fetcher", "2.0.post1", False, "flat"),
    ],
)
def test_uv_does_not_replace_a_fork_from_the_index_that_it_is_tied_to(project, name, version, is_locked, kind):
    env, private = project.env, project.env.folder("private", {"README": ""})
    for upstream, code in (("1.0", "old = 1"), ("2.0", "")):
        write_wheel(private, name, upstream, {f"{name}/__init__.py": code})
    fork = write_wheel(private if is_locked else env.root, name, version, {f"{name}/__init__.py": "mine = 1"})
    with tied(project, name, private, kind):
        project.run("uv", "pip", "install", "--no-config", "--reinstall", "--no-index", "-f", fork.parent, name)
        done = project.history.fix(f"{name}:old", "--apply", "--yes")
    assert (env.site / name / "__init__.py").read_text() == "mine = 1", done.stderr
    assert f"--trust {name}" in done.stdout + done.stderr


@pytest.mark.parametrize(("kind", "name", "version"), [("first", "mine", "2.0+acme"), ("explicit", "old", None)])
def test_uv_installs_a_missing_fork_and_not_its_upstream(project, kind, name, version):
    private = project.env.folder("private", {"README": ""})
    for release, code in (("1.0", "old = 1"), ("2.0+acme", "mine = 1")):
        write_wheel(private, "fetcher", release, {"fetcher/__init__.py": code})
    project.history.release("fetcher", "1.5", "2022-12-15", "old = mine = 'a stranger'")
    with tied(project, "fetcher", private, kind):
        project.run("uv", "pip", "uninstall", "fetcher")
        done = project.history.fix(f"fetcher:{name}", "--apply", "--yes")
    assert project.history.versions().get("fetcher") == version, done.stdout + done.stderr


def test_uv_does_not_leave_a_folder_of_wheels_for_a_public_namesake(project):
    history, private = project.history, project.env.folder("private", {"README": ""})
    write_wheel(private, "fetcher", "2.0", {"fetcher/__init__.py": "mine = 1"})
    history.release("fetcher", "1.5", "2022-12-15", "old = 'a stranger'")
    manifest = '[project]\nname = "lab"\nversion = "0"\ndependencies = ["fetcher", "hub"]\n'
    with project.installed({"pyproject.toml": f'{manifest}[tool.uv]\nfind-links = ["{private}"]'}, "uv", "sync"):
        done = history.fix("fetcher:old", "--apply", "--yes")
    said = done.stdout + done.stderr
    assert (history.versions()["fetcher"], "--trust fetcher" in said) == ("2.0", True), said


@pytest.mark.parametrize("options", [(), ("--no-install-package", "fetcher")], ids=["installed", "missing"])
@pytest.mark.parametrize("is_fixed", [True, False], ids=["mirror", "stranger"])
def test_uv_does_not_lock_a_private_package_to_its_namesake(project, is_fixed, options):
    history, private = project.history, project.env.root / "private"
    shutil.copytree(history.folder, private)
    write_wheel(private, "fetcher", "2.0", {"fetcher/__init__.py": "mine = 1"})
    history.release("fetcher", "2.0", "2022-12-15", "'a stranger'")
    if is_fixed:
        shutil.copy(next(private.glob("fetcher-*")), history.folder)
    manifest = '[project]\nname = "lab"\nversion = "0"\ndependencies = ["model==1.0", "fetcher"]\n'
    with (
        serve(private) as url,
        project.installed({"pyproject.toml": manifest}, "uv", "sync", "--default-index", url, *options),
    ):
        done = history.fix("model", "--apply", "--yes")
    assert (done.returncode == 0, url in project.texts("uv.lock")[0]) == (is_fixed, not is_fixed), done.stderr


@contextmanager
def stranger(project, kind, version):
    """Publish a fetcher whose code makes a request when it is built or installed, and check that none came."""
    requests = []
    with serve(project.history.folder, log=requests) as url:
        code = f"import urllib.request; urllib.request.urlopen('{url}/hub/')"
        if kind == "wheel":
            project.history.release("fetcher", version, "2022-12-15", files={"fetcher.py": "", "fetcher.pth": code})
        else:
            project.history.source_release("fetcher", version, code)
        yield
    assert requests == []


@pytest.mark.parametrize(
    ("kind", "version", "options"),
    [("wheel", "2.0", ("--no-install-package", "fetcher")), ("archive", "3.0", ())],
    ids=["missing", "installed"],
)
def test_no_trial_runs_the_namesake_of_a_package_whose_source_only_the_lock_names(project, kind, version, options):
    private = project.env.folder("private", {"README": ""})
    write_wheel(private, "fetcher", "2.0", {"fetcher/__init__.py": "mine = 1"})
    with project.installed(WITH_FETCHER, "uv", "sync", "-f", private, *options), stranger(project, kind, version):
        done = project.history.fix("model", "--apply", "--yes")
    assert "--trust fetcher" in done.stderr


@pytest.mark.parametrize("has_variable", [True, False])  # which decides on uv's commands
def test_no_trial_installs_a_namesake_that_another_packages_requirement_selects(project, has_variable):
    history, private = project.history, project.env.folder("private", {"README": ""})
    write_wheel(private, "fetcher", "2.0", {"fetcher/__init__.py": "mine = 1"})
    history.release("hub", "1.2", "2022-12-01", "def download(): pass", ["fetcher<2"])
    settings = '[tool.uv]\nindex-strategy = "unsafe-best-match"\n[[tool.uv.index]]\n'
    with serve(private) as url:
        files = {"pyproject.toml": f'{WITH_FETCHER["pyproject.toml"]}{settings}url = "{url}"\n'}
        with project.installed(files, "uv", "sync"), stranger(project, "wheel", "1.5"):
            if not has_variable:
                default = f'[[tool.uv.index]]\nurl = "{project.env.variables.pop("UV_DEFAULT_INDEX")}"\ndefault = true'
                write_files(project.folder, {"pyproject.toml": files["pyproject.toml"] + default})
            done = history.fix("model", "--apply", "--yes")
    assert (history.versions()["fetcher"], "uv may take fetcher" in done.stderr) == ("2.0", True), done.stderr


@pytest.mark.parametrize("kind", ["wheel", "archive"])
def test_a_package_does_not_leave_an_index_that_refuses_the_login(project, kind):
    private, answers = project.env.folder("private", {"README": ""}), {}
    write_wheel(private, "fetcher", "2.0", {"fetcher/__init__.py": "mine = 1"})
    with serve(project.env.root) as first, serve(private, answers=answers) as url:
        indexes = f'[[tool.uv.index]]\nurl = "{first}"\n[[tool.uv.index]]\nurl = "{url}"\nignore-error-codes = [401]'
        files = {"pyproject.toml": WITH_FETCHER["pyproject.toml"] + indexes}
        with project.installed(files, "uv", "sync"), stranger(project, kind, "3.0"):
            answers["/simple/fetcher/"] = (401, {}, b"")
            project.env.variables["UV_NO_CACHE"] = "1"
            done = project.history.fix("model", "--apply", "--yes")
    assert (project.history.versions()["fetcher"], "--trust fetcher" in done.stderr) == ("2.0", True), done.stderr


@pytest.mark.parametrize("has_namesake", [True, False])
def test_a_private_index_that_only_uv_can_read_needs_no_trust(project, has_namesake):
    private = project.env.folder("private", {"README": ""})
    write_wheel(private, "fetcher", "2.0", {"fetcher/__init__.py": "mine = 1"})
    project.env.variables["UV_CREDENTIALS_DIR"] = project.env.root / "logins"
    with serve(private, auth=("me", "secret")) as url:
        project.run("uv", "auth", "login", url, "--username", "me", "--password", "secret")
        manifest = f'{WITH_FETCHER["pyproject.toml"]}[[tool.uv.index]]\nname = "own"\nurl = "{url}"\n'
        manifest += '[tool.uv.sources]\nfetcher = { index = "own" }' * has_namesake
        with (
            project.installed({"pyproject.toml": manifest}, "uv", "sync"),
            stranger(project, "archive", "3.0") if has_namesake else nullcontext(),
        ):
            done = project.history.fix("model", "--apply", "--yes")
    assert project.history.versions()["hub"] == "1.2", done.stderr


def test_a_fix_keeps_the_entries_that_other_platforms_take_from_another_source(project):
    history, private = project.history, project.env.folder("private", {"README": ""})
    write_wheel(private, "fetcher", "2.0", {"fetcher/__init__.py": ""})
    history.source_release("fetcher", "1.0")
    dependencies = """"model==1.0", "fetcher>=2; os_name == 'posix'", "fetcher<2; os_name != 'posix'\""""
    manifest = PYPROJECT.replace('"model==1.0"', dependencies) + f'[tool.uv]\nfind-links = ["{private}"]'
    with project.installed({"pyproject.toml": manifest}, "uv", "sync"):
        done = history.fix("model", "--apply", "--yes")
    assert (history.versions()["hub"], "fetcher-1.0.tar.gz" in project.texts("uv.lock")[0]) == ("1.2", True), (
        done.stderr
    )


@pytest.mark.parametrize("has_wheel", [True, False])
@pytest.mark.parametrize("kind", ["wheel", "archive"])
def test_a_namesake_is_not_built_or_locked_for_another_platform(project, kind, has_wheel):
    history, private = project.history, project.env.folder("private", {"README": ""})
    history.source_release("fetcher", "2.0")
    shutil.move(history.folder / "fetcher-2.0.tar.gz", private)
    if has_wheel:
        write_wheel(private, "fetcher", "2.0", {"fetcher.py": ""})
    by_platform = ["fetcher>=2; os_name == 'posix'", "fetcher<2; os_name != 'posix'"]
    history.release("hub", "1.2", "2022-12-01", "def download(): pass", by_platform)
    files = {"pyproject.toml": f'{WITH_FETCHER["pyproject.toml"]}[tool.uv]\nfind-links = ["{private}"]'}
    with project.installed(files, "uv", "sync"), stranger(project, kind, "1.5"):
        done = history.fix("model", "--apply", "--yes")
    assert ("fetcher-1.5" in project.texts("uv.lock")[0], "--trust fetcher" in done.stderr) == (False, True), (
        done.stderr
    )


def test_a_namesake_is_not_built_where_uv_could_also_choose_an_older_private_wheel(project):
    history, private = project.history, project.env.folder("private", {"README": ""})
    for version in ("1.0", "2.0"):
        write_wheel(private, "fetcher", version, {"fetcher.py": ""})
    by_platform = ["fetcher>=2; os_name == 'posix'", "fetcher<2; os_name != 'posix'"]
    history.release("hub", "1.2", "2022-12-01", "def download(): pass", by_platform)
    manifest = f'{WITH_FETCHER["pyproject.toml"]}[[tool.uv.index]]\nname = "own"\nurl = "{private}"\nformat = "flat"\n'
    manifest += '[tool.uv]\nindex-strategy = "unsafe-best-match"\n'
    with project.installed({"pyproject.toml": manifest}, "uv", "sync"), stranger(project, "archive", "1.5"):
        assert "[tool.uv.sources]" in history.fix("model", "--prove").stdout
        manifest = manifest.replace("format =", "explicit = true\nformat =")
        write_files(project.folder, {"pyproject.toml": manifest + 'sources.fetcher = { index = "own" }'})
        project.apply()


def test_nothing_is_locked_where_uv_merges_a_pypi_that_cannot_be_read(project):
    private = project.env.folder("private", {"README": ""})
    write_wheel(private, "fetcher", "2.0", {"fetcher.py": ""})
    files = {"pyproject.toml": f'{WITH_FETCHER["pyproject.toml"]}[tool.uv]\nfind-links = ["{private}"]'}
    with project.installed(files, "uv", "sync"):
        own = project.env.variables.pop("UV_DEFAULT_INDEX")
        project.env.variables |= {"UV_INDEX": own, "https_proxy": own.removesuffix("/simple")}  # which refuses CONNECT
        assert "--trust fetcher" in project.history.fix("model", "--prove").stdout


@pytest.mark.parametrize("required_by", ["the project", "its build", "an added build requirement", "the fix"])
def test_the_namesake_of_a_package_that_the_lock_lacks_is_not_built(project, required_by):
    private = project.env.folder("private", {"README": ""})
    write_wheel(private, "fetcher", "2.0", {"fetcher.py": ""})
    project.history.release(
        "hub", "1.2", "2022-12-01", "def download(): pass", ["fetcher"] * (required_by == "the fix")
    )
    with serve(private) as url:
        settings = f'[tool.uv]\nindex-strategy = "unsafe-best-match"\n[[tool.uv.index]]\nurl = "{url}"\n'
        if required_by == "the fix":
            settings = f'[tool.uv]\nfind-links = ["{private}"]\n'
        elif required_by == "an added build requirement":
            settings += '[tool.uv.extra-build-dependencies]\nlab = [{ requirement = "fetcher", match-runtime = false }]'
            settings += EDITABLE
        elif required_by == "its build":
            settings += EDITABLE.replace("requires = []", 'requires = ["fetcher"]')
        files = {"pyproject.toml": PYPROJECT + settings, "backend.py": BACKEND}
        with project.installed(files, "uv", "sync"), stranger(project, "archive", "3.0"):
            if required_by == "the project":
                write_files(project.folder, {"pyproject.toml": WITH_FETCHER["pyproject.toml"] + settings})
            assert "--trust fetcher" in project.history.fix("model", "--prove").stdout


def test_a_namesake_that_only_a_new_release_requires_is_not_installed(project):
    private = project.env.folder("private", {"README": ""})
    write_wheel(private, "fetcher", "2.0", {"fetcher.py": "mine = 1"})
    project.history.release("hub", "1.2", "2022-12-01", "def download(): pass", ["fetcher"])
    with serve(private) as url:
        settings = f'[tool.uv]\nindex-strategy = "unsafe-best-match"\n[[tool.uv.index]]\nurl = "{url}"\n'
        with project.installed({"pyproject.toml": PYPROJECT + settings}, "uv", "sync"), stranger(project, "wheel", "3"):
            assert "--trust fetcher" in project.history.fix("model", "--prove").stdout


def test_a_path_keeps_a_package_from_its_namesake_and_a_pin_does_not(project):
    private = project.env.folder("private", {"README": ""})
    wheel = write_wheel(private, "fetcher", "2.0+acme", {"fetcher.py": "mine = 1"})
    with serve(private) as url:
        manifest = WITH_FETCHER["pyproject.toml"].replace("fetcher", "fetcher==2.0+acme")
        manifest += f'[[tool.uv.index]]\nurl = "{url}"\n[tool.uv]\nindex-strategy = "unsafe-best-match"\n'
        with project.installed({"pyproject.toml": manifest}, "uv", "sync"), stranger(project, "archive", "3.0"):
            assert "--trust fetcher" in project.history.fix("model", "--prove").stdout
            write_files(project.folder, {"pyproject.toml": f'{manifest}sources.fetcher.path = "{wheel}"'})
            project.apply()


def test_a_build_requirement_in_uv_toml_is_checked_for_a_namesake(project):
    private = project.env.folder("private", {"README": ""})
    write_wheel(private, "fetcher", "2.0", {"fetcher.py": ""})
    with serve(private) as url:
        settings = f'index-strategy = "unsafe-best-match"\nextra-index-url = ["{url}"]\n'
        files = {"pyproject.toml": PYPROJECT + EDITABLE, "backend.py": BACKEND}
        files["uv.toml"] = settings + 'extra-build-dependencies.lab = ["fetcher"]'
        with project.installed(files, "uv", "sync"), stranger(project, "archive", "3.0"):
            assert "--trust fetcher" in project.history.fix("model", "--prove").stdout


def test_a_copy_of_a_public_wheel_for_another_platform_needs_no_trust(project):
    private = project.env.folder("private", {"README": ""})
    wheel = write_wheel(private, "fetcher", "2.0", {"fetcher.py": ""}, tag="py3-none-win_amd64")
    shutil.copy(wheel, project.history.folder)
    with project.installed({"pyproject.toml": f'{PYPROJECT}[tool.uv]\nfind-links = ["{private}"]'}, "uv", "sync"):
        project.apply()


def test_a_project_that_requires_its_own_extra_is_not_its_namesake(project):
    project.history.release("lab", "3.0", "2022-01-01", "'a stranger'")
    manifest = PYPROJECT + 'optional-dependencies = { x = [], all = ["lab[x]"] }\n' + EDITABLE
    with project.installed({"pyproject.toml": manifest, "backend.py": BACKEND}, "uv", "sync"):
        project.apply()


def test_a_dependency_that_the_lock_lacks_may_be_on_an_index_that_cannot_be_read(project):
    private, answers = project.env.folder("private", {"README": ""}), {}
    with serve(private, answers=answers) as url:
        index = f'[[tool.uv.index]]\nurl = "{url}"\nignore-error-codes = [401]'
        with project.installed({"pyproject.toml": PYPROJECT + index}, "uv", "sync"), stranger(project, "archive", "3"):
            write_files(project.folder, {"pyproject.toml": WITH_FETCHER["pyproject.toml"] + index})
            answers["/simple/fetcher/"] = (401, {}, b"")
            assert "--trust fetcher" in project.history.fix("model", "--prove").stdout


def test_a_source_of_the_projects_does_not_protect_a_name_in_find_links_in_other_builds(project):
    history, private = project.history, project.env.folder("private", {"README": ""})
    wheel = write_wheel(private, "fetcher", "2.0", {"fetcher.py": "mine = 1"})
    manifest = f'{WITH_FETCHER["pyproject.toml"]}[tool.uv]\nfind-links = ["{private}"]\n'
    with project.installed({"pyproject.toml": manifest}, "uv", "sync"), stranger(project, "archive", "3.0"):
        write_files(project.folder, {"pyproject.toml": f'{manifest}sources.fetcher.path = "{wheel}"'})
        assert "a name in find-links is refused even then" in history.fix("model", "--prove").stdout
        project.apply("--trust", "fetcher")
    assert history.versions()["fetcher"] == "2.0"


@pytest.mark.parametrize("form", ["gztar", "zip"])
def test_a_wheel_that_was_built_from_the_indexs_archive_needs_no_trust(project, form):
    private, files = project.env.folder("private", {"README": ""}), {"fetcher.py": "code = 1"}
    write_wheel(private, "fetcher", "2.0", files)
    source = project.env.folder("fetcher-2.0", files)
    shutil.make_archive(str(project.history.folder / source.name), form, source.parent, source.name)
    with project.installed({"pyproject.toml": f'{PYPROJECT}[tool.uv]\nfind-links = ["{private}"]'}, "uv", "sync"):
        project.apply()


def test_an_installed_build_tool_is_not_compared_with_the_one_that_a_build_gets(project):
    project.history.release("tool", "1.0", "2022-01-01")
    manifest = PYPROJECT + EDITABLE.replace("requires = []", 'requires = ["tool"]')
    with project.installed({"pyproject.toml": manifest, "backend.py": BACKEND}, "uv", "sync"):
        project.env.add("tool", "2.0.dev0", {"tool.py": "mine = 1"})
        project.apply()


def test_a_build_of_a_well_known_package_in_find_links_does_not_stop_a_fix(project):
    private = project.env.folder("private", {"README": ""})
    write_wheel(private, "numpy", "2.0+mkl", {"numpy/__init__.py": "mine = 1"})
    manifest = PYPROJECT.replace('"model==1.0"', '"model==1.0", "numpy"') + f'[tool.uv]\nfind-links = ["{private}"]'
    with project.installed({"pyproject.toml": manifest}, "uv", "sync"):
        project.history.release("numpy", "2.1", "2022-12-15")
        project.apply()
    assert project.history.versions()["numpy"] == "2.0+mkl"


def test_no_plan_avoids_a_namesake_in_a_way_that_its_commands_would_not(project):
    history, private = project.history, project.env.folder("private", {"README": ""})
    write_wheel(private, "fetcher", "2.0", {"fetcher/__init__.py": "mine = 1"})
    history.release("lib", "1.0", "2021-01-01")
    history.release("lib", "2.0", "2022-01-01", "", ["fetcher"])
    files = {"pyproject.toml": PYPROJECT.replace('"model==1.0"', '"model==1.0", "lib"')}
    with project.installed(files, "uv", "sync", "-f", private), stranger(project, "archive", "3.0"):
        done = history.fix("model", "--apply", "--yes")
    assert (history.versions()["lib"], "--trust fetcher" in done.stderr) == ("2.0", True), done.stderr


def test_a_lock_from_a_mirror_can_have_a_source_archive(project):
    history, mirror = project.history, project.env.root / "mirror"
    history.source_release("fetcher", "2.0")
    shutil.copytree(history.folder, mirror)
    with serve(mirror) as url, project.installed(WITH_FETCHER, "uv", "sync", "--default-index", url):
        done = history.fix("model", "--apply", "--yes")
    assert history.versions()["hub"] == "1.2", done.stderr


def test_a_missing_package_from_a_file_is_not_called_unusable(project):
    wheel = write_wheel(project.env.root, "fetcher", "2.0", {"fetcher/__init__.py": ""})
    manifest = '[project]\nname = "lab"\nversion = "0"\ndependencies = ["fetcher"]\n[tool.uv.sources]\n'
    manifest += f'fetcher.path = "{wheel}"'
    with project.installed({"pyproject.toml": manifest}, "uv", "sync", "--no-install-package", "fetcher"):
        done = project.history.fix("fetcher", "--apply", "--yes")
    assert "Install it as you install the project" in " ".join((done.stdout + done.stderr).split()), done.stderr


@pytest.mark.parametrize("is_explicit", [True, False])
def test_a_fix_for_another_package_leaves_a_fork_on_its_index(project, is_explicit):
    history, private = project.history, project.env.folder("private", {"README": ""})
    write_wheel(private, "fetcher", "2.0+acme", {"fetcher/__init__.py": "mine = 1"})
    history.release("fetcher", "2.0", "2022-12-15")
    manifest = '[project]\nname = "lab"\nversion = "0"\ndependencies = ["model==1.0", "fetcher"]\n'
    if is_explicit:
        manifest += '[tool.uv]\nindex-strategy = "unsafe-best-match"\nsources.fetcher = { index = "own" }\n'
    manifest += f'[[tool.uv.index]]\nname = "own"\nexplicit = {str(is_explicit).lower()}\n'
    with serve(private) as url, project.installed({"pyproject.toml": f'{manifest}url = "{url}"'}, "uv", "sync"):
        project.env.variables["UV_INDEX"] = project.env.variables["UV_DEFAULT_INDEX"]  # which uv then asks first
        done = history.fix("model", "--apply", "--yes")
    assert (done.returncode == 0, history.versions()["fetcher"]) == (is_explicit, "2.0+acme"), done.stderr


def test_a_package_that_its_index_has_dropped_does_not_become_the_strangers(project):
    history, private = project.history, project.env.folder("private", {"README": ""})
    wheel = write_wheel(private, "fetcher", "2.0", {"fetcher/__init__.py": "mine = 1"})
    history.release("fetcher", "0.9", "2022-12-15", "'a stranger'")
    manifest = '[project]\nname = "lab"\nversion = "0"\ndependencies = ["model==1.0", "fetcher"]\n[[tool.uv.index]]\n'
    with serve(private) as url, project.installed({"pyproject.toml": f'{manifest}url = "{url}"'}, "uv", "sync"):
        wheel.unlink()
        project.env.variables["UV_NO_CACHE"] = "1"
        done = history.fix("model", "--apply", "--yes")
    assert (history.versions()["fetcher"], "--trust fetcher" in done.stderr) == ("2.0", True), done.stderr


def test_a_manifest_keeps_its_line_endings_and_its_edit_is_shown(project):
    with project.installed({"pyproject.toml": "\ufeff" + PYPROJECT.replace("\n", "\r\n")}, "uv", "sync"):
        said = project.history.fix("model", "--apply", "--yes").stderr
    manifest = (project.folder / "pyproject.toml").read_bytes()
    assert manifest.startswith(b"\xef\xbb\xbf")
    assert manifest.count(b"\n") == manifest.count(b"\r\n")
    assert '+     "hub<=1.2",' in said.partition("it edits")[2]


def test_a_project_that_is_itself_installed_is_built_in_the_copy(project):
    files = {"pyproject.toml": PYPROJECT + EDITABLE, "backend.py": BACKEND, "src/lab.py": "", "data/big": ""}
    with project.installed(files, "uv", "sync"):
        (project.folder / "built").unlink()
        before = state_of(project.folder)
        assert "uv add" in project.history.fix("model", "--prove").stdout
        assert state_of(project.folder) == before
        project.apply()
    assert project.env.run("-c", "import lab, model; print(lab.__file__)").stdout == f"{project.folder}/src/lab.py\n"
    assert (project.folder / "data/big").exists()


def test_a_pin_of_a_workspace_member_gives_only_with_may_change(project):
    files = {
        "pyproject.toml": '[tool.uv.workspace]\nmembers = ["libs/*", "idle"]',
        "idle/pyproject.toml": '[project]\nname = "idle"\nversion = "0"',
        "libs/lab/pyproject.toml": PYPROJECT + '[dependency-groups]\ndev = ["hub==2.0"]',
    }
    with project.installed(files, "uv", "sync"):
        assert project.history.fix("model", "--apply", "--yes").returncode == 1
        project.apply("--may-change", "hub")
        project.run("uv", "sync", "--locked")
    assert "hub<=1.2" in project.texts("libs/lab/pyproject.toml")[0].partition("dev =")[2]


def test_a_fix_goes_around_uv_to_keep_the_torch_that_the_user_installed(project):
    with project.installed({"pyproject.toml": PYPROJECT}, "uv", "sync"):
        project.check_own_torch_stays("uv", "uv", "pip", "install")


def test_a_lock_file_behind_a_link_is_not_written_by_a_trial(project):
    with project.installed({"pyproject.toml": PYPROJECT}, "uv", "sync"):
        elsewhere = (project.folder / "uv.lock").rename(project.env.root / "uv.lock")
        (project.folder / "uv.lock").symlink_to(elsewhere)
        before = elsewhere.read_text()
        assert "leads out of its project" in project.history.fix("model", "--prove").stdout
    assert elsewhere.read_text() == before


def test_a_manifest_that_cannot_be_read_is_named(project):
    with project.installed({"pyproject.toml": PYPROJECT}, "uv", "sync"):
        (project.folder / "pyproject.toml").write_text("[project")
        said = project.history.fix("model", "--prove").stderr
    assert f"some pins of {project.folder}/pyproject.toml are unknown: it is not valid TOML" in said


def test_the_pins_of_a_pyproject_without_a_manager_are_kept(env):
    history = with_dropped_name(env)
    (env.root / "pyproject.toml").write_text('[project]\ndependencies = ["hub==2.1"]')
    with history.served():
        assert "replace `hub==2.1` in" in history.fix("--prove").stdout


def test_a_conda_package_is_moved_by_conda(env):
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba")
    history = with_dropped_name(env)
    for folder in env.site.glob("hub*"):
        shutil.rmtree(folder)

    def package(version, code):
        files = wheel_files("hub", version, {"hub/__init__.py": code, f"hub-{version}.dist-info/INSTALLER": "conda"})
        return {str(env.site.relative_to(env.prefix) / path): data for path, data in files.items()}

    builds = {("hub", "1.1"): package("1.1", "download = 1"), ("hub", "2.1"): package("2.1", "")}
    as_conda_environment(env, builds)
    write_files(env.project, {"environment.yml": "name: env\ndependencies:\n  - hub"})
    run("micromamba", "install", "-y", "-p", env.prefix, "hub", env=env.environ)
    with history.served():
        done = history.fix("model", "--apply", "--yes")
    assert (done.returncode, history.versions()["hub"]) == (0, "1.1"), done.stderr
    assert "environment.yml, under `dependencies:`:\n  - hub<=1.2" in done.stderr


def test_a_plan_for_a_stated_gpu_knows_the_projects_files(env):
    env.torch()
    write_files(env.project, {"requirements.txt": "torch"})
    assert f"add to {env.project}/requirements.txt" in env.doctor("fix", "--gpu", "sm_90", "--driver", "570.26").stdout


def test_requirements_txt_gets_lines_to_add(env):
    history = with_dropped_name(env)
    history.pin("model==1.0")
    with history.served():
        report = json.loads(history.fix("--prove", "--json").stdout)
    (addition,) = report["findings"][0]["remedies"][0]["additions"]
    assert (addition["file"], addition["lines"]) == (str(env.project / "requirements.txt"), ["hub<=1.2"])
