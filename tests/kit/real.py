"""Fetching real packages."""

import os
import subprocess
import sys
import zipfile

TORCH = "2.13.0"
# PyPI has no CPU build for Linux. Where pip has that wheel already, set TORCH_INDEX to nothing.
_INDEX = os.environ.get("TORCH_INDEX", "https://download.pytorch.org/whl/cpu")
_INDEX_OPTIONS = ("--extra-index-url", _INDEX) if _INDEX else ()
CPU_TORCH = (f"torch=={TORCH}+cpu", *_INDEX_OPTIONS)


def pip(verb, *arguments, python=sys.executable):
    options = ["--no-compile"] if verb == "install" else []
    subprocess.run([python, "-m", "pip", "--quiet", verb, *options, *arguments], check=True)


def for_platform(platform):
    return "--platform", platform, "--python-version", "3.11", "--only-binary", ":all:"


def download(folder, platform, requirement):
    folder = folder / f"{requirement}-{platform}"
    if not folder.exists():
        pip("download", "--no-deps", "--dest", folder, *for_platform(platform), requirement)
    return next(folder.glob("*.whl"))


def unzip(wheel, folder):
    """Without the headers and static libraries, which are large and are never loaded."""
    with zipfile.ZipFile(wheel) as archive:
        members = [name for name in archive.namelist() if "/include/" not in name and not name.endswith(".lib")]
        archive.extractall(folder, members)
    return folder
