"""Blockwise weighted sums, bins and quantiles, with no full-size temporary."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._typing import FloatArray
from ._validation._arrays import InvalidValuesError, check_finite, convert_to_numbers
from ._validation._targets import (
    TARGET_REMEDY,
    WEIGHT_REMEDY,
    check_non_negative,
    check_weight_shape,
)

# Values per block. A few float64 blocks fit in a core's L2 cache together.
BLOCK_SIZE = 2**15

# Maps targets and predictions to per-row losses, which are not finite if they are not.
LossFunction = Callable[[FloatArray, FloatArray], tuple[FloatArray, ...]]


class LossSums(NamedTuple):
    """The weighted sum of each loss over some rows, per output."""

    sums: list[FloatArray]
    row_count: int
    total_weight: float
    max_weight: float

    def merge(self, other: "LossSums") -> "LossSums":
        if not (self.sums and other.sums):
            return self if self.sums else other
        with np.errstate(over="ignore"):
            sums = [a + b for a, b in zip(self.sums, other.sums, strict=True)]
        row_count = self.row_count + other.row_count
        total_weight = self.total_weight + other.total_weight
        max_weight = max(self.max_weight, other.max_weight)
        return LossSums(sums, row_count, total_weight, max_weight)

    def is_finite(self) -> bool:
        for total in self.sums:
            if not math.isfinite(total.max() if total.ndim else total):
                return False
        return math.isfinite(self.total_weight)


def check_metric_inputs(
    y_true: object, y_pred: object, sample_weight: object = None
) -> list[NDArray]:
    """Return targets, predictions and any weights as arrays of matching shape."""
    y, p = convert_to_numbers(y_true, "y_true"), convert_to_numbers(y_pred, "y_pred")
    if y.ndim + p.ndim > 2:
        y, p = (a[:, 0] if a.shape[1:] == (1,) else a for a in (y, p))
    if y.shape != p.shape:
        raise ValueError(
            "y_true and y_pred must have the same number of rows and outputs; got "
            f"shapes {y.shape} and {p.shape}."
        )
    if sample_weight is None:
        return [y, p]
    weights = convert_to_numbers(sample_weight, "sample_weight")
    check_weight_shape(weights, len(y), "sample_weight")
    return [y, p, weights]


def iter_blocks(*arrays: NDArray) -> Iterator[list[FloatArray]]:
    """Yield the same rows of each array as float64, a cache-sized block at a time."""
    step = BLOCK_SIZE // math.prod(arrays[0].shape[1:]) or 1
    for start in range(0, len(arrays[0]), step):
        yield [np.asarray(a[start : start + step], np.float64) for a in arrays]


def sum_losses(loss: LossFunction, *arguments: object) -> LossSums:
    """Check y_true, y_pred and any sample_weight, and sum the losses.

    An invalid value makes a sum non-finite, so valid input needs no separate pass.
    """
    arrays, sums = check_metric_inputs(*arguments), LossSums([], 0, 0.0, 0.0)
    with np.errstate(all="ignore"):
        try:
            for block in iter_blocks(*arrays):
                sums = sums.merge(_sum_block(loss, *block))
        except InvalidValuesError:
            _check_all_rows(loss, *arrays)  # Counts the rows of every block.
            raise
        if not sums.is_finite():
            _check_all_rows(loss, *arrays)
    return sums


def _sum_block(
    loss: LossFunction, y: FloatArray, p: FloatArray, weights: FloatArray | None = None
) -> LossSums:
    if not np.minimum.reduce(y, None) >= 0:
        check_non_negative(y, "y_true", TARGET_REMEDY)
    if weights is None:
        return LossSums(list(map(np.add.reduce, loss(y, p))), len(y), len(y), 1.0)
    max_weight = float(check_non_negative(weights, "sample_weight", WEIGHT_REMEDY))
    # A dot product would go to OpenBLAS's threads, which stall on a busy machine.
    sums = [np.einsum("i,i...", weights, values) for values in loss(y, p)]
    return LossSums(sums, len(y), float(weights.sum()), max_weight)


def _check_all_rows(loss: LossFunction, *arrays: NDArray) -> None:
    y, p, *weights = (np.asarray(array, np.float64) for array in arrays)
    check_non_negative(y, "y_true", TARGET_REMEDY)
    if weights:
        check_non_negative(weights[0], "sample_weight", WEIGHT_REMEDY)
    loss(y, p)
    check_finite(p, "y_pred")


def compute_bin_indices(values: FloatArray, edges: FloatArray) -> NDArray[np.uint8]:
    """Count the edges below each value: searchsorted, but faster for a few edges."""
    bin_indices = np.zeros(len(values), np.uint8)
    for edge in edges:
        bin_indices += (values > edge).view(np.uint8)
    return bin_indices


def compute_weighted_quantiles(
    values: FloatArray, weights: FloatArray, levels: ArrayLike
) -> FloatArray:
    """Return the least values with at least each share of weight at or below them."""
    if weights.min() == weights.max():  # sort is several times faster than argsort.
        values = np.sort(values)
    else:
        order = np.argsort(values)
        values, weights = values[order], weights[order]
    cumulative = np.cumsum(weights)
    thresholds = np.asarray(levels) * cumulative[-1] * (1 - 1e-12)
    return values[np.minimum(cumulative.searchsorted(thresholds), len(values) - 1)]


def match_sums(terms: FloatArray, sums: FloatArray) -> FloatArray:
    """Spread the effect of clipping and rounding over each row's terms, by size."""
    sizes = abs(terms) + np.finfo(float).tiny
    shares = sizes / sizes.sum(axis=1, keepdims=True)
    return terms + shares * (sums - terms.sum(axis=1))[:, None]
