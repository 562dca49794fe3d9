"""Validation features reach the booster as the training features do."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import clone, config_context
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from xgboost import XGBRegressor

from rmsle_trick import LogTargetRegressor, RMSLESearchCV, rmsle
from tests.support.models import make_halving_pipeline
from tests.support.searches import assert_same_search

BOOSTER = XGBRegressor(early_stopping_rounds=3, n_estimators=30)


def assert_stopped_on(model, X_val, y_val, **params):
    expected = rmsle(y_val, model.predict(X_val, **params))
    assert model.regressor_[-1].best_score == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()])
@pytest.mark.parametrize(
    "rescale",
    [lambda X: 100 * X + 500, lambda X: np.round(2 * X), lambda X: X / 5000 + 0.01],
    ids=["large", "integers", "small"],
)
def test_features_that_skipped_a_scaler_are_refused(regression_data, scaler, rescale):
    X, y = rescale(regression_data[0]), regression_data[1]
    X, y, X_val, y_val = X[:300], y[:300], X[300:], y[300:]
    inside = LogTargetRegressor(Pipeline([("scale", scaler), ("m", BOOSTER)]))
    with pytest.raises(ValueError, match="skipped a preprocessing step"):
        inside.fit(X, y, m__eval_set=[(X_val, y_val)])
    transformed = scaler.fit(X).transform(X_val)
    inside.fit(X, y, m__eval_set=[(transformed, y_val)], m__verbose=False)
    assert_stopped_on(inside, X_val, y_val)
    with pytest.raises(ValueError, match="X_val seems to be transformed already"):
        inside.fit(X, y, X_val=transformed, y_val=y_val)


def test_a_scaler_of_one_column_is_detected_inside(regression_data):
    X, y = regression_data
    X = X * [3, 1, 1]
    scale = make_column_transformer((StandardScaler(), [0]), remainder="passthrough")
    with pytest.raises(ValueError, match="eval_set are on another scale"):
        LogTargetRegressor(Pipeline([("scale", scale), ("m", BOOSTER)])).fit(
            X, y, m__eval_set=[(X[:200], y[:200])]
        )


@pytest.mark.parametrize("columns", [["t"], ["t", "price"], ["t", "price", "hour"]])
@pytest.mark.parametrize("validation_size", [12, 500, 1000])
def test_a_later_period_is_accepted(columns, validation_size):
    t = np.arange(1000 + validation_size)
    X = pd.DataFrame({"t": t, "price": 1.001**t, "hour": t % 24})[columns]
    y = 1.002**t * (1 + t % 24)
    model = LogTargetRegressor(make_pipeline(StandardScaler(), BOOSTER))
    model.fit(
        X[:1000], y[:1000], X_val=X[1000:], y_val=y[1000:], xgbregressor__verbose=False
    )
    assert_stopped_on(model, X[1000:], y[1000:])
    scaled = model.regressor_[0].transform(X[1000:])
    model.fit(X[:1000], y[:1000], xgbregressor__eval_set=[(scaled, y[1000:])])
    assert_stopped_on(model, X[1000:], y[1000:])


@pytest.mark.parametrize("rate", [0.01, -0.01])
def test_features_that_all_follow_a_steep_trend_are_accepted(rate):
    t = np.arange(1000)
    X, y = 1000 * np.exp(np.c_[rate * t, 1.1 * rate * t]), 50 + t % 7
    model = LogTargetRegressor(make_pipeline(StandardScaler(), BOOSTER))
    model.fit(X[:800], y[:800], X_val=X[800:], y_val=y[800:])
    assert_stopped_on(model, X[800:], y[800:])


class Shift(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None, offset=0):
        return self

    def transform(self, X, offset=0):
        return X + offset

    def fit_transform(self, X, y=None, offset=0):
        return X + offset


def test_routed_transform_metadata_reaches_the_validation_set(regression_data):
    X, y = regression_data
    with config_context(enable_metadata_routing=True):
        shift = Shift().set_fit_request(offset="by").set_transform_request(offset="by")
        model = LogTargetRegressor(make_pipeline(shift, clone(BOOSTER)))
        model.fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:], by=0.5)
        assert_stopped_on(model, X[300:], y[300:], by=0.5)
        model.set_params(regressor__xgbregressor__early_stopping_rounds=None)
        grid = {"regressor__xgbregressor__n_estimators": [3, 6]}
        assert assert_same_search(model, grid, X, y, by=0.5).n_fits_ == 2


def test_a_sampler_applies_to_the_training_rows_only(regression_data):
    X, y = regression_data
    model = LogTargetRegressor(make_halving_pipeline(StandardScaler(), BOOSTER))
    model.fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:])
    assert model.regressor_[1].n_samples_seen_ == 150
    assert_stopped_on(model, X[300:], y[300:])
    assert_same_search(model, {}, X, y, X_val=X[300:], y_val=y[300:])


@pytest.mark.skipif(not hasattr(Pipeline, "set_callbacks"), reason=sklearn.__version__)
def test_pipeline_callbacks_run(regression_data):
    from sklearn.callback import FitCallback

    class RecordTasks(FitCallback):
        tasks = []  # noqa: RUF012

        def on_fit_task_end(self, estimator, context):
            self.tasks.append(context.task_name)

    X, y = regression_data
    pipeline = make_pipeline(StandardScaler(), BOOSTER).set_callbacks(RecordTasks())
    model = LogTargetRegressor(pipeline).fit(X, y, X_val=X[:99], y_val=y[:99])
    assert RecordTasks.tasks.count("fit-final-estimator") == 1
    grid = {"regressor__xgbregressor__n_estimators": [2, 3]}
    RMSLESearchCV(model, grid, cv=2, refit=False).fit(X, y, X_val=X[:99], y_val=y[:99])
    assert RecordTasks.tasks.count("fit-final-estimator") == 5
