"""Whatever is inside the wrapper must work in log units, and take no second log."""

from copy import deepcopy

import numpy as np
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import GradientBoostingRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from xgboost import XGBRegressor

from rmsle_trick import (
    CalibratedLogRegressor,
    LogTargetRegressor,
    RMSLESearchCV,
    TableEncoder,
    compare_models,
    rmsle,
    rmsle_scorer,
)
from tests.support.models import create_imputer

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")


class WrapperSubclass(LogTargetRegressor):
    pass


@pytest.mark.parametrize(
    "inner",
    [
        XGBRegressor(objective="reg:squaredlogerror"),
        make_pipeline(XGBRegressor(eval_metric=["mae", "rmsle"])),
        XGBRegressor(eval_metric=rmsle),
        CatBoostRegressor(eval_metric="MSLE"),
        GridSearchCV(Ridge(), {}, scoring=rmsle_scorer),
        GridSearchCV(Ridge(), {}, scoring="neg_root_mean_squared_log_error"),
        RMSLESearchCV(Ridge(), {}),
        CalibratedLogRegressor(),
        LogTargetRegressor(Ridge()),
        VotingRegressor([("a", WrapperSubclass())]),
        TransformedTargetRegressor(func=np.log1p, inverse_func=np.expm1),
        TransformedTargetRegressor(transformer=FunctionTransformer(np.log, np.exp)),
    ],
)
def test_a_second_log_is_refused(regression_data, inner):
    with pytest.raises(ValueError, match=r"second time.*Use RMSE"):
        LogTargetRegressor(inner).fit(*regression_data)


def test_compare_models_recognises_a_subclass(regression_data):
    board = compare_models(*regression_data, [WrapperSubclass(Ridge())])
    assert {entry.target for entry in board.entries} == {"log"}


def test_a_wrapper_may_impute_a_feature(regression_data):
    X, y = regression_data
    imputer = create_imputer(LogTargetRegressor(Ridge()))
    model = LogTargetRegressor(make_pipeline(imputer, Ridge())).fit(X + 9, y)
    assert rmsle(y, model.predict(X + 9)) < 0.35


@pytest.mark.parametrize(
    ("name", "create"),
    [
        ("base_score", lambda value: XGBRegressor(base_score=value, n_estimators=2)),
        ("constant", lambda value: DummyRegressor(strategy="constant", constant=value)),
        (
            "constant",
            lambda value: GradientBoostingRegressor(
                n_estimators=2, init=DummyRegressor(strategy="constant", constant=value)
            ),
        ),
    ],
)
def test_a_starting_value_must_be_in_log_units(regression_data, name, create):
    X, y = regression_data
    for value in (0.5, np.log1p(y.mean()), np.log1p(4 * y.max())):
        assert np.isfinite(LogTargetRegressor(create(value)).fit(X, y).predict(X)).all()
    with pytest.raises(ValueError, match=f"{name} must be in log units.*gives 100"):
        LogTargetRegressor(create(100)).fit(X, y)


def test_a_starting_value_in_a_grid_or_a_fit_parameter_is_refused(regression_data):
    search = RMSLESearchCV(LogTargetRegressor(), {"regressor__base_score": [4, 100]})
    with pytest.raises(ValueError, match=r"^base_score must be in log units"):
        search.fit(*regression_data)
    with pytest.raises(ValueError, match="intercept_init must be in log units"):
        LogTargetRegressor(SGDRegressor()).fit(*regression_data, intercept_init=[100])


BOOSTERS = {
    "xgboost": (XGBRegressor(n_estimators=5), "xgb_model", lambda m: m.get_booster()),
    "lightgbm": (
        LGBMRegressor(n_estimators=5, verbose=-1),
        "init_model",
        lambda m: m.booster_,
    ),
    "catboost": (
        CatBoostRegressor(5, 0.3, verbose=0, allow_writing_files=False),
        "init_model",
        lambda m: m,
    ),
}


@pytest.mark.parametrize("form", ["estimator", "native", "path"])
@pytest.mark.parametrize("library", BOOSTERS)
def test_an_initial_model_must_be_fitted_on_logs(
    regression_data, tmp_path, library, form
):
    X, y = regression_data
    booster, name, get_native = BOOSTERS[library]

    def continue_from(initial):
        value = initial if form == "estimator" else get_native(initial)
        if form == "path":
            value = str(tmp_path / "model.json")
            get_native(initial).save_model(value)
        pipeline = make_pipeline(StandardScaler(), booster)
        key = f"{pipeline.steps[-1][0]}__{name}"
        return LogTargetRegressor(pipeline).fit(X + 50, y, **{key: value})

    first = LogTargetRegressor(booster).fit(X, y)
    assert rmsle(y, continue_from(first.regressor_).predict(X + 50)) < rmsle(
        y, first.predict(X)
    )
    with pytest.raises(ValueError, match=f"{name} must be in log units"):
        continue_from(clone(booster).fit(X, y))
    models = (
        LogTargetRegressor(booster).fit(X, y, **{name: initial})
        for initial in (deepcopy(first), deepcopy(first.regressor_))
    )
    assert rmsle(*(model.predict(X) for model in models)) == 0
    with pytest.raises(TypeError, match=f"{name} must be a booster in log units"):
        LogTargetRegressor(booster).fit(X, y, **{name: clone(first)})


def test_a_frozen_model_must_be_fitted_on_logs(regression_data):
    X, y = regression_data
    LogTargetRegressor(FrozenEstimator(Ridge().fit(X, np.log1p(y)))).fit(X, y)
    with pytest.raises(ValueError, match="FrozenEstimator must be in log units"):
        LogTargetRegressor(FrozenEstimator(Ridge().fit(X, y))).fit(X, y)


def test_continuing_behind_an_encoder_needs_it_frozen(regression_data):
    X, y = regression_data
    pipeline = make_pipeline(TableEncoder(), XGBRegressor(n_estimators=5))
    first = LogTargetRegressor(pipeline).fit(X, y)
    params = {"xgbregressor__xgb_model": first.regressor_[-1]}
    with pytest.raises(ValueError, match=r"FrozenEstimator\(fitted_encoder\)"):
        LogTargetRegressor(pipeline).fit(X + 1, y, **params)
    steps = FrozenEstimator(first.regressor_[0]), XGBRegressor(learning_rate=0)
    second = LogTargetRegressor(make_pipeline(*steps)).fit(X + 1, y, **params)
    assert rmsle(first.predict(X), second.predict(X)) < 1e-6
