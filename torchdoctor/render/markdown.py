"""A bug report that is ready to paste: the findings, then the environment folded away."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from torchdoctor.model.report import Finding, Report
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.render import text
from torchdoctor.render.terminal import safe

_NUMERICAL = re.compile(
    r"torch|triton|numpy|nvidia|cuda|cudnn|nccl|mkl|magma|onnx|optree|rocm|intel|openmp|blas|tpu|mypy|flake8"
)


def render(report: Report, snapshot: Snapshot | None = None) -> str:
    blocks = [block for finding in report.findings for block in _finding(finding, report.shell)]
    if not report.findings:
        blocks.append(escape(report.remark or text.all_clear(report)))
    blocks += [f"Not checked: {escape(each.what)} ({escape(each.why)})" for each in report.unchecked]
    if snapshot and snapshot.collected.files:
        blocks += ["<details><summary>Environment</summary>", fenced(_environment(snapshot)), "</details>"]
    return "\n\n".join(blocks)


def escape(line: str) -> str:
    """No markup, no link, and no mention of anyone."""
    return re.sub(r"([\\`*_\[\]<>&#|~!$]|(?<=\w):(?=//)|(?<=www)\.)", r"\\\1", safe(line)).replace("@", "@\u200b")


def _finding(finding: Finding, shell: str) -> Iterator[str]:
    yield f"### {finding.severity} `{finding.code}` ({finding.confidence}): {escape(finding.summary)}"
    if finding.evidence:
        yield fenced(finding.evidence)
    for number, remedy in enumerate(finding.remedies):
        yield (
            f"**{'Or' if number else 'Fix'}:** "
            f"{escape(remedy.title)}{' (tried: the import then works)' * remedy.proven}"
        )
        yield fenced(line[2:] for line in text.steps(remedy.steps, shell))
    yield from (f"Note: {escape(note)}" for note in finding.notes)


def fenced(lines: Iterable[str]) -> str:
    body = "\n".join(map(safe, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}text\n{body}\n{fence}"


def _environment(snapshot: Snapshot) -> Iterator[str]:
    host, interpreter, build, driver = (
        snapshot.host,
        snapshot.interpreter,
        snapshot.torch_build,
        snapshot.hardware.driver,
    )
    flags = [name for name in ("container", "wsl", "jetson", "rosetta") if getattr(host, name)]
    rows = {
        "torch": f"{snapshot.torch} ({build.label}, by {snapshot.torch.installer or 'no installer'})"
        if snapshot.torch
        else "not installed",
        "C++11 ABI": "" if build.cxx11_abi is None else str(build.cxx11_abi),
        "GPU code": " ".join(build.gpu_targets),
        "Python": f"{interpreter.version} {interpreter.abi} {interpreter.machine} at {interpreter.executable}",
        "OS": " ".join([host.description, host.kernel, host.machine, *flags]),
        "libc": f"{host.libc} {host.libc_version}".strip(),
        "CPU": host.processor,
        "GPUs": ", ".join(map(str, snapshot.hardware.gpus)) or "none found",
        "NVIDIA driver": " ".join(
            filter(None, [driver.version or driver.kernel_version, driver.cuda and f"(CUDA {driver.cuda})"])
        ),
        "tools": ", ".join(
            f"{name} {snapshot.tools.versions.get(name, '')}".strip() for name in snapshot.tools.programs
        ),
        "probes": ", ".join(f"{each.step} {each.outcome}" for each in snapshot.attempts),
    }
    yield from (f"{label}: {value}" for label, value in rows.items() if value)
    sections = {
        "packages": [
            f"[{each.installer or '?'}] {each} {each.conda_build}".rstrip()
            for each in snapshot.packages
            if each.build
            or _NUMERICAL.search(each.key)
            or any(each.name in failure.stack for failure in snapshot.failures)
        ],
        "variables": [f"{name}={value}" for name, value in snapshot.variables.items() if name != "PATH"],
        "libraries": [
            f"{each.name} => {each.path or 'not found'} {f'({each.via})' * bool(each.via)}"
            for each in snapshot.libraries
        ],
    }
    for title, lines in sections.items():
        if lines:
            yield from ("", f"{title}:", *(f"  {line}" for line in lines))
