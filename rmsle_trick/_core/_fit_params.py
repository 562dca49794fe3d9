"""Check fit and predict parameters, and log-transform those that hold targets."""

import os
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from . import _dask
from ._adapters import ADAPTERS, PARAM_ROLES, Role, ValidationSet, get_adapter
from ._estimators import (
    get_final_estimator,
    iter_nested_params,
    iter_preprocessors,
    omit_none,
    strip_prefix,
)
from ._fitting import FitInputs, check_dask_support, check_fit_data, raise_for_dataset
from ._log_scale import check_log_params, is_log_transformed
from ._routing import prefix_sample_weight, resolve_param_names, route_params
from ._typing import DaskCollection, Features, FloatArray, IndexArray, Params
from ._validation._arrays import convert_to_numbers, is_dask_collection
from ._validation._names import check_output_order
from ._validation._rows import get_row_count, take_rows
from ._validation._targets import check_weights
from ._validation_features import map_pairs, map_validation_features

VALIDATION_PARAMS = "X_val", "y_val", "sample_weight_val"
_PER_ROW_ROLES = None, Role.WEIGHTS, Role.MARGIN, Role.OFFSET
_FEATURE_ROLES = Role.VALIDATION_FEATURES, Role.VALIDATION_PAIRS
# A true offset, such as the log of a population, may exceed the largest log target by
# this much, or reach this value.
_MAX_MARGIN_EXCESS, _MAX_MARGIN = 5, 25


def transform_fit_params(
    wrapper: BaseEstimator,
    method: str,
    regressor: BaseEstimator,
    inputs: FitInputs,
    y: ArrayLike,
    params: Params,
) -> FitInputs:
    """Add `params` to `inputs`: checked, on the log scale and routed to `regressor`.

    `y` is the user's own object, from which `inputs.y` was computed.
    """
    params = omit_none(prefix_sample_weight(regressor, params))
    model = get_final_estimator(regressor)
    if "X_val" in params and not get_adapter(model).accepts_validation_set(model):
        raise TypeError(
            f"{type(model).__name__} takes no validation set, so X_val and y_val "
            "would be ignored. Leave them out, or use XGBoost, LightGBM, CatBoost "
            "or, from scikit-learn 1.7, HistGradientBoostingRegressor."
        )
    for name, value in iter_nested_params(params):
        check_dask_support(regressor, value, name)
    names = resolve_param_names(regressor, method, params)
    _check_param_names(regressor, list(names.values()))
    maxima = cast(FloatArray, inputs.maxima)
    targets = _TrainingTargets(model, y, cast(FloatArray, inputs.y), maxima)
    for key, name in names.items():
        value, role = params[key], PARAM_ROLES.get(name)
        check_log_params({name: value}, maxima)
        if role is Role.VALIDATION_PAIRS:
            params[key] = map_pairs(partial(targets.convert_pair, key), value)
        elif role is Role.VALIDATION_TARGETS:
            params[key] = targets.convert(key, params.get("X_val", ()), value)
        elif role is Role.WEIGHTS:
            row_count = None if is_dask_collection(y) else len(targets.log_y)
            params[key] = _check_any_weights(value, row_count, key)
        elif role is Role.VALIDATION_WEIGHTS:
            params[key] = _check_any_weights(value, None, key)
        elif role is Role.VALIDATION_WEIGHT_LISTS:
            params[key] = _check_weight_lists(value, key)
        elif role in (Role.MARGIN, Role.VALIDATION_MARGINS):
            for margin in [value] if role is Role.MARGIN else value:
                _check_log_units(margin, np.log1p(maxima), key)
    X_val, y_val, weights = (params.pop(name, None) for name in VALIDATION_PARAMS)
    if X_val is not None:
        inputs = inputs._replace(validation=ValidationSet(X_val, y_val, weights))
    return inputs._replace(params=route_regressor_params(wrapper, method, params))


def route_regressor_params(
    wrapper: BaseEstimator, method: str, params: Params
) -> Params:
    if wrapper.regressor is None or hasattr(wrapper.regressor, "get_metadata_routing"):
        return route_params(wrapper, method, params, {"regressor": params})["regressor"]
    return params


def map_validation_inputs(
    function: Callable[[Features, str], Features],
    regressor: BaseEstimator,
    inputs: FitInputs,
) -> FitInputs:
    """Apply `function` to each validation X that has the columns of `inputs.X`."""
    params, validation = inputs.params, inputs.validation
    # Behind a Pipeline, a booster's own parameters hold transformed columns.
    if not isinstance(regressor, Pipeline):
        params = map_validation_features(function, params)
    if validation is not None:
        validation = validation._replace(X=function(validation.X, "X_val"))
    return inputs._replace(params=params, validation=validation)


class _TrainingTargets(NamedTuple):
    """Checks validation targets against those of the fit, and log-transforms them."""

    model: BaseEstimator
    y: ArrayLike
    log_y: FloatArray
    maxima: FloatArray

    def convert(self, name: str, X: Features, y: ArrayLike) -> FloatArray | tuple:
        if isinstance(y, tuple) and not name.endswith(("y_val", "eval_set")):
            return tuple(self.convert(name, (), item) for item in y)
        check_output_order(self.y, y, name)
        targets, maxima = check_fit_data(self.model, X, y, name)
        if y is self.y:  # Boosters recognise the training set by identity.
            return self.log_y
        if is_log_transformed(targets, self.log_y):
            raise ValueError(
                f"The targets in {name} seem to be log-transformed already: the "
                f"largest is {maxima.max():.3g}, against {self.maxima.max():.3g} in "
                "training. Pass them in original units."
            )
        return np.log1p(targets)

    def convert_pair(self, name: str, pair: object) -> list | tuple:
        if isinstance(pair, (str, os.PathLike)) or get_adapter(pair).is_booster:
            raise_for_dataset(pair, name)
        if not isinstance(pair, (list, tuple)) or len(pair) != 2:
            raise TypeError(
                f"{name} must hold (X, y) pairs; got {type(pair).__name__}. Write "
                f"{name}=[(X_val, y_val)]."
            )
        converted = [pair[0], self.convert(name, *pair)]
        return converted if isinstance(pair, list) else tuple(converted)


def take_params(params: Params, row_count: int, rows: IndexArray) -> Params:
    """Take rows of the parameters that hold one value per row of X."""
    return {
        key: take_rows(value, rows)
        if get_row_count(value) == row_count
        and PARAM_ROLES.get(strip_prefix(key)) in _PER_ROW_ROLES
        else value
        for key, value in params.items()
    }


def check_predict_params(
    regressor: BaseEstimator, params: Params, log_maxima: FloatArray, needs_margin: bool
) -> None:
    """Refuse the parameters under which the output is not a prediction of log1p(y)."""
    model, params = get_final_estimator(regressor), omit_none(params)
    for key, name in resolve_param_names(regressor, "predict", params).items():
        value = params[key]
        if PARAM_ROLES.get(name) is Role.MARGIN:
            _check_log_units(value, log_maxima, key)
            needs_margin = False
        elif any(adapter.changes_output(model, name, value) for adapter in ADAPTERS):
            raise ValueError(
                f"predict does not support {key}={value!r}: the output is not "
                "log1p(y), so expm1 does not apply. Call regressor_.predict instead."
            )
    if needs_margin:
        raise ValueError(
            "This model was fitted with base_margin, so predict needs base_margin "
            "too, in log units. Without it every prediction would lack its offset."
        )


def _check_weight_lists(lists: list | dict, name: str) -> list | dict:
    if isinstance(lists, dict):
        return {i: _check_any_weights(w, None, name) for i, w in lists.items()}
    return type(lists)(_check_any_weights(w, None, name) for w in lists)


def _check_any_weights(
    weights: ArrayLike, row_count: int | None, name: str
) -> ArrayLike:
    if is_dask_collection(weights):
        return _dask.check_weights(weights, name)
    return check_weights(weights, row_count, name)


def _check_param_names(regressor: BaseEstimator, names: list[str]) -> None:
    """Refuse the fit parameters that cannot work, alone or together."""
    roles = {PARAM_ROLES.get(name): name for name in names}
    if Role.OFFSET in roles:
        raise ValueError(
            f"{roles[Role.OFFSET]} is not supported: the model's predict omits that "
            "offset, so every prediction would be wrong. Make the offset a feature, or "
            "use XGBoost's base_margin, which predict takes too."
        )
    if Role.INITIAL_MODEL in roles and any(
        hasattr(type(step), "selects_by_name") for step in iter_preprocessors(regressor)
    ):
        raise ValueError(
            "Fitting the Pipeline's TableEncoder again would change what the initial "
            "model's trees mean. Use FrozenEstimator(fitted_encoder) as that step."
        )
    sets = sorted({name for name in names if PARAM_ROLES.get(name) in _FEATURE_ROLES})
    if names.count("X_val") != names.count("y_val") or (
        "sample_weight_val" in names and "y_val" not in names
    ):
        actual = ", ".join(name for name in VALIDATION_PARAMS if name in names)
        raise ValueError(f"A validation set needs both X_val and y_val; got {actual}.")
    if len(sets) > 1:
        raise ValueError(f"Got both {' and '.join(sets)}; keep one.")
    if sets and Role.MARGIN in roles and Role.VALIDATION_MARGINS not in roles:
        raise ValueError(
            "With base_margin, the validation set needs its offset too, or its error "
            "would be wrong. Pass base_margin_eval_set=[...], in log units."
        )


def _check_log_units(margin: DaskCollection, log_maxima: FloatArray, name: str) -> None:
    limit = max(float(log_maxima.max()) + _MAX_MARGIN_EXCESS, _MAX_MARGIN)
    values = margin if is_dask_collection(margin) else convert_to_numbers(margin, name)
    if not (largest := float(values.max())) <= limit:
        raise ValueError(
            f"{name} must be finite and in log units, but it reaches {largest:.6g} "
            f"where at most {limit:.3g} is plausible. Pass np.log1p of a baseline "
            "prediction."
        )
