"""Encode dates and times, also when they are text, as calendar parts."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta, timezone
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from .._core._typing import FloatArray, Params
from ._base import Target, compute_fences, find_inlier_range, sort_sample
from ._columns import PANDAS_LOCK, Column, factorize_column, get_zone_name
from ._parsing import Parsed, ParsingEncoder, strip_labels

Dates = NDArray[np.datetime64]

_DTYPE = np.dtype("M8[ms]")
_NAT = np.datetime64("NaT", "ms")
_DAY = np.timedelta64(86_400_000, "ms")
_HOUR = np.timedelta64(3_600_000, "ms")
# Over fewer days a part lacks values, and would tie later dates to its last one.
_MIN_SPANS = {"_month": 334, "_day_of_year": 365}
# The shares of the training rows that are moved after the last date and before the
# first. Forecasts are the common case, and each moved row costs some accuracy.
_LATER_SHARE, _EARLIER_SHARE = 0.08, 0.02
# How far they lie outside the range, as a share of it that float32 still resolves.
_EDGE_STEP = 1e-4
# Dates that lie this many times closer together with the year first may be so written.
_YEAR_FIRST_RATIO = 5
# An order of day and month prevails if this many times more dates need it.
_MAX_STRAY_RATIO = 10

# A label's shape has 1 for each digit. Its format depends on nothing else.
_SHAPE_DIGITS = str.maketrans("023456789", "1" * 9)
_OFFSET = re.compile(r"(?<=\d)\s*(?:Z|UTC|GMT|(?:UTC|GMT)?([-+])(\d\d):?(\d\d)?)$")
_WEEKDAY = re.compile(r"^(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,?\s+", re.IGNORECASE)
_TWO_DIGIT_YEAR = re.compile(r"^(\d\d?[-/. ]\w{1,9}[-/. ]|[^\W\d]+ \d\d?, )(?=\d\d\b)")
_MONTH_THEN_DAY = re.compile(r"^%m(\W)%d")
_MONTHS = """january february march april may june july august september october
    november december""".split()
# pandas would take any other word for a time zone, and warn.
_WORDS = {*_MONTHS, *(month[:3] for month in _MONTHS), *"am pm t at of".split()}
# Shapes that pandas cannot guess from: the pattern, its format, and text to append.
_FIXED_FORMATS = (
    (r"1{4}(-?)W11?", r"%G\1W%V%u", "1"),
    (r"11?([-/])1{4}", r"%m\1%Y", ""),
)

# Each maps valid dates to a number. 1970-01-01 was a Thursday.
_CALENDAR_PARTS: dict[str, Callable[[Dates], NDArray]] = {
    "_hour": lambda dates: (dates - dates.astype("M8[D]")) / _HOUR,
    "_weekday": lambda dates: (dates.astype("M8[D]").view(np.int64) + 3) % 7,
    "_month": lambda dates: dates.astype("M8[M]").view(np.int64) % 12 + 1,
    "_day_of_year": lambda dates: (dates - dates.astype("M8[Y]")) // _DAY + 1,
    "_year": lambda dates: dates.astype("M8[Y]").view(np.int64) + 1970,
}


class _Layout(NamedTuple):
    """How to parse the labels of one shape, with the month before the day."""

    date_format: str
    # The part of a label without its weekday and its UTC offset.
    span: slice
    suffix: str = ""


class DateEncoder(ParsingEncoder):
    """Gives the days since the first date, and the calendar parts that vary.

    A tree would predict each later date like the last training day. So some training
    rows, recent ones more often, are moved past that day with their calendar parts
    unchanged. There they stand for later dates, and likewise others for earlier ones.
    """

    kind = "date"
    # The order of a numeric day and month. None means that fit saw neither.
    is_day_first: bool | None = None
    # The zone of the calendar parts. None means local time as it is written.
    time_zone: str | None = None
    # In milliseconds since 1970.
    origin = 0
    # The days that the moved rows got, and so every date outside the training range.
    day_range = (-np.inf, np.inf)

    def parse(self, column: Column, is_fit: bool) -> Parsed:
        if column.storage == "date":
            dates = column.values.astype(_DTYPE)
            if is_fit:
                self.time_zone = column.time_zone
            if column.time_zone is not None:
                dates = _convert_from_utc(dates, self.time_zone or column.time_zone)
            return Parsed(column, [dates])
        column = factorize_column(column)
        texts = np.array(strip_labels(column.labels), object)
        month_first, day_first, offsets = _parse_texts(texts)
        ambiguity = self._select_order(texts, month_first, day_first, is_fit)
        if self.is_day_first:
            month_first, day_first = day_first, month_first
        dates = np.where(np.isnat(month_first), day_first, month_first)
        if is_fit:
            self.time_zone = _infer_time_zone(column, offsets[~np.isnat(dates)])
            ambiguity = ambiguity or _describe_leading_year(texts, dates)
        if self.time_zone is not None:
            converted = _convert_from_utc(dates - offsets, self.time_zone)
            dates = np.where(np.isnat(offsets), dates, converted)
        if ambiguity:
            ambiguity = (
                f"Column {column.name!r} is ambiguous {ambiguity}. Convert it with "
                "pandas.to_datetime(..., format=...)."
            )
        return Parsed(column, [dates], ambiguity)

    def read_times(self, column: Column) -> FloatArray:
        """Return each row's days since 1970, or NaN if it is missing or invalid."""
        parsed = self.parse(column, is_fit=False)
        if parsed.ambiguity:
            raise ValueError(parsed.ambiguity)
        return parsed.expand(_count_days(parsed.values[0]))

    def fit_parsed(self, parsed: Parsed, target: Target | None) -> list[NDArray]:
        days, *parts = super().fit_parsed(parsed, target)
        sample = sort_sample(days)
        if target and target.masks_dates and len(sample):
            first, last = find_inlier_range(days, compute_fences(days))
            step = _EDGE_STEP * (last - first)
            ranks = sample.searchsorted(days) / len(sample)
            is_inlier = (days >= first) & (days <= last)
            # Labels are masked at the lowest draws, so these use higher ones.
            is_later = 1 - target.draws < 2 * _LATER_SHARE * ranks
            is_earlier = abs(target.draws - 0.5) < _EARLIER_SHARE * (1 - ranks)
            days[is_inlier & is_later] = last + step
            days[is_inlier & is_earlier] = first - step
            if not self.is_for_trees:  # A tree is constant beyond them anyway.
                self.day_range = first - step, last + step
                days = days.clip(*self.day_range)
        return [days, *parts]

    def fit_features(self, parsed: Parsed) -> list[NDArray]:
        days = parsed.expand(_count_days(parsed.values[0]))
        first, last = find_inlier_range(days, compute_fences(days))
        self.origin = round(first * _DAY.astype(float))
        usable = (s for s in _CALENDAR_PARTS if last - first >= _MIN_SPANS.get(s, 0))
        self.suffixes = ["", *usable]
        features = self.compute_features(parsed.values)
        parts = {
            suffix: part
            for suffix, part in zip(self.suffixes, features, strict=True)
            if not suffix
            or np.fmin.reduce(part, initial=np.inf) < np.fmax.reduce(part, initial=0)
        }
        self.suffixes = list(parts)
        return list(parts.values())

    def compute_features(self, values: Sequence[NDArray]) -> list[NDArray]:
        (dates,) = values
        origin, is_missing = np.datetime64(self.origin, "ms"), np.isnat(dates)
        valid = np.where(is_missing, origin, dates)
        parts = [_CALENDAR_PARTS[suffix](valid) for suffix in self.suffixes[1:]]
        nan = np.float32("nan")
        masked = (np.where(is_missing, nan, part.astype(np.float32)) for part in parts)
        return [((dates - origin) / _DAY).clip(*self.day_range), *masked]

    def __setstate__(self, state: Params) -> None:
        super().__setstate__(state)
        for date_format in vars(self).pop("formats", ()):  # From release 0.2.
            if match := re.match(r"%([dm])\W?%[dm]", date_format):
                self.is_day_first = match[1] == "d"

    def _select_order(
        self, texts: NDArray, month_first: Dates, day_first: Dates, is_fit: bool
    ) -> str:
        """At fit, store the order of day and month. Describe any doubt about it."""
        if month_first.tobytes() == day_first.tobytes():  # NaT differs from itself.
            return ""
        is_month, is_day = ~np.isnat(month_first), ~np.isnat(day_first)
        evidence = {False: texts[is_month & ~is_day], True: texts[is_day & ~is_month]}
        prevailing = [
            order
            for order in evidence
            if len(evidence[order]) > _MAX_STRAY_RATIO * len(evidence[not order])
        ]
        if is_fit and prevailing:
            self.is_day_first = prevailing[0]
        ambiguous = texts[is_month & is_day & (month_first != day_first)]
        contrary = evidence[not self.is_day_first]
        if self.is_day_first is None:
            reason = "the dates at fit did not show the order"
        elif len(contrary) and prevailing != [self.is_day_first]:
            reason = f"{contrary[0]!r} contradicts the order at fit"
        else:
            return ""
        return "".join(
            f"between day-first and month-first dates: {text!r} is valid either way, "
            f"and {reason}"
            for text in ambiguous[:1]
        )


def has_date_shape(text: str) -> bool:
    return _infer_layout(text.translate(_SHAPE_DIGITS)) is not None


def _count_days(dates: Dates) -> FloatArray:
    return (dates - np.datetime64(0, "ms")) / _DAY


def _convert_from_utc(dates: Dates, time_zone: str) -> Dates:
    index = pd.DatetimeIndex(dates, tz="UTC").tz_convert(time_zone)
    return index.tz_localize(None).to_numpy(_DTYPE)


def _infer_time_zone(column: Column, offsets: NDArray[np.timedelta64]) -> str | None:
    offsets = np.unique(offsets[~np.isnat(offsets)])
    if not len(offsets):
        return None
    zones = {getattr(label, "tzinfo", None) for label in column.labels}
    if len(zones) == 1 and (zone := zones.pop()) is not None:
        return get_zone_name(zone)
    if len(offsets) == 1:
        return str(timezone(timedelta(hours=float(offsets[0] / _HOUR))))
    # Offsets an hour apart are one zone with daylight saving time.
    return "UTC" if np.ptp(offsets) > _HOUR else None


def _describe_leading_year(texts: NDArray[np.object_], dates: Dates) -> str:
    """Describe dates like "24-01-31" that lie far closer together as year first."""
    texts, dates = texts[~np.isnat(dates)], dates[~np.isnat(dates)]
    if len(texts) and (match := re.fullmatch(r"\d\d(\W)\d\d?\W\d\d", texts[0])):
        other = _apply_format(texts, match.expand(r"%y\1%m\1%d"))
        if _YEAR_FIRST_RATIO * np.ptp(other) < np.ptp(dates):
            return f"because {texts[0]!r} may start with the year or the day"
    return ""


def _parse_texts(
    texts: NDArray[np.object_],
) -> tuple[Dates, Dates, NDArray[np.timedelta64]]:
    """Return the month-first and the day-first reading, and the UTC offsets."""
    month_first, day_first = np.full((2, len(texts)), _NAT)
    offsets = np.full(len(texts), np.timedelta64("NaT", "m"))
    for shape, indices in _group_by_shape(texts).items():
        if (layout := _infer_layout(shape)) is None:
            continue
        date_format, span, suffix = layout
        group = texts[indices]
        if suffix or shape[span] != shape:
            group = np.array([text[span] + suffix for text in group], object)
        month_first[indices] = day_first[indices] = _apply_format(group, date_format)
        if (swapped := _MONTH_THEN_DAY.sub(r"%d\1%m", date_format)) != date_format:
            day_first[indices] = _apply_format(group, swapped)
        if ":" in shape and _OFFSET.search(shape):
            offsets[indices] = list(map(_parse_offset, texts[indices]))
    return month_first, day_first, offsets


def _group_by_shape(texts: NDArray[np.object_]) -> Mapping[str, list[int] | slice]:
    # Most columns have one shape, which one translation of all their labels shows.
    first = "".join(texts[:1]).translate(_SHAPE_DIGITS)
    if "\n".join(texts).translate(_SHAPE_DIGITS) == "\n".join([first] * len(texts)):
        return {first: slice(None)}
    groups: dict[str, list[int]] = {}
    for index, text in enumerate(texts):
        groups.setdefault(text.translate(_SHAPE_DIGITS), []).append(index)
    return groups


def _parse_offset(text: str) -> int:
    """Return the UTC offset in minutes, which pandas cannot mix in one column."""
    sign, hours, minutes = _OFFSET.findall(text)[0]
    return int(f"{sign}1") * (60 * int(hours or 0) + int(minutes or 0))


def _apply_format(texts: NDArray[np.object_], date_format: str) -> Dates:
    with PANDAS_LOCK:
        # An object Index spares pandas a conversion to its string dtype.
        index = pd.Index(texts, dtype=object)
        dates = pd.to_datetime(index, format=date_format, errors="coerce", cache=False)
    return dates.values.astype(_DTYPE)


@lru_cache
def _infer_layout(shape: str) -> _Layout | None:
    for pattern, template, suffix in _FIXED_FORMATS:
        if match := re.fullmatch(pattern, shape):
            return _Layout(match.expand(template), slice(None), suffix)
    if re.fullmatch(r"1{8}(\.1)?", shape):  # A missing value makes 20240131 a float.
        return _Layout("%Y%m%d", slice(8))
    weekday, offset = _WEEKDAY.match(shape), ":" in shape and _OFFSET.search(shape)
    span = slice(weekday.end() if weekday else 0, offset.start() if offset else None)
    date_format = _guess_format(shape[span])
    return None if date_format is None else _Layout(date_format, span)


def _guess_format(shape: str) -> str | None:
    """Ask pandas about a date of this shape that is valid with the month first.

    Such a date never makes pandas warn, and silencing a warning is not thread-safe.
    """
    words = set(re.findall(r"[^\W\d]+", shape.lower()))
    # "2024.5" is a number, not a month.
    if not words <= _WORDS or re.fullmatch(r"\d*[.,]?\d*", shape):
        return None
    prefix, prefix_format = "", ""
    if re.match(r"\d\d?:\d\d", shape):
        prefix, prefix_format = "2011-11-11 ", "%Y-%m-%d "
    elif re.fullmatch(r"[^\W\d]+ \d{4}", shape):
        prefix, prefix_format = "11 ", "%d "
    text = prefix + shape.replace("1111", "2011", 1)
    text, has_short_year = _TWO_DIGIT_YEAR.subn(r"\g<1>20", text)
    # pandas cannot guess an afternoon or a one-digit field in every version.
    text = re.sub(r"(?i)(?<=[\d ])[ap]m$", "AM", re.sub(r"(?<!\d)1(?!\d)", "11", text))
    guess = guess_datetime_format(text)
    if not guess or "%Y" not in guess or not re.search("%[mbB]", guess):
        return None
    if re.search("%[zZ]", guess):
        return None
    guess = guess.removeprefix(prefix_format)
    return guess.replace("%Y", "%y") if has_short_year else guess
