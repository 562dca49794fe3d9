"""Sum an error report's figures block by block, with no full-size temporary."""

from collections.abc import Iterator
from math import ceil

import numpy as np
from numpy.typing import NDArray

from .._core._metrics import compute_log_errors
from .._core._reduction import (
    compute_bin_indices,
    compute_weighted_quantiles,
    iter_blocks,
)
from .._core._typing import FloatArray, IndexArray

# Below this, adding 1 shrinks a ratio by a sixth or more.
SMALL_TARGET = 5
_BAND_COUNT, _GRID_SIZE = 5, 120
# Places the edges between bands to within 0.2% of the rows.
_EDGE_SAMPLE_SIZE = 100_000
# The top bits of a non-negative float32 order it: 256 classes per power of two. No log
# error reaches 1,024.
_CLASS_SHIFT = 15
_CLASS_COUNT = int(np.float32(1024).view(np.int32)) >> _CLASS_SHIFT

# The last four fields of SizeBand and of GroupError.
Figures = tuple[float, float, float, float | None]


class WeightedRows:
    """Checked targets and predictions, with weights scaled to sum to at most 1."""

    def __init__(self, y: NDArray, p: NDArray, weights: NDArray | None) -> None:
        self.y, self.p, self.weights = y, p, weights
        self.max_weight = 1.0 if weights is None else float(weights.max())

    def iter_blocks(self, *others: NDArray) -> Iterator[list[FloatArray]]:
        """Yield the weights, y, p and `others` of the rows of positive weight."""
        # A power of two, so that equal weights sum without rounding.
        share = 0.5 ** len(self.y).bit_length()
        if self.weights is None:
            for arrays in iter_blocks(self.y, self.p, *others):
                yield [np.full(len(arrays[0]), share), *arrays]
            return
        for weights, *arrays in iter_blocks(self.weights, self.y, self.p, *others):
            if (is_used := weights > 0).any():
                block = [weights / self.max_weight * share, *arrays]
                yield block if is_used.all() else [array[is_used] for array in block]


class ErrorSums:
    """The weighted sums of each subset of the rows, such as a band or a group."""

    def __init__(self, subset_count: int) -> None:
        self.sums = np.zeros((4, subset_count))

    def add_rows(
        self, subsets: IndexArray, block: list[FloatArray], errors: FloatArray
    ) -> None:
        w, y, p = block
        for sums, terms in zip(self.sums, (np.ones(1), errors**2, y, p), strict=True):
            np.add.at(sums, subsets, w * terms)

    def iter_figures(self) -> Iterator[tuple[int, Figures]]:
        """Yield the index and the figures of each subset that has rows."""
        total_weight, total_loss, _, _ = self.sums.sum(axis=1).tolist()
        for index, (weight, loss, actual, predicted) in enumerate(self.sums.T.tolist()):
            if weight:
                row_share, error_share = weight / total_weight, loss / (total_loss or 1)
                bias = predicted / actual - 1 if actual else None
                yield index, (row_share, (loss / weight) ** 0.5, error_share, bias)


class ErrorStatistics:
    """The weighted sums behind a report, of all rows and of each band of prediction."""

    def __init__(self, rows: WeightedRows) -> None:
        self.rows = rows
        self.band_ends, self.log_range = _find_ranges(rows)
        self.band_starts = np.full(len(self.band_ends), np.inf)
        self.bands = ErrorSums(len(self.band_ends))
        self.over_loss = self.under_loss = self.zero_loss = 0.0
        self.small_weight = self.nonzero_weight = 0.0
        self.class_weights = np.zeros(_CLASS_COUNT)
        # Row counts on a grid of log actual by log predicted, over `log_range`.
        self.cells = np.zeros((_GRID_SIZE, _GRID_SIZE))
        for block in rows.iter_blocks():
            self._add_block(block)

    def compute_error_quantiles(self, levels: list[float]) -> FloatArray:
        """Return the least absolute log errors that these shares of rows lie within.

        Only the rows in the classes that hold those errors are sorted. Each other class
        counts as one row.
        """
        classes = np.flatnonzero(self.class_weights > 0)
        totals = self.class_weights[classes]
        bits = (classes << _CLASS_SHIFT).astype(np.int32)
        class_errors = bits.view(np.float32).astype(np.float64)
        estimates = compute_weighted_quantiles(class_errors, totals, levels)
        is_selected = np.zeros(_CLASS_COUNT, bool)
        is_selected[_classify_errors(estimates)] = True
        parts = [(class_errors, totals * ~is_selected[classes])]
        for w, y, p in self.rows.iter_blocks():
            errors = abs(compute_log_errors(y, p))
            selected = np.flatnonzero(is_selected[_classify_errors(errors)])
            # Counts give millions of equal errors, which need not all be kept.
            values, indices = np.unique(errors[selected], return_inverse=True)
            parts.append((values, np.bincount(indices, w[selected])))
        values, weights = map(np.concatenate, zip(*parts, strict=True))
        return compute_weighted_quantiles(values, weights, levels)

    def _add_block(self, block: list[FloatArray]) -> None:
        w, y, p = block
        errors = compute_log_errors(y, p)
        bands = compute_bin_indices(p, self.band_ends[:-1]).astype(np.intp)
        self.bands.add_rows(bands, block, errors)
        np.minimum.at(self.band_starts, bands, p)
        np.add.at(self.class_weights, _classify_errors(abs(errors)), w)
        losses = w * errors**2
        self.over_loss += float((losses * (errors > 0)).sum())
        self.under_loss += float((losses * (errors < 0)).sum())
        self.zero_loss += float((losses * (y == 0)).sum())
        self.small_weight += float((w * ((y > 0) & (y < SMALL_TARGET))).sum())
        self.nonzero_weight += float((w * (y > 0)).sum())
        low, high = self.log_range
        offsets, cells_per_unit = np.log1p(y) - low, _GRID_SIZE / (high - low)
        actual, predicted = (
            (values * cells_per_unit).astype(np.intp).clip(0, _GRID_SIZE - 1)
            for values in (offsets, offsets + errors)
        )
        np.add.at(self.cells.ravel(), actual * _GRID_SIZE + predicted, 1.0)


def _find_ranges(rows: WeightedRows) -> tuple[FloatArray, tuple[float, float]]:
    """Return the upper ends of bands of about equal weight, and the range of logs."""
    rng, sample_share = np.random.default_rng(0), _EDGE_SAMPLE_SIZE / len(rows.y)
    sample, extremes = [], []
    for w, y, p in rows.iter_blocks():
        size = min(len(p), ceil(sample_share * len(p)))
        chosen = rng.choice(len(p), size, replace=False)
        sample.append((p[chosen], w[chosen]))
        extremes.append((p.max(), p.min(), y.max(), y.min()))
    values, weights = map(np.concatenate, zip(*sample, strict=True))
    levels = np.arange(1, _BAND_COUNT) / _BAND_COUNT
    edges = compute_weighted_quantiles(values, weights, levels)
    ends = np.unique(np.append(edges, max(extremes)[0]).clip(0))
    logs = np.log1p(np.clip(extremes, 0, None))
    low, high = float(logs.min()), float(logs.max())
    return ends, (low, low + 1 if np.isclose(low, high, 1e-9, 0) else high)


def _classify_errors(errors: FloatArray) -> NDArray[np.int32]:
    return errors.astype(np.float32).view(np.int32) >> _CLASS_SHIFT
