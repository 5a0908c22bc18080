"""Numbers, names and text as C. A user's text is only ever written as bytes or as a defanged comment."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from tablewright_runtime.errors import TablewrightError

# Keywords of C and C++, and the lower-case macros that compilers and standard headers define.
_RESERVED = frozenset(
    """
    alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char class co_await co_return co_yield
    compl complex concept const const_cast consteval constexpr constinit continue decltype default delete do double
    dynamic_cast else enum errno explicit export extern false far float for friend goto i386 if imaginary inline int
    interface linux long math_errhandling mips mutable namespace near new noexcept noreturn not not_eq nullptr operator
    or or_eq pascal pixel private protected public register reinterpret_cast requires restrict return short signed
    sizeof small static static_assert static_cast stderr stdin stdout struct sun switch template this thread_local throw
    true try typedef typeid typename typeof typeof_unqual union unix unsigned using vector virtual void volatile wchar_t
    while xor xor_eq
    """.split()  # noqa: SIM905
)
_LINE_NUMBERS = 24
_LINE_DOUBLES = 5


class Array(NamedTuple):
    """A constant array, ready to print."""

    type: str
    extents: str
    body: str
    length: int  # which may be 0, though C's array then holds one unused element
    fields: str = ""  # their declarations, in an array of structs


def array(values: NDArray[Any]) -> Array:
    """Integers take the narrowest type that holds them. Doubles are hexadecimal, which is exact and quick to parse."""
    filled = values if len(values) else np.zeros((1, *values.shape[1:]), values.dtype)
    names = values.dtype.names or ()
    parts = [filled[name] for name in names] or [filled]
    flat = filled.view(parts[0].dtype).ravel()
    if flat.dtype.kind == "f":
        per_line, texts = _LINE_DOUBLES, [number.hex() if number else "0" for number in flat.tolist()]
    elif flat.dtype == np.uint64:
        per_line, texts = _LINE_DOUBLES, [f"{number:#x}u" for number in flat.tolist()]
    else:
        per_line, texts = _LINE_NUMBERS, msgspec.json.encode(flat.tolist()).decode()[1:-1].split(",")
    if names or values.ndim == 2:
        width = len(flat) // len(filled)
        texts = ["{" + ",".join(texts[start : start + width]) + "}" for start in range(0, len(texts), width)]
        per_line = max(1, per_line // width)
    lines = (",".join(texts[start : start + per_line]) for start in range(0, len(texts), per_line))
    fields = " ".join(f"{_type_of(part)} {name};" for name, part in zip(names, parts, strict=False))
    extents = "".join(f"[{extent}]" for extent in filled.shape)
    return Array(_type_of(flat), extents, ",\n".join(lines), len(values), fields)


def _type_of(values: NDArray[Any]) -> str:
    if values.dtype.kind == "f":
        return "double"
    return "uint64_t" if values.dtype == np.uint64 else unsigned_type(int(values.max()))


def unsigned_type(largest: int) -> str:
    return f"uint{8 * np.min_scalar_type(largest).itemsize}_t"


def identifiers(names: Sequence[str]) -> list[str]:
    """Distinct field names. They are lower case, which keeps them clear of macros such as EOF and INFINITY."""
    taken: dict[str, None] = {}
    for name in names:
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
        stem = re.sub(r"[^a-z0-9]+", "_", plain).strip("_")[:56] or "feature"
        if stem[0].isdigit():
            stem = f"x{stem}"
        elif stem in _RESERVED or stem.endswith("_t"):
            stem += "_"
        field, copy = stem, 1
        while field in taken:
            copy += 1
            field = f"{stem.rstrip('_')}_{copy}"
        taken[field] = None
    return list(taken)


def comment(text: str) -> str:
    """The text with every character that could end a comment, splice a line or form a trigraph replaced."""
    return re.sub(r"[^A-Za-z0-9 _.,:;()\[\]<>=+&%#@!'\"|-]", "~", text)


def string_literal(text: str) -> str:
    """Its UTF-8 bytes, in octal where they could end the literal or form a trigraph."""
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in text.encode()) + '"'


def check_prefix(prefix: str) -> None:
    if not isinstance(prefix, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", prefix):
        raise TablewrightError(
            f"prefix={prefix!r} cannot start a C name. Use letters, digits and underscores, beginning with a letter."
        )
    if prefix.lower() in ("math", "string", "stdint", "stddef", "stdio", "stdlib", "features", "limits", "float"):
        raise TablewrightError(f"prefix={prefix!r} would hide the system's {prefix}.h. Choose another.")


class Texts:
    """All of a file's strings, in one array of bytes: it needs no escapes and no relocations."""

    def __init__(self) -> None:
        self._bytes = bytearray()

    def add(self, texts: Sequence[str]) -> NDArray[np.uint32]:
        """Where each one starts."""
        starts = []
        for text in texts:
            if "\0" in text:
                raise TablewrightError(f"{text!r} holds a NUL character, which a C string cannot. Rename it.")
            starts.append(len(self._bytes))
            self._bytes += text.encode() + b"\0"
        return np.array(starts, np.uint32)

    def array(self) -> Array:
        return array(np.frombuffer(self._bytes, np.uint8))
