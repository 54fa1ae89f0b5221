"""The input of the planner: the machine, what is known of it, and the torch that it will have.

Pasted text shows only a part of a machine. The rest of the planner asks here whether a fact is known.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from torchdoctor.knowledge import companions, devices, releases
from torchdoctor.knowledge.releases import TorchWheel
from torchdoctor.model.changes import Obstacle
from torchdoctor.model.names import is_version, numbers, public
from torchdoctor.model.packages import Build, Package, Requirement
from torchdoctor.model.snapshot import Snapshot


def knows_packages(snapshot: Snapshot) -> bool:
    """Return whether every installed package and the project's pins are listed. If not, any other may be there."""
    return snapshot.collected.files


def knows_host(snapshot: Snapshot) -> bool:
    """Return whether the system, its paths and the kind of environment were read, and not guessed from a text."""
    return snapshot.collected.files


def lacks_program(snapshot: Snapshot, *names: str) -> bool:
    """Return whether it is known that none of these programs is installed."""
    return knows_host(snapshot) and snapshot.tools.programs.keys().isdisjoint(names)


def platform_of(snapshot: Snapshot) -> tuple[str, str]:
    """Return the system and the processor. Where they are unknown, return the most common."""
    system = snapshot.host.system or "linux"
    commonest = "aarch64" if system == "macos" else "x86_64"
    return system, snapshot.interpreter.machine or snapshot.host.machine or commonest


@dataclass
class Context:
    """The machine, and the torch that it will have once the plan is done."""

    snapshot: Snapshot
    extra_index: bool  # the plan may name PyTorch's index, and pages of wheels
    new_torch: TorchWheel | None = None
    obstacles: list[Obstacle] = field(default_factory=list)

    @property
    def python(self) -> str:
        return self.snapshot.interpreter.executable or "python"

    @property
    def knows_packages(self) -> bool:
        return knows_packages(self.snapshot)

    @property
    def torch_build_is_unknown(self) -> bool:
        """Whether too little is known of torch to say which index has the companions that fit it."""
        host = self.snapshot.host
        if self.knows_packages or self.new_torch or self.explicit_index("torch") or host.system == "macos":
            return False
        # On Linux a torch with no local tag is PyPI's, and PyPI's companions have its GPU support.
        return host.system != "linux" or bool(host.jetson) or not self.torch_version

    def explicit_index(self, name: str) -> str:
        """Return the index to name for torch or a companion where the platform is a guess, and else nothing.

        PyPI's variant differs between platforms, so the default index could give another one.
        """
        is_guess = not knows_host(self.snapshot) and platform_of(self.snapshot)[0] != "macos"
        return self.torch_index if is_guess and self.extra_index and companions.moves_with_torch(name) else ""

    @property
    def torch_version(self) -> str:
        if self.new_torch:
            return self.new_torch.version
        installed = public(self.snapshot.torch.version) if self.snapshot.torch else ""
        return installed if is_version(installed) else ""

    @property
    def torch_build(self) -> Build:
        return self.new_torch.build if self.new_torch else self.snapshot.torch_build

    @property
    def torch_variant(self) -> str:
        return releases.variant_of(self.torch_build)

    @property
    def torch_is_from_conda(self) -> bool:
        torch = self.snapshot.torch
        return self.new_torch is None and torch is not None and bool(torch.conda_name)

    @property
    def platform(self) -> str:
        return "-".join(platform_of(self.snapshot))

    @property
    def torch_is_from_pypi(self) -> bool:
        """Whether torch is PyPI's build. Also true where too little is known to name its variant."""
        if wheel := self._torch_wheel:
            return wheel.on_pypi
        build = self.torch_build
        if not build.backend or (build.backend == "cuda" and len(numbers(build.runtime)) < 2):
            return True
        wheels = releases.published(*platform_of(self.snapshot))
        if any(wheel.version == self.torch_version for wheel in wheels):
            return False
        # Outside the tables, PyPI's is known by having no local tag in its metadata. Text shows version.py's.
        torch = self.package("torch")
        version = torch.version if self.knows_packages else torch.full_version
        return not version or releases.is_final(version)

    @property
    def torch_may_lose_gpu(self) -> bool:
        """Whether PyPI's newest torch might not serve a GPU that this one serves."""
        backend = self.torch_build.backend
        if backend not in devices.BACKEND_OF_VENDOR.values():
            return False
        return not self.torch_is_from_pypi or bool(devices.gpus_of(self.snapshot.hardware, backend))

    @property
    def torch_index(self) -> str:
        """The folder of PyTorch's index that has this torch. Empty for a build that is not known to be PyTorch's."""
        if wheel := self._torch_wheel:
            return wheel.index
        return "" if self.snapshot.host.jetson else releases.index_of_build(self.package("torch").full_version)

    @property
    def _torch_wheel(self) -> TorchWheel | None:
        if self.new_torch:
            return self.new_torch
        tag = self.package("torch").full_version.partition("+")[2]
        if tag not in ("", self.torch_variant):  # a vendor's build of the same release and CUDA
            return None
        if not tag and self.snapshot.host.jetson and self.torch_build.backend == "cuda":  # JetPack's have no tag
            return None
        this = (self.torch_version, self.torch_variant)
        wheels = releases.published(*platform_of(self.snapshot))
        return next((wheel for wheel in wheels if (wheel.version, wheel.variant) == this), None)

    @property
    def hold_torch(self) -> tuple[Requirement, ...]:
        """A requirement that stops the resolver from replacing torch."""
        return (Requirement("torch", f"=={self.torch_version}"),) if self.torch_version else ()

    def package(self, name: str) -> Package:
        return self.snapshot.package(name) or Package(name)

    def conda_channels(self, package: Package | None) -> tuple[str, ...]:
        """Return the channel to install from: the package's own, or else torch's, or else conda-forge."""
        for source in (package, self.snapshot.torch):
            if source and source.conda_channel not in ("", "pypi", "<unknown>"):
                return (source.conda_channel,)
        return ("conda-forge",)
