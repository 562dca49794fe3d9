import os
import pickle
from concurrent.futures import BrokenExecutor

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from scipy.stats import loguniform
from sklearn import config_context, model_selection
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from xgboost import XGBRegressor

from rmsle_trick import LogTargetRegressor, RMSLESearchCV, rmsle_scorer
from rmsle_trick._cross_validation._libraries import limit_threads
from tests.support.searches import assert_same_search

MODEL, GRID = LogTargetRegressor(Ridge()), {"regressor__alpha": [1e4, 1, 300, 1]}
SHUFFLED = KFold(shuffle=True, random_state=0)
FIRST_HALF = np.arange(400) < 200


@pytest.mark.parametrize(
    "cv",
    [
        None,
        SHUFFLED,
        TimeSeriesSplit(3),
        model_selection.ShuffleSplit(2, random_state=0),
        model_selection.PredefinedSplit(np.arange(400) % 3 - 1),
        [(FIRST_HALF, ~FIRST_HALF)],
    ],
)
def test_any_splitter(regression_data, cv):
    X, y = regression_data
    index = np.arange(400)[::-1]
    assert_same_search(MODEL, GRID, pd.DataFrame(X, index), pd.Series(y, index), cv)


@pytest.mark.parametrize("routing", [False, True])
def test_groups(regression_data, routing):
    with config_context(enable_metadata_routing=routing):
        assert_same_search(
            MODEL, GRID, *regression_data, GroupKFold(), groups=np.arange(400) % 9
        )


def test_weights_reach_fits_and_scores_without_routing(regression_data, weights):
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        ridge = Ridge().set_fit_request(sample_weight=True)
        model = make_pipeline(scaler, LogTargetRegressor(ridge))
        grid = {"logtargetregressor__regressor__alpha": [1, 300]}
        routed = assert_same_search(
            model, grid, *regression_data, sample_weight=weights
        )
    plain = RMSLESearchCV(model, grid, cv=2).fit(
        *regression_data, sample_weight=list(weights)
    )
    assert plain.best_score_ == routed.best_score_
    assert (
        plain.best_score_
        != RMSLESearchCV(model, grid, cv=2).fit(*regression_data).best_score_
    )


def test_prefixed_parameters_reach_their_steps(regression_data, weights):
    model = make_pipeline(StandardScaler(), Ridge())
    params = {"standardscaler__sample_weight": weights, "ridge__sample_weight": weights}
    assert_same_search(model, {"ridge__alpha": [1, 300]}, *regression_data, **params)


def test_precomputed_kernel(regression_data):
    X, y = regression_data
    model = LogTargetRegressor(SVR(kernel="precomputed"))
    assert_same_search(model, {"regressor__C": [0.001, 0.1]}, X @ X.T, y)


def test_nests_in_cross_val_score(regression_data):
    search, reference = (
        RMSLESearchCV(MODEL, GRID),
        GridSearchCV(MODEL, GRID, scoring=rmsle_scorer),
    )
    scores = [
        model_selection.cross_val_score(s, *regression_data)
        for s in (search, reference)
    ]
    assert_allclose(*scores)


def test_samples_as_randomized_search_does(regression_data):
    grid, options = (
        {"regressor__alpha": loguniform(1, 1e4)},
        {"n_iter": 4, "random_state": 1},
    )
    reference = model_selection.RandomizedSearchCV(
        MODEL, grid, scoring=rmsle_scorer, **options
    )
    search = RMSLESearchCV(MODEL, grid, **options)
    actual, expected = (
        s.fit(*regression_data).cv_results_ for s in (search, reference)
    )
    assert actual["params"] == expected["params"]
    assert_allclose(actual["mean_test_score"], expected["mean_test_score"], rtol=1e-9)


def test_refit_can_be_off_or_a_callable(regression_data):
    search = RMSLESearchCV(MODEL, GRID, refit=lambda table: 2).fit(*regression_data)
    assert search.best_estimator_.regressor.alpha == 300
    search.set_params(refit=False).fit(*regression_data)
    assert search.best_index_ == 1
    assert not hasattr(search, "predict")
    assert not hasattr(search, "best_estimator_")


@pytest.mark.parametrize("racing", [False, True])
@pytest.mark.parametrize("error_score", [np.nan, -9])
def test_a_failed_candidate_behaves_as_in_grid_search(
    regression_data, error_score, racing
):
    model, grid = XGBRegressor(), {"n_estimators": [2, 3], "max_depth": [2, -5]}
    search = RMSLESearchCV(model, grid, error_score=error_score, racing=racing)
    with pytest.warns(FitFailedWarning, match="10 fits failed out of"):
        search.fit(*regression_data)
    reference = GridSearchCV(model, grid, error_score=error_score, scoring=rmsle_scorer)
    with pytest.warns(Warning, match="fits failed|non-finite"):
        reference.fit(*regression_data)
    assert search.best_index_ == reference.best_index_
    assert sorted(search.errors_) == [2, 3]
    for key in ("mean_test_score", "rank_test_score")[: 1 if racing else 2]:
        assert_allclose(search.cv_results_[key][2:], reference.cv_results_[key][2:])


def test_a_failed_search_says_why_and_changes_nothing(regression_data):
    X, y = regression_data
    search = RMSLESearchCV(MODEL, GRID).fit(X, y)
    before = pickle.dumps(search)
    with pytest.raises(ValueError, match=r"(?s)All the 20 fits failed.*NaN"):
        search.fit(X * np.nan, y)
    assert pickle.dumps(search) == before
    with pytest.raises(ValueError, match=r"^Input X contains NaN"):
        search.set_params(error_score="raise").fit(X * np.nan, y)


@pytest.mark.parametrize(
    ("model", "name", "message"),
    [
        (MODEL, "regressor__alpah", "Invalid parameter 'alpah'"),
        (MODEL, "alpha", "Invalid parameter 'alpha'"),
        (LogTargetRegressor(), "regressor__max_dept", "Did you mean 'max_depth'"),
        (XGBRegressor(), "regressor__max_depth", "XGBRegressor has no"),
        (make_pipeline(LGBMRegressor()), "lgbmregressor__num_leafs", "'num_leaves'"),
        (CatBoostRegressor(), "dept", "Did you mean 'depth'"),
    ],
)
def test_a_misspelt_name_is_refused_before_any_fit(model, name, message):
    with pytest.raises(ValueError, match=message):
        RMSLESearchCV(model, {name: [1]}).fit(["no model takes this"] * 9, range(9))


def test_invalid_targets_and_weights_are_refused_before_any_fit(regression_data):
    X, y = regression_data
    with pytest.raises(ValueError, match=r"^y has a negative value"):
        RMSLESearchCV(Ridge(), {}).fit(X, -y)
    with pytest.raises(ValueError, match=r"^sample_weight has a negative value"):
        RMSLESearchCV(Ridge(), {}).fit(X, y, sample_weight=-y)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        RMSLESearchCV(Ridge(), {}).fit(X, y[1:])


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_verbose_shows_a_finished_bar(regression_data, capsys, n_jobs):
    RMSLESearchCV(MODEL, GRID, verbose=1, n_jobs=n_jobs, racing=True).fit(
        *regression_data
    )
    assert "100%" in capsys.readouterr().err


def test_workers_limit_only_models_that_would_use_every_core():
    models = [XGBRegressor(), LGBMRegressor(), RandomForestRegressor(n_jobs=-1)]
    models += [XGBRegressor(n_jobs=7), RandomForestRegressor(), CatBoostRegressor()]
    for model in models:
        limit_threads(make_pipeline(LogTargetRegressor(model)), 3)
    assert [m.n_jobs for m in models[:-1]] == [3, 3, 3, 7, None]
    assert models[-1].get_params()["thread_count"] == 3


def run_race(regression_data, cv, model=MODEL, grid=GRID):
    return RMSLESearchCV(model, grid, cv=cv, racing=True).fit(*regression_data)


@pytest.mark.parametrize(("cv", "folds_before_dropping"), [(SHUFFLED, 1), (KFold(), 2)])
def test_racing_eliminates_after_one_fold_only_if_shuffled(
    regression_data, cv, folds_before_dropping
):
    search, exact = (
        run_race(regression_data, cv),
        RMSLESearchCV(MODEL, GRID, cv=cv).fit(*regression_data),
    )
    table = search.cv_results_
    assert table["dropped"].tolist() == [True, False, True, False]
    assert table["rank_test_score"].tolist() == [4, 1, 3, 1]
    assert np.isnan(table["mean_test_score"][0])
    assert (
        np.isfinite([table[f"split{i}_test_score"][0] for i in range(5)]).sum()
        == folds_before_dropping
    )
    assert search.best_score_ == pytest.approx(exact.best_score_, rel=1e-12)


def test_racing_drops_nothing_on_tiny_folds(regression_data):
    X, y = regression_data
    assert not run_race((X[:20], y[:20]), SHUFFLED).cv_results_["dropped"].any()


class FailsOnOneFold(RegressorMixin, BaseEstimator):
    """Off by `factor`; with a factor of 1, fails on the fold that holds row 0."""

    def __init__(self, factor=1):
        self.factor = factor

    def fit(self, X, y):
        return self

    def predict(self, X):
        return X[:, 0] * (np.nan if self.factor == 1 and 1 in X else self.factor)


def test_racing_restores_candidates_if_the_leader_fails():
    y = np.arange(1.0, 401)
    with pytest.warns(UserWarning, match="1 scorings failed"):
        search = run_race(
            (y[:, None], y), KFold(), FailsOnOneFold(), {"factor": [1, 2, 9]}
        )
    assert search.cv_results_["rank_test_score"].tolist() == [3, 1, 2]
    assert search.best_score_ == pytest.approx(-np.log(2), abs=0.02)


class CollapsesOnOneFold(FailsOnOneFold):
    def predict(self, X):
        return X[:, 0] * (1000 if self.factor == 1 and 1 in X else self.factor)


@pytest.mark.parametrize("cv", [KFold(), KFold(shuffle=True, random_state=1)])
def test_racing_restores_candidates_if_the_leader_collapses(cv):
    y = np.arange(1.0, 401)
    assert 0 not in list(cv.split(y))[-1][1]
    search = run_race(
        (y[:, None], y), cv, CollapsesOnOneFold(), {"factor": [1, 2, 900]}
    )
    assert search.best_params_ == {"factor": 2}
    assert search.cv_results_["dropped"].tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("cv", "expected"), [(SHUFFLED, [20, 7, 2, 1, 1]), (KFold(), [20] * 5)]
)
def test_racing_halves_close_candidates_only_on_shuffled_folds(cv, expected):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 1)), rng.lognormal(3, 1, 2000)
    table = run_race(
        (X, y), cv, grid={"regressor__alpha": np.arange(1, 21)}
    ).cv_results_
    counts = [np.isfinite(table[f"split{i}_test_score"]).sum() for i in (4, 3, 2, 1, 0)]
    assert counts == expected


class Interrupts(Ridge):
    def fit(self, X, y):
        if self.alpha == 2:
            raise KeyboardInterrupt
        if self.alpha == 3:
            os._exit(1)
        return super().fit(X, y)


@pytest.mark.parametrize(
    ("alpha", "n_jobs", "error"), [(2, None, KeyboardInterrupt), (3, 2, BrokenExecutor)]
)
def test_an_interrupted_search_changes_nothing(regression_data, alpha, n_jobs, error):
    search = RMSLESearchCV(Interrupts(), {"alpha": [1]}).fit(*regression_data)
    search.set_params(param_grid={"alpha": [alpha, 1]}, n_jobs=n_jobs, racing=True)
    before = pickle.dumps(search)
    with pytest.raises(error):
        search.fit(*regression_data)
    assert pickle.dumps(search) == before


def test_a_distribution_needs_n_iter(regression_data):
    with pytest.raises(TypeError, match="alpha is a distribution: set n_iter"):
        RMSLESearchCV(Ridge(), {"alpha": loguniform(1, 9)}).fit(*regression_data)


def test_a_missing_group_is_named(regression_data):
    groups = [None, *range(399)]
    with pytest.raises(ValueError, match="groups has a missing value in 1 row"):
        RMSLESearchCV(Ridge(), {}).fit(*regression_data, groups=groups)
