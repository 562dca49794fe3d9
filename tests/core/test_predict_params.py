import numpy as np
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.linear_model import BayesianRidge
from sklearn.pipeline import make_pipeline
from xgboost import XGBRegressor

from rmsle_trick import LogTargetRegressor, rmsle

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

XGB, LGBM = (
    XGBRegressor(n_estimators=5),
    LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1),
)


def create_catboost(**options):
    return CatBoostRegressor(5, verbose=0, allow_writing_files=False, **options)


@pytest.mark.parametrize(
    ("inner", "name", "refused", "allowed"),
    [
        (XGB, "output_margin", True, False),
        (XGB, "iteration_range", (1, 3), (0, 3)),
        (LGBM, "pred_leaf", True, False),
        (LGBM, "pred_contrib", True, False),
        (LGBM, "raw_score", True, False),
        (LGBM, "start_iteration", 1, 0),
        (create_catboost(), "prediction_type", "Exponent", "RawFormulaVal"),
        (create_catboost(), "ntree_start", 1, 0),
        (BayesianRidge(), "return_std", True, False),
    ],
)
def test_switches_are_refused_only_when_on(
    regression_data, inner, name, refused, allowed
):
    X, y = regression_data
    model = LogTargetRegressor(inner).fit(X, y)
    with pytest.raises(ValueError, match=f"{name}=.*regressor_"):
        model.predict(X, **{name: refused})
    expected = np.expm1(model.regressor_.predict(X, **{name: allowed}))
    assert_allclose(model.predict(X, **{name: allowed}), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("inner", "limit"),
    [(LGBM, {"num_iteration": 2}), (create_catboost(), {"ntree_end": 2})],
)
def test_end_limits_work(regression_data, inner, limit):
    X, y = regression_data
    model = LogTargetRegressor(inner).fit(X, y)
    assert rmsle(y, model.predict(X, **limit)) > rmsle(y, model.predict(X))


def test_an_aliased_switch_is_refused(regression_data):
    with config_context(enable_metadata_routing=True):
        inner = make_pipeline(BayesianRidge().set_predict_request(return_std="spread"))
        model = LogTargetRegressor(inner).fit(*regression_data)
        with pytest.raises(ValueError, match="spread=True"):
            model.predict(regression_data[0], spread=True)
        with pytest.raises(ValueError, match="return_cov=True"):
            model.predict(regression_data[0], return_cov=True)


def test_base_margin_is_in_log_units_and_needed_again(regression_data):
    X, y = regression_data
    margin = 4 + X[:, 0]
    model = LogTargetRegressor(XGB).fit(X, y, base_margin=margin)
    assert rmsle(y, model.predict(X, base_margin=margin)) < 0.35
    with pytest.raises(ValueError, match="predict needs base_margin"):
        model.predict(X)
    with pytest.raises(ValueError, match=r"base_margin must be .* log units"):
        model.predict(X, base_margin=y)
    with pytest.raises(ValueError, match=r"base_margin must be .* log units"):
        model.fit(X, y, base_margin=y)
    validation = {"X_val": X, "y_val": y, "base_margin": margin}
    with pytest.raises(ValueError, match="Pass base_margin_eval_set"):
        model.fit(X, y, **validation)
    with pytest.raises(ValueError, match="base_margin_eval_set must be"):
        model.fit(X, y, **validation, base_margin_eval_set=[y])
    assert model.fit(X, y).predict(X).shape == y.shape


def test_a_true_offset_may_exceed_the_log_target(regression_data):
    X, y = regression_data
    log_population = np.full(len(y), np.log(1e9))
    model = LogTargetRegressor(XGBRegressor()).fit(X, y, base_margin=log_population)
    assert rmsle(y, model.predict(X, base_margin=log_population)) < 0.3


def test_a_variance_column_is_refused(regression_data):
    model = LogTargetRegressor(create_catboost(loss_function="RMSEWithUncertainty"))
    with pytest.raises(ValueError, match=r"shape \(400, 2\).*regressor_"):
        model.fit(*regression_data).predict(regression_data[0])


@pytest.mark.parametrize(
    "inner",
    [
        XGBRegressor(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]),
        create_catboost(loss_function="MultiQuantile:alpha=0.1,0.9"),
    ],
)
def test_quantiles_of_one_target_work(regression_data, inner):
    X, y = regression_data
    low, high = LogTargetRegressor(inner).fit(X, y).predict(X).T
    assert 0.6 < np.mean((low <= y) & (y <= high)) < 0.95


@pytest.mark.parametrize("loss", ["RMSE", "Poisson", "Tweedie:variance_power=1.5"])
def test_catboost_stages_end_at_the_prediction(regression_data, loss):
    X, y = regression_data
    model = LogTargetRegressor(create_catboost(loss_function=loss)).fit(X, y)
    *_, last = model.staged_predict(X)
    assert_allclose(last, model.predict(X))
    other_type = "Exponent" if loss == "RMSE" else "RawFormulaVal"
    with pytest.raises(ValueError, match="does not support prediction_type"):
        model.predict(X, prediction_type=other_type)
