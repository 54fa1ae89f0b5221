"""The base class of the installers that take pip's options."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from torchdoctor.model import paths
from torchdoctor.model.report import Run
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning import overlay
from torchdoctor.planning.operations import Compile, Install, PipOperation, names_of
from torchdoctor.project.sources import index_options, words_of

_ALONE = ("--force-reinstall", "--no-deps")


class Installer:
    name: str

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.in_overlay = overlay.is_needed(snapshot)
        self.python = snapshot.interpreter.executable or "python"
        if self.in_overlay:
            self.python = overlay.python(snapshot)

    @staticmethod
    def suits(snapshot: Snapshot) -> bool:
        raise NotImplementedError

    def install(self) -> tuple[str, ...]:
        """Return the words that come before the options and the requirements."""
        raise NotImplementedError

    def uninstall(self) -> tuple[str, ...]:
        raise NotImplementedError

    def index_folder(self) -> str:
        """Return the folder whose settings its commands select, if any."""
        return ""

    def index_options(self) -> list[str]:
        """Return the options that select the project's indexes."""
        return list(self.snapshot.project.index_options)

    def upgrading(self, names: Sequence[str]) -> list[str]:
        return ["--upgrade"]

    def reinstalling(self, names: Sequence[str]) -> list[str]:
        return ["--force-reinstall"]

    def from_index(self, url: str) -> list[str]:
        return ["--index-url", url]

    def variables_for(self, install: Install) -> dict[str, str]:
        return {}

    def dry_run(self, install: Install) -> Run:
        """Return a command that changes nothing, and fails if the install would."""
        step = self._install(replace(install, reinstall=True))
        return replace(step, argv=(*step.argv, "--dry-run"))

    def preparation(self) -> list[Run]:
        """Return the commands that must run before any install."""
        return []

    def notes(self) -> list[str]:
        if overlay.pip_overrules_system(self.snapshot):
            return ["--break-system-packages is needed because pip installed torch into the system's Python."]
        return []

    def commands(self, operation: PipOperation) -> list[Run]:
        if isinstance(operation, Install):
            return [self._install(operation)]
        if isinstance(operation, Compile):
            return [self._compile(operation)]
        if self.in_overlay:  # the overlay's own copy hides the other
            return []
        return [Run((*self.uninstall(), *self._override(), operation.name)) for _ in range(operation.times)]

    def placement(self, location: str) -> list[str]:
        """Return the options that install a package where it is now, if that is outside site-packages."""
        if self.in_overlay:
            return []
        if location and not paths.is_site(location) and location != self.snapshot.interpreter.prefix:
            return ["--target", location, "--upgrade"]
        return self._override()

    def _install(self, install: Install) -> Run:
        options = self.placement(install.location)
        # In a plain folder pip sees nothing as installed, and would fetch a second torch.
        is_alone = install.force or ("--target" in options and not install.has_torch)
        if is_alone:
            options += _ALONE
        elif install.reinstall:
            options += self.reinstalling(names_of(install))
        words = list(map(str, install.requirements))
        if install.upgrade:
            words = [str(replace(wanted, specifier="")) for wanted in install.requirements]
            options += [] if "--upgrade" in options else self.upgrading(names_of(install))
        if install.index:
            options += self.from_index(install.index)
        elif install.page:
            options += ["--no-index", "--find-links", install.page]
        else:
            options += self._projects_index(names_of(install) if install.force else [])
        holds = [] if is_alone else map(str, install.holds)
        return Run((*self.install(), *options, *words, *holds), self.variables_for(install))

    def _projects_index(self, alone: Sequence[str]) -> Sequence[str]:
        """Return the index options.

        The packages in `alone` come without dependencies, so they may use their own index.
        """
        project = self.snapshot.project
        sources = {project.sources.get(name, "") for name in alone}
        if len(sources) != 1 or not (source := sources.pop()):
            return self.index_options()
        options = words_of(index_options(source))
        return self.from_index(source) if "--index-url" in options else options

    def _compile(self, build: Compile) -> Run:
        # An isolated build finds no torch, and the cache does not know which torch a wheel was for.
        options = [*self.placement(build.location), *_ALONE, "--no-build-isolation", "--no-cache-dir"]
        if not build.origin:
            options += self._projects_index([build.requirement.key])
            what = ["--no-binary", build.requirement.name, str(build.requirement)]
        else:
            what = ["-e", build.origin] if build.editable else [build.origin]
        return Run((*self.install(), *options, *what), build.env)

    def _override(self) -> list[str]:
        return ["--break-system-packages"] if overlay.pip_overrules_system(self.snapshot) else []


def has_pip(snapshot: Snapshot) -> bool:
    """Return whether pip is installed. Also true where that is unknown, as with pasted text or another system."""
    return not snapshot.interpreter.prefix or snapshot.package("pip") is not None
