"""The errors of each group of rows, such as a store or a month."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from narwhals.dependencies import is_polars_series
from numpy.typing import ArrayLike, NDArray

from .._core._metrics import compute_log_errors
from .._core._reduction import iter_blocks
from .._core._validation._arrays import check_not_dask


class GroupError(NamedTuple):
    """The rows that share a label. A missing label is None."""

    label: Hashable
    row_share: float
    rmsle: float
    error_share: float  # of the squared log error
    total_bias: float | None  # None if the group's targets sum to 0


def compute_group_errors(
    by: ArrayLike, y: NDArray, p: NDArray, weights: NDArray | None
) -> tuple[GroupError, ...]:
    """Return the groups from the highest RMSLE to the lowest."""
    check_not_dask(by, "by")
    if is_polars_series(by):
        by = by.to_list()
    # The object dtype keeps integers beside a missing label exact.
    values = pd.Series(by, dtype=object) if isinstance(by, list) else by
    if np.shape(values) not in (y.shape, (*y.shape, 1)):
        raise ValueError(
            f"by must hold one label per row, shape {y.shape}; got shape "
            f"{np.shape(values)}."
        )
    codes, uniques = pd.factorize(
        pd.Series(values if np.ndim(values) == 1 else np.ravel(values))
    )
    labels = [None, *uniques.tolist()]
    weights = np.broadcast_to(1.0, y.shape) if weights is None else weights
    sums, max_weight = np.zeros((4, len(labels))), float(weights.max())
    for actual, predicted, w, block_codes in iter_blocks(y, p, weights, codes):
        shares, indices = w / max_weight / len(y), block_codes.astype(np.intp) + 1
        losses = compute_log_errors(actual, predicted) ** 2
        for total, terms in zip(
            sums, (np.ones(1), losses, actual, predicted), strict=True
        ):
            np.add.at(total, indices, shares * terms)
    total_weight, total_loss = sums[:2].sum(axis=1).tolist()
    groups = [
        GroupError(
            label,
            weight / total_weight,
            (loss / weight) ** 0.5,
            loss / (total_loss or 1),
            predicted / actual - 1 if actual else None,
        )
        for label, (weight, loss, actual, predicted) in zip(
            labels, sums.T.tolist(), strict=True
        )
        if weight
    ]
    return tuple(sorted(groups, key=lambda group: -group.rmsle))
