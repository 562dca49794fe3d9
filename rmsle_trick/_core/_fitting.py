"""Check the data of a fit, and run it on a model or on a Pipeline."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from . import _dask
from ._adapters import Role, ValidationSet, get_adapter
from ._estimators import get_final_estimator, get_final_step, omit_none
from ._features import check_numeric_columns, explain_conversion_error
from ._log_scale import check_initial_values
from ._routing import get_params_by_role, transform_features
from ._typing import Features, FloatArray, Params
from ._validation._arrays import check_not_dask, is_dask_collection
from ._validation._rows import sample_rows
from ._validation._targets import read_targets
from ._validation_features import (
    check_validation_raw,
    check_validation_transformed,
    find_validation_features,
)

# A starting model is judged by this quantile of its predictions on this many rows.
_INITIAL_QUANTILE, _INITIAL_SAMPLE_SIZE = 0.9, 200


class FitInputs(NamedTuple):
    """The arguments of one fit."""

    X: Features
    y: ArrayLike
    params: Params
    # Passed apart from `params`, because each library spells it differently.
    validation: ValidationSet | None = None
    # If y is on the log scale, its maxima in original units.
    maxima: FloatArray | None = None


def check_fit_data(
    regressor: BaseEstimator, X: Features, y: ArrayLike, name: str = "y"
) -> tuple[FloatArray, FloatArray]:
    """Return valid float64 targets, lazy if y is, and each output's maximum."""
    if isinstance(X, (str, os.PathLike)) or get_adapter(X).is_booster:
        raise_for_dataset(X, "X" if name == "y" else name)
    if is_dask_collection(X) or is_dask_collection(y):
        check_dask_support(regressor, X, "X")
        check_dask_support(regressor, y, name)
    if is_dask_collection(y):
        return _dask.read_targets(y, name)
    targets, maxima = read_targets(y, name)
    # XGBoost would read twice as many targets as two outputs.
    shape: tuple[int, ...] = () if is_dask_collection(X) else getattr(X, "shape", ())
    if shape and shape[0] != len(targets):
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has {len(targets):,} "
            f"targets for {shape[0]:,} rows of features. Pass one target per row."
        )
    if isinstance(regressor, Pipeline) and isinstance(y, pd.Series):
        # A step may align on the index.
        targets = pd.Series(targets, y.index, name=y.name)
    return targets, maxima


def raise_for_dataset(X: object, name: str) -> NoReturn:
    """Refuse a path, or a booster's container of both features and labels."""
    description = "a path" if isinstance(X, (str, os.PathLike)) else type(X).__name__
    raise TypeError(
        f"{name} is given as {description}, whose labels cannot be log-transformed. "
        "Pass the features and the targets as separate arrays or data frames."
    )


def check_dask_support(regressor: BaseEstimator, value: object, name: str) -> None:
    if is_dask_collection(value):
        model = get_final_estimator(regressor)
        if not get_adapter(model).accepts_dask(model):
            check_not_dask(value, name)


def fit_estimator(estimator: BaseEstimator, inputs: FitInputs) -> None:
    """Fit in place. A validation set reaches the last step of a Pipeline."""
    X, y, params, validation, _ = inputs
    is_pipeline = isinstance(estimator, Pipeline)
    if not is_pipeline:
        params = get_final_params(estimator, inputs)
    else:
        _check_weight_scale(estimator, params)
    try:
        if is_pipeline and (validation or find_validation_features(params)):
            _fit_with_validation(estimator, inputs)
        else:
            estimator.fit(X, y, **params)
    except (TypeError, ValueError) as error:
        explain_conversion_error(error, estimator, X)
        raise
    if is_pipeline:  # Only now can its steps give the features of a starting model.
        _check_initial_models(estimator, inputs)


def get_final_params(model: BaseEstimator, inputs: FitInputs) -> Params:
    """Check what reaches the final estimator, and return its fit parameters."""
    adapter, params = get_adapter(model), inputs.params
    if adapter.is_booster:
        check_numeric_columns(model, inputs.X)
        _check_weight_scale(model, params)
    if params or isinstance(getattr(model, "init", model), FrozenEstimator):
        _check_initial_models(model, inputs)
    if inputs.validation is None:
        return params
    formatted = adapter.format_validation_params(model, params, inputs.validation)
    return {**params, **omit_none(formatted)}


def _check_weight_scale(estimator: BaseEstimator, params: Params) -> None:
    prefix, model = get_final_step(estimator)
    if (weights := params.get(f"{prefix}sample_weight")) is not None:
        get_adapter(model).check_weight_scale(model, weights)


def forward_inputs(
    pipeline: Pipeline, inputs: FitInputs, X: Features, y: ArrayLike, params: Params
) -> FitInputs:
    """Return the final step's inputs, given the arguments that the Pipeline passes."""
    for key, X_val in find_validation_features(params):
        check_validation_transformed(inputs.X, X, X_val, key)
    validation = inputs.validation
    if validation is not None:
        if not validation.is_held_out:
            check_validation_raw(inputs.X, X, validation.X)
        X_val = transform_features(pipeline, validation.X, inputs.params)
        validation = validation._replace(X=X_val)
    return inputs._replace(X=X, y=y, params=params, validation=validation)


@contextmanager
def intercept_fit(
    model: BaseEstimator, callback: Callable[..., None]
) -> Iterator[None]:
    """Send the next `model.fit` call to `callback`, which may call it in turn.

    This lets a Pipeline prepare its last step's arguments by its own rules: caching,
    samplers, callbacks and metadata routing.
    """

    @wraps(model.fit)
    def fit(*args: object, **kwargs: object) -> BaseEstimator:
        del model.fit
        callback(*args, **kwargs)
        return model

    model.fit = fit
    try:
        yield
    finally:
        vars(model).pop("fit", None)


def _fit_with_validation(pipeline: Pipeline, inputs: FitInputs) -> None:
    model = get_final_estimator(pipeline)

    def fit_final(X: Features, y: ArrayLike, **params: object) -> None:
        fit_estimator(model, forward_inputs(pipeline, inputs, X, y, params))

    with intercept_fit(model, fit_final):
        pipeline.fit(inputs.X, inputs.y, **inputs.params)
        is_lost = "fit" in vars(model) and inputs.validation is not None
    if is_lost:
        raise TypeError(
            f"{type(pipeline).__name__} fitted a copy of its last step, so the "
            "validation set did not reach it. Use scikit-learn's Pipeline, or pass "
            "transformed features in that step's own fit parameters."
        )


def _check_initial_models(estimator: BaseEstimator, inputs: FitInputs) -> None:
    """Refuse a fitted starting model whose predictions are in original units."""
    X, _, params, _, maxima = inputs
    model = get_final_estimator(estimator)
    initial_models = get_params_by_role(estimator, params, Role.INITIAL_MODEL)
    if isinstance(frozen := getattr(model, "init", model), FrozenEstimator):
        initial_models["FrozenEstimator"] = frozen
    if maxima is None or not initial_models:
        return
    if (sample := sample_rows(X, _INITIAL_SAMPLE_SIZE)) is not None:
        sample = transform_features(estimator, sample, params)
        for name, initial_model in omit_none(initial_models).items():
            y_pred = get_adapter(model).predict_initial_model(initial_model, sample)
            value = np.quantile(np.asarray(y_pred), _INITIAL_QUANTILE)
            check_initial_values(name, value, maxima)
