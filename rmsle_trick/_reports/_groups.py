"""The errors of each group of rows, such as a store or a month."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from narwhals.dependencies import is_polars_series
from numpy.typing import ArrayLike

from .._core._metrics import compute_log_errors
from .._core._validation._arrays import check_not_dask
from ._statistics import ErrorSums, WeightedRows


class GroupError(NamedTuple):
    """The rows that share a label. A missing label is None."""

    label: Hashable
    row_share: float
    rmsle: float
    error_share: float  # of the squared log error
    total_bias: float | None  # None if the group's targets sum to 0


def compute_group_errors(by: ArrayLike, rows: WeightedRows) -> tuple[GroupError, ...]:
    """Return the groups from the highest RMSLE to the lowest."""
    check_not_dask(by, "by")
    if is_polars_series(by):
        by = by.to_list()
    # The object dtype keeps integers beside a missing label exact.
    values = pd.Series(by, dtype=object) if isinstance(by, list) else by
    shape, expected = np.shape(values), rows.y.shape
    if shape not in (expected, (*expected, 1)):
        raise ValueError(
            f"by must hold one label per row, shape {expected}; got shape {shape}."
        )
    codes, uniques = pd.factorize(pd.Series(np.ravel(values) if shape[1:] else values))
    labels = [None, *uniques.tolist()]
    groups = ErrorSums(len(labels))
    for w, y, p, indices in rows.iter_blocks(codes):
        subsets = indices.astype(np.intp) + 1
        groups.add_rows(subsets, [w, y, p], compute_log_errors(y, p))
    errors = (GroupError(labels[i], *figures) for i, figures in groups.iter_figures())
    return tuple(sorted(errors, key=lambda group: -group.rmsle))
