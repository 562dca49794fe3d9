import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import GridSearchCV
from xgboost import XGBRegressor

from rmsle_trick import LogTargetRegressor, RMSLESearchCV, rmsle_scorer
from tests.support.searches import assert_same_results

MODEL = LogTargetRegressor(XGBRegressor(max_depth=2))
GRID = {"regressor__n_estimators": [2, 5, 9]}


def count_trees(model, X, y):
    return {"fewest": -model.regressor_.n_estimators, "r2": model.score(X, y)}


@pytest.mark.parametrize(
    ("options", "fit_count"),
    [
        ({"scoring": "r2"}, 2),
        ({"scoring": "r2", "refit": False}, 2),
        ({"scoring": ["r2", "neg_mean_absolute_error"], "refit": "r2"}, 2),
        ({"scoring": {"a": rmsle_scorer, "b": "r2"}, "refit": False}, 2),
        ({"scoring": {"a": rmsle_scorer}, "refit": lambda table: 1}, 2),
        ({"scoring": rmsle_scorer, "return_train_score": True, "pre_dispatch": 1}, 2),
        ({"scoring": count_trees, "refit": "fewest", "return_train_score": True}, 6),
    ],
)
def test_options_equal_grid_search(regression_data, options, fit_count):
    search, reference = (
        search_class(MODEL, GRID, cv=2, **options).fit(*regression_data)
        for search_class in (RMSLESearchCV, GridSearchCV)
    )
    assert_same_results(search.cv_results_, reference.cv_results_)
    assert search.n_fits_ == fit_count
    assert repr(search.scorer_) == repr(reference.scorer_)
    for name in ("multimetric_", "best_index_", "best_score_"):
        assert getattr(search, name, None) == pytest.approx(
            getattr(reference, name, None)
        )
    if isinstance(options.get("refit", ""), str):
        assert search.score(*regression_data) == reference.score(*regression_data)


@pytest.mark.parametrize(
    "options",
    [
        {"refit": "r2"},
        {"refit": "banana", "scoring": ["r2", "neg_mean_absolute_error"]},
        {"scoring": ["r2", "neg_mean_absolute_error"]},
    ],
)
def test_refit_must_name_a_scored_metric(options):
    with pytest.raises(ValueError, match="refit must be False, a callable or one of"):
        RMSLESearchCV(MODEL, GRID, **options).fit(["no model takes this"] * 9, range(9))


def test_racing_reports_other_metrics_but_refits_only_on_rmsle(regression_data):
    scoring = {"error": rmsle_scorer, "r2": "r2"}
    search = RMSLESearchCV(MODEL, GRID, scoring=scoring, refit="error", racing=True)
    assert search.fit(*regression_data).cv_results_["mean_test_r2"][2] > 0.5
    with pytest.raises(ValueError, match="refit cannot use another metric"):
        search.set_params(refit="r2").fit(*regression_data)


def test_each_scorer_gets_the_weights_that_it_requests(regression_data, weights):
    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(mean_absolute_error).set_score_request(
            sample_weight="cost"
        )
        options = {"scoring": {"a": rmsle_scorer, "b": scorer}, "refit": "a"}
        search, reference = (
            search_class(LogTargetRegressor(Ridge()), {}, **options).fit(
                *regression_data, sample_weight=weights, cost=weights[::-1]
            )
            for search_class in (RMSLESearchCV, GridSearchCV)
        )
    assert_same_results(search.cv_results_, reference.cv_results_)


def test_a_scorer_without_weights_gets_a_warning(regression_data, weights):
    search = RMSLESearchCV(Ridge(), {}, scoring="neg_max_error")
    with pytest.warns(UserWarning, match="'score' takes no sample_weight"):
        search.fit(*regression_data, sample_weight=weights)
    assert search.best_score_ < -10


def test_a_failing_scorer_leaves_the_other_metrics(regression_data):
    scoring = {"a": rmsle_scorer, "b": "neg_mean_gamma_deviance"}
    search = RMSLESearchCV(Ridge(), {}, scoring=scoring, refit="a")
    with pytest.warns(UserWarning, match="'b' failed"):
        search.fit(*regression_data)
    assert np.isnan(search.cv_results_["mean_test_b"]).all()
    assert_allclose(
        search.best_score_, RMSLESearchCV(Ridge(), {}).fit(*regression_data).best_score_
    )


def test_a_score_of_nan_gets_a_warning(regression_data):
    def score(model, X, y):
        return np.nan if model.alpha == 1 else 0.5

    search = RMSLESearchCV(Ridge(), {"alpha": [1, 2]}, scoring=score)
    with pytest.warns(UserWarning, match="non-finite score: nan"):
        assert search.fit(*regression_data).best_params_ == {"alpha": 2}


@pytest.mark.parametrize("index", [-1, 2])
def test_a_refit_index_out_of_range_is_refused(regression_data, index):
    search = RMSLESearchCV(Ridge(), {"alpha": [1, 2]}, refit=lambda results: index)
    with pytest.raises(IndexError, match=f"refit returned {index} for 2 candidates"):
        search.fit(*regression_data)
