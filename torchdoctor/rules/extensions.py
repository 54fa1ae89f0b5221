"""An extension and torch disagree."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions, devices, libraries, releases
from torchdoctor.model import failure as kinds
from torchdoctor.model import paths
from torchdoctor.model.changes import ChooseTorch, MatchTorch
from torchdoctor.model.failure import Failure
from torchdoctor.model.names import canonical, numbers, series
from torchdoctor.model.packages import BACKEND_NAMES, Build, Package
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.native import symbols
from torchdoctor.rules import diagnosis as say
from torchdoctor.rules.diagnosis import Diagnosis, Fix
from torchdoctor.rules.queries import is_in_doubt, own_failures, satisfies, suggesting

_UNNAMED = Package("an extension")


def backend_mismatch(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """An extension was built for one kind of device (CUDA, ROCm or XPU) and torch for another, or for none.

    It needs libraries such as libc10_hip.so, which only torch builds of its own kind have. File names and version
    numbers do not show this: a ROCm torch_scatter calls its files *_cuda.so.
    """
    torch = snapshot.torch_build
    for package, failures in _candidates(snapshot):
        lacking = [each for each in failures if each.kind == kinds.LIBRARY_MISSING and libraries.is_torch(each.subject)]
        lacking = [each for each in lacking if libraries.backend_of(each.subject) not in ("", torch.backend)]
        lacking = [each for each in lacking if torch.backend or not _is_split_library(each.subject)]
        runtimes = [each for each in failures if torch.backend and each.kind == kinds.LIBRARY_MISSING]
        build = package.build or Build()
        backend = build.backend or next(
            filter(None, (libraries.backend_of(each.subject) for each in (*lacking, *runtimes))), ""
        )
        if backend in ("", "cpu", torch.backend) or not (torch.backend or lacking):
            continue
        name = BACKEND_NAMES[backend]
        kind = {"cpu": "CPU-only", "": f"not a {name} build"}.get(
            torch.backend
        ) or f"built for {BACKEND_NAMES[torch.backend]}"
        witness = next(
            (f"{say.needer(each)} needs {paths.basename(each.subject)}" for each in lacking if each.needer),
            build.evidence,
        )
        has_gpu = any(devices.BACKEND_OF_VENDOR.get(gpu.vendor) == backend for gpu in snapshot.hardware.gpus)
        keep_torch: Fix = [MatchTorch(package.name)]
        move_torch: Fix = [ChooseTorch(backend)]
        yield Diagnosis(
            f"{package.import_name} was built for {name}, but this torch is {kind}",
            explains=_binary_failures(failures),
            about=package.name,
            culprits=[say.package(package.name)],
            evidence=[
                f"{package}: {witness}" + f", which only {name} builds of torch have" * bool(lacking)
                if witness
                else "",
                f"{snapshot.torch}: {torch.evidence}" * bool(torch.evidence),
                say.quoted([*lacking, *failures]),
            ],
            fixes=[move_torch] if has_gpu else [keep_torch] if snapshot.hardware.surveyed else [keep_torch, move_torch],
            notes=[f"Installing {name} on the system does not help: the missing library is part of torch."],
        )


def cxx11_abi_mismatch(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """An extension and torch were compiled with different C++ string types (_GLIBCXX_USE_CXX11_ABI).

    PyTorch's Linux wheels changed to the C++11 one in 2.7, and some in 2.6. conda-forge, NVIDIA's containers and source
    builds have long used it. Every torch function that takes a string then has another name.
    """
    torch = snapshot.torch
    known = snapshot.torch_build.cxx11_abi
    expected = known if snapshot.examined else releases.has_cxx11_abi(torch.version if torch else "")
    for package, failures in _candidates(snapshot):
        missing = _missing_torch_symbols(failures)
        # A function that only returns a string has a tag in its name under the C++11 ABI, and nothing under the older.
        abis = {
            False
            if symbols.string_abi(each.nearest) and not symbols.string_abi(each.subject)
            else symbols.string_abi(each.subject)
            for each in missing
        }
        is_other_torch = _meant_for(snapshot, package) or (torch is None and _has_ended(package))
        if len(abis) != 1 or abis & {None, expected} or is_other_torch or snapshot.host.system == "windows":
            continue
        own, other = ("new (C++11)", "old") if True in abis else ("old", "new (C++11)")
        yield Diagnosis(
            f"{package.import_name} was compiled with the {own} C++ string ABI, and this torch with the {other} one",
            explains=_binary_failures(failures),
            about=package.name,
            culprits=[say.package(package.name)],
            evidence=[*_symbol_evidence(package, missing[0]), say.quoted(missing)],
            fixes=[[MatchTorch(package.name)]],
            notes=[
                "Matching version numbers is not enough: both must come "
                "from one source, or the extension be compiled here."
            ],
            others=["torch-abi-mismatch"],
        )


def torch_abi_mismatch(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """An extension was compiled against another version of torch.

    torch's C++ functions change with each release, so an extension works only with the one it was built for, unless
    it keeps to the stable ABI. pip often cannot tell, since many extensions declare no exact torch version.
    """
    for package, failures in _candidates(snapshot):
        missing = _missing_torch_symbols(failures)
        meant_for = _meant_for(snapshot, package)
        # Windows names no symbol, and older torch had its CUDA code in libraries of other names.
        unnamed = [
            each for each in failures if each.kind in kinds.LOADER_KINDS and not each.subject and not each.provider
        ]
        unnamed = [
            each for each in unnamed if each.kind in (kinds.SYMBOL_MISSING, kinds.INIT_FAILED, kinds.LIBRARY_MISSING)
        ]
        renamed = [each for each in failures if each.kind == kinds.LIBRARY_MISSING and _is_split_library(each.subject)]
        is_guess = not missing and not renamed
        is_windows_guess = bool(unnamed) and snapshot.host.system == "windows" and package is not _UNNAMED
        is_shown_by_pin = bool(meant_for) and any(map(_could_be_abi, failures))
        if is_guess and not (is_windows_guess or is_shown_by_pin):
            continue
        torch = f"torch {snapshot.torch.full_version}".strip() if snapshot.torch else "torch"
        yield Diagnosis(
            f"{package.import_name} was built for "
            f"{meant_for or 'another version of torch'}, and does not fit this {torch}",
            explains=_binary_failures(failures),
            about=package.name,
            culprits=[say.package(package.name)],
            evidence=[
                *(
                    _symbol_evidence(package, missing[0])
                    if missing
                    else [f"{package} is for {meant_for}" * bool(meant_for)]
                ),
                say.quoted([*missing, *failures]),
            ],
            fixes=[[MatchTorch(package.name)]],
            notes=["A plain reinstall brings back the same binary, from the index or from pip's cache."],
            confidence="likely" if is_guess and not meant_for else "confirmed",
            others=["backend-mismatch", "cuda-version-mismatch"] * is_guess,
        )


def cuda_version_mismatch(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """An extension and torch were built for different versions of CUDA.

    Each torch wheel brings one CUDA runtime. An extension for another major version misses its own, and some packages
    also insist on the same minor version.
    """
    torch = snapshot.torch_build
    refusals = suggesting(snapshot, "cuda-version-mismatch")
    for package, failures in _candidates(snapshot):
        lacking = [
            each for each in failures if each.kind == kinds.LIBRARY_MISSING and libraries.cuda_major(each.subject)
        ]
        refused = [each for each in failures if each in refusals]
        own = (package.build or Build()).runtime or next((libraries.cuda_major(each.subject) for each in lacking), "")
        differs = bool(torch.runtime) and numbers(own)[:1] != numbers(torch.runtime)[:1]
        is_guess = not torch.runtime and bool(lacking) and package is not _UNNAMED
        if not own or torch.backend not in ("cuda", "") or not (differs or refused or is_guess):
            continue
        yield Diagnosis(
            f"{package.import_name} was built for CUDA {own}, and this "
            f"torch for {torch.label if torch.runtime else 'another'}",
            explains=_binary_failures(failures),
            about=package.name,
            culprits=[say.package(package.name)],
            evidence=[
                *(f"{package}: {say.needer(each)} needs {each.subject}" for each in lacking[:1] if each.needer),
                f"{snapshot.torch}: {torch.evidence}" * bool(torch.evidence),
                say.quoted([*lacking, *refused, *failures]),
            ],
            fixes=[[MatchTorch(package.name)]],
            notes=[f"Installing CUDA {own} as well would put two CUDA runtimes into one process."],
            severity="error" if failures else "warning",
            others=["backend-mismatch", "library-missing"] * is_guess,
        )


def _candidates(snapshot: Snapshot) -> Iterator[tuple[Package, list[Failure]]]:
    """Each package that may be an extension at fault, with its failures."""
    if any((each.package, each.state) == ("torch", "left over") for each in snapshot.damage):
        return
    for package in snapshot.packages:
        failures = own_failures(snapshot, package)
        is_extension = (
            package.build is not None or (failures and not snapshot.examined) or _missing_torch_symbols(failures)
        )
        is_other = package.key == "torch" or package.key.startswith("nvidia-") or package.hidden
        if (
            is_extension
            and not is_other
            and is_in_doubt(snapshot, package)
            and (snapshot.torch or not snapshot.examined)
        ):
            yield package, failures
    if unowned := [failure for failure in snapshot.failures if not failure.package]:
        yield _UNNAMED, unowned


def _is_split_library(name: str) -> bool:
    """libtorch_cuda_cu and libtorch_cuda_cpp, which only the CUDA builds of torch 1 have."""
    return libraries.stem(name).startswith("torch_cuda_")


def _binary_failures(failures: list[Failure]) -> list[Failure]:
    """Replacing a package cures all that its own binaries lack, but not what its Python code needs from others."""
    return [failure for failure in failures if failure.kind not in (kinds.MODULE_MISSING, kinds.NAME_MISSING)]


def _missing_torch_symbols(failures: list[Failure]) -> list[Failure]:
    return [
        each
        for each in failures
        if each.kind == kinds.SYMBOL_MISSING
        and (symbols.is_torch(each.subject) or canonical(each.provider_package) == "torch")
        and (each.provider or not libraries.is_torch(each.needer))
        and not each.spare
    ]


def _could_be_abi(failure: Failure) -> bool:
    is_known_elsewhere = failure.kind in (
        kinds.MODULE_MISSING,
        kinds.NAME_MISSING,
        kinds.VERSION_MISSING,
        kinds.BAD_FILE,
    )
    is_system_library = failure.kind == kinds.LIBRARY_MISSING and libraries.system_library(failure.subject) is not None
    return not is_known_elsewhere and not is_system_library and "for_torch" not in failure.details


def _symbol_evidence(package: Package, failure: Failure) -> list[str]:
    more = max(numbers(failure.details.get("missing", "")), default=1) - 1
    wanted, nearest = symbols.contrast(failure.subject, failure.nearest)
    return [
        f"{package}: {say.needer(failure)} needs {wanted}" + f", and {more} more that torch lacks" * (more > 0),
        f"the nearest that torch has: {nearest}" * bool(nearest),
    ]


def _meant_for(snapshot: Snapshot, package: Package) -> str:
    """The torch that it was built for, where that is known and is not this one."""
    if not snapshot.torch or not (version := snapshot.torch.version):
        return ""
    if package.build and package.build.for_torch and series(package.build.for_torch) != series(version):
        return f"torch {series(package.build.for_torch)}"
    for need in package.needs:
        if snapshot.package(need.name) is snapshot.torch and not satisfies(version, need.specifier):
            return f"torch {need.specifier.removeprefix('==')}"
    known = companions.companion(package.name)
    pairs = known.for_torch.items() if known and package.version and not package.conda_name else ()
    fitting = [series(torch) for torch, specifier in pairs if satisfies(package.version, specifier)]
    is_judged = (
        bool(fitting)
        and series(version) not in fitting
        and (_has_ended(package) or not releases.is_past_tables(version))
    )
    return f"torch {' to '.join(dict.fromkeys([fitting[0], fitting[-1]]))}" if is_judged else ""


def _has_ended(package: Package) -> bool:
    known = companions.companion(package.name)
    return known is not None and known.ended
