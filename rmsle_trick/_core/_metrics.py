"""RMSLE, MAPE and WAPE, and the scorer for scikit-learn's searches."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, Protocol, cast, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import make_scorer
from sklearn.utils.metadata_routing import MetadataRequest

from . import _dask
from ._reduction import LossFunction, sum_losses
from ._typing import FloatArray, Scorer
from ._validation._arrays import (
    check_finite,
    is_dask_collection,
    raise_for_invalid_rows,
)
from ._validation._names import check_output_order
from ._validation._targets import check_has_rows, check_has_weight, check_weights

# One logarithm of a ratio is faster than two, but adding 1 changes each error by 1e-16.
# Above this mean loss, that is less than the rounding error.
_MIN_RATIO_LOSS = 1e-6
# Smaller weights could underflow when multiplied by a loss.
_MIN_WEIGHT = 1e-100


class Metric(Protocol):
    """Returns a float, or for "raw_values" an array."""

    @overload
    def __call__(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        multioutput: Literal["uniform_average"] | Sequence[float] | NDArray = ...,
    ) -> float: ...
    @overload
    def __call__(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        multioutput: Literal["raw_values"],
    ) -> FloatArray: ...


def _declare_metric(function: Callable[..., float | FloatArray]) -> Metric:
    return cast(Metric, function)


@_declare_metric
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
    arguments = y_true, y_pred, sample_weight
    (mean,) = _average_losses(_compute_squared_log_ratios, *arguments)
    if (mean.min() if mean.ndim else mean) < _MIN_RATIO_LOSS:
        (mean,) = _average_losses(_compute_squared_errors, *arguments)
    return _combine_outputs(mean**0.5, multioutput)


@_declare_metric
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


@_declare_metric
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
    error, size = _average_losses(_compute_wape_terms, y_true, y_pred, sample_weight)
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


def _compute_wape_terms(y: FloatArray, p: FloatArray) -> tuple[FloatArray, FloatArray]:
    errors = y - p
    return np.abs(errors, out=errors), y


def _compute_relative_errors(y: FloatArray, p: FloatArray) -> tuple[FloatArray]:
    if not y.min():
        remedy = "mape divides by each target: use wape, which divides by their sum."
        raise_for_invalid_rows(y == 0, y, "y_true", "a zero", remedy)
    errors, _ = _compute_wape_terms(y, p)
    return (np.divide(errors, y, out=errors),)


def _average_losses(
    loss: LossFunction, y_true: ArrayLike, y_pred: ArrayLike, weights: ArrayLike | None
) -> list[FloatArray]:
    """Return the weighted mean of each loss."""
    is_lazy = any(map(is_dask_collection, (y_true, y_pred, weights)))
    sum_rows = _dask.sum_partitions if is_lazy else sum_losses
    result = sum_rows(loss, y_true, y_pred, weights)
    check_has_rows(result.row_count, "y_true")
    check_has_weight(result.max_weight, "sample_weight")
    if result.max_weight < _MIN_WEIGHT or not result.is_finite():
        # Weights that sum to at most 1 cannot overflow or underflow.
        weights = np.ones(result.row_count) if weights is None else weights
        shares = _dask.convert_to_array(weights, "sample_weight").astype(float)
        shares = shares / result.max_weight / result.row_count
        result = sum_rows(loss, y_true, y_pred, shares)
    if result.sums[0].ndim:
        check_output_order(y_true, y_pred, "y_pred")
    return [total / result.total_weight for total in result.sums]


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
