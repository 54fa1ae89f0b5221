"""Damaged input never crashes a parser. HYPOTHESIS_PROFILE=long searches for longer."""

import contextlib
import json
import tracemalloc
from pathlib import Path

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from kit import foreign, gpu
from kit.libraries import library

from torchdoctor.knowledge.messages import messages
from torchdoctor.messages import facts
from torchdoctor.messages.clean import clean
from torchdoctor.model.errors import InputError
from torchdoctor.model.request import Policy
from torchdoctor.native import elf, gpucode, ldcache, macho, pe
from torchdoctor.native.binary import BadBinary
from torchdoctor.render import markdown
from torchdoctor.share import aspects, store
from torchdoctor.verdict import judge

EDITS = st.lists(
    st.tuples(
        st.integers(0, 1500) | st.integers(0, 1 << 15),
        st.sampled_from([b"\0" * 4, b"\xff" * 8, b"\xff\xff\xff\x7f"]) | st.binary(min_size=1, max_size=4),
    ),
    max_size=6,
)
STORED = json.loads((Path(__file__).parent / "data" / "snapshot-v1.json").read_text())


def every_part(reader):
    def read(data):
        for part in (reader.imports, reader.exports, reader.sections, lambda data: reader.read(data, "a")):
            with contextlib.suppress(BadBinary):
                part(data)

    return read


def gpu_code(data):
    gpucode.count_targets(data, dict.fromkeys((".nv_fatbin", ".hip_fatbin"), (0, len(data))))


def sample_bundles():
    return gpu.compressed_bundle(gpu.bundle(*(f"gfx{n}" for n in range(900, 930))), zstandard.compress, 1) + gpu.bundle(
        "gfx90a"
    )


PARSERS = {
    "elf": (
        every_part(elf),
        lambda: library("a.so", defines=("a",), uses=("puts",), versions=(("V1", "a"),), runpath="$ORIGIN"),
    ),
    "pe": (every_part(pe), lambda: foreign.dll(exports=["a"], imports={"b.dll": ["c"]})),
    "macho": (every_part(macho), lambda: foreign.dylib("a", exports=["a"], imports={"b": ["c"]}, rpaths=["d"])),
    "fatbin": (gpu_code, lambda: gpu.fatbin("sm_80", "compute_90a") * 2),
    "bundle": (gpu_code, sample_bundles),
    "cache": (ldcache.parse, lambda: Path("/etc/ld.so.cache").read_bytes()[:4000]),
}


@pytest.mark.parametrize("name", PARSERS)
@given(edits=EDITS, length=st.none() | st.integers(0, 1 << 14))
def test_binary_parsers(linux, name, edits, length):
    parse, sample = PARSERS[name]
    data = bytearray(sample())
    for position, patch in edits:
        data[position % len(data) : position % len(data) + len(patch)] = patch
    tracemalloc.start()
    try:
        parse(bytes(data[:length]))
        assert tracemalloc.get_traced_memory()[1] < 50 << 20
    finally:
        tracemalloc.stop()


WORDS = [each.cue for each in messages().values()] + [
    *(
        "Traceback (most recent call last):",
        'File "/a/site-packages/torch/b.py", line 1, in <module>',
        "OSError:",
        "\n",
        "libc10_cuda.so:",
    ),
    *(
        "/a/site-packages/x/_C.so:",
        "_ZN2at1aERKSs",
        "'torch'",
        "'a' from 'b'",
        "torch 2.4.0+cu121",
        "{x}",
        "\x1b[",
        "9" * 30,
        "=> not found",
    ),
]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=5), max_size=25).map(" ".join))
def test_any_text_gets_a_report(text):
    report = judge(facts.snapshot_of(clean(text)), Policy())[0]
    assert not report.unchecked
    assert str(report)


def mutated(value, draw):
    if isinstance(value, (dict, list)) and value and draw(st.integers(0, 9)):
        key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        copy = value.copy()
        copy[key] = mutated(value[key], draw)
        return copy
    return draw(st.text(max_size=8) | st.sampled_from([None, -1, True, [], {}, "torch", "cuda", "9" * 5000, "\ud800"]))


@given(st.data())
def test_any_snapshot_is_refused_or_judged(data):
    document = STORED
    for _ in range(data.draw(st.integers(1, 3))):
        document = mutated(document, data.draw)
    with contextlib.suppress(InputError):
        snapshot = store.loads(json.dumps(document).encode(), "it")
        report = judge(snapshot, Policy())[0]
        assert str(report)
        assert markdown.render(report, snapshot)
        assert aspects.of_snapshot("it", snapshot).snapshot is snapshot
