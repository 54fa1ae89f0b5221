"""Carry out a plan: fetch and build everything first, and only then change the environment."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Callable

from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Need
from torchdoctor.model.report import Run, Step
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning import packages
from torchdoctor.planning.actions import Action, CondaInstall, CondaRemove, Install, Move, Uninstall, in_order
from torchdoctor.planning.commands import Speller
from torchdoctor.planning.packages import Context


class StepFailed(Exception):
    """A command of the plan did not succeed."""


class Applier:
    """`announce` is told each command before it runs. `folder` is scratch space for what is fetched."""

    def __init__(self, snapshot: Snapshot, folder: str, announce: Callable[[Run], None]) -> None:
        self._speller, self._folder, self._announce = Speller(snapshot), folder, announce
        self._fetched: list[str] = []  # folders of wheels
        self._overlay = os.path.join(folder, "overlay")

    def prepare(self, actions: list[Action]) -> list[Run]:
        """Fetch and build. Returns the commands that then need nothing more from outside."""
        removed = {canonical(action.name) for action in actions if isinstance(action, Uninstall)}
        ready: list[Run] = []
        for number, action in enumerate(actions):
            spelled = [step for step in self._speller.spell(action) if isinstance(step, Run)]
            if isinstance(action, Install) and "-e" not in action.requirements:
                is_removed = any(canonical(Need.parse(each).name) in removed for each in action.requirements)
                feeds_a_build = any(isinstance(later, Install) and later.compile for later in actions[number + 1 :])
                stage = self._stage_with_uv if self._speller.uses_uv else self._stage_with_pip
                spelled = stage(self._speller.narrowed(action), is_removed, feeds_a_build)
            elif isinstance(action, CondaInstall):
                for step in spelled:
                    self.run(Run((*step.argv, "--download-only")))
            ready += spelled
        return ready

    def run(self, step: Run, *, capture: bool = False) -> str:
        self._announce(step)
        try:
            output = subprocess.PIPE if capture else sys.stderr  # stdout is for the report
            done = subprocess.run(
                step.argv,
                env={**os.environ, **step.env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        except OSError as error:
            raise StepFailed(f"cannot run {step.argv[0]}: {error.strerror}") from None
        said = (done.stdout or b"").decode(errors="replace")
        if done.returncode:
            raise StepFailed(f"the command above ended with status {done.returncode}\n{said[-2000:]}".strip())
        return said

    def _stage_with_pip(self, action: Install, is_removed: bool, feeds_a_build: bool) -> list[Run]:
        pip = self._speller.pip
        sources = [word for folder in self._fetched for word in ("--find-links", folder)]
        options = [*self._speller.options(replace(action, force=False, upgrade=False)), *sources]
        wanted: Sequence[str] = ["--no-deps", *action.requirements]
        if not action.force:
            report = os.path.join(self._folder, "report.json")
            flags = (
                ["--upgrade"] * action.upgrade + ["--ignore-installed"] * is_removed + self._speller.placement(action)
            )
            try:
                self.run(
                    Run((*pip("install"), "--dry-run", "--report", report, *flags, *options, *action.requirements)),
                    capture=True,
                )
            except StepFailed as failure:
                if "no such option" not in str(failure):
                    raise
                wanted = action.requirements  # a pip this old cannot say what is missing, so all of it is fetched
            else:
                with open(report, encoding="utf-8") as file:
                    missing = [each["metadata"] for each in json.load(file)["install"]]
                if not missing:
                    return []
                wanted = ["--no-deps", *(f"{each['name']}==={each['version']}" for each in missing)]
        folder = os.path.join(self._folder, f"wheels-{len(self._fetched)}")
        self.run(Run((*pip("wheel"), "--wheel-dir", folder, *options, *wanted), self._build_env(action)))
        self._fetched.append(folder)
        offline = ("--no-index", "--find-links", folder)
        pins = ["===".join(name.split("-")[:2]) for name in sorted(os.listdir(folder))]
        if feeds_a_build:
            self.run(Run((*pip("install"), *offline, "--no-deps", "--upgrade", "--target", self._overlay, *pins)))
        chosen = ("--force-reinstall", "--no-deps", *pins) if wanted[0] == "--no-deps" else action.requirements
        return [Run((*pip("install"), *self._speller.placement(action), *offline, *chosen))]

    def _stage_with_uv(self, action: Install, is_removed: bool, feeds_a_build: bool) -> list[Run]:
        """uv cannot download without installing, so it installs into a scratch folder, which fills its cache."""
        install = self._speller.pip("install")
        options = [word for word in self._speller.options(replace(action, force=False)) if word != "--no-cache-dir"]
        options += ["--cache-dir", os.path.join(self._folder, "cache"), "--link-mode", "copy"] * action.compile
        wanted = list(action.requirements)
        if not action.force:
            said = self.run(
                Run(
                    (
                        *install,
                        "--dry-run",
                        *["--reinstall"] * is_removed,
                        *self._speller.placement(action),
                        *options,
                        *wanted,
                    )
                ),
                capture=True,
            )
            if not (wanted := [pin.replace("==", "===") for pin in re.findall(r"^ \+ (\S+==\S+)", said, re.MULTILINE)]):
                return []
        rehearsal = self._overlay if feeds_a_build else os.path.join(self._folder, "rehearsal")
        self.run(Run((*install, "--target", rehearsal, "--no-deps", *options, *wanted), self._build_env(action)))
        return [
            Run(
                (
                    *install,
                    *self._speller.placement(action),
                    "--offline",
                    "--reinstall",
                    "--no-deps",
                    *options,
                    *wanted,
                ),
                action.env,
            )
        ]

    def _build_env(self, action: Install) -> dict[str, str]:
        """A build sees the torch and the tools that the plan will install, before they are installed."""
        if not action.compile or not os.path.isdir(self._overlay):
            return action.env
        first = {"PYTHONPATH": self._overlay, "PATH": os.path.join(self._overlay, "bin")}
        return action.env | {
            name: os.pathsep.join(filter(None, [folder, os.environ.get(name)])) for name, folder in first.items()
        }


def undoing(before: Snapshot, after: Snapshot, actions: list[Action]) -> list[Step]:
    """The steps that bring back the versions that there were."""
    old, new = ({each.key: each for each in snapshot.packages if not each.hidden} for snapshot in (before, after))

    def reverse() -> Iterator[Action]:
        yield from (Move(action.destination, action.source) for action in actions if isinstance(action, Move))
        for key, package in new.items():
            if key not in old or bool(package.conda_name) != bool(old[key].conda_name):
                yield CondaRemove(package.conda_name) if package.conda_name else Uninstall(package.name)
        for key, package in old.items():
            if key not in new or (new[key].version, new[key].installer) != (package.version, package.installer):
                yield from packages.reinstall(Context(before, extra_index=True), package, refit=False).actions

    return Speller(after).steps(in_order(list(reverse())))
