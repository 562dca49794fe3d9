"""Held-out predictions, and the checks that their targets are new and untransformed."""

from operator import itemgetter
from typing import NamedTuple

import numpy as np

from .._core._log_scale import compute_digest
from .._core._typing import BoolArray, FloatArray, IndexArray

# Rows that no splitter held out are assigned to this many folds at random.
_FOLD_COUNT = 5
# Summing in another order changes a digest by less than this.
_DIGEST_TOLERANCE = 1e-13
_MIN_DISTINCT_TARGETS = 10
# Fewer targets can follow the log predictions by chance.
_MIN_CHECKED_ROWS = 10
# Read as logs, targets must fit within this factor of the calibration's error, which
# allows for drift, and this many times better than in original units.
_MAX_LOG_ERROR_RATIO, _MIN_LOG_ADVANTAGE = 1.5, 2.5


class HeldOut(NamedTuple):
    """Rows and their predictions. Repeated splits list a row once per prediction."""

    rows: IndexArray
    y: FloatArray
    y_pred: FloatArray
    weights: FloatArray
    groups: IndexArray  # The index of each row's label in `by`, or else -1.
    folds: IndexArray  # Rows with the same index were held out together.
    periods: IndexArray  # Rows with the same index may share an error.

    def select(self, rows: BoolArray | IndexArray) -> "HeldOut":
        return HeldOut(*map(itemgetter(rows), self))

    def add_predictions(self, y_pred: FloatArray) -> "HeldOut":
        """Return the rows of positive weight, with these predictions for all rows."""
        return self._replace(y_pred=y_pred).select(self.weights > 0)

    def compute_shares(self) -> FloatArray:
        """Return weights that sum to 1, under which no sum of targets overflows."""
        return self.weights / self.weights.sum()

    def compute_residuals(self) -> FloatArray:
        return np.log1p(self.y) - np.log1p(self.y_pred)


def make_held_out(
    y: FloatArray, weights: FloatArray | None, groups: IndexArray
) -> HeldOut:
    """Describe all rows as one period, without predictions yet."""
    rows = np.arange(len(y))
    weights = np.ones(len(y)) if weights is None else weights
    y_pred = np.full(len(y), np.nan)
    folds = np.random.default_rng(0).integers(_FOLD_COUNT, size=len(y))
    return HeldOut(rows, y, y_pred, weights, groups, folds, 0 * rows)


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


def check_new_rows(wrapper: object, y: FloatArray, remedy: str) -> None:
    """Refuse a `y` that is, in any order, the target of the wrapper's `target_digest_`.

    New rows can repeat the targets too: by chance if there are few distinct values, and
    by design if those are equally frequent, as days or doses are.
    """
    digest = compute_digest(np.log1p(y))
    expected = getattr(wrapper, "target_digest_", None)
    if expected is None or not np.allclose(digest, expected, _DIGEST_TOLERANCE, 0):
        return
    values, counts = np.unique(y, return_counts=True)
    steps, is_balanced = np.diff(values), np.ptp(counts) <= 1
    is_design = is_balanced and (counts.min() > 1 or np.allclose(steps, steps[:1]))
    if len(values) >= _MIN_DISTINCT_TARGETS and not is_design:
        raise ValueError(
            "y holds the estimator's own training rows, whose small errors would make "
            f"the intervals far too narrow. {remedy}"
        )
