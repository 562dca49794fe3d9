"""RMSLE, MAPE and WAPE, and the scorer for scikit-learn's searches."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import make_scorer
from sklearn.utils.metadata_routing import MetadataRequest

from . import _dask
from ._reduction import LossFunction, LossSums, check_metric_inputs, sum_losses
from ._typing import FloatArray, Scorer
from ._validation._arrays import (
    check_finite,
    is_dask_collection,
    raise_for_invalid_rows,
)
from ._validation._names import check_output_order
from ._validation._targets import check_has_rows, check_has_weight, check_weights

Averaging = Literal["uniform_average"] | Sequence[float] | NDArray

# One logarithm of a ratio is faster than two, but adding 1 changes each error by 1e-16.
# Above this mean loss, that is less than the rounding error.
_MIN_RATIO_LOSS = 1e-6
# Smaller weights could underflow when multiplied by a loss.
_MIN_WEIGHT = 1e-100


@overload
def rmsle(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Averaging = ...,
) -> float: ...
@overload
def rmsle(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Literal["raw_values"],
) -> FloatArray: ...
def rmsle(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: str | ArrayLike = "uniform_average",
) -> float | FloatArray:
    """Root mean squared error of log(1 + y).

    Rows are matched by position: the indexes of pandas objects are ignored.
    Dask collections are reduced on the workers.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,) or (n_rows, n_outputs)
        Finite targets, 0 or more.
    y_pred : array-like of shape (n_rows,) or (n_rows, n_outputs)
        Finite predictions in the same units. Negative ones count as 0.
    sample_weight : array-like of shape (n_rows,), default=None
        Finite weights, 0 or more and not all 0.
    multioutput : {"uniform_average", "raw_values"} or array-like of shape \
(n_outputs,), default="uniform_average"
        Average the outputs' errors, return each, or average with these weights.

    Returns
    -------
    float, or ndarray of shape (n_outputs,) for "raw_values"

    Examples
    --------
    >>> round(rmsle([1, 3], [3, 7]), 4)  # 1 + y is off by a factor of 2: log(2)
    0.6931
    >>> rmsle([0, 3], [-5, 3])
    0.0
    """
    (mean,) = _average_losses(
        _compute_squared_log_ratios, y_true, y_pred, sample_weight
    )
    if (mean.min() if mean.ndim else mean) < _MIN_RATIO_LOSS:
        (mean,) = _average_losses(
            _compute_squared_errors, y_true, y_pred, sample_weight
        )
    return _combine_outputs(mean**0.5, multioutput)


@overload
def mape(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Averaging = ...,
) -> float: ...
@overload
def mape(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Literal["raw_values"],
) -> FloatArray: ...
def mape(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: str | ArrayLike = "uniform_average",
) -> float | FloatArray:
    """Mean of |y - p| / y, as a fraction.

    Takes and returns what :func:`rmsle` does, also matching rows by position,
    but does not clip predictions and refuses a target of 0: use :func:`wape`.

    Examples
    --------
    >>> mape([100, 200], [150, 200])
    0.25
    """
    (mean,) = _average_losses(_compute_relative_errors, y_true, y_pred, sample_weight)
    return _combine_outputs(mean, multioutput)


@overload
def wape(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Averaging = ...,
) -> float: ...
@overload
def wape(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Literal["raw_values"],
) -> FloatArray: ...
def wape(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: str | ArrayLike = "uniform_average",
) -> float | FloatArray:
    """sum|y - p| / sum(y), as a fraction: a percentage error that allows zeros.

    Takes and returns what :func:`rmsle` does, also matching rows by position,
    but does not clip predictions and refuses targets that sum to 0.

    Examples
    --------
    >>> wape([0, 200], [50, 200])
    0.25
    """
    error, size = _average_losses(
        _compute_absolute_errors, y_true, y_pred, sample_weight
    )
    if not size.all():
        raise ValueError(
            "wape divides by the (weighted) sum of y_true, which is 0 for at least "
            "one output. Use rmsle or an absolute error instead."
        )
    return _combine_outputs(error / size, multioutput)


def compute_log_errors(y: FloatArray, p: FloatArray) -> FloatArray:
    errors = np.log1p(_clip_predictions(p))
    errors -= np.log1p(y)
    return errors


def _clip_predictions(p: FloatArray) -> FloatArray:
    if np.minimum.reduce(p, None) >= 0:
        return p
    check_finite(p, "y_pred")
    return np.maximum(p, 0)


def _compute_squared_errors(y: FloatArray, p: FloatArray) -> tuple[FloatArray]:
    errors = compute_log_errors(y, p)
    return (np.square(errors, out=errors),)


def _compute_squared_log_ratios(y: FloatArray, p: FloatArray) -> tuple[FloatArray]:
    ratios = _clip_predictions(p) + 1.0
    ratios /= y + 1.0
    return (np.square(np.log(ratios, out=ratios), out=ratios),)


def _compute_absolute_errors(
    y: FloatArray, p: FloatArray
) -> tuple[FloatArray, FloatArray]:
    errors = y - p
    return np.abs(errors, out=errors), y


def _compute_relative_errors(y: FloatArray, p: FloatArray) -> tuple[FloatArray]:
    if not y.min():
        remedy = "mape divides by each target: use wape, which divides by their sum."
        raise_for_invalid_rows(y == 0, y, "y_true", "a zero", remedy)
    errors, _ = _compute_absolute_errors(y, p)
    return (np.divide(errors, y, out=errors),)


def _average_losses(
    loss: LossFunction, *arguments: ArrayLike | None
) -> list[FloatArray]:
    """Return the mean of each loss, given y_true, y_pred and sample_weight."""
    row_count, result = _sum_collections(loss, (), *arguments)
    check_has_rows(row_count, "y_true")
    check_has_weight(result.max_weight, "sample_weight")
    if result.max_weight < _MIN_WEIGHT or not result.is_finite():
        # Weights that sum to at most 1 cannot overflow or underflow.
        _, result = _sum_collections(loss, (result.max_weight, row_count), *arguments)
    if result.sums[0].ndim:
        check_output_order(arguments[0], arguments[1], "y_pred")
    return [total / result.total_weight for total in result.sums]


def _sum_collections(
    loss: LossFunction, weight_divisors: tuple[float, ...], *arguments: ArrayLike | None
) -> tuple[int, LossSums]:
    if any(map(is_dask_collection, arguments)):
        sum_arrays = partial(sum_losses, loss, weight_divisors)
        return _dask.sum_partitions(sum_arrays, *arguments)
    arrays = check_metric_inputs(*arguments)
    return len(arrays[0]), sum_losses(loss, weight_divisors, *arrays)


def _combine_outputs(
    errors: FloatArray, multioutput: str | ArrayLike
) -> float | FloatArray:
    if not isinstance(multioutput, str) and multioutput is not None:
        weights = check_weights(multioutput, None, "multioutput")
        if len(weights) != errors.size:
            raise ValueError(
                f"multioutput must hold one weight for each of the {errors.size} "
                f"outputs; got {len(weights)}."
            )
        return float(np.average(np.atleast_1d(errors), weights=weights))
    if multioutput == "uniform_average":
        return float(errors.mean() if errors.ndim else errors)
    if multioutput == "raw_values":
        return np.atleast_1d(errors)
    raise ValueError(
        'multioutput must be "uniform_average", "raw_values" or one weight per '
        f"output; got {multioutput!r}."
    )


# Saved searches name this function and the next.
def _new_scorer(**requests: bool | str | None) -> Scorer:
    """Return a new RMSLE scorer, which asks for sample_weight unless told not to."""
    scorer = make_scorer(rmsle, greater_is_better=False)
    # scikit-learn's own setter works in place, which on a shared object would let one
    # caller switch off the weights of every other. It also leaves a reference cycle,
    # which skops cannot save.
    scorer.set_score_request = _new_scorer
    scorer.get_metadata_routing = partial(_routing, {"sample_weight": True, **requests})
    scorer.get_metadata_routing()  # Refuses a bad request now.
    return scorer


def _routing(requests: dict[str, bool | str | None]) -> MetadataRequest:
    routing = MetadataRequest(owner="rmsle_scorer")
    for name, alias in requests.items():
        routing.score.add_request(param=name, alias=alias)
    return routing


rmsle_scorer = _new_scorer()
