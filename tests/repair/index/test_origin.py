"""The rules for tags, and for public indexes, which no local server can stand for."""

import pytest
from packaging.version import Version

from torchdoctor.collect.index_settings import Settings
from torchdoctor.project.sources import PYPI
from torchdoctor.repair.index.errors import IndexUnreadable
from torchdoctor.repair.index.forks import why_fork
from torchdoctor.repair.index.origin import InUse, Listing, Pages, origin_of
from torchdoctor.repair.index.pages import Link
from torchdoctor.repair.index.session import Session
from torchdoctor.repair.index.sources import Source


def listing(url, *versions, sha256="", is_flat=False):
    files = {Version(one): [Link(f"lib-{one}.tar.gz", url, sha256=sha256 and sha256 + one)] for one in versions}
    return Listing(Source(url, Session(Settings(offline=True)), is_flat), files, lambda links: iter(()))


@pytest.mark.parametrize(("installed", "is_allowed"), [("3.0", True), ("2.0", True), ("2.0.post1", False)])
def test_a_folder_of_wheels_needs_no_installed_release_but_may_hold_a_forks_upstream(installed, is_allowed):
    folder = listing("file:///wheels", "1.0", "2.0", is_flat=True)
    assert origin_of(Pages([folder]), InUse(installed)).allows("1.0") == is_allowed


def test_a_new_package_comes_from_the_private_index_and_not_from_pypi():
    origin = origin_of(Pages([listing("https://example.com/simple", "1.0"), listing(PYPI, "9.0")]), InUse())
    assert (origin.allows("1.0"), origin.allows("9.0")) == (True, False)


@pytest.mark.parametrize("url", ["https://download.pytorch.org/whl/cpu", "https://www.piwheels.org/simple"])
@pytest.mark.parametrize("in_use", [InUse(), InUse("2.0")])
def test_an_index_of_public_builds_excludes_none_of_pypis_releases(url, in_use):
    origin = origin_of(Pages([listing(url, "1.0"), listing(PYPI, "1.0", "2.0")]), in_use)
    assert (origin.to_exclude(in_use.installed), origin.doubt) == ([], "")


@pytest.mark.parametrize(
    ("installed", "other", "is_allowed"),
    [
        ("2.0+cuda11.cudnn86", "1.0+cuda12.cudnn89", False),
        ("2.0+gpu", "1.0", False),
        ("2.0+acme.2", "1.0+acme.1", True),
        ("2.0+rocm6.1", "1.0+rocm6.4", False),
        ("2.1.dev3+g1a2b3c4.d20240101", "2.0+g5d6e7f8", True),
        ("2.0+g1a2b3c4", "1.0", False),
    ],
)
def test_a_tag_is_kept_apart_from_commits_and_numbers(installed, other, is_allowed):
    origin = origin_of(Pages([listing("https://example.com/simple", installed, other)]), InUse(installed))
    assert origin.allows(other) == is_allowed


@pytest.mark.parametrize(
    ("version", "is_fork"),
    [
        ("2.0", False),
        ("2.0+cpu", False),
        ("2.2+cu121", False),
        ("2.2.dev20240101", False),
        ("2.3.dev20240101+cpu", False),
        ("2.0+pt21cpu", False),
        ("2.0+cpu.cxx11.abi", False),
        ("2.0+cu12torch2.4cxx11abiFALSE", False),
        ("2.0.post1", True),
        ("1.1.dev3+cpu", True),
        ("2.0.post1+cu121", True),
        ("2.0a0+git1234567", True),
        ("2.0+1234567", True),
        ("2.0+cu121.1", True),
        ("2.0+rocm6.4.git1ded221", True),
    ],
)
@pytest.mark.parametrize("default", [PYPI, "https://example.com/proxy"])
def test_a_fork_of_torch_is_told_from_a_build_by_its_version(default, version, is_fork):
    mirror = listing("https://example.com/whl/cpu", "1.0", "1.0+cpu", "1.1.dev3+cpu", "2.3.dev20240101+cpu")
    pages = Pages([listing(default, "1.0", "2.0", "2.0+cu118"), mirror])
    assert bool(why_fork("xformers", pages, InUse(version))) == is_fork


@pytest.mark.parametrize(
    ("pin", "is_down", "is_fork"),
    [("2.0+acme", False, True), ("1.0.post4", False, False), ("2.0.1", True, True), ("2.0+cu118", True, False)],
)
def test_a_pin_that_no_index_has_is_a_fork_only_if_one_cannot_be_read(pin, is_down, is_fork):
    failures = {listing("https://example.com/simple").source: IndexUnreadable("502")} if is_down else {}
    pages = Pages([listing(PYPI, "1.0", "2.0")], failures)
    assert bool(why_fork("xformers", pages, InUse("1.0", wanted=f"=={pin}"))) == is_fork


@pytest.mark.parametrize(
    ("name", "version", "listed", "is_fork"),
    [
        ("torchvision", "0.22.0.post1", "0.22.0.post1", True),
        ("torchvision", "0.22.0", "0.23.0", False),
        ("torchvision", "0.2.2.post3", "0.2.2.post3", False),
        ("torch", "1.0.1.post2", "1.0.1.post2", False),
    ],
)
def test_the_tables_tell_a_fork_on_the_only_index(name, version, listed, is_fork):
    assert bool(why_fork(name, Pages([listing("https://example.com/simple", listed)]), InUse(version))) == is_fork


def test_two_partial_mirrors_need_no_release_in_common():
    parts = [listing(f"https://example.com/{version}", version, sha256="a") for version in ("1.0", "2.0")]
    assert origin_of(Pages([*parts, listing(PYPI, "1.0", "2.0", "3.0", sha256="a")]), InUse()).doubt == ""
