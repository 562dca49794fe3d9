"""Read the two columns of X that select a row's errors: `by` and the time column."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from .._core._typing import Features, FloatArray, IndexArray
from .._core._validation._arrays import is_table
from .._tables import CategoryEncoder, find_date_readers, get_column_readers
from .._tables._columns import Column, factorize_column
from .._tables._dates import DateEncoder
from ._groups import MIN_GROUP_ROWS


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
                "by must be the name of one column of X, or its index in an array, "
                f"such as {names[0]!r}; got {found}."
            )
        super().__init__(X, by)
        column = factorize_column(self.read_column(X))
        codes = CategoryEncoder().fit_levels(column).find_codes(column).clip(-1)
        is_kept = (codes >= 0) & (np.bincount(codes + 1)[codes + 1] >= MIN_GROUP_ROWS)
        values, indices = pd.factorize(column.values[is_kept])
        kept = Column(by, "text", values, [column.labels[i] for i in indices])
        self.encoder = CategoryEncoder().fit_levels(kept)

    def read_groups(self, X: Features) -> IndexArray:
        """Return each row's index among the labels: -1 if missing or unseen."""
        if self.has_name and is_table(X) and self.name not in get_column_readers(X)[0]:
            raise ValueError(f"X lacks the column by={self.name!r}. Add it.")
        return self.encoder.find_codes(self.read_column(X)).clip(-1)


class TimeColumn(_TrainingColumn):
    """A column that orders the rows in time, and its last value at fit."""

    def __init__(self, X: Features, name: Hashable, dates: DateEncoder | None) -> None:
        super().__init__(X, name)
        self.dates = dates
        self.last_time = float(np.fmax.reduce(self.read_times(X)))

    def read_times(self, X: Features) -> FloatArray:
        """Return numbers that rise with time, and NaN for missing values."""
        column = self.read_column(X)
        if self.dates is not None:
            return self.dates.read_times(column)
        if column.storage == "number":
            return column.values.astype(np.float64)
        numbers = pd.to_numeric([*column.labels, None], errors="coerce")
        return numbers[column.values]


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
        elif column.storage == "number":
            earlier, later = column.values[:-1], column.values[1:]
            if (earlier <= later).all() and (earlier < later).any():
                ranks[name] = False, int((earlier < later).sum())
    name = max(ranks, key=ranks.__getitem__, default=None)
    return TimeColumn(X, name, date_readers.get(name)) if ranks else None
