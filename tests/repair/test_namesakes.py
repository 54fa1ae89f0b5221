"""A private package is never replaced by a stranger's package of the same name, and can still move."""

from contextlib import contextmanager

import pytest
from kit.drift import History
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

    def fix_program(self, program, pins, *arguments, installer="pip", has_keyring=False, **public_options):
        (self.env.project / "train.py").write_text(program)
        auth = ("me", "secret") if has_keyring else None
        with self.served(installer, **public_options), serve(self.private, dates=self.dates, auth=auth) as url:
            if has_keyring:
                self.use_keyring()
                url = url.replace("//", "//me@")
            self.pin(f"--extra-index-url {url}", *pins)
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
    ("arguments", "options"),
    [((), {}), ((), {"installer": "uv"}), (("--may-change", "fetcher"), {"has_keyring": True})],
    ids=["pip", "uv", "keyring"],
)
def test_a_private_package_moves_within_its_own_index(indexes, arguments, options):
    with indexes.privately():
        indexes.release("fetcher", "1.0", "2021-01-01", installed=True)
        indexes.release("fetcher", "1.1", "2022-01-01", "new = 1")
    for version in ("0.1", "9.0"):
        indexes.release("fetcher", version, "2024-01-01", STRANGER)
    said = indexes.fix_program("from fetcher import new", ["fetcher"], *arguments, **options)
    assert indexes.versions() == {"fetcher": "1.1"}, said


def test_a_stranger_with_the_same_version_is_told_by_its_files(indexes):
    for version in ("1.0", "9.0"):
        indexes.release("fetcher", version, "2024-01-01", STRANGER)
    with indexes.privately():
        indexes.release("fetcher", "1.0", "2021-01-01", installed=True)
    said = indexes.fix_program("from fetcher import new", ["fetcher"], "--may-change", "fetcher")
    assert indexes.versions() == {"fetcher": "1.0"}
    assert "They may be another project's, since yours comes from another source." in said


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


def test_builds_of_a_public_package_are_no_namesakes(indexes):
    with indexes.privately():
        indexes.release("vision", "2.0+cpu", "2025-01-01", installed=True)
    indexes.release("vision", "1.0", "2021-01-01", "old = 1")
    indexes.release("vision", "2.0", "2025-01-01")
    indexes.fix_program("from vision import old", ["vision"])
    assert indexes.versions() == {"vision": "1.0"}


def test_a_public_index_that_only_pip_can_read_gives_no_private_package(indexes):
    with indexes.privately():
        indexes.release("fetcher", "1.0", "2021-01-01", installed=True)
        indexes.release("fetcher", "1.1", "2022-01-01", "new = 1")
    indexes.release("fetcher", "9.0", "2024-01-01", STRANGER)
    refusal = [(429, {"Retry-After": "3600"}, b"")]  # to our reader, which asks first
    indexes.fix_program("from fetcher import new", ["fetcher"], answers={"/simple/fetcher/": refusal})
    assert indexes.versions() == {"fetcher": "1.1"}


@pytest.mark.parametrize(("pin", "is_installed"), [("fetcher~=1.0", False), ("fetcher==1.0", False), ("fetcher", True)])
def test_a_release_that_no_index_has_is_replaced_only_if_the_user_says_so(indexes, pin, is_installed):
    if is_installed:
        indexes.env.add("fetcher", "1.0", {"fetcher.py": ""})
    for version in ("0.1", "9.0"):
        indexes.release("fetcher", version, "2024-01-01", STRANGER)
    before = indexes.versions()
    said = indexes.fix_program("from fetcher import new", [pin], installer="uv")
    assert (indexes.versions(), "add `--may-change fetcher`" in said) == (before, True)
    indexes.fix_program("from fetcher import new", [pin], "--may-change", "fetcher", installer="uv")
    assert indexes.versions() == {"fetcher": "9.0"}
