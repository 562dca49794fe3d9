"""The smooth members of the default models."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import SplineTransformer
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core._typing import FloatArray, Seed

MAX_ROWS = 15_000
_MAX_SPLINE_COLUMNS, _KERNEL_SIZE, _BLOCK_ROWS = 60, 400, 4096
# The scale of the linear features, which sets their penalty relative to the basis.
_LINEAR_SCALES = {"splines": 0.3, "kernel": 0.05}
_ALPHAS = np.logspace(-3, 3, 13)


class ExpandedRidge(RegressorMixin, BaseEstimator):
    """Ridge on standardized features plus their splines or an approximate RBF kernel.

    It fits at most `MAX_ROWS` rows, picks its penalty by leave-one-out error, and
    predicts within the range of its training targets. Saved models name this class.
    """

    def __init__(
        self, basis: Literal["splines", "kernel"], random_state: Seed = None
    ) -> None:
        self.basis = basis
        self.random_state = random_state

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> "ExpandedRidge":
        features, targets = validate_data(self, X, y, multi_output=True, y_numeric=True)
        self.range_ = targets.min(axis=0), targets.max(axis=0)
        weights = (
            np.ones(len(targets))
            if sample_weight is None
            else np.asarray(sample_weight)
        )
        rows = check_random_state(self.random_state).permutation(
            np.flatnonzero(weights)
        )[:MAX_ROWS]
        features, weights = (
            _compress_tails(features[rows]),
            weights[rows] / weights[rows].mean(),
        )
        if self.basis == "kernel":
            self.columns_ = np.arange(features.shape[1])
            gamma = 0.25 / (features.var(axis=0).sum() or 1)
            size = min(_KERNEL_SIZE, len(rows))
            self.basis_ = Nystroem(
                gamma=gamma, n_components=size, random_state=self.random_state
            )
        else:
            level_counts = np.array(
                [len(np.unique(column)) for column in features[:2000].T]
            )
            self.columns_ = np.argsort(-level_counts, kind="stable")[
                : max(1, min(_MAX_SPLINE_COLUMNS, (level_counts > 3).sum()))
            ]
            self.basis_ = SplineTransformer(include_bias=False)
        self.basis_.fit(features[:, self.columns_])
        self.coef_, self.intercept_ = _fit_ridge(
            self._expand_features(features), targets[rows], weights
        )
        return self

    def predict(self, X: ArrayLike) -> FloatArray:
        check_is_fitted(self)
        features = validate_data(self, X, reset=False)
        blocks = (
            _compress_tails(features[i : i + _BLOCK_ROWS])
            for i in range(0, len(features), _BLOCK_ROWS)
        )
        parts = [
            self._expand_features(block) @ self.coef_ + self.intercept_
            for block in blocks
        ]
        return np.concatenate(parts).clip(*self.range_)

    def _expand_features(self, features: FloatArray) -> FloatArray:
        linear = _LINEAR_SCALES[self.basis] * features
        return np.hstack([linear, self.basis_.transform(features[:, self.columns_])])


def _compress_tails(features: FloatArray) -> FloatArray:
    """Keep values within two standard deviations, and shrink others like a log."""
    return 2 * np.arcsinh(features / 2)


def _fit_ridge(
    X: FloatArray, y: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the coefficients and intercept at the best penalty by generalized CV.

    RidgeCV decomposes X itself, which takes several times as long as its Gram matrix.
    """
    X_mean, y_mean = np.average(X, 0, weights), np.average(y, 0, weights)
    roots = np.sqrt(weights)[:, None]
    X, Y = (X - X_mean) * roots, (y - y_mean).reshape(len(y), -1) * roots
    eigenvalues, eigenvectors = np.linalg.eigh(X.T @ X)
    moments = eigenvectors.T @ (X.T @ Y)
    shrunk = eigenvalues.clip(0) + _ALPHAS[:, None]
    explained = ((shrunk + _ALPHAS[:, None]) / shrunk**2) @ (moments**2).sum(axis=1)
    residual_freedom = len(y) - 1 - (1 - _ALPHAS[:, None] / shrunk).sum(axis=1)
    errors = ((Y**2).sum() - explained) / np.maximum(residual_freedom, 1e-9) ** 2
    coefficients = eigenvectors @ (moments / shrunk[errors.argmin(), :, None])
    coefficients = coefficients.reshape(-1, *y.shape[1:])
    return coefficients, y_mean - X_mean @ coefficients
