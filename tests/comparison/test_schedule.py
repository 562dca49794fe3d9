"""Time limits, on a clock that only the models advance, and large tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from xgboost import Booster, XGBRegressor

from rmsle_trick import LogTargetRegressor, compare_models, rmsle
from rmsle_trick._comparison import _compare, _defaults, _results, _schedule
from rmsle_trick._cross_validation import _shared_fits


class Clock:
    seconds = 0.0


class SlowRidge(Ridge):
    """Uses some columns, and takes `seconds` per 320 rows, which is one fold."""

    def __init__(self, seconds=1, columns=(0,)):
        super().__init__()
        self.seconds, self.columns = seconds, columns

    def fit(self, X, y):
        Clock.seconds += self.seconds * len(X) / 320
        self.model_ = Ridge().fit(X[:, self.columns], y)
        return self

    def predict(self, X):
        return self.model_.predict(X[:, self.columns])


@pytest.fixture
def clock(monkeypatch):
    def read_clock():
        Clock.seconds += 1e-6
        return Clock.seconds

    Clock.seconds = 0.0
    for module in (_compare, _results, _schedule, _shared_fits):
        monkeypatch.setattr(module, "perf_counter", read_clock)
    return Clock


@pytest.mark.parametrize("time_limit", [2.3, 4, 5, 8, 13, 21, 30])
def test_the_call_ends_within_the_limit_refit_included(
    regression_data, clock, time_limit
):
    models = {f"column {i}": SlowRidge(1, (i,)) for i in range(3)}
    board = compare_models(*regression_data, models, time_limit=time_limit)
    assert time_limit / 2 < clock.seconds <= 1.1 * time_limit
    assert board.notes
    assert "exceeded" not in str(board)


def test_log_targets_run_first_and_the_notes_name_the_rest(regression_data, clock):
    models = {"a": SlowRidge(), "b": SlowRidge(1, (0, 1))}
    board = compare_models(*regression_data, models, time_limit=5, random_state=0)
    assert board.notes == (
        "time_limit=5 left no time for: a (raw); b (raw).",
        "time_limit=5 allowed 1 of 5 folds.",
    )
    assert board.notes[0] in str(board)
    assert board.notes[0] in board._repr_html_()
    assert np.isfinite(board.get_predictions("blend")).sum() == 80


def test_a_time_limit_starts_no_workers(regression_data, clock):
    # A worker process would advance its own copy of the clock.
    compare_models(*regression_data, [SlowRidge()], time_limit=99, n_jobs=2)
    assert clock.seconds > 10


def test_a_generous_limit_changes_nothing(regression_data, clock):
    arguments = *regression_data, [SlowRidge(), SlowRidge(1, (1, 2))]
    limited = compare_models(*arguments, time_limit=99, random_state=0)
    expected = compare_models(*arguments, random_state=0)
    assert [e[:3] for e in limited.entries] == [e[:3] for e in expected.entries]
    assert limited.notes == ()


def test_if_no_model_fits_the_first_that_finishes_is_returned(regression_data, clock):
    X, y = regression_data
    models = {"fails": Ridge(-1), "first": SlowRidge(), "second": SlowRidge(1, (0, 1))}
    board = compare_models(X, y, models, time_limit=0.1, random_state=0)
    assert clock.seconds == pytest.approx(1 + 400 / 320, abs=0.01)
    assert "time_limit=0.1 was exceeded" in board.notes[-1]
    expected = LogTargetRegressor(SlowRidge()).fit(X, y).predict(X)
    assert_allclose(board.best_estimator_.predict(X), expected)


def test_a_better_model_whose_refit_does_not_fit_does_not_win(regression_data, clock):
    models = {"quick": SlowRidge(), "slow": SlowRidge(6, (0, 1, 2))}
    board = compare_models(*regression_data, models, time_limit=10, random_state=0)
    frame = board.to_frame().set_index("model")
    assert clock.seconds < 10
    assert frame.rmsle["slow"] < frame.rmsle.iloc[0]
    assert frame.note["slow"] == "no time to refit"


def test_models_that_need_no_refit_do_not_count_against_the_limit(
    regression_data, clock
):
    models = {"best": SlowRidge(1, (0, 1, 2))}
    models |= {f"weak {i}": SlowRidge(1, (2,)) for i in range(3)}
    board = compare_models(*regression_data, models, time_limit=7.6, random_state=0)
    assert {"best", "weak 0", "weak 1", "weak 2"} < {e.model for e in board.entries}
    assert clock.seconds < 7.6
    assert "no time to refit" not in str(board)


def test_a_booster_is_interrupted(regression_data, clock, monkeypatch):
    update = Booster.update

    def update_slowly(*arguments, **options):
        clock.seconds += 1
        return update(*arguments, **options)

    monkeypatch.setattr(Booster, "update", update_slowly)
    booster = XGBRegressor(
        n_estimators=900, learning_rate=0.01, early_stopping_rounds=9
    )
    board = compare_models(*regression_data, {"booster": booster}, time_limit=90)
    assert clock.seconds <= 90
    assert "interrupted by time_limit" in str(board)
    assert 35 <= board.get_estimator("booster").regressor_.n_estimators <= 45


def test_the_defaults_give_a_model_within_any_limit(regression_data):
    X, y = regression_data
    board = compare_models(X, y, time_limit=1e-9, random_state=0)
    assert rmsle(y, board.best_estimator_.predict(X)) < 0.35
    assert "exceeded" in board.notes[-1]


@pytest.mark.parametrize("time_limit", [0, -1, np.nan, "60"])
def test_an_invalid_time_limit_is_refused(regression_data, time_limit):
    with pytest.raises(ValueError, match="time_limit must be a number of seconds"):
        compare_models(*regression_data, time_limit=time_limit)


class ColumnRegressor(RegressorMixin, BaseEstimator):
    """Predicts one column of X."""

    def __init__(self, index):
        self.index = index

    def fit(self, X, y):
        self.n_features_in_ = X.shape[1]
        return self

    def predict(self, X):
        return X[:, self.index]


@pytest.mark.parametrize("seed", range(3))
def test_a_blend_that_overfits_one_fold_does_not_stop_the_best_model(seed):
    rng = np.random.default_rng(seed)
    signal = rng.uniform(5, 9, 60)
    # Column 0 is the true model. The others add independent noise to it.
    X = np.column_stack([signal, signal[:, None] + rng.normal(0, 0.3, (60, 40))])
    y = np.expm1(signal + rng.normal(0, 0.5, 60))
    extra = {str(i): LogTargetRegressor(ColumnRegressor(i)) for i in range(41)}
    board = compare_models(X, y, extra_models=extra, cv=2, random_state=0)
    assert np.isfinite(board.get_predictions("0")).all()


@pytest.fixture
def large_X(monkeypatch):
    for module in (_compare, _defaults):
        monkeypatch.setattr(module, "LARGE_ROW_COUNT", 1000)
    return np.random.default_rng(0).uniform(size=(1000, 3))


def test_a_large_table_runs_one_fold_and_the_raw_target_on_a_sample(large_X):
    noise = np.random.default_rng(1).normal(0, 0.5, 1000)
    y = np.exp(5 * large_X[:, 0] + 3 * large_X[:, 1] + noise)
    board = compare_models(large_X, y, random_state=0)
    frame = board.to_frame().set_index(["model", "target"])
    assert "cv=5" in board.notes[0]
    assert np.isfinite(board.get_predictions("blend")).sum() == 200
    raw, log = (frame.loc["ridge, splines", target] for target in ("raw", "log"))
    assert raw.note == "both targets compared on a sample of 80 rows"
    *_, (train, test) = KFold(shuffle=True, random_state=0).split(large_X)
    sample = np.random.RandomState(0).permutation(train)[::10]
    raw_loss, log_loss = (
        rmsle(y[test], model.fit(large_X[sample], y[sample]).predict(large_X[test]))
        for model in (board.get_estimator("ridge, splines", t) for t in ("raw", "log"))
    )
    assert (raw.rmsle, log.gain) == pytest.approx((raw_loss, 1 - log_loss / raw_loss))


def test_a_raw_target_that_wins_on_the_sample_runs_on_all_rows(large_X):
    y = 50 + large_X @ [300, 200, 100]
    board = compare_models(large_X, y, cv=2, random_state=0)
    frame = board.to_frame().set_index(["model", "target"])
    assert frame.note["ridge, splines", "raw"] == ""
    assert np.isfinite(board.get_predictions("ridge, splines", "raw")).all()
    assert board.notes == ()


def test_the_booster_finds_the_interaction_of_two_columns(large_X):
    X = large_X[:, :2]
    y = np.exp(3 + 2 * ((X[:, 0] > 0.5) ^ (X[:, 1] > 0.5)))
    frame = (
        compare_models(X, y, random_state=0).to_frame().set_index(["model", "target"])
    )
    assert frame.rmsle["xgboost, leaf-wise", "log"] < 0.3


def test_the_refit_on_a_large_table_has_a_quarter_more_trees(large_X, monkeypatch):
    def count_trees():
        y = np.exp(3 * large_X[:, 0] + np.random.default_rng(1).normal(size=1000))
        model = compare_models(large_X, y, random_state=0)
        return model.get_estimator("xgboost, leaf-wise")[-1].regressor_.n_estimators

    count = count_trees()
    monkeypatch.setattr(_defaults, "_LARGE_REFIT_FACTOR", 1)
    assert count == round(1.25 * count_trees())
