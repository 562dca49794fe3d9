"""A booster that asks for early stopping gets a validation set."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from numpy.testing import assert_array_equal
from sklearn import clone
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor
from xgboost.callback import EarlyStopping

from rmsle_trick import CalibratedLogRegressor, LogTargetRegressor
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
