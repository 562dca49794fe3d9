"""The interface of a column encoder, and the rules that all kinds share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_consistent_length

from .._core._typing import BoolArray, FloatArray, IndexArray
from .._core._validation._arrays import check_finite, convert_to_floats
from ._columns import Column

# A level with this many rows recurs. A mean of fewer rows would disclose their targets.
MIN_LEVEL_ROWS = 5
# In a small table, a repeated level also recurs if it has this share of the rows.
_MIN_LEVEL_SHARE = 0.1
# The share of the training rows in which a label is masked, so that a model learns
# what to predict for an unseen one. More than this costs accuracy on known labels.
MASKED_SHARE = 0.15
# The least weight of a masked row. With less, trees would not split on such rows.
_MIN_PRECISION = 0.2
# With fewer rows, too few would be masked to learn from.
_MIN_ROWS_TO_MASK = 100
# An uncommon seed, so that masks are independent of a user's own random columns.
_MASK_SEED = 0x6D61736B
# log1p of any realistic amount is smaller, so a larger target is in original units.
_MAX_LOG_TARGET = 30
# Quantiles come from at most this many rows, so that they take constant time.
_MAX_SAMPLE_ROWS = 30_000
# Outliers are at most this share of the rows on each side,
_OUTLIER_SHARE = 0.02
# and lie this many times the range of the other rows outside that range.
_OUTLIER_DISTANCE = 10
# That range needs no precision, so a small sample gives it.
_FENCE_SAMPLE_ROWS = 1000


class Target:
    """The target on the log scale, and the random numbers that select masked rows.

    All columns share those, so that the same rows lack each of a store's labels.
    """

    def __init__(self, y: ArrayLike, weights: FloatArray, masks_dates: bool) -> None:
        values = convert_to_floats(y, "y")
        check_finite(values, "y")
        check_consistent_length(weights, values)
        if values.min() >= 0 and values.max() > _MAX_LOG_TARGET:
            values = np.log1p(values)
        self.values = values if values.ndim == 1 else values.mean(axis=1)
        self.weights, self.mean = weights, float(np.average(self.values, None, weights))
        self.can_mask = len(values) >= _MIN_ROWS_TO_MASK
        self.masks_dates = masks_dates and self.can_mask
        self.draws = np.random.default_rng(_MASK_SEED).random(len(values), np.float32)
        self.precisions = np.ones(len(values), np.float32)

    def mask_labels(
        self, is_eligible: BoolArray, share: float, level_means: FloatArray
    ) -> BoolArray:
        """Select `share` of the eligible rows, and lower their `precisions`.

        `level_means` holds the mean target of each row's level. The more variance those
        explain, the larger a masked row's residual, which trees would overfit.
        """
        is_selected = is_eligible & (self.draws < share * self.can_mask)
        unexplained = np.var(self.values - level_means) / (self.values.var() or 1)
        precision = max(unexplained, _MIN_PRECISION)
        np.minimum(self.precisions, precision, out=self.precisions, where=is_selected)
        return is_selected


class ColumnEncoder:
    """Turns one column into numeric features, with NaN for missing values.

    Saved models name each subclass and store its attributes, so each new attribute
    needs a class-level default under which an earlier model predicts as it did.
    """

    kind = "drop"
    # One per feature, appended to the column's name.
    suffixes: Sequence[str] = ()
    # If set, the first feature holds indices into these.
    categories: Sequence[object] | None = None

    def __init__(self, is_for_trees: bool = False) -> None:
        self.is_for_trees = is_for_trees

    def fit_transform(self, column: Column, target: Target | None) -> list[NDArray]:
        return self.transform(column)

    def transform(self, column: Column) -> list[NDArray]:
        return []

    def count_known(self, labels: Sequence[object]) -> int:
        """Return how many of the labels are levels of this column."""
        return 0


class EmptyEncoder(ColumnEncoder):
    """Keeps the index of a column that had no value at fit."""

    kind = "empty"
    suffixes = ("",)

    def transform(self, column: Column) -> list[NDArray]:
        return [np.full(len(column.values), np.nan)]


class CombinedEncoder(ColumnEncoder):
    """Keeps two readings of one column, such as its labels and their numbers."""

    def __init__(self, primary: ColumnEncoder, secondary: ColumnEncoder) -> None:
        self.primary, self.secondary = primary, secondary
        self.kind, self.categories = primary.kind, primary.categories
        added = [f"_{secondary.kind}{suffix}" for suffix in secondary.suffixes]
        self.suffixes = [*primary.suffixes, *added]

    def transform(self, column: Column) -> list[NDArray]:
        return self.primary.transform(column) + self.secondary.transform(column)

    def count_known(self, labels: Sequence[object]) -> int:
        return self.primary.count_known(labels)


def is_recurring(counts: IndexArray, row_count: int) -> BoolArray:
    """Return which levels recur, given their row counts out of `row_count`."""
    return counts >= max(2, min(MIN_LEVEL_ROWS, _MIN_LEVEL_SHARE * row_count))


def expand_labels(label_values: NDArray, column: Column, missing: object) -> NDArray:
    """Map each row to the value of its label. The code -1 selects `missing`."""
    padded = np.empty(len(label_values) + 1, label_values.dtype)
    padded[:-1], padded[-1] = label_values, missing
    return padded[column.values]


def sort_sample(values: NDArray) -> FloatArray:
    """Return the sorted finite values of a feature, or of a fixed sample of it."""
    if len(values) > _MAX_SAMPLE_ROWS:
        # A stride could coincide with the period of a panel.
        rng = np.random.default_rng(0)
        values = values[rng.integers(len(values), size=_MAX_SAMPLE_ROWS)]
    return np.sort(values[np.isfinite(values)]).astype(np.float64, copy=False)


def compute_fences(values: NDArray) -> tuple[float, float]:
    """Return the bounds beyond which a value is an outlier."""
    if len(sample := sort_sample(values[:: len(values) // _FENCE_SAMPLE_ROWS + 1])):
        index = int(_OUTLIER_SHARE * len(sample))
        low, high = float(sample[index]), float(sample[-1 - index])
        if distance := _OUTLIER_DISTANCE * (high - low):
            return low - distance, high + distance
    return -np.inf, np.inf


def find_inlier_range(
    values: NDArray, fences: tuple[float, float]
) -> tuple[float, float]:
    inliers = values[(values >= fences[0]) & (values <= fences[1])]
    return (float(inliers.min()), float(inliers.max())) if len(inliers) else (0, 0)
