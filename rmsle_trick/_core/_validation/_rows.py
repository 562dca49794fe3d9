"""Count, select and copy the rows of any container."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._typing import IndexArray
from ._arrays import is_dask_collection

# An array, a list or a table of any library. Each function keeps the type.
Rows = Any

_FLOAT_DTYPES = {np.dtype(np.float64)}, {np.dtype(np.float32)}


def get_row_count(values: object) -> int | None:
    if isinstance(values, (list, tuple)):
        return len(values)
    shape: tuple[int, ...] = getattr(values, "shape", ())
    return shape[0] if shape else None


def take_rows(values: Rows, rows: IndexArray) -> Rows:
    if hasattr(values, "iloc"):
        # Copying merges pandas' blocks of columns once, rather than in every fit.
        return copy_rows(values.take(rows))
    if hasattr(values, "to_pylist"):  # Arrow
        return values.take(rows)
    if sparse.issparse(values):
        return values.tocsr()[rows]
    return values[rows] if hasattr(values, "shape") else [values[i] for i in rows]


def copy_rows(values: Rows) -> Rows:
    """Copy a mutable container, but not the Python objects inside it.

    The memory layout stays, because it decides the rounding of a scaler's sums, and so
    on which side of a tree's threshold a tied value falls.
    """
    if isinstance(values, np.ndarray):
        return values.copy(order="K")
    if type(values) is pd.DataFrame and set(values.dtypes) in _FLOAT_DTYPES:
        cells = copy_rows(values.to_numpy())
        return pd.DataFrame(cells, values.index, values.columns, copy=False)
    is_mutable = isinstance(values, (list, pd.Series, pd.DataFrame))
    return values.copy() if is_mutable or sparse.issparse(values) else values


def sample_rows(values: Rows, max_count: int) -> Rows:
    """Return evenly spaced rows, or None if the container is lazy or has no rows."""
    row_count = None if is_dask_collection(values) else get_row_count(values)
    if not row_count:
        return None
    return take_rows(values, np.arange(0, row_count, math.ceil(row_count / max_count)))
