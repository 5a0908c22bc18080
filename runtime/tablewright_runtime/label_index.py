"""Finds the codes of Arrow text, as pandas and polars hold it, straight from its buffers.

No Python string is made, and no dictionary of the batch's own labels. The layouts are those of Arrow's columnar format.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from tablewright_runtime.arrays import Floats, Structs
from tablewright_runtime.features import UNSEEN_CODE
from tablewright_runtime.jit import inline, kernel, specialised
from tablewright_runtime.vectors import byte_at, int32_at, int64_at, word_at

_VIEW, _LONGEST_INLINE = 16, 12
# For each of Arrow's types of text, the bytes that locate one: an offset, or a view.
_ENTRY_BYTES = {"string": 4, "large_string": 8, "string_view": _VIEW}
_SLOT = np.dtype([("head", np.uint64), ("tail", np.uint64), ("length", np.int64), ("start", np.int64), ("code", float)])
_ENDS = 16  # bytes of a text in its slot
_VACANT = -1  # as a length
_MASKS = np.array([(1 << 8 * length) - 1 for length in range(9)], np.uint64)
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # of Fibonacci hashing


class ArrowText(NamedTuple):
    strings: Any  # a ChunkedArray
    entry_bytes: int
    positions: NDArray[np.integer[Any]] | None  # of each row's text in `strings`, or -1, if those are categories


def arrow_text(strings: Any, positions: NDArray[np.integer[Any]] | None = None) -> ArrowText | None:
    """None if the ChunkedArray is of another type."""
    entry_bytes = _ENTRY_BYTES.get(str(strings.type))
    return ArrowText(strings, entry_bytes, positions) if entry_bytes else None


class LabelIndex:
    """A hash table with linear probing. A slot holds a text's first and last eight bytes, which are all of most."""

    def __init__(self, codes: Mapping[str, float]) -> None:
        texts = [text.encode(errors="surrogatepass") for text in codes]
        self._bytes = np.frombuffer(b"".join(texts), np.uint8)  # a slot's start is in these
        self._slots = np.zeros(1 << max(8, (3 * len(texts)).bit_length()), _SLOT)
        self._slots["length"], self._slots["code"] = _VACANT, UNSEEN_CODE
        offsets = np.cumsum([0, *map(len, texts)], dtype=np.int64)
        buffers = np.array([0, offsets.ctypes.data, self._bytes.ctypes.data], np.int64)
        inserting = self._slots, self._bytes, buffers, offsets.itemsize, 0, np.array(list(codes.values())), True
        self._match = specialised(_match, *inserting)
        self._match(*inserting)

    def find(self, text: ArrowText) -> Floats:
        """The code of each row, with NaN for null."""
        codes, start = np.empty(len(text.strings) + 1), 0
        for chunk in text.strings.chunks:
            if (stop := start + len(chunk)) > start:
                buffers = np.array([0 if buffer is None else buffer.address for buffer in chunk.buffers()], np.int64)
                self._match(self._slots, self._bytes, buffers, text.entry_bytes, chunk.offset, codes[start:stop], False)
            start = stop
        if text.positions is None:
            return codes[:-1]
        codes[-1] = np.nan
        return codes.take(text.positions)


@inline
def _offset(offsets: int, entry_bytes: int, row: int) -> int:
    return int64_at(offsets, row) if entry_bytes == 8 else int32_at(offsets, row)  # type: ignore[no-any-return]


@inline
def _same_middle(first: int, second: int, length: int) -> bool:
    same = True
    for at in range(8, length - 8, 8):
        same &= word_at(first + at, 0) == word_at(second + at, 0)
    return same


@kernel
def _match(
    slots: Structs,
    labels: NDArray[np.uint8],
    buffers: NDArray[np.int64],
    entry_bytes: int,
    first: int,
    codes: Floats,
    insert: bool,
) -> None:
    """Reads each text's code from its slot or, to `insert`, writes it there. `buffers` are addresses."""
    validity, entries, last_slot = buffers[0], buffers[1], uint64(len(slots) - 1)
    origin, shift = np.int64(labels.ctypes.data), uint64(64 - round(math.log2(len(slots))))
    end = 0 if entry_bytes == _VIEW else buffers[2] + _offset(entries, entry_bytes, first + len(codes))
    for place in range(len(codes)):
        row = first + place
        if validity and not byte_at(validity, row >> 3) >> (row & 7) & 1:
            codes[place] = np.nan
            continue
        if entry_bytes == _VIEW:
            view = entries + _VIEW * row
            length, address = int(int32_at(view, 0)), view + 4
            if length > _LONGEST_INLINE:
                address = buffers[2 + int32_at(view, 2)] + int32_at(view, 3)
            end = address + 8
        else:
            start = _offset(entries, entry_bytes, row)
            length, address = _offset(entries, entry_bytes, row + 1) - start, buffers[2] + start
        if address + 8 <= end:
            mask = _MASKS[uint64(min(length, 8))]
            head, tail = word_at(address, 0) & mask, word_at(address + max(length, 8) - 8, 0) & mask
        else:  # a whole word would pass the end of the buffer
            head = uint64(0)
            for at in range(length):
                head |= uint64(byte_at(address, at)) << uint64(8 * at)
            tail = head
        mixed = head * _MIXER + uint64(length)
        if length > _ENDS:
            for at in range(8, length - 8, 8):
                mixed = (mixed ^ mixed >> uint64(32) ^ word_at(address + at, 0)) * _MIXER
        probe = (mixed ^ mixed >> uint64(32) ^ tail) * _MIXER >> shift
        while True:
            slot = slots[probe & last_slot]
            if (slot.head == head) & (slot.tail == tail) & (slot.length == length):
                if length <= _ENDS or _same_middle(address, origin + slot.start, length):
                    break
            elif slot.length == _VACANT:
                break
            probe += uint64(1)
        if insert:
            slot.head, slot.tail, slot.length = head, tail, length
            slot.start, slot.code = address - origin, codes[place]
        codes[place] = slot.code
