"""One class for Java 11, with no dependencies."""

import json
import re
from pathlib import Path
from typing import Any

from tablewright.targets.languages.language import Language
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.model import Model

_KEYWORDS = """_ abstract assert boolean break byte case catch char class const continue default do double else enum
    extends false final finally float for goto if implements import instanceof int interface long native new null
    package private protected public return short static strictfp super switch synchronized this throw throws transient
    true try void volatile while"""
# No class may have the first five, and the template uses the rest.
_TAKEN = """permits record sealed var yield Arrays Axis Bitvector Boolean CharSequence Double Feature Flips Grid HashMap
    IllegalArgumentException Integer List Long Map Math Number Numeric Object Override Pattern SafeVarargs Slope Stream
    String Sum SuppressWarnings System Table Text Tree java"""
# An entry of an array takes up to a dozen bytes of code, and a method of 64 KB may hold a few arrays.
_ENTRIES_IN_A_METHOD = 1200


class Java(Language):
    target = "java"
    templates = ("class.java.jinja",)
    call = ("new {kind}(", ")")
    argument = "/* {name} */ {value}"
    array = ("new {kind}[] {{", "}")

    def __init__(self, name: str, package: str | None) -> None:
        qualified_name(package, name)
        self.options = {"name": name, "package": package}
        self.parts: list[tuple[str, str]] = []  # the type and the text of each nested class's array

    def string(self, text: str) -> str:
        return json.dumps(text)

    def items(self, kind: str, items: list[str]) -> str:
        """A long array is filled by nested classes, each with a method and a pool of constants to itself."""
        parts: list[list[str]] = []
        room = 0
        for item in items:
            entries = 1 + re.sub(r"(?m)// [^\"\n]*$", "", item).count(",")
            if entries > room:
                parts.append([])
                room = _ENTRIES_IN_A_METHOD
            parts[-1].append(item)
            room -= entries
        if len(parts) < 2:
            return super().items(kind, items)
        first = len(self.parts)
        self.parts += [(kind, Language.items(self, kind, part)) for part in parts]
        return f"joined({', '.join(f'Part{number}.items()' for number in range(first, len(self.parts)))})"


def write(model: Model, path: Path, *, package: str | None = None, **options: Any) -> None:
    Java(path.stem, package).write(model, path, **options)


def qualified_name(package: object, name: object) -> str:
    """Refuses names that would not compile."""

    def is_identifier(word: str) -> bool:
        return bool(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", word)) and word not in _KEYWORDS.split()

    if not is_identifier(name := str(name)) or name in _TAKEN.split() or re.fullmatch(r"Part\d+", name):
        raise TablewrightError(
            f"A Java class has its file's name, and cannot be called {name!r}. Use a name such as MotorTariff.java."
        )
    if package is not None and not all(map(is_identifier, str(package).split("."))):
        raise TablewrightError(f"package={package!r} is not a Java package. Use a name such as com.example.pricing.")
    return name if package is None else f"{package}.{name}"
