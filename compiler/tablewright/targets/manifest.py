"""What an export records about itself, so that `verify` needs only the file."""

import re
from collections.abc import Sequence
from typing import Any, Self

import msgspec

from tablewright import __version__
from tablewright.algebra.derivation import as_model
from tablewright.algebra.range_bins import with_range_bins
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import TextFeature
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import Output

_MARKER = "tablewright-manifest: "
_PLAIN = re.compile(r"[A-Za-z0-9_.]")


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    target: str  # its name in the registry
    model: str  # the model's hash
    outputs: tuple[str, ...]
    exposure: str | None = None  # name of the input that multiplies the prediction
    options: dict[str, str | list[str] | dict[str, str] | None] = {}
    deep: bool = False  # it explains deep trees at scoring time, in place of looking their shares up
    version: str = __version__

    @classmethod
    def of(cls, target: str, model: Model, outputs: Sequence[Output], exposure: str | None, **options: Any) -> Self:
        names = tuple(output.name for output in outputs)
        deep = any(output.deep for output in outputs)
        return cls(target=target, model=model.hash, outputs=names, exposure=exposure, options=options, deep=deep)

    def line(self) -> str:
        """One line of JSON that is safe inside any comment: strings keep only letters and digits unescaped."""

        def escaped(string: re.Match[str]) -> str:
            text = msgspec.json.decode(string[0], type=str)
            return '"' + "".join(c if _PLAIN.match(c) else _unicode_escape(c) for c in text) + '"'

        encoded = msgspec.json.format(msgspec.json.encode(self).decode(), indent=0)
        return _MARKER + re.sub(r'"(?:[^"\\]|\\.)*"', escaped, encoded)

    @classmethod
    def find(cls, text: str, origin: str) -> Self:
        """Reads the first manifest line in an artifact's text."""
        found = re.search(re.escape(_MARKER) + r"(\{.*\})", text)
        try:
            # Java's comments have each backslash twice.
            return msgspec.json.decode(found[1].replace("\\\\", "\\") if found else "", type=cls)
        except msgspec.DecodeError:
            raise TablewrightError(
                f"{origin} has no readable Tablewright manifest. Export it again and keep its header."
            ) from None


def chosen_outputs(model: Model, names: str | Sequence[str], exposure: str | None, deep: bool = False) -> list[Output]:
    """Checks the options that all exports share. `deep` is for a target that can explain trees at scoring time."""
    return [output if deep else output.tabulated for output in model.outputs(names, exposure)]


def prepared(
    given: Any, names: str | Sequence[str], exposure: str | None, deep: bool = False
) -> tuple[Model, list[Output]]:
    """The model as a target writes it, and its outputs."""
    model = as_model(given)
    model = with_range_bins(model, model.outputs(names, exposure))
    return model, chosen_outputs(model, names, exposure, deep)


def check_exposure_is_numeric(model: Model, exposure: str | None) -> None:
    """For a target that takes inputs by name, where a feature of the exposure's name is the exposure too."""
    if any(isinstance(feature, TextFeature) and feature.name == exposure for feature in model.features):
        raise TablewrightError(f"exposure={exposure!r} names a feature that takes labels. Use another name.")


def _unicode_escape(character: str) -> str:
    units = character.encode("utf-16-be").hex(" ", 2).split()
    return "".join(f"\\u{unit}" for unit in units)
