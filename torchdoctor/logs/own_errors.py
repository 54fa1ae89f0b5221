"""The evidence that an error is the program's own. Without any, we do not say so."""

from __future__ import annotations

import re

from torchdoctor.knowledge import companions, table
from torchdoctor.logs.tracebacks import Raised
from torchdoctor.model import paths

# What torch and NumPy say of the tensors and files that they are given.
_ABOUT_DATA = re.compile(
    "|".join(
        (
            # shapes
            r"shapes? .{0,80}(?:cannot be multiplied|is invalid for input|mismatch|do(?:es)?n't match|not aligned)",
            r"size mismatch|[Ss]izes? of tensors? .{0,60}must match|to be equal size|could not be broadcast",
            r"to have \d+ channels|to match target batch_size|must be the same as input size|Expected \d+D ",
            r"Expected \d+-dimensional input|Kernel size can't be greater|Output size is too small",
            # dtypes and devices
            r"[Ee]xpected scalar type|(?:have|be) the same dtype|Found dtype \w+ but expected|can't be cast to",
            r"Input type .{0,80} should be the same|to have one of the following scalar types",
            r"all tensors to be on the same device|Use Tensor\.cpu\(\) to copy",
            # indices
            r"out of (?:range|bounds)|too many indices|device-side assert triggered",
            # autograd
            r"does not require grad|backward through the graph a second time|modified by an inplace operation",
            r"on Tensor that requires grad|only for scalar outputs",
            # the batch does not fit
            r"(?:CUDA|HIP|XPU|MPS backend) out of memory",
            # data files
            r"in loading state_dict|invalid load key|PytorchStreamReader failed|Ran out of input|JSONDecodeError",
            r"cannot identify image file|image file is truncated|File is not a zip file",
        )
    )
)
_MISSING_FILE = re.compile(r"(?:No such file or directory|Is a directory): '([^']{1,300})'")
_NOT_DATA = re.compile(r"-packages|^/(?:dev|proc|sys|usr|etc|lib|bin)\b|\.(?:so|dll|dylib|pyd|exe|h|cu|cpp|o|py)\b")
# Raised by Python itself for a slip in the line that is running.
_SLIPS = frozenset(
    """AssertionError IndentationError IndexError KeyError NameError RecursionError StopIteration SyntaxError TabError
    TypeError UnboundLocalError ValueError ZeroDivisionError""".split()
)
_ON_PLAIN_VALUE = re.compile(r"AttributeError: '(?:NoneType|bool|bytes|dict|float|int|list|set|str|tuple)' object")
# Even in the user's own line, these may be about what is installed.
_ABOUT_ENVIRONMENT = re.compile(
    r"""cud[an]|gpu|cublas|nccl|rocm|\b(?:hip|mps|xpu|tpu|dll)\b|triton|driver|device|version|install|upgrade|compil|
    librar|\.so\b|backend|availab|\bbuil[dt]\b|operator|incompatib|not[ ]support|environment|import|extension|
    keyword[ ]argument|positional[ ]argument""",
    re.IGNORECASE | re.VERBOSE,
)
_MISSING_NAME = re.compile(
    r"cannot import name '(?P<name>\w+)' from '(?P<module>[\w.]+)'(?: \((?P<file>[^()]{1,500}\.py)\))?"
    r"|module '(?P<owner>[\w.]+)' has no attribute '(?P<attribute>\w+)'"
    r"|No module named '(?P<package>[\w.]+)\.(?P<member>[A-Z]\w+)'"
)


def is_programs_own(raised: Raised) -> bool:
    if _ABOUT_DATA.search(raised.words) or _misses_data_file(raised):
        return True
    if raised.frames and not is_users_file(raised.frames[-1].path):
        return False
    if missing := _MISSING_NAME.search(raised.words):
        return _is_own_mistake(missing)
    is_in_users_line = bool(raised.frames) or raised.is_in_cell
    is_slip = raised.type in _SLIPS or _ON_PLAIN_VALUE.search(raised.words) is not None
    return is_in_users_line and (is_slip or raised.is_explicit) and not _ABOUT_ENVIRONMENT.search(raised.words)


def remark(words: str) -> str:
    return f"This does not look like a problem with the installation, but with the program or its data: {words}"


def is_users_file(path: str) -> bool:
    """Not installed, not Python's own, and not in a checkout of a package that we know."""
    if paths.split_site(path)[0] or paths.looks_standard(path) or path.endswith(".pyx"):
        return False
    return not any(map(companions.is_torch_related, paths.parts(path)[:-1]))


def _misses_data_file(raised: Raised) -> bool:
    missing = _MISSING_FILE.search(raised.words)
    if not missing or any(paths.basename(frame.path) == "subprocess.py" for frame in raised.frames):
        return False
    path = missing[1]
    is_program_name = path.isalnum()
    is_build_product = any("cpp_extension" in frame.path or "_inductor" in frame.path for frame in raised.frames)
    return not (is_program_name or is_build_product or _NOT_DATA.search(path) or _ABOUT_ENVIRONMENT.search(path))


def _is_own_mistake(missing: re.Match[str]) -> bool:
    """Any other missing name may be one that a different version has."""
    name = missing["name"] or missing["attribute"] or missing["member"]
    module = missing["module"] or missing["owner"] or missing["package"]
    if missing["file"] and is_users_file(missing["file"]):
        return not name.startswith("_")  # a private name may be a compiled part that was never built
    if module.partition(".")[0] != "torch":
        return False
    common = table("common_names")["torch"].split()
    if missing["member"]:  # a class, imported as if it were a module
        return name in common
    return name not in common and any(_is_typo_of(name, right) for right in common)


def _is_typo_of(typed: str, right: str) -> bool:
    """In the wrong case, or with two neighbouring letters swapped."""
    swaps = (right[:at] + right[at + 1] + right[at] + right[at + 2 :] for at in range(len(right) - 1))
    return typed.lower() == right.lower() or typed in swaps
