"""The uncertainty of a total: its rows' noise, and the errors that they share.

Errors are relative to a row's size, which is 1 plus its mean, as in log1p. Both are
divided by a large `unit` before they are squared, which could otherwise overflow.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from .._core._typing import FloatArray, IndexArray
from ._held_out import HeldOut
from ._residuals import Tables

# Each update multiplies the weight of earlier periods by this.
_DISCOUNT = 0.85
# The folds count as this many updates.
_FOLD_WEIGHT = 2


def fit_variances(
    held_out: HeldOut, means: FloatArray, scales: FloatArray, bins: NDArray
) -> FloatArray:
    """Return each bin's relative variance, for a group whose scale is 1."""
    unit = 1 + max(means.max(), held_out.y.max())
    errors, sizes = (
        np.bincount(bins, held_out.weights * (values / unit) ** 2)
        for values in (held_out.y - means, scales * (1 + means))
    )
    return errors / sizes.clip(np.finfo(float).tiny)


def update_pair_sums(
    sums: FloatArray | None, held_out: HeldOut, means: FloatArray
) -> FloatArray:
    """Add the pair products of errors and of sizes, whose ratio is a covariance."""
    weights = held_out.weights / held_out.weights.max()
    unit = weights @ np.maximum(1 + means, held_out.y)
    errors, sizes = (
        _sum_pair_products(weights * values / unit, held_out.periods, held_out.groups)
        for values in (held_out.y - means, 1 + means)
    )
    new_sums = np.array([errors, sizes]) / (sizes.sum() or 1)
    return _FOLD_WEIGHT * new_sums if sums is None else _DISCOUNT * sums + new_sums


def compute_total_deviation(
    tables: Tables,
    means: FloatArray,
    scales: FloatArray,
    bins: NDArray,
    groups: IndexArray,
) -> float:
    """Return the standard deviation of the total of rows that share one period."""
    unit = 1 + means.sum()
    sizes = (1 + means) / unit
    cells, row_counts = bins, tables["rows"] / len(tables["variances"])
    if "group_sums" in tables:
        counts = tables["group_sums"][0, groups]
        cells, row_counts = groups + 1, np.where(counts, counts, tables["rows"])
    # A mean learned from n rows adds k / n of their noise to a total of k rows.
    factors = 1 + np.bincount(cells)[cells] / row_counts
    noise = (factors * tables["variances"][bins]) @ (scales * sizes) ** 2
    errors, products = tables["pair_sums"]
    covariances = (errors / np.where(products > 0, products, np.inf)).clip(0)
    pairs = _sum_pair_products(sizes, np.zeros_like(groups), groups)
    return unit * np.sqrt(noise + pairs @ covariances)


def compute_total_bounds(total: float, deviation: float, tail: float) -> FloatArray:
    """Return the bounds of a total whose log1p is normal, with this mean and spread."""
    spread = np.sqrt(np.log1p((deviation / (1 + total)) ** 2))
    shifts = spread * ndtri([tail, 1 - tail]) - spread**2 / 2
    return np.maximum(total + (1 + total) * np.expm1(shifts), 0)


def _sum_pair_products(
    values: FloatArray, periods: IndexArray, groups: IndexArray
) -> FloatArray:
    """Sum over the pairs of rows in one period: of two groups, and of one group."""
    _, cells = np.unique(periods * (groups.max() + 2) + groups, return_inverse=True)
    in_periods, in_cells = (
        (np.bincount(blocks, values) ** 2 - np.bincount(blocks, values**2)).sum()
        for blocks in (periods, cells)
    )
    return np.array([in_periods - in_cells, in_cells])
