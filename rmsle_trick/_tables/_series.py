"""Order a column of dates or periods that comes apart from a table."""

import re

import numpy as np
import pandas as pd
from narwhals.dependencies import is_polars_series
from numpy.typing import ArrayLike

from .._core._typing import IndexArray
from .._core._validation._arrays import check_not_dask, raise_for_invalid_rows
from ._base import expand_labels
from ._columns import Column, get_column_readers
from ._inference import find_reading
from ._parsing import strip_labels

# Text such as "2024-W07" or "2024Q1" sorts by its numbers.
_YEAR_AND_PERIOD = re.compile(r"(\d{4})(?:\W?[A-Za-z]|[-/ ])(\d{1,3})")
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def _read_series(values: ArrayLike, name: str) -> Column:
    check_not_dask(values, name)
    if is_polars_series(values):
        table = values.to_frame(name)
    else:
        array = (
            values
            if isinstance(values, (pd.Series, pd.Index, pd.Categorical, list))
            else np.asarray(values)
        )
        if np.ndim(array) != 1:
            raise ValueError(
                f"{name} must have one value per row; got shape {np.shape(array)}."
            )
        table = pd.Series(array).to_frame(name)
    return get_column_readers(table)[0][name]()


def compute_time_order(values: ArrayLike, name: str) -> IndexArray:
    """Return the rank of each row's date or period among the distinct ones."""
    column = _read_series(values, name)
    dtype = getattr(values, "dtype", None)
    times = column.values
    if getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum":
        times = np.where(times < 0, np.nan, times)
    elif column.storage in ("text", "category"):
        times = _parse_times(column._replace(storage="text"))
    remedy = "Give each row a number, a date or an ordered category."
    problem = "a missing value or text whose order is unknown"
    raise_for_invalid_rows(
        pd.isna(times), np.asarray(values, object), name, problem, remedy
    )
    return np.unique(times, return_inverse=True)[1]


def _parse_times(column: Column) -> np.ndarray:
    """Return a number per row that rises with time, or NaN if the order is unknown."""
    texts = strip_labels(column.labels)
    matches = list(map(_YEAR_AND_PERIOD.fullmatch, texts))
    if all(matches):
        periods = [float(f"{match[1]}{match[2]:0>3}") for match in matches if match]
        return expand_labels(np.array(periods), column, np.nan)
    # Plain numbers keep their order, also where they are padded or dates as 20240131.
    if all(map(_PLAIN_NUMBER.fullmatch, texts)):
        return expand_labels(np.array(texts, float), column, np.nan)
    _, parsed = find_reading(column)
    if parsed is None or len(parsed.values) > 1:
        return np.full(len(column.values), np.nan)
    if parsed.ambiguity:
        raise ValueError(parsed.ambiguity)
    return parsed.expand(parsed.values[0])
