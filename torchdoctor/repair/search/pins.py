"""What the user and the project ask for, and so which versions a search must keep."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchdoctor.collect.index_settings import Settings
from torchdoctor.collect.project import examine_project
from torchdoctor.model.errors import InputError
from torchdoctor.model.grouping import distinct
from torchdoctor.model.names import canonical, public
from torchdoctor.model.packages import Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.requirements import pins_of
from torchdoctor.project.index_options import listed_only_elsewhere
from torchdoctor.repair.installed import Packages
from torchdoctor.repair.installers import InstallerOnCopy


@dataclass(frozen=True)
class Options:
    keep: Sequence[str] = ()
    may_change: Sequence[str] = ()
    with_packages: Sequence[Requirement] = ()
    with_urls: Sequence[Requirement] = ()
    writable: Sequence[str] = ()  # the real paths that a trial may write to
    programs: Sequence[str] = ()  # whose projects count too
    trusted: Sequence[str] = ()  # the packages that may come from any of the sources


class Pins:
    """A pin that is met at the start must stay met. Any other may be replaced, and the plan then says so."""

    def __init__(self, snapshot: Snapshot, start: Packages, options: Options) -> None:
        self.start, self._trusted = start, set(map(canonical, options.trusted))
        project, self.index_options, urls, self._lists = examine_project(snapshot, options.programs)
        if project.rival_indexes:
            raise InputError(
                f"{' and '.join(project.rival_indexes)} name different indexes, so a fix could take a package from the "
                "wrong index. Name the same ones in each, or move aside the file that is not for this environment"
            )
        self.as_read = project
        self.from_urls = [*options.with_urls, *urls]
        # The installer keeps to its own constraints, and --may-change cannot lift them.
        entries = list(pins_of(replace(snapshot, project=replace(project, constraints=()))))
        self._elsewhere = {*project.sources, *(wanted.key for wanted in self.from_urls)}
        self.dependencies = distinct(entries)
        self.asked_for = [entry for entry in entries if entry.is_required and not entry.conda]
        self.listed = distinct(entry.requirement for entry in self.asked_for if entry.name not in self._elsewhere)

        for name in map(canonical, options.keep):
            if name not in start:
                raise InputError(f"--keep names {name}, which is not installed")
        self.kept = [Requirement(name, f"=={public(start[name].version)}") for name in map(canonical, options.keep)]
        self.released = released = set(map(canonical, options.may_change))
        if unknown := released - start.keys() - {entry.name for entry in entries}:
            raise InputError(f"--may-change names {min(unknown)}, which is neither installed nor pinned")
        self._pins = distinct(entry.requirement for entry in entries if entry.name not in released)
        self.project = {pin.key for pin in self._pins if pin.specifier}
        self.files = distinct(entry.file for entry in entries if entry.name in self.project and entry.specifier)

    def check_sources(self, installer: InstallerOnCopy) -> None:
        """Raise InputError if any install could bring a stranger's package in place of a listed one.

        An installed package that meets its pins is no reason, since it is known by its files on any index.
        """
        has_urls = any(wanted.key not in self.start for wanted in self.from_urls)
        names = listed_only_elsewhere(self._lists, lambda options: installer.is_safe_for(options, has_urls=has_urls))
        names -= self._trusted
        # An optional one counts too, since any new release may require it.
        listed = [*self.dependencies, *(entry for entry in self.as_read.dependencies if entry.name not in self.start)]
        if unmet := [entry for entry in listed if entry.name in names and not self.start.meets(entry.requirement)]:
            first, options = unmet[0], " ".join(distinct(f"--trust {entry.name}" for entry in unmet))
            kind = "extra" if first.extra else "group"
            part = f", with the {kind} {first.extra or first.group}" if first.is_optional else ""
            raise InputError(
                f"{first.file} lists {first.requirement}, which a fix could take from a stranger, through the indexes "
                f"of another file or of uv's settings.\nInstall it as you install the project{part}, and run this "
                f"again. For public packages, add `{options}` instead."
            )

    def in_force(self, packages: Packages, *, may_break: bool) -> list[Requirement]:
        """Return the constraints for the next install."""
        pins = [pin for pin in self._pins if pin.specifier and not may_break]
        pins = [pin for pin in pins if pin.key not in packages or (self.start.meets(pin) and packages.meets(pin))]
        return [*self.kept, *pins]

    def broken_in(self, packages: Packages) -> list[Requirement]:
        """Return those that were met at the start, and no longer are."""
        return [pin for pin in (*self.kept, *self._pins) if self.start.meets(pin) and not packages.meets(pin)]

    def replaced_in(self, packages: Packages) -> list[Requirement]:
        """Return those that were not met at the start, and whose package now has yet another version."""
        changed = [name for name in packages.changed_since(self.start) if name in packages]
        return [
            pin for pin in self._pins if pin.key in changed and not self.start.meets(pin) and not packages.meets(pin)
        ]

    def comes_from_elsewhere(self, name: str) -> bool:
        """Return whether the project takes it from a URL, a folder or an index of its own."""
        return name in self._elsewhere

    def is_tied_to_source(self, name: str, settings: Settings) -> bool:
        """Return whether uv keeps it to a source of its own. It merges find-links with the first index that has it."""
        first = Settings(indexes=() if settings.find_links else settings.indexes[:1])
        named = [entry.name for entry in self.as_read.dependencies if entry.index or entry.path]
        named += [wanted.key for wanted in self.from_urls]
        is_tied = name in named or first.has_source(self.as_read.sources.get(name, ""))
        return settings.first_index_only and name in self._elsewhere and is_tied
