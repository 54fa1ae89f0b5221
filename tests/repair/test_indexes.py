"""The search leaves resolving and downloading to real pip and uv, so it works wherever they do."""

import random
import subprocess

import pytest
from kit.drift import History, with_dropped_name
from kit.environment import write_wheel
from kit.index import serve

both = pytest.mark.parametrize("installer", ["pip", "uv"])


@pytest.fixture
def dropped(env):
    return with_dropped_name(env)


def apply(history, *arguments):
    done = history.fix("--apply", "--yes", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stderr


def use_index(history, url):
    history.env.variables |= {"PIP_INDEX_URL": url, "UV_DEFAULT_INDEX": url}


@both
def test_a_move_that_needs_backtracking(dropped, installer):
    dropped.release("data", "1.0", "2023-01-01", requires=["hub", "codec<2"])
    dropped.release("data", "1.5", "2024-01-01", requires=["hub", "codec>=2"])
    dropped.release("data", "2.0", "2025-01-01", requires=["hub>=2"], installed=True)
    dropped.release("codec", "1.0", "2023-01-01")
    dropped.release("codec", "2.0", "2025-01-01", requires=["hub>=2"])
    with dropped.served(installer):
        apply(dropped)
    assert dropped.versions() == {"model": "1.0", "hub": "1.2", "data": "1.0", "codec": "1.0"}


@both
def test_an_index_that_redirects_to_a_second_host_name(dropped, installer):
    with dropped.served(installer):
        elsewhere = dropped.env.variables["PIP_INDEX_URL"].replace("127.0.0.1", "localhost")
        answers = {f"/simple/{name}/": (302, {"Location": f"{elsewhere}/{name}/"}, b"") for name in ("hub", "model")}
        with serve(dropped.env.folder("empty", {"README": ""}), answers=answers) as url:
            use_index(dropped, url)
            dropped.env.variables["NO_PROXY"] += ",localhost"
            apply(dropped)
    assert dropped.versions()["hub"] == "1.2"


@both
def test_an_index_that_limits_the_rate(dropped, installer):
    with dropped.served(installer, answers={"/simple/hub/": [(429, {"Retry-After": "1"}, b"")] * 2}):
        apply(dropped)
    assert dropped.versions()["hub"] == "1.2"


@both
def test_a_login_that_only_the_keyring_has(dropped, installer):
    with dropped.served(installer, auth=("me", "secret")):
        use_index(dropped, dropped.env.variables["PIP_INDEX_URL"].replace("//", "//me@"))
        dropped.use_keyring()
        assert "secret" not in apply(dropped)
    assert dropped.versions()["hub"] == "1.2"


@both
def test_a_private_package_is_not_replaced_by_its_public_namesake(dropped, installer):
    env, public = dropped.env, dropped.env.root / "public"
    write_wheel(public, "hub", "1.9", {"hub/__init__.py": "def download(): 'a stranger'"})
    log = []
    with dropped.served(installer, auth=("me", "secret")), serve(public, log=log) as public_url:
        private_url = env.variables["PIP_INDEX_URL"]
        dropped.pin(f"--index-url {private_url.replace('//', '//me:${TOKEN}@')}", "model==1.0")
        use_index(dropped, public_url)
        env.variables["TOKEN"] = "secret"
        said = apply(dropped)
    assert (dropped.versions()["hub"], log) == ("1.2", [])
    assert f" {private_url} hub==1.2" in said
    assert "secret" not in said


def test_a_package_that_the_project_takes_from_a_url_does_not_come_from_the_index(env):
    env.torch()
    history = History(env)
    history.release("fetcher", "9.0", "2022-01-01")
    own = write_wheel(env.root / "own", "fetcher", "1.0", {"fetcher.py": ""})
    history.pin(f"fetcher @ {own.as_uri()}")
    (env.project / "train.py").write_text("import fetcher")
    with history.served():
        apply(history, "train.py")
    assert history.versions() == {"fetcher": "1.0"}


def test_an_index_that_refuses_is_the_reason_that_is_given(dropped):
    with dropped.served(answers={f"/simple/{name}/": (403, {}, b"") for name in ("hub", "model")}):
        done = dropped.fix("--prove")
    assert "No plan passed" in done.stdout
    assert "403" in done.stdout


def test_a_yanked_release_is_named(env):
    env.torch()
    history = History(env)
    history.release("model", "1.0", "2023-01-01", "from hub import old", ["hub", "torch"], installed=True)
    history.release("hub", "1.0", "2022-01-01", "old = 1")
    history.release("hub", "2.0", "2025-01-01", installed=True)
    with history.served(yanked={"hub-1.0-py3-none-any.whl"}):
        assert "Yanked releases of hub were not tried: 1.0" in history.fix("--prove").stdout


@both
def test_a_release_that_must_be_compiled_is_named_and_is_built_on_request(env, installer):
    env.torch()
    history = History(env)
    history.release("model", "1.0", "2023-01-01", "import hub", ["hub"], installed=True)
    history.release("hub", "2.0", "2025-01-01", "1 / 0", installed=True)
    history.source_release("hub", "1.0")
    write_wheel(history.folder, "hub", "1.0", {"hub.py": ""}, tag="cp27-cp27m-win32")
    history.source_release("hub", "1.5", backend="raise SystemExit('no compiler')")
    write_wheel(history.folder, "hub", "1.7", {"hub.py": ""}, tag="cp27-cp27m-win32")
    with history.served(installer):
        done = history.fix("model", "--prove", "--with", "hub==1.5")
        assert "no compiler" in done.stderr
        assert "no wheel for this Python were not tried, such as 1.0." in done.stdout
        history.pin("model", "hub>=1")
        assert "cannot install" not in apply(history, "model", "--with", "hub==1.0")
    assert history.versions()["hub"] == "1.0"


def test_a_plan_that_breaks_a_pin_names_the_releases_that_might_keep_it(dropped):
    for wheel in dropped.folder.glob("hub-1.*"):
        wheel.unlink()
    dropped.source_release("hub", "1.2")
    write_wheel(dropped.folder, "hub", "1.2", {"hub.py": ""}, tag="cp27-cp27m-win32")
    dropped.release("model", "2.0", "2025-01-01", "from hub import fetch", ["hub", "torch"])
    dropped.pin("model==1.0", "hub>=1")
    with dropped.served("uv"):
        said = " ".join(dropped.fix("--prove").stdout.split())
        for options in (("--keep", "hub"), ("--with", "hub<2")):
            assert "no wheel for this Python" not in " ".join(dropped.fix("--prove", *options).stdout.split())
    assert "gives up the pin model==1.0" in said
    assert "such as 1.2. To compile one, add `--with hub==VERSION`" in said


@pytest.mark.parametrize("seed", range(6))
def test_if_the_installer_can_install_a_version_that_passes_then_a_plan_is_found(env, seed):
    """The error names nothing, one release of `core` passes, and two other packages limit `core` and each other."""
    chance = random.Random(seed)
    env.torch()
    history = History(env)
    history.release("model", "1", "2020-01-01", "import core\nassert core.GOOD", ["core", "torch"], installed=True)
    good = chance.randint(1, 4)
    for version in range(1, 6):
        date, is_newest = f"{2019 + version}-06-01", version == 5
        history.release("core", str(version), date, f"GOOD = {version == good}", installed=is_newest)
        for name, others in (("left", ["core", "right"]), ("right", ["core"])):
            bounds = [f"{other}>={chance.randint(max(version - 3, 1), version)}" for other in others]
            history.release(name, str(version), date, requires=bounds, installed=is_newest)

    def pip(*words):
        return subprocess.run([env.python, "-m", "pip", *words], env=env.environ, capture_output=True, text=True)

    with history.served("uv" if seed % 3 else "pip", dates=history.dates if seed % 2 else {}):
        can_install = pip("install", "--dry-run", f"core=={good}", "left", "right").returncode == 0
        complaints = pip("check").stdout
        done = history.fix("model", "--apply", "--yes")
    assert (done.returncode == 0) == can_install == env.imports("model"), done.stderr
    assert pip("check").stdout == complaints


@both
def test_a_token_in_the_path_of_the_projects_index_is_not_printed(dropped, installer):
    with dropped.served(installer, auth=("me", "other")):
        dropped.pin(f"--index-url {dropped.env.variables['PIP_INDEX_URL'].replace('/simple', '/${TOKEN}/simple')}")
        dropped.env.variables["TOKEN"] = "s3cr3t"
        done = dropped.fix("--prove", "--keep", "model")
    assert "No plan passed" in done.stdout
    assert "s3cr3t" not in done.stdout + done.stderr
