"""The four kinds of culprit."""

from __future__ import annotations

from torchdoctor.model.report import Culprit


def package(name: str) -> Culprit:
    return Culprit("package", name)


def file(path: str) -> Culprit:
    return Culprit("file", path)


def variable(name: str) -> Culprit:
    return Culprit("variable", name)


def system(name: str) -> Culprit:
    return Culprit("system", name)


NVIDIA_DRIVER = system("NVIDIA driver")
