"""Track how recent errors differ from the calibration's, in a state of fixed size.

The calibration's tables keep giving the shape of the errors in each bin of prediction.
On top of them this tracks a level per bin, a width on each side and a ratio of totals.
With errors like the calibration's, the levels stay near 0 and the others near 1.
"""

from typing import NamedTuple

import numpy as np

from .._core._reduction import compute_bin_indices
from .._core._typing import FloatArray
from ._held_out import HeldOut, cap_extreme_targets
from ._residuals import Tables, compute_means, get_bound_residuals

# Each batch multiplies the weight of all earlier ones by a discount. The candidate
# levels are no change, the mean error under each of these discounts, and a trend.
_LEVEL_DISCOUNTS = np.array([0.01, 0.4, 0.7, 0.9, 0.98])
_LOSS_DISCOUNT, _DISCOUNT = 0.9, 0.8
# A candidate whose recent loss is a tenth higher gets 1/e of the weight.
_LOSS_SENSITIVITY = 10
# A smaller batch discounts the state in proportion to its rows.
_FULL_BATCH_ROWS = 40
# The weight, in rows, of the value that an estimate is shrunk towards.
_PRIOR_ROWS = 20
# Widths are tracked at this tail probability, in a histogram with these edges.
_TAIL = 0.05
_WIDTH_EDGES = np.geomspace(0.02, 50, 240)
# The step by which misses move that probability, as in adaptive conformal inference.
_TAIL_STEP = 0.1


class _Baseline(NamedTuple):
    """The calibration's errors per bin. A first axis of 2 is below and above."""

    medians: FloatArray
    spans: FloatArray  # From the median to each bound.
    widths: FloatArray  # The spans with a floor, since tied errors can leave none.
    skews: FloatArray  # From the median to the mean of the errors, clipped to widths.


class Adjustment(NamedTuple):
    levels: FloatArray  # In log units, per bin of prediction.
    factors: FloatArray  # Of the distance to the median: below and above it.
    max_errors: FloatArray  # The largest distance so far, on each side.
    ratio: float  # A factor of the means.

    def adjust_residuals(self, tables: Tables, residuals: FloatArray) -> FloatArray:
        baseline = _compute_baseline(tables)
        is_lower = residuals < baseline.medians
        spans, widths, factors, max_errors = (
            np.where(is_lower, below, above)
            for below, above in (
                baseline.spans,
                baseline.widths,
                self.factors,
                self.max_errors,
            )
        )
        distances = abs(residuals - baseline.medians)
        floors = (widths - spans) * np.minimum(distances / spans, 1)
        # A floor never shrinks, or noise in the level would exclude all tied targets.
        scaled = factors * distances + np.maximum(factors, 1) * floors
        # A factor that narrow bins call for must not inflate the wide ones.
        scaled = np.minimum(scaled, np.maximum(distances + floors, 2 * max_errors))
        return baseline.medians + self.levels + np.where(is_lower, -scaled, scaled)

    def adjust_means(self, tables: Tables, p: FloatArray) -> FloatArray:
        factors = np.exp(self.levels)[compute_bin_indices(p, tables["edges"])]
        return self.ratio * np.maximum((1 + compute_means(tables, p)) * factors - 1, 0)


def compute_adjustment(state: Tables) -> Adjustment:
    losses, row_count = state["losses"], state["row_count"]
    weights = np.exp(
        -_LOSS_SENSITIVITY * (losses - losses.min()) / (losses.min() + 1e-12)
    )
    levels = weights @ _get_candidate_levels(state) / weights.sum()
    # The weight of the rows above each edge's lower neighbour.
    beyond = np.cumsum(state["histograms"][:, ::-1], axis=1)[:, ::-1]
    allowed = state["tails"].clip(_TAIL / 10, 0.3)[:, None] * row_count
    factors = _WIDTH_EDGES[np.maximum((beyond > allowed).sum(axis=1) - 1, 0)]
    actual, predicted = state["totals"]
    ratio = actual / predicted if predicted else 1
    trust = row_count / (row_count + _PRIOR_ROWS)
    return Adjustment(
        levels, factors**trust, state["max_errors"], float(1 + trust * (ratio - 1))
    )


def update_state(tables: Tables, state: Tables | None, batch: HeldOut) -> Tables:
    """Return a new state, after scoring the old one's forecasts on this batch."""
    bin_count = len(tables["edges"]) + 1
    state = state or _create_state(bin_count)
    adjustment, baseline = compute_adjustment(state), _compute_baseline(tables)
    _, y, p, weights = batch
    weights = weights / weights.mean()
    age = min(1, len(y) / _FULL_BATCH_ROWS)
    bins = compute_bin_indices(p, tables["edges"])
    levels = adjustment.levels[bins]
    innovations = np.log1p(y) - np.log1p(p) - baseline.medians[bins] - levels
    signed = np.array([-innovations, innovations])
    limits = adjustment.factors[:, None] * baseline.widths[:, bins]

    miss_rates = (signed > limits) @ weights / len(y)
    step = _TAIL_STEP * (age * _TAIL - np.minimum(age * miss_rates, 0.25))
    tails = (state["tails"] + step).clip(0, 0.3)
    # A batch that mostly misses on one side, such as a closure, counts if it repeats.
    is_outlier = ((signed > limits.max(axis=0)).mean(axis=1) > 0.5) & (len(y) > 2)
    if state["row_count"] and (is_outlier & ~state["is_outlier"]).any():
        return {**state, "tails": tails, "is_outlier": is_outlier}

    positions = _WIDTH_EDGES[:-1].searchsorted(signed / baseline.widths[:, bins])
    histograms = [np.bincount(side, weights, len(_WIDTH_EDGES)) for side in positions]

    # Limit each row's influence on the level, but not that of the batch as a whole.
    centre = np.median(innovations) if len(y) > 2 else 0
    clipped = centre + (innovations - centre).clip(-limits[0], limits[1])
    errors = levels + clipped - baseline.skews[bins]
    losses = (errors - _get_candidate_levels(state)[:, bins]) ** 2 @ weights

    # The level follows a large common shift, so the ratio must not follow it too.
    excess = np.sign(centre) * max(abs(centre) - limits.mean() / 4, 0)
    actual = cap_extreme_targets(batch)[0] * np.exp(-excess)
    means = adjustment._replace(ratio=1).adjust_means(tables, p)

    discount, level_discounts = _DISCOUNT**age, _LEVEL_DISCOUNTS[:, None] ** age
    return {
        "sums": level_discounts * state["sums"]
        + np.bincount(bins, weights * errors, bin_count),
        "weights": level_discounts * state["weights"]
        + np.bincount(bins, weights, bin_count),
        "losses": _LOSS_DISCOUNT**age * state["losses"] + losses,
        "histograms": discount * state["histograms"] + histograms,
        "max_errors": np.maximum(state["max_errors"], signed.max(axis=1)),
        "row_count": np.array(discount * state["row_count"] + len(y)),
        "tails": tails,
        "is_outlier": is_outlier,
        "totals": discount * state["totals"] + np.array([actual, means]) @ weights,
    }


def _create_state(bin_count: int) -> Tables:
    return {
        "sums": np.zeros((len(_LEVEL_DISCOUNTS), bin_count)),
        "weights": np.zeros((len(_LEVEL_DISCOUNTS), bin_count)),
        "losses": np.zeros(len(_LEVEL_DISCOUNTS) + 2),
        "histograms": np.zeros((2, len(_WIDTH_EDGES))),
        "max_errors": np.zeros(2),
        "row_count": np.zeros(()),
        "tails": np.full(2, _TAIL),
        "is_outlier": np.zeros(2, bool),
        "totals": np.zeros(2),
    }


def _get_candidate_levels(state: Tables) -> FloatArray:
    """Return shape (n_candidates, n_bins). Each bin is shrunk towards all bins."""
    sums, weights = state["sums"], state["weights"]
    pooled = sums.sum(axis=1, keepdims=True) / (weights.sum(axis=1, keepdims=True) + 1)
    levels = (sums + _PRIOR_ROWS * pooled) / (weights + _PRIOR_ROWS)
    return np.vstack([0 * levels[0], levels, levels[0] + pooled[0] - pooled[1]])


def _compute_baseline(tables: Tables) -> _Baseline:
    tails = tables["tails"]
    # The last ranks of a bin's two tails meet at its median.
    medians = tails[:-1, 1:, -1].mean(axis=1)
    spans, outer_spans = (
        abs(
            [get_bound_residuals(tails, tail, side) for side in (False, True)] - medians
        )
        for tail in (_TAIL, _TAIL / 5)
    )
    widths = np.maximum(spans, np.maximum(outer_spans / 3, spans.mean() / 5))
    lower, upper = (tails[:-1, side] - medians[:, None] for side in (1, 2))
    clipped = lower.clip(min=-widths[0, :, None]) + upper.clip(max=widths[1, :, None])
    shares = np.diff(tails[:-1, 0], prepend=0)
    return _Baseline(medians, spans, widths, np.average(clipped / 2, 1, shares))
