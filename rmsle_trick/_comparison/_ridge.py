"""The smooth members of the default models. Saved files name these classes."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cholesky, solve_triangular
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from .._core._reduction import match_sums
from .._core._typing import FloatArray, Seed

# A few hundred coefficients gain little from more rows than this.
MAX_ROWS = 10_000
# These bound the width of the basis, and the rows that predict expands at once.
_MAX_SPLINE_COLUMNS, _MAX_CENTERS, _BLOCK_ROWS = 60, 400, 4096
# A linear term and an indicator or two already fit a column with fewer values.
_MIN_SPLINE_LEVELS = 4
# Enough for a smooth effect. The boosters fit the finer ones.
_SPLINE_INTERVALS = 4
# Each center averages this many rows, and there are far fewer centers than rows, so
# that no row can be solved for.
_CENTER_ROWS, _ROWS_PER_CENTER = 5, 3
# Column scales converge in few rounds, and a small kernel estimates them well enough.
_SCALE_ROUNDS, _SCALE_ROWS, _SCALE_CENTERS = 2, 3000, 200
# The kernel of this many rows stays in the CPU cache.
_KERNEL_BLOCK_ROWS = 128
# Keeps divisors above 0, and the kernel of coinciding centers positive definite.
_JITTER = 1e-6
# The scale of the linear features, which sets their penalty relative to the basis.
_LINEAR_SCALES = {"splines": 0.3, "kernel": 0.05}
# The penalties to try.
_ALPHAS = np.logspace(-3, 3, 13)
# The bounds of predictions are rounded outwards to about this many steps of the range.
_RANGE_STEPS = 128


class ExpandedRidge(RegressorMixin, BaseEstimator):
    """Ridge on standardized features plus their splines or an approximate kernel.

    It fits at most `MAX_ROWS` rows, picks its penalty by generalized CV, and predicts
    close to the range of its training targets.
    """

    basis_: "KernelBasis | SplineBasis"

    def __init__(
        self, basis: Literal["splines", "kernel"], random_state: Seed = None
    ) -> None:
        self.basis = basis
        self.random_state = random_state

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> "ExpandedRidge":
        features, targets = validate_data(self, X, y, multi_output=True, y_numeric=True)
        weights = np.broadcast_to(
            1 if sample_weight is None else sample_weight, len(targets)
        )
        rows = np.flatnonzero(weights)
        self.range_ = _compute_bounds(targets[rows])
        rows = check_random_state(self.random_state).permutation(rows)[:MAX_ROWS]
        features = _compress_tails(features[rows])
        targets, weights = targets[rows], weights[rows]
        if self.basis == "kernel":
            self.columns_ = np.arange(features.shape[1])
            self.basis_ = KernelBasis().fit(features, targets, weights)
        else:
            level_counts = np.array([len(np.unique(column)) for column in features.T])
            count = np.sum(level_counts >= _MIN_SPLINE_LEVELS)
            order = np.argsort(-level_counts, kind="stable")
            self.columns_ = order[: np.clip(count, 1, _MAX_SPLINE_COLUMNS)]
            self.basis_ = SplineBasis().fit(features[:, self.columns_])
        self.coef_, self.intercept_ = _fit_ridge(
            self._expand_features(features), targets, weights
        )
        return self

    def predict(self, X: ArrayLike) -> FloatArray:
        # X comes from a TableEncoder, and validating it again would double the latency.
        features = np.asarray(X, float)
        blocks = np.array_split(features, 1 + len(features) // _BLOCK_ROWS)
        parts = [self._expand_features(_compress_tails(b)) @ self.coef_ for b in blocks]
        return (np.concatenate(parts) + self.intercept_).clip(*self.range_)

    def compute_terms(self, X: ArrayLike) -> FloatArray:
        """For splines and one output, return a term per feature and the intercept."""
        features = _compress_tails(np.asarray(X, float))
        products = self._expand_features(features) * self.coef_.ravel()
        terms, splines = np.split(products, [features.shape[1]], axis=1)
        splines = splines.reshape(len(terms), len(self.columns_), -1)
        terms[:, self.columns_] += splines.sum(axis=2)
        predictions = (terms.sum(axis=1) + self.intercept_).clip(*self.range_)
        terms = match_sums(terms, predictions - self.intercept_)
        return np.column_stack([terms, np.resize(self.intercept_, len(terms))])

    def _expand_features(self, features: FloatArray) -> FloatArray:
        linear = _LINEAR_SCALES[self.basis] * features
        return np.hstack([linear, self.basis_.transform(features[:, self.columns_])])


class SplineBasis:
    """Cubic B-splines on equally spaced knots, constant beyond the training range.

    On one row, SplineTransformer takes longer than all the other members together.
    """

    def fit(self, X: FloatArray) -> "SplineBasis":
        self.low, self.width = X.min(axis=0), np.ptp(X, axis=0).clip(_JITTER)
        return self

    def transform(self, X: FloatArray) -> FloatArray:
        positions = _SPLINE_INTERVALS * ((X - self.low) / self.width).clip(0, 1)
        offsets = np.abs(positions[..., None] - np.arange(-1, _SPLINE_INTERVALS + 2))
        values = (2 - offsets).clip(0) ** 3 - 4 * (1 - offsets).clip(0) ** 3
        return values.reshape(len(X), -1) / 6


class KernelBasis:
    """Nyström features of a Matérn 3/2 kernel that scales columns by their relevance.

    A column's scale is the root mean square of the gradient of a preliminary fit.
    The rows must be in random order.
    """

    def fit(self, X: FloatArray, y: FloatArray, weights: FloatArray) -> "KernelBasis":
        sample, weights = X[:_SCALE_ROWS], weights[:_SCALE_ROWS]
        targets = y.reshape(len(y), -1).mean(axis=1)[:_SCALE_ROWS]
        scales, linear_scale = np.ones(X.shape[1]), _LINEAR_SCALES["kernel"]
        for _ in range(_SCALE_ROUNDS):
            self._fit_centers(sample, scales, _SCALE_CENTERS)
            expanded = np.hstack([linear_scale * sample, self.transform(sample)])
            coefficients, _ = _fit_ridge(expanded, targets, weights)
            linear, kernel = np.split(coefficients, [X.shape[1]])
            scaled = sample * self.scales
            decays = np.exp(-_compute_distances(scaled, self.centers))
            slopes = decays * (self.whitening @ kernel)
            gradients = slopes @ self.centers - slopes.sum(axis=1)[:, None] * scaled
            gradients = gradients * self.scales + linear_scale * linear
            scales = np.linalg.norm(gradients, axis=0)
        self._fit_centers(sample, scales, _MAX_CENTERS)
        return self

    def transform(self, X: FloatArray) -> FloatArray:
        blocks = np.array_split(X * self.scales, 1 + len(X) // _KERNEL_BLOCK_ROWS)
        return np.vstack(
            [_compute_kernel(b, self.centers) @ self.whitening for b in blocks]
        )

    def _fit_centers(self, X: FloatArray, scales: FloatArray, max_count: int) -> None:
        self.scales = scales / (np.linalg.norm(scales * X.std(axis=0)) or 1)
        scaled = X * self.scales
        count = np.clip(len(X) // _ROWS_PER_CENTER, 1, max_count)
        distances = _compute_distances(scaled[:count], scaled)
        nearest = distances.argpartition(min(_CENTER_ROWS, len(X)) - 1)
        self.centers = scaled[nearest[:, :_CENTER_ROWS]].mean(axis=1)
        kernel = _compute_kernel(self.centers, self.centers) + _JITTER * np.eye(count)
        self.whitening = solve_triangular(cholesky(kernel), np.eye(count))


def _compute_distances(a: FloatArray, b: FloatArray) -> FloatArray:
    squares = (a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T
    return np.sqrt(np.abs(squares))


def _compute_kernel(a: FloatArray, b: FloatArray) -> FloatArray:
    distances = _compute_distances(a, b)
    return (1 + distances) * np.exp(-distances)


def _compute_bounds(y: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return bounds just outside the targets, from which none can be recovered."""
    step = np.ldexp(1 / _RANGE_STEPS, np.frexp(np.ptp(y, axis=0))[1])
    low, high = np.ceil(y.min(axis=0) / step), np.floor(y.max(axis=0) / step)
    return (low - 1) * step, (high + 1) * step


def _compress_tails(features: FloatArray) -> FloatArray:
    """Keep values within two standard deviations, and shrink others like a log."""
    return 2 * np.arcsinh(features / 2)


def _fit_ridge(
    X: FloatArray, y: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the coefficients and intercept at the best penalty by generalized CV.

    It decomposes the smaller Gram matrix. RidgeCV takes several times as long.
    """
    X_mean, y_mean = np.average(X, 0, weights), np.average(y, 0, weights)
    roots = np.sqrt(weights / weights.mean())[:, None]
    X, Y = (X - X_mean) * roots, (y - y_mean).reshape(len(y), -1) * roots
    is_wide = X.shape[1] > len(X)
    eigenvalues, vectors = np.linalg.eigh(X @ X.T if is_wide else X.T @ X)
    if is_wide:  # Convert to the eigenvectors of X.T @ X.
        vectors = X.T @ vectors / np.sqrt(eigenvalues.clip(_JITTER))
    moments = vectors.T @ (X.T @ Y)
    shrunk = eigenvalues.clip(0) + _ALPHAS[:, None]
    explained = ((shrunk + _ALPHAS[:, None]) / shrunk**2) @ (moments**2).sum(axis=1)
    residual_freedom = len(y) - 1 - (1 - _ALPHAS[:, None] / shrunk).sum(axis=1)
    errors = ((Y**2).sum() - explained) / residual_freedom.clip(_JITTER) ** 2
    coefficients = vectors @ (moments / shrunk[errors.argmin(), :, None])
    coefficients = coefficients.reshape(-1, *y.shape[1:])
    return coefficients, y_mean - X_mean @ coefficients
