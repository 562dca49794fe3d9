"""Sum an error report's figures block by block, with no full-size temporary."""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core._metrics import compute_log_errors
from .._core._reduction import (
    BLOCK_SIZE,
    compute_bin_indices,
    compute_weighted_quantiles,
    iter_blocks,
)
from .._core._typing import FloatArray

GRID_SIZE = 120
# Below this, adding 1 shrinks a ratio by a sixth or more.
SMALL_TARGET = 5
# Places the edges between bands to within 0.2% of the rows.
_EDGE_SAMPLE_SIZE = 100_000

# The top bits of a non-negative float order it: 128 classes per power of two.
_SHIFT = 45
_FIRST_CLASS, _LAST_CLASS = (
    np.array([2.0**-40, 2.0**10]).view(np.int64) >> _SHIFT
).tolist()


class ErrorStatistics(NamedTuple):
    """Weighted sums. The first four have shape (bands of prediction, 4 kinds).

    The kinds are: under-predicted, over-predicted, and the same for zero targets.
    """

    weight: FloatArray
    loss: FloatArray
    actual: FloatArray
    predicted: FloatArray
    min_predictions: FloatArray  # each band's smallest prediction
    small: float  # the weight of targets above 0 and below SMALL_TARGET
    error_classes: FloatArray
    cells: FloatArray  # row counts on a grid of log actual by log predicted


class BlockScanner:
    """Checked targets and predictions, with weights scaled to sum to at most 1."""

    def __init__(self, y: NDArray, p: NDArray, weights: NDArray | None = None) -> None:
        self.arrays = [y, p] if weights is None else [y, p, weights]
        self.max_weight = 1.0 if weights is None else float(weights.max())
        self.row_count = len(y)

    def __iter__(self) -> Iterator[tuple[FloatArray, FloatArray, FloatArray]]:
        # A power of two, so that equal weights sum without rounding.
        share = 0.5 ** self.row_count.bit_length()
        equal = np.full(min(BLOCK_SIZE, self.row_count), share)
        for y, p, *weights in iter_blocks(*self.arrays):
            if not weights:
                yield y, p, equal[: len(y)]
            elif (is_used := weights[0] > 0).all():
                yield y, p, weights[0] / self.max_weight * share
            elif is_used.any():
                yield (
                    y[is_used],
                    p[is_used],
                    weights[0][is_used] / self.max_weight * share,
                )

    def compute_extremes(self) -> FloatArray:
        """Return the smallest and largest target, and the same for predictions."""
        parts = np.array([(y.min(), y.max(), p.min(), p.max()) for y, p, _ in self])
        return np.where([1, 0, 1, 0], parts.min(axis=0), parts.max(axis=0)).clip(0)

    def compute_band_edges(self, bands: int, largest: float) -> FloatArray:
        """Return predictions that cut the rows into bands of about equal weight."""
        rng, sample_share = (
            np.random.default_rng(0),
            min(1, _EDGE_SAMPLE_SIZE / self.row_count),
        )
        sample = []
        for _, p, w in self:
            rows = (
                slice(None)
                if sample_share == 1
                else rng.integers(len(p), size=ceil(sample_share * len(p)))
            )
            sample.append((p[rows].clip(0), w[rows]))
        values, weights = map(np.concatenate, zip(*sample, strict=True))
        edges = np.unique(
            compute_weighted_quantiles(values, weights, np.arange(1, bands) / bands)
        )
        return edges[edges < largest]

    def compute_statistics(
        self, edges: FloatArray, low: float, high: float
    ) -> ErrorStatistics:
        """Sum by band of prediction; the grid spans `low` to `high` in log units."""
        size = 4 * (len(edges) + 1)
        sums, classes = np.zeros((4, size)), np.zeros(_LAST_CLASS - _FIRST_CLASS + 1)
        cells, small = np.zeros(GRID_SIZE**2), 0.0
        min_predictions = np.full(len(edges) + 1, np.inf)
        per_unit = (GRID_SIZE - 1e-6) / (high - low)
        for y, p, w in self:
            error = compute_log_errors(y, p)
            kind = (error > 0).view(np.uint8) + 2 * (y == 0).view(np.uint8)
            group = (4 * compute_bin_indices(p, edges) + kind).astype(np.intp)
            np.minimum.at(min_predictions, group >> 2, p)
            for total, values in zip(
                sums, (w, w * error**2, w * y, w * p), strict=True
            ):
                total += np.bincount(group, values, size)
            classes += np.bincount(
                _compute_error_classes(np.abs(error)), w, len(classes)
            )
            small += (w * ((y > 0) & (y < SMALL_TARGET))).sum()
            x_positions = (np.log1p(y) - low) * per_unit
            y_indices = (
                (x_positions + error * per_unit).astype(np.intp).clip(0, GRID_SIZE - 1)
            )
            cells += np.bincount(
                x_positions.astype(np.intp) * GRID_SIZE + y_indices,
                minlength=GRID_SIZE**2,
            )
        weight, loss, actual, predicted = sums.reshape(4, -1, 4)
        grid = cells.reshape(GRID_SIZE, GRID_SIZE)
        return ErrorStatistics(
            weight, loss, actual, predicted, min_predictions, small, classes, grid
        )

    def compute_error_quantiles(
        self, classes: FloatArray, shares: list[float]
    ) -> list[float]:
        """Return the least absolute log errors that these shares of rows lie within.

        `classes` says which narrow class holds each, so only those rows are sorted.
        """
        cumulative = np.cumsum(classes)
        thresholds = np.array(shares) * cumulative[-1] * (1 - 1e-12)
        class_indices = np.searchsorted(cumulative, thresholds)
        members: list[list[tuple[FloatArray, FloatArray]]] = [[] for _ in shares]
        for y, p, w in self:
            error = np.abs(compute_log_errors(y, p))
            row_classes = _compute_error_classes(error)
            for parts, class_index in zip(members, class_indices, strict=True):
                rows = np.flatnonzero(row_classes == class_index)
                parts.append(_merge_ties(error[rows], w[rows]))
        levels = (thresholds - (cumulative - classes)[class_indices]) / classes[
            class_indices
        ]
        quantiles = []
        for parts, level in zip(members, levels, strict=True):
            values, weights = map(np.concatenate, zip(*parts, strict=True))
            quantiles.append(float(compute_weighted_quantiles(values, weights, level)))
        return quantiles


def _compute_error_classes(error: FloatArray) -> NDArray[np.int64]:
    return np.maximum((error.view(np.int64) >> _SHIFT) - _FIRST_CLASS, 0)


def _merge_ties(
    values: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    # Counts give millions of equal errors, which need not all be kept.
    unique, position = np.unique(values, return_inverse=True)
    return unique, np.bincount(position, weights, len(unique))
