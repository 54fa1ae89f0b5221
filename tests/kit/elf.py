"""Compare our ELF reader with an independent one."""

from elftools.elf.elffile import ELFFile

from torchdoctor.native.files import Files


def agrees_with_pyelftools(path):
    files, path = Files(), str(path)
    ours = files.binary(path)
    with open(path, "rb") as file:
        theirs = ELFFile(file)
        tags = list(theirs.get_section_by_name(".dynamic").iter_tags())
        symbols = list(theirs.get_section_by_name(".dynsym").iter_symbols())
        versions = _versions_needed(theirs)
    assert ours.needed == tuple(tag.needed for tag in tags if tag.entry.d_tag == "DT_NEEDED")
    assert ours.soname == "".join(tag.soname for tag in tags if tag.entry.d_tag == "DT_SONAME")
    assert ":".join(ours.runpath) == "".join(tag.runpath for tag in tags if tag.entry.d_tag == "DT_RUNPATH")
    assert ":".join(ours.rpath) == "".join(tag.rpath for tag in tags if tag.entry.d_tag == "DT_RPATH")
    assert ours.versions_needed == versions

    defined = [symbol for symbol in symbols if symbol["st_shndx"] != "SHN_UNDEF"]
    undefined = [symbol for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"]
    assert files.exports(path) == {symbol.name for symbol in defined if symbol["st_info"]["bind"] != "STB_LOCAL"}
    required = {symbol.name for symbol in undefined if symbol["st_info"]["bind"] == "STB_GLOBAL"}
    assert {entry.symbol for entry in files.imports(path)} == required


def _versions_needed(elf_file):
    section = elf_file.get_section_by_name(".gnu.version_r")
    if section is None:
        return {}
    return {library.name: tuple(version.name for version in versions) for library, versions in section.iter_versions()}
