import dataclasses
import pickle
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostRegressor
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from rmsle_trick import (
    CalibratedLogRegressor,
    LogBlendRegressor,
    LogTargetRegressor,
    RMSLESearchCV,
    TableEncoder,
    compare_models,
    explain_predictions,
)

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")


def simulate_sales(row_count):
    """Return a table with text and dates, its target, and the planted log factors."""
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        rng.integers(364, size=row_count), "D"
    )
    X = pd.DataFrame(
        {
            "area": rng.integers(5, size=row_count),
            "city": rng.choice(["bern", "oslo", "rome"], row_count),
            "day": days.strftime("%d/%m/%Y"),
            "noise": rng.normal(size=row_count),
        }
    )
    logs = np.c_[
        0.3 * X.area,
        X.city.map({"bern": 0.5, "oslo": 0, "rome": -0.4}),
        0.6 * (days.day_of_week >= 5),
        0 * X.noise,
    ]
    y = np.expm1(6 + logs.sum(axis=1) + 0.03 * rng.normal(size=row_count))
    return X, y, logs - logs.mean(axis=0)


TABLE, TARGETS, PLANTED = simulate_sales(2000)
NUMBERS = TABLE[["area", "noise"]].to_numpy()
LIGHTGBM = LGBMRegressor(n_estimators=60, verbose=-1, n_jobs=1)
CATBOOST = CatBoostRegressor(100, 0.2, 4, silent=True, allow_writing_files=False)


def wrap_encoded(model, output="linear"):
    return LogTargetRegressor(make_pipeline(TableEncoder(output), model))


MODELS = {
    "default": LogTargetRegressor(),
    "early stopping": LogTargetRegressor(XGBRegressor(early_stopping_rounds=5)),
    "lightgbm": wrap_encoded(LIGHTGBM, "tree"),
    "catboost": wrap_encoded(CATBOOST, "tree"),
    "linear": wrap_encoded(Ridge()),
    "tree": wrap_encoded(DecisionTreeRegressor(min_samples_leaf=20), "tree"),
    "encoder outside": make_pipeline(TableEncoder("tree"), LogTargetRegressor()),
}


def assert_multiplies_to_prediction(model, X, **options):
    explanation = explain_predictions(model, X, **options)
    products = (1 + explanation.baseline) * explanation.factors.prod(axis=1)
    assert_allclose(products, 1 + model.predict(X), rtol=1e-6)
    return explanation


@pytest.mark.parametrize("name", [*MODELS, "blend"])
def test_factors_multiply_to_the_prediction_and_recover_planted_ones(name):
    if name == "blend":
        board = compare_models(TABLE, TARGETS, cv=2, random_state=0)
        model = board.get_estimator("blend")
    else:
        model = MODELS[name].fit(TABLE, TARGETS)
    background = None if name == "default" else TABLE
    explanation = assert_multiplies_to_prediction(
        model, TABLE[:40], background=background
    )
    assert list(explanation.factors) == list(TABLE)
    assert explanation.baseline == pytest.approx(
        np.expm1(np.log1p(TARGETS).mean()), rel=0.02
    )
    expected = np.exp(PLANTED[:40])
    # A linear model has the weekday as a number, so it cannot fit a weekend.
    columns = [0, 1, 3] if name == "linear" else [0, 1, 2, 3]
    assert_allclose(
        explanation.factors.iloc[:, columns], expected[:, columns], rtol=0.1
    )
    assert explanation.importances.index[-1] == "noise"
    assert explanation.importances["noise"] < 1.03


def test_a_boosters_factors_are_its_own_contributions():
    model = LogTargetRegressor(LIGHTGBM).fit(NUMBERS, TARGETS)
    expected = model.regressor_.predict(NUMBERS, pred_contrib=True)
    explanation = explain_predictions(model, NUMBERS)
    assert_allclose(np.log(explanation.factors), expected[:, :-1], atol=1e-9)
    assert_allclose(explanation.importances, np.exp(abs(expected[:, :-1]).mean(axis=0)))
    assert list(explanation.factors) == ["x0", "x1"]


@settings(max_examples=15)
@given(st.lists(st.floats(-1, 1), min_size=3, max_size=3), st.booleans())
def test_linear_factors_match_the_closed_form(coefficients, is_sparse):
    X = np.random.default_rng(0).random((50, 3))
    logs = X * coefficients
    model = LogTargetRegressor(Ridge(0)).fit(X, np.expm1(4 + logs.sum(axis=1)))
    explanation = explain_predictions(model, sparse.csr_matrix(X) if is_sparse else X)
    assert_allclose(explanation.factors, np.exp(logs - logs.mean(axis=0)), rtol=1e-6)


@pytest.mark.parametrize(
    "regressor",
    [
        make_pipeline(PolynomialFeatures(), Ridge(1e-9)),
        make_pipeline(PolynomialFeatures(), PCA(), Ridge(1e-9)),
    ],
)
def test_steps_that_mix_columns_give_shapley_values(regressor):
    X = pd.DataFrame({"a": [-1, -1, 1, 1] * 10, "b": [-1, 1, -1, 1] * 10})
    model = LogTargetRegressor(regressor).fit(X, np.expm1(5 + X.a + X.a * X.b))
    factors = explain_predictions(model, X).factors
    assert_allclose(
        np.log(factors), np.c_[X.a + X.a * X.b / 2, X.a * X.b / 2], atol=1e-6
    )


@pytest.mark.parametrize(
    "regressor",
    [
        XGBRegressor(objective="count:poisson", n_estimators=60),
        make_pipeline(StandardScaler(), PoissonRegressor(alpha=0)),
        XGBRegressor(booster="gblinear", verbosity=0),
    ],
)
def test_a_link_function_or_a_linear_booster_gives_right_factors(regressor):
    y = np.expm1(6 + PLANTED[:, 0])
    model = LogTargetRegressor(regressor).fit(NUMBERS, y)
    factors = assert_multiplies_to_prediction(model, NUMBERS[:100]).factors
    centered = np.log(factors["x0"]) - np.log(factors["x0"]).mean()
    assert_allclose(centered, PLANTED[:100, 0] - PLANTED[:100, 0].mean(), atol=0.05)


@pytest.mark.parametrize("model", [Ridge(), XGBRegressor(n_estimators=30)])
def test_one_hot_features_need_no_shap_and_unused_columns_are_neutral(
    monkeypatch, model
):
    monkeypatch.setitem(sys.modules, "shap", None)
    encode = make_column_transformer(
        (OneHotEncoder(), ["city"]), (StandardScaler(), ["area"])
    )
    model = LogTargetRegressor(make_pipeline(encode, model)).fit(TABLE, TARGETS)
    factors = assert_multiplies_to_prediction(model, TABLE.iloc[:, ::-1]).factors
    assert_allclose(factors["city"], np.exp(PLANTED[:, 1]), rtol=0.1)
    assert_allclose(factors[["day", "noise"]], 1)


def test_catboost_with_its_own_categories():
    X = TABLE[["area", "city"]]
    model = LogTargetRegressor(CATBOOST).fit(X, TARGETS, cat_features=["city"])
    factors = assert_multiplies_to_prediction(model, X).factors
    assert_allclose(factors["city"], np.exp(PLANTED[:, 1]), rtol=0.15)


@pytest.mark.parametrize("name", ["default", "tree"])
@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda X: X.to_dict("records"),
        lambda X: X.assign(id="x").iloc[:, ::-1],
    ],
)
def test_any_container_gives_the_same_factors(name, convert):
    model, X = MODELS[name].fit(TABLE, TARGETS), TABLE[:30]
    expected = explain_predictions(model, X).factors
    actual = explain_predictions(model, convert(X)).factors
    assert_allclose(actual[list(TABLE)], expected, rtol=1e-9)


@pytest.mark.parametrize(
    "wrap",
    [
        make_pipeline,
        lambda model: GridSearchCV(model, {}, cv=2),
        lambda model: RMSLESearchCV(model, {}, cv=2),
        lambda model: CalibratedLogRegressor(model, cv=2),
        lambda model: LogBlendRegressor([("a", model), ("b", model)], [1, 3]),
        lambda model: FrozenEstimator(model.fit(TABLE, TARGETS)),
    ],
)
def test_a_model_inside_another_is_explained_as_it_is_alone(wrap):
    model = LogTargetRegressor(XGBRegressor(n_estimators=5))
    actual, expected = (
        explain_predictions(m.fit(TABLE, TARGETS), TABLE[:3])
        for m in (wrap(model), model)
    )
    assert_allclose(actual.factors, expected.factors)
    assert actual.baseline == pytest.approx(expected.baseline)


def test_clipped_predictions_and_raw_members_multiply_too():
    y = np.maximum(10 * NUMBERS[:, 1], 0)
    members = [("log", LogTargetRegressor(Ridge(), max_prediction=5)), ("raw", Ridge())]
    model = LogBlendRegressor(members).fit(NUMBERS, y)
    assert (model.predict(NUMBERS[:50]) == 0).any()
    assert_multiplies_to_prediction(model, NUMBERS[:50])


def test_background_defines_the_baseline():
    model = MODELS["default"].fit(TABLE, TARGETS)
    oslo = TABLE[TABLE.city == "oslo"][:50]
    explanation = explain_predictions(model, oslo, background=oslo)
    assert np.log1p(explanation.baseline) == pytest.approx(
        np.log1p(model.predict(oslo)).mean()
    )
    assert explanation.importances["city"] < 1.03
    assert explanation.factors.index.equals(oslo.index)


def test_sampled_factors_do_not_depend_on_the_batch():
    model = MODELS["tree"].fit(TABLE, TARGETS)
    alone, in_batch = (
        explain_predictions(model, X, background=TABLE).factors
        for X in (TABLE[7:8], TABLE[:8])
    )
    assert_allclose(alone, in_batch[7:], rtol=1e-12)


def test_a_function_that_moves_a_column_is_not_trusted_by_its_names():
    swap = FunctionTransformer(np.fliplr, feature_names_out="one-to-one")
    model = LogTargetRegressor(make_pipeline(swap, Ridge())).fit(NUMBERS, TARGETS)
    importances = explain_predictions(model, NUMBERS[:50]).importances
    assert importances["x0"] > 1.3 > 1.03 > importances["x1"]


def test_background_is_matched_by_name():
    model, X = MODELS["tree"].fit(TABLE, TARGETS), TABLE[:2]
    actual, expected = (
        explain_predictions(model, X, background=rows).factors
        for rows in (TABLE.assign(id=1).iloc[:, ::-1], TABLE)
    )
    assert_array_equal(actual, expected)


def test_invalid_calls_name_the_cause(monkeypatch):
    model = MODELS["tree"].fit(TABLE, TARGETS)
    with pytest.raises(ValueError, match="Pass background=X_train"):
        explain_predictions(model, TABLE[:1])
    with pytest.raises(ValueError, match=r"Series of shape \(4,\). Select one row"):
        explain_predictions(model, TABLE.iloc[0])
    with pytest.raises(ValueError, match="now missing:\n- city"):
        explain_predictions(model, TABLE.drop(columns="city"))
    with pytest.raises(NotFittedError):
        explain_predictions(LogTargetRegressor(), TABLE)
    for raw in (Ridge(), RMSLESearchCV(Ridge(), {})):
        with pytest.raises(TypeError, match=r"got Ridge. Wrap that model"):
            explain_predictions(raw.fit(NUMBERS, TARGETS), NUMBERS)
    with pytest.raises(ValueError, match="has 2 outputs"):
        explain_predictions(
            LogTargetRegressor().fit(NUMBERS, np.c_[TARGETS, TARGETS]), NUMBERS
        )
    monkeypatch.setitem(sys.modules, "shap", None)
    with pytest.raises(ImportError, match=r"rmsle_trick\[explain\]"):
        explain_predictions(model, TABLE)


def test_the_result_is_immutable_repeatable_and_leaves_the_global_generator_alone():
    model = MODELS["tree"].fit(TABLE, TARGETS)
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    first, second = (explain_predictions(model, TABLE[:30]) for _ in range(2))
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002
    assert_array_equal(first.factors, second.factors)
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.baseline = 0
    with pytest.raises(ValueError, match="read-only"):
        first.factors.iloc[0, 0] = 1


def test_text_html_and_plots_state_the_factors_and_keep_labels_as_text():
    X = pd.DataFrame({"<b>$a$</b>": [0, 0, 1, 1], "age": [0, 1, 0, 1]})
    model = LogTargetRegressor(Ridge(0)).fit(X, [999, 249, 8999, 2249])
    one, many = (explain_predictions(model, rows, background=X) for rows in (X[3:], X))
    sentence = "A typical prediction is 1,499. "
    sentence += "This one: <b>$a$</b> x3.00, age x0.50, so 2,249."
    assert " ".join(str(one).split()).startswith(sentence)
    assert str(many).split()[-4:] == ["<b>$a$</b>", "x3.00", "age", "x2.00"]
    for explanation, widths in ((one, [3000, -2250]), (many, [2, 1])):
        assert "<b>" not in explanation._repr_html_()
        ax = explanation.plot()
        assert_allclose([bar.get_width() for bar in ax.patches], widths)
        assert not ax.get_yticklabels()[0].get_parse_math()
    plt.close("all")


def test_many_columns_are_summarised():
    X = np.random.default_rng(0).normal(size=(200, 80))
    model = LogTargetRegressor(Ridge()).fit(X, np.exp(9 + X.sum(axis=1) / 10))
    last_line = str(explain_predictions(model, X[:1], background=X)).splitlines()[-1]
    assert last_line.startswith("68 more")
    assert last_line.endswith(f"{model.predict(X[:1])[0]:,.0f}")
    assert "first 12 of 80" in " ".join(str(explain_predictions(model, X)).split())
