"""Read ELF as the loader does, through the program headers, touching only the tables that are asked for."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from torchdoctor.native.binary import BadBinary, Binary, Data, Import, names_at

MAGIC = b"\x7fELF"

_MACHINES = {3: "x86", 21: "ppc64le", 22: "s390x", 40: "armv7l", 62: "x86_64", 183: "aarch64", 243: "riscv64"}
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP, _PT_GNU_STACK = 1, 2, 3, 0x6474E551
_PF_X = 1
_SHT_DYNSYM = 11
_DT_NEEDED, _DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 4, 5, 6, 10, 14, 15, 29
_DT_GNU_HASH, _DT_VERSYM, _DT_VERDEF, _DT_VERNEED = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE
_STB_GLOBAL = 1
_VER_FLG_WEAK = 2
_MAX_RECORDS = 4096  # of any one kind; a damaged file could otherwise chain them without end


class _Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    size: int


class _Section(NamedTuple):
    name: int
    kind: int
    offset: int
    size: int


def read(data: Data, path: str) -> Binary:
    elf = _Elf(data)
    machines = (_MACHINES.get(elf.machine, f"machine {elf.machine}"),)
    if any(segment.kind == _PT_LOAD and segment.offset + segment.size > len(data) for segment in elf.segments):
        return Binary(path, "linux", machines, truncated=True)
    versions: dict[str, tuple[str, ...]] = {}
    for library, version, _ in elf.version_needs():
        versions[library] = (*versions.get(library, ()), version)
    interpreter = elf.first_segment(_PT_INTERP)
    return Binary(
        path,
        "linux",
        machines,
        soname=elf.first_string(_DT_SONAME),
        needed=tuple(elf.strings(_DT_NEEDED)),
        rpath=elf.search_path(_DT_RPATH),
        runpath=elf.search_path(_DT_RUNPATH),
        versions_needed=versions,
        versions_defined=tuple(elf.version_definitions()),
        interpreter=elf.text(interpreter.offset) if interpreter else "",
        execstack=any(segment.kind == _PT_GNU_STACK and segment.flags & _PF_X for segment in elf.segments),
    )


def imports(data: Data) -> list[Import]:
    elf = _Elf(data)
    libraries = {index: library for library, _, index in elf.version_needs()}
    wanted = {
        number: name
        for number, (name, info, section) in enumerate(elf.symbols(undefined=True))
        if not section and info >> 4 == _STB_GLOBAL
    }
    if not wanted:
        return []
    names = names_at(elf.string_table, list(wanted.values()))
    if not (table := elf.table(_DT_VERSYM)):
        return list(map(Import, names))
    versions = elf.unpack(f"{max(wanted) + 1}H", table)
    return list(map(Import, names, [libraries.get(versions[number] & 0x7FFF, "") for number in wanted]))


def exports(data: Data) -> frozenset[str]:
    elf = _Elf(data)
    return frozenset(
        names_at(elf.string_table, [name for name, info, section in elf.symbols() if section and info >> 4])
    )


def sections(data: Data) -> dict[str, tuple[int, int]]:
    """Return the offset and size of each section, by name."""
    elf = _Elf(data)
    if elf.names_index >= len(elf.sections):
        return {}
    names = elf.sections[elf.names_index].offset
    return {elf.text(names + section.name): (section.offset, section.size) for section in elf.sections}


class _Elf:
    def __init__(self, data: Data) -> None:
        if data[:4] != MAGIC or len(data) < 52 or data[4] not in (1, 2) or data[5] not in (1, 2):
            raise BadBinary("invalid ELF header")
        self.data = data
        self.wide = data[4] == 2
        self.order = "<" if data[5] == 1 else ">"
        header = self.unpack("2xH4x8xQQ6xHHHHH" if self.wide else "2xH4x4xII6xHHHHH", 16)
        self.machine, segments_at, self._sections_at, step, count, self._section_step, self._section_count = header[:7]
        self.names_index: int = header[7]
        self.segments = [self._segment(segments_at + step * number) for number in range(min(count, _MAX_RECORDS))]

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        try:
            return struct.unpack_from(self.order + layout, self.data, offset)
        except (struct.error, OverflowError):
            raise BadBinary("file too short") from None

    def text(self, offset: int) -> str:
        chunk = self.data[offset : offset + 256]
        if b"\0" not in chunk:
            chunk = self.data[offset : offset + 65536]
        return chunk.partition(b"\0")[0].decode("utf-8", "surrogateescape")

    def first_segment(self, kind: int) -> _Segment | None:
        return next((segment for segment in self.segments if segment.kind == kind), None)

    def _segment(self, offset: int) -> _Segment:
        if self.wide:
            return _Segment(*self.unpack("IIQQ8xQ", offset))
        kind, start, address, size, flags = self.unpack("III4xI4xI", offset)
        return _Segment(kind, flags, start, address, size)

    @cached_property
    def sections(self) -> list[_Section]:
        """Read the section headers. Empty where they are stripped or cut off, which the loader does not mind."""
        if self._sections_at + self._section_step * self._section_count > len(self.data):
            return []
        layout = "II16xQQ" if self.wide else "II8xII"
        offsets = (self._sections_at + self._section_step * number for number in range(self._section_count))
        return [_Section(*self.unpack(layout, offset)) for offset in offsets]

    @cached_property
    def dynamic(self) -> dict[int, list[int]]:
        entries: dict[int, list[int]] = {}
        layout, step = ("QQ", 16) if self.wide else ("II", 8)
        if segment := self.first_segment(_PT_DYNAMIC):
            for number in range(min(segment.size // step, _MAX_RECORDS)):
                tag, value = self.unpack(layout, segment.offset + step * number)
                if not tag:
                    break
                entries.setdefault(tag, []).append(value)
        return entries

    def table(self, tag: int) -> int:
        """Return the file offset of the table that a dynamic entry points to; 0 where there is none."""
        for address in self.dynamic.get(tag, ()):
            for segment in self.segments:
                if segment.kind == _PT_LOAD and 0 <= address - segment.address < segment.size:
                    return address - segment.address + segment.offset
        return 0

    @cached_property
    def _strings_at(self) -> int:
        return self.table(_DT_STRTAB)

    def strings(self, tag: int) -> list[str]:
        return [self.text(self._strings_at + offset) for offset in self.dynamic.get(tag, ())]

    def first_string(self, tag: int) -> str:
        return next(iter(self.strings(tag)), "")

    def search_path(self, tag: int) -> tuple[str, ...]:
        value = self.first_string(tag)
        return tuple(value.split(":")) if value else ()

    @cached_property
    def string_table(self) -> str:
        size = self.dynamic.get(_DT_STRSZ, [0])[0]
        return self.data[self._strings_at : self._strings_at + size].decode("latin-1")

    def _chain(self, offset: int, layout: str) -> Iterator[tuple[int, tuple[Any, ...]]]:
        """Yield the records of a list in which the last field is the distance to the next one."""
        for _ in range(_MAX_RECORDS if offset else 0):
            *fields, step = self.unpack(layout, offset)
            yield offset, tuple(fields)
            if not step:
                return
            offset += step

    def version_needs(self) -> list[tuple[str, str, int]]:
        """Return the library, the version and the index by which symbols refer to it."""
        needs = []
        for offset, (file, first) in self._chain(self.table(_DT_VERNEED), "4xIII"):
            library = self.text(self._strings_at + file)
            for _, (flags, index, name) in self._chain(offset + first, "4xHHII"):
                if not flags & _VER_FLG_WEAK:
                    needs.append((library, self.text(self._strings_at + name), index))
            if len(needs) > _MAX_RECORDS or len(library) > 4096:
                raise BadBinary("the version table is damaged")
        return needs

    def version_definitions(self) -> Iterator[str]:
        for offset, (first,) in self._chain(self.table(_DT_VERDEF), "12xII"):
            yield self.text(self._strings_at + self.unpack("I", offset + first)[0])

    def symbols(self, *, undefined: bool = False) -> Iterator[tuple[Any, ...]]:
        """Yield the name offset, binding and type, and section of each dynamic symbol, or each undefined one."""
        layout = struct.Struct(self.order + ("IBxH16x" if self.wide else "I8xBxH"))
        start = self.table(_DT_SYMTAB)
        count = self._symbol_count(layout.size)
        if undefined and (hashes := self.table(_DT_GNU_HASH)):
            # They come before the hashed ones, unless the table is the dummy of a library that exports nothing.
            buckets, first_hashed = self.unpack("II", hashes)
            count = min(count, first_hashed) if buckets > 1 else count
        table = self.data[start : start + layout.size * count] if start else b""
        return layout.iter_unpack(table[: len(table) - len(table) % layout.size])

    def _symbol_count(self, symbol_size: int) -> int:
        for section in self.sections:
            if section.kind == _SHT_DYNSYM:
                return section.size // symbol_size
        if table := self.table(_DT_HASH):
            return int(self.unpack("4xI", table)[0])
        if not (table := self.table(_DT_GNU_HASH)):
            return 0
        # The GNU table states no count: it ends with the chain of its last bucket.
        buckets, first, bloom_words = self.unpack("III", table)
        buckets_at = table + 16 + bloom_words * (8 if self.wide else 4)
        last = max(self.unpack(f"{buckets}I", buckets_at), default=0)
        if last < first:
            return int(first)
        while not self.unpack("I", buckets_at + 4 * (buckets + last - first))[0] & 1:
            last += 1
        return int(last) + 1
