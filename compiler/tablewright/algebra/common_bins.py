"""One feature whose bins tell apart all that several models' features of that name do."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.features import NO_CLIP, UNSEEN_CODE, Feature, NumericFeature, TextFeature


class CommonBins(NamedTuple):
    feature: Feature  # with no unknown bins or valid range yet
    origins: list[Ints]  # for each part, its bin for each common bin


def common_bins(parts: Sequence[Feature]) -> CommonBins:
    """Only a part with slopes may have a `clip`."""
    if len(parts) == 1:
        return CommonBins(parts[0], [np.arange(parts[0].n_bins, dtype=np.int32)])
    if len(texts := [part for part in parts if isinstance(part, TextFeature)]) == len(parts):
        return _of_texts(texts)
    numbers, orders = zip(*map(_as_numbers, parts), strict=True)
    feature, origins = _of_numbers(numbers)
    return CommonBins(feature, [order[bins] for order, bins in zip(orders, origins, strict=True)])


def bins_in(feature: Feature, other: Feature) -> Ints:
    """For each bin of a feature, the bin in which it starts under the labels, or the codes and cuts, of `other`."""
    if feature is other:
        return np.arange(feature.n_bins, dtype=np.int32)
    if isinstance(feature, TextFeature) and isinstance(other, TextFeature):
        return other.bin(
            np.array([np.nan, *(other.codes.get(label, UNSEEN_CODE) for label in feature.labels), UNSEEN_CODE])
        )
    assert isinstance(feature, NumericFeature) and isinstance(other, NumericFeature)
    intervals = other.first_interval + np.searchsorted(other.cuts, np.append(-np.inf, feature.cuts), "right")
    return np.concatenate([other.bin(np.array([np.nan, *feature.specials])), intervals]).astype(np.int32)


def common_shares(origins: Sequence[Ints], references: Sequence[Floats]) -> Floats:
    """The first reference, with each of its bins divided as the later ones suggest."""
    shares = np.ones(len(origins[0]))
    for bins, reference in zip(origins[::-1], references[::-1], strict=True):
        shares = np.where(np.bincount(bins, shares)[bins] > 0, shares, 1.0)
        shares = reference[bins] * shares / np.bincount(bins, shares)[bins]
    return shares


def _of_texts(parts: Sequence[TextFeature]) -> CommonBins:
    """A spelling stays an alias only if every part reads it as the label that it stands for."""

    def bins_of(text: str | None) -> list[int]:
        codes = (np.nan if text is None else part.codes.get(text, UNSEEN_CODE) for part in parts)
        return [int(part.bin(np.array([code]))[0]) for part, code in zip(parts, codes, strict=True)]

    labels, aliases = dict.fromkeys(label for part in parts for label in part.labels), {}
    for alias, label in (pair for part in parts for pair in part.aliases):
        if bins_of(alias) == bins_of(label):
            aliases[alias] = label
        else:
            labels[alias] = None
    feature = TextFeature(parts[0].name, tuple(labels), aliases=tuple(aliases.items()))
    return CommonBins(feature, [bins_in(feature, part) for part in parts])


def _of_numbers(parts: Sequence[NumericFeature]) -> CommonBins:
    def bins_of(value: float | None) -> list[int]:
        return [int(part.bin(np.array([np.nan if value is None else value]))[0]) for part in parts]

    specials, aliases = {code for part in parts for code in part.specials}, {}
    for alias, code in (pair for part in parts for pair in part.aliases):
        if alias not in specials and bins_of(alias) == bins_of(code):
            aliases[alias] = code
        else:
            specials.add(alias)
    clips = [part.clip for part in parts if part.clip]
    clip = (min(low for low, _ in clips), max(high for _, high in clips)) if clips else None
    inner_ends = [end for ends in clips for end in ends if clip and end not in clip]  # where a part's slopes stop
    feature = NumericFeature(
        parts[0].name,
        np.unique(np.concatenate([inner_ends, *(part.cuts for part in parts)])),
        tuple(sorted(specials)),
        nominal=all(part.nominal for part in parts),
        clip=clip,
        whole=any(part.whole for part in parts) and all(part.whole or not (part.cuts % 1).any() for part in parts),
        aliases=tuple(sorted(pair for pair in aliases.items() if pair[0] not in specials)),
        notation=next((part.notation for part in parts if part.notation), None),
        usual_range=next((part.usual_range for part in parts if part.clip == NO_CLIP), None),
    )
    return CommonBins(feature, [bins_in(feature, part) for part in parts])


def _as_numbers(feature: Feature) -> tuple[NumericFeature, Ints]:
    """Labels such as '7' as the numbers that they spell, with the feature's bin for each new one."""
    if isinstance(feature, NumericFeature):
        return feature, np.arange(feature.n_bins, dtype=np.int32)
    spelt = {number: texts[0] for number, texts in sorted(feature.labels_by_value.items()) if len(texts) == 1}
    if words := [label for label in feature.labels if label not in set(spelt.values())]:
        raise TablewrightError(
            f"{feature.name!r} is a number in one model and text in another, with the labels {listed(words, 3)}. "
            "Fit both on the same kind of column, or rename one."
        )
    codes = np.array([np.nan, *(feature.codes[text] for text in spelt.values()), UNSEEN_CODE])
    return NumericFeature(feature.name, specials=tuple(spelt), nominal=True), feature.bin(codes)
