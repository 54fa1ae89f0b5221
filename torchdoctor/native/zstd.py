"""Decode the start of a Zstandard frame (RFC 8878).

A compressed ROCm bundle lists its targets in its first bytes. Python before 3.14 cannot read the format, and a
compiled dependency might be the very thing that fails to load, so this decodes the first block and no more.

Delete this file when the oldest Python that we support is 3.14, and use `compression.zstd`.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

MAX_BLOCK = 128 * 1024

_MAGIC = b"\x28\xb5\x2f\xfd"
_LITERAL_BITS = [0] * 16 + [1, 1, 1, 1, 2, 2, 3, 3, 4, *range(6, 17)]
_MATCH_BITS = [0] * 32 + [1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, *range(7, 17)]
_LITERAL_BASES = list(accumulate((1 << bits for bits in _LITERAL_BITS), initial=0))
_MATCH_BASES = list(accumulate((1 << bits for bits in _MATCH_BITS), initial=3))
_PREDEFINED = (  # accuracy and distribution: literal lengths, offsets, match lengths
    (6, [4, 3] + [2] * 11 + [1] * 3 + [2] * 9 + [3, 2] + [1] * 5 + [-1] * 4),
    (5, [1] * 6 + [2] * 3 + [1] * 15 + [-1] * 5),
    (6, [1, 4, 3] + [2] * 6 + [1] * 37 + [-1] * 7),
)


class ZstdError(ValueError):
    """The data is no Zstandard frame, or is damaged."""


class _State(NamedTuple):
    symbol: int
    bits: int
    base: int


class _Backward:
    """Bits read from the end of a stream, below its marker bit. Past the start they are zeros."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.left = 8 * (len(data) - 1) + data[-1].bit_length() - 1

    def peek(self, count: int) -> int:
        low = self.left - count
        start = max(low, 0) >> 3
        window = int.from_bytes(self._data[start : start + 8], "little")
        return (window >> (low & 7) if low >= 0 else window << min(-low, 64)) & ((1 << count) - 1)

    def read(self, count: int) -> int:
        value = self.peek(count)
        self.left -= count
        return value


class _Fse:
    """One finite-state decoder over a shared stream."""

    def __init__(self, table: list[_State], stream: _Backward) -> None:
        self._table, self._stream = table, stream
        self.state = table[stream.read(len(table).bit_length() - 1)]

    def advance(self) -> None:
        self.state = self._table[self.state.base + self._stream.read(self.state.bits)]


def first_bytes(frame: bytes, limit: int) -> bytes:
    """Decode up to `limit` bytes of the frame's first block."""
    if not frame.startswith(_MAGIC):
        raise ZstdError("not a Zstandard frame")
    try:
        single_segment = frame[4] >> 5 & 1
        start = 5 + (not single_segment) + (0, 1, 2, 4)[frame[4] & 3] + (single_segment, 2, 4, 8)[frame[4] >> 6]
        header = int.from_bytes(frame[start : start + 3], "little")
        kind, size, body = header >> 1 & 3, header >> 3, frame[start + 3 :]
        if kind < 2:
            return body[:1] * min(size, limit) if kind else body[: min(size, limit)]
        literals, rest = _literals(body[:size], limit)
        return _execute(literals, _sequences(rest), limit)
    except (IndexError, ValueError) as error:
        raise ZstdError(f"damaged Zstandard frame: {error}") from None


def _literals(block: bytes, limit: int) -> tuple[bytes, bytes]:
    kind, layout = block[0] & 3, block[0] >> 2 & 3
    if kind < 2:
        start = (1, 2, 1, 3)[layout]
        size = int.from_bytes(block[:start], "little") >> (3 if start == 1 else 4)
        if kind:
            return block[start : start + 1] * min(size, limit), block[start + 1 :]
        return block[start : start + size], block[start + size :]
    start, width = ((3, 10), (3, 10), (4, 14), (5, 18))[layout]
    sizes = int.from_bytes(block[:start], "little") >> 4
    size, end = sizes & ((1 << width) - 1), start + (sizes >> width)
    weights, body = _huffman_weights(block[start:end])
    streams, share = [body], size
    if layout:
        bounds = list(accumulate((int.from_bytes(body[at : at + 2], "little") for at in (0, 2, 4)), initial=6))
        streams, share = [body[low:high] for low, high in zip(bounds, [*bounds[1:], len(body)])], (size + 3) // 4
    table = _huffman_table(weights)
    width = len(table).bit_length() - 1
    literals = bytearray()
    for stream in map(_Backward, streams):
        for _ in range(min(share, min(size, limit) - len(literals))):
            symbol, bits = table[stream.peek(width)]
            stream.left -= bits
            literals.append(symbol)
    return bytes(literals), block[end:]


def _huffman_weights(data: bytes) -> tuple[list[int], bytes]:
    if data[0] >= 128:
        count = data[0] - 127
        end = 1 + (count + 1) // 2
        return [half for byte in data[1:end] for half in (byte >> 4, byte & 15)][:count], data[end:]
    table, coded = _read_table(data[1 : 1 + data[0]])
    stream = _Backward(coded)
    current, other = _Fse(table, stream), _Fse(table, stream)
    weights: list[int] = []
    while stream.left >= 0 and len(weights) < 255:
        weights.append(current.state.symbol)
        current.advance()
        current, other = other, current
    return [*weights, current.state.symbol], data[1 + data[0] :]


def _huffman_table(weights: list[int]) -> list[tuple[int, int]]:
    total = sum(1 << weight >> 1 for weight in weights)
    width = total.bit_length()
    if width > 11:
        raise ValueError("Huffman codes are too long")
    ranked = sorted((weight, symbol) for symbol, weight in enumerate([*weights, ((1 << width) - total).bit_length()]))
    return [(symbol, width + 1 - weight) for weight, symbol in ranked for _ in range(1 << weight >> 1)]


def _read_table(data: bytes) -> tuple[list[_State], bytes]:
    bits = int.from_bytes(data[:512], "little")
    accuracy, used = (bits & 15) + 5, 4
    if accuracy > 9:
        raise ValueError("the table is too large")
    counts: list[int] = []
    remaining = 1 << accuracy
    while remaining > 0:
        width = (remaining + 1).bit_length()
        short, working_copy = (1 << (width - 1)) - 1, (1 << width) - 2 - remaining
        value = bits >> used & ((1 << width) - 1)
        if value & short < working_copy:
            value, width = value & short, width - 1
        elif value > short:
            value -= working_copy
        used += width
        counts.append(value - 1)
        remaining -= abs(value - 1)
        repeat = 3 if value == 1 else 0
        while repeat == 3:
            repeat = bits >> used & 3
            used += 2
            counts += [0] * repeat
    return _spread(accuracy, counts), data[(used + 7) // 8 :]


def _spread(accuracy: int, counts: list[int]) -> list[_State]:
    size = 1 << accuracy
    rare = [symbol for symbol, count in enumerate(counts) if count < 0]
    symbols = [0] * (size - len(rare)) + rare[::-1]
    step = (size >> 1) + (size >> 3) + 3
    free = (slot for slot in (step * number % size for number in range(size)) if slot < size - len(rare))
    for symbol, slot in zip((symbol for symbol, count in enumerate(counts) for _ in range(count)), free):
        symbols[slot] = symbol
    upcoming = [abs(count) for count in counts]
    table = []
    for symbol in symbols:
        bits = accuracy + 1 - upcoming[symbol].bit_length()
        table.append(_State(symbol, bits, (upcoming[symbol] << bits) - size))
        upcoming[symbol] += 1
    return table


def _sequences(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the literal length, offset value and match length of each sequence."""
    if data[0] < 128:
        count, data = data[0], data[1:]
    elif data[0] < 255:
        count, data = ((data[0] - 128) << 8) + data[1], data[2:]
    else:
        count, data = data[1] + (data[2] << 8) + 0x7F00, data[3:]
    if not count:
        return
    modes, data = data[0], data[1:]
    tables = []
    for shift, predefined in zip((6, 4, 2), _PREDEFINED):
        mode = modes >> shift & 3
        if mode == 0:
            table = _spread(*predefined)
        elif mode == 1:
            table, data = [_State(data[0], 0, 0)], data[1:]
        else:
            table, data = _read_table(data)
        tables.append(table)
    stream = _Backward(data)
    literal, offset, match = (_Fse(table, stream) for table in tables)
    for _ in range(count):
        offset_value = (1 << offset.state.symbol) + stream.read(offset.state.symbol)
        match_length = _MATCH_BASES[match.state.symbol] + stream.read(_MATCH_BITS[match.state.symbol])
        literal_length = _LITERAL_BASES[literal.state.symbol] + stream.read(_LITERAL_BITS[literal.state.symbol])
        yield literal_length, offset_value, match_length
        for decoder in (literal, match, offset):
            decoder.advance()


def _execute(literals: bytes, sequences: Iterator[tuple[int, int, int]], limit: int) -> bytes:
    output, used, recent = bytearray(), 0, [1, 4, 8]
    for literal_length, offset_value, match_length in sequences:
        output += literals[used : used + literal_length]
        used += literal_length
        if len(output) >= limit:
            break
        choice = offset_value - (literal_length > 0)
        if offset_value > 3:
            distance = offset_value - 3
        elif choice < 3:
            distance = recent.pop(choice)
        else:
            distance = recent[0] - 1
        recent = [distance, *recent[:2]]
        if not 0 < distance <= len(output):
            raise ValueError("a match lies before the start")
        output += (output[-distance:] * (match_length // distance + 1))[:match_length]
    return bytes(output + literals[used:])[:limit]
