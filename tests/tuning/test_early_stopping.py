import lightgbm
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

from rmsle_trick import LogTargetRegressor, RMSLESearchCV, rmsle_scorer
from tests.support.models import make_halving_pipeline

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

CV = KFold(3, shuffle=True, random_state=0)
QUIET = {"silent": True, "allow_writing_files": False, "thread_count": 1}
BOOSTERS = {
    "xgboost": XGBRegressor(n_estimators=500, subsample=0.8, n_jobs=1),
    "lightgbm": lightgbm.LGBMRegressor(n_estimators=500, verbose=-1, n_jobs=1),
    "catboost": CatBoostRegressor(500, depth=3, **QUIET),
    "gradient boosting": GradientBoostingRegressor(n_estimators=500, random_state=0),
    "histogram": HistGradientBoostingRegressor(max_iter=500, max_depth=3),
    # Outside the allowlists, so the chosen count is scored by separate fits.
    "xgboost approx": XGBRegressor(n_estimators=500, tree_method="approx", n_jobs=1),
    "lightgbm goss": lightgbm.LGBMRegressor(
        n_estimators=500, data_sample_strategy="goss", verbose=-1, n_jobs=1
    ),
}
# layout: (function of the booster, prefix of its parameters)
LAYOUTS = {
    "raw": (lambda booster: booster, ""),
    "wrapped": (LogTargetRegressor, "regressor__"),
    "pipelines": (
        lambda booster: make_pipeline(
            StandardScaler(),
            LogTargetRegressor(make_pipeline(StandardScaler(), booster)),
        ),
        "logtargetregressor__regressor__{}__",
    ),
}


def assert_scores_are_reproducible(search, X, y):
    table = search.cv_results_
    for params, score in zip(table["params"], table["mean_test_score"], strict=True):
        if not np.isnan(score):
            model = clone(search.estimator).set_params(**params)
            scores = cross_val_score(model, X, y, cv=search.cv, scoring=rmsle_scorer)
            assert score == pytest.approx(scores.mean(), abs=1e-9)
    best = clone(search.estimator).set_params(**search.best_params_).fit(X, y)
    assert_array_equal(search.predict(X), best.predict(X))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", BOOSTERS)
def test_scores_are_those_of_the_chosen_count(regression_data, name, layout):
    wrap, prefix = LAYOUTS[layout]
    prefix = prefix.format(type(BOOSTERS[name]).__name__.lower())
    search = RMSLESearchCV(
        wrap(BOOSTERS[name]),
        {f"{prefix}learning_rate": [0.25, 0.5]},
        cv=CV,
        early_stopping_rounds=8,
        racing=layout == "pipelines",
    ).fit(*regression_data)
    (key,) = search.best_params_.keys() - search.param_grid.keys()
    assert 1 < search.best_params_[key] < 300
    assert (
        search.cv_results_[f"param_{key}"][search.best_index_]
        == search.best_params_[key]
    )
    assert_scores_are_reproducible(search, *regression_data)


@pytest.mark.parametrize("cv", [CV, TimeSeriesSplit(3)])
@pytest.mark.parametrize("seed", range(4))
def test_the_count_minimises_the_mean_rmsle(regression_data, cv, seed):
    booster = XGBRegressor(
        n_estimators=300,
        learning_rate=0.08,
        max_depth=2,
        subsample=0.5,
        random_state=seed,
    )
    model = LogTargetRegressor(booster)
    search = RMSLESearchCV(model, {}, cv=cv, early_stopping_rounds=25).fit(
        *regression_data
    )
    every_count = RMSLESearchCV(
        model, {"regressor__n_estimators": range(1, 301)}, cv=cv
    )
    assert search.best_score_ == pytest.approx(
        every_count.fit(*regression_data).best_score_, rel=0.005
    )


def test_a_fold_that_stopped_too_soon_is_extended():
    rng = np.random.default_rng(0)
    X = rng.random((900, 1))
    y = np.exp(3 * X[:, 0])
    y[600:] = y.mean()  # The fold that runs first is best after very few trees.
    splits = [
        (np.arange(300), np.arange(start, stop))
        for start, stop in [(300, 400), (400, 500), (500, 600), (600, 900)]
    ]
    model = LogTargetRegressor(XGBRegressor(n_estimators=200, learning_rate=0.1))
    search = RMSLESearchCV(model, {}, cv=splits, early_stopping_rounds=3).fit(X, y)
    assert search.best_params_["regressor__n_estimators"] > 30
    assert search.n_fits_ == 5
    assert_scores_are_reproducible(search, X, y)


def test_the_estimators_count_is_the_limit(regression_data):
    grid = {"regressor__n_estimators": [3, 12], "regressor__learning_rate": [0.01]}
    search = RMSLESearchCV(LogTargetRegressor(), grid, early_stopping_rounds=5)
    table = search.fit(*regression_data).cv_results_
    assert table["param_regressor__n_estimators"].tolist() == [3, 12]


def test_catboost_with_categories_and_an_automatic_rate(regression_data):
    X, y = regression_data
    X = pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 1] > 0, "high", "low")})
    booster = CatBoostRegressor(n_estimators=60, depth=2, cat_features=("b",), **QUIET)
    search = RMSLESearchCV(
        LogTargetRegressor(booster), {}, cv=CV, early_stopping_rounds=5
    )
    assert list(search.fit(X, y).best_params_) == ["regressor__n_estimators"]
    assert_scores_are_reproducible(search, X, y)


def test_a_sampling_pipeline_and_a_scorer_of_models(regression_data):
    model = make_halving_pipeline(LogTargetRegressor())
    scoring = {
        "rmsle": rmsle_scorer,
        "trees": lambda m, X, y: m[-1].regressor_.n_estimators,
    }
    search = RMSLESearchCV(
        model, {}, cv=CV, scoring=scoring, refit="rmsle", early_stopping_rounds=5
    )
    table = search.fit(*regression_data).cv_results_
    assert table["mean_test_trees"].tolist() == list(search.best_params_.values())
    best = clone(model).set_params(**search.best_params_)
    expected = cross_val_score(best, *regression_data, cv=CV, scoring=rmsle_scorer)
    assert_allclose(search.best_score_, expected.mean())


@pytest.mark.filterwarnings("ignore:.*dart.* deprecated")
@pytest.mark.parametrize("racing", [False, True])
@pytest.mark.parametrize(
    ("booster", "grid"),
    [
        (
            lightgbm.LGBMRegressor(n_estimators=60, verbose=-1, n_jobs=1),
            {"boosting_type": ["gbdt", "dart"]},
        ),
        (
            XGBRegressor(n_estimators=30, booster="dart", rate_drop=0, n_jobs=1),
            {"rate_drop": [0, 0.3]},
        ),
        (CatBoostRegressor(60, depth=2, **QUIET), {"model_shrink_rate": [0, 0.1]}),
    ],
)
def test_a_booster_that_rescales_its_trees_keeps_its_count(
    regression_data, booster, grid, racing
):
    search = RMSLESearchCV(booster, grid, cv=CV, early_stopping_rounds=3, racing=racing)
    search.fit(*regression_data)
    assert [len(params) for params in search.cv_results_["params"]] == [2, 1]
    assert_scores_are_reproducible(search, *regression_data)


@pytest.mark.filterwarnings("ignore:Found `")
@pytest.mark.parametrize("alias", ["num_iterations", "num_boost_round", "nrounds"])
def test_an_alias_of_the_tree_count_gets_the_chosen_count(regression_data, alias):
    booster = lightgbm.LGBMRegressor(learning_rate=0.5, verbose=-1, **{alias: 300})
    search = RMSLESearchCV(
        LogTargetRegressor(booster), {}, cv=CV, early_stopping_rounds=5
    ).fit(*regression_data)
    tree_count = search.best_estimator_.regressor_.booster_.num_trees()
    assert search.best_params_ == {f"regressor__{alias}": tree_count}
    assert tree_count < 100
    assert_scores_are_reproducible(search, *regression_data)


def test_a_callable_refit_cannot_pick_an_eliminated_candidate(regression_data):
    search = RMSLESearchCV(
        LogTargetRegressor(),
        {"regressor__learning_rate": [0.1, 1e-4]},
        cv=CV,
        racing=True,
        refit=lambda table: np.argmax(table["mean_test_score"]),
    )
    with pytest.raises(ValueError, match="candidate 1, which racing eliminated"):
        search.fit(*regression_data)


def test_workers_do_not_change_the_result(regression_data):
    grid = {"regressor__max_depth": [1, 2, 3, 4], "regressor__subsample": [0.5, 0.7, 1]}
    search = RMSLESearchCV(
        LogTargetRegressor(), grid, cv=CV, racing=True, early_stopping_rounds=5
    )
    serial, parallel = (
        clone(search).set_params(n_jobs=n).fit(*regression_data) for n in (1, 2)
    )
    assert serial.cv_results_["params"] == parallel.cv_results_["params"]
    assert serial.best_score_ == pytest.approx(parallel.best_score_, rel=1e-12)


def test_a_failed_candidate_gets_no_count(regression_data):
    search = RMSLESearchCV(
        XGBRegressor(), {"max_depth": [2, -5]}, early_stopping_rounds=3
    )
    with pytest.warns(Warning, match="5 fits failed"):
        search.fit(*regression_data)
    assert search.cv_results_["param_n_estimators"].mask.tolist() == [False, True]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (RandomForestRegressor(), {}, "got RandomForestRegressor"),
        (XGBRegressor(early_stopping_rounds=5), {}, "Remove XGBRegressor's own"),
        (XGBRegressor(), {"early_stopping_rounds": 0}, "positive integer; got 0"),
        (XGBRegressor(), {"scoring": "r2"}, "refit cannot use another metric"),
    ],
)
def test_invalid_combinations_are_refused(regression_data, model, options, message):
    search = RMSLESearchCV(model, {}, **{"early_stopping_rounds": 5, **options})
    with pytest.raises((ValueError, TypeError), match=message):
        search.fit(*regression_data)


@pytest.mark.filterwarnings("ignore:Found `")
def test_an_alias_in_the_grid_limits_its_own_candidates(regression_data):
    booster = lightgbm.LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1)
    grid = [{"num_iterations": [12]}, {"max_depth": [2]}]
    search = RMSLESearchCV(booster, grid, cv=CV, early_stopping_rounds=5)
    assert search.fit(*regression_data).cv_results_["params"] == [
        {"num_iterations": 12},
        {"max_depth": 2, "n_estimators": 5},
    ]
    assert_scores_are_reproducible(search, *regression_data)
