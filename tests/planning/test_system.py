"""What comes from the system's package manager."""

import pytest
from kit import machines
from kit.machines import machine, torch
from kit.plans import commands

from torchdoctor.model import changes


@pytest.mark.parametrize(
    ("distros", "command"),
    [(("ubuntu",), "apt-get install libnuma1"), (("rocky", "rhel"), "dnf install numactl-libs"), (("unknown",), "")],
)
def test_system_packages_by_distro(distros, command):
    (step,) = commands(machines.on(machine(torch()), distros=distros), changes.ProvideLibrary("libnuma.so.1"))
    assert " ".join(step.command[1:]) == command
