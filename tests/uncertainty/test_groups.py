"""`by` gives each label its own widths and means."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import RepeatedKFold

from rmsle_trick import CalibratedLogRegressor, LogTargetRegressor

CONSTANT = LogTargetRegressor(DummyRegressor())
FROZEN = FrozenEstimator(LogTargetRegressor(DummyRegressor()).fit([[0]], [np.expm1(5)]))
SPREADS = np.geomspace(0.1, 0.8, 20)


def draw_stores(seed, rows_per_store, levels=0.0, spreads=SPREADS):
    """log1p(y) is normal about 5, with a level and a spread for each store."""
    stores = np.tile(np.arange(len(spreads)), rows_per_store)
    noise = np.random.default_rng(seed).normal(size=(rows_per_store, len(spreads)))
    y = np.expm1(5 + levels + spreads * noise).ravel()
    return pd.DataFrame({"store": stores}), y


def fit_by_store(X, y, **params):
    return CalibratedLogRegressor(CONSTANT, by="store", random_state=0).fit(
        X, y, **params
    )


def predict_all(model, X):
    return np.c_[model.predict_mean(X), model.predict_interval(X)]


def compute_coverages(model, X, y, confidence_level=0.9):
    low, high = model.predict_interval(X, confidence_level).T
    return pd.Series((low <= y) & (y <= high)).groupby(X["store"].to_numpy()).mean()


def test_each_store_is_covered_and_its_total_is_right():
    X, y = draw_stores(0, 1000, levels=np.tile([-0.2, 0.2], 10))
    X_new, y_new = draw_stores(1, 2000, levels=np.tile([-0.2, 0.2], 10))
    plain = CalibratedLogRegressor(CONSTANT, random_state=0).fit(X, y)
    assert compute_coverages(plain, X_new, y_new).min() < 0.75
    model = fit_by_store(X, y)
    assert_allclose(compute_coverages(model, X_new, y_new), 0.9, atol=0.07)
    assert_allclose(compute_coverages(model, X_new, y_new, 0.5), 0.5, atol=0.1)
    expected = np.expm1(5 + np.tile([-0.2, 0.2], 10) + SPREADS**2 / 2)
    assert_allclose(model.predict_mean(X[:20]), expected, rtol=0.07)
    assert_array_equal(model.predict(X), plain.predict(X))


@pytest.mark.parametrize("spread", [0, 0.05])
def test_stores_that_the_estimator_cannot_tell_apart_get_their_own_level(spread):
    levels, spreads = np.linspace(-4, 4, 20), np.full(20, spread)
    model = CalibratedLogRegressor(FROZEN, by="store")
    model.fit(*draw_stores(0, 100, levels, spreads))
    X, y = draw_stores(1, 200, levels, spreads)
    assert compute_coverages(model, X, y).min() > 0.8
    assert_allclose(model.predict_mean(X[:20]), np.expm1(5 + levels), rtol=0.1)


@pytest.mark.parametrize("rows_per_store", [1, 5, 20])
def test_small_groups_that_are_alike_cost_little(rows_per_store):
    spreads = np.full(8000 // rows_per_store, 0.4)
    X, y = draw_stores(0, rows_per_store, spreads=spreads)
    X_new, y_new = draw_stores(1, 5 * rows_per_store, spreads=spreads)
    model = CalibratedLogRegressor(FROZEN, by="store").fit(X, y)
    assert compute_coverages(model, X_new, y_new).mean() == pytest.approx(
        0.9, abs=0.012
    )
    widths = np.diff(np.log1p(model.predict_interval(X_new)))
    assert widths.mean() == pytest.approx(2 * 1.645 * 0.4, rel=0.04)


def test_unseen_missing_and_rare_labels_get_the_errors_of_all_rows():
    X, y = draw_stores(0, 200)
    X.loc[:3, "store"] = 77
    outputs = predict_all(fit_by_store(X, y), pd.DataFrame({"store": [99, np.nan, 77]}))
    assert_array_equal(outputs[1:], outputs[[0, 0]])
    plain = CalibratedLogRegressor(CONSTANT, random_state=0).fit(X, y)
    assert_allclose(outputs[:1], predict_all(plain, X[:1]), rtol=0.06)


@pytest.mark.parametrize("rows_per_store", [0, 5, 20])
def test_new_and_small_stores_are_covered_beside_large_ones(rows_per_store):
    levels, spreads = np.random.default_rng(0).normal(0, 0.6, 150), np.full(150, 0.2)
    X, y = draw_stores(0, 300, levels, spreads)
    is_kept = (X["store"] < 100) | (X.index < 150 * rows_per_store)
    model = CalibratedLogRegressor(FROZEN, by="store").fit(X[is_kept], y[is_kept])
    coverages = compute_coverages(model, *draw_stores(1, 50, levels, spreads))
    assert coverages[100:].mean() > 0.85
    assert coverages[:100].mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("cv", [5, RepeatedKFold(n_repeats=3, random_state=0)])
def test_a_label_with_under_five_effective_rows_is_not_learned(cv):
    X, y = draw_stores(0, 50)
    X["store"] = X["store"].astype(str).mask(X.index < 4, "ann@example.org")
    weights = np.where((X["store"] == "7") & (X.index > 60), 1e-6, 1)
    model = CalibratedLogRegressor(CONSTANT, cv=cv, by="store", random_state=0)
    model.fit(X, y, weights).update(X[:40], y[:40])
    assert b"ann@" not in pickle.dumps(model)
    outputs = predict_all(model, pd.DataFrame({"store": ["7", "unseen", "8"]}))
    assert_array_equal(outputs[0], outputs[1])
    assert (outputs[2] != outputs[1]).all()


def test_folds_that_hold_out_whole_stores_teach_nothing_of_a_store():
    X, y = draw_stores(0, 100, levels=np.linspace(-1, 1, 20))
    outputs = predict_all(fit_by_store(X, y, groups=X["store"]), X[:20])
    assert_allclose(outputs, outputs[[0] * 20])


def test_weights_count_within_a_group_whatever_their_scale():
    X, y = draw_stores(0, 200)
    is_kept = np.arange(len(y)) < 2000
    model = CalibratedLogRegressor(FROZEN, by="store")
    expected = predict_all(model.fit(X[is_kept], y[is_kept]), X[:20])
    assert_allclose(predict_all(model.fit(X, y, 1e20 * is_kept), X[:20]), expected)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda X: X.to_dict("records"),
        lambda X: X.astype("category"),
        lambda X: X.assign(store=" " + X["store"].str.upper()),
    ],
    ids=["polars", "records", "category", "spelling"],
)
def test_any_form_of_a_table_gives_the_same_groups(convert):
    X, y = draw_stores(0, 50)
    X["store"] = "store " + X["store"].astype(str)
    model = fit_by_store(X, y)
    expected = predict_all(model, X[:20])
    assert len(np.unique(expected[:, 0])) == 20
    assert_allclose(predict_all(model, convert(X[:20])), expected)
    assert_allclose(predict_all(model, convert(X[3:4])), expected[3:4])
    assert_allclose(predict_all(fit_by_store(convert(X), y), X[:20]), expected)


def test_an_array_takes_the_index_of_the_column():
    X, y = draw_stores(0, 50)
    array = np.c_[np.zeros(len(y)), X]
    model = CalibratedLogRegressor(CONSTANT, by=1, random_state=0).fit(array, y)
    assert_allclose(predict_all(model, array), predict_all(fit_by_store(X, y), X))


@pytest.mark.parametrize("by", ["shop", 0, ["store"], np.arange(100)], ids=type)
def test_by_must_name_one_column(by):
    with pytest.raises(
        ValueError, match=r"by must be one column .* such as 'store': .* got"
    ):
        CalibratedLogRegressor(CONSTANT, by=by).fit(*draw_stores(0, 5))


def test_new_rows_must_have_the_column():
    X, y = draw_stores(0, 50)
    model = CalibratedLogRegressor(FROZEN, by="store").fit(X, y)
    with pytest.raises(ValueError, match="X lacks the column by='store'"):
        model.predict_mean(X.rename(columns={"store": "shop"}))


@pytest.mark.parametrize("rows_per_store", [1, 10])
def test_updates_follow_stores_that_drift_apart(rows_per_store):
    model, slopes, outputs = fit_by_store(*draw_stores(0, 100)), [-0.02, 0.02] * 10, []
    size = len(pickle.dumps(model.update(*draw_stores(1, 1))))
    for period in range(2, 50):
        X, y = draw_stores(
            period, rows_per_store, period * np.array(slopes), SPREADS / 2
        )
        outputs.append(np.c_[y, predict_all(model, X)].reshape(-1, 20, 4))
        model.update(X, y)
    y, means, low, high = np.concatenate(outputs[15:]).T
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.9, abs=0.04)
    assert np.median(abs(means.sum(axis=1) / y.sum(axis=1) - 1)) < 0.08
    X_unseen, y_unseen = draw_stores(0, 1, spreads=np.full(500, 0.3))
    assert len(pickle.dumps(model.update(X_unseen, y_unseen))) == size


def test_one_outlier_has_bounded_influence_on_its_store():
    X, y = draw_stores(1, 10)
    expected = predict_all(fit_by_store(*draw_stores(0, 200)).update(X, y), X[:20])
    y[0] = 1e12
    actual = predict_all(fit_by_store(*draw_stores(0, 200)).update(X, y), X[:20])
    assert_allclose(actual, expected, rtol=0.15)


def test_groups_and_the_time_column_survive_skops():
    X, y = draw_stores(0, 50)
    X["date"] = pd.date_range("2024", periods=len(y)).strftime("%d/%m/%Y")
    model = fit_by_store(X[:900], y[:900]).update(X[900:], y[900:])
    data = skops.io.dumps(model)
    loaded = skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    assert_array_equal(predict_all(loaded, X), predict_all(model, X))
    assert loaded.update(X, 2 * y).predict_total(X) == model.update(
        X, 2 * y
    ).predict_total(X)


@pytest.mark.filterwarnings("ignore:Most of the calibration", "ignore:Every target")
@settings(max_examples=30, deadline=None)
@given(st.lists(st.sampled_from([0, 1, 2, 1e-9, 1e9]), min_size=1, max_size=7))
def test_outputs_are_ordered_and_finite_for_tied_and_extreme_targets(values):
    X = pd.DataFrame({"store": np.arange(210) % 3})
    y = np.resize(values, 210)
    model = fit_by_store(X, y)
    for batch in (y[:5], y[::-1][:50], 0 * y[:9]):
        quantiles = model.predict_quantile(X[:3], [0.05, 0.4, 0.5, 0.6, 0.95])
        assert (np.diff(quantiles, prepend=0) >= 0).all()
        assert np.isfinite([*quantiles[:, -1], *model.predict_total(X)]).all()
        model.update(X[: len(batch)], batch)


@pytest.mark.parametrize("table_class", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("cell", [[1, 2], {"id": 1}], ids=type)
def test_a_column_of_nested_values_is_refused_by_name(table_class, cell):
    X, y = draw_stores(0, 5)
    nested = table_class({"store": [cell] * len(y)})
    with pytest.raises(TypeError, match="Column by='store' holds lists"):
        fit_by_store(nested, y)
    with pytest.raises(TypeError, match="Column by='store' holds lists"):
        fit_by_store(X, y).predict_interval(nested)
