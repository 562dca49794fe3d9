import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import SplineTransformer

from rmsle_trick._comparison._ridge import (
    ExpandedRidge,
    SplineBasis,
    _fit_ridge,
)

ALPHAS = np.logspace(-3, 3, 13)


@pytest.mark.parametrize("row_count", [6, 40, 300])
@pytest.mark.parametrize("basis", ["splines", "kernel"])
def test_a_fitted_model_holds_no_target_and_no_row(basis, row_count):
    rng = np.random.default_rng(row_count)
    X = rng.normal(size=(row_count, 3))
    y = X.sum(axis=1) + rng.normal(size=row_count)
    model = ExpandedRidge(basis, 0).fit(X, y)
    saved = pickle.dumps(model)
    assert not any(target.tobytes() in saved for target in y)
    if basis == "kernel":
        centers = 2 * np.sinh(model.basis_.centers / model.basis_.scales / 2)
        assert pairwise_distances(centers, X).min() > 0.005


def test_the_splines_are_those_of_scikit_learn():
    X = np.random.default_rng(0).normal(size=(50, 3))
    expected = SplineTransformer().fit(X).transform(2 * X)
    assert_allclose(SplineBasis().fit(X).transform(2 * X), expected, atol=1e-12)


def test_the_kernel_ignores_irrelevant_columns():
    X = np.random.default_rng(0).normal(size=(1000, 12))
    y = np.sin(2 * X[:, 0]) * X[:, 1]
    model = ExpandedRidge("kernel", 0).fit(X[:800], y[:800])
    assert model.basis_.scales[:2].min() > 3 * model.basis_.scales[2:].max()
    assert model.score(X[800:], y[800:]) > 0.8


@pytest.mark.parametrize("shape", [(30, 8), (30, 90)])
def test_the_solver_matches_ridge_at_the_best_penalty(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = X[:, :8].sum(axis=1) + 3 * rng.normal(size=len(X))

    def compute_generalized_error(alpha):
        hat = Ridge(alpha).fit(X, np.eye(len(X))).predict(X)
        return np.sum((y - hat @ y) ** 2) / (len(X) - np.trace(hat)) ** 2

    expected = Ridge(min(ALPHAS, key=compute_generalized_error)).fit(X, y)
    coefficients, intercept = _fit_ridge(X, y, np.ones(len(X)))
    assert_allclose(X @ coefficients + intercept, expected.predict(X), atol=1e-6)


@pytest.mark.parametrize("basis", ["splines", "kernel"])
def test_a_wide_table_decomposes_no_matrix_larger_than_its_rows(basis, monkeypatch):
    sizes, decompose = [], np.linalg.eigh

    def record_size(matrix):
        sizes.append(len(matrix))
        return decompose(matrix)

    monkeypatch.setattr(np.linalg, "eigh", record_size)
    X = np.random.default_rng(0).normal(size=(20, 500))
    ExpandedRidge(basis, 0).fit(X, X[:, 0])
    assert max(sizes) == 20


@pytest.mark.parametrize("basis", ["splines", "kernel"])
def test_constant_features_or_targets_give_the_mean(basis):
    X, y = np.arange(20.0)[:, None], np.arange(20.0)
    assert_allclose(ExpandedRidge(basis).fit(0 * X, y).predict(0 * X), 9.5)
    assert_allclose(ExpandedRidge(basis).fit(X, 0 * y + 3).predict(X), 3)
