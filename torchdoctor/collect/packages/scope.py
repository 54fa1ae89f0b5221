"""Which distributions a diagnosis is about, and their records."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from torchdoctor.collect.packages import builds, importable, requirements, target_folder
from torchdoctor.collect.packages.distribution import Distribution
from torchdoctor.collect.packages.site import Site
from torchdoctor.knowledge import companions
from torchdoctor.model.machine import Interpreter
from torchdoctor.model.markers import marker_values
from torchdoctor.model.packages import Build, Package, Requirement
from torchdoctor.native.binary import Binary
from torchdoctor.native.files import Files


class Scope:
    def __init__(
        self, site: Site, files: Files, interpreter: Interpreter, system: str, modules: Sequence[str] = ()
    ) -> None:
        """Select the distributions for `modules`. With none: torch, what links or requires it, and its companions."""
        self.site, self.files, self.interpreter, self.system = site, files, interpreter, system
        self.torch = site.get("torch")
        self.torch_build = builds.torch_build(self.torch, files) if self.torch else Build()
        self.extensions: dict[Distribution, list[Binary]] = {}
        self.subjects: dict[Distribution, None] = {}  # besides torch; an ordered set
        self._builds: dict[Distribution, Build] = {}
        self._packages: dict[bool, tuple[Package, ...]] = {}  # with and without GPU code, for the present subjects
        self._is_sweep = not modules
        if self._is_sweep:
            self.include(distribution for distribution in site.visible if self._uses_torch(distribution))
            self.subjects = dict.fromkeys([*self.extensions, *self.subjects])  # extensions first
        else:
            self.include(map(site.providing, modules))

    def _uses_torch(self, distribution: Distribution) -> bool:
        if not distribution.modules:
            return False
        is_declared = requirements.requires_torch(distribution) or companions.companion(distribution.name) is not None
        return is_declared or bool(builds.linked_to_torch(distribution, self.files))

    def include(self, distributions: Iterable[Distribution | None]) -> None:
        for distribution in filter(None, distributions):
            if distribution is not self.torch and distribution not in self.subjects:
                self.subjects[distribution] = None
                self._packages.clear()
                if binaries := builds.linked_to_torch(distribution, self.files):
                    self.extensions[distribution] = binaries

    def build_of(self, distribution: Distribution) -> Build | None:
        if distribution is self.torch:
            return self.torch_build
        if distribution in self.extensions and distribution not in self._builds:
            binaries = self.extensions[distribution]
            self._builds[distribution] = builds.extension_build(distribution, binaries, self.torch_build, self.files)
        return self._builds.get(distribution)

    def packages(self, *, gpu_code: bool) -> tuple[Package, ...]:
        if gpu_code not in self._packages:
            self._packages[gpu_code] = self._read_packages(gpu_code=gpu_code)
        return self._packages[gpu_code]

    def _read_packages(self, *, gpu_code: bool) -> tuple[Package, ...]:
        markers = marker_values(self.interpreter, self.system)
        followed = requirements.follow(self.site, filter(None, [self.torch, *self.subjects]), markers)
        packages = []
        for distribution in self.site.all:
            package = _in_outline(distribution)
            if build := self._build_of_other_extension(distribution):
                requires = requirements.follow(self.site, [distribution], markers)[distribution]
                package = replace(self._in_detail(package, distribution, build, requires), bystander=True)
            elif distribution in followed:
                package = self._in_detail(package, distribution, self.build_of(distribution), followed[distribution])
                package = self._with_gpu_code(package, distribution) if gpu_code else package
            if distribution.conda_name or not package.requires:
                package = replace(package, other_requires=requirements.declared(distribution, markers))
            packages.append(package)
        return tuple(packages)

    def _build_of_other_extension(self, distribution: Distribution) -> Build | None:
        """Return the build of an extension that was not asked about.

        A plan that moves torch must bring every extension along, also those that were not asked about.
        """
        is_asked_about = distribution is self.torch or distribution in self.subjects
        if self._is_sweep or is_asked_about or distribution.hidden or not distribution.modules:
            return None
        binaries = builds.linked_to_torch(distribution, self.files)
        return builds.extension_build(distribution, binaries, self.torch_build, self.files) if binaries else None

    def _in_detail(
        self, package: Package, distribution: Distribution, build: Build | None, requires: list[Requirement]
    ) -> Package:
        return replace(
            package,
            replaceable=target_folder.is_replaceable(distribution, self.site),
            links_to=target_folder.links_elsewhere(distribution),
            modules=distribution.modules[:8],
            library=distribution.library if distribution in self.subjects else "",
            is_placeholder=distribution in self.subjects and importable.only_raises(distribution),
            has_record=distribution.has_record,
            tags=() if distribution.conda_name else distribution.tags,
            requires=tuple(requires),
            machine=builds.machine(distribution, self.interpreter.machine, self.files) if distribution.info else "",
            python_abi=builds.python_abi(distribution, self.interpreter.abi),
            build=build,
        )

    def _with_gpu_code(self, package: Package, distribution: Distribution) -> Package:
        if not package.build or package.build.backend not in ("cuda", "rocm"):
            return package
        if distribution is self.torch:
            own = builds.torch_libraries(distribution)
            kernels = [own[stem] for stem in ("torch_cuda", "torch_cuda_cu", "torch_hip") if stem in own]
            targets = builds.gpu_targets(kernels, self.files, main_only=True)
        else:
            targets = builds.gpu_targets([binary.path for binary in self.extensions[distribution]], self.files)
        return replace(package, build=replace(package.build, gpu_targets=targets))


def _in_outline(distribution: Distribution) -> Package:
    return Package(
        distribution.name,
        distribution.version,
        distribution.location,
        distribution.installer,
        conda_name=distribution.conda_name,
        conda_channel=distribution.conda_channel,
        conda_build=distribution.conda_build,
        replaced_conda_name=distribution.replaced_conda_name,
        source=distribution.source,
        repository=distribution.repository,
        editable=distribution.editable,
        is_direct=distribution.is_direct,
        hidden=distribution.hidden,
    )
