"""A booster on a ridge model's residuals. Saved files name this class."""

from collections.abc import Iterator, Sequence

from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin, clone

from .._core._typing import Features, FloatArray, Params
from .._cross_validation._libraries._path import PathInputs, PathStrategy
from .._cross_validation._libraries._sklearn import STRATEGIES
from .._cross_validation._libraries._xgboost import XGBoostPath
from ._ridge import ExpandedRidge


class BoostedRidge(RegressorMixin, BaseEstimator):
    """The sum of a ridge model and of an XGBRegressor fitted on its residuals.

    Trees need many splits for a smooth effect, and each adds noise. With those effects
    removed they fit only interactions, so their errors differ from another booster's.
    """

    def __init__(self, ridge: ExpandedRidge, residual_model: BaseEstimator) -> None:
        self.ridge = ridge
        self.residual_model = residual_model

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> "BoostedRidge":
        self.ridge_ = clone(self.ridge).fit(X, y, sample_weight)
        residuals = y - self.ridge_.predict(X)
        self.residual_model_ = clone(self.residual_model)
        self.residual_model_.fit(X, residuals, sample_weight=sample_weight)
        return self

    def predict(self, X: ArrayLike) -> FloatArray:
        offsets = self.ridge_.predict(X)
        return offsets + self.residual_model_.predict(X).reshape(offsets.shape)


class BoostedRidgePath(PathStrategy):
    """Fits the ridge model once, and then runs the booster's own path."""

    is_incremental = True

    def get_value(self, model: BaseEstimator) -> float:
        return XGBoostPath().get_value(model.residual_model)

    def is_exact(
        self, model: BaseEstimator, values: Sequence[float], inputs: PathInputs
    ) -> bool:
        return XGBoostPath().is_exact(model.residual_model, values, inputs)

    def iter_predictions(
        self, model: BaseEstimator, values: Sequence[int], inputs: PathInputs
    ) -> Iterator[list[NDArray]]:
        ridge = clone(model.ridge).fit(inputs.X, inputs.y, **inputs.params)
        offsets = list(map(ridge.predict, inputs.X_tests))
        # A cached matrix would hold other targets.
        inputs = inputs._replace(y=inputs.y - ridge.predict(inputs.X), cache={})
        path = XGBoostPath().iter_predictions(model.residual_model, values, inputs)
        for outputs in path:
            pairs = zip(offsets, outputs, strict=True)
            yield [offset + output.reshape(offset.shape) for offset, output in pairs]

    def iter_truncated(
        self, model: BaseEstimator, counts: Sequence[int], X: Features, params: Params
    ) -> Iterator[NDArray]:
        offsets = model.ridge_.predict(X)
        path = XGBoostPath().iter_truncated(model.residual_model_, counts, X, params)
        return (offsets + output.reshape(offsets.shape) for output in path)


STRATEGIES[BoostedRidge] = BoostedRidgePath("residual_model__n_estimators")
