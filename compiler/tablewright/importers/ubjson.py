"""Reads the dialect of Universal Binary JSON that XGBoost writes, with typed arrays as NumPy arrays."""

from struct import Struct
from typing import Any

import numpy as np

from tablewright_runtime.validation import require

_FORMATS = {"i": ">b", "U": ">B", "I": ">h", "l": ">i", "L": ">q", "d": ">f", "D": ">d"}
_NUMBERS = {ord(marker): Struct(layout) for marker, layout in _FORMATS.items()}
_DTYPES = {ord(marker): np.dtype(layout) for marker, layout in _FORMATS.items()}
_CONSTANTS = {ord("T"): True, ord("F"): False, ord("Z"): None}
_TEXT, _OBJECT, _OBJECT_END, _ARRAY, _ARRAY_END, _TYPE, _COUNT = b"S{}[]$#"


def decode(content: bytes) -> Any:
    value, end = _value(content, 0)
    require(end == len(content), "it goes on past its end")
    return value


def _value(content: bytes, at: int) -> tuple[Any, int]:
    marker = content[at]
    at += 1
    if marker == _ARRAY:
        return _array(content, at)
    if marker == _TEXT:
        return _text(content, at)
    if marker == _OBJECT:
        members = {}
        while content[at] != _OBJECT_END:
            key, at = _text(content, at)
            members[key], at = _value(content, at)
        return members, at + 1
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at
    require(marker in _NUMBERS, f"byte {at} starts no value")
    return _NUMBERS[marker].unpack_from(content, at)[0], at + _NUMBERS[marker].size


def _array(content: bytes, at: int) -> tuple[Any, int]:
    if content[at] == _TYPE:
        dtype = _DTYPES[content[at + 1]]
        count, at = _length(content, at + 3)
        return np.frombuffer(content, dtype, count, at), at + count * dtype.itemsize
    count, at = _length(content, at + 1) if content[at] == _COUNT else (-1, at)
    items: list[Any] = []
    while len(items) != count:
        if count < 0 and content[at] == _ARRAY_END:
            return items, at + 1
        item, at = _value(content, at)
        items.append(item)
    return items, at


def _text(content: bytes, at: int) -> tuple[str, int]:
    length, at = _length(content, at)
    return content[at : at + length].decode(), at + length


def _length(content: bytes, at: int) -> tuple[int, int]:
    number = _NUMBERS[content[at]]
    (length,) = number.unpack_from(content, at + 1)
    require(0 <= length <= len(content) - at, "it is cut short")
    return length, at + 1 + number.size
