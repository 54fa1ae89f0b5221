"""An extension cannot be compiled here."""

from __future__ import annotations

from torchdoctor.knowledge.signature import Signature
from torchdoctor.model.changes import Obstacle
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Fallback, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.meaning import Meaning

TOOLCHAIN_UNFIT = Cause(
    "toolchain-unfit",
    Tier.HOST,
    """An extension must be compiled, and the machine lacks a C++ compiler, Python.h, or the right GPU compiler.

    torch's own wheels hold no compiler, and nvcc must have the same major version as torch's CUDA.
    """,
)


def cannot_build(obstacles: list[Obstacle]) -> Diagnosis:
    """For a plan that needs a source build."""
    first, *others = obstacles
    return Diagnosis(
        f"the fix needs a source build, and {first.problem}",
        culprits=[blame.system(obstacle.tool) for obstacle in obstacles],
        evidence=[obstacle.problem for obstacle in others],
        severity="warning",
        code=TOOLCHAIN_UNFIT.code,
    )


OTHER_NVCC = Meaning(
    "build.other-nvcc",
    [
        Signature(
            "mismatches the version that was used to compile",
            "The detected CUDA version (11.8) mismatches the version that was used to compile PyTorch (12.1).",
            r"The detected CUDA version \((?P<nvcc>[\d.]+)\) mismatches the version that was used to compile "
            r"PyTorch \((?P<torch_cuda>[\d.]+)\)",
        )
    ],
)
TOOLCHAIN_UNFIT.fallback(
    Fallback(
        OTHER_NVCC,
        "nvcc is CUDA {nvcc}, and torch was built with CUDA {torch_cuda}",
        fix="Point CUDA_HOME at a CUDA {torch_cuda} toolkit, or install the torch build for CUDA {nvcc}.",
        culprit=blame.system("nvcc"),
        others=["cuda-version-mismatch"],
    )
)

NO_TOOLKIT = Meaning(
    "build.no-cuda-toolkit",
    [Signature("CUDA_HOME environment variable is not set", "OSError: CUDA_HOME environment variable is not set.")],
)
TOOLCHAIN_UNFIT.fallback(
    Fallback(
        NO_TOOLKIT,
        "building this extension needs a CUDA toolkit, and none was found",
        fix="Install the CUDA toolkit of torch's CUDA version and set CUDA_HOME. torch's own wheels hold no compiler.",
        culprit=blame.system("nvcc"),
        when=lambda snapshot: snapshot.torch_build.backend != "cpu",
    )
)
TOOLCHAIN_UNFIT.fallback(
    Fallback(
        NO_TOOLKIT,
        "this extension is built for CUDA, and a CPU-only torch uses no CUDA toolkit, whatever CUDA_HOME says",
        fix="Install a CUDA build of torch first, and then the CUDA toolkit of the same version.",
        culprit=blame.package("torch"),
        when=lambda snapshot: snapshot.torch_build.backend == "cpu",
    )
)

UNKNOWN_TO_NVCC = Meaning(
    "build.arch-unknown-to-nvcc",
    [
        Signature(
            "Unsupported gpu architecture",
            "nvcc fatal : Unsupported gpu architecture 'compute_120'",
            r"Unsupported gpu architecture '(?P<arch>\w+)'",
        )
    ],
)
TOOLCHAIN_UNFIT.fallback(
    Fallback(
        UNKNOWN_TO_NVCC,
        "this nvcc cannot compile for {arch}",
        fix="Use a CUDA toolkit that knows this GPU, or set TORCH_CUDA_ARCH_LIST to architectures that this one knows.",
        culprit=blame.system("nvcc"),
    )
)

NO_PYTHON_HEADERS = Meaning(
    "build.no-python-headers",
    [Signature("Python.h: No such file", "main.c:1:10: fatal error: Python.h: No such file or directory")],
)
TOOLCHAIN_UNFIT.fallback(
    Fallback(
        NO_PYTHON_HEADERS,
        "Python's C headers are not installed",
        fix="Install the development package of this Python (python3-dev or python3-devel).",
        culprit=blame.file("Python.h"),
        when=lambda snapshot: not snapshot.interpreter.has_headers,
    )
)

NO_COMPILER = Meaning(
    "build.no-compiler",
    [
        Signature("Failed to find C compiler", "RuntimeError: Failed to find C compiler. Please specify via CC"),
        Signature(
            "Microsoft Visual C++ 14.0 or greater is required",
            "error: Microsoft Visual C++ 14.0 or greater is required.",
        ),
    ],
)
TOOLCHAIN_UNFIT.fallback(
    Fallback(
        NO_COMPILER,
        "no C compiler was found",
        fix="Install a C and C++ compiler (build-essential, gcc-c++, or the Visual Studio Build Tools).",
        culprit=blame.system("compiler"),
    )
)
