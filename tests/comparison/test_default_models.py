"""The booster on ridge residuals, and the default models on new ids and dates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    cross_val_predict,
    cross_val_score,
)
from xgboost import XGBRegressor

from rmsle_trick import (
    GroupTimeSeriesSplit,
    LogTargetRegressor,
    RMSLESearchCV,
    compare_models,
    explain_predictions,
    rmsle,
    rmsle_scorer,
)
from rmsle_trick._comparison._boosted_ridge import BoostedRidge
from rmsle_trick._comparison._defaults import create_default_models
from rmsle_trick._comparison._ridge import ExpandedRidge

SHALLOW = "xgboost, shallow"


def make_sales(row_count):
    rng = np.random.default_rng(0)
    days, stores = rng.integers(60, size=row_count), rng.integers(12, size=row_count)
    X = pd.DataFrame(
        {
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"),
            "store": [f"S{store}" for store in stores],
            "a": rng.normal(size=row_count),
            "b": rng.normal(size=row_count),
        }
    )
    log_y = 5 + np.sin(X.a) + (X.a * X.b > 0) / 2 + rng.normal(0, 0.1, row_count)
    return X, np.expm1(log_y.to_numpy()), days


def create_boosted_ridge():
    return BoostedRidge(ExpandedRidge("splines", 0), XGBRegressor(n_estimators=20))


@pytest.mark.parametrize("shape", [(-1,), (-1, 1), (-1, 2)])
def test_the_booster_adds_the_interaction_that_splines_miss(shape):
    X, y, _ = make_sales(1000)
    X, y = X[["a", "b"]].to_numpy(), np.log1p(y).repeat(abs(shape[-1])).reshape(shape)
    model = create_boosted_ridge().fit(X[:800], y[:800])
    assert model.predict(X).shape == y.shape
    assert np.std(model.ridge_.predict(X[800:]) - y[800:]) > 0.24
    assert np.std(model.predict(X[800:]) - y[800:]) < 0.16


@pytest.mark.parametrize("has_weights", [False, True])
def test_its_held_out_predictions_equal_separate_fits(has_weights):
    X, y, days = make_sales(300)
    weights, cv = days % 3 + 1.0 if has_weights else None, KFold(2)
    board = compare_models(X, y, cv=cv, sample_weight=weights, random_state=0)
    names = "encode__sample_weight", "model__sample_weight"
    params = dict.fromkeys(names, weights) if has_weights else {}
    model = board.get_estimator(SHALLOW)
    expected = cross_val_predict(model, X, y, cv=cv, params=params)
    assert_allclose(board.get_predictions(SHALLOW)[150:], expected[150:], rtol=1e-5)


@pytest.mark.parametrize("tree_method", ["hist", "exact"])  # Only the first can pause.
def test_a_search_stops_it_early(tree_method):
    X, y, _ = make_sales(300)
    X, model = X[["a", "b"]].to_numpy(), LogTargetRegressor(create_boosted_ridge())
    grid = {"regressor__residual_model__tree_method": [tree_method]}
    search = RMSLESearchCV(model, grid, cv=KFold(2), early_stopping_rounds=3).fit(X, y)
    best = search.best_estimator_
    assert best.regressor_.residual_model_.n_estimators < 20
    scores = cross_val_score(best, X, y, cv=KFold(2), scoring=rmsle_scorer)
    assert search.best_score_ == pytest.approx(scores.mean(), rel=1e-5)


@pytest.mark.parametrize(
    ("row_count", "column_count", "leaf_count"),
    [(200, 3, 18), (200, 100, 5), (20, 3, 4), (400, 3, 24)],
)
def test_a_short_or_wide_table_gets_fewer_leaves(row_count, column_count, leaf_count):
    X = np.random.default_rng(0).normal(size=(row_count, column_count))
    board = compare_models(X, np.exp(X[:, 0]), cv=2, random_state=0)
    booster = board.get_estimator("xgboost, deep")[-1].regressor_.get_booster()
    assert max(tree.count("leaf=") for tree in booster.get_dump()) == leaf_count


def test_a_long_table_gets_more_leaves():
    models = create_default_models(np.ones((1, 3)), np.ones(15_000), None, np.inf, 0)
    (booster,) = (m.model for m in models if m.name == "xgboost, deep")
    assert booster.max_leaves == 50


def test_it_is_explained_exactly_without_shap(monkeypatch):
    monkeypatch.setattr("rmsle_trick._reports._contributions.import_extra", None)
    X, y, _ = make_sales(600)
    X = X[["a", "b"]].assign(constant=1.0).to_numpy()
    model = LogTargetRegressor(create_boosted_ridge()).fit(X, y)
    rows = np.vstack([X[:40], [1e9, 0, 1]])  # The ridge model clips the last one.
    terms = model.regressor_.ridge_.compute_terms(rows)
    assert_allclose(terms.sum(axis=1), model.regressor_.ridge_.predict(rows))
    logs = np.log(explain_predictions(model, rows, background=X).factors[:40])
    assert np.corrcoef(logs["x0"], np.sin(X[:40, 0]))[0, 1] > 0.9
    assert_allclose(logs["x2"], 0, atol=1e-5)


def test_no_default_model_predicts_later_dates_like_an_exceptional_last_day():
    X, y, days = make_sales(3000)
    y, is_later = np.where(days == 49, y / 20, y), days >= 50
    board = compare_models(X[~is_later], y[~is_later], cv=2, random_state=0)
    for name in (SHALLOW, "xgboost, deep", "ridge, splines", "ridge, kernel"):
        predictions = board.get_estimator(name).predict(X[is_later])
        assert rmsle(y[is_later], predictions) < 0.75, name  # That day is off by 3.


@pytest.mark.parametrize(
    ("cv", "column"), [(GroupKFold(2), "store"), (GroupTimeSeriesSplit(2), "day")]
)
def test_a_column_that_the_folds_hold_out_is_also_left_out(cv, column):
    X, y, _ = make_sales(200)
    board = compare_models(X, y, cv=cv, groups=X[column], random_state=0)
    reference = compare_models(
        X.drop(columns=column), y, cv=cv, groups=X[column], random_state=0
    )
    assert_allclose(
        board.get_estimator("ridge, kernel, reduced").predict(X),
        reference.get_estimator("ridge, kernel").predict(X),
    )
    assert f"without ['{column}']" in str(board)


@pytest.mark.parametrize(
    ("dropped", "is_grouped"),
    [([], False), (["store"], True), (["day", "a", "b"], True)],
)
def test_no_reduced_row_repeats_another_or_has_no_column(dropped, is_grouped):
    X, y, _ = make_sales(200)
    X["day"] = X["day"].dt.month_name()
    kinds, groups = dict.fromkeys(dropped, "drop"), X["store"] if is_grouped else None
    board = compare_models(X, y, cv=2, groups=groups, kinds=kinds, random_state=0)
    assert "reduced" not in str(board)
