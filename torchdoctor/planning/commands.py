"""Spell actions as commands for the user's own tools."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.model import paths
from torchdoctor.model.packages import Need
from torchdoctor.model.report import Manual, Run, Step
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.actions import Action, CondaInstall, CondaRemove, Install, Move, Prerequisite, Uninstall

_OVERLAY = "torch-env"
_PROJECT_COMMANDS = {"uv": "uv add", "poetry": "poetry add", "pixi": "pixi add"}


class Speller:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        interpreter, torch = snapshot.interpreter, snapshot.torch
        installer = torch.installer if torch else ""
        has_pip = not interpreter.prefix or snapshot.package("pip") is not None
        self.uses_uv = "uv" in snapshot.tools.programs and (installer == "uv" or not has_pip)
        self._lacks_installer = not has_pip and not self.uses_uv
        self._is_users = torch is not None and bool(interpreter.user_site) and torch.location == interpreter.user_site
        # Where pip has already overruled the system, as in many images, it may do so again.
        self._overrules_system = interpreter.externally_managed and installer in ("pip", "uv")
        is_closed = not interpreter.writable or (interpreter.externally_managed and not self._overrules_system)
        self.needs_overlay = is_closed and not self._is_users
        self.python = interpreter.executable or "python"
        if self.needs_overlay:
            self.python = (
                f"{_OVERLAY}\\Scripts\\python" if snapshot.host.system == "windows" else f"{_OVERLAY}/bin/python"
            )

    def steps(self, actions: list[Action]) -> list[Step]:
        steps = [step for action in actions for step in self.spell(action)]
        if not any(isinstance(action, (Install, Uninstall)) for action in actions):
            return steps
        if self.needs_overlay:
            create = (self._snapshot.interpreter.executable, "-m", "venv", "--system-site-packages", _OVERLAY)
            why = "is managed by the system" if self._snapshot.interpreter.externally_managed else "is read-only"
            return [
                Manual(f"This environment {why}, so make your own on top of it:", create),
                *(Manual("Then:", step.argv) if isinstance(step, Run) and not step.env else step for step in steps),
                Manual(f"From now on, run your program with {self.python}."),
            ]
        return [Run((self.python, "-m", "ensurepip")), *steps] if self._lacks_installer else steps

    def spell(self, action: Action) -> Iterator[Step]:
        if isinstance(action, Install):
            action = self.narrowed(action)
            argv = (*self.pip("install"), *self.placement(action), *self.options(action), *action.requirements)
            yield Run(argv, action.env)
        elif isinstance(action, Uninstall):
            if not self.needs_overlay:  # the overlay's own copy hides the other
                yield Run((*self.pip("uninstall"), *["-y"] * (not self.uses_uv), *self._override, action.name))
        elif isinstance(action, (CondaInstall, CondaRemove)):
            yield self._conda(action)
        elif isinstance(action, Move):
            is_posix = self._snapshot.host.system != "windows" and self._snapshot.examined
            rename = Manual(f"Rename {action.source}, for example to {paths.basename(action.destination)}.")
            yield Run(("mv", "-n", "--", action.source, action.destination)) if is_posix else rename
        else:
            yield action.step if isinstance(action, Prerequisite) else action

    def narrowed(self, action: Install) -> Install:
        """In a plain folder pip sees nothing as installed, and would fetch a second torch."""
        if "--target" not in self.placement(action) or action.is_torch:
            return action
        wanted = tuple(requirement for requirement in action.requirements if not requirement.startswith("torch=="))
        return replace(action, requirements=wanted, force=True)

    def pip(self, verb: str) -> tuple[str, ...]:
        if self.uses_uv:
            return self._snapshot.tools.programs["uv"], "pip", verb, "--python", self.python
        return self.python, "-m", "pip", verb

    def options(self, action: Install) -> list[str]:
        options = ["--force-reinstall", "--no-deps"] * action.force + ["--upgrade"] * action.upgrade
        options += ["--index-url", action.index] * bool(action.index)
        options += ["--no-index", "--find-links", action.page] * bool(action.page)
        if action.compile:  # an isolated build finds no torch, and the cache does not know which torch a wheel was for
            options += ["--no-build-isolation", "--no-cache-dir"]
            options += (
                ["--no-binary", name]
                if (name := Need.parse(action.requirements[-1]).name) == paths.basename(name)
                else []
            )
        return options

    def placement(self, action: Install) -> list[str]:
        """Where the package goes, when that is not the interpreter's own site-packages."""
        interpreter = self._snapshot.interpreter
        if self.needs_overlay:
            return []
        if action.location and action.location == interpreter.user_site and not self.uses_uv:
            return ["--user", *self._override]
        is_plain_folder = (
            action.location
            and not paths.split_site(action.location + "/x")[0]
            and action.location != interpreter.prefix
        )
        return (
            ["--target", action.location, *["--upgrade"] * (not action.upgrade)] if is_plain_folder else self._override
        )

    def notes(self, actions: list[Action]) -> Iterator[str]:
        tools = self._snapshot.tools
        changed = [each for action in actions if isinstance(action, Install) for each in action.requirements]
        changed += [each for action in actions if isinstance(action, CondaInstall) for each in action.specs]
        if changed and tools.project_manager in _PROJECT_COMMANDS:
            source = " with its index" * any(
                isinstance(action, Install) and (action.index or action.page) for action in actions
            )
            yield (
                f"{tools.project_manager} manages this environment, "
                "and its next sync undoes a bare install: also require "
                f"{', '.join(changed)}{source} in {tools.project_file} (`{_PROJECT_COMMANDS[tools.project_manager]}`)."
            )
        if changed and self._overrules_system:
            yield "--break-system-packages is needed because pip installed torch into the system's Python."

    @property
    def _override(self) -> list[str]:
        return ["--break-system-packages"] * self._overrules_system

    def _conda(self, action: CondaInstall | CondaRemove) -> Step:
        programs, prefix = self._snapshot.tools.programs, self._snapshot.interpreter.prefix
        tool = next((programs[name] for name in ("mamba", "conda", "micromamba") if name in programs), None)
        where = ("-y", *["-p", prefix] * bool(prefix))
        if isinstance(action, CondaRemove):
            argv = (tool or "conda", "remove", *where, "--force", action.name)
        else:
            argv = (
                tool or "conda",
                "install",
                *where,
                "-c",
                action.channel,
                *["--force-reinstall"] * action.force,
                *action.specs,
            )
        is_runnable = (tool or not self._snapshot.examined) and self._snapshot.interpreter.writable
        return (
            Run(argv)
            if is_runnable
            else Manual("With the conda, mamba or pixi that made this environment, and the right to change it:", argv)
        )
