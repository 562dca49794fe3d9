"""Summarise held-out errors by size of prediction, in tables of bounded size."""

from math import ceil

import numpy as np
from numpy.typing import NDArray

from .._core._reduction import compute_bin_indices, compute_weighted_quantiles
from .._core._typing import BoolArray, FloatArray, IndexArray
from ._held_out import HeldOut

Tables = dict[str, NDArray]

# A bin of this many rows has 15 beyond each bound of a 90% interval.
_MIN_BIN_ROWS = 300
# These keep the tables under 130 kB.
_MAX_BINS, _RANKS_PER_TAIL = 12, 400
# Up to this share of the rows are exceptions; more are part of the distribution.
_MAX_RARE_SHARE = 0.01
# A row stands out in a total if it exceeds its prediction by this many mean targets.
_DOMINANT_RATIO = 10
# A fold's prediction is an extrapolation if it is this many times the usual ones. It is
# left out if it alone would move the total by this share.
_EXTREME_RATIO, _MAX_INFLUENCE = 3, 0.004

# Bounds move outward by this much, so that rounding cannot exclude a tied target.
_BOUND_TOLERANCE = 1e-12

_MAX_FLOAT = np.finfo(np.float64).max


def fit_interval_tables(held_out: HeldOut, residuals: FloatArray) -> Tables:
    """Return the distribution of the log `residuals` in each bin of prediction."""
    weights = held_out.weights / held_out.weights.max()
    edges, members = _bin_rows(held_out.y_pred, weights)
    tails = [_compute_tails(residuals[rows], weights[rows]) for rows in members]
    # Repeated splits predict a row many times, but it is still one row.
    repeat_count = len(weights) / np.count_nonzero(np.bincount(held_out.rows))
    return {
        "edges": edges,
        # Shape (bins + 1, 3, ranks); the last entry pools all the bins.
        "tails": np.array([*tails, _compute_tails(residuals, weights)]),
        "rows": np.array(_count_effective_rows(weights) / repeat_count),
    }


def fit_mean_tables(held_out: HeldOut) -> Tables:
    """Return the tables of `compute_means`. Every target counts in full."""
    kept = held_out.select(~_find_extreme_predictions(held_out))
    y, p, weights = kept.y, kept.y_pred, kept.weights / kept.weights.max() / len(kept.y)
    _, members = _bin_rows(p, weights)
    y_means, p_means = (
        np.array([np.average(values[rows], weights=weights[rows]) for rows in members])
        for values in (y, p)
    )
    tables = {
        "centres": p_means,
        "ratios": (1 + y_means) / (1 + p_means),
        "scale": np.array(1.0),
        "dominant_rows": _find_dominant_rows(held_out),
    }
    # Interpolation and clipping move the total a little; restore it.
    if total := weights @ compute_means(tables, p):
        tables["scale"] = np.array(weights @ y / total)
    return tables


def _find_dominant_rows(held_out: HeldOut) -> IndexArray:
    """Return any few rows whose unpredicted part is most of the total."""
    y, weights = held_out.y, held_out.weights / held_out.weights.max() / len(held_out.y)
    excesses = np.bincount(held_out.rows, weights * (y - held_out.y_pred))
    total = weights @ y
    rows = np.flatnonzero(excesses > _DOMINANT_RATIO * total / len(excesses))
    rows = rows[np.argsort(-excesses[rows])[: int(_MAX_RARE_SHARE * len(excesses))]]
    return rows if excesses[rows].sum() > total / 2 else rows[:0]


def _find_extreme_predictions(held_out: HeldOut) -> BoolArray:
    """Mark the predictions that are far beyond the others and would move the total."""
    y, p, weights = held_out.y, held_out.y_pred, held_out.weights
    shares = weights / weights.max() / len(y)
    limit = min(y.max(), _EXTREME_RATIO * np.quantile(p, 1 - _MAX_RARE_SHARE))
    is_influential = shares * (p - y) > _MAX_INFLUENCE * (shares @ y)
    is_extreme = (p > limit) & (p / 2 > y) & is_influential
    # If they are many, the model is biased, which is what the correction is for.
    return is_extreme & (is_extreme.sum() <= max(1, _MAX_RARE_SHARE * len(y)) < len(y))


def _bin_rows(
    p: FloatArray, weights: FloatArray
) -> tuple[FloatArray, list[IndexArray]]:
    edges = _compute_bin_edges(p, weights)
    bins = compute_bin_indices(p, edges)
    return edges, [np.flatnonzero(bins == index) for index in range(len(edges) + 1)]


def compute_means(tables: Tables, p: FloatArray) -> FloatArray:
    ratios = np.interp(p, tables["centres"], tables["ratios"])
    with np.errstate(over="ignore"):
        means = (p * ratios + (ratios - 1)) * tables["scale"]
    return np.clip(means, 0, _MAX_FLOAT, out=means)


def get_min_row_count(tail: float) -> int:
    """Return the fewest rows whose most extreme one leaves at most `tail` outside."""
    return max(1, ceil(1 / tail - 1 - 1e-6))


def apply_factors(p: FloatArray, factors: FloatArray) -> FloatArray:
    """Overwrite `factors` of 1 + p with bounds, and return a column for each row."""
    with np.errstate(over="ignore"):
        factors *= p + 1
    factors -= 1
    return np.clip(factors, 0, _MAX_FLOAT, out=factors).T


def get_bound_residuals(tails: FloatArray, tail: float, upper: bool) -> FloatArray:
    """Return each bin's log residual with at most `tail` outside it."""
    column = (tails[:, 0] <= tail * (1 + 1e-9)).sum(axis=1) - 1
    values = tails[np.arange(len(tails)), 2 if upper else 1, column.clip(0)]
    # A bin with too few rows for this level borrows from all the rows together.
    outermost = (np.maximum if upper else np.minimum)(values, values[-1])
    return np.where(column < 0, outermost, values)[:-1] + (
        _BOUND_TOLERANCE if upper else -_BOUND_TOLERANCE
    )


def compute_error_spread(tables: Tables) -> float:
    """Return the root mean square of the calibration's log errors."""
    tails, lower, upper = tables["tails"][-1]
    return np.sqrt(np.average(lower**2 + upper**2, 0, np.diff(tails, prepend=0)) / 2)


def _compute_tails(residuals: FloatArray, weights: FloatArray) -> FloatArray:
    """Return tail probabilities, and the lower and upper residual at each.

    Of n exchangeable residuals, the k-th from an end leaves a new one beyond it
    with probability at most k / (n + 1). Ranks thin out towards the middle.
    """
    row_count = _count_effective_rows(weights)
    half = max(1, (row_count + 1) // 2)
    ranks = np.floor(np.geomspace(1, half, _RANKS_PER_TAIL) + 1e-9)
    shares = (ranks - 1 + 1e-6) / row_count
    bounds = compute_weighted_quantiles(residuals, weights, [shares, 1 - shares])
    return np.array([ranks / (row_count + 1), *bounds])


def _count_effective_rows(weights: FloatArray) -> float:
    """Return the number of equally weighted rows that would be as informative."""
    weights = weights / weights.max()
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _compute_bin_edges(p: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the upper ends of bins of equal weight, merging those that ties shrink."""
    count = int(min(_MAX_BINS, _count_effective_rows(weights) // _MIN_BIN_ROWS))
    if count < 2:
        return np.empty(0)
    edges, lower = [], -np.inf
    for cut in compute_weighted_quantiles(p, weights, np.arange(1, count) / count):
        parts = weights[(lower < p) & (p <= cut)], weights[p > cut]
        if all(len(w) and _count_effective_rows(w) >= _MIN_BIN_ROWS / 2 for w in parts):
            edges.append(cut)
            lower = cut
    return np.array(edges)
