"""The stages of an estimator, and how a candidate's parameters divide among them."""

from collections.abc import Callable, Hashable, Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from .._core._estimators import get_final_estimator, get_final_step, strip_prefix
from .._core._fitting import FitInputs, forward_inputs, get_final_params, intercept_fit
from .._core._regressor import LogTargetRegressor, get_regressor
from .._core._routing import is_routing_enabled, transform_features
from .._core._typing import Features, Params
from .._core._validation._rows import copy_rows
from .._tables import encode_frame
from ._libraries import INPUT_PARAMS, get_search_adapter
from ._libraries._path import PathCache, PathInputs, PathStrategy, StoppingRule
from ._params import (
    clone_with_params,
    is_replacement,
    make_params_key,
    omit_param,
    replace_steps,
    split_step_params,
)


class Candidate(NamedTuple):
    """An unfitted estimator, and the parameters still to be set on it."""

    candidate_index: int
    estimator: BaseEstimator
    params: Params
    # If set, the result has a value for each checkpoint until the rule is met.
    stopping: StoppingRule | None = None

    def get_strategy(self) -> PathStrategy | None:
        adapter = get_search_adapter(self.estimator)
        return adapter.get_path_strategy(self.estimator, self.params)


class Fold(NamedTuple):
    """What a model is fitted on, and the tables that it then predicts."""

    inputs: FitInputs
    X_tests: Sequence[Features]
    # One dict per test table, for the final estimator's predict.
    predict_params: Sequence[Params]
    y_test: ArrayLike  # Of the first test table, in original units.
    # The stages so far set these: how to return to original units, each candidate's
    # share of their time, and whether they equal the estimator's own fit.
    invert_output: Callable[[ArrayLike], ArrayLike] = lambda output: output
    shared_seconds: float = 0
    is_exact: bool = True

    def invert(self, outputs: Sequence[ArrayLike]) -> list[ArrayLike]:
        return [self.invert_output(output) for output in outputs]

    def copy(self, copies_data: bool) -> "Fold":
        """Return a fold that one fit may change in place."""
        X, y, params, validation, maxima = self.inputs
        # Callbacks have state, and threads of one process would share it.
        params = {
            k: deepcopy(v) if k.endswith("callbacks") else v for k, v in params.items()
        }
        if not copies_data:
            return self._replace(inputs=self.inputs._replace(params=params))
        if validation is not None:
            validation = validation._replace(X=copy_rows(validation.X))
        params = {key: copy_rows(value) for key, value in params.items()}
        inputs = FitInputs(copy_rows(X), copy_rows(y), params, validation, maxima)
        return self._replace(inputs=inputs, X_tests=list(map(copy_rows, self.X_tests)))

    def prefix_weights(self, estimator: BaseEstimator) -> "Fold":
        """Serve a Pipeline that replaced a final step, whose weights have no prefix."""
        params = dict(self.inputs.params)
        if "sample_weight" in params and not is_routing_enabled():
            prefix, _ = get_final_step(estimator)
            params[f"{prefix}sample_weight"] = params.pop("sample_weight")
        return self._replace(inputs=self.inputs._replace(params=params))

    def get_path_inputs(
        self, model: BaseEstimator, cache: PathCache, rule: StoppingRule | None = None
    ) -> PathInputs:
        X, y, _, _, maxima = self.inputs
        params, log_y_test = get_final_params(model, self.inputs), None
        if rule and maxima is not None and "sample_weight" not in params:
            log_y_test = np.log1p(np.asarray(self.y_test, float))
        tests = self.X_tests, self.predict_params
        return PathInputs(X, np.asarray(y), params, *tests, cache, rule, log_y_test)


class WrapperStage(LogTargetRegressor):
    """Runs a wrapper's own code on a fold, except for the inner model's fit."""

    def prepare_fold(self, fold: Fold) -> tuple[BaseEstimator, Fold]:
        """Return the unfitted inner model and its fold."""
        X, y, params, *_ = fold.inputs
        self.fit(X, y, **params)
        X_tests = [
            encode_frame(self.encoder_, self.regressor_, X)
            if self.encoder_
            else self._prepare_features(X, predict_params)
            for X, predict_params in zip(fold.X_tests, fold.predict_params, strict=True)
        ]
        return self.regressor_, fold._replace(
            inputs=self._inputs, X_tests=X_tests, invert_output=self._invert_output
        )

    def _fit_regressor(self, regressor: BaseEstimator, inputs: FitInputs) -> None:
        self._inputs = inputs


def fit_preprocessors(pipeline: Pipeline, fold: Fold) -> Fold:
    """Fit every step but the last, and return the fold that the last would get."""
    inputs, captured = fold.inputs, []

    def capture(X: Features, y: ArrayLike, **params: object) -> None:
        captured.append(forward_inputs(pipeline, inputs, X, y, params))

    with intercept_fit(get_final_estimator(pipeline), capture):
        pipeline.fit(inputs.X, inputs.y, **inputs.params)
    X_tests = [transform_features(pipeline, X) for X in fold.X_tests]
    return fold._replace(inputs=captured[0], X_tests=X_tests)


def find_final_model(estimator: BaseEstimator) -> tuple[str, BaseEstimator]:
    """Return the parameter prefix and the model inside Pipelines and wrappers."""
    prefix, model = get_final_step(estimator)
    if not isinstance(model, LogTargetRegressor):
        return prefix, model
    inner_prefix, model = find_final_model(get_regressor(model))
    return f"{prefix}regressor__{inner_prefix}", model


def find_path(
    estimator: BaseEstimator, params: Params
) -> tuple[PathStrategy | None, str | None]:
    """Return the final model's strategy, and the full name of its parameter."""
    prefix, model = find_final_model(estimator)
    params = {key.removeprefix(prefix): value for key, value in params.items()}
    strategy = get_search_adapter(model).get_path_strategy(model, params)
    return strategy, prefix + strategy.param if strategy else None


def make_path_key(estimator: BaseEstimator, params: Params) -> Hashable:
    """Return a key that is equal for candidates that differ only along a path."""
    _, name = find_path(replace_steps(estimator, params), params)
    return make_params_key(omit_param(params, name))


def is_standard(estimator: BaseEstimator) -> bool:
    """Return whether fitting this wrapper or Pipeline in stages equals its own fit."""
    if type(estimator) is Pipeline:
        # State besides its parameters, such as callbacks, takes part in each fit.
        return len(vars(estimator)) == len(estimator.get_params(deep=False))
    return type(estimator) is LogTargetRegressor


def resolve_structure(candidate: Candidate, fold: Fold) -> Candidate:
    """Set the parameters now if they change how a Pipeline reaches its final step."""
    _, estimator, params, _ = candidate
    if not isinstance(estimator, Pipeline):
        return candidate
    prefix, _ = get_final_step(estimator)
    # With routing, a replaced final step brings its own metadata requests.
    if not (fold.inputs.params and is_routing_enabled()):
        prefix = prefix.removesuffix("__")
    if any(strip_prefix(k) == "steps" or prefix.startswith(f"{k}__") for k in params):
        return candidate._replace(
            estimator=clone_with_params(estimator, params), params={}
        )
    return candidate


def split_stage(candidate: Candidate) -> tuple[Params, Candidate]:
    """Return the outer stage's parameters, and the candidate for the next stage.

    Its estimator is None unless the parameters replace a Pipeline's final step.
    """
    if isinstance(candidate.estimator, Pipeline):
        step = get_final_step(candidate.estimator)[0].removesuffix("__")
        outer, inner = split_step_params(candidate.params, step)
        return outer, candidate._replace(estimator=outer.pop(step, None), params=inner)
    outer, inner = split_step_params(candidate.params, "regressor")
    for key, value in list(inner.items()):
        if strip_prefix(key) in INPUT_PARAMS or is_replacement(key, value):
            outer[f"regressor__{key}"] = inner.pop(key)
    return outer, candidate._replace(estimator=None, params=inner)
