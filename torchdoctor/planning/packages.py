"""Recipes that install, remove or replace one package, by whoever installed it."""

from __future__ import annotations

from dataclasses import dataclass, field

from torchdoctor.knowledge import companions, releases
from torchdoctor.knowledge.releases import TorchWheel
from torchdoctor.model.names import canonical, is_version, numbers, public
from torchdoctor.model.packages import Build, Need, Package
from torchdoctor.model.report import Manual
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.actions import Action, CondaInstall, CondaRemove, Install, Recipe, Uninstall
from torchdoctor.rules.queries import satisfies
from torchdoctor.rules.toolchain import Obstacle


@dataclass
class Context:
    """The machine, and the torch that it will have once the plan is done."""

    snapshot: Snapshot
    extra_index: bool
    new_torch: TorchWheel | None = None
    obstacles: list[Obstacle] = field(default_factory=list)

    @property
    def torch_version(self) -> str:
        installed = public(self.snapshot.torch.version) if self.snapshot.torch else ""
        return self.new_torch.version if self.new_torch else installed * is_version(installed)

    @property
    def torch_build(self) -> Build:
        return self.new_torch.build if self.new_torch else self.snapshot.torch_build

    @property
    def torch_is_condas(self) -> bool:
        return self.snapshot.torch is not None and bool(self.snapshot.torch.conda_name)

    @property
    def hold_torch(self) -> tuple[str, ...]:
        """A requirement that stops the resolver from replacing torch."""
        return (f"torch=={self.torch_version}",) if self.torch_version else ()

    def package(self, name: str) -> Package:
        return self.snapshot.package(name) or Package(name)


def satisfy(context: Context, need: Need) -> Recipe:
    package = context.snapshot.package(need.name.partition("[")[0])
    if (package and package.conda_name) or (need.conda and not package):
        name = package.conda_name if package else need.name
        return Recipe(
            f"install {name}{need.specifier}", [CondaInstall((name + need.specifier,), conda_channel(context, package))]
        )
    uses_torch = companions.companion(need.name.partition("[")[0]) or (
        package and any(each.name == "torch" for each in package.needs)
    )
    hold = context.hold_torch if uses_torch else ()
    return Recipe(f"install {need}", [Install((str(need), *hold), location=package.location if package else "")])


def upgrade(context: Context, package: Package) -> Recipe:
    newer = f">{public(package.version)}" if is_version(package.version) else ""
    if package.conda_name:
        return Recipe(
            f"upgrade {package.name}", [CondaInstall((package.conda_name + newer,), conda_channel(context, package))]
        )
    hold = context.hold_torch if package.key != "torch" else ()
    return Recipe(
        f"upgrade {package.name}",
        [Install((package.name + newer, *hold), upgrade=not newer, location=package.location)],
    )


def remove(package: Package) -> Recipe:
    return Recipe(
        f"remove {package.name}", [CondaRemove(package.conda_name) if package.conda_name else Uninstall(package.name)]
    )


def reinstall(context: Context, package: Package, *, refit: bool) -> Recipe:
    title = f"install {package.name} again"
    if package.conda_name:
        return Recipe(
            title,
            [CondaInstall((f"{package.conda_name}=={package.version}",), conda_channel(context, package), force=True)],
        )
    if package.source:
        target = ("-e", package.source) if package.editable else (package.source,)
        return Recipe(title, [Install(target, force=True, compile=True)])
    copies = [
        each for each in context.snapshot.packages if (each.key, each.location) == (package.key, package.location)
    ]
    specifiers = [
        need.specifier
        for each in context.snapshot.packages
        for need in each.needs
        if canonical(need.name) == package.key
    ]
    kept = max(
        copies or [package],
        key=lambda each: (all(satisfies(each.version, wanted) for wanted in specifiers), not each.hidden),
    )
    version = kept.version or kept.full_version  # a torch without metadata still has its version.py
    pin = f"=={version}" if is_version(version) else ""
    if pin and refit and not package.build:  # that release may have no wheel for this Python
        pin = f"<{numbers(kept.version)[0] + 1}"
    variant = version.partition("+")[2]
    known = companions.companion(package.name)
    is_on_index = (package.key == "torch" or (known and known.on_torch_index)) and releases.parse_variant(variant)[0]
    if variant and not is_on_index and not (known and known.page):
        return Recipe(title, [Manual(f"Install {package} again from where it came, with --force-reinstall --no-deps.")])
    index = TorchWheel("", variant).index if is_on_index and context.extra_index else ""
    page = known.page_for(context.torch_version, releases.variant_of(context.torch_build)) if known and variant else ""
    removals: list[Action] = (
        [Uninstall(package.name, repeat) for repeat in range(len(copies))] if len(copies) > 1 else []
    )
    install = Install(
        (package.name + pin,),
        index,
        page * context.extra_index,
        force=True,
        location=package.location,
        is_torch=package.key == "torch",
    )
    return Recipe(title, [*removals, install])


def conda_channel(context: Context, package: Package | None) -> str:
    channels = (each.conda_channel for each in (package, context.snapshot.torch) if each)
    return next((channel for channel in channels if channel not in ("", "pypi", "<unknown>")), "conda-forge")
