"""The dated tables of releases, companions, devices and libraries."""

from torchdoctor.knowledge import devices, releases, table
from torchdoctor.model.grouping import distinct
from torchdoctor.model.names import numbers

SYSTEMS = [("linux", "x86_64"), ("linux", "aarch64"), ("windows", "x86_64"), ("macos", "aarch64"), ("macos", "x86_64")]


def test_the_tables_agree_with_each_other():
    known = {version for release in table("torch")["releases"].values() for version in release["versions"]}
    for name in ("torch", "companions", "constraints", "devices", "libraries", "standard_modules"):
        assert table(name)["sources"]
        assert numbers(table(name)["date"])[0] >= 2026
    for name, row in table("companions")["packages"].items():
        assert set(row.get("for_torch", ())) <= known | set(table("torch")["releases"]), name
    assert set(table("companions")["packages"]["torchvision"]["for_torch"]) == known
    for release, variants in table("companions")["pages"]["PyG"]["variants"].items():
        assert set(variants.split()) <= set(
            table("torch")["releases"][release]["platforms"]["linux-x86_64"]["variants"].split()
        )
    for platform in SYSTEMS:
        wheels = list(releases.published(*platform))
        assert [wheel.version for wheel in wheels if wheel.on_pypi] == distinct(wheel.version for wheel in wheels)
        for wheel in wheels:
            assert wheel.build.backend
            assert releases.variant_of(wheel.build) == wheel.variant
            if wheel.build.backend == "cuda":
                assert wheel.targets
                assert devices.driver_floor(wheel.build.runtime, platform[0])
