"""Recognise any container, convert it to a numeric array, and report invalid rows."""

import datetime
from collections.abc import Mapping

import numpy as np
import pandas as pd
from narwhals.dependencies import (
    is_polars_dataframe,
    is_polars_series,
    is_pyarrow_table,
)
from numpy.typing import NDArray

from .._typing import BoolArray, ColumnNames, FloatArray

_MISSING = "a missing value (NaN, None or masked)"
_MISSING_REMEDY = "Drop those rows or fill them in."


class InvalidValuesError(ValueError):
    """Some rows of an argument hold a value that cannot be used."""

    def __init__(
        self, name: str, problem: str, remedy: str, count: int, row: int, value: object
    ) -> None:
        super().__init__(name, problem, remedy, count, row, value)
        self.name, self.problem, self.remedy = name, problem, remedy
        self.count, self.row, self.value = count, row, value

    def __str__(self) -> str:
        rows = "1 row" if self.count == 1 else f"{self.count:,} rows"
        return (
            f"{self.name} has {self.problem} in {rows}; the first is "
            f"{self.value!r} at position {self.row}. {self.remedy}"
        )


def raise_for_invalid_rows(
    is_invalid: BoolArray, values: NDArray, name: str, problem: str, remedy: str
) -> None:
    if is_invalid.any():
        rows = np.flatnonzero(is_invalid.reshape(len(is_invalid), -1).any(axis=1))
        first = values[is_invalid][:1].tolist()[0]
        raise InvalidValuesError(name, problem, remedy, len(rows), int(rows[0]), first)


def check_finite(values: FloatArray, name: str) -> None:
    if not np.isfinite(values).all():
        for test, problem in ((np.isnan, _MISSING), (np.isinf, "infinity (inf)")):
            raise_for_invalid_rows(test(values), values, name, problem, _MISSING_REMEDY)


def is_dask_collection(values: object) -> bool:
    # xarray has the method even in memory. For Dask's own classes it can be slow.
    get_graph = getattr(type(values), "__dask_graph__", None)
    return get_graph is not None and (
        type(values).__module__.startswith("dask") or get_graph(values) is not None
    )


def check_not_dask(values: object, name: str) -> None:
    if is_dask_collection(values):
        raise TypeError(
            f"{name} is a Dask collection, which this call would have to load into "
            f"memory. If it fits there, pass {name}.compute(). Dask input works with "
            "the metrics, and with LogTargetRegressor around a Dask model such as "
            "xgboost.dask.DaskXGBRegressor."
        )


def convert_to_numbers(values: object, name: str) -> NDArray:
    """Return a real array of one or two dimensions, without a copy if possible.

    The dtype is kept, so that callers can convert large input block by block.
    """
    array = values if type(values) is np.ndarray else _convert_to_array(values, name)
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise ValueError(
            f"{name} must have shape (n_rows,) or (n_rows, n_outputs); got "
            f"{type(values).__name__} of shape {array.shape}. Pass a dense array, "
            "a list, a Series or a DataFrame."
        )
    return array if array.dtype.kind in "fiub" else _parse_numbers(array, name)


def convert_to_floats(values: object, name: str) -> FloatArray:
    return np.asarray(convert_to_numbers(values, name), np.float64)


def check_single_output(values: NDArray, name: str) -> NDArray:
    if values.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"{name} has {values.shape[1]} outputs, but this works on one target at "
            "a time. Pass each column separately."
        )
    return values.reshape(len(values))


def _convert_to_array(values: object, name: str) -> NDArray:
    if is_polars_dataframe(values):
        # A frame turns dates into tick counts when the other columns are numeric.
        for column in values.head(1).iter_columns():
            _check_not_temporal(_convert_to_array(column, name), name)
        if "Int128" in str(values.dtypes):
            return np.column_stack([column.cast(float) for column in values])
        return values.to_numpy()
    if is_polars_series(values):
        is_wide = str(values.dtype).endswith("128")  # NumPy has no such integers.
        return (values.cast(float) if is_wide else values).to_numpy()
    check_not_dask(values, name)
    if isinstance(values, np.ma.MaskedArray) and values.ndim:
        mask = np.ma.getmaskarray(values)
        raise_for_invalid_rows(mask, values, name, _MISSING, _MISSING_REMEDY)
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length: {error}") from None


def _check_not_temporal(array: NDArray, name: str) -> None:
    types = set(map(type, array.flat)) if array.dtype == object else {array.dtype.type}
    if any(issubclass(t, (np.timedelta64, datetime.timedelta)) for t in types):
        raise TypeError(
            f"{name} holds durations, and the result would depend on their unit. "
            "Convert them to total seconds, for example with .dt.total_seconds()."
        )
    if any(issubclass(t, (np.datetime64, datetime.date, datetime.time)) for t in types):
        raise TypeError(
            f"{name} holds dates or times, which are not amounts. Subtract a start "
            "date and convert to a number, such as days."
        )


def _parse_numbers(array: NDArray, name: str) -> FloatArray:
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    _check_not_temporal(array, name)
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        objects = array.astype(object)
    raise_for_invalid_rows(pd.isna(objects), objects, name, _MISSING, _MISSING_REMEDY)
    is_invalid = np.vectorize(_is_unparsable, otypes=[bool])(objects)
    problem = "a value that is not a number"
    remedy = "Convert to plain numbers, without units or thousands separators."
    raise_for_invalid_rows(is_invalid, objects, name, problem, remedy)
    return objects.astype(np.float64)


def _is_unparsable(value: str) -> bool:
    try:
        float(value)
    except (TypeError, ValueError, OverflowError):
        return True
    return False


def get_column_names(X: object) -> ColumnNames:
    """Return the labels of a pandas, polars, Arrow or Dask table, else None."""
    attribute = "column_names" if hasattr(type(X), "column_names") else "columns"
    names = getattr(X, attribute, None)
    if names is None:
        return None
    return np.asarray(names).tolist() if hasattr(names, "tolist") else list(names)


def is_table(X: object) -> bool:
    """Return whether X is an in-memory table whose columns have names."""
    return isinstance(X, pd.DataFrame) or is_records(X) or is_arrow_backed(X)


def is_records(X: object) -> bool:
    return isinstance(X, (list, tuple)) and len(X) > 0 and isinstance(X[0], Mapping)


def is_arrow_backed(X: object) -> bool:
    return is_polars_dataframe(X) or is_pyarrow_table(X)
