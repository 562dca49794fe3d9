"""A booster that asks for early stopping gets a validation set."""

from functools import partial
from typing import ClassVar

import lightgbm
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from numpy.testing import assert_array_equal
from sklearn import clone, config_context
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor
from xgboost.callback import EarlyStopping

from rmsle_trick import (
    CalibratedLogRegressor,
    GroupTimeSeriesSplit,
    LogTargetRegressor,
    RMSLESearchCV,
    rmsle,
)
from tests.support.searches import assert_same_search

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

LGBM = lightgbm.LGBMRegressor(n_estimators=500, verbose=-1, random_state=3, n_jobs=1)
CATBOOST = CatBoostRegressor(
    500, 0.5, random_seed=3, silent=True, allow_writing_files=False
)
CASES = {
    "xgboost": (XGBRegressor(early_stopping_rounds=3, random_state=3), {}),
    "xgboost callback": (
        XGBRegressor(callbacks=[EarlyStopping(rounds=3, save_best=True)], seed=3),
        {},
    ),
    "lightgbm": (clone(LGBM).set_params(early_stopping_round=3), {}),
    "lightgbm callback": (
        LGBM,
        {"callbacks": [lightgbm.early_stopping(3, verbose=False)]},
    ),
    "catboost": (clone(CATBOOST).set_params(early_stopping_rounds=3), {}),
    "catboost fit": (CATBOOST, {"early_stopping_rounds": 3}),
}


@pytest.mark.parametrize("in_pipeline", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_equals_a_manual_split_by_the_boosters_seed(
    regression_data, weights, capsys, name, in_pipeline
):
    X, y = regression_data
    booster, params = CASES[name]
    if in_pipeline:
        params = {
            f"{type(booster).__name__.lower()}__{k}": v for k, v in params.items()
        }
        booster = make_pipeline(StandardScaler(), booster)
    model = LogTargetRegressor(booster, validation_fraction=0.2)
    actual = model.fit(X, y, weights, **params).predict(X)
    assert "rmse" not in capsys.readouterr().out
    a, b = map(np.sort, train_test_split(np.arange(400), test_size=0.2, random_state=3))
    model.fit(
        X[a],
        y[a],
        weights[a],
        X_val=X[b],
        y_val=y[b],
        sample_weight_val=weights[b],
        **params,
    )
    assert_array_equal(actual, model.predict(X))


def test_works_in_searches_and_the_calibrator_on_a_table(regression_data):
    X, y = pd.DataFrame(regression_data[0]).assign(city="a"), regression_data[1]
    grid = {
        "regressor__early_stopping_rounds": [None, 2],
        "regressor__n_estimators": [5, 90],
    }
    search = assert_same_search(LogTargetRegressor(), grid, X, y)
    assert search.n_fits_ == 4
    model = CalibratedLogRegressor(
        LogTargetRegressor(CASES["xgboost"][0]), random_state=0
    )
    assert model.fit(X, y).estimator_.regressor_.best_iteration < 50


def test_the_margin_is_split_too(regression_data):
    X, y = regression_data
    model = LogTargetRegressor(CASES["xgboost"][0]).fit(
        X[:, 1:], y, base_margin=4 + X[:, 0]
    )
    assert model.regressor_.best_score < 0.4


def test_the_fraction_is_checked_and_none_holds_out_nothing(regression_data):
    with pytest.raises(ValueError, match=r"validation_fraction must be .* got 10"):
        LogTargetRegressor(validation_fraction=10).fit(*regression_data)
    with pytest.raises(ValueError, match="at least 1 validation dataset"):
        LogTargetRegressor(CASES["xgboost"][0], validation_fraction=None).fit(
            *regression_data
        )


class RecordingBooster(XGBRegressor):
    """Records the first feature of its training rows and of its hold-out."""

    calls: ClassVar = []

    def fit(self, X, y, eval_set=None, verbose=None):
        self.calls.append((X[:, 0], eval_set[0][0][:, 0]))
        return super().fit(X, y, eval_set=eval_set, verbose=False)


@pytest.mark.parametrize("cv", [3, GroupTimeSeriesSplit(3)])
@pytest.mark.parametrize("in_pipeline", [False, True])
@pytest.mark.parametrize(
    "tool", [partial(RMSLESearchCV, param_grid={}), CalibratedLogRegressor]
)
def test_the_hold_out_keeps_groups_whole_or_takes_the_last_periods(
    regression_data, tool, in_pipeline, cv
):
    groups = np.random.default_rng(0).integers(40, size=400)
    X, y = np.c_[groups, regression_data[0]], regression_data[1]
    model = LogTargetRegressor(RecordingBooster(early_stopping_rounds=2))
    RecordingBooster.calls.clear()
    tool(make_pipeline(model) if in_pipeline else model, cv=cv).fit(X, y, groups=groups)
    # The calibrator adds shuffled folds to folds by period, which count here too.
    assert len(RecordingBooster.calls) >= 4
    for train, held_out in RecordingBooster.calls:
        assert not set(train) & set(held_out)
        assert cv == 3 or train.max() < held_out.min()
        assert 0.03 < len(held_out) / len(train) < 0.3


def test_weights_that_only_a_scaler_requests_do_not_weight_the_hold_out(
    regression_data, weights
):
    X, y = regression_data
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        booster = clone(CASES["xgboost"][0]).set_fit_request(sample_weight=False)
        model = LogTargetRegressor(make_pipeline(scaler, booster)).fit(X, y, weights)
    _, rows = train_test_split(np.arange(400), test_size=0.1, random_state=3)
    expected = rmsle(y[rows], model.predict(X[rows]))
    assert model.regressor_[-1].best_score == pytest.approx(expected, rel=1e-5)


def test_a_generator_seeds_the_hold_out(regression_data):
    booster = clone(CASES["lightgbm"][0]).set_params(
        random_state=np.random.default_rng(0)
    )
    X, y = regression_data
    assert_array_equal(
        *(LogTargetRegressor(booster).fit(X, y).predict(X) for _ in range(2))
    )
