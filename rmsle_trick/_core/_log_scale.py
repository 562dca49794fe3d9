"""Check that the inner model works on the log scale, and bound its predictions."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.metrics import mean_squared_log_error, root_mean_squared_log_error

from ._adapters import PARAM_ROLES, Role, get_adapter
from ._delegation import LogScaleRegressor
from ._estimators import get_final_estimator, iter_nested_params
from ._metrics import rmsle
from ._typing import Bound, DaskCollection, FloatArray, Params
from ._utils import warn_user
from ._validation._arrays import is_dask_collection

# expm1 of anything larger overflows float64.
MAX_LOG_VALUE = 709.78
_MAX_PREDICTION = float(np.expm1(MAX_LOG_VALUE))
# A prediction or a starting value this many times the largest target is a mistake.
_MAX_GROWTH = 1000
# Below this, log1p(y) is within 5% of y.
_TINY_TARGET = 0.1
# Validation targets pass for logs only if they lie this many times below the typical
# training target, and within this many standard deviations of the typical log.
_MIN_LOG_DROP, _MAX_LOG_DEVIATIONS = 10, 3
# A single value says nothing of a distribution.
_MIN_LOG_ROWS = 10
# Logs of whole numbers invert to within this.
_WHOLE_TOLERANCE = 1e-6

_LOSS_PARAMS = frozenset(
    "objective loss loss_function eval_metric custom_metric metric scoring".split()
)
_LOG_LOSS_NAMES = frozenset(
    """reg:squaredlogerror rmsle MSLE neg_mean_squared_log_error
    neg_root_mean_squared_log_error""".split()
)
_LOG_METRICS = rmsle, mean_squared_log_error, root_mean_squared_log_error


def check_log_model(regressor: BaseEstimator, maxima: FloatArray) -> None:
    """Refuse an inner model that takes a second log or starts in original units.

    `maxima` holds each output's largest target, in original units.
    """
    if any(0 < largest < _TINY_TARGET for largest in maxima.flat):
        message = (
            f"Every target is far below 1 (under {_TINY_TARGET}). There log1p(y) is "
            "almost y, so the log does nothing and RMSLE looks small however wrong "
            "the model is. Rescale y first, for example to a rate per 100,000."
        )
        warn_user("tiny targets", UserWarning(message))
    # A wrapper inside a preprocessor, such as an imputer, may well model a feature.
    for _, model in iter_nested_params(get_final_estimator(regressor)):
        if is_log_target_wrapper(model):
            _raise_for_second_log(type(model).__name__)
    check_log_params(regressor, maxima)


def check_log_params(params: BaseEstimator | Params, maxima: FloatArray) -> None:
    """Check the losses and starting values among a model's or a fit's parameters."""
    for name, value in iter_nested_params(params):
        role = PARAM_ROLES.get(name)
        if role is Role.INITIAL_VALUE:
            check_initial_values(name, np.asarray(value), maxima)
        elif isinstance(value, DummyRegressor) and value.strategy == "constant":
            check_initial_values("constant", value.constant, maxima)
        elif role is Role.INITIAL_MODEL and isinstance(value, LogScaleRegressor):
            if not get_adapter(getattr(value, "regressor_", None)).is_booster:
                raise TypeError(
                    f"{name} must be a booster in log units, or a fitted wrapper of "
                    f"one; got {type(value).__name__}. Pass the booster inside it."
                )
        elif name in _LOSS_PARAMS and _is_log_loss(value):
            _raise_for_second_log(f"{name}={value!r}")


def check_initial_values(name: str, values: ArrayLike, maxima: FloatArray) -> None:
    log_maximum = np.log1p(maxima.max())
    if (largest := np.asarray(values, float).max()) > log_maximum + np.log(_MAX_GROWTH):
        raise ValueError(
            f"{name} must be in log units, but it gives {largest:.6g} where the "
            f"largest log1p(y) is {log_maximum:.3g}. Use np.log1p of a value, or a "
            "model that was fitted on log1p(y), such as a wrapper's regressor_."
        )


def is_log_target_wrapper(model: object) -> bool:
    if isinstance(model, TransformedTargetRegressor):
        return getattr(model.transformer, "func", model.func) in (np.log1p, np.log)
    if not isinstance(model, LogScaleRegressor):
        return False
    # A search that judges by another metric alone takes no log.
    params = vars(model)
    selects_by_rmsle = params.get("racing") or params.get("early_stopping_rounds")
    return bool(selects_by_rmsle or not params.get("scoring"))


def is_log_transformed(y_val: DaskCollection, log_y: DaskCollection) -> bool:
    """Return whether validation targets are distributed like the training logs.

    Real targets that fell to that size keep their relative spread, or are whole.
    """
    values, logs = (_read_first_output(targets) for targets in (y_val, log_y))
    if len(values) < _MIN_LOG_ROWS or (values == values.round()).all():
        return False
    if _are_logs_of_counts(values) and _are_logs_of_counts(logs):
        return True
    log_values = np.log1p(values)
    return bool(
        logs.mean() - log_values.mean() > np.log(_MIN_LOG_DROP)
        and abs(values.mean() - logs.mean()) < _MAX_LOG_DEVIATIONS * logs.std()
        and values.std() * log_values.std() < logs.var()
    )


def compute_bound(max_prediction: float | str | None, maxima: FloatArray) -> Bound:
    """Resolve the wrapper's `max_prediction` to a number, or to one per output."""
    if max_prediction is None:
        maxima = np.minimum(maxima, _MAX_PREDICTION / _MAX_GROWTH)
        maxima = _MAX_GROWTH * (1 + maxima) - 1
    if isinstance(max_prediction, str | None) and max_prediction in (None, "observed"):
        return maxima if maxima.ndim else float(maxima)
    is_number = isinstance(max_prediction, Real) and type(max_prediction) is not bool
    if is_number and float(max_prediction) >= 0:
        return float(max_prediction)
    raise ValueError(
        'max_prediction must be None, "observed" or a number of 0 or more; got '
        f"{max_prediction!r}."
    )


def clip_to_bound(values: FloatArray, bound: Bound, is_default: bool) -> FloatArray:
    """Clip predictions in place, with a warning unless the user chose the bound."""
    if np.isinf(bound).all():
        bound, is_default = _MAX_PREDICTION, True
    is_bounded = (values >= bound).reshape(len(values), -1).any(axis=1)
    if is_default and is_bounded.any():
        message = (
            f"Predictions were limited to {np.max(bound):.6g} in "
            f"{is_bounded.sum():,} of {len(values):,} rows; the first is at position "
            f"{is_bounded.argmax()}. Look for a mistyped or extreme feature, or set "
            "max_prediction."
        )
        warn_user("bounded predictions", RuntimeWarning(message))
    return np.minimum(values, bound, out=values)


def compute_digest(log_y: FloatArray) -> FloatArray:
    """Return the count and the sum of the first output, which ignore the row order."""
    values = np.asarray(log_y)
    return np.array([len(values), (values if values.ndim == 1 else values[:, 0]).sum()])


def _are_logs_of_counts(values: FloatArray) -> bool:
    counts = np.expm1(np.minimum(values, MAX_LOG_VALUE))
    # Any large float is whole, which proves nothing.
    is_resolved = float(counts.max()) < 1 / _WHOLE_TOLERANCE
    return is_resolved and np.allclose(counts, counts.round(), 0, _WHOLE_TOLERANCE)


def _read_first_output(targets: DaskCollection) -> FloatArray:
    """Of a Dask collection, load only the first partition."""
    is_lazy = is_dask_collection(targets)
    values = np.asarray(targets.partitions[0] if is_lazy else targets)
    return values if values.ndim == 1 else values[:, 0]


def _is_log_loss(value: object) -> bool:
    """Recognise a library's name for it, the function, or a scorer that holds that."""
    if isinstance(value, str):
        return value in _LOG_LOSS_NAMES
    parts = getattr(value, "func", value), *getattr(value, "__dict__", {}).values()
    return any(part is metric for part in parts for metric in _LOG_METRICS)


def _raise_for_second_log(description: str) -> None:
    raise ValueError(
        f"{description} inside LogTargetRegressor takes the log a second time, so it "
        "does not measure RMSLE. Use RMSE (squared error) and no other log there: on "
        "the log-transformed target, that is the RMSLE."
    )
