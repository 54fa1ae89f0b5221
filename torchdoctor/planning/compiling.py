"""Compile an extension against the installed torch."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions, devices, releases, visibility
from torchdoctor.knowledge.companions import Companion
from torchdoctor.model.changes import Obstacle
from torchdoctor.model.failure import LoadFailure
from torchdoctor.model.names import is_version, numbers, public
from torchdoctor.model.packages import Build, Package, Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning import questions, system
from torchdoctor.planning.context import Context, knows_host, lacks_program, platform_of
from torchdoctor.planning.operations import Compile, Install, Operation, Prerequisite, Recipe, Uninstall, by_hand

_GPU_COMPILERS = {"cuda": "nvcc", "rocm": "hipcc"}


def can_compile(package: Package) -> bool:
    """Return whether its source can be found."""
    known = companions.companion(package.name)
    has_sdist = known is not None and known.sdist
    was_built_locally = any("-linux_" in tag for tag in package.tags)  # a published wheel says manylinux
    return bool(package.origin) or has_sdist or was_built_locally


def compile_here(context: Context, package: Package) -> Recipe:
    snapshot, torch = context.snapshot, context.torch_build
    known = companions.companion(package.name) or Companion(package.name)
    if not can_compile(package):
        return _ask_for_a_build(package, known)
    links_torch = package.build is not None or not context.knows_packages
    for_gpu = links_torch and _is_for_gpu(snapshot, torch, package, known)
    obstacles = list(_obstacles(snapshot, torch, for_gpu=for_gpu))
    context.obstacles += obstacles
    operations: list[Operation] = [Prerequisite(system.provide_tool(snapshot, tool, torch)) for tool, _ in obstacles]
    is_alias = package.key in known.aliases
    if is_alias:
        operations.append(Uninstall(package.name))
    if tools := _missing_tools(snapshot, known, links_torch=links_torch):
        operations.append(Install(tools))
    same_release = f"=={public(package.version)}" if is_version(package.version) and not is_alias else ""
    variables = {}
    if for_gpu:
        variables = _gpu_variables(snapshot, torch, known)
    elif torch.backend:
        variables = dict(known.cpu_build)
    title = _title(known, torch, for_gpu=for_gpu, links_torch=links_torch)
    if not context.knows_packages and not package.origin:
        if source := companions.source_of(known.name):
            settings = " ".join(f"{name}={value}" for name, value in variables.items())
            sentences = [
                source,
                same_release and f"Ask for the version {same_release}.",
                settings and f"If you compile it, set {settings}.",
            ]
            return by_hand(title, " ".join(filter(None, sentences)))
        if not same_release and _was_imported(snapshot, known.name):
            return questions.version(context, title, known.name, "It must be built with --no-build-isolation.")
    location = "" if package.origin else package.location
    operations.append(
        Compile(Requirement(known.name, same_release), package.origin, package.editable, variables, location)
    )
    note = "Compiling takes some minutes."
    if package.source:
        note += " First delete any `build` folder that an earlier build left there."
    if known.cpu_build and links_torch and torch.backend in _GPU_COMPILERS and not for_gpu:
        note += " No GPU was found; if the program will run on one elsewhere, state it with --gpu."
    return Recipe(title, operations, [note])


def _was_imported(snapshot: Snapshot, name: str) -> bool:
    """Return whether a failure shows the package to be installed, as opposed to one whose first build failed."""
    loaded = [failure.package for failure in snapshot.failures_of(LoadFailure)]
    return name in loaded or any(name in failure.stack for failure in snapshot.failures)


def _ask_for_a_build(package: Package, known: Companion) -> Recipe:
    text = (
        f"Get a build of {package.name} for this torch and system from its makers, "
        "or compile it from its source with `pip install --no-build-isolation`."
    )
    if known.optional:
        text += f" Or remove it: {known.optional}."
    return by_hand(f"replace {package.name}", text)


def _is_for_gpu(snapshot: Snapshot, torch: Build, package: Package, known: Companion) -> bool:
    """Return whether to compile the package with GPU support.

    With no GPU in sight a GPU build stays one: this may be a login node, or an image that is being built.
    """
    if torch.backend not in _GPU_COMPILERS:
        return False
    may_have_gpu = bool(devices.gpus_of(snapshot.hardware, torch.backend)) or snapshot.kernel_ran
    if may_have_gpu or known.needs_gpu or not visibility.can_list(snapshot, torch.backend):
        return True
    if package.build and package.build.backend:
        return package.build.backend == torch.backend
    return _GPU_COMPILERS[torch.backend] in snapshot.tools.programs


def _obstacles(snapshot: Snapshot, torch: Build, *, for_gpu: bool) -> Iterator[Obstacle]:
    """Yield what a source build needs and the machine is known to lack."""
    # Visual Studio's compiler is found without being on the PATH.
    if snapshot.host.system != "windows" and lacks_program(snapshot, "c++", "g++", "clang++"):
        yield Obstacle("c++", "there is no C++ compiler")
    if snapshot.interpreter.has_headers is False:
        yield Obstacle("Python.h", "this Python has no Python.h")
    if for_gpu:
        compiler = _GPU_COMPILERS[torch.backend]
        version = snapshot.tools.versions.get(compiler, "")
        if lacks_program(snapshot, compiler):
            yield Obstacle(compiler, f"there is no {compiler} for {torch.label}")
        elif version and torch.runtime and numbers(version)[:1] != numbers(torch.runtime)[:1]:
            yield Obstacle(compiler, f"{compiler} is version {version}, and torch is for {torch.label}")


def _missing_tools(snapshot: Snapshot, known: Companion, *, links_torch: bool) -> tuple[Requirement, ...]:
    """Return the build tools to install first, since a build without isolation uses what is installed."""
    names = ("setuptools", "wheel", "ninja") if links_torch else ("setuptools", "wheel")
    tools = {tool.name: tool for tool in map(Requirement.parse, (*names, *known.build_needs))}
    return tuple(tool for tool in tools.values() if tool.specifier or not snapshot.package(tool.name))


def _gpu_variables(snapshot: Snapshot, torch: Build, known: Companion) -> dict[str, str]:
    variables = dict(known.gpu_build)
    archs = sorted(_architectures(snapshot, torch))
    if archs and torch.backend == "cuda" and known.arch_variable:
        majors = {int(arch[3:-1]) for arch in archs}  # code for 8.0 runs on 8.6 and 8.9
        variables[known.arch_variable] = ";".join(f"{major}0" for major in sorted(majors))
    elif archs and torch.backend == "cuda":
        variables["TORCH_CUDA_ARCH_LIST"] = ";".join(f"{arch[3:-1]}.{arch[-1]}" for arch in archs)
    elif archs:
        variables["PYTORCH_ROCM_ARCH"] = ";".join(archs)
    return variables


def _architectures(snapshot: Snapshot, torch: Build) -> set[str]:
    """Return the architectures to compile for: those of the GPUs that torch can use.

    With no GPU in sight they are torch's own, since a build fails if it must ask a GPU.
    """
    archs = {gpu.arch for gpu in visibility.gpus_to_run_on(snapshot, torch.backend)}
    if archs:
        return {arch for arch in archs if devices.any_runs(torch.gpu_targets, arch, torch.runtime)} or archs
    if not knows_host(snapshot) or snapshot.hardware.driver.cuda_status == 0:  # the build will find the GPU
        return set()
    targets = torch.gpu_targets or _published_targets(snapshot, torch)
    if torch.backend == "cuda":
        return {target.rstrip("af") for target in targets if target.startswith("sm_")}
    return set(targets)


def _published_targets(snapshot: Snapshot, torch: Build) -> tuple[str, ...]:
    """Return the GPU targets of the newest torch release that has this variant."""
    wheels = releases.published(*platform_of(snapshot))
    return next((wheel.targets for wheel in wheels if wheel.variant == releases.variant_of(torch)), ())


def _title(known: Companion, torch: Build, *, for_gpu: bool, links_torch: bool) -> str:
    title = f"compile {known.name}"
    if known.cpu_build and torch.backend:  # it can be built either way
        title += f" for {torch.label}" if for_gpu else " for the CPU"
    return f"{title} against this torch" if links_torch else f"{title} here"
