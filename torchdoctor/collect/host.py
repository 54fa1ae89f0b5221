"""The operating system and the processor."""

from __future__ import annotations

import os
import platform
import re
import sys
from collections.abc import Mapping
from dataclasses import replace

from torchdoctor.collect.fs import read_text
from torchdoctor.collect.target import Target
from torchdoctor.model.machine import Host, machine_name
from torchdoctor.native.binary import Binary


def examine_host(target: Target, program: Binary | None) -> Host:
    if sys.platform == "win32":
        return _windows(target.environ)
    uname = os.uname()
    host = Host(
        kernel=uname.release,
        machine=machine_name(uname.machine),
        address_limit=_address_limit(),
        shell="fish" if target.environ.get("SHELL", "").endswith("fish") else "posix",
    )
    if sys.platform == "darwin":
        version = platform.mac_ver()[0]
        # Under Rosetta uname says x86_64, but the kernel's own name gives the processor away.
        is_apple_silicon = "ARM64" in uname.version
        return replace(
            host,
            system="macos",
            description=f"macOS {version}",
            os_version=version,
            machine="aarch64" if is_apple_silicon else host.machine,
            rosetta=is_apple_silicon and target.interpreter.machine == "x86_64",
        )
    return _linux(host, target, program)


def _linux(host: Host, target: Target, program: Binary | None) -> Host:
    import distro

    release = distro.os_release_info()
    processor = re.search(r"model name\s*: (.*)", read_text("/proc/cpuinfo", 4096))
    is_musl = program is not None and "musl" in program.interpreter
    return replace(
        host,
        system="linux",
        description=release.get("pretty_name", "Linux"),
        distros=tuple(f"{release.get('id', '')} {release.get('id_like', '')}".split()),
        libc="musl" if is_musl else "glibc" * bool(target.glibc),
        libc_version=target.glibc,
        processor=processor[1] if processor else "",
        container=any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv", "/.singularity.d")))
        or "KUBERNETES_SERVICE_HOST" in target.environ,
        wsl="microsoft" in host.kernel.lower() or os.path.exists("/dev/dxg"),
        jetson="tegra" in host.kernel or os.path.exists("/etc/nv_tegra_release"),
    )


def _windows(environ: Mapping[str, str]) -> Host:
    version = ".".join(map(str, vars(sys)["getwindowsversion"]()[:3]))
    # cmd sets PROMPT and PowerShell does not; Git Bash sets MSYSTEM.
    shell = "posix" if "MSYSTEM" in environ else "cmd" if "PROMPT" in environ else "powershell"
    return Host(
        system="windows",
        description=f"Windows {version}",
        os_version=version,
        machine=machine_name(environ.get("PROCESSOR_ARCHITEW6432") or environ.get("PROCESSOR_ARCHITECTURE", "")),
        processor=environ.get("PROCESSOR_IDENTIFIER", ""),
        shell=shell,
    )


def _address_limit() -> int | None:
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit
