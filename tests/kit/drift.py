"""An environment that time has broken, with the index that holds every release of its packages."""

import os
import shutil
import sysconfig
from contextlib import contextmanager

from kit.environment import write_wheel
from kit.index import serve

_BUILD_SYSTEM = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
_BACKEND = """
import glob, os, shutil
def build_wheel(folder, *arguments, **options):
    return os.path.basename(shutil.copy(glob.glob("*.whl")[0], folder))
"""


class History:
    installer = "pip"

    def __init__(self, env):
        self.env, self.folder, self.dates = env, env.root / "wheels", {}
        self.folder.mkdir()
        self._mark_torch(self.installer)

    def _mark_torch(self, installer):
        for folder in self.env.site.glob("torch-*.dist-info"):
            (folder / "INSTALLER").write_text(installer)

    def release(self, name, version, date, code="", requires=(), *, installed=False, files=None):
        files = files or {f"{name}/__init__.py": code}
        self.dates[write_wheel(self.folder, name, version, files, requires).name] = date
        if installed:
            self.env.add(name, version, files, requires)

    def source_release(self, name, version, backend=_BACKEND):
        """An archive whose own backend makes the wheel, so that building it needs nothing else."""
        source = self.env.folder(f"{name}-{version}", {"pyproject.toml": _BUILD_SYSTEM, "backend.py": backend})
        write_wheel(source, name, version, {f"{name}.py": ""})
        shutil.make_archive(str(self.folder / source.name), "gztar", source.parent, source.name)

    def pin(self, *lines):
        (self.env.project / "requirements.txt").write_text("\n".join(lines))

    @contextmanager
    def served(self, installer=None, **options):
        installer = installer or self.installer
        with serve(self.folder, **{"dates": self.dates, **options}) as url:
            self.env.variables |= {
                "PIP_INDEX_URL": url,
                "PIP_EXTRA_INDEX_URL": "",
                "PIP_FIND_LINKS": "",
                "PIP_CONSTRAINT": "",
                "PIP_CONFIG_FILE": os.devnull,
                "PIP_DISABLE_PIP_VERSION_CHECK": "1",
                "UV_DEFAULT_INDEX": url,
                "UV_NO_CONFIG": "1",
                "UV_CACHE_DIR": self.env.root / "tmp" / "uv",
                "NO_PROXY": "127.0.0.1",
            }
            if installer == "uv":
                self.env.variables["PATH"] = f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"
            self._mark_torch(installer)
            yield

    def use_keyring(self):
        """Give both installers a keyring that has the login me:secret."""
        script = """case "$*" in *json*) echo '{"username": "me", "password": "secret"}';; *) echo secret;; esac"""
        tools = self.env.folder("keyring-bin", {"keyring": f"#!/bin/sh\n{script}\n"})
        (tools / "keyring").chmod(0o755)
        self.env.variables |= {"PIP_KEYRING_PROVIDER": "subprocess", "UV_KEYRING_PROVIDER": "subprocess"}
        self.env.variables["PATH"] = f"{tools}:{self.env.environ['PATH']}"

    def versions(self):
        stems = (folder.stem.partition("-") for folder in self.env.site.glob("*.dist-info"))
        return {name: version for name, _, version in stems if name not in ("pip", "torch")}

    def fix(self, *arguments):
        return self.env.doctor("fix", *arguments)


def with_dropped_name(env):
    """model 1.0 uses hub.download, which hub has from 1.0 to 1.2."""
    env.torch()
    history = History(env)
    history.release("model", "1.0", "2023-01-01", "from hub import download", ["hub", "torch"], installed=True)
    for version, date in (("1.0", "2022-12-01"), ("1.1", "2023-06-01"), ("1.2", "2024-01-01")):
        history.release("hub", version, date, "def download(): pass")
    history.release("hub", "2.0", "2024-06-01", "def fetch(): pass")
    history.release("hub", "2.1", "2025-01-01", "def fetch(): pass", installed=True)
    return history
