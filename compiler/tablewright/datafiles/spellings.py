"""What the reader cleaned, kept in the metadata of each Arrow column, so that a model trained on it knows it too."""

from collections.abc import Mapping

import msgspec

from tablewright_runtime.features import Feature, NumericFeature, TextFeature
from tablewright_runtime.notation import Notation

_KEY = b"tablewright.spellings"


class Spellings(msgspec.Struct, frozen=True, omit_defaults=True):
    labels: tuple[tuple[str, str | None], ...] = ()  # text as the file has it, and its label or None for missing
    missing_codes: tuple[float, ...] = ()
    notation: Notation | None = None

    def as_metadata(self) -> dict[bytes, bytes]:
        return {_KEY: msgspec.json.encode(self)}

    @staticmethod
    def of(metadata: Mapping[bytes, bytes] | None) -> "Spellings | None":
        """None for a column that did not come from the reader."""
        return msgspec.json.decode(metadata[_KEY], type=Spellings) if metadata and _KEY in metadata else None

    def feature(self, name: str, labels: tuple[str, ...] | None = None) -> Feature:
        """A feature of these labels, or else of numbers, that takes these spellings."""
        if labels is not None:
            return TextFeature(name, labels, aliases=self.labels)
        return NumericFeature(name, aliases=tuple((code, None) for code in self.missing_codes), notation=self.notation)
