"""Where each band of one table starts and stops, which its neighbours may decide."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from decimal import Decimal
from typing import Literal, TypeAlias

from tablewright.review.table_import.bands import Band, End, Span
from tablewright_runtime.arrays import Floats

Closed: TypeAlias = Literal["left", "right"]
Interval: TypeAlias = tuple[float, float]  # low <= x < high


def with_codes_apart(bands: Sequence[Band]) -> None:
    """A lone number that is negative or nearly all nines is a special code, unless a neighbour continues from it."""
    spans = [span for band in bands for span in band.spans]
    for band in bands:
        for span in [span for span in band.spans if span.is_point]:
            assert span.low
            number = span.low.number
            ranges = [other for other in spans if not other.is_point]
            continued = any(_follows(span.high, other.low) or _follows(other.high, span.low) for other in ranges)
            if (number < 0 or str(number).startswith("99") or number in (96, 97, 98)) and not continued:
                band.spans.remove(span)
                band.codes.append(float(number))


def intervals_of(bands: Sequence[Band], closed: Closed | None, seen: Floats | None) -> dict[Band, list[Interval]]:
    """`25-34` before `35-44` runs up to 35. `seen` are the feature's numbers in the data, sorted."""
    starts: dict[Decimal, list[tuple[End, Band]]] = {}
    for band in bands:
        for span in band.spans:
            if span.low:
                starts.setdefault(span.low.number, []).append((span.low, band))
    stops = {span.high.number for band in bands for span in band.spans if span.high and span.high.bracket in "~]="}
    ordered = sorted(starts)

    def interval(span: Span, band: Band) -> Interval:
        low, high = -math.inf, math.inf
        if span.low:
            gives_way = closed == "right" and span.low.bracket == "~" and span.low.number in stops
            low = _above(span.low.number) if span.low.bracket == "(" or gives_way else float(span.low.number)
        if span.high:
            high = float(span.high.number) if span.high.bracket == ")" else stop_of(span.high, band, span)
        if not low < high:
            raise band.cell.refusal("ends before it starts. Correct it.")
        return low, high

    def stop_of(end: End, band: Band, span: Span) -> float:
        sharing = [
            (low, other) for low, other in starts.get(end.number, ()) if low is not span.low and low.bracket != "("
        ]
        for low, other in sharing:
            if "~" in (end.bracket, low.bracket) and not span.is_point and low.bracket != "=":
                if closed is None:
                    raise band.cell.refusal(
                        f"and {other.cell.address.removeprefix(band.cell.origin)} ({other.cell.text!r}) both end at "
                        f"{end.number}, and which of them holds it is unclear. Write them as [25, 35) or 25-34, or "
                        "give closed='left' or 'right' (--closed)."
                    )
                return float(end.number) if closed == "left" and end.bracket == "~" else _above(end.number)
        after = next(iter(ordered[(at := bisect_right(ordered, end.number)) : at + 1]), None)
        next_start = (
            None if after is None or any(low.bracket == "(" for low, _ in starts.get(end.number, ())) else after
        )
        if next_start is None or not any(_follows(end, low) for low, _ in starts[next_start]):
            return _above(end.number)
        if seen is not None and len(
            between := seen[slice(*seen.searchsorted([_above(end.number), float(next_start)]))]
        ):
            raise band.cell.refusal(
                f"is followed by a band from {next_start}, and the data has {between[0]:.15g}, which is in neither. "
                "Write the bands as [25, 35), or round the data as the table's users do."
            )
        return float(next_start)

    return {band: [interval(span, band) for span in band.spans] for band in bands}


def _follows(high: End | None, low: End | None) -> bool:
    """Whether a band starts one unit of the last written digit after another's last number."""
    if high is None or low is None or high.bracket == ")" or low.bracket == "(":
        return False
    return low.number - high.number == Decimal(10) ** min(
        0, *(int(end.number.as_tuple().exponent) for end in (high, low))
    )


def _above(number: Decimal) -> float:
    return math.nextafter(float(number), math.inf)
