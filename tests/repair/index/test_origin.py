"""The rules for PyPI and the public indexes of builds, which no local server can stand for."""

import pytest
from packaging.version import Version

from torchdoctor.repair.index.origin import InUse, Listing, Pages, origin_of
from torchdoctor.repair.index.pages import Link
from torchdoctor.repair.index.session import Session
from torchdoctor.repair.index.settings import PYPI, Settings
from torchdoctor.repair.index.sources import Source


def listing(url, *versions):
    files = {Version(version): [Link(f"lib-{version}.tar.gz", url)] for version in versions}
    return Listing(Source(url, Session(Settings(offline=True)), is_flat=False), files, lambda links: iter(()))


def test_a_new_package_comes_from_the_private_index_and_not_from_pypi():
    origin = origin_of(Pages([listing("https://example.com/simple", "1.0"), listing(PYPI, "9.0")]), InUse())
    assert (origin.allows("1.0"), origin.allows("9.0")) == (True, False)


@pytest.mark.parametrize("url", ["https://download.pytorch.org/whl/cpu", "https://www.piwheels.org/simple"])
@pytest.mark.parametrize("in_use", [InUse(), InUse("2.0")])
def test_an_index_of_public_builds_excludes_none_of_pypis_releases(url, in_use):
    origin = origin_of(Pages([listing(url, "1.0"), listing(PYPI, "1.0", "2.0")]), in_use)
    assert (origin.to_exclude(in_use.installed), origin.doubt) == ([], "")
