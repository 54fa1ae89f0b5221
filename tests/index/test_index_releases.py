"""Releases, dates and tags; and what happens when a source fails."""

import gzip
import json
import socket
from datetime import datetime, timezone

import pytest
from kit.environment import write_wheel
from kit.index import JSON, index_of, serve

from torchdoctor.index import IndexUnreachable
from torchdoctor.model.machine import Host, Interpreter


def wheel(folder, version, tag="py3-none-any", name="my-lib"):
    return write_wheel(folder, name, version, {"my_lib.py": "x = 1"}, tag=tag).name


def versions(index, name="my-lib"):
    return [str(release.version) for release in index.releases(name)]


def day(*parts):
    return datetime(*parts, tzinfo=timezone.utc)


@pytest.mark.parametrize("form", ["json", "html"])
def test_only_what_can_be_installed_is_listed_and_everything_has_a_date(tmp_path, form):
    names = {version: wheel(tmp_path, version) for version in ("1.9", "1.10", "2.0rc1", "2.1", "2.2", "1.9+cpu")}
    wheel(tmp_path, "2.3", "cp312-cp312-manylinux2014_x86_64")
    (tmp_path / "My.Lib-0.5.tar.gz").write_bytes(b"source")
    dates = {names["1.9"]: "2023-05-06T01:30:00.5+02:00", names["2.1"]: "2024-02-01", "My.Lib-0.5.tar.gz": "2020-01-02"}
    options = {"yanked": [names["2.1"]], "requires_python": {names["2.2"]: ">=3.12", names["1.10"]: ">=3.6.*,<4"}}
    log = []
    with serve(tmp_path, form=form, dates=dates, log=log, **options) as url:
        index = index_of(url)
        assert versions(index, "My_Lib") == ["1.10", "1.9+cpu", "1.9"]
        assert [release.date for release in index.releases("my-lib")] == [None, *[day(2023, 5, 5, 23, 30)] * 2]
        assert index.date_of("my-lib", "0.5.0") == day(2020, 1, 2)
        assert index.date_of("my-lib", "2.1") == day(2024, 2, 1)
        assert index.date_of("my-lib", "not a version") is None
        assert index.releases("absent") == index.releases("../files") == index.limits() == []
    assert [path for path, _ in log] == ["/simple/my-lib/", "/simple/absent/"]


@pytest.mark.parametrize(
    ("interpreter", "host", "best"),
    [
        (("3.11.7", "x86_64"), Host("linux", libc="glibc", libc_version="2.28"), "cp311-cp311-manylinux_2_28_x86_64"),
        (("3.11.7", "x86_64"), Host("linux", libc="glibc", libc_version="2.17"), "cp311-cp311-manylinux2014_x86_64"),
        (("3.13.1", "x86_64"), Host("linux", libc="glibc", libc_version="2.17"), "cp39-abi3-manylinux1_x86_64"),
        (("3.13.1", "x86_64", True), Host("linux", libc="glibc", libc_version="2.17"), "py3-none-any"),
        (("3.11.7", "x86_64"), Host("linux", libc="musl"), "cp311-cp311-musllinux_1_1_x86_64"),
        (("3.11.7", "aarch64"), Host("macos", os_version="14.2.1"), "cp311-cp311-macosx_11_0_arm64"),
        (("3.11.7", "x86_64"), Host("macos", os_version="14.2.1", machine="aarch64"), "py3-none-any"),
        (("3.8.10", "x86_64"), Host("windows"), "cp38-cp38-win_amd64"),
    ],
)
def test_the_wheel_is_chosen_for_the_examined_interpreter(tmp_path, interpreter, host, best):
    platforms = ("manylinux_2_28_x86_64", "manylinux2014_x86_64", "musllinux_1_1_x86_64", "macosx_11_0_arm64")
    tags = [f"cp311-cp311-{platform}" for platform in platforms]
    for tag in (*tags, "cp39-abi3-manylinux1_x86_64", "cp38-cp38-win_amd64", "py3-none-any"):
        wheel(tmp_path, "1.0", tag)
    index = index_of((), Interpreter("", *interpreter), host, find_links=(tmp_path.as_uri(),))
    (release,) = index.releases("my-lib")
    assert release.wheel.filename == f"my_lib-1.0-{best}.whl"
    assert release.wheel.size == (tmp_path / release.wheel.filename).stat().st_size


def test_every_kind_of_source_is_merged_and_a_local_copy_is_preferred(tmp_path):
    dated = wheel(tmp_path / "web", "1.0")
    wheel(tmp_path / "a folder", "1.0")
    wheel(tmp_path / "a folder", "9.0", name="my-lib-extras")
    wheel(tmp_path / "page", "2.0")
    on_disk = wheel(tmp_path / "disk", "3.0")
    (tmp_path / "disk/my-lib").mkdir()
    (tmp_path / "disk/my-lib/index.html").write_text(f'<a href="../{on_disk}#sha256=00">x</a><a href="mailto:a">')
    with serve(tmp_path / "web", dates={dated: "2022-01-01"}) as web, serve(tmp_path / "page") as page:
        find_links = (page.replace("simple", "files/"), (tmp_path / "a folder").as_uri(), (tmp_path / "no").as_uri())
        index = index_of((web, (tmp_path / "disk").as_uri()), find_links=find_links)
        assert versions(index) == ["3.0", "2.0", "1.0"]
        assert [index.open(release).has_name("my_lib", "x") for release in index.releases("my-lib")] == [True] * 3
    oldest = index.releases("my-lib")[-1]
    assert (oldest.wheel.url[:5], oldest.date) == ("file:", day(2022, 1, 1))


def test_a_lack_of_dates_is_remarked(tmp_path):
    wheel(tmp_path, "1.0")
    with serve(tmp_path, dates={wheel(tmp_path, "1.0", name="other"): "2022-01-01"}) as url:
        index = index_of(url)
        index.releases("my-lib")
        assert index.limits() == ["the index gives no upload dates"]
        index.releases("other")
        assert index.limits() == ["the index gives no upload dates for my-lib"]


def test_a_compressed_page_is_read_and_cannot_point_at_local_files(tmp_path):
    files = [{"filename": wheel(tmp_path, "1.0"), "url": "/files/x"}]
    files.append({"filename": wheel(tmp_path, "2.0"), "url": (tmp_path / wheel(tmp_path, "2.0")).as_uri()})
    answer = (
        200,
        {"Content-Type": JSON, "Content-Encoding": "gzip"},
        gzip.compress(json.dumps({"files": files}).encode()),
    )
    with serve(tmp_path, answers={"/simple/my-lib/": answer}) as url:
        assert versions(index_of(url)) == ["1.0"]


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        ((503, {}, b""), "HTTP status 503"),
        ((401, {}, b""), "wants a login"),
        ((200, {"Content-Type": JSON}, b'{"files": [1]}'), "not a list of packages"),
        ((200, {"Content-Length": 1 << 40}, b""), "more than 64 MB"),
        ((200, {"Content-Length": 10}, b"stalls"), "did not answer in time"),
        ((302, {"Location": "/simple/my-lib/"}, b""), "redirects too many times"),
    ],
)
def test_a_broken_index_is_reported_in_one_line_and_not_asked_again(tmp_path, answer, why):
    log = []
    with serve(tmp_path, answers={"/simple/my-lib/": answer}, log=log) as url:
        index = index_of(url.replace("//", "//me:secret@"), timeout=1)
        for name in ("my-lib", "other"):
            with pytest.raises(IndexUnreachable, match=why) as caught:
                index.releases(name)
    assert {path for path, _ in log} == {"/simple/my-lib/"}
    assert index.limits() == str(caught.value).splitlines()
    assert "secret" not in str(caught.value)


@pytest.fixture
def dead_url():
    with socket.socket() as reserved:  # bound and not listening
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}/simple"


def test_pip_passes_over_a_dead_index_and_uv_does_not(tmp_path, dead_url):
    wheel(tmp_path, "1.0")
    with serve(tmp_path) as url:
        index = index_of((dead_url, url), timeout=1)
        assert (versions(index), versions(index, "absent")) == (["1.0"], [])
        assert index.limits()[0].startswith("cannot reach 127.0.0.1:")
        with pytest.raises(IndexUnreachable):
            index_of((dead_url, url), timeout=1, first_index_only=True).releases("my-lib")


def test_with_no_network_a_local_folder_answers_for_what_it_has(tmp_path, dead_url):
    wheel(tmp_path, "1.0")
    index = index_of(dead_url, timeout=1, find_links=(tmp_path.as_uri(),))
    assert versions(index) == ["1.0"]
    with pytest.raises(IndexUnreachable, match="cannot reach"):
        index.releases("other")
