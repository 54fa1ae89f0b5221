"""The readers of binaries, against independent ones."""

import os
import subprocess
import sys
import sysconfig
import zlib
from pathlib import Path

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from kit import foreign, gpu
from kit.elf import agrees_with_pyelftools
from kit.libraries import library, section

from torchdoctor.native import elf, gpucode, ldcache, macho, pe, symbols, zstd
from torchdoctor.native.binary import Import
from torchdoctor.native.files import Files


def test_elf_reader_on_this_machines_libraries(linux):
    modules = sorted(Path(sysconfig.get_config_var("DESTSHARED")).glob("*.so"))[:8]
    for path in [*modules, *(ldcache.read()[name][0] for name in ("libm.so.6", "libstdc++.so.6"))]:
        agrees_with_pyelftools(path)


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_elf_symbols_without_section_headers(linux, style):
    data = library("a.so", defines=("one", "two"), uses=("three",), flags=(f"-Wl,--hash-style={style}",))
    stripped = data[:40] + bytes(8) + data[48:60] + bytes(4) + data[64:]
    assert {"one", "two"} <= elf.exports(stripped) == elf.exports(data)
    assert elf.imports(stripped) == [Import("three")]


def test_loader_cache_agrees_with_ldconfig(linux):
    rows = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True, check=True).stdout.splitlines()
    listed = {(row.split()[0], row.partition(" => ")[2]) for row in rows if " => " in row and "hwcap" not in row}
    assert {(name, path) for name, paths in ldcache.read().items() for path in paths} == listed


@pytest.mark.skipif(sys.platform == "win32", reason="needs FIFOs and links")
def test_what_is_no_regular_file_is_refused_at_once(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "empty").touch()
    assert [Files().binary(str(tmp_path / name)) for name in ("fifo", "loop", "empty", "absent", ".")] == [None] * 5


def test_pe_reader_returns_more_exports_than_pefiles_default_cap():
    names = [f"name{number}" for number in range(9000)]
    data = foreign.dll(exports=names, imports={"c10.dll": ["?a@c10@@YAXXZ"]}, machine="aarch64")
    binary = pe.read(data, "a.dll")
    assert (binary.machines, binary.needed) == (("aarch64",), ("c10.dll",))
    assert pe.exports(data) == set(names)
    assert pe.imports(data) == [Import("?a@c10@@YAXXZ", "c10.dll")]
    assert pe.read(data[:-600], "a.dll").truncated


def test_macho_reader_on_a_fat_file():
    options = {
        "exports": ["mine"],
        "imports": {"/usr/lib/libSystem.B.dylib": ["free"], "@rpath/libc10.dylib": ["_ZN3c101aEv"]},
        "rpaths": ["@loader_path"],
        "min_os": 14,
    }
    data = foreign.fat(
        **{machine: foreign.dylib("@rpath/a.dylib", machine=machine, **options) for machine in ("x86_64", "aarch64")}
    )
    binary = macho.read(data, "a.dylib")
    assert (binary.machines, binary.soname, binary.rpath, binary.min_os) == (
        ("x86_64", "aarch64"),
        "@rpath/a.dylib",
        ("@loader_path",),
        "14.0",
    )
    assert macho.exports(data) == {"mine"}
    assert macho.imports(data) == [
        Import("free", "/usr/lib/libSystem.B.dylib"),
        Import("_ZN3c101aEv", "@rpath/libc10.dylib"),
    ]


def test_cuda_targets_are_counted_across_containers(linux, tmp_path):
    code = gpu.fatbin("sm_80", "sm_90a", "compute_90") + bytes(8) + gpu.fatbin("sm_80", "sm_100f")
    (tmp_path / "a.so").write_bytes(library("a.so", code=section(".nv_fatbin", code)))
    assert Files().gpu_targets(str(tmp_path / "a.so")) == {"sm_80": 2, "sm_90a": 1, "compute_90": 1, "sm_100f": 1}


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize(("compress", "method"), [(zlib.compress, 0), (zstandard.compress, 1)])
def test_amd_targets_in_plain_and_compressed_bundles(compress, method, version):
    packed = gpu.compressed_bundle(gpu.bundle("gfx1100", "gfx11-generic"), compress, method, version)
    data = gpu.bundle("gfx90a:xnack+", "gfx1100") + packed + bytes(100) + packed
    assert gpucode.count_targets(data, {".hip_fatbin": (0, len(data))}) == {
        "gfx90a": 1,
        "gfx1100": 3,
        "gfx11-generic": 2,
    }


@given(
    st.lists(st.binary(max_size=40) | st.text("abcdefgh -", max_size=300).map(str.encode), min_size=1),
    st.data(),
    st.sampled_from([-3, 1, 3, 19]),
)
def test_zstd_agrees_with_the_reference(words, data, level):
    plain = b"".join(data.draw(st.lists(st.sampled_from(words), max_size=300)))
    assert zstd.first_bytes(zstandard.compress(plain, level), 2000) == plain[:2000]


@pytest.mark.parametrize("level", [1, 3, 9])
def test_zstd_on_long_text_and_machine_code(level):
    for path in (os.__file__, os.path.realpath(sys.executable)):
        plain = Path(path).read_bytes()[:400_000]
        start = zstd.first_bytes(zstandard.compress(plain, level), 8192)
        assert len(start) >= min(len(plain), 4096)
        assert plain.startswith(start)


@pytest.mark.parametrize(
    ("symbol", "is_torch", "abi", "readable"),
    [
        ("_ZN3c1017RegisterOperatorsD1Ev", True, None, "c10::RegisterOperators::~RegisterOperators()"),
        ("_ZN5torch3jit5parseERKSs", True, False, "torch::jit::parse(std::string const&)"),
        ("_ZNK2at6Tensor5isSseEv", True, None, "at::Tensor::isSse() const"),
        ("?empty@_ops@at@@YAXXZ", True, None, "at::_ops::empty"),
        ("aoti_torch_empty", True, None, "aoti_torch_empty"),
        ("_ZN6atomic4loadEv", False, None, "atomic::load()"),
        ("_Zbroken", False, None, "_Zbroken"),
    ],
)
def test_what_a_symbols_name_tells(symbol, is_torch, abi, readable):
    assert (symbols.is_torch(symbol), symbols.string_abi(symbol), symbols.demangle(symbol)) == (is_torch, abi, readable)
