"""Commands for `uv pip`."""

from __future__ import annotations

from collections.abc import Sequence

from torchdoctor.model import paths
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.installers.base import Installer, has_pip
from torchdoctor.planning.operations import Install


class Uv(Installer):
    name = "uv"

    @staticmethod
    def suits(snapshot: Snapshot) -> bool:
        """Return whether to use uv: it installed torch, or there is no pip.

        pip and uv have separate index settings, so the one that installed torch is the one that is set up.
        """
        made_it = snapshot.torch is not None and snapshot.torch.installer == "uv"
        return "uv" in snapshot.tools.programs and (made_it or not has_pip(snapshot))

    def install(self) -> tuple[str, ...]:
        return self.snapshot.tools.programs["uv"], "pip", "install", "--python", self.python

    def uninstall(self) -> tuple[str, ...]:
        return self.snapshot.tools.programs["uv"], "pip", "uninstall", "--python", self.python

    def index_folder(self) -> str:
        return self.snapshot.project.uv_folder

    def index_options(self) -> list[str]:
        words = ["--project", self.index_folder()] if self.index_folder() else []
        words += self.snapshot.project.uv_options
        # A default index in uv's own settings would win over --index-url.
        return ["--default-index" if word == "--index-url" else word for word in words]

    def upgrading(self, names: Sequence[str]) -> list[str]:
        """Use --upgrade-package, since uv's --upgrade would upgrade every dependency too."""
        return [word for name in names for word in ("--upgrade-package", name)]

    def reinstalling(self, names: Sequence[str]) -> list[str]:
        return [word for name in names for word in ("--reinstall-package", name)]

    def from_index(self, url: str) -> list[str]:
        """Use --index, since uv's --index-url comes after every index of its settings."""
        return ["--index", url]

    def variables_for(self, install: Install) -> dict[str, str]:
        """Set UV_TORCH_BACKEND where the user has it set, since it overrules any index for torch and its companions."""
        is_overruled = install.index and "UV_TORCH_BACKEND" in self.snapshot.variables
        return {"UV_TORCH_BACKEND": paths.basename(install.index)} if is_overruled else {}
