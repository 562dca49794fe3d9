"""Each fit of a search gets its own data and threads, and failures are visible."""

import gc
import weakref

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from xgboost import XGBRegressor

from rmsle_trick import CalibratedLogRegressor, LogTargetRegressor, RMSLESearchCV, rmsle
from rmsle_trick._cross_validation._libraries import get_search_adapter
from rmsle_trick._cross_validation._libraries._xgboost import XGBoostPath
from tests.support.searches import assert_same_search

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

LGBM = lightgbm.LGBMRegressor(verbose=-1, n_jobs=1)


class GroupMeans(TransformerMixin, BaseEstimator):
    """Aligns y on the index of X."""

    def fit(self, X, y):
        self.means_ = X.assign(y=pd.Series(y)).groupby("group")["y"].mean()
        return self

    def transform(self, X):
        return X["group"].map(self.means_).fillna(0).to_frame()


@pytest.mark.parametrize("inside", [False, True])
def test_a_pandas_target_keeps_its_index(inside):
    X = pd.DataFrame({"group": np.arange(300) % 3}).sample(frac=1, random_state=0)
    y = 100.0 + 900 * X["group"].clip(0, 1)
    model = make_pipeline(GroupMeans(), Ridge(0))
    model = LogTargetRegressor(model) if inside else model
    assert assert_same_search(model, {}, X, y).best_score_ > -1e-6


class SquaresWeights(Ridge):
    def fit(self, X, y, sample_weight=None):
        sample_weight **= 2
        return super().fit(X, y, sample_weight)


def test_weights_changed_in_place_do_not_leak(regression_data, weights):
    model = LogTargetRegressor(SquaresWeights())
    search = RMSLESearchCV(model, {"regressor__alpha": [50, 50]}, refit=False)
    first, second = search.fit(*regression_data, sample_weight=weights).cv_results_[
        "mean_test_score"
    ]
    assert first == second


class CountsRounds:
    def __init__(self):
        self.count = 0

    def __call__(self, environment):
        assert self.count == environment.iteration
        self.count += 1


def test_each_fit_has_its_own_callbacks(regression_data):
    callback = CountsRounds()
    grid = {"regressor__n_estimators": [3, 4]}
    search = RMSLESearchCV(
        LogTargetRegressor(LGBM), grid, n_jobs=2, error_score="raise"
    )
    with joblib.parallel_config(backend="threading"):
        search.fit(*regression_data, callbacks=[callback])
    assert callback.count == search.best_params_["regressor__n_estimators"]


@pytest.mark.parametrize(
    ("model", "name", "alias"),
    [
        (LGBM, "eta", "learning_rate"),
        (lightgbm.LGBMRegressor(num_iterations=3), "n_estimators", "num_iterations"),
        (lightgbm.LGBMRegressor(min_data=3), "min_child_samples", "min_data"),
        (XGBRegressor(learning_rate=0.1), "eta", "learning_rate"),
        (XGBRegressor(eta=0.1), "learning_rate", "eta"),
    ],
)
def test_an_overridden_alias_is_refused(regression_data, model, name, alias):
    with pytest.raises(ValueError, match=f"{name}' may have no effect.*'{alias}'"):
        RMSLESearchCV(model, {name: [1, 2]}).fit(*regression_data)


@pytest.mark.parametrize("name", LGBMRegressor().get_params())
def test_lightgbm_aliases_follow_the_librarys_precedence(name):
    adapter = get_search_adapter(LGBM)
    table = lightgbm.basic._ConfigAliases._get_all_param_aliases().values()
    expected = next((group for group in table if name in group), [name])
    if name not in ("objective", "n_jobs"):  # The estimator resolves these itself.
        actual = next((group for group in adapter.aliases if name in group), [name])
        assert set(actual) == set(expected)
        assert actual == expected or name == "n_estimators"


@pytest.mark.parametrize(
    ("alias", "name"),
    [
        ("min_samples_leaf", "min_child_samples"),
        ("lambda", "reg_lambda"),
        ("sub_feature", "colsample_bytree"),
        ("min_hessian", "min_child_weight"),
    ],
)
def test_a_rare_lightgbm_alias_is_refused_too(regression_data, alias, name):
    with pytest.raises(ValueError, match=f"{name}' may have no effect.*'{alias}'"):
        RMSLESearchCV(LGBMRegressor(**{alias: 1}), {name: [1]}).fit(*regression_data)


@pytest.mark.parametrize(
    ("model", "name"), [(XGBRegressor(), "eta"), (LGBM, "lambda_l2")]
)
def test_an_alias_that_takes_effect_is_searched(regression_data, model, name):
    search = RMSLESearchCV(model, {name: [0.1, 1], "n_estimators": [3]}, cv=2)
    assert np.ptp(search.fit(*regression_data).cv_results_["mean_test_score"]) > 0


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("cv", [None, 3])
def test_groups_with_a_fold_count_give_group_folds(regression_data, cv, routing):
    groups, model = np.arange(400) % 9, LogTargetRegressor(Ridge())
    with config_context(enable_metadata_routing=routing):
        actual, expected = (
            RMSLESearchCV(model, {}, cv=splitter).fit(*regression_data, groups=groups)
            for splitter in (cv, GroupKFold(cv or 5))
        )
        ungrouped = RMSLESearchCV(model, {}, cv=cv).fit(*regression_data)
    assert actual.best_score_ == expected.best_score_ != ungrouped.best_score_


def test_validation_weights_stay_whole(regression_data, weights):
    X, y = regression_data
    params = {"eval_X": X, "eval_y": y + 1, "eval_sample_weight": [weights]}
    search = RMSLESearchCV(LogTargetRegressor(LGBM), {}, cv=2).fit(X, y, **params)
    assert not search.errors_


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_each_fold_gets_its_rows_of_the_margin(regression_data, in_pipeline):
    X, y = regression_data
    margin, model = 4 + X[:, 0], LogTargetRegressor(XGBRegressor(n_estimators=3))
    expected = [
        rmsle(
            y[b],
            model.fit(X[a], y[a], base_margin=margin[a]).predict(
                X[b], base_margin=margin[b]
            ),
        )
        for a, b in KFold(2).split(X)
    ]
    key = "logtargetregressor__base_margin" if in_pipeline else "base_margin"
    search = RMSLESearchCV(make_pipeline(model) if in_pipeline else model, {}, cv=2)
    assert_allclose(search.fit(X, y, **{key: margin}).best_score_, -np.mean(expected))


def test_a_broken_shared_fit_gives_right_scores_and_one_warning(
    regression_data, monkeypatch
):
    search = RMSLESearchCV(XGBRegressor(), {"n_estimators": [2, 3]})
    expected = search.fit(*regression_data).best_score_
    monkeypatch.setattr(XGBoostPath, "iter_predictions", None)
    with pytest.warns(RuntimeWarning, match="not callable") as caught:
        assert search.fit(*regression_data).best_score_ == expected
    assert [warning.filename for warning in caught] == [__file__]


def test_shared_fit_time_is_proportional_to_the_trees(regression_data):
    search = RMSLESearchCV(XGBRegressor(), {"n_estimators": [1, 10, 20]}, cv=2)
    seconds = search.fit(*regression_data).cv_results_["mean_fit_time"]
    assert_allclose(seconds / seconds[0], [1, 10, 20])


def test_xgboost_verbosity_is_restored(regression_data):
    with xgboost.config_context(verbosity=1):
        search = RMSLESearchCV(
            XGBRegressor(verbosity=0), {"n_estimators": [2]}, refit=False
        )
        search.fit(*regression_data)
        assert xgboost.get_config()["verbosity"] == 1


class CountsLiveModels(RegressorMixin, BaseEstimator):
    fitted = weakref.WeakSet()  # noqa: RUF012

    def __init__(self, size=0):
        self.size = size

    def fit(self, X, y):
        assert not self.fitted
        self.fitted.add(self)
        return self

    def predict(self, X):
        return np.ones(len(X))


def test_a_model_is_released_before_the_next_fit(regression_data):
    model = LogTargetRegressor(make_pipeline(CountsLiveModels()))
    grid = {"regressor__countslivemodels__size": [1, 2, 3]}
    gc.disable()
    try:
        search = RMSLESearchCV(model, grid, error_score="raise").fit(*regression_data)
    finally:
        gc.enable()
    assert search.n_fits_ == 15


def test_cells_of_an_object_array_are_not_copied(regression_data):
    class Cell(float):
        def __deepcopy__(self, memo):
            raise AssertionError("A cell was copied.")

    X, y = regression_data
    cells = np.array([[Cell(value) for value in row] for row in X], object)
    assert_same_search(
        LogTargetRegressor(Ridge()), {"regressor__alpha": [1, 9]}, cells, y
    )


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (None, "n_jobs"),
        (XGBRegressor(), "nthread"),
        (LGBM, "num_threads"),
        (LGBM, "n_jobs"),
    ],
)
def test_workers_divide_the_cores(regression_data, monkeypatch, model, name):
    thread_counts = set()
    booster_class = XGBRegressor if model is None else type(model)
    original_fit = booster_class.fit

    def record_fit(self, X, y, **params):
        thread_counts.add(self.get_params()[name])
        return original_fit(self, X, y)

    monkeypatch.setattr(booster_class, "fit", record_fit)
    monkeypatch.setattr(joblib, "cpu_count", lambda **options: 6)
    wrapper, X, y = LogTargetRegressor(model), *regression_data
    with joblib.parallel_config(backend="threading"):
        if model is None:
            calibrator = CalibratedLogRegressor(cv=KFold(2, shuffle=True), n_jobs=2)
            calibrator.fit(X, y, xgb_model=original_fit(XGBRegressor(), X, np.log1p(y)))
            thread_counts.remove(None)  # The final fit runs alone.
        else:
            search = RMSLESearchCV(
                wrapper, {f"regressor__{name}": [-1]}, cv=2, n_jobs=2, refit=False
            )
            search.fit(X, y, feature_name="auto")
    assert thread_counts == {3}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_progress_bar_works_on_the_multiprocessing_back_end(regression_data, capsys):
    with joblib.parallel_config(backend="multiprocessing"):
        RMSLESearchCV(Ridge(), {}, n_jobs=2, verbose=1).fit(*regression_data)
    assert "100%" in capsys.readouterr().err
