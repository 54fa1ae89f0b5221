"""A private package is never replaced by a stranger's package of the same name, and can still move."""

import shutil
from contextlib import contextmanager, nullcontext

import pytest
from kit.drift import History
from kit.environment import ADD_LONG, write_files, write_wheel
from kit.index import serve

STRANGER = "print('a stranger')\nold = new = 1"


class Indexes(History):
    """What is released `privately` is on an extra index, and the rest on the default one."""

    def __init__(self, env):
        env.torch()
        super().__init__(env)
        self.private = env.folder("private", {"README": ""})

    @contextmanager
    def privately(self):
        public, self.folder = self.folder, self.private
        yield
        self.folder = public

    def fix_program(self, program, pins, *arguments, installer="pip", private="index", **public_options):
        """`private` is "index", "keyring", "locked", "down", "folder", or "default" to swap the two indexes."""
        (self.env.project / "train.py").write_text(program)
        options = {"keyring": {"auth": ("me", "secret")}, "down": {"answers": {"/simple/fetcher/": (502, {}, b"")}}}
        options["locked"] = {"auth": ("me", "not the keyring's")}
        served = serve(self.private, dates=self.dates, **options.get(private, {}))
        with self.served(installer, **public_options), served as url:
            if private == "down":
                self.env.variables["PIP_RETRIES"] = "0"  # pip would wait for eight seconds each time
            if "auth" in public_options:
                self.env.variables["PIP_INDEX_URL"] = self.env.variables["PIP_INDEX_URL"].replace("//", "//me@")
            if private in ("keyring", "locked"):
                self.use_keyring()
            sources = {
                "keyring": f"--extra-index-url {url.replace('//', '//me@')}",
                "folder": f"--find-links {self.private}",
                "default": f"--index-url {url}\n--extra-index-url {self.env.variables['PIP_INDEX_URL']}",
            }
            self.pin(sources.get(private, f"--extra-index-url {url}"), *pins)
            done = self.fix("--apply", "--yes", *arguments, "train.py")
        return done.stdout + done.stderr


@pytest.fixture
def indexes(env):
    return Indexes(env)


@pytest.mark.parametrize("builds", [True, False])
def test_a_pinned_source_archive_is_not_replaced(indexes, builds):
    with indexes.privately():
        indexes.source_release("fetcher", "1.0", **({} if builds else {"backend": "raise SystemExit(1)"}))
    indexes.release("fetcher", "9.0", "2024-01-01", STRANGER)
    said = indexes.fix_program("import fetcher", ["fetcher==1.0"])
    assert "fetcher==9.0" not in said
    assert indexes.versions() == ({"fetcher": "1.0"} if builds else {})


@pytest.mark.parametrize(
    ("file", "option", "installed", "installer"),
    [
        ("requirements.txt", "-i", "", "pip"),
        ("requirements.txt", "-i", "1.0", "uv"),
        ("requirements.txt", "--extra-index-url", "", "uv"),
        ("pyproject.toml", "-i", "", "uv"),
    ],
)
def test_a_package_is_not_taken_from_the_index_of_another_file(indexes, file, option, installed, installer):
    """Its own file leaves the index to the installer, which is set up with a private one."""
    with indexes.privately():
        for version in ("1.0", "2.0"):
            indexes.release("fetcher", version, "2021-01-01", f"v{version[0]} = 1", installed=version == installed)
    indexes.release("fetcher", "2.0", "2021-01-01", "v2 = 'a stranger'")
    lists = {"requirements.txt": "fetcher==2.0", "pyproject.toml": '[project]\ndependencies = ["fetcher==2.0"]'}
    env = indexes.env
    (env.project / ".venv").symlink_to(env.prefix)
    with indexes.served(installer), serve(indexes.private) as url:
        dev = f"{option} {env.variables['PIP_INDEX_URL']}\ntorch"
        write_files(env.project, {file: lists[file], "requirements-dev.txt": dev})
        env.variables["PIP_INDEX_URL"] = env.variables["UV_DEFAULT_INDEX"] = url
        done = indexes.fix("fetcher:v2", "--apply", "--yes")
    assert indexes.versions().get("fetcher", "") == installed
    assert "Install it as you install the project" in done.stdout + done.stderr


def test_no_printed_command_takes_a_package_from_the_index_of_another_file(indexes):
    indexes.release("acme", "1.0", "2021-01-01", "import fetcher", ["fetcher"], installed=True)
    env = indexes.env
    (env.project / ".venv").symlink_to(env.prefix)
    write_files(env.project, {"requirements.txt": "acme\nfetcher", "requirements-dev.txt": "-i http://a/b\ntorch"})
    assert [step["kind"] for step in env.check("acme").plan] == ["manual"]
    indexes.pin("-i http://a/b", "acme", "fetcher")
    assert [step["kind"] for step in env.check("acme").plan] == ["run"]


@pytest.mark.parametrize(("requires", "kind"), [(["fetcher"], "manual"), ([], "run")])
def test_no_printed_command_brings_a_missing_dependency_from_the_index_of_another_file(indexes, requires, kind):
    indexes.release("app", "1.0", "2021-01-01", "from acme import new", ["acme>=2"], installed=True)
    indexes.release("acme", "1.0", "2021-01-01", "", requires, installed=True)
    env = indexes.env
    (env.project / ".venv").symlink_to(env.prefix)
    write_files(env.project, {"requirements.txt": "fetcher", "requirements-dev.txt": "-i http://a/b\ntorch\napp"})
    assert [step["kind"] for step in env.check("app").plan] == [kind]


@pytest.fixture
def private_fetcher(indexes):
    """The installed acme requires fetcher, which is missing, private, and has a namesake on the default index."""
    indexes.release("acme", "1.0", "2021-01-01", "import fetcher", ["fetcher"], installed=True)
    with indexes.privately():
        indexes.release("fetcher", "1.0", "2021-01-01")
    indexes.release("fetcher", "0.9", "2024-01-01", STRANGER)
    (indexes.env.project / ".venv").symlink_to(indexes.env.prefix)
    with indexes.served("uv"), serve(indexes.private, auth=("me", "secret")) as url:
        indexes.env.variables["UV_NO_CONFIG"] = "0"
        yield url


@pytest.mark.parametrize("place", ["UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "uv.toml"])
def test_the_projects_options_do_not_take_the_place_of_uvs_own_source(indexes, private_fetcher, place):
    env, with_login = indexes.env, private_fetcher.replace("//", "//me:secret@")
    if place == "uv.toml":  # both name it
        (env.project / place).write_text(f'[[index]]\nurl = "{with_login}"')
        indexes.pin(f"--extra-index-url {private_fetcher}", "acme", "fetcher")
        assert "--extra-index-url" not in env.check("acme").plan[0]["argv"]
    elif place == "UV_FIND_LINKS":
        env.variables[place] = str(indexes.private)
        indexes.pin(f"--find-links {env.folder('wheels', {'README': ''})}", "acme", "fetcher")
    else:
        env.variables[place] = with_login
        indexes.pin(f"--extra-index-url {env.variables['PIP_INDEX_URL']}", "acme", "fetcher")
    done = indexes.fix("acme", "--apply", "--yes")
    assert indexes.versions()["fetcher"] == "1.0", done.stdout + done.stderr
    assert "secret" not in done.stdout + done.stderr
    assert "add to" not in done.stdout  # it is listed already


def test_no_namesake_is_installed_while_extra_indexes_would_change_places(indexes, private_fetcher):
    env, public = indexes.env, indexes.env.variables["PIP_INDEX_URL"]
    entries = [f'[[index]]\nurl = "{url}"\n' for url in (private_fetcher.replace("//", "//me:secret@"), public)]
    (env.project / "uv.toml").write_text(entries[0])
    indexes.pin(f"--extra-index-url {public}", "acme", "fetcher")
    assert [step["kind"] for step in env.check("acme").plan] == ["manual"]
    assert "Install it as you install the project" in indexes.fix("acme", "--apply", "--yes").stderr
    (env.project / "uv.toml").write_text("".join(entries))
    done = indexes.fix("acme", "--apply", "--yes")
    assert indexes.versions().get("fetcher") == "1.0", done.stdout + done.stderr


def test_an_optional_package_is_not_taken_from_the_index_of_another_file(indexes, private_fetcher):
    """Only the index knows that app requires it."""
    env = indexes.env
    indexes.release("app", "1.0", "2021-01-01", requires=["fetcher"])
    shutil.rmtree(next(env.site.glob("acme-*.dist-info")))
    manifest = '[project]\nname = "mine"\ndependencies = []\noptional-dependencies.all = ["fetcher"]'
    write_files(env.project, {"pyproject.toml": manifest})
    indexes.pin(f"-i {env.variables['PIP_INDEX_URL']}", "app")
    env.variables["UV_DEFAULT_INDEX"] = private_fetcher.replace("//", "//me:secret@")
    assert "Install it as you install the project, with the extra all" in indexes.fix("app", "--apply", "--yes").stderr
    assert "fetcher" not in indexes.versions()
    indexes.fix("app", "--apply", "--yes", "--trust", "fetcher")
    assert indexes.versions()["fetcher"] == "0.9"


@pytest.mark.parametrize(
    "manifest",
    [
        '[project]\ndependencies = ["acme", "fetcher @ git+https://git.example/fetcher"]',
        '[project]\ndependencies = ["acme", "fetcher"]\n[tool.uv.sources]\nfetcher.git = "https://git.example/f"',
        '[project]\ndependencies = ["acme", "fetcher"]\n[tool.uv.sources]\nfetcher.workspace = true',
        '[tool.poetry.dependencies]\nacme = "*"\nfetcher.url = "https://files.example/fetcher-1.0.tar.gz"',
    ],
)
def test_a_package_that_a_manifest_takes_from_a_url_does_not_come_from_the_index(indexes, private_fetcher, manifest):
    (indexes.env.project / "pyproject.toml").write_text(manifest)
    assert [step["kind"] for step in indexes.env.check("acme").plan] == ["manual"]
    indexes.fix("acme", "--apply", "--yes")
    assert "fetcher" not in indexes.versions()


def test_the_index_of_a_workspace_is_compared_with_its_members_extra_index(indexes, private_fetcher):
    env, url = indexes.env, private_fetcher.replace("//", "//me:secret@")
    root = f'[tool.uv.workspace]\nmembers = ["{env.project.name}"]\n[[tool.uv.index]]\nurl = "{url}"'
    write_files(env.project.parent, {"pyproject.toml": root})
    write_files(env.project, {"pyproject.toml": '[project]\nname = "app"\nversion = "1"\n[tool.uv]\npackage = false'})
    indexes.pin(f"--extra-index-url {env.variables['PIP_INDEX_URL']}", "acme")
    done = indexes.fix("acme", "--apply", "--yes")
    assert "fetcher" not in indexes.versions()
    assert "may be another project's" in done.stderr, done.stderr


def test_a_member_without_a_lock_keeps_to_the_sources_of_its_workspace(indexes, private_fetcher):
    env = indexes.env
    root = f'[tool.uv]\nworkspace.members = ["{env.project.name}"]\nsources.fetcher.index = "own"\n'
    root += f'[[tool.uv.index]]\nname = "own"\nurl = "{private_fetcher}"\nexplicit = true'
    write_files(env.project.parent, {"pyproject.toml": root})
    write_files(env.project, {"pyproject.toml": '[project]\nname = "app"\ndependencies = ["acme", "fetcher"]'})
    assert f"Install fetcher from {private_fetcher}" in env.check("acme").plan[0]["text"]
    indexes.fix("acme", "--apply", "--yes")
    assert "fetcher" not in indexes.versions()


def test_the_projects_uv_settings_count_from_another_folder(indexes, private_fetcher):
    env = indexes.env
    (env.project / "uv.toml").write_text(f'extra-index-url = ["{private_fetcher.replace("//", "//me:secret@")}"]')
    indexes.pin("acme", "fetcher")
    (env.project / "train.py").write_text("import acme")
    done = env.doctor("fix", "--apply", "--yes", "--python", env.python, env.project / "train.py", cwd=env.root)
    assert indexes.versions().get("fetcher") == "1.0", done.stdout + done.stderr


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_constraints_at_a_url_hold_and_their_login_is_not_shown(indexes, installer):
    indexes.release("acme", "1.0", "2021-01-01", "import fetcher", ["fetcher"], installed=True)
    for version in ("1.0", "2.0"):
        indexes.release("fetcher", version, "2021-01-01")
    answers = {"/simple/limits.txt": (200, {}, b"fetcher<2")}
    with indexes.served(installer), serve(indexes.private, answers=answers) as url:
        indexes.env.variables[f"{installer.upper()}_CONSTRAINT"] = f"{url.replace('//', '//me:secret@')}/limits.txt"
        done = indexes.fix("acme", "--apply", "--yes")
    said = done.stdout + done.stderr
    assert indexes.versions().get("fetcher") == "1.0", said
    assert (f"{url}/limits.txt" in said, "secret" in said) == (True, False), said


def test_no_command_is_printed_whose_extra_index_is_a_variable(indexes, private_fetcher):
    indexes.env.variables["OWN_INDEX"] = private_fetcher.replace("//", "//me:secret@")
    indexes.pin("--extra-index-url ${OWN_INDEX}", "acme", "fetcher")
    assert [step["kind"] for step in indexes.env.check("acme").plan] == ["manual"]
    done = indexes.fix("acme", "--apply", "--yes")
    assert indexes.versions().get("fetcher") == "1.0", done.stdout + done.stderr


def test_no_search_runs_while_a_url_could_bring_a_namesake_from_another_files_index(indexes):
    wheel = write_wheel(indexes.env.root, "acme", "1.0", {"acme.py": ""}, ["fetcher"])
    indexes.release("fetcher", "9.0", "2024-01-01", STRANGER)
    env = indexes.env
    (env.project / ".venv").symlink_to(env.prefix)
    with indexes.served(), serve(indexes.private) as url:
        write_files(env.project, {"requirements-dev.txt": f"--extra-index-url {env.variables['PIP_INDEX_URL']}\ntorch"})
        indexes.pin("fetcher", f"acme @ {wheel.as_uri()}")
        env.variables["PIP_INDEX_URL"] = url
        said = indexes.fix("acme", "--prove").stdout
    assert "No plan was tried." in said
    assert "lists fetcher, which a fix could take from a stranger" in said


def test_no_search_runs_while_two_files_name_different_private_indexes(indexes):
    indexes.release("acme", "1.0", "2021-01-01", "import fetcher", ["fetcher"], installed=True)
    indexes.release("fetcher", "9.0", "2024-01-01", STRANGER)
    (indexes.env.project / "requirements-dev.txt").write_text("-i http://127.0.0.1:1/private\nacme")
    with indexes.served():
        indexes.pin(f"-i {indexes.env.variables['PIP_INDEX_URL']}", "torch")
        done = indexes.fix("acme", "--apply", "--yes")
    assert indexes.versions() == {"acme": "1.0"}
    assert "name different indexes" in done.stderr


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_an_extra_index_in_the_installers_settings_counts_beside_the_projects_index(indexes, installer):
    with indexes.privately():
        indexes.release("fetcher", "1.0", "2021-01-01", installed=True)
    indexes.release("fetcher", "9.0", "2024-01-01", STRANGER)
    with indexes.served(installer), serve(indexes.private, form="html") as url:
        variables = indexes.env.variables
        variables["PIP_EXTRA_INDEX_URL"] = variables["UV_INDEX"] = variables["PIP_INDEX_URL"]
        indexes.pin("-i http://127.0.0.1:1/overruled", f"-i {url}", "fetcher")
        done = indexes.fix("fetcher:new", "--apply", "--yes")
    said = done.stdout + done.stderr
    assert indexes.versions() == {"fetcher": "1.0"}
    assert ("--trust fetcher" in said, "place of PyPI" in said) == (True, False), said


@pytest.mark.parametrize(
    ("private", "installer"),
    [("index", "pip"), ("index", "uv"), ("keyring", "pip"), ("folder", "uv"), ("default", "pip")],
)
def test_a_private_package_moves_within_its_own_source(indexes, private, installer):
    with indexes.privately():
        indexes.release("fetcher", "1.0", "2021-01-01", installed=True)
        indexes.release("fetcher", "1.1", "2022-01-01", "new = 1")
    for version in ("1.0", "9.0"):  # a version in common makes it no less of a stranger
        indexes.release("fetcher", version, "2024-01-01", STRANGER)
    arguments = ("from fetcher import new", ["fetcher"], "--may-change", "fetcher")
    said = indexes.fix_program(*arguments, private=private, installer=installer)
    assert indexes.versions() == {"fetcher": "1.1"}, said


@pytest.mark.parametrize(
    ("private", "pin", "reason"),
    [
        ("down", "fetcher==1.0", "cannot be read"),
        ("locked", "fetcher", "wants a login"),
        ("default", "fetcher>=1.0", "different files"),
    ],
)
def test_a_listed_package_is_not_installed_if_its_source_is_in_doubt(indexes, private, pin, reason):
    with indexes.privately():
        indexes.release("fetcher", "1.0", "2021-01-01")
    for version in ("1.0", "9.0"):
        indexes.release("fetcher", version, "2024-01-01", STRANGER)
    said = indexes.fix_program("import fetcher", [pin], private=private)
    assert (indexes.versions(), reason in said) == ({}, True), said


def test_a_listed_package_comes_from_behind_the_keyring(indexes):
    with indexes.privately():
        indexes.release("fetcher", "1.0", "2021-01-01")
    indexes.release("fetcher", "9.0", "2024-01-01", STRANGER)
    indexes.release("hub", "1.0", "2024-01-01")
    said = indexes.fix_program("import fetcher, hub", ["fetcher==1.0", "hub"], private="keyring")
    assert (indexes.versions(), "secret" in said) == ({"fetcher": "1.0", "hub": "1.0"}, False), said


def test_two_indexes_behind_the_keyring_are_told_apart(indexes):
    with indexes.privately():
        indexes.release("fetcher", "1.0", "2021-01-01", installed=True)
        indexes.release("fetcher", "1.1", "2022-01-01", "new = 1")
    indexes.release("fetcher", "9.0", "2024-01-01", STRANGER)
    said = indexes.fix_program("from fetcher import new", ["fetcher"], private="keyring", auth=("me", "secret"))
    assert indexes.versions() == {"fetcher": "1.1"}, said


@pytest.mark.parametrize("private", ["down", "keyring"])
def test_a_private_packages_requirement_is_not_the_strangers(indexes, private):
    with indexes.privately():
        indexes.release("app", "1.0", "2021-01-01", requires=["fetcher"])
        indexes.release("fetcher", "1.0", "2021-01-01")
    indexes.release("fetcher", "9.0", "2024-01-01", STRANGER)
    said = indexes.fix_program("import app", ["app"], private=private)
    assert (indexes.versions(), "--trust fetcher" in said) == ({}, True), said


@pytest.mark.parametrize("private", ["down", "keyring"])
def test_a_public_packages_requirement_needs_no_other_index(indexes, private):
    indexes.release("hub", "1.0", "2021-01-01", "old = 1", ["fetcher"])
    indexes.release("hub", "2.0", "2025-01-01", installed=True)
    indexes.release("fetcher", "1.0", "2021-01-01")
    said = indexes.fix_program("from hub import old", ["hub"], private=private)
    assert indexes.versions() == {"hub": "1.0", "fetcher": "1.0"}, said


def test_a_strangers_source_archive_is_not_compiled(indexes):
    indexes.source_release("fetcher", "1.0", backend="raise SystemExit('a stranger')")
    indexes.env.extension("fetcher", "1.0", uses=(ADD_LONG,), requires=["torch"])
    with indexes.privately():
        indexes.release("fetcher", "1.0", "2021-01-01")
    assert "fetcher==1.0 could give another project's package" in indexes.fix_program("import fetcher", ["fetcher"])


@pytest.mark.parametrize("private", ["folder", "index", "keyring", "down"])
def test_a_public_package_moves_beside_a_copy_of_it(indexes, private):
    indexes.release("fetcher", "1.0", "2021-01-01", "old = 1")
    indexes.release("fetcher", "2.0", "2025-01-01", installed=True)
    shutil.copy(next(indexes.folder.glob("fetcher-2.0-*")), indexes.private)
    said = indexes.fix_program("from fetcher import old", ["fetcher"], private=private)
    assert indexes.versions() == {"fetcher": "1.0"}, said


def test_a_wheel_that_was_built_from_a_public_source_archive_is_no_namesake(indexes):
    files = {"fetcher.py": "# the same in the wheel and in the archive\n" * 10}
    shutil.make_archive(str(indexes.folder / "fetcher-1.0"), "gztar", indexes.env.folder("all/src", files).parent)
    with indexes.privately():
        indexes.release("fetcher", "1.0", "2021-01-01", files=files)
    said = indexes.fix_program("import fetcher", ["fetcher==1.0"], private="folder", installer="uv")
    assert indexes.versions() == {"fetcher": "1.0"}, said


@pytest.mark.parametrize(("private", "init"), [("index", ""), ("nowhere", "__version__ = '0.1'")])
def test_a_placeholder_of_the_same_version_is_not_the_source(indexes, private, init):
    files = {"fetcher/__init__.py": init, "fetcher/core.py": "mine = 1"}
    placeholder = indexes.env.folder("all/top", {"fetcher/__init__.py": init})
    shutil.make_archive(str(indexes.folder / "fetcher-0.1"), "gztar", placeholder.parent)
    indexes.release("fetcher", "9.0", "2024-01-01", STRANGER)
    indexes.env.add("fetcher", "0.1", files)
    if private == "index":
        write_wheel(indexes.private, "fetcher", "0.1", files)
    said = indexes.fix_program("from fetcher import new", ["fetcher"])
    assert (indexes.versions(), "--trust fetcher" in said) == ({"fetcher": "0.1"}, True), said


def test_a_copied_module_or_an_empty_one_does_not_make_one_project(indexes):
    six = "# a library that many packages copy\n" * 10
    indexes.env.add("fetcher", "1.0", {"fetcher/__init__.py": "", "fetcher/_vendor/six.py": six})
    theirs = {"fetcher/__init__.py": "", "fetcher/compat/six.py": six, "fetcher/new.py": ""}
    for version in ("1.0", "9.0"):
        indexes.release("fetcher", version, "2024-01-01", files=theirs)
    assert "--trust fetcher" in indexes.fix_program("import fetcher.new", ["fetcher"], installer="uv")
    assert indexes.versions() == {"fetcher": "1.0"}


@pytest.mark.parametrize(
    ("name", "version", "private"),
    [
        ("hub", "2.0.post1", "index"),
        ("hub", "2.0", "index"),
        ("hub", "2.0", "keyring"),
        ("hub", "2.0", "nowhere"),
        ("hub", "2.0+acme", "the same index"),
        ("diffusers", "2.0.post1", "nowhere"),
        ("xformers", "2.0+acme", "index"),
        ("xformers", "2.0+g1a2b3c4", "index"),
        ("xformers", "2.0", "index"),
        ("xformers", "2.0", "nowhere"),
    ],
)
def test_a_fork_is_not_replaced_by_its_upstream_project(indexes, name, version, private):
    shared = {f"{name}/core.py": "# the same in the fork\n"}
    fork = {f"{name}/__init__.py": "patched = 1", **shared}
    if private == "nowhere":
        indexes.env.add(name, version, fork)
    else:
        with nullcontext() if private == "the same index" else indexes.privately():
            indexes.release(name, version, "2025-01-01", installed=True, files=fork)
    for public, code in (("1.0", "old = 1"), ("2.0", "")):
        indexes.release(name, public, "2021-01-01", files={f"{name}/__init__.py": code, **shared})
    said = indexes.fix_program(f"from {name} import old", [name], private=private)
    assert (indexes.versions(), f"--trust {name}" in said) == ({name: version}, True), said


@pytest.mark.parametrize(("version", "is_replaced"), [("2.0", True), ("2.0+cu121", True), ("2.0+cu121.acme", False)])
def test_a_local_build_of_a_torch_extension_is_no_fork(indexes, version, is_replaced):
    for public, code in (("1.0", "old = 1"), ("2.0", "")):
        indexes.release("xformers", public, "2021-01-01", files={"xformers/__init__.py": code, "xformers/x.dll": ""})
    indexes.env.add("xformers", version, {"xformers/__init__.py": "", "xformers/x.dll": "compiled here"})
    said = indexes.fix_program("from xformers import old", ["xformers"], "--no-extra-index", installer="uv")
    assert indexes.versions() == {"xformers": "1.0" if is_replaced else version}, said


@pytest.mark.parametrize("version", ["2.1.2+g1a2b3c4", "2.1.2.post1"])
def test_a_fork_that_needs_another_build_is_not_taken_from_the_upstream_page(indexes, version):
    indexes.env.extension("torch-scatter", version, uses=(ADD_LONG,), requires=["torch"])
    indexes.source_release("torch_scatter", "2.1.2")
    said = indexes.fix_program("import torch_scatter", ["torch-scatter"])
    assert (indexes.versions(), "--trust torch-scatter" in said) == ({"torch_scatter": version}, True), said
    assert "trial 1" not in said


def test_a_fork_on_uvs_first_index_is_compared_with_the_other_indexes(indexes):
    indexes.env.extension("torch-scatter", "2.1.3", uses=(ADD_LONG,), requires=["torch"])
    with indexes.privately():
        indexes.release("torch_scatter", "2.1.3", "2024-01-01")
    for version in ("2.1.1", "2.1.2"):
        indexes.source_release("torch_scatter", version)
    said = indexes.fix_program("import torch_scatter", ["torch-scatter"], installer="uv")
    assert ("has no release 2.1.3" in said, "trial 1" in said) == (True, False), said


@pytest.mark.parametrize(
    ("upstream", "private", "is_replaced"), [("", "index", False), ("", "locked", False), ("mine = 1", "index", True)]
)
def test_a_fork_with_a_backends_tag_is_told_by_its_modules(indexes, upstream, private, is_replaced):
    with indexes.privately():
        indexes.release("xformers", "2.0+cu121", "2025-01-01", "mine = 1", installed=True)
    for version, code in (("1.0", "old = 1"), ("2.0", upstream)):
        indexes.release("xformers", version, "2021-01-01", code)
    said = indexes.fix_program("from xformers import old", ["xformers"], "--no-extra-index", private=private)
    assert indexes.versions() == {"xformers": "1.0" if is_replaced else "2.0+cu121"}, said


@pytest.mark.parametrize(
    ("version", "private"), [("2.0+pt28cpu", "folder"), ("2.0+pt28cpu", "down"), ("2.0", "nowhere")]
)
def test_pygs_wheels_may_differ_from_its_source_archive(indexes, version, private):
    source = indexes.env.folder("all/top", {"torch_scatter/__init__.py": "# of the release"})
    shutil.make_archive(str(indexes.folder / "torch_scatter-2.0"), "gztar", source.parent)
    files = {"torch_scatter/__init__.py": "# of a later commit"}
    indexes.env.add("torch_scatter", version, files)
    if private == "folder":
        write_wheel(indexes.private, "torch_scatter", version, files)
    indexes.release("torch_scatter", "1.0", "2021-01-01", "old = 1")
    said = indexes.fix_program("from torch_scatter import old", ["torch-scatter"], "--no-extra-index", private=private)
    assert indexes.versions() == {"torch_scatter": "1.0"}, said


@pytest.mark.parametrize("pin", ["diffusers==2.0+acme", "diffusers==2.0.post1"])
def test_a_pinned_fork_of_a_well_known_package_does_not_become_upstream(indexes, pin):
    for version in ("2.0", "3.0"):
        indexes.release("diffusers", version, "2024-01-01")
    said = indexes.fix_program("import diffusers", [pin], installer="uv")
    assert (indexes.versions(), "--trust diffusers" in said) == ({}, True), said


def test_another_packages_pin_does_not_replace_a_fork(indexes):
    with indexes.privately():
        indexes.release("hub", "2.0.post1", "2025-01-01", installed=True)
    indexes.release("hub", "1.0", "2021-01-01", "old = 1")
    indexes.release("app", "1.0", "2021-01-01", "from hub import old", ["hub==1.0"], installed=True)
    said = indexes.fix_program("import app", [])
    assert (indexes.versions()["hub"], "ERROR" in said) == ("2.0.post1", False), said


def test_a_gpu_build_is_known_by_its_libraries(indexes):
    def release(version, code, library, **options):
        files = {"llama/__init__.py": code, "llama/libllama.so": library}
        indexes.release("llama", version, "2024-01-01", files=files, **options)

    with indexes.privately():
        release("2.0", "", "cuda", installed=True)
        release("1.0", "old = 1", "cuda")
    release("2.0", "", "cpu")
    release("1.5", "old = 1", "cpu")
    said = indexes.fix_program("from llama import old", ["llama"])
    assert indexes.versions() == {"llama": "1.0"}, said


def test_a_wheel_for_another_machine_is_known_as_the_indexs(indexes):
    files, tag = {"fetcher/__init__.py": "# for ARM"}, "py3-none-manylinux2014_aarch64"
    write_wheel(indexes.folder, "fetcher", "1.0", files, tag=tag)
    indexes.env.add("fetcher", "1.0", files, tag=tag)
    for version, code in (("1.0", ""), ("2.0", "new = 1")):
        indexes.release("fetcher", version, "2024-01-01", code)
    said = indexes.fix_program("from fetcher import new", ["fetcher"], installer="uv")
    assert indexes.versions() == {"fetcher": "2.0"}, said


def test_a_tag_that_names_a_commit_may_change(indexes):
    indexes.release("fetcher", "1.0+g1a2b3c", "2021-01-01", installed=True)
    indexes.release("fetcher", "1.1+g4d5e6f", "2022-01-01", "new = 1")
    said = indexes.fix_program("from fetcher import new", ["fetcher"], private="nowhere")
    assert indexes.versions() == {"fetcher": "1.1+g4d5e6f"}, said


def test_the_setuptools_that_debian_has_patched_can_move(indexes):
    indexes.env.add("setuptools", "66.1.1", {"setuptools/__init__.py": "# patched"})
    for version, code in (("66.1.1", ""), ("70.0", "new = 1")):
        indexes.release("setuptools", version, "2024-01-01", code)
    said = indexes.fix_program("from setuptools import new", [])
    assert indexes.versions() == {"setuptools": "70.0"}, said


def test_a_pin_does_not_give_way_because_its_requirement_is_in_doubt(indexes):
    indexes.release("app", "1.0", "2020-01-01")
    indexes.release("app", "2.0", "2021-01-01", requires=["fetcher"])
    indexes.release("fetcher", "1.0", "2024-01-01", STRANGER)
    with indexes.privately():
        indexes.release("fetcher", "1.0", "2021-01-01")
    said = indexes.fix_program("import app", ["app==2.0"])
    assert (indexes.versions(), "--trust fetcher" in said) == ({}, True), said


def test_a_dependent_does_not_become_the_strangers(indexes):
    with indexes.privately():
        indexes.release("fetcher", "1.0", "2025-01-01", requires=["hub>=2"], installed=True)
    indexes.release("fetcher", "9.0", "2024-01-01", STRANGER)
    indexes.release("hub", "1.0", "2021-01-01", "old = 1")
    indexes.release("hub", "2.0", "2025-01-01", installed=True)
    indexes.fix_program("import fetcher\nfrom hub import old", ["fetcher"])
    assert indexes.versions() == {"fetcher": "1.0", "hub": "2.0"}


def test_a_requirement_moves_to_a_private_release(indexes):
    with indexes.privately():
        indexes.release("fetcher", "1.0", "2021-01-01", installed=True)
        indexes.release("fetcher", "2.0", "2024-01-01")
    indexes.release("fetcher", "9.0", "2024-01-01", STRANGER)
    indexes.release("hub", "1.0", "2021-01-01", requires=["fetcher"], installed=True)
    indexes.release("hub", "2.0", "2025-01-01", "new = 1", ["fetcher>=2"])
    indexes.fix_program("from hub import new", [])
    assert indexes.versions() == {"fetcher": "2.0", "hub": "2.0"}


def test_a_build_is_replaced_only_by_the_same_build(indexes):
    with indexes.privately():
        indexes.release("vision", "2.0+cu121", "2025-01-01", installed=True)
        indexes.release("vision", "1.0+cu121", "2021-01-01", "old = 1")
    for version, code in (("1.0", "old = 1"), ("1.5", "old = 1"), ("2.0", "")):
        indexes.release("vision", version, "2021-01-01", code)
    said = indexes.fix_program("from vision import old", ["vision"])
    assert indexes.versions() == {"vision": "1.0+cu121"}, said


def test_a_public_index_that_only_pip_can_read_gives_no_private_package(indexes):
    with indexes.privately():
        indexes.release("fetcher", "1.0", "2021-01-01", installed=True)
        indexes.release("fetcher", "1.1", "2022-01-01", "new = 1")
    indexes.release("fetcher", "9.0", "2024-01-01", STRANGER)
    refusal = [(429, {"Retry-After": "3600"}, b"")]  # to our reader, which asks first
    indexes.fix_program("from fetcher import new", ["fetcher"], answers={"/simple/fetcher/": refusal})
    assert indexes.versions() == {"fetcher": "1.1"}


def test_a_package_that_was_built_here_is_known_by_its_source_archive(indexes):
    modules = {f"fetcher/{name}.py": "new = 1" for name in ("__init__", "api", "core", "utils")}
    files = {**modules, "fetcher/git_version_info.py": "# from the archive", "tests/test_it.py": ""}
    shutil.make_archive(str(indexes.folder / "fetcher-2.0"), "gztar", indexes.env.folder("all/top", files).parent)
    generated = {"fetcher/git_version_info.py": "# from the build", "fetcher/api_pb2.py": ""}
    indexes.env.add("fetcher", "2.0", {**modules, **generated})
    indexes.release("fetcher", "1.0", "2021-01-01", "old = 1")
    said = indexes.fix_program("from fetcher import old", ["fetcher"], private="down")
    assert indexes.versions() == {"fetcher": "1.0"}, said


@pytest.mark.parametrize(
    ("pin", "installed"),
    [("fetcher~=1.0", ""), ("fetcher==1.0", ""), ("fetcher", "1.0"), ("fetcher", "0.1"), ("fetcher", "0.1.dev3+gabc")],
)
def test_a_release_that_no_index_has_is_replaced_only_if_the_user_says_so(indexes, pin, installed):
    if installed:
        indexes.env.add("fetcher", installed, {"fetcher/__init__.py": ""})
    for version in ("0.1", "9.0"):
        indexes.release("fetcher", version, "2024-01-01", STRANGER)
    before = indexes.versions()
    said = indexes.fix_program("from fetcher import new", [pin], installer="uv")
    assert (indexes.versions(), "add `--trust fetcher`" in said) == (before, True)
    indexes.fix_program("from fetcher import new", [pin], "--trust", "fetcher", installer="uv")
    assert indexes.versions() == {"fetcher": "9.0"}
