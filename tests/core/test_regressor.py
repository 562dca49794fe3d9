import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray
from catboost import CatBoostRegressor
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

from rmsle_trick import LogTargetRegressor, rmsle
from tests.support.inputs import CONTAINERS, INVALID_TARGETS

ROWS = [[0], [1], [2]]


class IdentityRegressor(RegressorMixin, BaseEstimator):
    """Predicts X itself, so that a test chooses the inner output."""

    def fit(self, X, y):
        self.X_ = X
        return self

    def predict(self, X):
        return X


def fit_identity(**options):
    return LogTargetRegressor(IdentityRegressor(), **options).fit(ROWS, [1, 2, 30])


@given(
    y=arrays(float, st.sampled_from([8, (8, 1), (8, 2)]), elements=st.floats(1, 1e9))
)
def test_agrees_with_transformed_target_regressor(y):
    X = np.random.default_rng(0).normal(size=(8, 2))
    reference = TransformedTargetRegressor(
        Ridge(), func=np.log1p, inverse_func=np.expm1
    )
    actual = LogTargetRegressor(Ridge()).fit(X, y).predict(X)
    assert actual.shape == y.shape
    assert_allclose(
        actual.ravel(), np.maximum(reference.fit(X, y).predict(X), 0).ravel()
    )


@given(arrays(float, 5, elements=st.floats(max_value=709, allow_nan=False)))
def test_predictions_are_clipped_expm1(output):
    assert_allclose(
        fit_identity(max_prediction=np.inf).predict(output),
        np.maximum(np.expm1(output), 0),
        1e-14,
    )


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_container_is_logged_in_float64(container):
    model = LogTargetRegressor(DummyRegressor()).fit(
        ROWS, CONTAINERS[container]([100] * 3)
    )
    assert_allclose(model.predict(ROWS), 100, rtol=1e-14)


@pytest.mark.parametrize("case", INVALID_TARGETS)
def test_invalid_targets_are_refused(case):
    y, message = INVALID_TARGETS[case]
    with pytest.raises((ValueError, TypeError), match=f"y .*{message}"):
        LogTargetRegressor(Ridge()).fit(ROWS, y)


@pytest.mark.parametrize("w", [[1, -1, 1], [1, np.nan, 1], [0, 0, 0], [1, 1]])
def test_invalid_weights_are_refused(w):
    with pytest.raises(ValueError, match="sample_weight"):
        LogTargetRegressor().fit(ROWS, [1, 2, 3], w)


def test_weights_reach_the_model_or_are_refused(regression_data, weights):
    X, y = regression_data
    expected = Ridge().fit(X, np.log1p(y), weights).coef_
    assert_array_equal(LogTargetRegressor(Ridge()).fit(X, y, weights).coef_, expected)
    with pytest.raises(TypeError, match="KNeighborsRegressor does not take sample_w"):
        LogTargetRegressor(KNeighborsRegressor()).fit(X, y, weights)


@pytest.mark.parametrize("scale", [1e308, 1e-300])
def test_extreme_weights_act_as_the_weights_rescaled(regression_data, weights, scale):
    weights /= weights.max()
    huge = LogTargetRegressor().fit(*regression_data, weights * scale)
    plain = LogTargetRegressor().fit(*regression_data, weights)
    assert_allclose(huge.predict(regression_data[0]), plain.predict(regression_data[0]))


@pytest.mark.parametrize(
    "regressor", [None, make_pipeline(StandardScaler(), XGBRegressor())]
)
def test_weights_that_allow_no_split_are_refused(regression_data, weights, regressor):
    X, y = regression_data
    weights /= weights.sum()
    assert np.ptp(XGBRegressor().fit(X, y, sample_weight=weights).predict(X)) == 0
    with pytest.raises(ValueError, match=r"sums to 1, .* Divide the weights by their"):
        LogTargetRegressor(regressor).fit(X, y, weights)


@pytest.mark.filterwarnings("ignore:.*gblinear")
@pytest.mark.parametrize(
    "params",
    [{"min_child_weight": 0}, {"min_child_weight": 0.01}, {"booster": "gblinear"}],
)
def test_small_weights_pass_if_the_booster_can_learn(regression_data, weights, params):
    X, y = regression_data
    model = LogTargetRegressor(XGBRegressor(**params))
    assert rmsle(y, model.fit(X, y, weights / weights.sum()).predict(X)) < 0.5


def test_zero_heavy_target_is_never_predicted_below_zero(regression_data):
    X, y = regression_data
    model = LogTargetRegressor().fit(X, np.where(X[:, 2] > 0, y, 0))
    assert model.regressor_.predict(X).min() < 0
    assert model.predict(X).min() == 0


def test_float32_output_is_exponentiated_in_float64():
    assert_allclose(
        fit_identity(max_prediction=np.inf).predict(np.float32([100])),
        np.expm1(100.0),
        rtol=1e-15,
    )


def test_overflow_is_finite_with_one_warning():
    with pytest.warns(RuntimeWarning, match="max_prediction") as caught:
        actual = fit_identity(max_prediction=np.inf).predict([800, np.inf, -np.inf])
    assert len(caught) == 1
    assert_allclose(actual, [1.79e308, 1.79e308, 0], rtol=0.01)


def test_default_bound_is_a_thousand_times_the_largest_target():
    model = fit_identity()
    assert_allclose(model.predict(np.log1p([30_998])), 30_998)
    with pytest.warns(
        RuntimeWarning, match="30999 in 2 of 3 rows.*position 1"
    ) as caught:
        actual = model.predict([0, 11, 700])
    assert [warning.filename for warning in caught] == [__file__]
    assert_array_equal(actual, [0, 30_999, 30_999])
    model.fit(ROWS, [[1, 9], [2, 5], [3, 0]])
    with pytest.warns(RuntimeWarning, match="in 1 of 2 rows"):
        assert_array_equal(model.predict([[50, 50], [0, 0]]), [[3999, 9999], [0, 0]])


def test_a_mistyped_latitude_gives_a_bounded_price(data_directory):
    table = pd.read_csv(data_directory / "kc_house.csv")
    X, y = table[["sqft_living", "grade", "lat"]], table["price"]
    model = LogTargetRegressor(Ridge()).fit(X, y)
    with pytest.warns(RuntimeWarning, match="in 1 of 1 rows"):
        assert 1 + model.predict(X[:1].assign(lat=475.1)) == 1000 * (1 + y.max())


def test_a_column_transformer_selects_its_columns_by_name(regression_data):
    X, y = pd.DataFrame(regression_data[0], columns=list("abc")), regression_data[1]
    select = make_column_transformer(("passthrough", ["a", "b"]))
    model = LogTargetRegressor(make_pipeline(select, Ridge())).fit(X, y)
    assert_allclose(model.predict(X[["b", "a"]].assign(id=1)), model.predict(X), 1e-12)


def test_xarray_and_a_scalar_weight_work_as_they_do_bare(regression_data):
    X, y = regression_data
    model = LogTargetRegressor(Ridge()).fit(
        xarray.DataArray(X), xarray.DataArray(y), 0.01
    )
    assert_allclose(model.coef_, Ridge().fit(X, np.log1p(y), 0.01).coef_)
    assert rmsle(xarray.DataArray(y), model.predict(xarray.DataArray(X))) < 1


def test_max_prediction_caps_each_output():
    assert_allclose(fit_identity(max_prediction=5).predict([800, np.log(2)]), [5, 1])
    assert fit_identity(max_prediction="observed").predict([9]) == 30
    model = LogTargetRegressor(IdentityRegressor(), max_prediction="observed")
    model.fit(ROWS, [[1, 9], [2, 5], [3, 0]])
    assert_array_equal(model.predict([[50, 50]]), [[3, 9]])


@pytest.mark.parametrize("cap", ["max", -1, np.nan, True, [1]])
def test_invalid_max_prediction_is_refused(cap):
    with pytest.raises(ValueError, match="max_prediction must be"):
        fit_identity(max_prediction=cap)


def test_nan_from_the_model_is_refused():
    with pytest.raises(ValueError, match=r"prediction has NaN in 1 row.*position 1"):
        fit_identity().predict([1, np.nan])


@pytest.mark.parametrize("container", [list, pd.Series, np.array, np.vstack])
def test_inner_output_may_be_any_column_and_is_not_changed(container):
    output = container([np.log(2), -1.0])
    assert_allclose(fit_identity().predict(output), [1.0, 0.0])
    assert_array_equal(np.ravel(output), [np.log(2), -1])


def test_a_failed_fit_changes_nothing(regression_data):
    X, y = regression_data
    model = LogTargetRegressor(Ridge(), max_prediction="observed")
    broken = pd.DataFrame({"a": [np.nan, 1]})
    with pytest.raises(ValueError, match="NaN"):
        model.fit(broken, [1, 2])
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = pickle.dumps(model.fit(X, y))
    with pytest.raises(ValueError, match="NaN"):
        model.fit(broken, [1, 2])
    assert pickle.dumps(model) == before


def test_refit_on_an_array_removes_feature_names(regression_data):
    X, y = regression_data
    model = LogTargetRegressor(Ridge()).fit(pd.DataFrame(X, columns=list("abc")), y)
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@pytest.mark.parametrize(
    "table",
    [
        lambda X: pd.DataFrame(X, columns=list("abc")),
        lambda X: pl.DataFrame(X, schema=list("abc")),
        pd.DataFrame,
    ],
)
def test_other_columns_are_refused(regression_data, table):
    X = table(regression_data[0])
    model = LogTargetRegressor(LGBMRegressor(verbose=-1, n_jobs=1)).fit(
        X, regression_data[1]
    )
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[list(X.columns)[::-1]])
    with pytest.raises(ValueError, match="now missing"):
        model.predict(X[list(X.columns)[1:]])


@pytest.mark.parametrize(
    "X",
    [
        ["a b", "c", "d"],
        [{"a": 1}, {"b": 2}, {}],
        sparse.eye(3).tocoo(),
        pl.DataFrame({"a": [1, None, 3]}),
        pd.DataFrame({"a": pd.Categorical(["x", None, "y"])}),
    ],
)
def test_X_is_passed_unchanged(X):
    y = np.array([1.0, 2, 3])
    assert LogTargetRegressor(IdentityRegressor()).fit(X, y).regressor_.X_ is X
    assert_array_equal(y, [1, 2, 3])


def test_tiny_targets_get_one_warning():
    with pytest.warns(UserWarning, match="far below 1.*Rescale") as caught:
        LogTargetRegressor(Ridge()).fit(ROWS, [0.002, 0.001, 0])
    assert [warning.filename for warning in caught] == [__file__]


def test_catboost_list_of_categories_points_to_a_tuple():
    X = pd.DataFrame({"city": list("abab")})
    options = {"iterations": 2, "verbose": 0, "allow_writing_files": False}
    model = LogTargetRegressor(CatBoostRegressor(cat_features=["city"], **options))
    with pytest.raises(ValueError, match="pass a tuple"):
        model.fit(X, [1, 2, 3, 4])
    with pytest.raises(ValueError, match="pass a tuple"):
        clone(model)
    model = LogTargetRegressor(CatBoostRegressor(cat_features=("city",), **options))
    assert model.fit(X, [1, 2, 3, 4]).predict(X).shape == (4,)


def test_default_takes_missing_values_and_recoded_categories():
    X = pd.DataFrame({"city": pd.Categorical(list("abc") * 20), "gap": np.nan})
    model = LogTargetRegressor().fit(X, [1, 10, 100] * 20)
    only_c = pd.DataFrame({"city": pd.Categorical(["c"]), "gap": np.nan})
    assert_allclose(model.predict(only_c), 100, rtol=0.01)


def test_grids_reach_the_default_regressor(regression_data):
    model = (
        LogTargetRegressor().set_params(regressor__max_depth=2).fit(*regression_data)
    )
    assert model.regressor_.max_depth == 2


def test_score_is_r2(regression_data, weights):
    X, y = regression_data
    model = LogTargetRegressor(Ridge()).fit(X, y)
    expected = r2_score(y, model.predict(X), sample_weight=weights)
    assert model.score(X, y, weights) == pytest.approx(expected)


@pytest.mark.parametrize("inner", [LinearRegression(), RandomForestRegressor(10)])
def test_log_target_lowers_rmsle(regression_data, inner):
    X, y = regression_data
    y = y * np.random.default_rng(0).lognormal(0, 1, len(y))
    wrapped = LogTargetRegressor(inner).fit(X[:300], y[:300]).predict(X[300:])
    raw = clone(inner).fit(X[:300], y[:300]).predict(X[300:])
    assert rmsle(y[300:], wrapped) < rmsle(y[300:], raw)


def test_import_loads_no_heavy_library():
    code = "import sys, rmsle_trick; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"xgboost", "dask", "matplotlib", "tqdm"} & set(loaded)


def test_a_plain_fit_enters_few_functions(regression_data):
    entered = set()

    def record_call(frame, event, argument):
        module_name, name = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        if event == "call" and module_name.startswith("rmsle_trick") and name[0] != "<":
            entered.add((module_name, name))

    model = LogTargetRegressor(Ridge())
    sys.setprofile(record_call)
    try:
        model.fit(*regression_data)
    finally:
        sys.setprofile(None)
    assert 0 < len(entered) <= 25
    assert len({module_name for module_name, _ in entered}) <= 8
