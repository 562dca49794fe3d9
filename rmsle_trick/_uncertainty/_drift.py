"""Track how recent errors differ from the calibration's, in a state of fixed size.

The calibration's tables keep giving the shape of the errors in each bin of prediction.
On top of them this tracks a level per bin, a width on each side and a ratio of totals.
With errors like the calibration's, the levels stay near 0 and the others near 1.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core._reduction import compute_bin_indices
from .._core._typing import FloatArray
from ._held_out import HeldOut
from ._residuals import Tables, get_bound_residuals, select_side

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
# These bounds keep a run of hits or misses from making the widths extreme.
_MIN_TAIL, _MAX_TAIL, _MAX_MISS_RATE = 0.005, 0.3, 0.25
# A smaller batch cannot tell a common shift from one extreme row.
_MIN_MAJORITY_ROWS = 3
# A common shift counts as large from this share of the width.
_LARGE_SHIFT = 0.25
# Tied errors can leave no span at `_TAIL`. A width is at least these shares of the span
# at `_OUTER_TAIL`, and of the mean span.
_OUTER_TAIL, _MIN_OUTER_SHARE, _MIN_MEAN_SHARE = 0.01, 1 / 3, 1 / 5


class _Baseline(NamedTuple):
    """The calibration's errors per bin. A first axis of 2 is below and above."""

    medians: FloatArray
    spans: FloatArray  # From the median to each bound.
    widths: FloatArray  # The spans with a floor, since tied errors can leave none.
    skews: FloatArray  # From the median to the mean of the errors, clipped to widths.
    max_error: float  # The largest distance above a median.


class Adjustment(NamedTuple):
    """How the updates so far change the calibration's residuals and means."""

    levels: FloatArray  # In log units, per bin of prediction.
    factors: FloatArray  # Of the distance to the median: below and above it.
    max_errors: FloatArray  # The largest distance so far, on each side.
    ratio: float  # A factor of the means.

    def adjust_residuals(self, tables: Tables, residuals: FloatArray) -> FloatArray:
        baseline = _compute_baseline(tables)
        errors = residuals - baseline.medians
        pairs = baseline.spans, baseline.widths, self.factors, self.max_errors
        spans, widths, factors, max_errors = (select_side(errors, v) for v in pairs)
        distances = abs(errors)
        floors = (widths - spans) * np.minimum(distances / spans, 1)
        # A floor never shrinks, or noise in the level would exclude all tied targets.
        scaled = factors * distances + np.maximum(factors, 1) * floors
        # A factor that narrow bins call for must not inflate the wide ones.
        scaled = np.minimum(scaled, np.maximum(distances + floors, 2 * max_errors))
        return baseline.medians + self.levels + np.copysign(scaled, errors)


class Forecast(NamedTuple):
    """The log errors that are now expected for some rows, apart from their groups."""

    bins: NDArray
    medians: FloatArray
    widths: FloatArray  # From the median to each bound: below and above it.
    baseline: _Baseline
    adjustment: Adjustment


def compute_adjustment(state: Tables) -> Adjustment:
    """Mix the candidate levels by recent loss, and read the widths and the ratio."""
    losses, row_count = state["losses"], state["row_count"]
    relative_losses = (losses - losses.min()) / (losses.min() + 1e-12)
    weights = np.exp(-_LOSS_SENSITIVITY * relative_losses)
    levels = weights @ _get_candidate_levels(state) / weights.sum()
    # The weight of the rows above each edge's lower neighbour.
    tail_weights = np.cumsum(state["histograms"][:, ::-1], axis=1)[:, ::-1]
    max_tail_weight = state["tails"].clip(_MIN_TAIL, _MAX_TAIL)[:, None] * row_count
    edge_counts = (tail_weights > max_tail_weight).sum(axis=1)
    actual, predicted = state["totals"]
    ratio = actual / predicted if predicted else 1
    shrinkage_weight = row_count / (row_count + _PRIOR_ROWS)
    factors = _WIDTH_EDGES[np.maximum(edge_counts - 1, 0)] ** shrinkage_weight
    ratio = float(1 + shrinkage_weight * (ratio - 1))
    return Adjustment(levels, factors, state["max_errors"], ratio)


def compute_forecast(tables: Tables, state: Tables | None, p: FloatArray) -> Forecast:
    bins, baseline = compute_bin_indices(p, tables["edges"]), _compute_baseline(tables)
    adjustment = compute_adjustment(state or _create_state(len(baseline.medians)))
    medians = baseline.medians + adjustment.levels
    widths = baseline.widths * adjustment.factors[:, None]
    return Forecast(bins, medians[bins], widths[:, bins], baseline, adjustment)


def find_shift(errors: FloatArray) -> float:
    """Return the error that a batch has in common."""
    return float(np.median(errors)) if len(errors) >= _MIN_MAJORITY_ROWS else 0


def update_state(
    state: Tables | None,
    forecast: Forecast,
    batch: HeldOut,
    innovations: FloatArray,
    means: FloatArray,
) -> tuple[Tables, bool]:
    """Return a new state, and whether the batch counted or was an outlier.

    `innovations` are its log errors from the forecast's medians, and `means` its
    expected values.
    """
    bins, _, limits, baseline, adjustment = forecast
    bin_count = len(baseline.medians)
    state = state or _create_state(bin_count)
    y, weights = batch.y, batch.weights / batch.weights.mean()
    batch_fraction = min(1, len(y) / _FULL_BATCH_ROWS)
    signed = np.array([-innovations, innovations])

    miss_rates = (signed > limits) @ weights / len(y)
    misses = np.minimum(batch_fraction * miss_rates, _MAX_MISS_RATE)
    step = _TAIL_STEP * (batch_fraction * _TAIL - misses)
    # A batch that mostly misses on one side, such as a closure, counts if it repeats.
    is_outlier = (signed > limits.max(axis=0)).mean(axis=1) > 0.5
    is_outlier &= len(y) >= _MIN_MAJORITY_ROWS
    tails = (state["tails"] + step).clip(0, _MAX_TAIL)
    changes = {"tails": tails, "is_outlier": is_outlier}
    if state["row_count"] and (is_outlier & ~state["is_outlier"]).any():
        return state | changes, False

    positions = _WIDTH_EDGES[:-1].searchsorted(signed / baseline.widths[:, bins])
    histograms = [np.bincount(side, weights, len(_WIDTH_EDGES)) for side in positions]

    # Limit each row's influence on the level, but not that of the batch as a whole.
    shift = find_shift(innovations)
    clipped = shift + (innovations - shift).clip(-limits[0], limits[1])
    errors = adjustment.levels[bins] + clipped - baseline.skews[bins]
    losses = (errors - _get_candidate_levels(state)[:, bins]) ** 2 @ weights

    # The level follows a large common shift, so the ratio must not follow it too.
    excess = np.sign(shift) * max(abs(shift) - _LARGE_SHIFT * limits.mean(), 0)
    totals = np.array([y * np.exp(-excess), means / adjustment.ratio]) @ weights

    discount = _DISCOUNT**batch_fraction
    level_discounts = _LEVEL_DISCOUNTS[:, None] ** batch_fraction
    changes |= {
        "sums": level_discounts * state["sums"]
        + np.bincount(bins, weights * errors, bin_count),
        "weights": level_discounts * state["weights"]
        + np.bincount(bins, weights, bin_count),
        "losses": _LOSS_DISCOUNT**batch_fraction * state["losses"] + losses,
        "histograms": discount * state["histograms"] + histograms,
        "max_errors": np.maximum(state["max_errors"], signed.max(axis=1)),
        "row_count": np.array(discount * state["row_count"] + len(y)),
        "totals": discount * state["totals"] + totals,
    }
    return changes, True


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
    bounds = [
        [get_bound_residuals(tails, tail, is_upper) for is_upper in (False, True)]
        for tail in (_TAIL, _OUTER_TAIL)
    ]
    spans, outer_spans = abs(bounds - medians)
    floors = np.maximum(_MIN_OUTER_SHARE * outer_spans, _MIN_MEAN_SHARE * spans.mean())
    widths = np.maximum(spans, floors)
    lower, upper = (tails[:-1, side] - medians[:, None] for side in (1, 2))
    clipped = lower.clip(min=-widths[0, :, None]) + upper.clip(max=widths[1, :, None])
    shares = np.diff(tails[:-1, 0], prepend=0)
    skews = np.average(clipped / 2, 1, shares)
    return _Baseline(medians, spans, widths, skews, upper.max())
