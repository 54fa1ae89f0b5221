"""Tell a package from another project of the same name, such as a stranger's package on PyPI.

pip takes the highest version from any index, and nothing records where an installed package came from. So a package is
taken to come from the source that has the release in use, and from each source that shares a release with that one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from packaging.version import Version

from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.repair.index.pages import Link
from torchdoctor.repair.index.sources import Source


@dataclass(frozen=True, eq=False)
class Listing:
    """What one source has under a name."""

    source: Source
    files: dict[Version, list[Link]]

    def meets(self, specifier: str) -> bool:
        return any(satisfies(str(version), specifier) for version in self.files)

    def is_same_project_as(self, other: Listing) -> bool:
        """Return whether they share a file. Where no hashes can be compared, a release in any build is enough."""
        hashes = {link.filename: link.sha256 for links in other.files.values() for link in links if link.sha256}
        shared = [link for links in self.files.values() for link in links if link.sha256 and link.filename in hashes]
        if shared and not (self.source.has_own_builds or other.source.has_own_builds):
            return any(link.sha256 == hashes[link.filename] for link in shared)
        return bool({version.base_version for version in self.files} & {theirs.base_version for theirs in other.files})


def namesakes_among(listings: Sequence[Listing], in_use: Sequence[str]) -> list[Listing]:
    """Return the listings that may be of another project.

    `in_use` has specifiers of the release in use, and the first that any source meets counts. Of several sources that
    meet it, the first counts, and PyPI last. A find-links entry is the user's own choice of files.
    """
    in_order = sorted(listings, key=lambda listing: listing.source.is_pypi)
    own = next((listing for specifier in in_use for listing in in_order if listing.meets(specifier)), None)
    others = [listing for listing in listings if listing is not own and not listing.source.is_flat]
    return [listing for listing in others if own is None or not listing.is_same_project_as(own)]
