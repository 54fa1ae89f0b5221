"""Build torchdoctor.pyz: one file with every dependency, for Python 3.9 and later on any system."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
import zipapp
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    output = Path(sys.argv[1] if len(sys.argv) > 1 else ROOT / "dist" / "torchdoctor.pyz")
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        wheels, app = Path(scratch, "wheels"), Path(scratch, "app")
        pip = [sys.executable, "-m", "pip", "--quiet"]
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", wheels, ROOT], check=True)
        oldest = ["--python-version", "3.9", "--only-binary", ":all:", "--no-compile"]
        # pip judges markers by its own Python, and so would leave out tomli.
        requirements = [f"{next(wheels.iterdir())}[formats]", "tomli"]
        subprocess.run([*pip, "install", *oldest, "--platform", "any", "--target", app, *requirements], check=True)
        shutil.rmtree(app / "bin", ignore_errors=True)
        zipapp.create_archive(app, output, "/usr/bin/env python3", "torchdoctor.__main__:main", compressed=True)
    print(output)


if __name__ == "__main__":
    main()
