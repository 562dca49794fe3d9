"""Take a fitted model apart, into members whose log predictions add up to its own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._core._delegation import LogScaleRegressor
from .._core._estimators import get_final_estimator, iter_preprocessors
from .._core._regressor import LogTargetRegressor
from .._core._typing import Features, FloatArray
from .._core._validation._arrays import check_single_output


class Member(NamedTuple):
    """An estimator that predicts in original units, behind fitted transformers."""

    estimator: BaseEstimator
    steps: tuple[BaseEstimator, ...] = ()
    weight: float = 1
    is_log_model: bool = False  # Whether it is a wrapper, or part of a blend.

    def transform_features(self, X: Features) -> Features:
        for step in self.steps:
            X = step.transform(X)
        return X

    def predict_logs(self, X: Features) -> FloatArray:
        y_pred = np.asarray(self.estimator.predict(self.transform_features(X)), float)
        return np.log1p(check_single_output(y_pred, "The model's prediction").clip(0))


def iter_members(model: BaseEstimator, outer: Member | None = None) -> Iterator[Member]:
    """Look inside Pipelines, searches, calibrators and blends, from `outer` inwards."""
    outer = outer or Member(model)
    if isinstance(model, Pipeline):
        steps = *outer.steps, *iter_preprocessors(model)
        yield from iter_members(get_final_estimator(model), outer._replace(steps=steps))
    elif isinstance(model, FrozenEstimator):
        yield from iter_members(model.estimator, outer)
    elif hasattr(model, "best_estimator_"):
        yield from iter_members(model.best_estimator_, outer)
    elif isinstance(model, LogScaleRegressor) and hasattr(model, "estimator_"):
        yield from iter_members(model.estimator_, outer)
    elif isinstance(model, LogScaleRegressor) and hasattr(model, "weights_"):
        for name, member in model.named_estimators_.items():
            weight = outer.weight * model.weights_[name]
            yield from iter_members(
                member, outer._replace(weight=weight, is_log_model=True)
            )
    else:
        check_is_fitted(model)
        is_log_model = outer.is_log_model or isinstance(model, LogTargetRegressor)
        yield outer._replace(estimator=model, is_log_model=is_log_model)
