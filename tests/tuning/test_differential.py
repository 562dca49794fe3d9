"""Random searches give GridSearchCV's scores. RMSLE_TRICK_DRAWS sets their number."""

import os
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn import config_context, ensemble, model_selection
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

from rmsle_trick import LogTargetRegressor, RMSLESearchCV, TableEncoder, rmsle_scorer
from tests.support.searches import assert_same_results

pytestmark = [
    pytest.mark.filterwarnings("ignore:X does not have valid feature names"),
    pytest.mark.filterwarnings("ignore:.*(criterion|dart).* deprecated"),
]

COUNTS = [1, 2, 5, 12, 25]
FOREST_SPACE = {
    "n_estimators": COUNTS[:4],
    "max_features": [1, 0.7],
    "min_samples_leaf": [1, 9],
}
# The first parameter of each space is shared. Large gains leave rounds with no split.
SPACES = [
    (
        XGBRegressor(n_jobs=1),
        {
            "n_estimators": COUNTS,
            "gamma": [0, 3, 1e9],
            "subsample": [0.5, 1],
            "colsample_bytree": [0.3, 1],
            "colsample_bynode": [0.5, 1],
            "max_bin": [8, 256],
            "random_state": [None, 1, 2],
            "objective": ["reg:squarederror", "count:poisson", "reg:absoluteerror"],
            "tree_method": ["hist", "hist", "approx"],
        },
    ),
    (
        LGBMRegressor(verbose=-1, n_jobs=1, force_row_wise=True),
        {
            "n_estimators": COUNTS,
            "min_split_gain": [0, 1, 8, 1e9],
            "colsample_bytree": [0.3, 0.3, 1],
            "subsample": [0.5, 1],
            "subsample_freq": [0, 1, 3],
            "min_child_samples": [2, 20, 45, 500],
            "max_bin": [8, 255],
            "random_state": [None, 1, 2],
            "objective": ["regression", "poisson", "regression_l1", "huber"],
            "boosting_type": ["gbdt", "gbdt", "gbdt", "dart"],
        },
    ),
    (
        CatBoostRegressor(
            silent=True, allow_writing_files=False, thread_count=1, depth=3
        ),
        {
            "iterations": COUNTS[:4],
            "learning_rate": [0.1, 0.4],
            "rsm": [0.5, 1],
            "random_seed": [1, 2],
        },
    ),
    (
        ensemble.GradientBoostingRegressor(random_state=0),
        {
            "n_estimators": COUNTS,
            "subsample": [0.5, 1.0],
            "n_iter_no_change": [None, 1],
            "min_impurity_decrease": [0, 50],
        },
    ),
    (
        ensemble.HistGradientBoostingRegressor(random_state=0, n_iter_no_change=1),
        {
            "max_iter": COUNTS,
            "early_stopping": [False, True],
            "max_features": [0.5, 1.0],
            "min_samples_leaf": [5, 500],
        },
    ),
    (ensemble.RandomForestRegressor(random_state=0), FOREST_SPACE),
    (ensemble.ExtraTreesRegressor(random_state=0), FOREST_SPACE),
    (Ridge(), {"alpha": [1e-3, 0.1, 1, 30, 1e4], "fit_intercept": [False, True]}),
]
SPLITTERS = [
    2,
    model_selection.KFold(2, shuffle=True, random_state=0),
    model_selection.TimeSeriesSplit(2),
    model_selection.ShuffleSplit(2, test_size=0.3, random_state=0),
    model_selection.GroupKFold(2),
]


def draw_data(rng, model):
    """Return X in a container that the model takes, y, and whether X needs encoding."""
    generator = np.random.default_rng(rng.randrange(2**32))
    X = generator.normal(size=(rng.randrange(120, 220), 4)).round(2)
    y = generator.poisson(np.exp(rng.choice([0, 3]) + X[:, 0] * 0.7 + (X[:, 1] > 0)))
    takes_nan = isinstance(model, (XGBRegressor, LGBMRegressor, CatBoostRegressor))
    if takes_nan and rng.random() < 0.4:
        X[generator.random(len(X)) < rng.choice([0.01, 0.3]), 0] = np.nan
    frame = pd.DataFrame(X, generator.permutation(len(X)), list("abcd"))
    labels = np.char.add("L", (X[:, 1] * rng.choice([1, 30])).astype(int).astype(str))
    tables = {
        "array": X,
        "float32": np.float32(X),
        "list": X.tolist(),
        "pandas": frame,
        "text": frame.assign(b=labels),
    }
    if isinstance(model, (XGBRegressor, LGBMRegressor)):
        tables["category"] = frame.assign(b=pd.Categorical(labels))
        tables["sparse"] = sparse.csr_matrix(np.where(X > 0, X, 0))
    if not isinstance(model, CatBoostRegressor):
        tables["polars"] = pl.DataFrame(X, list("abcd"))
    kind = rng.choice(list(tables))
    return tables[kind], pd.Series(y, frame.index) if kind == "pandas" else y, kind


def draw_estimator(rng, model, kind):
    """Return the model in a random arrangement, and the prefix of its parameters."""
    if kind == "text":
        step = TableEncoder(
            rng.choice(["linear", "tree"])
            if isinstance(model, (XGBRegressor, LGBMRegressor))
            else "linear"
        )
    elif kind == "category":
        step = "passthrough"
    else:
        step = StandardScaler(with_mean=False).set_fit_request(sample_weight=False)
    layouts = ["inside", "outside"]
    if kind != "text" or isinstance(model, XGBRegressor):
        layouts += ["wrapped", "wrapped"]
    layout = rng.choice(layouts if kind == "text" else [*layouts, "raw"])
    return {
        "raw": (model, ""),
        "wrapped": (LogTargetRegressor(model), "regressor__"),
        "inside": (
            LogTargetRegressor(Pipeline([("s", step), ("m", model)])),
            "regressor__m__",
        ),
        "outside": (
            Pipeline([("s", step), ("m", LogTargetRegressor(model))]),
            "m__regressor__",
        ),
    }[layout]


@pytest.mark.parametrize("seed", range(int(os.environ.get("RMSLE_TRICK_DRAWS", 50))))
def test_scores_equal_grid_search(seed):
    rng = random.Random(seed)
    model, space = rng.choice([*SPACES, *SPACES[:2]])
    shared, *others = space
    model = clone(model).set_params(
        **{name: rng.choice(space[name]) for name in others}
    )
    X, y, kind = draw_data(rng, model)
    if isinstance(model, XGBRegressor):
        model.set_params(enable_categorical=True)
    params, cv = {}, rng.choice(SPLITTERS)
    if isinstance(cv, model_selection.GroupKFold):
        params["groups"] = np.arange(len(y)) % 7
    options = {
        "cv": cv,
        "scoring": rmsle_scorer,
        "refit": False,
        "error_score": "raise",
    }
    options["return_train_score"] = rng.random() < 0.3
    # With routing, every version of GridSearchCV weights its scorers.
    with config_context(enable_metadata_routing=True):
        if rng.random() < 0.4 and not isinstance(model, CatBoostRegressor):
            params["sample_weight"] = (
                np.random.default_rng(seed).integers(4, size=len(y)) / 2
            )
            model.set_fit_request(sample_weight=True)
        elif rng.random() < 0.3:
            options["scoring"] = {"rmsle": rmsle_scorer, "r2": "r2"}
        estimator, prefix = draw_estimator(rng, model, kind)
    if (
        prefix == "regressor__"
        and isinstance(model, XGBRegressor)
        and rng.random() < 0.4
        # Only our search makes the booster's hold-out keep groups whole.
        and "groups" not in params
    ):
        model.set_params(early_stopping_rounds=2, learning_rate=0.9)
    varied = rng.choice(others)
    grid = {
        prefix + shared: rng.sample(space[shared], 3),
        prefix + varied: rng.sample(space[varied], 2),
    }
    with config_context(enable_metadata_routing="sample_weight" in params):
        actual, expected = (
            search_class(estimator, grid, **options).fit(X, y, **params).cv_results_
            for search_class in (RMSLESearchCV, model_selection.GridSearchCV)
        )
    assert_same_results(actual, expected, compare_ranks=False)
