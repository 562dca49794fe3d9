"""LogBlendRegressor."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core._delegation import LogScaleRegressor, copy_input_tags, delegate_attribute
from .._core._estimators import clone_estimator
from .._core._fitting import FitInputs, fit_estimator
from .._core._log_scale import compute_digest
from .._core._routing import prefix_sample_weight
from .._core._typing import Features, FloatArray, Regressor
from .._core._utils import deduplicate_warnings
from .._core._validation._arrays import check_finite, check_not_dask, convert_to_floats
from .._core._validation._targets import check_target, check_weights


class LogBlendRegressor(LogScaleRegressor):
    """Average the predictions of several regressors on the log scale.

    `compare_models` builds one from held-out predictions.

    Parameters
    ----------
    estimators : list of (str, regressor)
        Members that take and predict original units. A negative prediction counts as 0.
    weights : array-like of shape (n_estimators,), default=None
        Weights of 0 or more. None weights the members equally.

    Attributes
    ----------
    named_estimators_ : dict
        The fitted members.
    weights_ : dict
        Each member's weight, scaled so that they sum to 1.
    target_digest_ : ndarray
        As in `LogTargetRegressor`.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> members = [("low", DummyRegressor(strategy="quantile", quantile=0)),
    ...            ("high", DummyRegressor(strategy="quantile", quantile=1))]
    >>> LogBlendRegressor(members).fit([[0], [0]], [0, 99]).predict([[0]]).round()
    array([9.])
    """

    n_features_in_ = delegate_attribute("_first_estimator", "n_features_in_")
    feature_names_in_ = delegate_attribute("_first_estimator", "feature_names_in_")

    def __init__(
        self,
        estimators: Sequence[tuple[str, Regressor]],
        weights: ArrayLike | None = None,
    ) -> None:
        self.estimators = estimators
        self.weights = weights

    def fit(
        self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> "LogBlendRegressor":
        """Fit a clone of each member. A failed fit changes nothing."""
        members = {name: clone_estimator(member) for name, member in self.estimators}
        weights = (
            np.ones(len(members)) if self.weights is None else np.asarray(self.weights)
        )
        if not members or not len(members) == len(self.estimators) == len(weights):
            raise ValueError(
                "estimators must be (name, regressor) pairs with unique names, and "
                f"weights must have one value each; got {list(members)} and "
                f"{weights}."
            )
        weights = check_weights(weights, None, "weights")
        check_not_dask(X, "X")
        targets = check_target(y)
        row_weights = check_weights(sample_weight, len(targets))
        with deduplicate_warnings():
            for member in members.values():
                params = prefix_sample_weight(member, {"sample_weight": row_weights})
                fit_estimator(member, FitInputs(X, y, params))
        self.named_estimators_ = members
        self.target_digest_ = compute_digest(np.log1p(targets))
        self.weights_ = dict(
            zip(members, (weights / weights.sum()).tolist(), strict=True)
        )
        return self

    def predict(self, X: Features) -> FloatArray:
        """Return expm1 of the weighted mean of each member's log1p(prediction)."""
        check_is_fitted(self)
        check_not_dask(X, "X")
        logs = []
        with deduplicate_warnings():
            for name, member in self.named_estimators_.items():
                y_pred = convert_to_floats(member.predict(X), name)
                check_finite(y_pred, f"The prediction of {name!r}")
                logs.append(self.weights_[name] * np.log1p(y_pred.clip(0)))
        # Members may differ in whether they keep a single output's dimension.
        return np.expm1(
            np.sum([values.reshape(logs[0].shape) for values in logs], axis=0)
        )

    @property
    def _first_estimator(self) -> Regressor:
        return next(iter(self.named_estimators_.values()))

    def __sklearn_tags__(self) -> Tags:
        return copy_input_tags(super().__sklearn_tags__(), self.estimators[0][1])
