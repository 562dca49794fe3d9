import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn import clone, config_context
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    TimeSeriesSplit,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rmsle_trick import CalibratedLogRegressor, LogTargetRegressor, RMSLESearchCV

LINEAR = LogTargetRegressor(Ridge())


def simulate_data(rows, seed=0):
    """log1p(y) is normal, with a known mean and a spread that falls as it rises."""
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 1))
    centre, spread = 5 + 3 * X[:, 0], 0.8 - 0.5 * X[:, 0]
    return X, np.expm1(rng.normal(centre, spread)), centre, spread


@pytest.fixture(scope="module")
def fitted():
    return CalibratedLogRegressor(LINEAR, random_state=0).fit(
        *simulate_data(100_000)[:2]
    )


def calibrate_constant(y, sample_weight=None, typical=0.0):
    """Calibrate a model that predicts a constant, so residuals are known exactly."""
    X = np.zeros((len(y), 1))
    model = LogTargetRegressor(DummyRegressor()).fit([[0]], [typical])
    return CalibratedLogRegressor(FrozenEstimator(model)).fit(X, y, sample_weight)


def test_means_quantiles_and_coverage_match_a_known_distribution(fitted):
    X, y, centre, spread = simulate_data(100_000, seed=1)
    assert_allclose(fitted.predict_mean(X), np.expm1(centre + spread**2 / 2), rtol=0.03)
    assert fitted.predict(X).sum() < 0.92 * y.sum()
    for level in (0.05, 0.5, 0.9):
        expected = np.expm1(norm.ppf(level, centre, spread))
        assert_allclose(fitted.predict_quantile(X, level), expected, rtol=0.08)
    low, high = fitted.predict_interval(X).T
    covered = ((low <= y) & (y <= high))[np.argsort(centre)]
    assert_allclose(covered.reshape(5, -1).mean(axis=1), 0.9, atol=0.01)


@given(st.lists(st.floats(2e-5, 1 - 2e-5), min_size=2, max_size=2).map(sorted))
def test_quantiles_rise_and_are_never_negative(fitted, levels):
    X = np.linspace(-3, 2, 50)[:, None]
    low, high = (fitted.predict_quantile(X, level) for level in levels)
    assert (low >= 0).all()
    assert (low <= high).all()


def test_bounds_are_the_conformal_order_statistics():
    model = calibrate_constant(np.arange(1, 100))
    assert_allclose(model.predict_interval([[0]]), [[5, 95]])
    assert_allclose(model.predict_interval([[0]], 0.89), [[5, 95]])
    assert_allclose(model.predict_quantile([[0]], 0.99), 99)
    assert_allclose(model.predict_mean([[0]]), 50)


@given(st.integers(0, 1000), st.floats(0.5, 1000))
def test_rounding_never_excludes_a_tied_target(value, typical):
    ((low, high),) = calibrate_constant([value] * 19, typical=typical).predict_interval(
        [[0]]
    )
    assert low <= value <= high


def test_an_unsupported_level_is_refused_with_the_rows_needed():
    model = calibrate_constant(np.arange(19))
    assert_allclose(model.predict_interval([[0]], 0.9), [[0, 18]])
    with pytest.raises(ValueError, match=r"0.95 needs at least 39 .* had 19"):
        model.predict_interval([[0]], 0.95)
    with pytest.raises(ValueError, match=r"quantile=0.01 needs at least 99 "):
        model.predict_quantile([[0]], 0.01)
    for bad in (0, 1, 90, np.nan, "0.9"):
        with pytest.raises(ValueError, match="confidence_level must be a number"):
            model.predict_interval([[0]], bad)


def test_repeated_splits_do_not_add_rows(regression_data):
    model = CalibratedLogRegressor(LINEAR, cv=RepeatedKFold(n_repeats=3)).fit(
        *regression_data
    )
    with pytest.raises(ValueError, match="had 400"):
        model.predict_quantile(regression_data[0], 0.998)


def test_weights_shift_the_mean_and_the_quantiles():
    y, w = np.tile([10, 20, 1e6], 500), np.tile([9, 1, 0], 500)
    model = calibrate_constant(y, w * 1e307)
    assert_allclose(model.predict_mean([[0]]), 11)
    assert_allclose(
        [model.predict_quantile([[0]], q)[0] for q in (0.85, 0.95)], [10, 20]
    )


@pytest.mark.parametrize("routing", [False, True])
def test_weights_and_groups_reach_an_inner_search(regression_data, weights, routing):
    X, y = regression_data
    params = {"sample_weight": weights, "groups": np.arange(400) % 20}
    with config_context(enable_metadata_routing=routing):
        ridge = Ridge().set_fit_request(sample_weight=True) if routing else Ridge()
        search = RMSLESearchCV(LogTargetRegressor(ridge), {}, cv=GroupKFold())
        model = CalibratedLogRegressor(search, cv=GroupKFold(3)).fit(X, y, **params)
    assert_array_equal(model.predict(X), clone(LINEAR).fit(X, y, weights).predict(X))


def test_a_number_of_folds_keeps_groups_whole(regression_data):
    X, y = np.repeat(regression_data[0], 5, axis=0), np.repeat(regression_data[1], 5)
    model = CalibratedLogRegressor(LogTargetRegressor(KNeighborsRegressor(1)))
    model.fit(X, y, groups=np.arange(2000) // 5)
    low, high = model.predict_interval(X).T
    assert np.median(high - low) > np.median(y)


@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (None, {}),
        (LINEAR, {"cv": TimeSeriesSplit()}),
        (make_pipeline(StandardScaler(), LINEAR), {"n_jobs": 2}),
        (GridSearchCV(make_pipeline(LINEAR), {}), {"cv": 2}),
    ],
)
def test_predict_is_the_estimators_own(regression_data, estimator, options):
    X, y = regression_data
    model = CalibratedLogRegressor(estimator, random_state=0, **options).fit(X, y)
    own = LogTargetRegressor() if estimator is None else clone(estimator)
    assert_array_equal(model.predict(X), own.fit(X, y).predict(X))
    assert model.predict_mean(X).sum() == pytest.approx(y.sum(), rel=0.15)


def test_predictions_of_zero_still_get_a_mean():
    X = np.arange(4000)[:, None] / 4000
    y = np.where(X[:, 0] > 0.7, 1000, np.arange(4000) % 10 == 0)
    model = CalibratedLogRegressor(LINEAR, cv=KFold(shuffle=True, random_state=0)).fit(
        X, y
    )
    zero = model.predict(X) == 0
    assert zero.mean() > 0.15
    assert model.predict_mean(X[zero]).mean() == pytest.approx(0.1, rel=0.3)
    assert_array_equal(calibrate_constant(np.zeros(30)).predict_mean([[0]]), 0)


def test_size_does_not_grow_with_the_rows(fitted):
    smaller = CalibratedLogRegressor(LINEAR, random_state=0).fit(
        *simulate_data(5000)[:2]
    )
    assert len(pickle.dumps(fitted)) == pytest.approx(
        len(pickle.dumps(smaller)), abs=99
    )
    assert len(pickle.dumps(fitted)) < 130_000


def test_other_models_and_several_targets_are_refused(regression_data):
    X, y = regression_data
    with pytest.raises(TypeError, match="it ends in Ridge"):
        CalibratedLogRegressor(GridSearchCV(make_pipeline(Ridge()), {})).fit(X, y)
    with pytest.raises(ValueError, match="y has 2 outputs"):
        CalibratedLogRegressor().fit(X, np.c_[y, y])


def test_weights_behind_a_prefix_calibrate_too(regression_data, weights):
    model = CalibratedLogRegressor(make_pipeline(LINEAR), random_state=0)
    plain = clone(model).fit(*regression_data, sample_weight=weights)
    model.fit(*regression_data, logtargetregressor__sample_weight=weights)
    assert_array_equal(
        model.predict_mean(regression_data[0]), plain.predict_mean(regression_data[0])
    )


@pytest.mark.parametrize("cv", [5, RepeatedKFold(n_repeats=2, random_state=0)])
def test_extreme_targets_count_in_full_and_are_named(cv):
    X, y, _, _ = simulate_data(3000)
    y[:5] = 1000 * np.median(y) * np.arange(1, 6)
    model = CalibratedLogRegressor(LINEAR, cv=cv, random_state=0).fit(X, y)
    model.predict_interval(X)
    with pytest.warns(UserWarning, match=r"5 rows .* \[4, 3, 2, 1, 0\]") as caught:
        assert model.predict_mean(X).sum() == pytest.approx(y.sum(), rel=0.01)
    assert [warning.filename for warning in caught] == [__file__]


def test_heavy_tails_and_predictable_large_targets_count_in_full():
    y = np.random.default_rng(0).lognormal(3, 2, 5000)
    assert_allclose(calibrate_constant(y).predict_mean([[0]]), y.mean())
    X = (np.arange(5000) < 20)[:, None] * 1.0
    y = np.where(X[:, 0], 1e6, 1 + np.arange(5000) % 7)
    model = CalibratedLogRegressor(LogTargetRegressor(Ridge(0)), random_state=0)
    assert model.fit(X, y).predict_mean(X).sum() == pytest.approx(y.sum(), rel=0.01)


@pytest.mark.parametrize("feature", [1.5, 2, 2.5, 3])
def test_no_single_held_out_prediction_moves_the_total(feature):
    X, y, _, _ = simulate_data(3000)
    frozen = FrozenEstimator(clone(LINEAR).fit(*simulate_data(3000, seed=1)[:2]))
    expected = CalibratedLogRegressor(frozen).fit(X, y).predict_mean(X).sum()
    model = CalibratedLogRegressor(frozen).fit(np.r_[[[feature]], X[1:]], y)
    assert model.predict_mean(X).sum() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("as_counts", [False, True])
def test_a_frozen_model_refuses_its_own_training_rows(as_counts):
    X, y, _, _ = simulate_data(4000)
    y = np.round(y / 100) if as_counts else y
    frozen = FrozenEstimator(
        make_pipeline(StandardScaler(), clone(LINEAR)).fit(X[:2000], y[:2000])
    )
    shuffled = np.random.default_rng(0).permutation(2000)
    for rows in (shuffled, np.arange(2000)):
        with pytest.raises(ValueError, match="own training rows"):
            CalibratedLogRegressor(frozen).fit(X[rows], y[rows])
    model = CalibratedLogRegressor(frozen).fit(X[2000:], y[2000:])
    assert model.predict_interval(X).shape == (4000, 2)


def test_base_margin_reaches_each_fold_and_each_prediction(regression_data):
    X, y = regression_data
    margin, X = 4 + X[:, 0], X[:, 1:]
    model = CalibratedLogRegressor(random_state=0).fit(X, y, base_margin=margin)
    low, high = model.predict_interval(X, base_margin=margin).T
    assert np.median((1 + high) / (1 + low)) < 5
    total = model.predict_mean(X, base_margin=margin).sum()
    assert total == pytest.approx(y.sum(), rel=0.15)


def test_a_search_must_refit(regression_data):
    with pytest.raises(ValueError, match="needs refit=True"):
        CalibratedLogRegressor(RMSLESearchCV(LINEAR, {}, refit=False)).fit(
            *regression_data
        )
