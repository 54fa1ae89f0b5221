"""The builds of torch's companions that are published, as they were read from their wheels."""

from __future__ import annotations

from dataclasses import dataclass

from torchdoctor.knowledge import table
from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model.names import numbers


@dataclass(frozen=True)
class CompanionRelease:
    version: str
    torch: str  # the specifier in its metadata
    python: list[str]  # the oldest, and the newest if there is one
    pypi: dict[str, str]  # by platform, the variant of PyPI's wheel
    index: dict[str, str] | None = None  # by variant, the platforms on PyTorch's index, once that was read

    def is_on_pypi(self, platform: str, variant: str = "") -> bool:
        """Return whether PyPI has this release for the platform and variant. With no variant, any will do."""
        if "any" in self.pypi:
            return True
        return platform in self.pypi and variant in ("", self.pypi[platform])

    def is_on_index(self, platform: str, variant: str) -> bool:
        return self.index is not None and platform in self.index.get(variant, "").split()

    def installs_on(self, python: str) -> bool:
        oldest, newest = self.python
        version = numbers(python)[:2]
        return not version or numbers(oldest) <= version <= (numbers(newest) or version)


def releases_of(name: str, specifier: str) -> list[CompanionRelease]:
    """Newest first."""
    rows = table("companion_wheels")["packages"][name]["releases"]
    return [CompanionRelease(version, **rows[version]) for version in reversed(rows) if satisfies(version, specifier)]


def always_names_torch(name: str) -> bool:
    """Return whether every release of the package declares which torch it needs.

    If not, an installer that is left to choose takes a release that names none, whatever the torch.
    """
    return all(release.torch for release in releases_of(name, ""))


def pins_of(name: str) -> dict[str, str]:
    """A specifier for each torch version that one of its releases asks for."""
    return dict(table("companion_wheels")["packages"].get(name, {}).get("for_torch", {}))


def is_folder_read(name: str, variant: str) -> bool:
    """Whether the table has all of its wheels in this folder of PyTorch's index."""
    return variant in table("companion_wheels")["packages"][name]["folders_read"]


def platforms_on_page(publisher: str, release: str, variant: str, name: str) -> list[str] | None:
    """Return the platforms for which a page of wheels has the package. None if the page was not read."""
    page = table("companion_wheels")["pages"].get(publisher, {}).get(f"{release}+{variant}")
    return None if page is None else list(page.get(name, "").split())
