"""Checks of targets and weights."""

from numbers import Real
from typing import overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._typing import FloatArray
from ._arrays import (
    check_finite,
    convert_to_floats,
    convert_to_numbers,
    raise_for_invalid_rows,
)

TARGET_REMEDY = (
    "Targets must be 0 or more: drop those rows, clip them at 0, or model the "
    "negative part (such as refunds) separately."
)
WEIGHT_REMEDY = "Weights must be 0 or more; 0 leaves a row out."
# Leaves room for sums below the float32 limit of 3e38.
_MAX_WEIGHT = 1e30


def check_non_negative(values: FloatArray, name: str, remedy: str) -> FloatArray:
    """Require finite values of 0 or more, and return the maximum of each column."""
    maxima = np.asarray(values.max(axis=0, initial=0))
    largest = maxima.max() if maxima.ndim else float(maxima)
    if not (values.min(initial=0) >= 0 and largest < np.inf):
        check_finite(values, name)
        raise_for_invalid_rows(values < 0, values, name, "a negative value", remedy)
    return maxima


def check_has_rows(row_count: int, name: str) -> None:
    if not row_count:
        raise ValueError(f"{name} has no rows; at least one is needed.")


def check_has_weight(max_weight: float, name: str) -> None:
    if not max_weight:
        raise ValueError(
            f"Every weight in {name} is zero, so no row counts. Give at least one "
            "row a non-zero weight, or pass None."
        )


def check_weight_shape(weights: NDArray, row_count: int, name: str) -> None:
    if weights.shape != (row_count,):
        raise ValueError(
            f"{name} must hold one weight per row, shape ({row_count},); got shape "
            f"{weights.shape}."
        )


def read_targets(y: object, name: str) -> tuple[FloatArray, FloatArray]:
    """Return valid float64 targets, which may be `y` itself, and their maxima."""
    if y is None:
        raise ValueError(
            f"This call requires {name} to be passed, but the target {name} is None."
        )
    values = np.asarray(convert_to_numbers(y, name), np.float64)
    check_has_rows(len(values), name)
    return values, check_non_negative(values, name, TARGET_REMEDY)


def check_target(y: object, name: str = "y") -> FloatArray:
    return read_targets(y, name)[0]


@overload
def check_weights(weights: None, row_count: int | None, name: str = ...) -> None: ...
@overload
def check_weights(
    weights: ArrayLike, row_count: int | None, name: str = ...
) -> FloatArray: ...
def check_weights(
    weights: ArrayLike | None, row_count: int | None, name: str = "sample_weight"
) -> FloatArray | None:
    """Return valid float64 weights. `row_count=None` accepts any length."""
    if weights is None:
        return None
    if isinstance(weights, Real) and row_count is not None:
        weights = np.full(row_count, weights)
    values = convert_to_floats(weights, name)
    check_weight_shape(values, len(values) if row_count is None else row_count, name)
    max_weight = float(check_non_negative(values, name, WEIGHT_REMEDY))
    return rescale_weights(values, max_weight, name)


def rescale_weights(weights: NDArray, max_weight: float, name: str) -> NDArray:
    """Bring weights into the range that boosters can sum in float32.

    Other weights keep their scale, since a model's penalty is relative to it.
    """
    check_has_weight(max_weight, name)
    is_in_range = 1 / _MAX_WEIGHT < max_weight < _MAX_WEIGHT
    return weights if is_in_range else weights / max_weight
