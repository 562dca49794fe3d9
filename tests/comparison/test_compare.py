import datetime
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import nnls
from sklearn import clone, config_context
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    ShuffleSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from rmsle_trick import (
    CalibratedLogRegressor,
    GroupTimeSeriesSplit,
    LogTargetRegressor,
    RMSLESearchCV,
    TableEncoder,
    compare_models,
    rmsle,
    rmsle_scorer,
)
from rmsle_trick._comparison._ridge import ExpandedRidge
from rmsle_trick._tables import BoundedEncoder


def test_scores_are_those_of_cross_val_score(regression_data):
    X, y = regression_data
    board = compare_models(X, y, [Ridge(), Ridge(1e5)], random_state=0)
    frame = board.to_frame().set_index(["model", "target"])
    cv = KFold(shuffle=True, random_state=0)
    raw, log = (
        -cross_val_score(model, X, y, cv=cv, scoring=rmsle_scorer)
        for model in (Ridge(), LogTargetRegressor(Ridge()))
    )
    assert ("Ridge #2", "raw") in frame.index
    expected = [log.mean(), log.std(), 1 - log.mean() / raw.mean()]
    assert_allclose(
        frame.loc["Ridge", "log"][["rmsle", "spread", "gain"]].tolist(), expected
    )
    assert frame.rmsle["best constant", "log"] == pytest.approx(np.log1p(y).std(), 0.02)
    assert frame.rmsle.is_monotonic_increasing
    assert_allclose(
        board.get_estimator("Ridge").coef_, Ridge().fit(X, np.log1p(y)).coef_
    )


def make_mixed_columns(rows):
    day = datetime.date(2020, 1, 1)
    return {
        "city": [("a", "b", None)[i % 3] for i in range(rows)],
        "size": [None if i % 7 == 0 else i for i in range(rows)],
        "open": [(True, False, None, True)[i % 4] for i in range(rows)],
        "day": [day + datetime.timedelta(i) if i else None for i in range(rows)],
        "empty": [float("nan")] * rows,
    }


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_default_models_take_mixed_dtypes(table):
    X, y = table(make_mixed_columns(60)), [5, 500, 50] * 20
    board = compare_models(X, y, cv=2, random_state=0)
    assert len(board.entries) == 10
    assert not any(entry.error for entry in board.entries)
    assert rmsle(y, board.best_estimator_.predict(X)) < 0.2
    unseen = table({**make_mixed_columns(1), "city": ["z"]})
    assert board.best_estimator_.predict(unseen).shape == (1,)


def test_default_models_take_sparse_input(regression_data):
    X, y = regression_data
    board = compare_models(sparse.coo_matrix(X[:60]), y[:60], cv=2, random_state=0)
    assert board.entries[0].rmsle < 0.4


def test_a_failed_model_keeps_its_row_and_names_stay_text(regression_data):
    name = r"<b>$\nonsense$</b>"
    board = compare_models(*regression_data, {name: Ridge(-1), "fine": Ridge()})
    assert [entry.model for entry in board.entries[-2:]] == [name, name]
    assert "'alpha' parameter" in str(board).splitlines()[-1]
    assert "<b>" not in board._repr_html_()
    assert "&lt;b&gt;" in board._repr_html_()
    ax = board.plot()
    ax.figure.canvas.draw()
    assert ax.get_yticklabels()[-1].get_text() == f"{name} (failed)"
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ([CatBoostRegressor(cat_features=[0])], "pass a tuple"),
        ([], "list or dict of regressors"),
        (Ridge(), "list or dict of regressors"),
        (["ridge"], "must hold regressors"),
        ([Ridge(-1)], "Every model failed.*alpha"),
    ],
)
def test_invalid_models_are_refused(regression_data, models, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare_models(*regression_data, models)


def solve_blend_weights(logs, y, sample_weight=1):
    roots = np.sqrt(sample_weight) * np.ones(len(y))
    weights, _ = nnls(
        np.vstack([logs * roots[:, None], np.full(logs.shape[1], 1e4)]),
        np.append(np.log1p(y) * roots, 1e4),
    )
    weights[weights < 0.02 * weights.max()] = 0
    return weights / weights.sum()


def test_the_blend_is_scored_with_weights_from_other_folds(regression_data):
    X, y = regression_data
    models = {
        "linear": Ridge(),
        "neighbours": KNeighborsRegressor(),
        "tree": DecisionTreeRegressor(random_state=0),
    }
    y = y * np.exp(np.abs(X[:, 2]))
    cv = KFold(3, shuffle=True, random_state=0)
    board = compare_models(X, y, models, cv=cv)
    rows = [entry[:2] for entry in board.entries if entry.model != "blend"]
    logs = np.log1p([board.get_predictions(*row) for row in rows]).T
    expected = np.empty(400)
    for train, test in cv.split(X):
        weights = solve_blend_weights(logs[train], y[train])
        expected[test] = np.expm1(logs[test] @ weights)
    assert_allclose(board.get_predictions("blend"), expected, rtol=1e-4)
    entry = next(entry for entry in board.entries if entry.model == "blend")
    scores = [rmsle(y[test], expected[test]) for _, test in cv.split(X)]
    assert entry.rmsle == pytest.approx(np.mean(scores), rel=1e-4)
    assert_allclose(
        board.get_predictions("linear", "raw"),
        cross_val_predict(Ridge(), X, y, cv=cv).clip(0),
    )


def test_the_winning_blend_is_an_ordinary_estimator(regression_data):
    X, y = regression_data
    X = pd.DataFrame(X).add_prefix("c").assign(city=np.where(X[:, 2] > 0, "a", "b"))
    blend = compare_models(X, y, cv=3, random_state=0).get_estimator("blend")
    assert sum(blend.weights_.values()) == pytest.approx(1)
    assert blend.feature_names_in_.tolist() == list(X)
    logs = [
        w * np.log1p(blend.named_estimators_[name].predict(X).clip(0))
        for name, w in blend.weights_.items()
    ]
    assert_allclose(blend.predict(X), np.expm1(sum(logs)))
    assert_allclose(clone(blend).fit(X, y).predict(X), blend.predict(X))
    calibrator = CalibratedLogRegressor(blend, cv=KFold(2, shuffle=True)).fit(X, y)
    assert calibrator.predict_mean(X).sum() == pytest.approx(y.sum(), rel=0.1)
    with pytest.raises(ValueError, match="own training rows"):
        CalibratedLogRegressor(FrozenEstimator(blend)).fit(X, y)


def test_a_raw_winner_never_predicts_below_zero():
    X = np.arange(100.0)[:, None]
    board = compare_models(X, X[:, 0], [LinearRegression()], random_state=0)
    assert board.entries[0][:2] == ("LinearRegression", "raw")
    assert_allclose(board.best_estimator_.predict([[-5], [5]]), [0, 5])


def test_a_dominated_default_is_pruned_and_its_gain_uses_common_folds(regression_data):
    X, y = regression_data
    board = compare_models(X, y, random_state=0)
    frame = board.to_frame().set_index(["model", "target"])
    assert frame.note["ridge, splines", "raw"] == "stopped after 1 of 5 folds"
    assert frame.note.iloc[0] == ""
    raw, log = (board.get_predictions("ridge, splines", t) for t in ("raw", "log"))
    rows = ~np.isnan(raw)
    assert rows.sum() == 80
    expected = 1 - rmsle(y[rows], log[rows]) / rmsle(y[rows], raw[rows])
    assert frame.gain["ridge, splines", "log"] == pytest.approx(expected)
    assert "Folds: KFold(n_splits=5, random_state=0, shuffle=True)" in str(board)


@pytest.mark.parametrize("routing", [False, True])
def test_groups_and_weights(regression_data, weights, routing):
    (X, y), groups = regression_data, np.arange(400) % 10
    models = {
        "ridge": make_pipeline(StandardScaler(), Ridge(50)),
        "knn": KNeighborsRegressor(),
    }
    with config_context(enable_metadata_routing=routing):
        board = compare_models(
            X, y, models, groups=groups, sample_weight=weights, random_state=0
        )
    assert board.splitter.startswith("GroupKFold")
    scores = {entry[:2]: entry.rmsle for entry in board.entries}
    cv = GroupKFold(shuffle=True, random_state=0)
    for target, model in (
        ("raw", models["ridge"]),
        ("log", LogTargetRegressor(models["ridge"])),
    ):
        search = RMSLESearchCV(model, {}, cv=cv).fit(
            X, y, groups=groups, sample_weight=weights
        )
        assert scores["ridge", target] == pytest.approx(-search.best_score_)
        assert_allclose(
            board.get_estimator("ridge", target).predict(X), search.predict(X).clip(0)
        )
    with pytest.raises(ValueError, match=r"'knn' failed.*sample_weight"):
        board.get_estimator("knn")


def test_rows_of_zero_weight_do_not_affect_the_default_models(regression_data):
    X, y = regression_data
    weights = np.arange(400) % 4 > 0
    boards = [
        compare_models(
            X, np.where(weights, y, other), cv=2, sample_weight=weights, random_state=0
        )
        for other in (y, 1e9)
    ]
    assert boards[1].entries[0].rmsle == pytest.approx(
        boards[0].entries[0].rmsle, rel=0.02
    )


def test_own_models_get_the_encoder_only_if_they_fail():
    X, y = pd.DataFrame(make_mixed_columns(60)), [5, 500, 50] * 20
    select = make_column_transformer((OneHotEncoder(), ["city"]))
    models = {"bare": Ridge(), "prepared": make_pipeline(select, Ridge())}
    board = compare_models(X, y, models, cv=2, random_state=0)
    notes = board.to_frame().groupby("model")["note"].agg(set)
    assert (notes["bare"], notes["prepared"]) == ({"encoded"}, {""})
    assert rmsle(y, board.get_estimator("bare").predict(X)) < 0.2


@pytest.mark.parametrize(
    "booster",
    [
        XGBRegressor(n_estimators=900, early_stopping_rounds=5),
        make_pipeline(
            LGBMRegressor(
                n_estimators=900, early_stopping_round=5, verbose=-1, n_jobs=1
            )
        ),
        CatBoostRegressor(
            900, 0.4, early_stopping_rounds=5, silent=True, allow_writing_files=False
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_own_boosters_stop_early_in_each_fold(regression_data, booster):
    cv = KFold(2, shuffle=True, random_state=0)
    board = compare_models(*regression_data, {"booster": booster}, cv=cv)
    scores = {entry[:2]: entry.rmsle for entry in board.entries}
    for target in ("raw", "log"):
        model = board.get_estimator("booster", target)
        assert "900" not in repr(model.get_params())
        expected = cross_val_score(model, *regression_data, cv=cv, scoring=rmsle_scorer)
        assert scores["booster", target] == pytest.approx(-expected.mean())


def test_own_models_may_take_columns_that_the_encoder_refuses(regression_data):
    X, y = pd.DataFrame(regression_data[0]).add_prefix("c"), regression_data[1]
    X["tags"] = [["a", "b"]] * 400
    model = make_pipeline(
        FunctionTransformer(lambda X: X.drop(columns="tags")), Ridge()
    )
    assert compare_models(X, y, [model], cv=2).entries[0].rmsle < 0.35


def test_the_original_error_is_shown_if_the_encoder_does_not_help():
    X, y = pd.DataFrame({"city": ["a", None] * 20}), range(40)
    with pytest.raises(ValueError, match=r"(?s)Every model failed.*(NaN|NoneType)"):
        compare_models(
            X, y, [CatBoostRegressor(cat_features=("city",), allow_writing_files=False)]
        )


def test_a_dominated_candidate_that_the_blend_uses_runs_every_fold(monkeypatch):
    monkeypatch.setattr("rmsle_trick._comparison._defaults.MAX_TREES", 300)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    y = np.exp(
        5 + np.sin(2 * X[:, 0]) * X[:, 1] + (X[:, 0] > 0.3) + rng.normal(0, 0.02, 1500)
    )
    board = compare_models(X, y, cv=3, random_state=0)
    scores = {f"{entry.model} ({entry.target})": entry.rmsle for entry in board.entries}
    members = board.get_estimator("blend").weights_
    assert max(scores[name] for name in members) > 1.3 * scores["blend (log)"]


def test_default_ridge_models_stay_close_to_the_training_range(regression_data):
    X, y = regression_data
    model = compare_models(X, y, cv=2, random_state=0).get_estimator("ridge, splines")
    high, low = np.log1p(model.predict([[1e9, 0, 0], [-1e9, 0, 0]]))
    margin = np.ptp(np.log1p(y)) / 64
    assert 0 < high - np.log1p(y.max()) <= margin
    assert 0 < np.log1p(y.min()) - low <= margin


def test_blend_weights_follow_the_row_weights(regression_data):
    X, y = regression_data
    y, weights = y * np.exp(np.abs(X[:, 2])), np.where(np.abs(X[:, 2]) > 1, 9, 1)
    models = [Ridge(), DecisionTreeRegressor(max_depth=5, random_state=0)]
    board = compare_models(X, y, models, sample_weight=weights, random_state=0)
    keys = [entry[:2] for entry in board.entries if entry.model != "blend"]
    logs = np.log1p([board.get_predictions(*key) for key in keys]).T
    expected = solve_blend_weights(logs, y, weights)
    actual = board.get_estimator("blend").weights_
    names = [f"{name} ({target})" for name, target in keys]
    assert_allclose([actual.get(name, 0) for name in names], expected, atol=1e-4)
    assert np.abs(expected - solve_blend_weights(logs, y)).max() > 0.02


def test_several_targets(regression_data):
    X, y = regression_data
    board = compare_models(X[:99], np.c_[y, y**0.5][:99], cv=2, random_state=0)
    assert not any(entry.error for entry in board.entries)
    assert board.get_estimator("blend").predict(X).shape == (400, 2)
    assert board.get_predictions("blend").shape == (99, 2)


def test_a_single_split_is_blended_with_weights_from_its_other_half(regression_data):
    X, y = regression_data
    y = y * np.exp(np.abs(X[:, 2]))
    splits = [(np.arange(200), np.arange(200, 400))]
    board = compare_models(X, y, [Ridge(), KNeighborsRegressor()], cv=splits)
    keys = [entry[:2] for entry in board.entries if entry.model != "blend"]
    logs = np.log1p([board.get_predictions(*key) for key in keys]).T
    weights = solve_blend_weights(logs[200:300], y[200:300])
    expected = np.expm1(logs[300:] @ weights)
    assert_allclose(board.get_predictions("blend")[300:], expected, rtol=1e-4)


@pytest.mark.parametrize("library", [pickle, skops.io])
def test_a_saved_leaderboard_keeps_its_results_but_not_the_table(
    regression_data, library
):
    X, y = regression_data
    board = compare_models(pd.DataFrame(X), y, [Ridge()], random_state=0)
    data = library.dumps(board)
    trusted = (
        {} if library is pickle else {"trusted": library.get_untrusted_types(data=data)}
    )
    loaded = library.loads(data, **trusted)
    assert str(loaded) == str(board)
    assert_allclose(loaded.get_predictions("Ridge"), board.get_predictions("Ridge"))
    with pytest.raises(ValueError, match="does not hold X and y"):
        loaded.get_estimator("Ridge", "raw")


def test_an_infinite_feature_is_named(regression_data):
    X = pd.DataFrame(regression_data[0], columns=["a", "b", "c"])
    X.loc[7, "b"] = np.inf
    with pytest.raises(ValueError, match="infinity in column 'b'"):
        compare_models(X[:30], regression_data[1][:30])


LOG_MODELS = {
    "wrapper": lambda X, y: LogTargetRegressor(Ridge()),
    "pipeline": lambda X, y: make_pipeline(
        FunctionTransformer(), LogTargetRegressor(Ridge())
    ),
    "transformed target": lambda X, y: TransformedTargetRegressor(
        Ridge(), func=np.log1p, inverse_func=np.expm1
    ),
    "search": lambda X, y: (
        RMSLESearchCV(LogTargetRegressor(Ridge()), {}).fit(X, y).best_estimator_
    ),
    "leaderboard": lambda X, y: compare_models(X, y, [Ridge()]).get_estimator("blend"),
}


@pytest.mark.parametrize("create_model", LOG_MODELS.values(), ids=LOG_MODELS)
def test_a_model_that_takes_the_log_is_one_log_row(regression_data, create_model):
    model, cv = create_model(*regression_data), KFold(3)
    board = compare_models(*regression_data, {"own": model}, cv=cv)
    (entry,) = (entry for entry in board.entries if entry.model == "own")
    expected = -cross_val_score(model, *regression_data, cv=cv, scoring=rmsle_scorer)
    assert (entry.target, entry.rmsle) == ("log", pytest.approx(expected.mean()))
    assert np.isnan(entry.gain)
    assert board.get_estimator("own").predict([[-99, 0, 0]]) == 0


def test_extra_models_join_the_defaults_and_the_blend():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(120, 2))
    y = np.exp(4 + np.sin(99 * X[:, 0]) + 9 * X[:, 1] * (1 - X[:, 1]))
    sine = FunctionTransformer(lambda X: np.sin(99 * X))
    extra = {"sine": LogTargetRegressor(make_pipeline(sine, Ridge())), "blend": Ridge()}
    board = compare_models(X, y, extra_models=extra, cv=2, random_state=0)
    keys = {entry[:2] for entry in board.entries}
    assert {("xgboost, deep", "raw"), ("blend #2", "raw"), ("sine", "log")} < keys
    weights = board.best_estimator_.weights_
    assert 0.5 < weights["sine (log)"] < 1


@pytest.mark.parametrize("models", [None, [Ridge(), LogTargetRegressor(Ridge())]])
def test_kinds_reach_every_encoder(regression_data, models):
    X, y = regression_data
    X = pd.DataFrame({"a": X[:60, 0], "leak": y[:60]})
    board = compare_models(X, y[:60], models, kinds={"leak": "drop"}, cv=2)
    for entry in board.entries:
        model = board.get_estimator(*entry[:2])
        assert_allclose(model.predict(X.assign(leak=0)), model.predict(X))
    with pytest.raises(ValueError, match="kinds names 'laek'"):
        compare_models(X, y[:60], models, kinds={"laek": "drop"})


def test_a_model_that_has_its_own_kinds_gets_the_table(regression_data):
    X, y = regression_data[0][:60], regression_data[1][:60]
    X, kinds = pd.DataFrame({"a": X[:, 0], "leak": y}), {"leak": "drop"}
    first = compare_models(X, y, [Ridge()], kinds=kinds, cv=KFold(2))
    models = {
        "previous": first.get_estimator("Ridge"),
        "wrapper": LogTargetRegressor(kinds=kinds),
        "by name": make_pipeline(
            make_column_transformer(("passthrough", ["a"])), SVR()
        ),
    }
    board = compare_models(X, y, models, kinds=kinds, cv=KFold(2))
    notes = board.to_frame().groupby("model").note.first()
    assert notes["previous"] == notes["wrapper"] == "uses its own kinds"
    assert notes["by name"].startswith("Behind a TableEncoder: ValueError")
    assert_allclose(board.get_predictions("previous"), first.get_predictions("Ridge"))


def test_the_estimator_of_a_raw_row_has_the_raw_target_again(regression_data):
    first = compare_models(*regression_data, [Ridge()], random_state=0)
    models = {"Ridge": first.get_estimator("Ridge", "raw")}
    board = compare_models(*regression_data, models, random_state=0)
    assert [e[:3] for e in board.entries] == [e[:3] for e in first.entries]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_small_weights_give_the_same_default_models(regression_data, container):
    X, y = container(regression_data[0][:100]), regression_data[1][:100]
    small, unit = (
        compare_models(X, y, cv=2, sample_weight=np.full(100, w), random_state=0)
        .to_frame()
        .set_index(["model", "target"])
        .rmsle.xs("log", level="target")
        for w in (1 / 128, 1)
    )
    assert small.to_dict() == pytest.approx(unit.to_dict(), rel=0.01)


@pytest.mark.parametrize(
    "booster",
    [
        XGBRegressor(early_stopping_rounds=2),
        LGBMRegressor(early_stopping_rounds=2, verbose=-1, n_jobs=1),
        CatBoostRegressor(
            early_stopping_rounds=2,
            learning_rate=0.5,
            verbose=0,
            allow_writing_files=False,
        ),
    ],
    ids=lambda booster: type(booster).__name__,
)
def test_a_booster_may_stop_early_at_its_default_tree_count(regression_data, booster):
    X, y = regression_data
    model = compare_models(X, y, {"a": booster}, cv=2, random_state=0).get_estimator(
        "a"
    )
    assert rmsle(y, model.predict(X)) < 0.35


def test_the_error_behind_the_encoder_comes_first():
    X = pd.DataFrame({"city": ["a", "b"] * 20})
    with pytest.raises(ValueError, match=r"(?s)1d array.*Without a TableEncoder.*city"):
        compare_models(X, np.ones((40, 2)), [SVR()])


def test_the_refit_weights_the_encoder_as_the_folds_do(regression_data):
    X, y = regression_data[0][:80], regression_data[1][:80]
    weights = np.arange(80) < 40
    board = compare_models(X, y, cv=2, sample_weight=weights, random_state=0)
    encoder = board.get_estimator("ridge, splines")[0]
    expected = TableEncoder().fit(X, y, weights).transform(X)
    assert_allclose(encoder.transform(X), expected)


DAYS = pd.date_range("2024-01-01", periods=400)


@pytest.mark.parametrize(
    ("dates", "options", "has_note"),
    [
        (DAYS, {}, True),
        (DAYS.strftime("%d/%m/%Y"), {"groups": np.arange(400) % 9}, True),
        (DAYS, {"cv": ShuffleSplit(2)}, True),
        (DAYS, {"cv": GroupTimeSeriesSplit(), "groups": DAYS}, False),
        (DAYS, {"kinds": {"day": "drop"}}, False),
        (np.arange(400), {}, False),
    ],
)
def test_shuffled_folds_on_dates_get_a_note(regression_data, dates, options, has_note):
    X, y = regression_data
    X = pd.DataFrame({"a": X[:, 0], "day": dates})
    text = str(compare_models(X, y, [DummyRegressor()], **options))
    assert ("dates like those in 'day'" in text) is has_note
    assert ("pass cv=GroupTimeSeriesSplit()" in text) is has_note


@pytest.mark.parametrize("time_limit", [None, 60])
def test_a_table_that_no_model_takes_is_refused(regression_data, time_limit):
    X = pd.DataFrame(regression_data[0], columns=["a", "a", "b"])
    with pytest.raises(ValueError, match="several columns named 'a'"):
        compare_models(X, regression_data[1], time_limit=time_limit)


def test_the_splines_hold_on_dates_after_one_year(data_directory):
    table = pd.read_csv(data_directory / "bike_hour.csv").sample(3000, random_state=0)
    is_first_year = table["dteday"] < "2012-01-05"
    train, test = table[is_first_year], table[~is_first_year]
    scores = []
    for dates in (["dteday"], []):
        columns = ["hr", "temp", "hum", "workingday", *dates]
        model = LogTargetRegressor(ExpandedRidge("splines", random_state=0))
        pipeline = make_pipeline(BoundedEncoder(), model).fit(
            train[columns], train["cnt"]
        )
        scores.append(rmsle(test["cnt"], pipeline.predict(test[columns])))
    assert scores[0] < 1.25 * scores[1]
