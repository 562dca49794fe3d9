"""The stages of an estimator, and how a candidate's parameters divide among them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from .._core._estimators import get_final_step, strip_prefix
from .._core._fitting import FitInputs
from .._core._regressor import LogTargetRegressor, get_regressor
from .._core._routing import is_routing_enabled
from .._core._typing import Features, Params
from .._tables import encode_frame
from ._libraries import INPUT_PARAMS
from ._libraries._path import StoppingRule
from ._params import clone_with_params, omit_param, split_step_params


class Candidate(NamedTuple):
    """An unfitted estimator, and the parameters still to be set on it."""

    candidate_index: int
    estimator: BaseEstimator
    params: Params
    # If set, predictions come for rising tree counts until the caller stops.
    stopping: StoppingRule | None = None


class Fold(NamedTuple):
    """What a model is fitted on, and the tables that it then predicts."""

    inputs: FitInputs
    X_tests: Sequence[Features]
    # One dict per test table, for the final estimator's predict.
    predict_params: Sequence[Params]
    y_test: ArrayLike  # Of the first test table, in original units.


class Stage(NamedTuple):
    """The output of a shared stage, and what it does to the next one's predictions."""

    estimator: BaseEstimator
    fold: Fold
    postprocess: Callable[[ArrayLike], ArrayLike] | None = None


class WrapperStage(LogTargetRegressor):
    """Runs the wrapper's own code on a fold, except for the inner model's fit."""

    def prepare_fold(self, fold: Fold) -> Stage:
        X, y, params, *_ = fold.inputs
        self.fit(X, y, **params)
        X_tests = [
            encode_frame(self.encoder_, self.regressor_, X)
            if self.encoder_
            else self._prepare_features(X, predict_params)
            for X, predict_params in zip(fold.X_tests, fold.predict_params, strict=True)
        ]
        fold = fold._replace(inputs=self._inputs, X_tests=X_tests)
        return Stage(self.regressor_, fold, self._invert_output)

    def _fit_regressor(self, regressor: BaseEstimator, inputs: FitInputs) -> None:
        self._inputs = inputs


def find_final_model(estimator: BaseEstimator) -> tuple[str, BaseEstimator]:
    """Return the parameter prefix and the model inside Pipelines and wrappers."""
    prefix, model = get_final_step(estimator)
    if not isinstance(model, LogTargetRegressor):
        return prefix, model
    inner_prefix, model = find_final_model(get_regressor(model))
    return f"{prefix}regressor__{inner_prefix}", model


def prefix_weights(estimator: BaseEstimator, fold: Fold) -> Fold:
    """Serve a Pipeline that replaced a final step, whose weights have no prefix."""
    if not isinstance(estimator, Pipeline) or is_routing_enabled():
        return fold
    prefix, items = get_final_step(estimator)[0], fold.inputs.params.items()
    params = {prefix + k if k == "sample_weight" else k: value for k, value in items}
    return fold._replace(inputs=fold.inputs._replace(params=params))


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


def split_pipeline_params(candidate: Candidate) -> tuple[Params, Candidate]:
    """Return the stage's parameters, and the candidate for the next stage.

    Its estimator is None unless the parameters replace the final step.
    """
    step = get_final_step(candidate.estimator)[0].removesuffix("__")
    outer, inner = split_step_params(candidate.params, step)
    return omit_param(outer, step), candidate._replace(
        estimator=outer.get(step), params=inner
    )


def split_wrapper_params(candidate: Candidate) -> tuple[Params, Candidate]:
    outer, inner = split_step_params(candidate.params, "regressor")
    for key, value in list(inner.items()):
        if strip_prefix(key) in (*INPUT_PARAMS, "steps") or hasattr(value, "fit"):
            outer[f"regressor__{key}"] = inner.pop(key)
    return outer, candidate._replace(estimator=None, params=inner)
