"""The chart of a term: a curve for one feature, and a heat map for more."""

from collections.abc import Sequence
from itertools import product
from math import ceil
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.colors import to_hex, to_rgb

from tablewright.algebra.anova import Term
from tablewright.display.drawing import DIVERGING
from tablewright.display.text_tables import shortened
from tablewright.review.banding import Banding, banding_of
from tablewright.review.plotting.chart import LIGHT_BLUE, PALE, SERIES_COLOURS, Boxes, Chart, Line, Ruler, guide
from tablewright.review.plotting.outlook import Outlook
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.features import TextFeature
from tablewright_runtime.record import FEWEST_ROWS

MOST_FEATURES_DRAWN = 4
_MOST_STEPS, _MOST_LABELS, _MOST_COLUMNS, _MOST_ROWS = 60, 24, 24, 20
_MOST_TICKS = 14
_THIN_COLOUR, _INTERVAL_COLOUR = "#b9bec4", "#9dbfe8"


class Curve(NamedTuple):
    """A main effect in the outlook's unit, as [bands, outputs]."""

    banding: Banding
    outputs: list[int]
    means: Floats
    lows: Floats
    highs: Floats
    interval: Floats | None = None  # [2, bands]: the ends of the 95% interval, and NaN where rows are too few


def curve_of(outlook: Outlook, term: Term, outputs: Sequence[int] | None = None) -> Curve:
    interval, term = outlook.interval(term), outlook.as_listed(term)
    (axis,) = term.axes
    support, chosen = outlook.supports[axis.column], list(outputs or _strongest(term)[: len(SERIES_COLOURS)])
    if isinstance(support.feature, TextFeature) or support.feature.nominal:
        banding = banding_of(support, _MOST_LABELS, axis.levels if outlook.model.record.filed else None, every_bin=True)
    else:
        banding = banding_of(support, _MOST_STEPS, axis.levels, every_bin=True)
    values, averaging = term.values[:, sorted(chosen)], banding.averaging(axis.levels)
    by_band = [outlook.in_unit(values[covered > 0]) for covered in averaging]
    lows, highs = (np.array([extreme(inside, axis=0) for inside in by_band]) for extreme in (np.min, np.max))
    curve = Curve(banding, sorted(chosen), outlook.in_unit(averaging @ values), lows, highs)
    if interval is None:
        return curve
    weights = averaging * np.isfinite(interval.low)  # of a band that pools several, the mean of their ends
    totals = np.where((banding.shares > 0) & (weights.sum(axis=1) > 0), weights.sum(axis=1), np.nan)
    return curve._replace(interval=np.sort(outlook.in_unit(np.nan_to_num(interval) @ weights.T / totals), axis=0))


def curve_chart(outlook: Outlook, curve: Curve, title: str) -> Chart:
    banding, neutral = curve.banding, float(outlook.in_unit(np.zeros(1))[0])
    places, n_loose = np.arange(len(banding), dtype=float), len(banding.loose)
    lines, boxes, shown = [guide([0, len(banding)], [neutral] * 2)], [], [curve.means.ravel(), np.array([neutral])]
    for output, means, colour in zip(curve.outputs, curve.means.T, SERIES_COLOURS, strict=False):
        name = shortened(outlook.model.output_labels[output], 24) if outlook.model.sums.n_outputs > 1 else ""
        steps = np.column_stack([places, places + 1])[n_loose:].ravel()
        lines.append(Line(steps, means[n_loose:].repeat(2), colour, name))
        aside = 0.12 * (curve.outputs.index(output) - (len(curve.outputs) - 1) / 2)  # or equal dots hide each other
        lines.append(Line(places[:n_loose] + 0.5 + aside, means[:n_loose], colour, style="dots"))
    if len(curve.outputs) == 1 and not np.allclose(curve.lows, curve.highs, atol=0):
        boxes.append(Boxes(places, places + 1, curve.lows[:, 0], curve.highs[:, 0], LIGHT_BLUE, "Range in the band"))
        shown += [curve.lows[:, 0], curve.highs[:, 0]]
    if curve.interval is not None and (known := np.isfinite(curve.interval[0])).any():
        # A thin band's interval may be many times as tall as the curve, and is then cut off.
        low, high = np.concatenate(shown).min(), np.concatenate(shown).max()
        room = max(high - low, float(np.median(np.diff(curve.interval[:, known], axis=0))))
        ends = curve.interval[:, known].clip(low - room, high + room)
        boxes.append(
            Boxes(places[known] + 0.35, places[known] + 0.65, ends[0], ends[1], _INTERVAL_COLOUR, "95% interval")
        )
        shown += [*ends]
    y = Ruler.spanning(outlook.unit, np.concatenate(shown))
    if outlook.has_support:
        y, bars = with_support(y, banding.shares, "the reference")
        boxes.append(bars)
    return Chart(title, band_ruler(banding), y, lines, boxes)


def with_support(y: Ruler, shares: Floats, whose: str) -> tuple[Ruler, Boxes]:
    """Makes room under a chart for a bar of each band's share."""
    room, places, tallest = 0.25 * (y.high - y.low), np.arange(len(shares), dtype=np.float64), float(shares.max())
    floor, name = np.full(len(shares), y.low - room), f"Share of {whose} (tallest {tallest:.0%})"
    bars = Boxes(places + 0.08, places + 0.92, floor, floor + room * shares / (tallest or 1.0), PALE, name)
    return y._replace(low=y.low - room), bars


def band_ruler(banding: Banding) -> Ruler:
    """Bands are equally wide. A label sits under its band, and a number on the edge between two."""
    names = banding.loose if banding.edges else banding.names
    ticks = [(place + 0.5, shortened(name, 20)) for place, name in enumerate(names)]
    every = ceil(len(banding) / _MOST_TICKS)
    numbers = [ceil(edge.cut) if banding.is_whole else edge.number for edge in banding.edges]
    edges = [(len(names) + 1.0 + place, f"{number:.15g}") for place, number in enumerate(numbers)]
    ticks += edges[every // 2 :: every]
    letters = max(len(text) for _, text in ticks) + 1
    slanted = letters * len(banding) / (every if len(names) < 2 else 1) > 68
    return Ruler(banding.support.feature.name, 0, len(banding), ticks, slanted=slanted)


def heat_map(outlook: Outlook, term: Term, bins: Ints | None = None, output: int | None = None) -> Chart:
    """The longest axis runs across, and the others nest down the side. `bins` are of rows that show thin cells."""
    term = outlook.as_listed(term)
    output = _strongest(term)[0] if output is None else output
    values = term.values[..., output]
    order = np.argsort(values.shape, kind="stable").tolist()
    down = int(_MOST_ROWS ** (1 / (len(order) - 1)))
    bandings = []
    for place, axis in enumerate(term.axes):
        slices = np.moveaxis(term.values[..., output], place, 0).reshape(axis.size, -1)
        keys = np.unique(np.round(slices / (np.abs(slices).max() or 1.0), 9), axis=0, return_inverse=True)[1].ravel()
        most = _MOST_COLUMNS if place == order[-1] else down
        bandings.append(banding_of(outlook.supports[axis.column], most, keys[axis.levels].astype(np.int32)))
        values = np.moveaxis(np.tensordot(bandings[-1].averaging(axis.levels), values, (1, place)), 0, place)
    *side, across = (bandings[place] for place in order)
    values = values.transpose(order).reshape(-1, len(across))
    rows, columns = values.shape
    thin = np.zeros(values.shape, bool)
    if bins is not None:
        cells = np.array([b.bands[bins[axis.column]] for b, axis in zip(bandings, term.axes, strict=True)])[order]
        flat = np.ravel_multi_index(tuple(cells[:, cells.min(axis=0) >= 0]), [*map(len, side), columns])
        thin = np.bincount(flat, minlength=values.size).reshape(values.shape) < FEWEST_ROWS
    colours, swatches = _colours(outlook, values, thin)
    names = ["; ".join(shortened(name, 36 // len(side)) for name in row) for row in product(*(b.names for b in side))]
    ticks = [(place + 0.5, name) for place, name in enumerate(names)][:: ceil(rows / 36)]
    x, y = band_ruler(across), Ruler("; ".join(b.support.feature.name for b in side), 0, rows, ticks)
    boxes = []
    if outlook.has_support:
        x, y = x._replace(high=1.1 * columns), y._replace(high=1.15 * rows)
        start, end, base, tip = _margin_bars(np.prod(list(product(*(b.shares for b in side))), axis=1), columns, 0.1)
        boxes = [Boxes(*_margin_bars(across.shares, rows, 0.15), PALE, "Support")]
        boxes.append(Boxes(base, tip, start, end, PALE))
    title = " \N{MULTIPLICATION SIGN} ".join(term.features)
    if term.values.shape[-1] > 1:
        title += f", for {outlook.model.output_labels[output]}"
    return Chart(title, x, y, boxes=boxes, colours=colours, swatches=swatches)


def _colours(outlook: Outlook, values: Floats, thin: np.typing.NDArray[np.bool_]) -> tuple[Floats, dict[str, str]]:
    """The scale is set by the cells that have rows, and the rest are greyed."""
    held = values[~thin] if values[~thin].any() else values
    reach, palette = float(np.abs(held).max()) or 1.0, matplotlib.colormaps[DIVERGING]
    colours = palette(0.5 + 0.42 * np.clip(values / reach, -1, 1))[..., :3]
    colours[thin] = 0.3 * colours[thin] + 0.7 * np.array(to_rgb(_THIN_COLOUR))
    ends = np.array([held.min(), held.max()])
    swatches = {
        f"{outlook.unit} {shown:.4g}": to_hex(palette(0.5 + 0.42 * end / reach))
        for end, shown in zip(ends, outlook.in_unit(ends), strict=True)
    }
    if not values.any():
        swatches = {"No interaction between these bands": to_hex(palette(0.5))}
    return colours, swatches | ({f"Under {FEWEST_ROWS} rows": _THIN_COLOUR} if thin.any() else {})


def _margin_bars(shares: Floats, extent: int, room: float) -> tuple[Floats, Floats, Floats, Floats]:
    places, base = np.arange(len(shares), dtype=np.float64), np.full(len(shares), extent * (1 + 0.1 * room))
    return places + 0.08, places + 0.92, base, base + 0.9 * room * extent * shares / (shares.max() or 1.0)


def _strongest(term: Term) -> list[int]:
    squares = np.square(term.values)
    for shares in term.shares:
        squares = np.tensordot(shares, squares, (0, 0))
    outputs: list[int] = np.argsort(-squares, kind="stable").tolist()
    return outputs
