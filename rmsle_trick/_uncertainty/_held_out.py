"""Held-out predictions, and the rows among them that must not decide a total."""

from typing import NamedTuple

import numpy as np

from .._core._log_scale import compute_digest
from .._core._typing import BoolArray, FloatArray, IndexArray

# A target is extreme if it is this many times the next smaller one and its prediction.
_TARGET_GAP = 10
_MIN_ROWS = 100
# The largest share of the total by which one extreme prediction may exceed its target.
_MAX_INFLUENCE = 0.004
# Summing in another order changes a digest by less than this.
_DIGEST_TOLERANCE = 1e-13
_MIN_DISTINCT_TARGETS = 10
# Fewer targets can follow the log predictions by chance.
_MIN_CHECKED_ROWS = 10
# Read as logs, targets must fit within this factor of the calibration's error, which
# allows for drift, and this many times better than in original units.
_MAX_LOG_ERROR_RATIO, _MIN_LOG_ADVANTAGE = 1.5, 2.5


class HeldOut(NamedTuple):
    """Rows of positive weight. Repeated splits list a row once per prediction."""

    rows: IndexArray
    y: FloatArray
    y_pred: FloatArray
    weights: FloatArray

    def select(self, mask: BoolArray) -> "HeldOut":
        return HeldOut(
            self.rows[mask], self.y[mask], self.y_pred[mask], self.weights[mask]
        )

    def append(self, other: "HeldOut") -> "HeldOut":
        return HeldOut(*map(np.concatenate, zip(self, other, strict=True)))


def make_held_out(
    rows: IndexArray, y_pred: FloatArray, y: FloatArray, weights: FloatArray | None
) -> HeldOut:
    """Pair predictions for `rows` with their entries in the full `y` and `weights`."""
    row_weights = np.ones(len(rows)) if weights is None else weights[rows]
    return HeldOut(rows, y[rows], y_pred, row_weights).select(row_weights > 0)


def cap_extreme_targets(held_out: HeldOut) -> tuple[FloatArray, IndexArray]:
    """Lower the few unpredicted targets beyond a wide gap to the largest one before it.

    A heavy tail has no such gap, so it stays as it is. Also returns the capped rows.
    """
    rows, y, p, _ = held_out
    targets = np.zeros(rows.max() + 1)
    targets[rows] = y
    positive = targets[targets > 0]
    if len(positive) < _MIN_ROWS:
        return y, rows[:0]
    count = max(5, len(positive) // 200)
    top = np.sort(np.partition(positive, -count - 1)[-count - 1 :])
    before_gap = top[:-1][top[1:] / _TARGET_GAP > top[:-1]]
    cap = before_gap[0] if len(before_gap) else np.inf
    is_extreme = (y > cap) & (y / _TARGET_GAP > p)
    return np.where(is_extreme, np.maximum(cap, p), y), np.unique(rows[is_extreme])


def find_extreme_predictions(held_out: HeldOut) -> BoolArray:
    """Mark the predictions that are far beyond the others and would move the total."""
    _, y, p, weights = held_out
    shares = weights / weights.max() / len(y)
    limit = min(y.max(), 3 * np.quantile(p, 0.99))
    is_influential = shares * (p - y) > _MAX_INFLUENCE * (shares @ y)
    is_extreme = (p > limit) & (p / 2 > y) & is_influential
    # If they are many, the model is biased, which is what the correction is for.
    return is_extreme & (is_extreme.sum() <= max(1, len(y) // 100) < len(y))


def check_original_units(batch: HeldOut, log_error_spread: float) -> None:
    """Refuse targets that match the log predictions as well as real logs do.

    Real targets that fell to that size keep their relative errors, which are then
    several times `log_error_spread`, the calibration's standard deviation.
    """
    y, log_p = batch.y, np.log1p(batch.y_pred)
    if len(y) < _MIN_CHECKED_ROWS or (y == y.round()).all():
        return
    error_as_logs = np.hypot.reduce(y - log_p) / np.sqrt(len(y))
    if (
        error_as_logs < _MAX_LOG_ERROR_RATIO * log_error_spread
        and error_as_logs < abs(np.log1p(y) - log_p).mean() / _MIN_LOG_ADVANTAGE
        and error_as_logs < y.std()
    ):
        raise ValueError(
            f"y seems to be log-transformed already: its mean is {y.mean():.3g}, "
            f"against {batch.y_pred.mean():.3g} for the predictions. Pass it in "
            "original units."
        )


def matches_training_targets(digest: FloatArray, y: FloatArray) -> bool:
    """Return whether `y` is, in any order, the target of a wrapper's `target_digest_`.

    New rows can repeat the targets too: by chance if there are few distinct values, and
    by design if those are equally frequent, as days or doses are.
    """
    if not np.allclose(compute_digest(np.log1p(y)), digest, _DIGEST_TOLERANCE, 0):
        return False
    values, counts = np.unique(y, return_counts=True)
    if len(values) < _MIN_DISTINCT_TARGETS:
        return False
    steps, is_balanced = np.diff(values), np.ptp(counts) <= 1
    return not (is_balanced and (counts.min() > 1 or np.allclose(steps, steps[0])))
