"""We read the index that the real installer uses. Each server has another version, which shows which was read."""

import os
import platform
import subprocess
import sys
from contextlib import ExitStack

import pytest
from kit.environment import write_files, write_wheel
from kit.index import serve

from torchdoctor.collect.pip_config import pip_options
from torchdoctor.collect.pip_settings import pip_settings
from torchdoctor.collect.uv_settings import uv_settings
from torchdoctor.model.errors import InputError
from torchdoctor.model.machine import Host, Interpreter
from torchdoctor.repair.index import Index

PIP = {
    "variable over file": ({"home/.config/pip/pip.conf": "[install]\nindex-url={3}"}, {"PIP_INDEX_URL": "{1}"}, 1),
    "environment over user": (
        {"home/.pip/pip.conf": "[global]\nindex-url={3}", "env/pip.conf": "[global]\nindex_url = {2}"},
        {},
        2,
    ),
    "install over global": (
        {"home/.pip/pip.conf": "[install]\nindex-url={1}", "env/pip.conf": "[global]\nindex-url={2}"},
        {},
        1,
    ),
    "a chosen file hides the user's": (
        {"home/.pip/pip.conf": "[global]\nextra-index-url={3}", "project/my.conf": "[global]\nindex-url={1}"},
        {"PIP_CONFIG_FILE": "my.conf"},
        1,
    ),
    "extras are merged": ({"env/pip.conf": "[global]\nindex-url={1}\nextra-index-url=\n  {2}\n  {3}"}, {}, 3),
    "no index": ({}, {"PIP_INDEX_URL": "{3}", "PIP_NO_INDEX": "yes", "PIP_FIND_LINKS": "../1 ../2"}, 2),
    "netrc": ({"home/.netrc": "machine 127.0.0.1 login me password secret"}, {"PIP_INDEX_URL": "{4}"}, 4),
}
UV = {
    "variable over file": ({"project/uv.toml": 'index-url="{3}"'}, {"UV_DEFAULT_INDEX": "{1}"}, 1),
    "pip's settings are ignored": ({}, {"UV_INDEX_URL": "{1}", "PIP_EXTRA_INDEX_URL": "{3}"}, 1),
    "the first index wins": ({}, {"UV_INDEX_URL": "{3}", "UV_EXTRA_INDEX_URL": "{1} {2}"}, 1),
    "best match": ({}, {"UV_INDEX_URL": "{3}", "UV_INDEX": "{1}", "UV_INDEX_STRATEGY": "unsafe-best-match"}, 3),
    "a pyproject above, over the user's file": (
        {
            "pyproject.toml": '[[tool.uv.index]]\nurl="{2}"\ndefault=true',
            "project/pyproject.toml": "[tool.other]",
            "home/.config/uv/uv.toml": 'index-url="{3}"',
        },
        {},
        2,
    ),
    "the pip table": ({"project/uv.toml": 'index-url="{3}"\n[pip]\nindex-url="{1}"'}, {}, 1),
    "explicit": ({"project/uv.toml": 'index-url="{1}"\n[[index]]\nname="a"\nurl="{3}"\nexplicit=true'}, {}, 1),
    "no config": ({"project/uv.toml": '[[index]]\nurl="{3}"'}, {"UV_NO_CONFIG": "1", "UV_INDEX_URL": "{1}"}, 1),
    "no index": ({"uv.toml": 'index-url="{3}"\nno-index=true\nfind-links=["2"]'}, {}, 2),
    "a named login": (
        {},
        {"UV_DEFAULT_INDEX": "my-lab={4}", "UV_INDEX_MY_LAB_USERNAME": "me", "UV_INDEX_MY_LAB_PASSWORD": "secret"},
        4,
    ),
}
CASES = {
    f"{tool}: {name}": (tool, *case) for tool, cases in {"pip": PIP, "uv": UV}.items() for name, case in cases.items()
}


@pytest.fixture
def urls(tmp_path):
    switches = {1: {}, 2: {"form": "html", "metadata": True}, 3: {"ranges": False}, 4: {"auth": ("me", "secret")}}
    with ExitStack() as stack:
        urls = [None]
        for number, options in switches.items():
            wheel = write_wheel(tmp_path / str(number), "only-here", str(number), {"only_here.py": ""})
            urls.append(stack.enter_context(serve(wheel.parent, dates={wheel.name: "2024-01-01"}, **options)))
        yield urls


@pytest.mark.parametrize(("installer", "files", "variables", "expected"), CASES.values(), ids=CASES)
def test_we_find_the_release_that_the_installer_installs(env, urls, installer, files, variables, expected):
    write_files(env.root, {name: text.format(*urls) for name, text in files.items()})
    environ = {"HOME": str(env.root / "home"), "XDG_CONFIG_DIRS": str(env.root), "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    environ |= {name: value.format(*urls) for name, value in variables.items()}
    interpreter = Interpreter(version=platform.python_version(), machine="x86_64", prefix=str(env.prefix))
    index = Index(settings_in(env.project, installer, environ, env.python), interpreter, Host("linux"))
    assert set(index.settings.indexes) - {url.replace("//", "//me:secret@") for url in urls[1:]} <= set(urls)
    assert str(index.releases("only-here")[0].version) == str(expected)

    command = [env.python, "-m", "pip", "install"]
    if installer == "uv":
        command = [sys.executable, "-m", "uv", "pip", "install", "--python", env.python]
    subprocess.run([*command, "only-here"], env={**environ, "PATH": os.environ["PATH"]}, cwd=env.project, check=True)
    assert (env.site / f"only_here-{expected}.dist-info").is_dir()


def settings_in(folder, installer, environ, python):
    if installer == "uv":
        return uv_settings(environ, str(folder), "linux")
    listing = subprocess.check_output([python, "-m", "pip", "config", "debug"], env=environ, cwd=folder, text=True)
    return pip_settings(pip_options(listing, environ), environ, str(folder), "linux")


def settings_of(tmp_path, installer, **variables):
    environ = {"HOME": str(tmp_path), "XDG_CONFIG_DIRS": str(tmp_path), **variables}
    return settings_in(tmp_path, installer, environ, sys.executable)


def test_pips_own_proxy_and_certificate_win_over_the_general_ones(tmp_path):
    general = {"HTTPS_PROXY": "general:1", "REQUESTS_CA_BUNDLE": "general.pem", "PIP_CONFIG_FILE": os.devnull}
    settings = settings_of(tmp_path, "pip", **general)
    assert (settings.proxies, settings.certificates) == ({"https": "general:1"}, (str(tmp_path / "general.pem"),))
    settings = settings_of(tmp_path, "pip", **general, PIP_PROXY="own:1", PIP_CERT="own.pem")
    assert (settings.proxies, settings.certificates) == ({"all": "own:1"}, (str(tmp_path / "own.pem"),))


@pytest.mark.parametrize(
    ("installer", "file", "text"),
    [
        ("uv", "uv.toml", "index-url = http://me:secret@127.0.0.1"),
        ("uv", "uv.toml", 'index = ["http://me:secret@127.0.0.1"]'),
    ],
)
def test_broken_configuration_does_not_fall_back_to_pypi(tmp_path, installer, file, text):
    write_files(tmp_path, {file: text})
    with pytest.raises(InputError, match=installer) as caught:
        settings_of(tmp_path, installer)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(("installer", "variable"), [("pip", "PIP_DEFAULT_TIMEOUT"), ("uv", "UV_HTTP_TIMEOUT")])
def test_the_installers_timeout_is_ours(tmp_path, installer, variable):
    assert settings_of(tmp_path, installer, **{variable: "180"}).timeout == 180
