"""The smallest DLLs and dylibs that say what torchdoctor reads."""

import struct

_PE_MACHINES = {"x86_64": 0x8664, "aarch64": 0xAA64}
_CPU_TYPES = {"x86_64": 0x01000007, "aarch64": 0x0100000C}


def dll(*, exports=(), imports=None, machine="x86_64"):
    """`imports` maps each DLL to the names taken from it."""
    imports, body = imports or {}, bytearray(16)

    def put(data):
        body.extend(bytes(-len(body) % 8))
        body.extend(data)
        return 0x1000 + len(body) - len(data)

    def text(name):
        return put(name.encode() + b"\0")

    descriptors = b""
    for name, symbols in imports.items():
        thunks = struct.pack(f"<{len(symbols) + 1}Q", *(put(b"\0\0" + each.encode() + b"\0") for each in symbols), 0)
        descriptors += struct.pack("<5I", put(thunks), 0, 0, text(name), put(thunks))
    import_table = put(descriptors + bytes(20))
    count = len(exports)
    addresses = put(struct.pack(f"<{count}I", *(put(b"\xc3") for _ in exports)))
    names = put(struct.pack(f"<{count}I", *map(text, sorted(exports))))
    ordinals = put(struct.pack(f"<{count}H", *range(count)))
    export_table = put(struct.pack("<12x7I", text("this.dll"), 1, count, count, addresses, names, ordinals))
    body.extend(bytes(-len(body) % 512))
    size = 0x1000 + len(body) + -len(body) % 0x1000
    optional = struct.pack("<H22xQII16xII4xH38xI", 0x20B, 0x180000000, 0x1000, 512, size, 512, 3, 16)
    directories = struct.pack(
        "<4I", export_table * bool(count), 40, import_table * bool(imports), len(descriptors) + 20
    )
    header = b"MZ".ljust(60, b"\0") + struct.pack("<I", 64) + b"PE\0\0"
    header += struct.pack("<HH12xHH", _PE_MACHINES[machine], 1, 240, 0x2022) + (optional + directories).ljust(
        240, b"\0"
    )
    header += struct.pack("<8s4I12xI", b".rdata", len(body), 0x1000, len(body), 512, 0x40000040)
    return header.ljust(512, b"\0") + bytes(body)


def dylib(name, *, exports=(), imports=None, rpaths=(), machine="aarch64", min_os=11):
    """`imports` maps each install name to the symbols taken from it."""
    imports = imports or {}

    def named(command, fixed, text):
        data = fixed + text.encode() + b"\0"
        data += bytes(-len(data) % 8)
        return struct.pack("<II", command, 8 + len(data)) + data

    entries = [(symbol, 0x0F, 0) for symbol in exports]
    entries += [(symbol, 0x01, number << 8) for number, symbols in enumerate(imports.values(), 1) for symbol in symbols]
    strings, table = b"\0", b""
    for symbol, kind, description in entries:
        table += struct.pack("<IBBHQ", len(strings), kind, 0, description, 0)
        strings += b"_" + symbol.encode() + b"\0"
    commands = [named(0xD, struct.pack("<I12x", 24), name)]
    commands += [named(0xC, struct.pack("<I12x", 24), each) for each in imports]
    commands += [named(0x8000001C, struct.pack("<I", 12), each) for each in rpaths]
    commands.append(struct.pack("<6I", 0x32, 24, 1, min_os << 16, 0, 0))
    commands.append(struct.pack("<6I", 0x2, 24, 2048, len(entries), 2048 + len(table), len(strings)))
    commands.append(struct.pack("<8I48x", 0xB, 80, 0, 0, 0, len(exports), len(exports), len(entries) - len(exports)))
    header = struct.pack("<8I", 0xFEEDFACF, _CPU_TYPES[machine], 0, 6, len(commands), sum(map(len, commands)), 0, 0)
    return (header + b"".join(commands)).ljust(2048, b"\0") + table + strings


def fat(**by_machine):
    header, body = struct.pack(">II", 0xCAFEBABE, len(by_machine)), b""
    for machine, data in by_machine.items():
        header += struct.pack(">5I", _CPU_TYPES[machine], 0, 4096 + len(body), len(data), 12)
        body += data + bytes(-len(data) % 4096)
    return header.ljust(4096, b"\0") + body
