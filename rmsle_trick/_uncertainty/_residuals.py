"""Summarise held-out errors by size of prediction, in tables of bounded size."""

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
    weights = held_out.weights
    edges, bins = _bin_rows(held_out.y_pred, weights)
    members = (np.flatnonzero(bins == index) for index in range(len(edges) + 1))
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
    y, p, shares = kept.y, kept.y_pred, kept.compute_shares()
    _, bins = _bin_rows(p, shares)
    bin_shares = np.bincount(bins, shares)
    y_means, p_means = (np.bincount(bins, shares * v) / bin_shares for v in (y, p))
    tables = {
        "centres": p_means,
        "ratios": (1 + y_means) / (1 + p_means),
        "scale": np.array(1.0),
        "dominant_rows": _find_dominant_rows(held_out),
    }
    # Interpolation and clipping move the total a little; restore it.
    if total := shares @ compute_means(tables, p):
        tables["scale"] = np.array(shares @ y / total)
    return tables


def _find_dominant_rows(held_out: HeldOut) -> IndexArray:
    """Return any few rows whose unpredicted part is most of the total."""
    y, shares = held_out.y, held_out.compute_shares()
    excesses = np.bincount(held_out.rows, shares * (y - held_out.y_pred))
    total = shares @ y
    rows = np.flatnonzero(excesses > _DOMINANT_RATIO * total / len(excesses))
    rows = rows[np.argsort(-excesses[rows])[: int(_MAX_RARE_SHARE * len(excesses))]]
    return rows if excesses[rows].sum() > total / 2 else rows[:0]


def _find_extreme_predictions(held_out: HeldOut) -> BoolArray:
    """Mark the predictions that are far beyond the others and would move the total."""
    y, p, shares = held_out.y, held_out.y_pred, held_out.compute_shares()
    limit = min(y.max(), _EXTREME_RATIO * np.quantile(p, 1 - _MAX_RARE_SHARE))
    is_influential = shares * (p - y) > _MAX_INFLUENCE * (shares @ y)
    is_extreme = (p > limit) & (p / 2 > y) & is_influential
    # If they are many, the model is biased, which is what the correction is for.
    return is_extreme & (is_extreme.sum() <= max(1, _MAX_RARE_SHARE * len(y)) < len(y))


def compute_means(tables: Tables, p: FloatArray) -> FloatArray:
    ratios = np.interp(p, tables["centres"], tables["ratios"])
    with np.errstate(over="ignore"):
        means = (p * ratios + (ratios - 1)) * tables["scale"]
    return np.clip(means, 0, _MAX_FLOAT, out=means)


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
    margin = _BOUND_TOLERANCE if upper else -_BOUND_TOLERANCE
    return np.where(column < 0, outermost, values)[:-1] + margin


def select_side(errors: FloatArray, values: FloatArray) -> FloatArray:
    """Return `values[0]` for the errors below 0, and `values[1]` for the others."""
    return np.where(errors < 0, values[0], values[1])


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


def _bin_rows(
    p: FloatArray, weights: FloatArray
) -> tuple[FloatArray, NDArray[np.uint8]]:
    """Return the edges between bins of equal weight, and each row's bin.

    Bins that ties shrink are merged.
    """
    count = int(min(_MAX_BINS, _count_effective_rows(weights) // _MIN_BIN_ROWS))
    edges, lower = np.empty(0), -np.inf
    for cut in compute_weighted_quantiles(p, weights, np.arange(1, count) / count):
        parts = weights[(lower < p) & (p <= cut)], weights[p > cut]
        if all(len(w) and _count_effective_rows(w) >= _MIN_BIN_ROWS / 2 for w in parts):
            edges, lower = np.append(edges, cut), cut
    return edges, compute_bin_indices(p, edges)
