"""Which distributions a diagnosis is about, and their records."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from torchdoctor.collect import builds, requirements, target_folder
from torchdoctor.collect.distribution import Distribution
from torchdoctor.collect.site import Site
from torchdoctor.knowledge import companions
from torchdoctor.model.machine import Interpreter
from torchdoctor.model.packages import Build, Package
from torchdoctor.native.binary import Binary
from torchdoctor.native.files import Files


class Scope:
    def __init__(
        self, site: Site, files: Files, interpreter: Interpreter, system: str, modules: Iterable[str] = ()
    ) -> None:
        """With no modules: torch, whatever links or requires it, and its known companions."""
        self.site, self.files, self.interpreter, self.system = site, files, interpreter, system
        self.torch = site.get("torch")
        self.torch_build = builds.torch_build(self.torch, files) if self.torch else Build()
        self.extensions: dict[Distribution, list[Binary]] = {}
        self.subjects: list[Distribution] = []  # besides torch
        if modules := list(modules):
            self.include(map(site.providing, modules))
        else:
            self.include(each for each in site.visible if self._uses_torch(each))
            self.subjects.sort(key=lambda each: each not in self.extensions)

    def _uses_torch(self, distribution: Distribution) -> bool:
        if not distribution.modules:
            return False
        is_declared = requirements.requires_torch(distribution) or companions.companion(distribution.name) is not None
        return is_declared or bool(builds.linked_to_torch(distribution, self.files))

    def include(self, distributions: Iterable[Distribution | None]) -> None:
        for each in distributions:
            if each and each is not self.torch and each not in self.subjects:
                self.subjects.append(each)
                if binaries := builds.linked_to_torch(each, self.files):
                    self.extensions[each] = binaries

    def build_of(self, distribution: Distribution) -> Build | None:
        if distribution is self.torch:
            return self.torch_build
        binaries = self.extensions.get(distribution)
        return builds.extension_build(distribution, binaries, self.torch_build, self.files) if binaries else None

    def packages(self, *, gpu_code: bool) -> tuple[Package, ...]:
        roots = [*filter(None, [self.torch]), *self.subjects]
        followed = requirements.follow(self.site, roots, requirements.markers(self.interpreter, self.system))
        packages = []
        for each in self.site.all:
            package = Package(
                each.name,
                each.version,
                each.location,
                each.installer,
                each.conda_name,
                source=each.source,
                editable=each.editable,
                hidden=each.hidden,
            )
            if each in followed:
                package = replace(self._in_detail(package, each, gpu_code=gpu_code), needs=tuple(followed[each]))
            packages.append(package)
        return tuple(packages)

    def _in_detail(self, package: Package, distribution: Distribution, *, gpu_code: bool) -> Package:
        build = self.build_of(distribution)
        if build and gpu_code and build.backend in ("cuda", "rocm"):
            build = replace(build, gpu_targets=self._gpu_targets(distribution))
        return replace(
            package,
            conda_channel=distribution.conda_channel,
            conda_build=distribution.conda_build,
            replaceable=target_folder.is_replaceable(distribution, self.site),
            modules=distribution.modules[:8],
            library=distribution.library if distribution in self.subjects else "",
            tags=() if distribution.conda_name else distribution.tags,
            machine=builds.machine(distribution, self.interpreter.machine, self.files) if distribution.info else "",
            python_abi=builds.python_abi(distribution, self.interpreter.abi),
            build=build,
        )

    def _gpu_targets(self, distribution: Distribution) -> tuple[str, ...]:
        if distribution is not self.torch:
            return builds.gpu_targets([binary.path for binary in self.extensions[distribution]], self.files)
        own = builds.torch_libraries(distribution)
        kernels = [own[stem] for stem in ("torch_cuda", "torch_cuda_cu", "torch_hip") if stem in own]
        return builds.gpu_targets(kernels, self.files, main_only=True)
