"""Dates as people write them, and the month, quarter or year that each falls in."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime

from tablewright.datafiles.labels import is_missing
from tablewright_runtime.errors import TablewrightError

PERIODS = ("month", "quarter", "year")
TIME_OF_DAY = r"[ T:]\d\d?:\d\d.*$"
_PLAIN_FORMATS: tuple[str, ...] = (
    "%Y %m %d",
    "%Y %m",
    "%m %Y",
    "%d %b %Y",
    "%b %d %Y",
    "%b %Y",
    "%Y %b",
    "%d %b %y",
    "%b %y",
)
_PLAIN_FORMATS += ("%Y %b %d", "%Y M %m", "%a %d %b %Y", "%a %b %d %Y")
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(?:(\d\d)(?:T?\d{6}Z?)?)?")
_SHORT_MONTH = re.compile(r"(0[1-9]|1[0-2])/(\d\d)")
_WEEK = re.compile(r"(?i)(?:19|20)\d\d\W?w\d\d?")
_MONTH = re.compile(r"(?i)(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(r?uary|ch|il|e|y|ust|t|t?ember|o?ber)?")
_NO_DATE = re.compile(r"(?i)\W*|nat|[0\W]+|-\d+|9999\W?(12|99)(\W?(31|99))?|0001\W?01\W?01")
_QUARTER = re.compile(r"(?i)(\d{4})\W?q([1-4])|q([1-4])\W?(\d{4})")
_PERIOD_NAME = re.compile(r"(?i)(^|[\W_])(date|day|week|month|quarter|year|period|vintage|cohort)$")
_TRIED_FIRST = 20


def is_named_period(name: str) -> bool:
    return bool(_PERIOD_NAME.search(re.sub("(?<=[a-z])(?=[A-Z])", "_", name)))


def in_calendar_order(labels: Sequence[str]) -> list[str] | None:
    """Weeks, and months without a year, which are periods as they stand. None for other labels."""
    if all(map(_WEEK.fullmatch, labels)):
        return sorted(labels, key=lambda label: [*map(int, re.findall(r"\d+", label))])
    if all(map(_MONTH.fullmatch, labels)):
        return sorted(labels, key=lambda label: datetime.strptime(label[:3], "%b").month)
    return None


def look_like_dates(labels: Sequence[str]) -> bool:
    tried = labels[:_TRIED_FIRST]
    return 2 * sum(bool(_date(label, _DAY_FIRST + _MONTH_FIRST)) for label in tried) > len(tried)


def periods_of(labels: Sequence[str], period: str | None, name: str) -> list[str | None] | None:
    """The period of each label, with None for one such as N/A or 9999-12-31. None if they are not dates."""
    dated = [label for label in labels if not (is_missing(label, None) or _NO_DATE.fullmatch(label))]
    if (names := _periods(dated, period, repr(name) if name else "by=")) is None:
        return None
    return [*map(dict(zip(dated, names, strict=True)).get, labels)]


def _periods(labels: Sequence[str], period: str | None, column: str) -> list[str] | None:
    if all(months := [_SHORT_MONTH.fullmatch(label) for label in labels]):
        labels = [month.expand(r"20\2-\1") for month in months if month]
    if not look_like_dates(labels):
        return None
    period = period or ("quarter" if all(_QUARTER.fullmatch(label) for label in labels) else "month")
    readings = [[_date(label, formats) for label in labels] for formats in (_DAY_FIRST, _MONTH_FIRST)]
    whole = [[_name(day, period) for day in reading if day] for reading in readings if all(reading)]
    if not whole:
        if all(map(str.isdigit, labels)):
            return None  # codes, of which some look like dates
        stray = labels[min(readings, key=lambda reading: reading.count(None)).index(None)]
        raise TablewrightError(f"{column} holds dates, but {stray!r} is not one like the rest. Correct it.")
    if whole[0] != whole[-1] and not any("." in label for label in labels):  # dots are for the day first
        example = next(label for label, *both in zip(labels, *whole, strict=True) if both[0] != both[1])
        raise TablewrightError(
            f"{column} holds dates such as {example!r}, which could have the day or the month first. "
            "Write them as 2024-03-01."
        )
    return whole[0]


def _date(label: str, formats: tuple[str, ...]) -> date | None:
    if quarter := _QUARTER.fullmatch(label):
        return date(max(int(quarter[1] or quarter[4]), 1), 3 * int(quarter[2] or quarter[3]), 1)
    compact = _COMPACT.fullmatch(label)
    words = filter(None, compact.groups()) if compact else re.findall(r"\d+|[^\W\d_]+", label)
    text = " ".join(word if word.isdigit() else word[:3] for word in words)
    for pattern in (*_PLAIN_FORMATS, *formats):
        with suppress(ValueError):
            if 1900 <= (day := datetime.strptime(text, pattern).date()).year < 2200:
                return day
    return None


def _name(day: date, period: str) -> str:
    parts = {"month": f"-{day.month:02}", "quarter": f"-Q{(day.month + 2) // 3}", "year": ""}
    return f"{day.year}{parts[period]}"
