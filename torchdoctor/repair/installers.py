"""The user's pip or uv, run on a copy under the user's own configuration."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from torchdoctor.collect.index_settings import Settings
from torchdoctor.collect.pip_config import pip_options
from torchdoctor.collect.pip_settings import pip_settings
from torchdoctor.collect.project import without_secrets
from torchdoctor.collect.uv_options import IndexOptions
from torchdoctor.collect.uv_settings import uv_settings
from torchdoctor.model.errors import InputError
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Requirement
from torchdoctor.model.report import Edit, PlanStep, Run
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.installers import installer_for
from torchdoctor.planning.installers.uv import Uv
from torchdoctor.project.index_options import named_sources
from torchdoctor.project.requirements import with_variables
from torchdoctor.project.sources import PYPI, words_of
from torchdoctor.repair.edits import make_edit
from torchdoctor.repair.sandbox.commands import LONGEST_BUILD, CommandFailed, run_on
from torchdoctor.repair.sandbox.copies import Copy
from torchdoctor.repair.trial import packages_on

_NO_OPTIONS = IndexOptions()
_LONGEST_RESOLUTION = 1800.0  # seconds; pip can backtrack for hours, and may download whole wheels
_UV_INSTALLS = re.compile(r"^ [+~] ([\w.-]+)==(\S+)", re.MULTILINE)
# The options of pip that are compared with uv's, and those that make no difference to what is installed.
_NO_OBSTACLE_TO_UV = {
    *("index-url", "extra-index-url", "find-links", "no-index", "cert", "trusted-host", "constraint", "config-file"),
    *("break-system-packages", "cache-dir", "no-cache-dir", "compile", "disable-pip-version-check", "no-input"),
    *("progress-bar", "quiet", "retries", "root-user-action", "timeout", "require-virtualenv"),
}


class InstallerOnCopy:
    def __init__(
        self, snapshot: Snapshot, copy: Copy, environ: Mapping[str, str], index_options: IndexOptions = _NO_OPTIONS
    ) -> None:
        """`index_options` are the project's. Raises InputError if it cannot be used."""
        self._snapshot, self._copy, self._environ = snapshot, copy, environ
        words = (*index_options.for_uv, *index_options.for_pip)
        self._real_words = {without_secrets(word): with_variables(word) for word in words}
        self.commands = installer_for(snapshot)
        self._index_options = index_options.for_pip
        self.allows_source = True
        try:
            settings = self._settings()
        except CommandFailed as failure:
            raise InputError("\n".join([f"pip does not start: {failure}", *failure.last_lines(2)])) from None
        if folder := settings.install_folder:
            raise InputError(f"{self.commands.name} is set up to install into {folder}, so it cannot be kept to a copy")
        is_uv = self.commands.name == "uv"
        self._differs = is_uv and index_options.uv_differs
        if self._differs:  # so that the first index that has a name is compared with the others
            unknown = [(name, url) for name, url in index_options.uvs_sources if not settings.has_source(url)]
            extra = words_of((name.replace("--index-url", "--extra-index-url"), url) for name, url in unknown)
            settings = replace(settings.with_options(extra, snapshot.cwd), first_index_only=False)
        self._own_settings = settings
        self.settings = self._settings_with(index_options.for_uv if is_uv else index_options.for_pip)
        if snapshot.tools.project_manager == "uv":  # those options are from its lock, and it goes by its own settings
            named = Settings(indexes=tuple(snapshot.project.indexes.values()))
            explicit = [url for url in self.settings.indexes if named.has_source(url) and not settings.has_source(url)]
            self.settings = replace(self.settings, indexes=(*explicit, *settings.indexes))
        self._is_old_pip = False

    def is_safe_for(self, options: Sequence[str], *, has_urls: bool) -> bool:
        """Return whether a private package of a file with these index options would come from its own source."""
        if self._differs:
            return False
        if tuple(options) == tuple(self._index_options):
            return True
        alone = self._settings_with(options)
        own, used = (named_sources([*each.indexes, *each.find_links]) for each in (alone, self.settings))
        private = own - {PYPI}
        # uv asks an extra index first, and looks no further. What a URL requires is not resolved before its install.
        are_compared = self.commands.name != "uv" and not has_urls
        return not private or (private <= used and (used <= own or are_compared))

    def run(self, steps: Iterable[PlanStep], environ: Mapping[str, str], timeout: float = LONGEST_BUILD) -> str:
        """Run a plan's commands and make its edits. Returns what they printed, or raises CommandFailed."""
        output = ""
        for step in steps:
            if isinstance(step, Run):
                argv = tuple(self._real_words.get(word, word) for word in step.argv)
                try:
                    output += run_on(self._copy, replace(step, argv=argv), environ, timeout)
                except CommandFailed as failure:
                    raise CommandFailed(str(failure), self.without_secrets(failure.output)) from None
            elif isinstance(step, Edit):
                make_edit(step, self._copy.translate(step.file))
        return output

    def without_secrets(self, text: str) -> str:
        """Put back the name of each variable that the project's index options use."""
        for name in re.findall(r"\$\{(\w+)\}", " ".join(self._index_options)):
            text = text.replace(os.environ[name], f"${{{name}}}") if os.environ.get(name) else text
        return text

    def resolve(
        self, wanted: Sequence[Requirement], constraints: Iterable[Requirement], from_source: Iterable[str]
    ) -> dict[str, str]:
        """Return the versions that it would install, by name. Raises CommandFailed with its own explanation."""
        scratch = Path(self._copy.installers.scratch)
        constraints_file, report = scratch / "constraints.txt", scratch / "report.json"
        constraints_file.write_text("".join(f"{bound.name}{bound.specifier}\n" for bound in constraints), "utf-8")
        # An old release with no wheel can compile for minutes, only to fail.
        options = ["--only-binary", ":all:", *(word for name in from_source for word in ("--no-binary", name))]
        options += ["--constraint", constraints_file.as_uri(), *self.commands.index_options()]
        # On the command line, a constraints file may take the place of the configured ones.
        options += [word for file in self.settings.constraint_files for word in ("--constraint", file)]
        words = (*self.commands.install(), *options, *map(str, wanted))
        if self.commands.name == "uv":
            output = self.run([Run((*words, "--dry-run", "--color", "never"))], self._environ)
            return {canonical(name): version for name, version in _UV_INSTALLS.findall(output)}
        if self._is_old_pip:
            return self._resolve_by_installing(Run(words))
        try:
            self.run([Run((*words, "--dry-run", "--report", str(report)))], self._environ, _LONGEST_RESOLUTION)
        except CommandFailed as failure:
            if "no such option: --dry-run" not in failure.output:
                raise
            self._is_old_pip = True
            return self._resolve_by_installing(Run(words))
        found = [item["metadata"] for item in json.loads(report.read_bytes())["install"]]
        return {canonical(metadata["name"]): metadata["version"] for metadata in found}

    def _resolve_by_installing(self, step: Run) -> dict[str, str]:
        """pip has had --dry-run only since 22.2."""
        saved, before = self._copy.save(), packages_on(self._copy, self._snapshot, self._environ)
        try:
            self.run([step], self._environ)
            after = packages_on(self._copy, self._snapshot, self._environ)
        finally:
            self._copy.restore(saved)
        return {name: after[name].version for name in after.changed_since(before) if name in after}

    def _settings_with(self, options: Sequence[str]) -> Settings:
        return self._own_settings.with_options(list(map(with_variables, options)), self._snapshot.cwd)

    def _settings(self) -> Settings:
        snapshot = self._snapshot
        if self.commands.name == "uv" or snapshot.tools.project_manager == "uv":
            folder = os.path.dirname(snapshot.tools.project_file) or snapshot.cwd
            return uv_settings(self._environ, folder, snapshot.host.system, project=self.commands.index_folder())
        self.run(self.commands.preparation(), self._environ)
        listing = Run((snapshot.interpreter.executable, "-m", "pip", "config", "debug"), {"PIP_QUIET": "0"})
        options = pip_options(self.run([listing], self._environ), self._environ)
        settings = pip_settings(options, self._environ, snapshot.cwd, snapshot.host.system)
        self.allows_source = ":all:" not in options.get("only-binary", "")
        if options.keys() <= _NO_OBSTACLE_TO_UV and self._uv_would_do_the_same(settings):
            self.commands = Uv(snapshot)
        return settings

    def _uv_would_do_the_same(self, pips: Settings) -> bool:
        """uv is much faster. But it reads none of pip's settings, has no --user, and takes indexes in order."""
        snapshot = self._snapshot
        has_sources = snapshot.project.index_options or snapshot.project.uv_folder
        if "uv" not in snapshot.tools.programs or snapshot.interpreter.user_site or has_sources:
            return False
        try:
            uvs = uv_settings(self._environ, snapshot.cwd, snapshot.host.system)
        except InputError:
            return False
        if len(pips.indexes) > 1 or (pips.certificates and not uvs.certificates):
            return False
        return replace(uvs, first_index_only=False, certificates=pips.certificates) == pips
