"""Blockwise weighted sums, bins and quantiles, with no full-size temporary."""

import math
from collections.abc import Callable, Iterator
from functools import reduce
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
# OpenBLAS spreads longer dot products over threads, which stall on a busy machine.
_MAX_DOT_LENGTH = 10_000
_UNIT_WEIGHTS = np.ones(BLOCK_SIZE)

# Maps targets and predictions to per-row losses, which are not finite if they are not.
LossFunction = Callable[[FloatArray, FloatArray], tuple[FloatArray, ...]]


class LossSums(NamedTuple):
    """The weighted sum of each loss over some rows, per output."""

    sums: list[FloatArray]
    total_weight: float
    max_weight: float

    def merge(self, other: "LossSums") -> "LossSums":
        if not (self.sums and other.sums):
            return self if self.sums else other
        with np.errstate(over="ignore"):
            sums = [a + b for a, b in zip(self.sums, other.sums, strict=True)]
        max_weight = max(self.max_weight, other.max_weight)
        return LossSums(sums, self.total_weight + other.total_weight, max_weight)

    def is_finite(self) -> bool:
        totals = (total.max() if total.ndim else total for total in self.sums)
        return all(map(math.isfinite, totals)) and math.isfinite(self.total_weight)


def merge_sums(parts: list[LossSums]) -> LossSums:
    return reduce(LossSums.merge, parts) if parts else LossSums([], 0.0, 0.0)


def check_metric_inputs(
    y_true: object, y_pred: object, sample_weight: object = None
) -> list[NDArray]:
    """Return targets, predictions and any weights as arrays of matching shape."""
    y, p = convert_to_numbers(y_true, "y_true"), convert_to_numbers(y_pred, "y_pred")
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
    row_count = len(arrays[0])
    step = max(1, BLOCK_SIZE * row_count // max(1, arrays[0].size))
    for start in range(0, row_count, step):
        yield [np.asarray(a[start : start + step], np.float64) for a in arrays]


def sum_losses(
    loss: LossFunction, weight_divisors: tuple[float, ...], *arrays: NDArray
) -> LossSums:
    """Sum the losses of the output of `check_metric_inputs`, and check its values.

    An invalid value makes a sum non-finite, so valid input needs no separate pass.
    """
    with np.errstate(all="ignore"):
        try:
            blocks = iter_blocks(*arrays)
            sums = merge_sums([_sum_block(loss, weight_divisors, *b) for b in blocks])
        except InvalidValuesError:
            _check_all_rows(loss, *arrays)  # Counts the rows of every block.
            raise
        if not sums.is_finite():
            _check_all_rows(loss, *arrays)
    return sums


def _sum_block(
    loss: LossFunction,
    weight_divisors: tuple[float, ...],
    y: FloatArray,
    p: FloatArray,
    weights: FloatArray | None = None,
) -> LossSums:
    if not y.min() >= 0:
        check_non_negative(y, "y_true", TARGET_REMEDY)
    max_weight, total_weight = 1.0, float(len(y))
    if weights is None:
        weights = _UNIT_WEIGHTS[: len(y)]
    else:
        max_weight = float(check_non_negative(weights, "sample_weight", WEIGHT_REMEDY))
    for divisor in weight_divisors:
        weights = weights / divisor
    if weights.base is not _UNIT_WEIGHTS:
        total_weight = float(weights.sum())
    sums = [_compute_dot(weights, values) for values in loss(y, p)]
    return LossSums(sums, total_weight, max_weight)


def _compute_dot(weights: FloatArray, values: FloatArray) -> FloatArray:
    step = _MAX_DOT_LENGTH
    total = weights[:step].dot(values[:step])
    for start in range(step, len(values), step):
        total += weights[start : start + step].dot(values[start : start + step])
    return total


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
    positions = cumulative.searchsorted(
        np.asarray(levels) * cumulative[-1] * (1 - 1e-12)
    )
    return values[np.minimum(positions, len(values) - 1)]
