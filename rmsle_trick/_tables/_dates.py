"""Encode dates and times, also when they are text, as calendar parts."""

import re
import warnings
from collections.abc import Callable, Hashable, Sequence
from datetime import timezone
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from ._base import (
    ParsingEncoder,
    Target,
    expand_labels,
    get_stripped_labels,
    is_mostly_parsed,
)
from ._columns import MISSING_TEXT, Column

Dates = NDArray[np.datetime64]

_DTYPE = np.dtype("M8[ms]")
_NAT = np.datetime64("NaT", "ms")
_DAY = np.timedelta64(86_400_000, "ms")
_HOUR = np.timedelta64(3_600_000, "ms")
_MAX_GUESSES = 12

_OFFSET = re.compile(r"(?<=\d)\s*(?:Z|UTC|GMT|(?:UTC|GMT)?([-+])(\d\d):?(\d\d)?)$")
_WEEKDAY = re.compile(r"^(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,?\s+", re.IGNORECASE)
_TWO_DIGIT_YEAR = re.compile(r"^(\d\d?[-/. ]\w{1,9}[-/. ]|[^\W\d]+ \d\d?, )(?=\d\d\b)")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")
_HAS_TWO_FIELDS = re.compile(r"\d\D+\d|[^\W\d]{3}\W+\d{4}")

# Each maps valid dates to a number. 1970-01-01 was a Thursday.
_CALENDAR_PARTS: dict[str, Callable[[Dates], NDArray]] = {
    "_hour": lambda dates: (dates - dates.astype("M8[D]")) / _HOUR,
    "_weekday": lambda dates: (dates.astype("M8[D]").view(np.int64) + 3) % 7,
    "_month": lambda dates: dates.astype("M8[M]").view(np.int64) % 12 + 1,
    "_day_of_year": lambda dates: (dates - dates.astype("M8[Y]")) // _DAY + 1,
    "_year": lambda dates: dates.astype("M8[Y]").view(np.int64) + 1970,
}


class _ParsedDates(NamedTuple):
    """The time as written (NaT if invalid) and the UTC offset of each label."""

    local: Dates
    offsets: NDArray[np.timedelta64] | None
    formats: list[str]


class DateEncoder(ParsingEncoder):
    """Gives the days since the first date, and the calendar parts that vary."""

    kind = "date"
    formats: Sequence[str] = ()
    # The zone of the calendar parts. None means local time as it is written.
    time_zone: str | None = None
    origin = 0

    def fit_transform(self, column: Column, target: Target | None) -> list[NDArray]:
        _check_not_numeric(column)
        if column.storage in ("number", "date"):
            self.time_zone = column.time_zone
            return self._fit_parts(self._localize_column(column))
        return self._fit_parsed(column, _parse_dates(column, ()))

    def fit_if_dates(self, column: Column) -> list[NDArray] | None:
        """Fit and transform a text column, unless it does not hold dates."""
        step = max(1, len(column.labels) // 50)
        sample = [str(label) for label in column.labels[::step]]
        if sum(map(bool, map(_HAS_TWO_FIELDS.search, sample))) <= len(sample) / 4:
            return None
        parsed = _parse_dates(column, ())
        if not is_mostly_parsed(column, ~np.isnat(parsed.local)):
            return None
        return self._fit_parsed(column, parsed)

    def transform(self, column: Column) -> list[NDArray]:
        _check_not_numeric(column)
        if column.storage in ("number", "date"):
            return self._compute_parts(self._localize_column(column))
        parsed = _parse_dates(column, self.formats)
        self.check_invalid_cells(column, ~np.isnat(parsed.local))
        parts = self._compute_parts(self._localize_parsed(parsed))
        return [expand_labels(part, column, np.nan) for part in parts]

    def _fit_parsed(self, column: Column, parsed: _ParsedDates) -> list[NDArray]:
        self.formats = parsed.formats
        self.record_invalid_cells(column, ~np.isnat(parsed.local))
        if parsed.offsets is not None:
            offsets = np.unique(parsed.offsets[~np.isnat(parsed.offsets)])
            # Offsets an hour apart are one zone with daylight saving time.
            if len(offsets) == 1:
                self.time_zone = str(timezone(offsets[0].item()))
            elif np.ptp(offsets) > _HOUR:
                self.time_zone = "UTC"
        parts = self._fit_parts(self._localize_parsed(parsed))
        return [expand_labels(part, column, np.nan) for part in parts]

    def _fit_parts(self, dates: Dates) -> list[NDArray]:
        valid = dates[~np.isnat(dates)]
        self.origin = int(valid.min().astype(np.int64)) if len(valid) else 0
        self.suffixes = ["", *_CALENDAR_PARTS]
        parts = dict(zip(self.suffixes, self._compute_parts(dates), strict=True))
        self.suffixes = [
            suffix
            for suffix, part in parts.items()
            if not suffix or np.fmin.reduce(part) < np.fmax.reduce(part)
        ]
        return [parts[suffix] for suffix in self.suffixes]

    def _compute_parts(self, dates: Dates) -> list[NDArray]:
        origin, is_missing = np.datetime64(self.origin, "ms"), np.isnat(dates)
        valid = np.where(is_missing, origin, dates)
        parts = [_CALENDAR_PARTS[suffix](valid) for suffix in self.suffixes[1:]]
        nan = np.float32("nan")
        masked = (np.where(is_missing, nan, part.astype(np.float32)) for part in parts)
        return [(dates - origin) / _DAY, *masked]

    def _localize_column(self, column: Column) -> Dates:
        if column.storage == "number":
            return np.full(len(column.values), _NAT)
        dates = column.values.astype(_DTYPE)
        if column.time_zone is None:
            return dates
        return _convert_from_utc(dates, self.time_zone or column.time_zone)

    def _localize_parsed(self, parsed: _ParsedDates) -> Dates:
        if self.time_zone is None or parsed.offsets is None:
            return parsed.local
        converted = _convert_from_utc(parsed.local - parsed.offsets, self.time_zone)
        return np.where(np.isnat(parsed.offsets), parsed.local, converted)


def _check_not_numeric(column: Column) -> None:
    if column.storage == "number" and not np.isnan(column.values).all():
        raise ValueError(
            f"Column {column.name!r} must hold dates; got numbers, whose unit is "
            "unknown. Convert them with pandas.to_datetime."
        )


def _convert_from_utc(dates: Dates, time_zone: str) -> Dates:
    index = pd.DatetimeIndex(dates, tz="UTC").tz_convert(time_zone)
    return index.tz_localize(None).to_numpy(_DTYPE)


def _parse_dates(column: Column, known_formats: Sequence[str]) -> _ParsedDates:
    texts, offsets = _split_offsets(get_stripped_labels(column))
    if known_formats:
        dates = _apply_format(texts, known_formats[0])
        if not np.isnat(dates).any():
            return _ParsedDates(dates, offsets, list(known_formats))
    dates, formats = _infer_formats(texts, day_first=False)
    # A day above 12 has no month-first format, so such a text is still pending.
    if all(_get_field_order(f) is None for f in formats) and not any(
        _guess_format(text, day_first=True) for text in _sample_pending(texts, dates)
    ):
        return _ParsedDates(dates, offsets, formats)
    readings = [(dates, formats), _infer_formats(texts, day_first=True)]
    is_day_first = _infer_day_first(column.name, texts, readings, known_formats)
    dates, formats = readings[is_day_first]
    if formats and not known_formats:
        _check_year_is_last(column.name, texts, dates, formats[0])
    return _ParsedDates(dates, offsets, formats)


def _check_year_is_last(
    name: Hashable, texts: NDArray[np.object_], dates: Dates, date_format: str
) -> None:
    """Refuse dates like "24-01-31" that lie far closer together with the year first."""
    year_first, is_short = re.subn(r"^%d(\W)%m\W%y", r"%y\1%m\1%d", date_format)
    is_valid = ~np.isnat(dates)
    if is_short and is_valid.any():
        other = _apply_format(texts[is_valid], year_first)
        if not np.isnat(other).any() and 5 * np.ptp(other) < np.ptp(dates[is_valid]):
            raise ValueError(
                f"Column {name!r} is ambiguous: {texts[is_valid][0]!r} may start with "
                "the year or the day. Convert it with "
                "pandas.to_datetime(..., format=...)."
            )


def _split_offsets(
    labels: list[str],
) -> tuple[NDArray[np.object_], NDArray[np.timedelta64] | None]:
    """Remove UTC offsets, which pandas cannot mix, and the names of weekdays."""
    sample = labels[:: max(1, len(labels) // 50)]
    if any(map(_WEEKDAY.match, sample)):
        labels = [_WEEKDAY.sub("", text) for text in labels]
    texts = np.array(labels, object)
    if not any(":" in text and _OFFSET.search(text) for text in sample):
        return texts, None
    minutes = np.full(len(texts), np.timedelta64("NaT", "m"))
    for index, text in enumerate(labels):
        if ":" in text and (match := _OFFSET.search(text)):
            size = 60 * int(match[2] or 0) + int(match[3] or 0)
            texts[index] = text[: match.start()]
            minutes[index] = np.timedelta64(-size if match[1] == "-" else size, "m")
    return texts, minutes


def _apply_format(texts: NDArray[np.object_], date_format: str) -> Dates:
    # An object Index spares pandas a conversion to its string dtype.
    index = pd.Index(texts, dtype=object)
    dates = pd.to_datetime(index, format=date_format, errors="coerce", cache=False)
    return dates.values.astype(_DTYPE)


def _sample_pending(texts: NDArray[np.object_], dates: Dates) -> list[str]:
    pending = texts[np.isnat(dates)]
    sample = pending[:: max(1, len(pending) // _MAX_GUESSES)][: 2 * _MAX_GUESSES]
    return [text for text in sample if text not in MISSING_TEXT]


def _infer_formats(
    texts: NDArray[np.object_], day_first: bool
) -> tuple[Dates, list[str]]:
    """Parse with as many formats as the column mixes."""
    dates = np.full(len(texts), _NAT)
    formats: list[str] = []
    while len(formats) < _MAX_GUESSES:
        guesses = (_guess_format(t, day_first) for t in _sample_pending(texts, dates))
        date_format = next((f for f in guesses if f and f not in formats), None)
        if date_format is None:
            break
        formats.append(date_format)
        is_pending = np.isnat(dates)
        dates[is_pending] = _apply_format(texts[is_pending], date_format)
    return dates, formats


def _guess_format(text: str, day_first: bool) -> str | None:
    """Ask pandas, after completing the spellings that it cannot guess from."""
    if re.fullmatch(r"\d+[.,]\d+", text):  # "2024.5" is a number, not a month.
        return None
    if match := re.fullmatch(r"\d\d?([-/])\d{4}", text):
        return f"%m{match[1]}%Y"
    prefix, prefix_format = "", ""
    if _TIME_OF_DAY.match(text):
        prefix, prefix_format = "2000-01-13 ", "%Y-%m-%d "
    elif re.fullmatch(r"[^\W\d]+ \d{4}", text):
        prefix, prefix_format = "13 ", "%d "
    completed, has_short_year = _TWO_DIGIT_YEAR.subn(r"\g<1>20", prefix + text)
    # pandas cannot guess an afternoon or a 12 o'clock time in every version.
    completed = re.sub(r"(?i)\d\d?(:[\d:]+\s?)[ap]m$", r"11\1AM", completed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns if the text contradicts dayfirst.
        is_year_first = completed[:4].isdigit()
        guess = guess_datetime_format(completed, day_first and not is_year_first)
    if not guess or "%Y" not in guess or not re.search("%[mbB]", guess):
        return None
    if _get_field_order(guess) not in (None, day_first) or re.search("%[zZ]", guess):
        return None
    return guess.removeprefix(prefix_format).replace(
        "%Y", "%y" if has_short_year else "%Y"
    )


def _get_field_order(date_format: str) -> bool | None:
    """Return whether a numeric day precedes the month; None if order is no issue."""
    match = re.match(r"%([dm])\W?%[dm]", date_format)
    return None if match is None else match[1] == "d"


def _infer_day_first(
    name: Hashable,
    texts: NDArray[np.object_],
    readings: list[tuple[Dates, list[str]]],
    known_formats: Sequence[str],
) -> bool:
    (month_first, _), (day_first, _) = readings
    only_day_first = texts[np.isnat(month_first) & ~np.isnat(day_first)]
    only_month_first = texts[np.isnat(day_first) & ~np.isnat(month_first)]
    known_orders = set(map(_get_field_order, known_formats)) - {None}
    is_ambiguous = (
        (month_first != day_first) & ~np.isnat(month_first) & ~np.isnat(day_first)
    )
    evidence = [*only_day_first, *only_month_first]
    if len(only_day_first) and len(only_month_first):
        problem = f"it has both {only_day_first[0]!r} and {only_month_first[0]!r}"
    elif evidence:
        is_day_first = len(only_day_first) > 0
        # A stray cell must not change how the others were read at fit.
        is_stray = len(evidence) < max(3, is_ambiguous.sum() / 2) and is_ambiguous.any()
        if known_orders != {not is_day_first} or not is_stray:
            return is_day_first
        problem = f"{evidence[0]!r} contradicts the order at fit"
    elif known_orders or not is_ambiguous.any():
        return True in known_orders
    else:
        problem = f"{texts[is_ambiguous][0]!r} and every other date is valid either way"
    raise ValueError(
        f"Column {name!r} is ambiguous between day-first and month-first dates: "
        f"{problem}. Convert it with pandas.to_datetime(..., format=...)."
    )
