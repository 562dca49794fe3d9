"""Take a fitted model apart, into members whose log predictions add up to its own."""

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
    steps: tuple[BaseEstimator, ...]
    weight: float

    def transform_features(self, X: Features) -> Features:
        for step in self.steps:
            X = step.transform(X)
        return X

    def predict_logs(self, X: Features) -> FloatArray:
        y_pred = np.asarray(self.estimator.predict(self.transform_features(X)), float)
        return np.log1p(check_single_output(y_pred, "The model's prediction").clip(0))


def list_members(model: BaseEstimator, is_in_blend: bool = False) -> list[Member]:
    """Look inside Pipelines, searches, calibrators and blends."""
    if isinstance(model, Pipeline):
        steps = tuple(iter_preprocessors(model))
        members = list_members(get_final_estimator(model), is_in_blend)
        return [member._replace(steps=steps + member.steps) for member in members]
    if isinstance(model, FrozenEstimator):
        return list_members(model.estimator, is_in_blend)
    if hasattr(model, "best_estimator_"):
        return list_members(model.best_estimator_, is_in_blend)
    if isinstance(model, LogScaleRegressor) and hasattr(model, "estimator_"):
        return list_members(model.estimator_, is_in_blend)
    if isinstance(model, LogScaleRegressor) and hasattr(model, "weights_"):
        return [
            member._replace(weight=member.weight * model.weights_[name])
            for name, estimator in model.named_estimators_.items()
            for member in list_members(estimator, is_in_blend=True)
        ]
    check_is_fitted(model)
    if not (is_in_blend or isinstance(model, LogTargetRegressor)):
        raise TypeError(
            "model must be a LogTargetRegressor or a LogBlendRegressor, or end in one; "
            f"got {type(model).__name__}. Wrap that model first."
        )
    return [Member(model, steps=(), weight=1)]
