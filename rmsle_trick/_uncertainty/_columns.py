"""Read the two columns of X that select a row's errors: `by` and the time column."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from .._core._typing import Features, FloatArray, IndexArray
from .._core._validation._arrays import is_table
from .._tables import CategoryEncoder, find_date_readers, get_column_readers
from .._tables._base import MIN_LEVEL_ROWS
from .._tables._columns import Column, factorize_column
from .._tables._dates import DateEncoder

# At most this share of the rows can be mistyped dates or placeholders, if a gap of
# this share of the time before them sets them apart. They are not the last time.
_OUTLIER_SHARE, _OUTLIER_GAP = 0.02, 0.25


class _TrainingColumn:
    """Finds a column again by name or, if either X has no names, by index."""

    def __init__(self, X: Features, name: Hashable) -> None:
        self.name, self.has_name = name, is_table(X)
        self.index = list(get_column_readers(X)[0]).index(name)

    def read_column(self, X: Features) -> Column:
        """Return the column. In a table that lacks it, every value is missing."""
        readers, row_count = get_column_readers(X)
        if not (self.has_name and is_table(X)):
            return list(readers.values())[self.index]()
        if self.name not in readers:
            return Column(self.name, "number", np.full(row_count, np.nan))
        return readers[self.name]()


class GroupColumn(_TrainingColumn):
    """The column that `by` names, and the labels that had enough rows at fit."""

    def __init__(self, X: Features, by: Hashable) -> None:
        names = list(get_column_readers(X)[0])
        if not isinstance(by, Hashable) or by not in names:
            found = repr(by) if isinstance(by, Hashable) else type(by).__name__
            raise ValueError(
                f"by must be one column of X, such as {names[0]!r}: a name or, for an "
                f"array, an index; got {found}."
            )
        super().__init__(X, by)
        column = self._read_labels(X)
        codes = CategoryEncoder().fit_levels(column).find_codes(column).clip(-1)
        is_kept = (codes >= 0) & (np.bincount(codes + 1)[codes + 1] >= MIN_LEVEL_ROWS)
        values, indices = pd.factorize(column.values[is_kept])
        kept = Column(by, "text", values, [column.labels[i] for i in indices])
        self.encoder = CategoryEncoder().fit_levels(kept)

    def read_groups(self, X: Features) -> IndexArray:
        """Return each row's index among the labels: -1 if missing or unseen."""
        return self.encoder.find_codes(self._read_labels(X)).clip(-1)

    def _read_labels(self, X: Features) -> Column:
        if self.has_name and is_table(X) and self.name not in get_column_readers(X)[0]:
            raise ValueError(f"X lacks the column by={self.name!r}. Add it.")
        column = self.read_column(X)
        if column.storage == "nested":
            raise TypeError(
                f"Column by={self.name!r} holds lists or other nested values. Give "
                "each row one label: a string, a number or a date."
            )
        return factorize_column(column)


class TimeColumn(_TrainingColumn):
    """A column that orders the rows in time, and its last value at fit."""

    def __init__(self, X: Features, name: Hashable, dates: DateEncoder | None) -> None:
        super().__init__(X, name)
        self.dates = dates
        times = self.read_times(X)
        self.last_time = _find_last_date(times) if dates else float(np.nanmax(times))

    def read_times(self, X: Features) -> FloatArray:
        """Return numbers that rise with time, and NaN for missing values."""
        column = self.read_column(X)
        return self.dates.read_times(column) if self.dates else _read_numbers(column)


def find_time_column(X: Features) -> TimeColumn | None:
    """Return the latest date column, or else the finest numeric one that never falls.

    The latest is an order's date rather than the customer's date of birth.
    """
    try:
        readers, _ = get_column_readers(X)
    except (TypeError, ValueError):  # Sparse data and documents have no columns.
        return None
    date_readers = find_date_readers(X)
    ranks: dict[Hashable, tuple[bool, float]] = {}
    for name, read in readers.items():
        column = read()
        if name in date_readers:
            times = date_readers[name].read_times(column)
            if np.fmin.reduce(times) < np.fmax.reduce(times):
                ranks[name] = True, float(np.nanmedian(times))
        elif column.storage in ("number", "text", "category"):
            times = _read_numbers(column)
            times = times[~np.isnan(times)]
            # Labels of which only a few are numbers do not order the rows.
            if 2 * len(times) <= len(column.values):
                continue
            earlier, later = times[:-1], times[1:]
            if (earlier <= later).all() and (earlier < later).any():
                ranks[name] = False, int((earlier < later).sum())
    name = max(ranks, key=ranks.__getitem__, default=None)
    return TimeColumn(X, name, date_readers.get(name)) if ranks else None


def _read_numbers(column: Column) -> FloatArray:
    if column.storage == "number":
        return column.values.astype(np.float64, copy=False)
    numbers = pd.to_numeric(np.array([*column.labels, None], object), errors="coerce")
    return numbers.astype(np.float64)[column.values]


def _find_last_date(times: FloatArray) -> float:
    ordered = np.sort(times[~np.isnan(times)])
    count = int(_OUTLIER_SHARE * len(ordered))
    latest = ordered[-1 - count :]
    is_gap = np.diff(latest) > _OUTLIER_GAP * (latest[:-1] - ordered[count])
    return float(latest[np.append(is_gap, True).argmax()])
