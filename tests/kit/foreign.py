"""The smallest DLLs and dylibs that say what torchdoctor reads."""

import struct

_PE_MACHINES = {"x86_64": 0x8664, "aarch64": 0xAA64}
_PE32_PLUS = 0x20B
_IMAGE_BASE = 0x180000000
_DLL_FLAGS = 0x2022  # executable, aware of large addresses, a DLL
_READ_ONLY_DATA = 0x40000040
_CONSOLE_SUBSYSTEM = 3
_DIRECTORY_COUNT = 16
_OPTIONAL_HEADER_SIZE = 240
_EXPORT_DIRECTORY_SIZE = 40
_IMPORT_DESCRIPTOR_SIZE = 20
_FILE_ALIGNMENT = 512
_PAGE = 4096

_CPU_TYPES = {"x86_64": 0x01000007, "aarch64": 0x0100000C}
_MH_MAGIC_64, _FAT_MAGIC = 0xFEEDFACF, 0xCAFEBABE
_MH_DYLIB = 6
_LC_SYMTAB, _LC_DYSYMTAB, _LC_LOAD_DYLIB, _LC_ID_DYLIB = 0x2, 0xB, 0xC, 0xD
_LC_BUILD_VERSION, _LC_RPATH = 0x32, 0x8000001C
_PLATFORM_MACOS = 1
_DEFINED, _UNDEFINED = 0x0F, 0x01  # the types of external symbols
_SYMBOLS_OFFSET = 2048


def _padded(data, alignment):
    return bytes(data) + bytes(-len(data) % alignment)


def dll(*, exports=(), imports=None, machine="x86_64"):
    """`imports` maps each DLL to the names taken from it."""
    imports = imports or {}
    section = _Section()
    import_table = _add_import_table(section, imports)
    export_table = _add_export_table(section, exports)
    directories = struct.pack("<II", export_table if exports else 0, _EXPORT_DIRECTORY_SIZE)
    directories += struct.pack("<II", import_table if imports else 0, (len(imports) + 1) * _IMPORT_DESCRIPTOR_SIZE)
    body = _padded(section.data, _FILE_ALIGNMENT)
    return _padded(_pe_headers(machine, directories, body), _FILE_ALIGNMENT) + body


class _Section:
    """A DLL's only section, which is mapped one page in. What adds to it returns the address of the addition."""

    def __init__(self):
        self.data = bytearray(16)

    def add(self, data):
        self.data += bytes(-len(self.data) % 8)
        address = _PAGE + len(self.data)
        self.data += data
        return address

    def add_text(self, text):
        return self.add(text.encode() + b"\0")

    def add_array(self, item_format, items):
        return self.add(struct.pack(f"<{len(items)}{item_format}", *items))


def _add_import_table(section, imports):
    descriptors = b""
    for name, symbols in imports.items():
        thunks = [section.add_text(f"\0\0{symbol}") for symbol in symbols]  # each name follows a two-byte hint
        lookup_table = section.add_array("Q", [*thunks, 0])
        dll_name = section.add_text(name)
        address_table = section.add_array("Q", [*thunks, 0])
        descriptors += struct.pack("<I8xII", lookup_table, dll_name, address_table)
    return section.add(descriptors + bytes(_IMPORT_DESCRIPTOR_SIZE))


def _add_export_table(section, exports):
    count = len(exports)
    functions = section.add_array("I", [section.add(b"\xc3") for _ in exports])  # each is one `ret`
    names = section.add_array("I", [section.add_text(name) for name in sorted(exports)])
    ordinals = section.add_array("H", range(count))
    own_name = section.add_text("this.dll")
    return section.add(struct.pack("<12x7I", own_name, 1, count, count, functions, names, ordinals))


def _pe_headers(machine, directories, body):
    dos = b"MZ".ljust(60, b"\0") + struct.pack("<I", 64)
    coff = b"PE\0\0" + struct.pack("<HH12xHH", _PE_MACHINES[machine], 1, _OPTIONAL_HEADER_SIZE, _DLL_FLAGS)
    image_size = _PAGE + len(_padded(body, _PAGE))
    optional = struct.pack("<H22xQII", _PE32_PLUS, _IMAGE_BASE, _PAGE, _FILE_ALIGNMENT)
    optional += struct.pack("<16xII4xH38xI", image_size, _FILE_ALIGNMENT, _CONSOLE_SUBSYSTEM, _DIRECTORY_COUNT)
    optional += directories
    section = struct.pack("<8s4I12xI", b".rdata", len(body), _PAGE, len(body), _FILE_ALIGNMENT, _READ_ONLY_DATA)
    return dos + coff + optional.ljust(_OPTIONAL_HEADER_SIZE, b"\0") + section


def dylib(name, *, exports=(), imports=None, rpaths=(), machine="aarch64", min_os=11):
    """`imports` maps each install name to the symbols taken from it."""
    imports = imports or {}
    table, strings = _symbol_table(exports, imports)
    defined, undefined = len(exports), sum(map(len, imports.values()))
    strings_offset = _SYMBOLS_OFFSET + len(table)
    commands = [
        _dylib_command(_LC_ID_DYLIB, name),
        *(_dylib_command(_LC_LOAD_DYLIB, needed) for needed in imports),
        *(_command(_LC_RPATH, struct.pack("<I", 12) + rpath.encode() + b"\0") for rpath in rpaths),
        _command(_LC_BUILD_VERSION, struct.pack("<II8x", _PLATFORM_MACOS, min_os << 16)),
        _command(_LC_SYMTAB, struct.pack("<4I", _SYMBOLS_OFFSET, defined + undefined, strings_offset, len(strings))),
        _command(_LC_DYSYMTAB, struct.pack("<8x4I48x", 0, defined, defined, undefined)),
    ]
    body = b"".join(commands)
    header = struct.pack("<5II8x", _MH_MAGIC_64, _CPU_TYPES[machine], 0, _MH_DYLIB, len(commands), len(body))
    return (header + body).ljust(_SYMBOLS_OFFSET, b"\0") + table + strings


def _command(kind, body):
    body = _padded(body, 8)
    return struct.pack("<II", kind, 8 + len(body)) + body


def _dylib_command(kind, install_name):
    return _command(kind, struct.pack("<I12x", 24) + install_name.encode() + b"\0")


def _symbol_table(exports, imports):
    """The table, and the strings that it points into."""
    entries = [(symbol, _DEFINED, 0) for symbol in exports]
    for library_number, symbols in enumerate(imports.values(), 1):
        entries += [(symbol, _UNDEFINED, library_number << 8) for symbol in symbols]
    table, strings = b"", b"\0"
    for symbol, kind, description in entries:
        table += struct.pack("<IBBHQ", len(strings), kind, 0, description, 0)
        strings += b"_" + symbol.encode() + b"\0"
    return table, strings


def fat(**by_machine):
    header, body = struct.pack(">II", _FAT_MAGIC, len(by_machine)), b""
    for machine, data in by_machine.items():
        header += struct.pack(">5I", _CPU_TYPES[machine], 0, _PAGE + len(body), len(data), 12)  # aligned to 2**12
        body += _padded(data, _PAGE)
    return _padded(header, _PAGE) + body
